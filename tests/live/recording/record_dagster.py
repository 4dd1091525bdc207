"""Runs the assets in dagster/shop.py, and records each run in the three ways that dagster-openlineage offers."""

import json
import shutil
import uuid
from pathlib import Path

from keeping import keep, transport
from servers import Postgres
from stack import TOOLS, WORK, Program, wait_for

HERE = Path(__file__).with_name("dagster")
# Each step has a name, a job, a fault and a partition.
STEPS = [
    ("01_healthy", "shop", "", None),
    ("02_check_fails", "shop", "check", None),
    ("03_warning_only", "shop", "warning", None),
    ("04_asset_fails", "shop", "asset", None),
    ("05_passes_on_retry", "shop", "first_try", None),
    ("06_check_raises", "shop", "check_raises", None),
    ("07_blocking_check_fails", "shop", "blocking_check", None),
    ("08_recovered", "shop", "", None),
    ("09_optional_asset_skipped", "shop", "nothing_to_do", None),
    ("10_checks_alone_fail", "shop_checks", "check", None),
    ("11_checks_alone_pass", "shop_checks", "", None),
    ("20_partition_fails", "daily_visits", "asset", "2026-01-02"),
    ("21_other_partition_passes", "daily_visits", "", "2026-01-01"),
    ("22_partition_recovered", "daily_visits", "", "2026-01-02"),
    ("30_observation", "observe_rates", "", None),
]


def dagster_home(name, url, *, wrapped):
    """The settings of a Dagster instance that sends its events to NAME.jsonl. JSON is valid YAML."""
    home = WORK / name
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)

    def storage(module, kind):
        return {"module": f"dagster_postgres.{module}", "class": kind, "config": {"postgres_url": url}}

    log = storage("event_log", "PostgresEventLogStorage")
    wrapper = {"module": "dagster_openlineage", "class": "OpenLineageEventLogStorage", "config": {"wrapped": log}}
    instance = {
        "telemetry": {"enabled": False},
        "run_coordinator": {"module": "dagster._core.run_coordinator", "class": "DefaultRunCoordinator"},
        "run_storage": storage("run_storage", "PostgresRunStorage"),
        "schedule_storage": storage("schedule_storage", "PostgresScheduleStorage"),
        "event_log_storage": wrapper if wrapped else log,
    }
    (home / "dagster.yaml").write_text(json.dumps(instance))
    (home / "openlineage.yml").write_text(json.dumps({"transport": transport(home / "events.jsonl")}))
    return {
        "DAGSTER_HOME": str(home),
        "OPENLINEAGE_CONFIG": str(home / "openlineage.yml"),
        "OPENLINEAGE_NAMESPACE": "shop",
    }


def record(postgres):
    names = ("dagster-storage", "dagster", "dagster-steps")
    homes = {name: dagster_home(name, postgres.url, wrapped=name == "dagster-storage") for name in names}
    for step, job, fault, partition in STEPS:
        run_id = str(uuid.uuid4())
        tags = json.dumps({"dagster/partition": partition} if partition else {})
        dagster = Program(TOOLS / "dagster/bin/dagster", {**homes["dagster-storage"], "SHOP_FAULT": fault})
        dagster.run("job", "launch", "-f", HERE / "shop.py", "-j", job, "--run-id", run_id, "--tags", tags)
        ended = f"SELECT 1 FROM runs WHERE run_id = '{run_id}' AND status IN ('SUCCESS', 'FAILURE')"
        wait_for(step, lambda ended=ended: postgres.sql(ended), 600)
        for name, options in (("dagster", ["--assets"]), ("dagster-steps", [])):
            Program(TOOLS / "dagster/bin/python", homes[name]).run(HERE / "tick.py", WORK / name / "cursor", *options)
        for name in names:
            keep(WORK / name / "events.jsonl", f"{name}/{step}")


if __name__ == "__main__":
    with Postgres() as postgres:
        record(postgres)
