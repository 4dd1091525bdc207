"""Made-up histories of counts and writes, and a way to run a monitor over them with no database."""

from datetime import UTC, datetime, timedelta
from itertools import accumulate
from math import exp, pi, sin
from zoneinfo import ZoneInfo

from lineage.events.values import EARLIEST
from observe.monitors.replay import Replay
from observe.monitors.series import Judging, Point

FIRST = datetime(2026, 1, 5, 6, tzinfo=UTC)  # This is a Monday. The clocks change in March.


def judged(kind, points, tolerance=1.0, schedule=lambda point: None, schemas=None, **options):
    judging = Judging((kind, "job"), tolerance, {}, schemas or {}, schedule, **options)
    Replay(None, EARLIEST).run(points, judging)
    return list(judging.stretches.values())


def points_of(values, hours=24, first=FIRST):
    return [Point(first + timedelta(hours=hours * index), value, 1) for index, value in enumerate(values)]


def starts(kind, values, hours=24, **options):
    """Lists the index of the first value of each anomaly."""
    return [(one.at - FIRST) // timedelta(hours=hours) for one in judged(kind, points_of(values, hours), **options)]


def sizes(loads):
    return [50 * loads[0] + total for total in accumulate(loads)]


def _is_month_end(moment):
    return (moment + timedelta(days=1)).day == 1


# Each shape has its hours between loads, its noise, and its expected count at a time and a number of days.
SHAPES = {
    "steady": (24, 0.05, lambda at, days: 2000),
    "quiet weekends": (24, 0.06, lambda at, days: 2000 * (0.4 if at.weekday() >= 5 else 1)),
    "empty weekends": (24, 0.06, lambda at, days: 2000 * (at.weekday() < 5)),
    "growing 1% a day": (24, 0.05, lambda at, days: 2000 * 1.01**days),
    "peak at month end": (24, 0.05, lambda at, days: 2000 * (4 if _is_month_end(at) else 1)),
    "about 30 rows": (24, 0.18, lambda at, days: 30),
    "noisy": (24, 0.2, lambda at, days: 2000),
    "hourly": (1, 0.07, lambda at, days: 2000 * (1.2 + sin(at.hour * pi / 12)) * (0.6 if at.weekday() >= 5 else 1)),
}


def counts(shape, random, days):
    hours, noise, expected = SHAPES[shape]
    times = [FIRST + timedelta(hours=hours * index) for index in range(days * 24 // hours)]
    return [round(expected(at, (at - FIRST).days) * exp(random.gauss(0, noise))) for at in times]


def _on_the_clock(runs_at):
    def times(random, days, zone):
        hours = (FIRST + timedelta(hours=hour - 6) for hour in range(days * 24))
        due = [local.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for local in hours if runs_at(local)]
        return sorted({at + timedelta(minutes=random.uniform(5, 25)) for at in due})

    return times


def _at_random(mean_hours):
    def times(random, days, zone):
        gaps = (timedelta(hours=random.expovariate(1 / mean_hours)) for _ in range(days * 24 // mean_hours))
        return list(accumulate(gaps, initial=FIRST))

    return times


RHYTHMS = {
    "hourly": _on_the_clock(lambda at: True),
    "office hours": _on_the_clock(lambda at: at.weekday() < 5 and 9 <= at.hour <= 17),
    "twice each morning": _on_the_clock(lambda at: at.hour in (6, 9)),
    "daily": _on_the_clock(lambda at: at.hour == 0),
    "weekdays": _on_the_clock(lambda at: at.hour == 6 and at.weekday() < 5),
    "three days a week": _on_the_clock(lambda at: at.hour == 6 and at.weekday() in (0, 2, 4)),
    "weekly": _on_the_clock(lambda at: at.hour == 6 and at.weekday() == 6),
    "monthly": _on_the_clock(lambda at: at.hour == 6 and at.day == 1),
    "first Monday": _on_the_clock(lambda at: at.hour == 6 and at.weekday() == 0 and at.day <= 7),
    "at random, every 3 hours": _at_random(3),
    "at random, every 2 days": _at_random(48),
}


def writes(times):
    return [Point(at, 0, 1) for at in times]
