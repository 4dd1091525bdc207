"""Runs the DAGs in cosmos/dags with Airflow's scheduler, and records what its OpenLineage provider sends."""

import json
import shutil
import sys
from pathlib import Path

from keeping import keep, transport
from servers import Postgres
from stack import TOOLS, WORK, Airflow, wait_for

EVENTS = WORK / "cosmos.jsonl"
LOAD = """
    DROP SCHEMA IF EXISTS raw CASCADE;
    CREATE SCHEMA raw;
    CREATE TABLE raw.orders AS
        SELECT id, (ARRAY['DE', 'FR'])[id % 2 + 1] AS code, 10.0 * id AS amount, 2 AS quantity, now() AS loaded_at
        FROM generate_series(1, 20) AS id;
    CREATE TABLE raw.customers AS SELECT id, 'Customer ' || id AS name FROM generate_series(1, 5) AS id;
"""
NULL_AMOUNTS = "UPDATE raw.orders SET amount = NULL WHERE id <= 5"
NULL_NAME = "UPDATE raw.customers SET name = NULL WHERE id = 1"
ZERO_QUANTITY = "UPDATE raw.orders SET quantity = 0 WHERE id = 1"
# Each step has a name, a DAG, and the SQL that spoils the freshly loaded sources.
STEPS = [
    ("01_healthy", "each_model", ""),
    ("02_test_fails", "each_model", NULL_AMOUNTS),
    ("03_model_fails", "each_model", ZERO_QUANTITY),
    ("04_warning_only", "each_model", NULL_NAME),
    ("05_recovered", "each_model", ""),
    ("10_build_healthy", "one_build", ""),
    ("11_build_test_fails", "one_build", NULL_AMOUNTS),
    ("12_build_model_fails", "one_build", ZERO_QUANTITY),
    ("13_build_recovered", "one_build", ""),
    ("20_source_fresh", "freshness", ""),
    ("21_source_stale", "freshness", "UPDATE raw.orders SET loaded_at = now() - interval '3 days'"),
    ("30_in_process_healthy", "in_process", ""),
    ("31_in_process_test_fails", "in_process", NULL_AMOUNTS),
    ("32_in_process_model_fails", "in_process", ZERO_QUANTITY),
    ("33_in_process_recovered", "in_process", ""),
    ("34_in_process_build_test_fails", "in_process_build", NULL_AMOUNTS),
    ("40_artifacts_healthy", "with_artifacts", ""),
    ("41_artifacts_test_fails", "with_artifacts", NULL_AMOUNTS),
    ("42_artifacts_model_fails", "with_artifacts", ZERO_QUANTITY),
    ("43_artifacts_build_test_fails", "build_with_artifacts", NULL_AMOUNTS),
    ("44_artifacts_build_healthy", "build_with_artifacts", ""),
]


def all_runs_ended():
    """Airflow sends events from other processes, so the last ones come after the DAG run has ended."""
    events = [json.loads(line) for line in EVENTS.read_text().split("\n")[:-1] if not line.startswith('{"artifacts"')]
    ended = {event["run"]["runId"] for event in events if event["eventType"] in ("COMPLETE", "FAIL")}
    return ended == {event["run"]["runId"] for event in events}


def record(postgres, prefix=""):
    """Records the steps whose names begin with `prefix`."""
    for folder in ("airflow", "cosmos"):
        shutil.rmtree(WORK / folder, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("cosmos"), WORK / "cosmos")
    EVENTS.unlink(missing_ok=True)
    settings = {
        "AIRFLOW__CORE__DAGS_FOLDER": str(WORK / "cosmos/dags"),
        "AIRFLOW__COSMOS__CACHE_DIR": str(WORK / "cosmos/cache"),
        "SHOP_EVENTS": str(EVENTS),
        "SHOP_DBT": str(TOOLS / "cosmos/bin/dbt"),
    }
    with Airflow("cosmos", postgres, transport(EVENTS), settings) as airflow:
        airflow.serve()
        for step, dag, fault in (one for one in STEPS if one[0].startswith(prefix)):
            postgres.sql(LOAD + fault)
            print(airflow.trigger(dag, step))
            wait_for("the last events", all_runs_ended, 120)
            keep(EVENTS, f"cosmos/{step}")


if __name__ == "__main__":
    with Postgres() as postgres:
        record(postgres, *sys.argv[1:])
