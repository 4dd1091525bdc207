from lineage_observe_client.soda import report_verification
from soda_core.contracts import verify_contract_locally

result = verify_contract_locally(data_source_file_path="data_source.yml", contract_file_path="contract.yml")
report_verification(result, "data_source.yml")
result.assert_ok()
