"""What a trace looks for, and where."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from lineage.events.schemas import ColumnChange
from observe.tracing.answer import Cause

Defect = Literal[
    "nulls",
    "duplicates",
    "low",  # values that are too small,
    "high",  # too large,
    "values",  # or wrong in some other way
    "lost",  # rows that are missing,
    "extra",  # or too many
    "stale",
    "blocked",  # whatever kept a job downstream from running
    "broken",  # a column or table that a query needs and cannot find
    "unknown",
]
ROW_DEFECTS = ("lost", "extra", "duplicates")
VALUE_DEFECTS = ("nulls", "low", "high", "values")


class Reading(NamedTuple):
    """When a run read a table."""

    start: datetime
    end: datetime
    run_id: int | None = None


class Place(NamedTuple):
    """A table as it was read on the way to the failure, and on the way to the last pass."""

    dataset_id: int
    read: Reading
    good: Reading | None


class Lead(NamedTuple):
    place: Place
    column: str | None
    defect: Defect

    @property
    def vague(self) -> bool:
        """It says too little to follow one column, so any sign of trouble on the way narrows it."""
        return self.defect in ("unknown", "blocked") or (
            self.column is None and self.defect in (*VALUE_DEFECTS, "duplicates")
        )


class Finding(NamedTuple):
    """One piece of evidence about a lead. Weights are natural logarithms of odds."""

    weight: float
    sentence: str
    # With a cause, it speaks for this table being the origin. With none, it says that the data was bad or good by
    # here, and so counts for or against every table above it too.
    cause: Cause | None = None
    by_check: bool = False
    output: Any = None  # the write or failed attempt that it is about
    sql: tuple[str, str] | None = None  # before and after
    columns: tuple[ColumnChange, ...] = ()
