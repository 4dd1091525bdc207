"""What several routes return. Ids are strings, since JavaScript cannot hold them as numbers."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from django.conf import settings
from ninja import Schema

from lineage.store.models import Dataset, Job
from observe.incidents.models import Incident
from observe.quality.models import Check
from observe.tracing.answer import Candidate, Cause, Confidence

Severity = Literal["info", "warning", "error", "fatal"]
CheckStatus = Literal["passed", "failed", "error", "unknown", "retired"]
TableStatus = Literal["unchecked", "valid", "warning", "execution_error", "error", "fatal"]


class Ref(Schema):
    id: str
    namespace: str
    name: str


class HopOut(Schema):
    dataset: Ref
    column: str | None
    job: Ref | None
    state: Literal["failed", "passed", "unchecked"]


class ColumnChangeOut(Schema):
    name: str
    before: str | None
    after: str | None


class CandidateOut(Schema):
    dataset: Ref | None
    column: str | None
    job: Ref | None
    run_id: str | None
    cause: Cause
    confidence: Confidence
    share: float
    summary: str
    evidence: list[str]
    path: list[HopOut]
    sql_diff: str | None
    schema_diff: list[ColumnChangeOut]
    suggestion: str | None


class CheckOut(Schema):
    id: str
    name: str
    dataset: Ref | None
    column: str | None
    status: CheckStatus
    severity: Severity
    expected: str | None
    actual: str | None
    message: str | None
    category: str
    dimension: str
    tool: str
    inferred: bool
    partition: str | None
    checked_at: datetime | None
    url: str


class IncidentBrief(Schema):
    id: str
    title: str
    severity: Severity
    origin: CandidateOut
    url: str


def ref(thing: Dataset | Job | None) -> dict[str, str] | None:
    return {"id": str(thing.id), "namespace": thing.namespace, "name": thing.name} if thing else None


def candidate(found: Candidate) -> Any:
    return msgspec.to_builtins(found)


def check(row: Check) -> dict[str, Any]:
    return (
        {
            name: getattr(row, name)
            for name in ("name", "status", "severity", "category", "dimension", "tool", "inferred", "checked_at")
        }
        | {name: getattr(row, name) or None for name in ("column", "expected", "actual", "message", "partition")}
        | {"id": str(row.id), "dataset": ref(row.dataset), "url": url("checks", row.id)}
    )


def incident_brief(row: Incident) -> dict[str, Any]:
    fields = {"id": str(row.id), "title": row.title, "severity": row.severity}
    return fields | {"origin": candidate(row.origin), "url": url("incidents", row.id)}


def url(kind: str, key: int) -> str:
    return f"{settings.BASE_URL}/{kind}/{key}/"
