"""What a trace looks for, and where it looks."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from django.utils.functional import cached_property

from observe.tracing.rows import ResultRow, Write

Defect = Literal[
    "nulls",
    "duplicates",
    "low",  # Values are too small.
    "high",  # Values are too large.
    "out_of_range",  # Values are too small or too large, and nothing says which.
    "values",  # Values are wrong in some other way.
    "lost",  # Rows are missing.
    "extra",  # There are too many rows.
    "stale",
    "blocked",  # This is whatever kept a job downstream from running.
    "broken",  # A query needs a column or a table, and cannot find it.
    "altered",  # A column was dropped, renamed or retyped, to judge by what a query that reads it did.
    "unknown",
]
ROW_DEFECTS = ("lost", "extra", "duplicates")
RANGE_DEFECTS = ("low", "high", "out_of_range")
VALUE_DEFECTS = ("nulls", *RANGE_DEFECTS, "values")


class Reading(NamedTuple):
    """One run's read of a table."""

    start: datetime
    end: datetime
    run_id: int | None = None
    period: datetime | None = None  # This is the start of the period that the run was for.
    certain: bool = True  # If this is false, the run's output may have been replaced before it reached the failure.

    @classmethod
    def by_check(cls, result: ResultRow) -> "Reading":
        return cls(result.read_at, result.at, result.run_id)

    @classmethod
    def by_write(cls, write: Write, certain: bool = True) -> "Reading":
        start = write.at if write.streaming else write.started_at
        return cls(start, write.at, write.run_id, write.nominal_start, certain)


@dataclass(frozen=True)
class ReadWindow:
    """The reads of a table that can have carried bad data to the failure, and the last read of good data.

    A table that is rebuilt passes one reading upstream. A table that keeps its rows passes one for each write.
    """

    readings: tuple[Reading, ...]  # These are oldest first.
    good: Reading | None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.readings, self.good))

    @property
    def last(self) -> Reading:
        return self.readings[-1]


class TableRead(NamedTuple):
    dataset_id: int
    window: ReadWindow


class Hypothesis(NamedTuple):
    """The guess that a table had this defect, in this column, when it was read."""

    table: TableRead
    column: str | None
    defect: Defect

    @property
    def key(self) -> tuple[int, str | None, str]:
        """A finding about this hypothesis has the same key."""
        return self.table.dataset_id, self.column, self.defect

    @property
    def vague(self) -> bool:
        """A vague hypothesis says too little to follow one column, so any sign of trouble on the way narrows it."""
        return self.defect in ("unknown", "blocked") or (
            self.column is None and self.defect in (*VALUE_DEFECTS, "duplicates")
        )
