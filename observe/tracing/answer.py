"""What a trace returns. Incidents store it as JSON, so ids are strings."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from lineage.events.schemas import ColumnChange

Cause = Literal["bad_data", "code_change", "schema_change", "job_failure", "stale", "check_change"]
Confidence = Literal["high", "medium", "low"]

DATA_CAUSES = ("bad_data", "code_change", "schema_change")  # These leave wrong data, where the others leave none.
ROWS, ANY_COLUMN = "", "*"  # These stand in the place of a suspect's column.


class Ref(Struct, frozen=True, omit_defaults=True):
    """A dataset or a job."""

    id: str
    namespace: str
    name: str
    label: str = ""  # This says what a job is. A dataset has none.


class Hop(Struct, frozen=True):
    dataset: Ref
    column: str | None = None
    job: Ref | None = None  # This job wrote the dataset.
    state: Literal["failed", "passed", "unchecked"] = "unchecked"  # This is what related checks said.


class Finding(Struct, frozen=True, kw_only=True):
    """What a query of the warehouse said of one defect in one table."""

    dataset_id: str
    column: str | None
    defect: str
    verdict: Literal["present", "absent", "unclear", "unanswered"]
    firm: bool = True  # If this is false, the defect may always have been there, or the query may have missed it.
    text: str  # This clause gives the numbers, or the reason why the query gave none.
    sql: str = ""
    at: datetime
    # The rest is set for what following the failing rows found. `defect` then names a kind of evidence.
    share: float = 0.0  # It accounts for this share of the failing rows.
    summary: str = ""  # This is the answer in one sentence, should it prove to be the origin.
    path: tuple[tuple[str, str | None], ...] = ()  # These datasets and columns lead from the failure to here.
    whole_rows: bool = False

    @property
    def key(self) -> tuple[int, str | None, str]:
        return int(self.dataset_id), self.column, self.defect

    @property
    def is_telling(self) -> bool:
        """Following the failing rows rules out many sources, which is not worth a line for each."""
        return bool(self.sql) or self.verdict != "absent"

    @property
    def is_proof(self) -> bool:
        """Following the failing rows led to something new here, which accounts for them."""
        return bool(self.path) and self.verdict == "present" and self.firm


class Candidate(Struct, kw_only=True):
    dataset: Ref | None
    column: str | None = None
    job: Ref | None = None
    producer: str | None = None  # This job namespace has stopped sending events. There is then no dataset or job.
    run_id: str | None = None  # This is the id that was sent, or None where the evidence singles out no run.
    cause: Cause
    confidence: Confidence
    summary: str  # This is the answer in one sentence. Here and in `evidence`, names stand between backticks.
    evidence: list[str]  # These few facts decide it.
    background: list[str] = []  # These are the other facts, such as passing checks and usual counts.
    verified: bool = False  # A query found the defect there.
    findings: list[Finding] = []  # These are the queries behind the evidence.
    path: list[Hop] = []  # The path runs from the origin to the failure.
    share: float = 1.0  # The shares of a trace's candidates add up to one.
    whole_rows: bool = False  # Rows may be lost or repeated, so every column is affected.
    has_table: bool = True  # This is false if the dataset is a model whose SQL only runs inside other models.
    overran: bool = False  # The cause is "stale" because a run took too long, whether or not it has delivered since.
    after_downtime: bool = False  # The cause is "stale", but the missing events were due while this server was down.
    sql_diff: str | None = None  # This is a unified diff.
    schema_diff: list[ColumnChange] = []
    suggestion: str | None = None  # This names the one check that would settle the origin.
    good_at: datetime | None = None  # The origin was last known to be good at this time.
    bad_at: datetime | None = None  # The origin was bad by this time.
    maybe_bad_at: datetime | None = None  # This is the time of the first write that can have brought the bad data.

    @property
    def is_settled(self) -> bool:
        """A query that finds the defect settles the origin only if the defect cannot have come from upstream."""
        return self.verified and self.confidence == "high"


class Suspect(Struct, frozen=True, array_like=True):
    """A column in which a failure may have begun."""

    dataset_id: str
    in_code: bool  # The fault would be in the code that makes the table, and not in what came in.
    column: str
    odds: float  # These are against the trace's best candidate.


class Trace(Struct):
    at: datetime | None = None  # This is the time of the failure.
    candidates: list[Candidate] = []
    suspects: list[Suspect] = []  # These are listed where the answer is unsure.
    follows: str | None = None  # The failure agrees with others on this dataset, which was not its own first choice.
    moved_from: int = 0  # That dataset's candidate, which is now the first, had this place.
