"""Reads the values that monitors judge from writes, measurements, check results and runs."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.events.datasets import column_key
from lineage.events.facts import Recipe
from lineage.store import documents
from lineage.store.bulk import latest, onward, row_of, select
from lineage.store.models import Observation, Output, Run
from observe.monitors.profiles import profile_points
from observe.monitors.series import LARGEST, MonitorKey, Point, Points
from observe.quality.models import Check, Result
from observe.quality.values import counts_offending_rows, is_true_or_false, number, reports_ratio

MOST_NULL_COLUMNS = 200  # Only this many columns of a measurement are watched, in alphabetical order.
MEASURING_CHECKS = "category IN ('range', 'volume', 'custom_sql')"
MEASURED_PASSES = "outcome = 'passed' AND actual <> '' AND expected <> '0' AND at < %s"
TIMED_RUNS = "step = '' AND state = 'completed' AND at > started_at AND at < %s"


@row_of(Output)
class WrittenRow(NamedTuple):
    at: datetime
    name_id: int
    job_id: int
    run_id: int
    streaming: bool
    delivered: bool
    nominal_start: datetime | None
    row_count: int | None
    schema_id: int | None
    recipe_id: int


@row_of(Observation)
class MeasuredRow(NamedTuple):
    at: datetime
    name_id: int
    subject: int
    row_count: int | None
    null_counts: dict[str, int] | None


@row_of(Check)
class MeasuringCheckRow(NamedTuple):
    id: int
    dataset_id: int | None
    name: str
    column: str
    category: str


@row_of(Result)
class MeasuredResultRow(NamedTuple):
    at: datetime
    run_id: int
    expected: str
    actual: str


@row_of(Run)
class EndedRunRow(NamedTuple):
    id: int
    started_at: datetime
    at: datetime


def dataset_points(since: Mapping[int, datetime], before: datetime) -> Points:
    """Lists the values of each dataset's series from the dataset's time in `since` up to `before`, oldest first."""
    points: Points = {}
    keys = list(since.items())
    found = onward(WrittenRow, "dataset_id", keys, where="written AND at < %s", params=[before])
    writes = {key: rows for (key, _), rows in found.items()}
    _add_writes(points, writes)
    _add_check_values(points, since, before)
    measured = onward(
        MeasuredRow, "dataset_id", keys, where="measured AND profile IS NULL AND at < %s", params=[before]
    )
    for (key, _), rows in measured.items():
        _add_measurements(points, key, rows)
    points |= profile_points(since, before)
    _add_versions(points, since, writes)
    return points


def job_points(since: Mapping[int, datetime], before: datetime) -> Points:
    runs = onward(EndedRunRow, "job_id", list(since.items()), where=TIMED_RUNS, params=[before])
    return {
        MonitorKey(key, "duration", "", "duration", job_id=key): [
            Point(run.at, (run.at - run.started_at).total_seconds(), key, run.id) for run in own
        ]
        for (key, _), own in runs.items()
        if own
    }


def _add_writes(points: Points, writes: Mapping[int, list[WrittenRow]]) -> None:
    recipes = documents.load(
        Recipe, {row.recipe_id for rows in writes.values() for row in rows if row.row_count is not None}
    )
    for key, rows in writes.items():
        counts, schemas, arrivals = defaultdict(list), defaultdict(list), []
        for row in (row for row in rows if not row.streaming):
            if row.delivered:
                arrivals.append(Point(row.at, 0, row.name_id, row.run_id, row.job_id, row.nominal_start))
            if row.delivered and row.row_count is not None and row.row_count >= 0:
                # A full refresh writes far more rows than an ordinary run, so each write mode has its own series.
                mode = recipe.mode if (recipe := recipes.get(row.recipe_id)) else ""
                counts[row.job_id, mode].append(
                    Point(row.at, row.row_count, row.name_id, row.run_id, row.recipe_id, row.nominal_start)
                )
            if row.schema_id:
                schemas[row.job_id].append(Point(row.at, 0, row.name_id, row.run_id, row.schema_id))
        if arrivals:
            points[MonitorKey(key, "freshness", "", "freshness")] = arrivals
        for (job, mode), own in counts.items():
            if mode != "view":
                points[MonitorKey(key, "volume", f"job {job} {mode}", "rows written", job_id=job)] = own
        for job, own in schemas.items():
            points[MonitorKey(key, "schema", f"job {job}", "schema", job_id=job)] = own


def _add_measurements(points: Points, key: int, measured: list[MeasuredRow]) -> None:
    sizes, by_column = [], defaultdict(list)
    for row in measured:
        rows = max(row.row_count or 0, 0)
        if row.row_count is not None:
            sizes.append(Point(row.at, rows, row.name_id, row.subject))
        if row.null_counts and row.row_count != 0:  # An empty table has no share of nulls.
            for column, nulls in sorted(row.null_counts.items())[:MOST_NULL_COLUMNS]:
                by_column[column].append(
                    Point(row.at, max(0, min(nulls, rows or nulls)), row.name_id, row.subject, rows)
                )
    if sizes:
        points[MonitorKey(key, "volume", "size", "table size")] = sizes
    for column, own in by_column.items():
        points[MonitorKey(key, "nulls", column, f"{column}.nulls", column)] = own


def _add_check_values(points: Points, since: Mapping[int, datetime], before: datetime) -> None:
    monitors = {}
    for check in select(MeasuringCheckRow, "dataset_id", since, MEASURING_CHECKS):
        if check.dataset_id and not reports_ratio(check.name):
            kind = "volume" if check.category == "volume" else "value"
            monitors[check.id, since[check.dataset_id]] = MonitorKey(
                check.dataset_id, kind, f"check {check.id}", check.name, column_key(check.column), None, check.id
            )
    found = onward(MeasuredResultRow, "quality_check_id", monitors, where=MEASURED_PASSES, params=[before])
    for key, results in found.items():
        own = [Point(row.at, value, key[0], row.run_id) for row in results if (value := _measured(row)) is not None]
        if own:
            points[monitors[key]] = own


def _add_versions(points: Points, since: Mapping[int, datetime], writes: Mapping[int, list[WrittenRow]]) -> None:
    """Notes which write each measured size saw, so that a second look at the same rows is not taken for no growth."""
    sizes = [key for key in points if key.kind == "volume" and key.job_id is None]
    earlier = latest(WrittenRow, "dataset_id", {(key.subject, since[key.subject]) for key in sizes}, 1, "written")
    for key in sizes:
        times = [row.at for row in (*earlier[key.subject, since[key.subject]], *writes[key.subject])]
        for point in points[key]:
            seen = bisect_right(times, point.at)
            point.version = times[seen - 1] if seen else None


def _measured(result: MeasuredResultRow) -> float | None:
    """Returns the number that a check measured, or None for a count of failing rows or a 1 that means "true"."""
    if counts_offending_rows(result.actual) or is_true_or_false(result.expected):
        return None
    value = number(result.actual)
    return value if value is not None and abs(value) < LARGEST else None
