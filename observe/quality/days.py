"""Keeps counts of results by day, so that dashboards never read the results themselves."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple

from lineage.core.ids import make_id
from lineage.store.bulk import add, delete, insert, latest, row_of, select
from lineage.store.models import Dataset, Job, RefreshRequest
from observe.common.terms import PRODUCTION
from observe.quality.models import DayTotal, TableDay
from observe.quality.rows import VerdictRow
from observe.quality.state import CheckState

COUNTS = ("passed", "failed", "errored")
LABELS = ("day", "namespace", "owner", "dimension", "tool", "environment")
MONITOR_TOOL = "monitor"  # The results of monitors are counted under this tool.


@row_of(TableDay)
class TableDayRow(NamedTuple):
    subject: int
    day: date
    dimension: str
    tool: str
    namespace: str
    owner: str
    environment: str
    passed: int
    failed: int
    errored: int
    id: int | None = None


@row_of(Dataset)
class DatasetOwnersRow(NamedTuple):
    id: int
    namespace: str
    owners: list[str]


@row_of(Job)
class JobOwnersRow(DatasetOwnersRow):
    pass


class DayCounter:
    """Counts each refreshed subject's results again from the day that changed, and updates the totals to match."""

    def __init__(self, requests: Mapping[int, RefreshRequest], first_day: date, of_monitors: bool = False) -> None:
        """A counter replaces either the rows of checks or those of monitors, and leaves the others alone."""
        self._own_rows = f"tool {'=' if of_monitors else '<>'} '{MONITOR_TOOL}'"
        subjects = [*select(JobOwnersRow, "id", requests), *select(DatasetOwnersRow, "id", requests)]
        self.labels = {row.id: (row.namespace, next(iter(row.owners), "")) for row in subjects}
        self.since = {key: max(request.since.date(), first_day) for key, request in requests.items()}
        for key, rows in latest(TableDayRow, "subject", list(requests), where=self._own_rows).items():
            if rows and (rows[0].namespace, rows[0].owner) != self.labels.get(key):
                self.since[key] = first_day  # A table's history moves with it to its new owner.
        self._environments = _environments(requests)
        self.counts: dict[tuple[int, date, str, str], Counter[str]] = defaultdict(Counter)

    def count(self, subject: int, check: CheckState, results: list[VerdictRow]) -> None:
        for result in results:
            self.counts[subject, result.at.date(), check.dimension, check.tool][result.outcome] += 1

    def store(self) -> None:
        new = {
            TableDayRow(
                *key,
                *self.labels.get(key[0], ("", "")),
                self._environments.get(key[0], PRODUCTION),
                counts["passed"],
                counts["failed"],
                counts["error"],
            )
            for key, counts in self.counts.items()
        }
        by_day = defaultdict(list)
        for subject, day in self.since.items():
            by_day[day].append(subject)
        old = {
            row._replace(id=None): row
            for day, subjects in by_day.items()
            for row in select(TableDayRow, "subject", subjects, f"day >= %s AND {self._own_rows}", day.isoformat())
        }
        replace_days([old[row] for row in old.keys() - new], new - old.keys())


def _environments(subjects: Collection[int]) -> dict[int, str]:
    """Gives the environment under which each subject is counted. All the days of one subject have the same."""
    return {key: rows[0].environment for key, rows in latest(TableDayRow, "subject", list(subjects)).items() if rows}


def move_days(environments: Mapping[int, str]) -> None:
    """Counts all the days of each subject under this environment. The caller holds their refresh requests."""
    moved = [key for key, counted in _environments(environments).items() if counted != environments[key]]
    rows = select(TableDayRow, "subject", moved)
    replace_days(rows, [row._replace(environment=environments[row.subject]) for row in rows])


def replace_days(removed: Collection[TableDayRow], added: Collection[TableDayRow] = ()) -> None:
    """Deletes and inserts rows of `TableDay`, and applies the difference to `DayTotal`."""
    delete(TableDay, "id", [row.id for row in removed if row.id is not None])
    insert(TableDay, [{name: getattr(row, name) for name in ("subject", *LABELS, *COUNTS)} for row in added])

    totals: dict[tuple[object, ...], dict[str, int]] = defaultdict(lambda: dict.fromkeys(COUNTS, 0))
    for rows, sign in ((removed, -1), (added, 1)):
        for row in rows:
            counts = totals[tuple(getattr(row, name) for name in LABELS)]
            for name in COUNTS:
                counts[name] += sign * getattr(row, name)
    # Production is left out of an id, so that the totals which were stored before there were environments keep theirs.
    ids = {labels: make_id(*(labels[:-1] if labels[-1] == PRODUCTION else labels)) for labels in totals}
    changes = [{"id": key, **dict(zip(LABELS, labels, strict=True)), **totals[labels]} for labels, key in ids.items()]
    add(DayTotal, changes, COUNTS)
    delete(DayTotal, "id", ids.values(), "passed = 0 AND failed = 0 AND errored = 0")
