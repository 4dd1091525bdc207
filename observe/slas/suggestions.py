"""Suggests terms that a table or job would usually have met, from its past writes or else from its schedule."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from statistics import median
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from lineage.events.labels.marks import plain, words
from lineage.store.models import Job
from observe.common.durations import format_duration, roughly
from observe.common.schedule import Schedule, parse_cron
from observe.common.timetables import read_timetable
from observe.monitors.baselines.arrivals import SUGGESTING
from observe.monitors.rhythm import Rhythm, usual_phase
from observe.slas.forecasting.timings import FEWEST_CYCLES
from observe.slas.judging import history
from observe.slas.judging.runs import ended
from observe.slas.models import Sla

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)
MARGIN = timedelta(seconds=SUGGESTING.least)
SAMPLE = 30


class Suggestion(NamedTuple):
    kind: str
    value: str  # The value is written as a person would type it.
    label: str
    basis: str


def _percentile_90(values: Sequence[timedelta]) -> timedelta:
    """Returns the 90th percentile, so that one bad day does not set the terms."""
    return sorted(values)[(len(values) - 1) * 9 // 10]


def _round_up(length: timedelta) -> timedelta:
    step = HOUR if length > 4 * HOUR else 5 * MINUTE
    return -(-length // step) * step or step


def from_times(times: Sequence[datetime], zone: ZoneInfo, margin: timedelta, basis: str) -> list[Suggestion]:
    """`margin` is the least time that the terms allow beyond what nine in ten of these times needed."""
    gaps = Rhythm(times).gaps
    longest = _percentile_90(gaps)
    slack = SUGGESTING._replace(least=margin.total_seconds()).slack(longest.total_seconds())
    limit = format_duration(_round_up(longest + timedelta(seconds=slack)))
    found = [Suggestion(Sla.Kind.FRESHNESS, limit, f"Never older than {limit}", basis)]
    if abs(gaps[len(gaps) // 3] - DAY) > 3 * HOUR:  # Only a daily rhythm suggests a deadline.
        return found
    local = [time.astimezone(zone) for time in times]
    usual, drifts = usual_phase([timedelta(hours=time.hour, minutes=time.minute) for time in local], DAY)
    due = -(-(usual + _percentile_90(drifts) + margin) // (15 * MINUTE)) * 15 * MINUTE
    hour, minute = divmod(due % DAY // MINUTE, 60)
    weekdays = sorted({(time + due - usual - drift).isoweekday() for time, drift in zip(local, drifts, strict=True)})
    value = f"{hour:02}:{minute:02}"
    if len(weekdays) < 7 and times[-1] - times[0] >= 11 * DAY:
        value = f"{minute} {hour} * * {'1-5' if weekdays == [1, 2, 3, 4, 5] else ','.join(map(str, weekdays))}"
    label = f"Delivered {Schedule(parse_cron(value), zone).words}"
    return [Suggestion(Sla.Kind.DEADLINE, value, label, basis), *found]


def _planned(schedule: dict[str, Any], now: datetime) -> list[datetime]:
    """Lists the next starts of a job's cron schedule, or none if they are too few to show a rhythm."""
    timetable = read_timetable(schedule)
    starts = list(islice(timetable.after(now), SAMPLE)) if timetable else []
    return starts if len(starts) >= FEWEST_CYCLES else []


def suggest(sla: Sla, now: datetime) -> list[Suggestion]:
    """Suggests terms from the SLA's subject and time zone alone, whatever its present terms are."""
    zone, jobs, found = ZoneInfo(sla.zone), history.jobs(sla), list[Suggestion]()
    runs = [run for own in history.recent_runs(jobs, now, SAMPLE).values() for run in own if run.end and not run.failed]
    lengths = [ended(run) - run.start for run in runs]
    writes = history.writes_since(sla, history.targets(sla), now, SAMPLE).values()
    # A product is as late as the last of its tables.
    times = max(([write.at for write in own] for own in writes), key=lambda own: own[-1:], default=[])
    if len(times) >= FEWEST_CYCLES:
        found += from_times(times, zone, MARGIN, f"From the last {len(times)} deliveries")
    else:
        for job in Job.objects.filter(id__in=jobs).prefetch_related("parent").order_by("id")[:1]:
            schedule = job.schedule or (job.parent and job.parent.schedule) or {}
            every = timedelta(seconds=schedule.get("seconds") or 0)
            starts = [job.last_run_at + n * every for n in range(3)] if every and job.last_run_at else []
            if starts := _planned(schedule, now) or starts:
                margin = max(HOUR, 2 * max(lengths, default=HOUR / 2))
                found += from_times(starts, zone, margin, f"From the schedule of {plain(words(job))}")
    if len(lengths) >= FEWEST_CYCLES:
        limit = format_duration(_round_up(2 * _percentile_90(lengths)))
        usual = median(each.total_seconds() for each in lengths)
        basis = f"A run usually takes {roughly(timedelta(seconds=usual))}"
        found.append(Suggestion(Sla.Kind.DURATION, limit, f"Each run ends within {limit}", basis))
    return found
