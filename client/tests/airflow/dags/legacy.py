"""The GreatExpectationsOperator of provider 0.x."""

import json
import os
from pathlib import Path

import pandas as pd
from great_expectations.data_context.types.base import DataContextConfig, FilesystemStoreBackendDefaults
from great_expectations_provider.operators.great_expectations import GreatExpectationsOperator

from airflow import DAG

ROOT = Path(os.environ["AIRFLOW_HOME"], "gx")
EXPECTATIONS = [
    {"expectation_type": "expect_column_values_to_not_be_null", "kwargs": {"column": "amount"}},
    {"expectation_type": "expect_column_values_to_be_unique", "kwargs": {"column": "note"}},
    {"expectation_type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}},
]
(ROOT / "expectations").mkdir(parents=True, exist_ok=True)
(ROOT / "expectations/orders.json").write_text(
    json.dumps({"expectation_suite_name": "orders", "expectations": EXPECTATIONS})
)


def validate(task_id, **options):
    stores = FilesystemStoreBackendDefaults(root_directory=str(ROOT))
    config = DataContextConfig(store_backend_defaults=stores, anonymous_usage_statistics={"enabled": False})
    GreatExpectationsOperator(
        task_id=task_id, data_context_config=config, expectation_suite_name="orders", return_json_dict=True, **options
    )


with DAG("legacy"):
    validate("table", conn_id="shop", data_asset_name="raw.orders")
    validate(
        "query",
        conn_id="shop",
        data_asset_name="large",
        query_to_validate="SELECT * FROM raw.orders WHERE amount > 100",
        fail_task_on_validation_failure=False,
    )
    validate(
        "frame",
        data_asset_name="prices",
        dataframe_to_validate=pd.DataFrame({"amount": [1]}),
        execution_engine="PandasExecutionEngine",
    )
