"""Real dbt builds a project whose names collide in every way, and `dbt ls` says what each printed command selects."""

import json
import os
import shlex
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from lineage.events.producers import dbt_reruns
from lineage.events.producers.dbt_reruns import FULL_REFRESH, Model
from lineage.store.models import Job
from observe.incidents.repair.commands import Redo, advise
from tests.support.events import send

TOOLS = Path(__file__).parents[3] / ".tools/dbt/bin"
MODEL = "{{ config(materialized='incremental') }} select 1 as id"
SNAPSHOT = """{% snapshot NAME %} {{ config(schema='history', unique_key='id', strategy='check', check_cols='all') }}
    select 1 as id {% endsnapshot %}"""
NAMES = (
    "orders orders/items orders/v2 orders.daily marts/marts.orders snapshot run seed build test run.test shop billing "
    "history/kept plans/priced prices_v1 old_prices prices/rounded"
)
SCHEMA = {
    "models": [
        {"name": "prices", "latest_version": 2, "versions": [{"v": 1}, {"v": 2, "defined_in": "old_prices"}]},
        {"name": "orders", "columns": [{"name": "id", "data_tests": ["unique"]}]},
        {"name": "items", "columns": [{"name": "id", "data_tests": ["unique"]}]},
    ]
}
FILES = {f"models/{name}.sql": MODEL for name in NAMES.split()} | {
    "dbt_project.yml": json.dumps({"name": "shop", "version": "1.0", "profile": "shop"}),
    "profiles.yml": json.dumps({"shop": {"target": "a", "outputs": {"a": {"type": "duckdb", "path": "wh.duckdb"}}}}),
    "models/schema.yml": json.dumps(SCHEMA),
    "seeds/plans.csv": "id\n1\n",
    "seeds/plans/tiers.csv": "id\n1\n",
    "snapshots/orders.sql": SNAPSHOT.replace("NAME", "history") + SNAPSHOT.replace("NAME", "orders_history"),
    "snapshots/history.sql": SNAPSHOT.replace("NAME", "archive"),
    "tests/both.sql": "select id from {{ ref('shop', 'orders') }} except select id from {{ ref('items') }}",
    "dbt_packages/billing/dbt_project.yml": json.dumps({"name": "billing", "models": {"+schema": "billing"}}),
    "dbt_packages/billing/models/run.sql": MODEL,
    "dbt_packages/billing/models/invoices.sql": MODEL,
}
# One process answers for every selector, because dbt takes seconds to start.
LIST = """
import json, sys
from dbt.cli.main import dbtRunner
runner = dbtRunner(dbtRunner().invoke(["parse"]).result)
found = [runner.invoke(["ls", "-s", one, "--output", "json"]).result for one in sys.argv[1:]]
print(json.dumps([[json.loads(node)["unique_id"] for node in nodes] for nodes in found]))
"""


