"""Writes and reads the events in which a warehouse connection reports the checks that it has run."""

from collections.abc import Sequence
from datetime import datetime
from uuid import uuid4

from lineage.core.names import DatasetName, name_id, normalise_namespace
from lineage.events.attempts import ASSERTIONS, Attempt
from lineage.events.facts import RunFact
from lineage.events.measurements import PRODUCER, SCHEMA_URL
from lineage.events.values import Json, string

TOOL = "connection"
JOB_NAMESPACE = "lineage-observe"
REMOVAL = "removedCheck"


def results_event(table: DatasetName, at: datetime, assertions: Sequence[Json]) -> Json:
    results = {ASSERTIONS: _facet("InputDatasetFacet", assertions=list(assertions))}
    run = {"eventType": "COMPLETE", "run": {"runId": str(uuid4())}}
    return _event("RunEvent", table, at, {}) | run | {"inputs": [table._asdict() | {"inputFacets": results}]}


def removal_event(table: DatasetName, at: datetime, check: str) -> Json:
    return _event("JobEvent", table, at, {REMOVAL: _facet("JobFacet", check=check, **table._asdict())})


def identity(table_name_id: int, check: str) -> tuple[object, ...]:
    return TOOL, [table_name_id], check


def adjust(attempt: Attempt, run: RunFact) -> None:
    if attempt.producer != PRODUCER:
        return
    for result in run.results:
        if result.tables:
            result.tool, result.identity = TOOL, identity(result.tables[0], result.name)
    removal = attempt.job_facet(REMOVAL)
    namespace, name, check = (string(removal.get(key)) for key in ("namespace", "name", "check"))
    if namespace and name and check:
        run.removed_checks.append((*identity(name_id(namespace, name), check), 0))


def _event(kind: str, table: DatasetName, at: datetime, job_facets: Json) -> Json:
    """All the checks of a namespace are one job's, so that a warehouse that is away makes one incident."""
    job_type = _facet("JobFacet", integration=TOOL, jobType="TEST", processingType="BATCH")
    job = {"namespace": JOB_NAMESPACE, "name": f"checks in {normalise_namespace(table.namespace)}"}
    return {
        "eventTime": at.isoformat(),
        "producer": PRODUCER,
        "schemaURL": SCHEMA_URL + kind,
        "job": job | {"facets": {"jobType": job_type} | job_facets},
    }


def _facet(kind: str, **fields: object) -> Json:
    return {"_producer": PRODUCER, "_schemaURL": SCHEMA_URL + kind, **fields}
