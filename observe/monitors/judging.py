"""Judges the values of a volume, schema, nulls, value or duration monitor. Nothing here reads the database."""

from collections.abc import Callable
from copy import deepcopy
from datetime import datetime, timedelta
from math import inf
from statistics import median_low
from typing import NamedTuple

from lineage.events.schemas import ColumnChange, compare
from observe.monitors.baselines.band import Band
from observe.monitors.baselines.ranges import DailyRange, Durations, Nulls, Values
from observe.monitors.baselines.volume import Volume
from observe.monitors.series import (
    LARGEST,
    LEARNING_TIME,
    LEARNING_VALUES,
    MEASURED,
    Judging,
    Point,
    Series,
    UnusualStretch,
)
from observe.monitors.terms import Ending

RANGES: dict[str, type[Values | Nulls | Durations]] = {"value": Values, "nulls": Nulls, "duration": Durations}
# A change has become the new normal once it has lasted for this many values and this long.
LASTING = ((7, timedelta(days=3)), (3, timedelta(days=14)))
STATIC_LOSS = 0.15
LEAST_TO_DOUBLE = 10  # A static table with fewer rows may double in the ordinary way.


class Finding(NamedTuple):
    """A value that is unusual."""

    value: float | None
    band: Band | None
    unit: str = ""
    columns: tuple[ColumnChange, ...] = ()


Judge = Callable[[Series, Point, Judging], Finding | None]


def add_value(series: Series, point: Point, judging: Judging) -> Series:
    """Judges one value and returns the series. A monitor that must learn again gets a new series."""
    if point.version and series.count and (point.version, point.value) == (series.last.version, series.last.value):
        return series
    if point.period and series.is_backfill(point):
        return series
    kind = judging.key[0]
    if kind == "volume" and _is_written_another_way(series.last, point, judging):
        return _set_apart(series, point, judging)
    if end_if_dormant(series, point.at, judging) if series.stretch else _has_outgrown(series, point, kind):
        series = Series.begin(point)
    if not series.learned:
        series.learned = series.has_learned_by(point.at)
        series.is_static |= judging.key[1] == MEASURED and point.at >= series.static_at
    judge = _judge_volume if kind == "volume" else _judge_schema if kind == "schema" else _judge_range
    is_planned = judging.planned(point.at, point.at)
    if is_planned and not series.learned:
        return series
    if finding := _judge_only(judge, series, point, judging) if is_planned else judge(series, point, judging):
        _extend(series, point, finding, judging, is_planned)
    elif not (series.stretch and isinstance(series.baseline, Volume) and series.baseline.fault):
        _recover(series, point, judging)
    series.count, series.last, series.other_way = series.count + 1, point, []
    series.learned = series.learned or series.has_learned_by(point.at)
    return series


def _recover(series: Series, point: Point, judging: Judging) -> None:
    if stretch := series.stretch:
        judging.end(stretch, point.at, Ending.RECOVERED)
        if isinstance(series.baseline, Volume) and stretch.count and stretch.last_at - stretch.at < timedelta(days=2):
            for at, value in stretch.latest:
                series.baseline.seasonal.note_lone_anomaly(at, value)
    series.stretch, series.good_at = None, point.at


def _is_written_another_way(last: Point, point: Point, judging: Judging) -> bool:
    """Tells whether a count jumped because the SQL went from adding rows to replacing them all, or the other way."""
    if point.detail == last.detail or last.value / 2 <= point.value <= last.value * 2:
        return False
    rose = point.value > last.value
    return judging.replaces(point) == rose and judging.replaces(last) == (not rose)


def _set_apart(series: Series, point: Point, judging: Judging) -> Series:
    """Keeps a count from another way of writing. If the job stays with that way, a new series learns those counts."""
    series.other_way.append(point)
    first, count = series.other_way[0], len(series.other_way)
    if count <= series.count and (count < LEARNING_VALUES or point.at - first.at < LEARNING_TIME):
        return series
    if series.stretch:
        judging.end(series.stretch, point.at, Ending.NEW_NORMAL)
    early = [(one.at.timestamp(), one.value) for one in series.other_way]
    series = Series(first.at, point, point.at, count, newest_period=series.newest_period, early=early)
    series.learned = series.has_learned_by(point.at)
    return series


def _judge_only(judge: Judge, series: Series, point: Point, judging: Judging) -> Finding | None:
    """Judges a value from a maintenance window, without learning from the value."""
    if isinstance(series.baseline, Volume):  # The size is still noted, because the next growth is measured from it.
        learned = deepcopy(series.baseline.seasonal)
        finding, series.baseline.seasonal = judge(series, point, judging), learned
        return finding
    return judge(deepcopy(series), point, judging)


def end_if_dormant(series: Series, now: datetime, judging: Judging) -> bool:
    """Ends an anomaly that no value has followed for a long time. Returns whether it did."""
    if series.stretch is None or now < (dormant_at := series.dormant_at(series.last.at)):
        return False
    judging.end(series.stretch, dormant_at, Ending.DORMANT)
    return True


def _has_outgrown(series: Series, point: Point, kind: str) -> bool:
    """Tells whether the baseline no longer applies, as when counts of nulls become shares or a table starts to grow."""
    if kind == "nulls":
        return series.baseline is not None and bool(point.detail) != bool(series.last.detail)
    return kind == "volume" and isinstance(series.baseline, Volume) and series.baseline.has_changed_kind


