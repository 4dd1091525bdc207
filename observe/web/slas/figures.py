"""Lays out an SLA's calendar of periods, its critical path, and its deliveries against the deadline."""

import calendar
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet

from observe.common.durations import roughly
from observe.slas.forecast import Forecast, PathStep
from observe.slas.models import Period, Sla
from observe.web.common.charts import Chart, Series

MONTHS = 3
PROGRESS_STYLES = {
    "done": ("ok", "Done"),
    "running": ("busy", "Running"),
    "failed": ("bad", "Failed"),
    "aborted": ("warn", "Skipped or cancelled"),
    "waiting": ("idle", "To come"),
}


class Day(NamedTuple):
    date: date
    met: int
    missed: int


class Month(NamedTuple):
    first: date
    weeks: list[list[Day | None]]


def months(periods: QuerySet[Period], today: date) -> list[Month]:
    firsts = [today.replace(day=1)]
    while len(firsts) < MONTHS:
        firsts.insert(0, (firsts[0] - timedelta(days=1)).replace(day=1))
    shown = periods.filter(day__gte=firsts[0]).values_list("day")
    by_day = shown.annotate(hits=Count("id", filter=Q(met=True)), every=Count("id"))
    counts = {day: (hits, every - hits) for day, hits, every in by_day}
    earliest = min([today, *counts]).replace(day=1)
    return [_month(first, counts) for first in firsts if first >= earliest]


def _month(first: date, counts: Mapping[date, tuple[int, int]]) -> Month:
    weeks = calendar.Calendar().monthdatescalendar(first.year, first.month)
    days = {day: Day(day, *counts.get(day, (0, 0))) for week in weeks for day in week if day.month == first.month}
    return Month(first, [list(map(days.get, week)) for week in weeks])


class GanttBar(NamedTuple):
    step: PathStep
    tone: str
    label: str
    left: float  # This, `width`, and the positions in `Gantt` are in percent of the chart's width.
    width: float
    past: float  # How much of the bar has happened, in percent of its own width.


class Gantt(NamedTuple):
    bars: list[GanttBar]
    start: datetime
    end: datetime
    deadline: float
    now: float | None


def gantt(forecast: Forecast | None, now: datetime) -> Gantt | None:
    if not forecast or not forecast.path:
        return None
    first = min(forecast.deadline, *(step.start for step in forecast.path))
    last = max(forecast.deadline, *(step.end for step in forecast.path))
    margin = (last - first) / 25 + timedelta(seconds=1)
    start, end = first - margin, last + margin

    def place(moment: datetime) -> float:
        return round(100 * ((moment - start) / (end - start)), 2)

    bars = []
    for step in forecast.path:
        length = max(step.end - step.start, timedelta(seconds=1))
        past = {"done": 1, "waiting": 0}.get(step.progress, min(1, (now - step.start) / length))
        width = round(place(step.end) - place(step.start), 2)
        bars.append(GanttBar(step, *PROGRESS_STYLES[step.progress], place(step.start), width, round(100 * past, 2)))
    return Gantt(bars, start, end, place(forecast.deadline), place(now) if start < now < end else None)


def margins(sla: Sla, periods: Sequence[Period]) -> Chart | None:
    points = [(each, each.at - each.delivered_at) for each in reversed(periods) if each.delivered_at]
    if len(points) < 2:
        return None
    # One delivery that is a day late would flatten all the others.
    floor = -max(timedelta(hours=1), *(2 * margin for _, margin in points))
    series = [
        Series(
            name,
            [period.at for period, _ in own],
            [round(max(margin, floor).total_seconds() / 60, 1) for _, margin in own],
            kind="dots",
            tone=tone,
            hover=[f"{roughly(margin)} {word}" for _, margin in own],
        )
        for name, tone, word, met in (("Met", "ok", "to spare", True), ("Late", "bad", "late", False))
        if (own := [point for point in points if point[0].met == met])
    ]
    return Chart(f"Minutes to spare in each period of {sla.name}", series, unit=" min")
