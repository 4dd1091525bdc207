"""The route that a pipeline gate asks."""

import threading
import time
from collections.abc import Iterator
from datetime import datetime
from types import SimpleNamespace
from typing import Literal

from django.http import HttpRequest
from django.utils import timezone
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError

from observe.api import shapes
from observe.api.lineage import dataset_or_404
from observe.api.params import Moment, Text
from observe.catalog.gate import GateAnswer, answer_gate
from observe.catalog.gate_backlog import readiness
from observe.common.urls import page_url
from observe.pipeline.tasks import wake
from observe.quality.report import CheckFilter
from observe.quality.terms import Dimension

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
Tool = Literal["airflow", "connection", "dagster", "dbt", "great_expectations", "soda", "sqlmesh", "other"]

# A waiting gate holds a request thread. Only a few gates may wait long, or they would take every thread while no
# worker runs, and no page could be served.
SHORT_WAIT = 2.0
BEHIND = "events accepted before this request, or checks that were due, are still being processed"
_long_waits = threading.Semaphore(4)

router = Router(tags=["Checks"])


class QualityQuery(Schema):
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

    def check_filter(self) -> CheckFilter:
        only_latest = self.partitions == "latest"
        return CheckFilter(
            self.since, self.until, only_latest, self.check, self.column, self.category, self.dimension, self.tool
        )


class CountsOut(Schema):
    executed: int
    valid: int
    warning: int
    error: int
    fatal: int
    execution_error: int


class SummaryOut(Schema):
    status: shapes.TableStatus
    highest_severity: shapes.Severity | None = Field(description="Among failed checks.")
    last_checked_at: datetime | None
    counts: CountsOut
    checks: list[shapes.CheckOut]


class FailedCheckOut(shapes.CheckOut):
    incident: shapes.IncidentBrief | None


class ColumnQualityOut(SummaryOut):
    name: str


class QualityOut(SummaryOut):
    dataset: shapes.RefOut
    url: str
    last_written_at: datetime | None = Field(validation_alias="dataset.last_written_at")
    failed_checks: list[FailedCheckOut] = Field(description="Those that failed, and those that could not run.")
    columns: list[ColumnQualityOut]
    suspect: bool
    upstream_incidents: list[shapes.IncidentBrief] = Field(description="The incidents that make it suspect.")
    anomalies: list[shapes.AnomalyOut] = Field(description="Those that go on, and whose severity a person has raised.")
    trust: shapes.TrustOut = Field(description="Of the whole table as it is now, whatever the filters.")

    @staticmethod
    def resolve_url(answer: GateAnswer) -> str:
        return page_url("dataset", answer.dataset.id)

    @staticmethod
    def resolve_failed_checks(answer: GateAnswer) -> list[SimpleNamespace]:
        return [
            SimpleNamespace(**vars(check), dataset=check.dataset, incident=incident)
            for check, incident in answer.failed_checks
        ]


@router.get("quality", response=QualityOut)
def quality(request: HttpRequest, query: Query[QualityQuery]) -> GateAnswer:
    """Waits for the earlier live events that can affect the table, and the checks that they set off, or answers 503."""
    _wait(readiness(query.namespace, query.name, timezone.now()), query.timeout)
    answer = answer_gate(dataset_or_404(query.namespace, query.name), query.check_filter())
    for reason in answer.trust.reasons:
        if reason.kind == "unprocessed":
            raise HttpError(503, f"the table's state is not known. {reason.text.removesuffix('.')}")
    return answer


def _wait(ready: Iterator[bool], timeout: float) -> None:
    began, may_wait_long = time.monotonic(), _long_waits.acquire(blocking=False)
    try:
        while not next(ready):
            may_wait_long = may_wait_long or _long_waits.acquire(blocking=False)
            if (waited := time.monotonic() - began) >= (timeout if may_wait_long else min(timeout, SHORT_WAIT)):
                raise HttpError(503, f"{BEHIND} after {waited:.1f} s")
            wake()
            time.sleep(0.05)
    finally:
        if may_wait_long:
            _long_waits.release()
