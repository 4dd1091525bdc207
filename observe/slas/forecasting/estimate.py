"""Estimates a delivery by playing each past cycle's start times and durations from where the pipeline stands now."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from statistics import median
from typing import NamedTuple

from observe.slas.forecast import Progress
from observe.slas.forecasting.timings import FEWEST_CYCLES, MOST_CYCLES, JobTiming, Rhythm, Sample
from observe.slas.judging.runs import JobRun, Pipeline, ended

PROBABLE = 0.8
# What is already later than it ever was is expected to need this much of its delay again.
FURTHER = 0.5
# Start times shift with daylight saving and edited schedules, so only the latest cycles speak for them.
RECENT_STARTS = 5
RETRY_DELAY = timedelta(minutes=5)


class Step(NamedTuple):
    job: int
    progress: Progress
    start: datetime
    end: datetime
    usual_seconds: float
    waits_for: int | None = None
    overdue: bool = False


@dataclass(frozen=True)
class Estimate:
    chance: float  # of a miss
    path: list[Step]  # the critical one; after a failure, as it would be if that job were run again now
    failed: list[int]  # jobs that failed with no retry to come
    next_turn: datetime  # when the target would deliver if it kept its usual gap from its last completed run

    @property
    def at(self) -> datetime:
        return self.path[-1].end

    @property
    def at_risk(self) -> bool:
        return self.chance >= PROBABLE


def _seconds(count: float) -> timedelta:
    return timedelta(seconds=count)


def estimate(
    pipeline: Pipeline, habits: Mapping[int, JobTiming], rhythm: Rhythm, deadline: datetime, now: datetime
) -> Estimate | None:
    """For the target's next completed run. None where there is too little history to tell."""
    if not habits:
        return None
    target = list(habits)[-1]
    current = {job: _current(pipeline, job, habit, rhythm, job == target) for job, habit in habits.items()}
    plays = [_Play(habits, current, rhythm.anchor, now, number) for number in range(len(rhythm.cycles))]
    outcomes = [play.steps(rerun=False) for play in plays]
    chance = sum(steps[target].end > deadline for steps in outcomes) / len(plays)
    if failed := [step.job for step in _path(outcomes[0], target) if step.progress == "failed"]:
        outcomes = [play.steps(rerun=True) for play in plays]
    steps = sorted(outcomes, key=lambda steps: steps[target].end)[len(plays) // 2]
    next_turn = ended(pipeline.completed(target)[-1]) + _seconds(habits[target].gap)
    return Estimate(chance, _path(steps, target), failed, next_turn)


def _path(steps: Mapping[int, Step], target: int) -> list[Step]:
    path = [steps[target]]
    while path[0].waits_for is not None:
        path.insert(0, steps[path[0].waits_for])
    return path


def estimate_run(pipeline: Pipeline, job: int, start: datetime, deadline: datetime, now: datetime) -> Estimate | None:
    """For a run that is under way."""
    durations = [(ended(run) - run.start).total_seconds() for run in pipeline.completed(job)[-MOST_CYCLES:]]
    if len(durations) < FEWEST_CYCLES:
        return None
    ends = sorted(_end_of_running(start, durations, now, number) for number in range(len(durations)))
    step = Step(job, "running", start, ends[len(ends) // 2], median(durations))
    return Estimate(sum(end > deadline for end in ends) / len(ends), [step], [], step.end)


def next_look(found: Estimate | None, deadline: datetime, now: datetime) -> datetime:
    """When to estimate again if no event comes first: the less slack, the sooner."""
    slack = abs(deadline - found.at) if found else abs(deadline - now)
    soonest = min(timedelta(minutes=1), max(timedelta(seconds=2), abs(deadline - now) / 10))
    # Until the first job is due, nothing can change.
    idle = found.path[0].start - now if found and found.path[0].progress == "waiting" else timedelta()
    return now + min(max(soonest, slack / 4, idle / 2), timedelta(minutes=30))


def _current(pipeline: Pipeline, job: int, habit: JobTiming, rhythm: Rhythm, is_target: bool) -> JobRun | None:
    """The job's latest run, if it belongs to this cycle."""
    usual = rhythm.anchor + _seconds(habit.offset)
    runs = [run for run in pipeline.runs.get(job, ()) if run.start > usual - rhythm.cadence / 2]
    # If a completed run of the target had delivered, nobody would be asking.
    return None if not runs or (is_target and runs[-1].end and not runs[-1].failed) else runs[-1]


def _end_of_running(start: datetime, durations: list[float], now: datetime, number: int) -> datetime:
    elapsed = (now - start).total_seconds()
    if durations[number % len(durations)] > elapsed:
        return start + _seconds(durations[number % len(durations)])
    if longer := [duration for duration in durations if duration > elapsed]:
        return start + _seconds(longer[number % len(longer)])
    return now + _seconds(FURTHER * (elapsed - median(durations)))


@dataclass(frozen=True)
class _Play:
    habits: Mapping[int, JobTiming]
    current: Mapping[int, JobRun | None]
    anchor: datetime
    now: datetime
    number: int  # which past cycle

    def steps(self, rerun: bool) -> dict[int, Step]:
        steps: dict[int, Step] = {}
        for job, habit in self.habits.items():
            run, sample = self.current[job], habit.samples[self.number % len(habit.samples)]
            source = max(habit.upstream, key=lambda each: steps[each].end, default=None)
            usual, duration = habit.duration, _seconds(sample.duration)
            if not run:
                start, follows, overdue = self._start(habit, sample, steps[source].end if source is not None else None)
                step = Step(job, "waiting", start, start + duration, usual, source if follows else None, overdue)
            else:
                fed = source if source is not None and not habit.clocked and steps[source].progress == "done" else None
                if not run.end:
                    end = _end_of_running(run.start, [each.duration for each in habit.samples], self.now, self.number)
                    step = Step(job, "running", run.start, end, usual, fed)
                elif not run.failed:
                    step = Step(job, "done", run.start, run.end, usual, fed)
                elif run.will_retry:
                    start = max(self.now, run.end + RETRY_DELAY)
                    step = Step(job, "waiting", start, start + duration, usual, fed)
                else:
                    turns = max(1, ceil((self.now - run.start).total_seconds() / habit.gap))
                    start = self.now if rerun else run.start + _seconds(turns * habit.gap)
                    step = Step(job, "failed", run.start, start + duration, usual, fed)
            steps[job] = step
        return steps

    def _start(self, habit: JobTiming, sample: Sample, ready: datetime | None) -> tuple[datetime, bool, bool]:
        """When a job will start, whether its upstream decides that, and whether it is overdue."""
        recent = habit.samples[:RECENT_STARTS]
        clock = self.anchor + _seconds(recent[self.number % len(recent)].offset)
        if ready is None or (habit.clocked and clock >= self.now):
            expected, follows = clock, False
        else:
            expected, follows = ready + _seconds(0 if habit.clocked else max(0, sample.lag)), True
            if expected < self.now:
                # Its upstream is done and it has not followed: that may have been an extra run, out of turn.
                expected = max(expected, clock)
        if expected >= self.now:
            return expected, follows, False
        return self.now + (self.now - expected) * FURTHER, follows, True
