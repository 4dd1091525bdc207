"""When each job on the way to a delivery usually starts, and how long it takes. All times are in seconds."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from observe.slas.judging.runs import JobRun, Pipeline, ended
from observe.slas.schedule import Slot

FEWEST_CYCLES = 5
MOST_CYCLES = 20
USUALLY = 0.6  # a job is on the path if it fed this share of past deliveries
SKEW = timedelta(seconds=2)  # between the clocks that stamp one job's end and the next one's start
PROMPT = 300


class Rhythm(NamedTuple):
    """Past deliveries, each with the fixed point that its times are measured from, and that point for the next."""

    cycles: list[tuple[datetime, JobRun]]
    anchor: datetime
    cadence: timedelta


class Sample(NamedTuple):
    offset: float  # of its start from the cycle's anchor
    lag: float  # of its start from the end of its upstream
    duration: float


@dataclass(frozen=True)
class JobTiming:
    upstream: list[int]
    samples: list[Sample]  # newest first
    clocked: bool  # it starts at a time of its own, not when its upstream ends
    gap: float  # between its runs
    offset: float
    duration: float


def by_deadlines(runs: Sequence[JobRun], slots: Sequence[Slot]) -> Rhythm:
    """The last slot is the one that is awaited."""
    cycles = []
    for slot, following in pairwise(slots):
        opens, closes = (max(each.opens, each.previous) for each in (slot, following))
        oldest = min(slot.previous, slot.opens)
        if fed := [run for run in runs if opens < ended(run) <= closes and (run.nominal or oldest) >= oldest]:
            cycles.append((slot.deadline, fed[0]))
    cadence = min((slot.deadline - slot.previous for slot in slots), default=timedelta(days=1))
    return Rhythm(cycles[-MOST_CYCLES:], slots[-1].deadline, cadence)


def by_cadence(runs: Sequence[JobRun]) -> Rhythm | None:
    """For a job with no deadline to measure from: lays a regular grid over its runs."""
    runs = runs[-MOST_CYCLES:]
    if len(runs) < FEWEST_CYCLES:
        return None
    cadence = timedelta(seconds=_round_gap(_gap(runs)))

    def drift(origin: datetime, run: JobRun) -> timedelta:
        return (ended(run) - origin + cadence / 2) % cadence - cadence / 2

    origin = min(map(ended, runs), key=lambda origin: sum((abs(drift(origin, run)) for run in runs), timedelta()))
    soonest = ended(runs[-1]) + cadence / 4
    cycles = [(ended(run) - drift(origin, run), run) for run in runs]
    return Rhythm(cycles, soonest + (origin - soonest) % cadence, cadence)


def _gap(runs: Sequence[JobRun]) -> float:
    return max(1, median([(later.start - run.start).total_seconds() for run, later in pairwise(runs)] or [86400]))


def _round_gap(seconds: float) -> float:
    """Schedules are round numbers, and a small error would add up over the cycles."""
    for unit in (86400, 3600, 300, 60):
        if abs((rounded := round(seconds / unit) * unit) - seconds) <= seconds * 0.05:
            return rounded
    return seconds


def learn(pipeline: Pipeline, target: int, rhythm: Rhythm) -> dict[int, JobTiming]:
    """Follows each past delivery back through the runs that fed it. Upstream jobs come first, the target last.

    It learns nothing from too few.
    """
    if len(rhythm.cycles) < FEWEST_CYCLES:
        return {}
    order = pipeline.order(target)
    place, completed = {job: at for at, job in enumerate(order)}, {job: pipeline.completed(job) for job in order}
    upstream = {job: [each for each in pipeline.upstream.get(job, ()) if place[each] < place[job]] for job in order}
    samples = defaultdict[int, list[Sample]](list)
    for anchor, delivery in reversed(rhythm.cycles):
        chain = {target: delivery}
        for job in (job for job in reversed(order) if job in chain):
            run = chain[job]
            earlier = bisect_left(completed[job], ended(run), key=ended)
            last_time = completed[job][earlier - 1].start if earlier else run.start - rhythm.cadence
            ready = []
            for source in upstream[job]:
                count = bisect_right(completed[source], run.start + SKEW, key=ended)
                fed = completed[source][count - 1] if count else None
                # A source that has not run since this job last did, such as a weekly table, held nothing up.
                if fed and ended(fed) > last_time + SKEW:
                    chain[source] = min(fed, chain.get(source, fed), key=ended)
                    ready.append(ended(fed))
            times = (run.start - anchor, run.start - max(ready, default=run.start), ended(run) - run.start)
            samples[job].append(Sample(*(each.total_seconds() for each in times)))

    habits: dict[int, JobTiming] = {}
    for job in (job for job in order if len(samples[job]) >= USUALLY * len(rhythm.cycles)):
        sources = [each for each in upstream[job] if each in habits]
        offsets, lags, durations = zip(*samples[job], strict=True)
        clocked = not sources or (median(lags) > PROMPT and _spread(offsets) <= _spread(lags) / 2)
        habits[job] = JobTiming(
            sources, samples[job], clocked, _gap(completed[job]), median(offsets), median(durations)
        )
    return habits


def _spread(values: Sequence[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)
