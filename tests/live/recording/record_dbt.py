"""Builds the project in library/ with real dbt, and records dbt's artifacts together with what dbt-ol sends."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from keeping import keep
from servers import Postgres
from stack import TOOLS, WORK

EVENTS, PROJECT = WORK / "dbt.jsonl", WORK / "library"
LOAD = """
    CREATE SCHEMA IF NOT EXISTS raw;
    CREATE TABLE IF NOT EXISTS raw.member_list (id int, name text, branch text);
    CREATE TABLE IF NOT EXISTS raw.loans (id int, member_id int, kind text, days int, copies int, loaded_at timestamp);
    TRUNCATE raw.member_list, raw.loans;
    INSERT INTO raw.member_list SELECT id, 'Member ' || id, 'main' FROM generate_series(1, 5) AS id;
    INSERT INTO raw.loans
        SELECT id, id % 5 + 1, (ARRAY['book', 'film'])[id % 2 + 1], 15 + id, 1, now() FROM generate_series(1, 20) AS id;
"""
SCHEMA = "models/schema.yml"
# Each step has dbt's arguments, the SQL that spoils the freshly loaded sources, and an edit of the project.
STEPS = {
    "01_healthy": ("build", "", None),
    "02_docs": ("docs generate", "", None),
    "03_healthy": ("build", "", None),
    "04_orphans": ("build", "DELETE FROM raw.member_list WHERE id = 1; UPDATE raw.member_list SET name = NULL", None),
    "05_model_fails": ("build", "UPDATE raw.loans SET copies = 0", None),
    "06_unit_test_fails": ("build", "", ("models/fines.sql", "sum(l.fine)", "max(l.fine)")),
    "07_limit_edited": ("build", "", (SCHEMA, "max_value: 20", "max_value: 3")),
    "08_test_removed": ("parse", "", (SCHEMA, "- accepted_range: {min_value: 0, max_value: 20}", "- not_null")),
    "09_recovered": ("build", "", None),
    "10_macro_edited": ("build", "", ("macros/library.sql", "100.0", "1.0")),
    "11_variable_edited": ("build", "", ("dbt_project.yml", "loan_days: 21", "loan_days: -21")),
    "12_seed_edited": ("build", "", ("seeds/rates.csv", "film,50", "film,5000")),
    "13_ephemeral_repeats": ("build", "INSERT INTO raw.loans SELECT * FROM raw.loans WHERE id = 1", None),
    "14_stale_source": ("source freshness", "UPDATE raw.loans SET loaded_at = now() - interval '3 days'", None),
    "15_dev_without_source_test": ("build --target dev", "", (SCHEMA, "{name: id, tests: [unique]}", "{name: id}")),
}
# Each folder has an environment, a command, and the numbers of its steps.
FOLDERS = {
    "dbt-artifacts": ("dbt", "dbt-ol", range(1, 16)),
    "dbt-artifacts-structured": ("dbt", "dbt-ol --consume-structured-logs", (1, 4, 5, 6, 7, 9)),
    "dbt-artifacts-1.5": ("dbt15", "dbt", (1, 2, 4, 14)),
}


def record(postgres, folder, environment, command, numbers):
    programs = TOOLS / environment / "bin"
    settings = os.environ | {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "PYTHONPATH": "",
        "LIBRARY_PORT": str(postgres.port),
        "OPENLINEAGE__TRANSPORT__TYPE": "file",
        "OPENLINEAGE__TRANSPORT__APPEND": "true",
        "OPENLINEAGE__TRANSPORT__LOG_FILE_PATH": str(EVENTS),
    }
    shutil.rmtree(PROJECT, ignore_errors=True)
    for step, (arguments, fault, edit) in STEPS.items():
        if int(step[:2]) not in numbers:
            continue
        # The copies get new times, or dbt would keep what it parsed of a file that was edited in the last step.
        shutil.copytree(Path(__file__).with_name("library"), PROJECT, dirs_exist_ok=True, copy_function=shutil.copyfile)
        if environment == "dbt15":
            (PROJECT / "models/unit_tests.yml").unlink()
        if edit:
            file = PROJECT / edit[0]
            file.write_text(file.read_text().replace(*edit[1:]))
        postgres.sql(LOAD + fault)
        words = (command if arguments.startswith("build") else "dbt").split() + arguments.split()
        subprocess.run([programs / words[0], *words[1:]], cwd=PROJECT, env=settings, capture_output=True)
        paths = (PROJECT / f"target/{name}.json" for name in ("manifest", "run_results", "catalog", "sources"))
        artifacts = {path.stem: json.loads(path.read_text()) for path in paths if path.exists()}
        with EVENTS.open("a") as file:
            print(json.dumps({"artifacts": artifacts}), file=file)
        EVENTS.write_text(EVENTS.read_text().replace(f"127.0.0.1:{postgres.port}", "127.0.0.1:5432"))
        keep(EVENTS, f"{folder}/{step}")


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    for folder, way in FOLDERS.items():
        with Postgres() as postgres:
            record(postgres, folder, *way)
