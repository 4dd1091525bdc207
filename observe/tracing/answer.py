"""What a trace returns. Incidents store it as JSON, so ids are strings."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from lineage.events.schemas import ColumnChange

Cause = Literal["bad_data", "code_change", "schema_change", "job_failure", "stale", "check_change"]
Confidence = Literal["high", "medium", "low"]


class Ref(Struct, frozen=True):
    """A dataset or a job."""

    id: str
    namespace: str
    name: str


class Hop(Struct, frozen=True):
    dataset: Ref
    column: str | None = None
    job: Ref | None = None  # the one that wrote this dataset
    state: Literal["failed", "passed", "unchecked"] = "unchecked"  # what related checks said of this version


class Candidate(Struct, kw_only=True):
    dataset: Ref | None
    column: str | None = None
    job: Ref | None = None
    run_id: str | None = None  # as it was sent
    cause: Cause
    confidence: Confidence
    summary: str  # the answer in one sentence; here and in `evidence`, names stand between backticks
    evidence: list[str]
    path: list[Hop] = []  # from the origin to the failure
    share: float = 1.0  # of the weight of all candidates
    whole_rows: bool = False  # rows are lost or repeated, so every column is affected
    sql_diff: str | None = None  # unified
    schema_diff: list[ColumnChange] = []
    suggestion: str | None = None  # the one check that would have settled it
    good_at: datetime | None = None  # the origin was last known to be good here,
    bad_at: datetime | None = None  # and was bad by here


class Trace(Struct):
    at: datetime | None = None  # of the failure
    candidates: list[Candidate] = []
