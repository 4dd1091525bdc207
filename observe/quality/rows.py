"""The typed rows of checks and results that several modules read in bulk."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

from lineage.store.bulk import row_of, select
from observe.quality.models import BadPartition, Check, CheckTable, Override, PartitionOverride, Result

# The SQL condition for results that are verdicts. A skipped or unknown result changes no status.
VERDICTS = "outcome IN ('passed', 'failed', 'error')"
# These verdicts count towards a status. Those on a partition that a person has retired are only history.
COUNTED = (
    f"{VERDICTS} AND (partition = '' OR NOT EXISTS (SELECT 1 FROM {PartitionOverride._meta.db_table} o "
    f"WHERE o.quality_check_id = {Result._meta.db_table}.quality_check_id "
    f"AND o.partition = {Result._meta.db_table}.partition AND o.retired_at IS NOT NULL))"
)
OUTCOME_ORDER = {"unknown": 0, "skipped": 0, "passed": 1, "error": 2, "failed": 3}


class TimedOutcome(Protocol):
    @property
    def at(self) -> datetime: ...

    @property
    def outcome(self) -> str: ...


R = TypeVar("R", bound=TimedOutcome)


@row_of(Result)
class OutcomeRow(NamedTuple):
    at: datetime
    outcome: str


@row_of(Result)
class VerdictRow(NamedTuple):
    at: datetime
    outcome: str
    partition: str
    severity: str
    will_retry: bool


@row_of(Result)
class ResultDetailRow(NamedTuple):
    run_id: int
    at: datetime
    outcome: str
    severity: str
    expected: str
    actual: str
    message: str
    partition: str
    definition_id: int


@row_of(Result)
class ResultKeyRow(NamedTuple):
    id: int
    quality_check_id: int
    run_id: int
    at: datetime


@row_of(PartitionOverride)
class RetiredPartitionRow(NamedTuple):
    quality_check_id: int
    partition: str
    retired_at: datetime
    retired_by: str


def retired_partitions(check_ids: Collection[int]) -> defaultdict[int, dict[str, RetiredPartitionRow]]:
    found: defaultdict[int, dict[str, RetiredPartitionRow]] = defaultdict(dict)
    for row in select(RetiredPartitionRow, "quality_check_id", check_ids, "retired_at IS NOT NULL"):
        found[row.quality_check_id][row.partition] = row
    return found


@row_of(Check)
class CheckIdentityRow(NamedTuple):
    id: int
    name: str
    column: str
    tool: str
    passes_silently: bool
    job_id: int
    dataset_id: int | None


@row_of(Check)
class CheckStatusRow(NamedTuple):
    id: int
    status: str
    severity: str
    checked_at: datetime | None
    passes_silently: bool


@row_of(CheckTable)
class CheckTableRow(NamedTuple):
    id: int
    quality_check_id: int
    dataset_id: int
    name_id: int


@row_of(BadPartition)
class BadPartitionRow(NamedTuple):
    quality_check_id: int
    partition: str
    at: datetime


@row_of(Override)
class OverrideRow(NamedTuple):
    id: int
    severity: str
    lowered_at: datetime | None
    lowered_from: str
    lowered_by: str
    retired_at: datetime | None
    retired_by: str
    changed_at: datetime


def in_order(results: Iterable[R]) -> list[R]:
    """Sorts results oldest first. Of two at the same instant, the worse counts as the later."""
    return sorted(results, key=lambda row: (row.at, OUTCOME_ORDER[row.outcome]))


def severity_overrides(check_ids: Collection[int]) -> dict[int, str]:
    """Returns the severity of each of these checks for which a person has set one."""
    return {row.id: row.severity for row in select(OverrideRow, "id", check_ids) if row.severity}
