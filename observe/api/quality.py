"""The route that a pipeline gate asks."""

import threading
import time
from collections import Counter, defaultdict
from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest
from django.utils import timezone
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError

from lineage.events.datasets import column_key
from observe.api import shapes
from observe.api.lineage import dataset_or_404
from observe.api.params import Moment, Text
from observe.incidents.backlog import caught_up
from observe.incidents.models import Incident
from observe.incidents.queries import open_incidents_of
from observe.pipeline.tasks import wake
from observe.quality.models import Check
from observe.quality.report import Question, standing_checks
from observe.quality.terms import Dimension, severity_rank, table_status, worst

Category = Literal[
    "nulls",
    "uniqueness",
    "volume",
    "freshness",
    "range",
    "accepted_values",
    "pattern",
    "schema",
    "referential",
    "custom_sql",
]
Tool = Literal["airflow", "dbt", "great_expectations", "soda", "other"]

# A wait holds a request thread. Only a few may be long, or gates would stop ingest while no worker runs.
SHORT_WAIT = 2.0
_long_waits = threading.Semaphore(4)

router = Router(tags=["Checks"])


class Ask(Schema):
    namespace: Text
    name: Text
    since: Moment | None = Field(None, description="Leave out checks whose latest result is older.")
    until: Moment | None = Field(None, description="Answer as of this time.")
    check: list[Text] = []
    column: list[Text] = []
    category: list[Category] = []
    dimension: list[Dimension] = []
    tool: list[Tool] = []
    partitions: Literal["all", "latest"] = "all"
    timeout: float = Field(10, ge=0, le=60, description="Seconds to wait for events that were already accepted.")


class Counts(Schema):
    executed: int
    valid: int
    warning: int
    error: int
    fatal: int
    execution_error: int


class Summary(Schema):
    status: shapes.TableStatus
    highest_severity: shapes.Severity | None = Field(description="Among failed checks.")
    last_checked_at: datetime | None
    counts: Counts
    checks: list[shapes.CheckOut]


class FailedCheck(shapes.CheckOut):
    incident: shapes.IncidentBrief | None


class ColumnQuality(Summary):
    name: str


class Quality(Summary):
    dataset: shapes.Ref
    url: str
    last_written_at: datetime | None
    failed_checks: list[FailedCheck] = Field(description="Those that failed, and those that could not run.")
    columns: list[ColumnQuality]
    suspect: bool
    upstream_incidents: list[shapes.IncidentBrief] = Field(description="Open incidents whose bad data it has read.")


@router.get("quality", response=Quality)
def quality(request: HttpRequest, ask: Query[Ask]) -> Any:
    """Waits until every live event that was accepted before this request is processed, or else answers 503."""
    _wait_for_backlog(ask.timeout)
    dataset = dataset_or_404(ask.namespace, ask.name)
    question = Question(
        ask.since, ask.until, ask.partitions == "latest", ask.check, ask.column, ask.category, ask.dimension, ask.tool
    )
    checks = standing_checks(dataset, question)
    failed = [check for check in checks if check.status in ("failed", "error")]
    incidents = {
        key: shapes.incident_brief(incident)
        for key, incident in open_incidents_of({check.id for check in failed}).items()
    }
    upstream = Incident.objects.filter(
        impacts__dataset=dataset, impacts__active=True, impacts__has_read=True, impacts__depth__gt=0
    )
    by_column = defaultdict(list)
    for check in checks:
        by_column[column_key(check.column)].append(check)
    return _summary(checks) | {
        "dataset": shapes.ref(dataset),
        "url": shapes.url("datasets", dataset.id),
        "last_written_at": dataset.last_written_at,
        "failed_checks": [shapes.check(check) | {"incident": incidents.get(check.id)} for check in failed],
        "columns": [_summary(own) | {"name": name} for name, own in by_column.items() if name],
        "suspect": bool(upstream),
        "upstream_incidents": list(map(shapes.incident_brief, upstream)),
    }


def _wait_for_backlog(timeout: float) -> None:
    asked_at, began = timezone.now(), time.monotonic()
    patient = _long_waits.acquire(blocking=False)
    try:
        while not caught_up(asked_at):
            patient = patient or _long_waits.acquire(blocking=False)
            if (waited := time.monotonic() - began) >= (timeout if patient else min(timeout, SHORT_WAIT)):
                raise HttpError(
                    503, f"events accepted before this request are still being processed after {waited:.1f} s"
                )
            wake()
            time.sleep(0.05)
    finally:
        if patient:
            _long_waits.release()


def _summary(checks: list[Check]) -> dict[str, Any]:
    statuses = [table_status(check.status, check.severity) for check in checks]
    counts = Counter(statuses)
    return {
        "status": worst(statuses),
        "highest_severity": max(
            (check.severity for check in checks if check.status == "failed"), key=severity_rank, default=None
        ),
        "last_checked_at": max((check.checked_at for check in checks if check.checked_at), default=None),
        "counts": {name: counts[name] for name in Counts.model_fields}
        | {"executed": len(checks) - counts["unchecked"]},
        "checks": list(map(shapes.check, checks)),
    }
