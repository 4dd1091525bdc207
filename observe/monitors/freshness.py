"""Judges the gaps between a table's writes. Nothing here reads the database or the clock."""

from collections.abc import Container
from datetime import datetime, timedelta

from observe.monitors.baselines.arrivals import MONITORING, Arrivals
from observe.monitors.baselines.band import Band
from observe.monitors.series import LEARNING_TIME, Judging, Point, Series, UnusualStretch
from observe.monitors.terms import Ending

BURST = timedelta(minutes=30)  # Writes that follow each other this closely are one arrival.
TOO_LATE_TO_TELL = timedelta(days=7)  # A table that is first found this far overdue is dormant, and opens nothing.
NEW_RHYTHM = 3  # After this many unusual gaps in a row, the rhythm is learned again.


def add_write(series: Series, point: Point, judging: Judging) -> Series:
    """Judges the gap before a write, and returns the series. A monitor that must learn again gets a new series."""
    if series.is_backfill(point):
        return series
    if not isinstance(arrivals := series.baseline, Arrivals):
        series.baseline, series.count = Arrivals(), 1
        return series
    if point.at - series.good_at < BURST:
        series.last, series.learned = point, series.learned or series.has_learned_by(point.at)
        return series
    last, at = series.last.at.timestamp(), point.at.timestamp()
    stretch = None
    if series.learned:
        band = _band(series, arrivals, point.at, judging)
        judging.measurements.append((point.at, at - last, band, "seconds"))
        stretch = None if band.holds(at - last) else _overdue(series, band, point.at, judging)
    # Maintenance anywhere in the gap explains an overdue write. A punctual write is skipped only during maintenance.
    if judging.planned(series.last.at, point.at) if stretch else judging.planned(point.at, point.at):
        if stretch:
            stretch.value = at - last
            judging.end(stretch, stretch.ended_at or point.at, stretch.ending or Ending.RECOVERED)
    elif stretch is None:
        arrivals.learn(last, at, series.learned or series.last.at - series.first_at >= LEARNING_TIME)
        series.unusual_gaps = 0
    else:
        stretch.value, series.unusual_gaps = at - last, series.unusual_gaps + 1
        if not stretch.ended_at:
            judging.end(stretch, point.at, Ending.RECOVERED)
        if stretch.ending in (Ending.DORMANT, Ending.NEW_NORMAL) or series.unusual_gaps >= NEW_RHYTHM:
            return add_write(Series.begin(point), point, judging)
        arrivals.note_unusual(last, at)
    series.count, series.last, series.good_at = series.count + 1, point, point.at
    series.learned = series.learned or series.has_learned_by(point.at)
    return series


def add_look(series: Series, point: Point, judging: Judging) -> Series:
    """Adds a warehouse measurement of a table that no job reports. The value is 1 if the table had changed."""
    if point.value or series.baseline is None:
        if series.learned and isinstance(series.baseline, Arrivals) and _was_unwatched(series, point, judging):
            series.last, series.good_at = point, point.at
        else:
            series = add_write(series, point, judging)
    series.looked_at = point.at
    return series


def _was_unwatched(series: Series, point: Point, judging: Judging) -> bool:
    """Tells whether a change that was seen late may have come in time, because no measurement found it overdue."""
    assert isinstance(series.baseline, Arrivals)
    overdue_at = series.last.at + timedelta(seconds=_band(series, series.baseline, point.at, judging).high)
    return (series.looked_at or series.last.at) < overdue_at < point.at


def await_change(series: Series, now: datetime, known: Container[int], judging: Judging) -> datetime | None:
    """Judges the silence up to the last measurement, so that an unreachable warehouse makes no table overdue."""
    looked_at = series.looked_at or series.last.at
    if not await_write(series, looked_at, known, judging):
        return None
    if now < (dormant_at := series.dormant_at(looked_at)):
        return dormant_at
    for stretch in [stretch for stretch in judging.stretches.values() if stretch.ended_at is None]:
        judging.end(stretch, dormant_at, Ending.DORMANT)
    return None


def await_write(series: Series, now: datetime, known: Container[int], judging: Judging) -> datetime | None:
    """Judges the silence since the last write. Returns when to look again, or None once the table is dormant.

    `known` holds the ids of the anomalies that are already stored.
    """
    assert isinstance(series.baseline, Arrivals)
    band = _band(series, series.baseline, now, judging)
    overdue_at = series.last.at + timedelta(seconds=band.high)
    if now < overdue_at:
        return overdue_at
    if now - overdue_at > TOO_LATE_TO_TELL and judging.anomaly_id(series.last) not in known:
        return None
    stretch = _overdue(series, band, now, judging)
    dormant_at = series.dormant_at(overdue_at)
    return dormant_at if now < dormant_at and stretch.ending != Ending.NEW_NORMAL else None


def _band(series: Series, arrivals: Arrivals, now: datetime, judging: Judging) -> Band:
    """Gives the band, in seconds, for the gap after the last write."""
    last = series.last.at.timestamp()
    expected, overdue = arrivals.expect(last, MONITORING, judging.tolerance)
    # A schedule only ever allows more time, because a task need not write on every run of its DAG.
    if now.timestamp() >= overdue and (scheduled := judging.scheduled_after(series.last)):
        wait = max(0.0, scheduled.timestamp() - expected)
        expected, overdue = expected + wait, overdue + wait
    return Band(0, round(overdue - last), expected - last, expected - last)


def _overdue(series: Series, band: Band, now: datetime, judging: Judging) -> UnusualStretch:
    last = series.last
    at = last.at + timedelta(seconds=band.high)
    stretch = UnusualStretch(judging.anomaly_id(last), last.at, at, at, last.run_id, None, band, "seconds")
    judging.stretches[stretch.id] = stretch
    if feedback := judging.feedback.get(stretch.id):
        judging.end(stretch, max(at, min(feedback.ended_at, now)), feedback.ending)
    elif now >= series.dormant_at(at):
        judging.end(stretch, series.dormant_at(at), Ending.DORMANT)
    return stretch
