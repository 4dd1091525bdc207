"""No request may cause a server error or leave the queue stuck."""

import copy
import json
import random
import subprocess
import sys

import pytest

from observe.pipeline import flow
from tests.support.events import recording

PARTS = ["airflow-3.3/04_a_null_amounts", "airflow-2.10/02_fail", "airflow-2.6/02_fail", "dbt-build/04_a_source_nulls"]
PARTS += ["dbt-structured-run-test/15_g_test_errors", "dbt-1.33-run-test/04_a_source_nulls"]
ODD = [
    None,
    "",
    0,
    -1,
    1.5,
    10**30,
    True,
    [],
    {},
    [None],
    [{}],
    {"_deleted": True},
    "\x00",
    "x" * 5000,
    "1e999",
    "'; --",
]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        if key not in ("_producer", "_schemaURL", "unknownSourceAttribute"):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])


def mutated(original, pick):
    changed = copy.deepcopy(original)
    everywhere = list(places(changed))
    for holder, key in pick.sample(everywhere, pick.randint(0, 4)):
        donor, other = pick.choice(list(places(original)))
        holder[key] = copy.deepcopy(pick.choice([*ODD, *[donor[other]] * 4]))
    return changed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_mutated_recordings(api, seed):
    pick, client = random.Random(seed), api()
    events = [mutated(one, pick) for part in PARTS for one in recording(part)]
    assert client.post("/api/v1/lineage/batch", json.dumps(events), "application/json").status_code in (200, 204)
    flow.drain()
    status = client.get("/api/v1/status").json()
    assert (status["pending"], status["set_aside"]) == (0, 0)
    assert status["events"] > len(events) / 2
    for state in ("failed", "error"):
        for check in client.get("/api/v1/checks", {"status": state}).json()["items"]:
            assert client.get(f"/api/v1/checks/{check['id']}/trace").json()["candidates"]
    for table in client.get("/api/v1/datasets").json()["items"]:
        assert (
            client.get("/api/v1/quality", {"namespace": table["namespace"], "name": table["name"]}).status_code == 200
        )
    assert not [
        row for row in client.get("/api/v1/incidents").json()["items"] if "not be traced" in row["origin"]["summary"]
    ]


def test_schemathesis_finds_no_server_error_and_no_reply_off_the_document(install):
    app = install()
    app.serve()
    app.send(*recording("airflow-3.3/04_a_null_amounts"))
    options = {
        "--header": f"Authorization: Bearer {app.token}",
        "--checks": "not_a_server_error,status_code_conformance,response_schema_conformance",
        "--phases": "coverage,fuzzing",
        "--max-examples": "10",
        "--seed": "1",
        "--generation-database": "none",
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{app.url}/api/v1/openapi.json"]
    done = subprocess.run(
        [*command, *(word for pair in options.items() for word in pair)], cwd=app.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "passed" in done.stdout
    app.settle()
