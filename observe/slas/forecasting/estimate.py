"""Estimates a delivery by replaying each past cycle's start times and durations from where the jobs stand now."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from statistics import median
from typing import NamedTuple

from observe.slas.forecast import Progress
from observe.slas.forecasting.timings import FEWEST_CYCLES, MOST_CYCLES, DeliveryCycles, JobTiming, Sample
from observe.slas.judging.runs import JobGraph, JobRun, ended

RISK_THRESHOLD = 0.8
# A job that is later than ever before is expected to be further delayed by this share of its delay so far.
FURTHER_DELAY = 0.5
# Start times shift with daylight saving and edited schedules, so they are taken from the latest cycles only.
RECENT_STARTS = 5
RETRY_DELAY = timedelta(minutes=5)


class EstimatedStep(NamedTuple):
    job: int
    progress: Progress
    start: datetime
    end: datetime
    usual_seconds: float
    waits_for: int | None = None
    overdue: bool = False


@dataclass(frozen=True)
class Estimate:
    chance: float  # This is the chance of a miss.
    path: list[EstimatedStep]  # This is the critical path, assuming that a failed job is run again now.
    stopped: list[EstimatedStep]  # These jobs failed or were aborted, with no retry to come.
    next_turn: datetime  # This is one usual gap after the target's last completed run.

    @property
    def at(self) -> datetime:
        return self.path[-1].end

    @property
    def at_risk(self) -> bool:
        return self.chance >= RISK_THRESHOLD


def _seconds(count: float) -> timedelta:
    return timedelta(seconds=count)


def estimate(
    graph: JobGraph, timings: Mapping[int, JobTiming], cycles: DeliveryCycles, deadline: datetime, now: datetime
) -> Estimate | None:
    """Estimates the next completed run of the last job in `timings`. Returns None with too little history."""
    if not timings:
        return None
    target = list(timings)[-1]
    current = {job: _current(graph, job, timing, cycles, job == target) for job, timing in timings.items()}
    replays = [_Replay(timings, current, cycles.anchor, now, number) for number in range(len(cycles.past))]
    outcomes = [replay.steps(rerun=False) for replay in replays]
    chance = sum(steps[target].end > deadline for steps in outcomes) / len(replays)
    if stopped := [step for step in _path(outcomes[0], target) if step.progress in ("failed", "aborted")]:
        outcomes = [replay.steps(rerun=True) for replay in replays]
    steps = sorted(outcomes, key=lambda steps: steps[target].end)[len(replays) // 2]
    next_turn = ended(graph.completed(target)[-1]) + _seconds(timings[target].gap)
    return Estimate(chance, _path(steps, target), stopped, next_turn)


def _path(steps: Mapping[int, EstimatedStep], target: int) -> list[EstimatedStep]:
    path = [steps[target]]
    while path[0].waits_for is not None:
        path.insert(0, steps[path[0].waits_for])
    return path


def estimate_run(graph: JobGraph, job: int, start: datetime, deadline: datetime, now: datetime) -> Estimate | None:
    """Estimates the end of a run that is under way."""
    durations = [(ended(run) - run.start).total_seconds() for run in graph.completed(job)[-MOST_CYCLES:]]
    if len(durations) < FEWEST_CYCLES:
        return None
    ends = sorted(_end_of_running(start, durations, now, number) for number in range(len(durations)))
    step = EstimatedStep(job, "running", start, ends[len(ends) // 2], median(durations))
    return Estimate(sum(end > deadline for end in ends) / len(ends), [step], [], step.end)


def next_forecast_at(found: Estimate | None, deadline: datetime, now: datetime) -> datetime:
    """Returns when to estimate again if no event comes first. Less slack means a sooner estimate."""
    slack = abs(deadline - found.at) if found else abs(deadline - now)
    soonest = min(timedelta(minutes=1), max(timedelta(seconds=2), abs(deadline - now) / 10))
    # Until the first job is due, nothing can change.
    idle = found.path[0].start - now if found and found.path[0].progress == "waiting" else timedelta()
    return now + min(max(soonest, slack / 4, idle / 2), timedelta(minutes=30))


def _current(graph: JobGraph, job: int, timing: JobTiming, cycles: DeliveryCycles, is_target: bool) -> JobRun | None:
    """Returns the job's latest run, if it belongs to this cycle."""
    usual = cycles.anchor + _seconds(timing.offset)
    runs = [run for run in graph.runs.get(job, ()) if run.start > usual - cycles.cadence / 2]
    # The delivery is still awaited, so a completed run of the target cannot have delivered.
    return None if not runs or (is_target and runs[-1].end and not runs[-1].failed) else runs[-1]


def _end_of_running(start: datetime, durations: list[float], now: datetime, number: int) -> datetime:
    elapsed = (now - start).total_seconds()
    if durations[number % len(durations)] > elapsed:
        return start + _seconds(durations[number % len(durations)])
    if longer := [duration for duration in durations if duration > elapsed]:
        return start + _seconds(longer[number % len(longer)])
    return now + _seconds(FURTHER_DELAY * (elapsed - median(durations)))


@dataclass(frozen=True)
class _Replay:
    timings: Mapping[int, JobTiming]
    current: Mapping[int, JobRun | None]
    anchor: datetime
    now: datetime
    number: int  # This is the index of the past cycle that is replayed.

    def steps(self, rerun: bool) -> dict[int, EstimatedStep]:
        steps: dict[int, EstimatedStep] = {}
        for job in self.timings:
            steps[job] = self._step(job, steps, rerun)
        return steps

    def _step(self, job: int, steps: Mapping[int, EstimatedStep], rerun: bool) -> EstimatedStep:
        timing, run = self.timings[job], self.current[job]
        sample = timing.samples[self.number % len(timing.samples)]
        source = max(timing.upstream, key=lambda each: steps[each].end, default=None)
        usual, duration = timing.duration, _seconds(sample.duration)
        if not run:
            start, follows, overdue = self._start(timing, sample, steps[source].end if source is not None else None)
            return EstimatedStep(job, "waiting", start, start + duration, usual, source if follows else None, overdue)
        fed = source if source is not None and not timing.clocked and steps[source].progress == "done" else None
        if not run.end:
            end = _end_of_running(run.start, [each.duration for each in timing.samples], self.now, self.number)
            return EstimatedStep(job, "running", run.start, end, usual, fed)
        if not run.failed:
            return EstimatedStep(job, "done", run.start, run.end, usual, fed)
        if run.will_retry:
            start = max(self.now, run.end + RETRY_DELAY)
            return EstimatedStep(job, "waiting", start, start + duration, usual, fed)
        turns = max(1, ceil((self.now - run.start).total_seconds() / timing.gap))
        start = self.now if rerun else run.start + _seconds(turns * timing.gap)
        return EstimatedStep(job, "aborted" if run.aborted else "failed", run.start, start + duration, usual, fed)

    def _start(self, timing: JobTiming, sample: Sample, ready: datetime | None) -> tuple[datetime, bool, bool]:
        """Returns when a job will start, whether its upstream decides that, and whether it is overdue."""
        recent = timing.samples[:RECENT_STARTS]
        clock = self.anchor + _seconds(recent[self.number % len(recent)].offset)
        if ready is None or (timing.clocked and clock >= self.now):
            expected, follows = clock, False
        else:
            expected, follows = ready + _seconds(0 if timing.clocked else max(0, sample.lag)), True
            if expected < self.now:
                # The job has not followed its upstream, which may have made an extra run outside the schedule.
                expected = max(expected, clock)
        if expected >= self.now:
            return expected, follows, False
        return self.now + (self.now - expected) * FURTHER_DELAY, follows, True
