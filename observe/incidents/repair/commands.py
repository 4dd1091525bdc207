"""Finds the runs that each step of a repair must repeat. A step has a command only if events show exactly which."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from itertools import count, dropwhile, islice, takewhile
from typing import NamedTuple

import msgspec
from django.utils import timezone

from lineage.events.facts import Address
from lineage.events.producers import producer_named
from lineage.events.producers.reruns import Advice, Instance, Rerun
from lineage.events.values import Json
from lineage.store.bulk import latest, onward, row_of
from lineage.store.models import Facet, Job, Run
from observe.common.timetables import read_timetable

MOST_RUNS = 5000  # A job that has run this often since the fault gets no command.
LOOK_BACK = 20  # The last scheduled run before a fault is sought among this many.
WHOLE_RUNS = "step = ''"


class Redo(NamedTuple):
    """The work of one step. It always includes the job's runs that have failed or were blocked since the fault."""

    job: Job | None
    since: datetime
    period: datetime | None = None  # Runs for this period or a later one count too, whenever they ran.
    repeats: Collection[int] = ()  # These runs, by id, must be repeated although they succeeded.
    only_latest: bool = False  # Each run replaces the work of those before it.
    overdue: bool = False  # The job's scheduled runs may not have started at all.
    from_scratch: bool = False

    @property
    def start(self) -> datetime:
        return min(self.since, self.period or self.since)


@row_of(Run)
class RunRow(NamedTuple):
    id: int
    at: datetime
    state: str
    nominal_start: datetime | None
    nominal_end: datetime | None
    map_index: int | None
    task_states: dict[str, str] | None
    address: Json | None


Runs = list[tuple[RunRow, Address]]


def advise(steps: list[Redo]) -> list[Advice]:
    """Gives the advice for each step, in order."""
    return [advice_for(step, rerun) for step, rerun in zip(steps, reruns_of(steps), strict=True)]


def advice_for(step: Redo, rerun: Rerun | None) -> Advice:
    return producer_named(step.job.integration).advise(rerun) if step.job and rerun else Advice()


def addresses_of(job_ids: Collection[int]) -> dict[int, Address]:
    """Gives the address of each job's latest run."""
    newest = {key: _addressed(rows) for key, rows in latest(RunRow, "job_id", job_ids, 1, WHOLE_RUNS).items()}
    return {key: runs[0][1] for key, runs in newest.items() if runs}


def reruns_of(steps: list[Redo]) -> list[Rerun | None]:
    jobs = {step.job.id: step.job for step in steps if step.job}
    addresses = addresses_of(jobs)
    dags = {key: (one.task and jobs[key].parent_id) or key for key, one in addresses.items() if one.dag}
    keys = {
        (key, step.start)
        for step in steps
        if step.job and step.job.id in dags
        for key in (step.job.id, dags[step.job.id])
    }
    batched = {key for key, address in addresses.items() if address.batches}
    in_batches = {(step.job.id, step.start) for step in steps if step.job and step.job.id in batched}
    later = onward(RunRow, "job_id", keys | in_batches, MOST_RUNS, WHOLE_RUNS)
    earlier = latest(RunRow, "job_id", keys if any(step.overdue for step in steps) else (), LOOK_BACK, WHOLE_RUNS)
    described = Facet.objects.filter(
        subject__in=set(dags.values()), name__in={job.integration for job in jobs.values()}
    )
    facets = dict(described.values_list("subject", "value"))

    def rerun_of(step: Redo) -> Rerun | None:
        if not (job := step.job) or job.id not in addresses:
            return None
        rerun = Rerun(addresses[job.id], step.from_scratch)
        for _, address in _addressed(later.get((job.id, step.start), [])):
            if address.batches:
                rerun = rerun._replace(missing=address.batches.leave_missing(list(rerun.missing)))
        if dag := dags.get(job.id):
            own, of_dag = later[job.id, step.start], later[dag, step.start]
            if MOST_RUNS in (len(own), len(of_dag)):
                return None
            wanted, others = _choose(step, job, _addressed(own), _addressed(of_dag))
            rerun = rerun._replace(wanted=wanted, others=others, known_from=step.start, dag_facet=facets.get(dag))
            if step.overdue:
                before = _addressed(earlier[job.id, step.start] + earlier[dag, step.start])
                rerun = rerun._replace(missed=_missed(job, before, _addressed(own + of_dag)))
        return rerun

    return list(map(rerun_of, steps))


def _addressed(rows: list[RunRow]) -> Runs:
    return [(row, msgspec.convert(row.address, Address)) for row in rows if row.address]


def _choose(step: Redo, job: Job, own: Runs, of_dag: Runs) -> tuple[list[Instance], list[Instance]]:
    """Divides the job's instances into those to run again and those to leave alone."""
    tries = {(address.dag_run, row.map_index): (row, address) for row, address in own}
    began = {dag_run for dag_run, _ in tries}
    # A task that was blocked by a failure before it sends no event. Only the end of its DAG's run mentions it.
    for dag_run, (row, address) in {address.dag_run: (row, address) for row, address in of_dag}.items():
        if dag_run not in began:
            blocked = (row.task_states or {}).get(job.name) in ("failed", "aborted")
            tries[dag_run, None] = (row._replace(state="failed" if blocked else "running"), address)

    def is_wanted(row: RunRow) -> bool:
        in_time = row.at >= step.since or bool(step.period and row.nominal_start and row.nominal_start >= step.period)
        return in_time and (row.state == "failed" or row.id in step.repeats)

    ordered = sorted(tries.values(), key=lambda run: (run[0].nominal_start or run[0].at, run[0].map_index or 0))
    chosen = [(row, address) for row, address in ordered if is_wanted(row)]
    ids = {row.id for row, address in chosen if not step.only_latest or address.dag_run == chosen[-1][1].dag_run}
    instances = {row.id: Instance(address, row.map_index, row.state == "completed") for row, address in ordered}
    return [one for key, one in instances.items() if key in ids], [
        one for key, one in instances.items() if key not in ids
    ]


def _missed(job: Job, before: Runs, after: Runs) -> tuple[datetime, datetime] | None:
    """Finds the first stretch of logical dates whose runs were due by the schedule and never began."""
    ends = {one.logical_date: row.nominal_end for row, one in before if one.scheduled and one.logical_date}
    if not ends or not job.schedule:
        return None
    last = max(ends)
    ticks = list(islice(_ticks(job.schedule, last), MOST_RUNS))
    if ends[last] == last:
        due = ticks
    elif [ends[last]] == ticks[:1]:  # A run for an interval has the date of its start, and is due at its end.
        due = ticks[:-1]
    else:
        return None
    ran = {one.logical_date for _, one in after}
    gap = list(takewhile(lambda date: date not in ran, dropwhile(ran.__contains__, due)))
    return (gap[0], gap[-1]) if gap else None


def _ticks(schedule: Json, after: datetime) -> Iterator[datetime]:
    """Yields the times of a schedule from a moment until now."""
    now, timetable = timezone.now(), read_timetable(schedule)
    if seconds := schedule.get("seconds"):
        return takewhile(now.__ge__, (after + timedelta(seconds=seconds) * number for number in count(1)))
    return takewhile(now.__ge__, timetable.after(after) if timetable else ())