def _judge_volume(series: Series, point: Point, judging: Judging) -> Finding | None:
    at = point.at.timestamp()
    if not series.learned:
        band = _static_band(series, judging.tolerance) if series.is_static else None
        series.early.append((at, point.value))
        return _record(point, point.value, band, "rows", judging) if band else None
    if not isinstance(series.baseline, Volume):
        series.baseline, series.early = Volume.learned_from(series.early), []
    is_size = not judging.key[1].startswith("job")
    value, band = series.baseline.judge(
        at, point.value, judging.tolerance, lambda: is_size or bool(judging.replaces(point))
    )
    return _record(point, value, band, "growth" if series.baseline.grows else "rows", judging)


def _static_band(series: Series, tolerance: float) -> Band:
    """A few sizes do not say how a table varies, so only a large loss is unusual, or twice the rows."""
    sizes = [size for at, size in series.early if at <= series.good_at.timestamp()] or [0]
    least, most = sorted((sizes[-1], median_low(sizes)))
    doubled = 2 * most - 1 if most >= LEAST_TO_DOUBLE else LARGEST
    return Band(least * (1 - STATIC_LOSS * tolerance) - 1, doubled, least, most)


def _judge_range(series: Series, point: Point, judging: Judging) -> Finding | None:
    if not isinstance(series.baseline, DailyRange):
        series.baseline = RANGES[judging.key[0]]()
    value, finding = point.value / point.detail if point.detail else point.value, None
    if series.learned and (band := series.baseline.band(point.detail, judging.tolerance)).high < inf:
        unit = "share" if point.detail else "seconds" if isinstance(series.baseline, Durations) else ""
        finding = _record(point, value, band, unit, judging)
    if finding is None:
        series.baseline.add(point.at.timestamp(), value)
    return finding


def _judge_schema(series: Series, point: Point, judging: Judging) -> Finding | None:
    if point.detail == series.schema_id:
        return None
    before, after = judging.schemas.get(series.schema_id), judging.schemas.get(point.detail)
    changes = compare(before, after) if before and after and (series.learned or series.is_static) else []
    if broken := tuple(change for change in changes if change.before is not None):
        return Finding(None, None, columns=broken)
    if not (before and after and after.partial and not before.partial):  # A partial schema never replaces a whole one.
        series.schema_id = point.detail
    return None


def _record(point: Point, value: float, band: Band, unit: str, judging: Judging) -> Finding | None:
    judging.measurements.append((point.at, value, band, unit))
    return None if band.holds(value) else Finding(value, band, unit)


def _extend(series: Series, point: Point, finding: Finding, judging: Judging, is_planned: bool) -> None:
    at, baseline = point.at.timestamp(), series.baseline
    stretch = series.stretch = series.stretch or UnusualStretch(
        judging.anomaly_id(point),
        series.good_at,
        point.at,
        point.at,
        point.run_id,
        finding.value,
        finding.band,
        finding.unit,
        baseline.seasonal.when(at) if isinstance(baseline, Volume) else "",
        list(finding.columns),
    )
    is_rerun = isinstance(baseline, Volume) and baseline.was_rerun  # Reruns do not show that a change has lasted.
    stretch.count, stretch.last_at = stretch.count + (not is_planned and not is_rerun), point.at
    if not (is_rerun and stretch.latest):
        stretch.latest = [*stretch.latest[1 - LEARNING_VALUES :], (at, finding.value or 0.0)]
    judging.stretches[stretch.id] = stretch

    if not end_if_marked(series, point, judging) and not is_planned and _has_lasted(stretch, series):
        judging.end(stretch, point.at, Ending.NEW_NORMAL)
        _adopt(series, stretch, point)
        series.stretch = None


def end_if_marked(series: Series, point: Point, judging: Judging) -> bool:
    """Ends the series' anomaly if a person's mark covers it up to this value. Returns whether it did."""
    stretch = series.stretch
    if not stretch or not (feedback := judging.feedback.get(stretch.id)) or point.at < feedback.last_at:
        return False
    judging.end(stretch, max(feedback.ended_at, point.at), feedback.ending)
    # A change of schema that is marked as expected is permanent, so the new schema is learned too.
    if feedback.ending == Ending.NEW_NORMAL or (stretch.columns and feedback.ongoing):
        _adopt(series, stretch, point)
    series.stretch = None
    return True


def _has_lasted(stretch: UnusualStretch, series: Series) -> bool:
    if isinstance(series.baseline, Volume) and not any(value for _, value in stretch.latest):
        return False  # Loads that stay empty never become normal by themselves.
    return any(stretch.count >= count and stretch.last_at - stretch.at >= time for count, time in LASTING)


def _adopt(series: Series, stretch: UnusualStretch, point: Point) -> None:
    series.good_at = point.at
    if isinstance(series.baseline, Volume):
        series.baseline.adopt(stretch.latest)
    elif isinstance(series.baseline, DailyRange):
        series.baseline = type(series.baseline)()
        for at, value in stretch.latest:
            series.baseline.add(at, value)
    else:
        series.schema_id = point.detail