def run(project, program, *words):
    transport = {"type": "file", "log_file_path": str(project / "events"), "append": True}
    (config := project / "openlineage.yml").write_text(json.dumps({"transport": transport}))
    env = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}", "OPENLINEAGE_CONFIG": str(config)}
    done = subprocess.run([TOOLS / program, *words], cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def last_run(project):
    return {result["unique_id"] for result in json.loads((project / "target/run_results.json").read_text())["results"]}


def without_tests(nodes):
    return {node for node in nodes if not node.startswith("test.")}


@pytest.mark.django_db
@pytest.mark.parametrize("mode", ["default", "structured", "old"])
def test_each_command_selects_its_own_node_and_no_other(mode, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    run(tmp_path, "dbt-ol", *["--consume-structured-logs"] * (mode == "structured"), "build")
    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    nodes = {
        one["job"]["name"]: one["job"]["facets"]["dbt_node"]["unique_id"]
        for one in events
        if one["job"]["facets"]["jobType"]["jobType"] in ("MODEL", "SNAPSHOT", "SEED")
    }
    seeds = set() if mode == "structured" else {"seed.shop.plans", "seed.shop.tiers"}  # Only that mode reports seeds.
    assert set(nodes.values()) == without_tests(last_run(tmp_path)) - seeds
    for one in events if mode == "old" else ():  # Older versions of dbt-ol do not send this facet.
        one["job"]["facets"].pop("dbt_node", None)
    send(*events)

    jobs = list(Job.objects.filter(name__in=nodes))
    advice = advise([Redo(job, datetime.now(UTC), from_scratch=True) for job in jobs])
    commands = {nodes[job.name]: shlex.split(one.command) for job, one in zip(jobs, advice, strict=True) if one.command}
    dotted = {node for node in nodes.values() if node.count(".") > 2}
    assert set(nodes.values()) - set(commands) == (dotted if mode == "old" else set())
    listed = json.loads(
        run(tmp_path, "python", "-c", LIST, *(words[3] for words in commands.values())).splitlines()[-1]
    )
    for (node, words), selected in zip(commands.items(), listed, strict=True):
        assert without_tests(selected) == {node}
        assert words[4:] == ["--full-refresh"] * node.startswith("model.")
        assert len(selected) == (3 if node in ("model.shop.orders", "model.shop.items") else 1)

    facets = [one["job"]["facets"].get("dbt_node", {}) for one in events]
    bare = {key: name for key, name in dbt_reruns.bare_names(facets).items() if key in commands}
    assert ("model.shop.items" in bare, "model.shop.orders" in bare) == (mode != "old", False)
    listed = json.loads(run(tmp_path, "python", "-c", LIST, *bare.values()).splitlines()[-1])
    assert list(map(without_tests, listed)) == [{key} for key in bare]

    run(tmp_path, *commands["model.shop.orders"])
    ran = {node.split(".")[2] for node in last_run(tmp_path)}
    assert ran == {"orders", "unique_orders_id", "both"}


def test_commands_that_take_turns_build_each_model_once_and_run_each_test_after_its_models(tmp_path):
    incremental = "{{ config(materialized='incremental') }} select id from {{ ref('stg') }}"
    unique = [{"name": "id", "data_tests": ["not_null"]}]
    source = {"name": "raw", "schema": "main", "tables": [{"name": "ids", "columns": unique}]}
    files = {name: FILES[name] for name in ("dbt_project.yml", "profiles.yml")} | {
        "seeds/ids.csv": "id\n1\n",
        "models/stg.sql": "select id from {{ source('raw', 'ids') }}",
        "models/bad.sql": incremental,
        "models/skipped.sql": incremental,
        "models/schema.yml": json.dumps({"sources": [source], "models": [{"name": "bad", "columns": unique}]}),
        "tests/both.sql": "select id from {{ ref('bad') }} except select id from {{ ref('skipped') }}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    run(tmp_path, "dbt", "seed")

    def ran(command):
        run(tmp_path, *shlex.split(command))
        return {node.split(".")[2] for node in last_run(tmp_path)}

    models = {1: Model("stg", [], None), 2: Model("bad", [1], FULL_REFRESH), 3: Model("skipped", [1], ())}
    of_source = dbt_reruns.test_selector("", {"unique_id": "source.shop.raw.ids"}, None)
    first, second = map(ran, dbt_reruns.builds(models, models, [of_source]))
    assert (first, second) == ({"stg", "bad", "not_null_bad_id"}, {"skipped", "both", "source_not_null_raw_ids_id"})
    for edited_on in ("bad", "file:bad.sql,package:shop,resource_type:model"):
        (command,) = dbt_reruns.builds(models, [], [dbt_reruns.test_selector("", {}, edited_on)])
        assert ran(command) == {"not_null_bad_id", "both"}
    assert ran(*dbt_reruns.builds(models, [], [dbt_reruns.test_selector("both", {}, None)])) == {"both"}
    run(tmp_path, *shlex.split(dbt_reruns.CHECK_FRESHNESS))
    assert (tmp_path / "target/sources.json").exists()
