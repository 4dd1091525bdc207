"""The schemas that several routes return. Each reads its fields from a model or from a trace."""

from datetime import datetime
from typing import Annotated, Any, Literal

from ninja import Field, Schema
from pydantic import BeforeValidator

from observe.catalog import trust
from observe.common.urls import page_url
from observe.monitors.models import Anomaly
from observe.tracing.answer import Cause, Confidence

IdText = Annotated[str, BeforeValidator(str)]  # JavaScript cannot hold a 63-bit id as a number
EMPTY_IS_NULL = BeforeValidator(lambda text: text or None)  # The models store "" for no value.
TextOrNull = Annotated[str | None, EMPTY_IS_NULL]

MonitorKind = Literal["freshness", "volume", "schema", "nulls", "value", "duration"]
RunState = Literal["running", "completed", "failed", "aborted"]
Direction = Literal["upstream", "downstream", "both"]
Severity = Literal["info", "warning", "error", "fatal"]
CheckStatus = Literal["passed", "failed", "error", "unknown", "retired"]
TableStatus = Literal["unchecked", "valid", "warning", "execution_error", "error", "fatal"]


def link_to(page: str) -> Any:
    """Makes the resolver of a `url` field, which gives the address of that page for the row's id."""
    return staticmethod(lambda row: page_url(page, row.id))


class RefOut(Schema):
    id: IdText
    namespace: str
    name: str


class ReasonOut(Schema):
    kind: trust.Kind
    verdict: trust.Verdict = Field(description="What the table's verdict would be for this reason alone.")
    text: str
    url: str | None


class TrustOut(Schema):
    verdict: trust.Verdict
    reasons: list[ReasonOut] = Field(description="The worst comes first.")


class HopOut(Schema):
    dataset: RefOut
    column: str | None
    job: RefOut | None
    state: Literal["failed", "passed", "unchecked"]


class ColumnChangeOut(Schema):
    name: str
    before: str | None
    after: str | None


class FindingOut(Schema):
    dataset_id: str
    column: str | None
    verdict: Literal["present", "absent", "unclear", "unanswered"]
    text: str
    sql: TextOrNull
    at: datetime


class CandidateOut(Schema):
    dataset: RefOut | None
    column: str | None
    job: RefOut | None
    producer: str | None = Field(description="The job namespace that has stopped sending events, if that is the cause.")
    run_id: str | None
    cause: Cause
    confidence: Confidence
    share: float
    summary: str
    evidence: list[str] = Field(description="The few facts that decide it.")
    background: list[str] = Field(description="What else was found, such as passing checks and what was ruled out.")
    verified: bool = Field(description="A query of the warehouse found the defect there.")
    findings: list[FindingOut]
    path: list[HopOut]
    sql_diff: str | None
    schema_diff: list[ColumnChangeOut]
    suggestion: str | None
    good_at: datetime | None = Field(description="The origin went bad after this time.")
    bad_at: datetime | None = Field(description="The origin was bad by this time.")


class CheckOut(Schema):
    id: IdText
    name: str
    label: str
    dataset: RefOut | None
    column: TextOrNull
    status: CheckStatus
    severity: Severity
    expected: TextOrNull
    actual: TextOrNull
    message: TextOrNull
    category: str
    dimension: str
    tool: str
    inferred: bool
    partition: TextOrNull
    checked_at: datetime | None
    url: str
    resolve_url = link_to("check")


class IncidentBrief(Schema):
    id: IdText
    title: str
    severity: Severity
    origin: CandidateOut
    url: str
    resolve_url = link_to("incident")


class AnomalyOut(Schema):
    id: IdText
    kind: MonitorKind
    name: str = Field(description="Of its monitor.")
    dataset: RefOut | None
    job: RefOut | None
    column: TextOrNull
    severity: Severity
    sentence: str
    at: datetime = Field(description="Of its first unusual value. For freshness, when the write became overdue.")
    ended_at: datetime | None
    ending: TextOrNull = Field(description='"recovered", "new_normal", "expected", "dormant" or "switched_off".')
    actual: float | None = Field(description="Rows, growth in rows, a share, seconds, or a check's value.")
    low: float | None
    high: float | None
    incident: IdText | None
    effect_of: IdText | None = Field(description="The anomaly of the same fault that is nearest to its origin.")
    url: str

    @staticmethod
    def resolve_url(anomaly: Anomaly) -> str:
        return page_url("monitor", anomaly.monitor_id)
