"""Finds the runs at which a job's SQL changed."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from lineage.sql.diff import sql_diff


@dataclass(frozen=True)
class SqlChange:
    at: datetime
    run_id: int
    diff: str


def sql_changes(versions: Iterable[tuple[datetime, int, str]]) -> list[SqlChange]:
    """Newest first. Layout and templated dates are no change."""
    changes = [
        SqlChange(at, run_id, diff)
        for (_, _, before), (at, run_id, after) in pairwise(versions)
        if before != after and (diff := sql_diff(before, after))
    ]
    return changes[::-1]
