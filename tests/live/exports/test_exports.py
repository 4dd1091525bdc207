"""Each exported form of each kind of check runs in its real tool, on good rows and then on bad ones.

Some dbt forms need dbt_utils and dbt_expectations. Set DBT_PACKAGES to a `dbt_packages` folder that holds both.
"""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import yaml

from lineage.store.models import Dataset
from observe.checks.prevention.exports import exports_of
from observe.checks.specs import read_rule
from tests.support.events import NAMESPACE, at, event, send

TOOLS = Path(__file__).parents[3] / ".tools"
COLUMNS = {"id": "int", "line": "int", "state": "text", "paid": "boolean", "Net Sum": "numeric", "order": "int"}
GOOD = "(1, 1, 'open', true, 5, 1), (2, 1, 'o''clock', true, 0.5, 2), (3, 2, NULL, NULL, 7, NULL)"
BAD = "(1, 3, 'lost', false, NULL, 9), (1, 3, 'open', true, -1, 9), (NULL, 1, 'no', true, 1, 1), (4, 1, '', true, 8, 1)"
CUSTOMERS = {"namespace": NAMESPACE, "name": "crm.customers"}
CHECKS = {
    "filled": {"column": "id", "not_null": True},
    "quoted_filled": {"column": "net sum", "not_null": True},
    "key": {"column": "id", "unique": True},
    "reserved_key": {"column": "order", "unique": True},
    "pair": {"columns": ["id", "order"], "unique": True},
    "known": {"column": "state", "one_of": ["open", "o'clock"]},
    "known_number": {"column": "line", "one_of": [1, 2]},
    "known_truth": {"column": "paid", "one_of": ["true"]},
    "ranged": {"column": "line", "min": 1, "max": 2},
    "quoted_range": {"column": "net sum", "min": 0.5},
    "found": {"column": "order", "references": CUSTOMERS, "references_column": "id"},
    "counted": {"min_rows": 1, "max_rows": 3},
}
AIRFLOW = """
import json, sys
from airflow.exceptions import AirflowException
def passes(text):
    first, _, call = text.partition("\\n\\n")
    exec(first, globals())
    try:
        eval(call).execute({})
    except AirflowException as error:
        assert "Test failed" in str(error), error
        return False
    return True
print(json.dumps({name: passes(text) for name, text in json.load(sys.stdin).items()}))
"""
GX = """
import json, os, sys
import great_expectations as gx
source = gx.get_context(mode="ephemeral").data_sources.add_postgres("wh", connection_string=os.environ["SHOP_URL"])
batch = source.add_table_asset("orders", table_name="orders").add_batch_definition_whole_table("all").get_batch()
results = {name: batch.validate(eval(text)) for name, text in json.load(sys.stdin).items()}
assert all(result.result for result in results.values()), results
print(json.dumps({name: result.success for name, result in results.items()}))
"""
SODA = """
import json, os, sys
from soda.scan import Scan
def passes(text):
    scan = Scan()
    scan.disable_telemetry()
    scan.set_data_source_name("wh")
    scan.add_configuration_yaml_str(os.environ["SODA_SOURCE"])
    scan.add_sodacl_yaml_str(text)
    assert scan.execute() in (0, 2) and scan.get_scan_results()["checks"], scan.get_logs_text()
    return not scan.has_check_fails()
print(json.dumps({name: passes(text) for name, text in json.load(sys.stdin).items()}))
"""


def in_python(tool, script):
    def run(forms, url, folder):
        place = urlsplit(url)
        source = {"type": "postgres", "host": place.hostname, "port": place.port, "database": place.path[1:]}
        env = os.environ | {
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW_CONN_WAREHOUSE": url.replace("postgresql", "postgres", 1),
            "SHOP_URL": f"postgresql+psycopg2://{url.partition('://')[2]}",
            "SODA_SOURCE": json.dumps({"data_source wh": source | {"username": place.username, "password": "none"}}),
        }
        command = [TOOLS / tool / "bin/python", "-c", script]
        done = subprocess.run(command, input=json.dumps(forms), env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def in_dbt(forms, url, folder):
    """Each form becomes a source of its own, so that one command runs them all."""
    if "DBT_PACKAGES" not in os.environ:
        pytest.skip("DBT_PACKAGES is not set.")
    place = urlsplit(url)
    target = {"type": "postgres", "host": place.hostname, "port": place.port, "user": place.username, "password": ""}
    target |= {"dbname": place.path[1:], "schema": "public"}
    sources = [yaml.safe_load(text)["sources"][0] | {"name": name, "schema": "public"} for name, text in forms.items()]
    files = {
        "dbt_project.yml": {"name": "shop", "profile": "shop", "packages-install-path": os.environ["DBT_PACKAGES"]},
        "profiles.yml": {"shop": {"target": "a", "outputs": {"a": target}}},
        "models/sources.yml": {"sources": sources},
    }
    (folder / "models").mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_text(json.dumps(data))
    done = subprocess.run([TOOLS / "dbt/bin/dbt", "test"], cwd=folder, capture_output=True, text=True)
    assert "ERROR " not in done.stdout.replace("ERROR=", ""), done.stdout
    nodes = json.loads((folder / "target/manifest.json").read_text())["nodes"]
    results = json.loads((folder / "target/run_results.json").read_text())["results"]
    return {nodes[one["unique_id"]]["sources"][0][0]: one["status"] == "pass" for one in results}


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("tool", "run"),
    [
        ("dbt", in_dbt),
        ("airflow", in_python("airflow2", AIRFLOW)),
        ("airflow", in_python("airflow3", AIRFLOW)),
        ("great_expectations", in_python("airflow3", GX)),
        ("soda", in_python("soda3", SODA)),
    ],
)
def test_each_form_passes_on_good_rows_and_fails_on_bad_ones(tool, run, postgres, tmp_path):
    fields = [{"name": name, "type": kind} for name, kind in COLUMNS.items()]
    orders = {"namespace": NAMESPACE, "name": "public.orders"}
    send(event("load", at(0), outputs=[orders | {"facets": {"schema": {"fields": fields}}}, CUSTOMERS]))
    table = Dataset.objects.get(name="public.orders")
    forms = {name: dict(exports_of(read_rule({"dataset": orders} | one), table))[tool] for name, one in CHECKS.items()}

    with psycopg.connect(url := postgres.database(), autocommit=True) as shop:
        shop.execute("CREATE SCHEMA crm; CREATE TABLE crm.customers AS SELECT unnest(ARRAY[1, 2, NULL]) AS id")
        columns = ", ".join(f'"{name}" {kind}' for name, kind in COLUMNS.items())
        shop.execute(f"CREATE TABLE orders ({columns}); INSERT INTO orders VALUES {GOOD}")
        assert run(forms, url, tmp_path) == dict.fromkeys(CHECKS, True)
        shop.execute(f"TRUNCATE orders; INSERT INTO orders VALUES {BAD}")
        assert run(forms, url, tmp_path) == dict.fromkeys(CHECKS, False)
