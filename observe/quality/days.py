"""Counts of results by day, so that dashboards read no results."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date
from typing import Any

from lineage.core.ids import make_id
from lineage.events.values import EARLIEST
from lineage.store.bulk import add, delete, insert, latest, select
from lineage.store.models import Dataset, Job, RefreshRequest
from observe.quality.models import DayTotal, TableDay

COUNTS = ("passed", "failed", "errored")
LABELS = ("day", "namespace", "owner", "dimension", "tool")
COLUMNS = " ".join(("id", "subject", *LABELS, *COUNTS))


class DayCounter:
    """Counts each marked subject again from the day that changed, and adds the difference to the totals."""

    def __init__(self, requests: Mapping[int, RefreshRequest]) -> None:
        subjects = select(Job, "id namespace owners", "id", requests) + select(
            Dataset, "id namespace owners", "id", requests
        )
        self.labels = {row.id: (row.namespace, next(iter(row.owners), "")) for row in subjects}
        self.since = {key: request.since.date() for key, request in requests.items()}
        for key, rows in latest(TableDay, "namespace owner", "subject", list(requests)).items():
            if rows and (rows[0].namespace, rows[0].owner) != self.labels.get(key):
                self.since[key] = EARLIEST.date()  # history follows a table to its new owner
        self.counts: dict[tuple[int, date, str, str], Counter[str]] = defaultdict(Counter)

    def count(self, subject: int, check: Mapping[str, Any], results: list[Any]) -> None:
        for result in results:
            outcome = "errored" if result.outcome == "error" else result.outcome
            self.counts[subject, result.at.date(), check["dimension"], check["tool"]][outcome] += 1

    def store(self) -> None:
        new = {
            (subject, day, *self.labels.get(subject, ("", "")), dimension, tool, *(counts[name] for name in COUNTS))
            for (subject, day, dimension, tool), counts in self.counts.items()
        }
        by_day = defaultdict(list)
        for subject, day in self.since.items():
            by_day[day].append(subject)
        old = {
            tuple(row[1:]): row.id
            for day, subjects in by_day.items()
            for row in select(TableDay, COLUMNS, "subject", subjects, "day >= %s", day.isoformat())
        }
        removed, added = old.keys() - new, new - old.keys()
        delete(TableDay, "id", [old[row] for row in removed])
        insert(TableDay, [dict(zip(COLUMNS.split()[1:], row, strict=True)) for row in added])
        add_to_totals([(row[1:], -1) for row in removed] + [(row[1:], 1) for row in added])


def add_to_totals(changes: list[tuple[tuple[Any, ...], int]]) -> None:
    """Each change is a row of labels and counts, and a sign."""
    totals: dict[tuple[Any, ...], dict[str, int]] = defaultdict(lambda: dict.fromkeys(COUNTS, 0))
    for row, sign in changes:
        for name, count in zip(COUNTS, row[len(LABELS) :], strict=True):
            totals[row[: len(LABELS)]][name] += sign * count
    rows = [
        {"id": make_id(*labels), **dict(zip(LABELS, labels, strict=True)), **counts}
        for labels, counts in totals.items()
    ]
    add(DayTotal, rows, COUNTS)
    delete(DayTotal, "id", [row["id"] for row in rows], "passed = 0 AND failed = 0 AND errored = 0")
