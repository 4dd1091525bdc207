"""The types that every tool's output is turned into before it is sent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Status = Literal["pass", "fail", "error", "skip"]
Severity = Literal["info", "warn", "error"]


class Dataset(NamedTuple):
    namespace: str
    name: str


@dataclass(frozen=True)
class Result:
    """One check's outcome. `name` and `columns` identify the check, so neither may hold a threshold."""

    tool: str
    name: str
    kind: str
    status: Status
    severity: Severity = "error"
    columns: tuple[str, ...] = ()
    expected: str | None = None
    actual: str | None = None
    description: str | None = None
    content: str | None = None
    content_type: str | None = None
    error: str | None = None
    partition_clause: str | None = None


@dataclass
class Report:
    """Results on the same data, which is one dataset, the several that a query reads, or data with no name."""

    datasets: list[Dataset]
    results: list[Result] = field(default_factory=list)
    partition: dict[str, Any] = field(default_factory=dict)
    row_count: int | None = None
    null_counts: dict[str, int] = field(default_factory=dict)

    @property
    def is_of_one_dataset(self) -> bool:
        return len(self.datasets) == 1


def split(reports: Sequence[Report]) -> tuple[list[Report], list[Report]]:
    """Separates the reports on exactly one dataset from the others.

    The two groups need separate runs, because a `test` facet covers all of a run's inputs.
    """
    return (
        [report for report in reports if report.is_of_one_dataset],
        [report for report in reports if not report.is_of_one_dataset],
    )
