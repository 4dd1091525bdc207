"""Recorded dbt artifacts, each with the events that dbt-ol or Cosmos sent for the same invocation."""

import json

from lineage.dbt.files import read_body
from lineage.ingest.dbt import Options, receive_artifacts
from observe.pipeline import flow
from tests.support.events import DATA, recording

WAREHOUSE = "postgres://127.0.0.1:5432"


def step(number, folder="dbt-artifacts"):
    """Returns the artifacts of each invocation of a step, and the step's events."""
    lines = recording(f"{folder}/{next((DATA / folder).glob(f'{number:02}_*')).name.removesuffix('.jsonl.xz')}")
    return [line["artifacts"] for line in lines if "artifacts" in line], [
        one for one in lines if "artifacts" not in one
    ]


def files(number, folder="dbt-artifacts"):
    return step(number, folder)[0][0]


def post(artifacts, namespace=WAREHOUSE, drain=True, **options):
    received = receive_artifacts(read_body(json.dumps(artifacts).encode()), Options(namespace, **options))
    if drain:
        flow.drain()
    return received
