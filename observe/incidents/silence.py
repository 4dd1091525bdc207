"""Ties missed SLAs to an outage, in which a whole producer or a whole DAG has stopped sending events."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db.models import Q, QuerySet

from lineage.events.values import LATEST
from lineage.graph.walk import walk
from lineage.store.models import Job
from observe.incidents.models import Failure, Incident
from observe.monitors.outages import last_heard, was_silent
from observe.tracing.answer import Candidate, Trace
from observe.tracing.history import job_refs
from observe.tracing.impact import MAX_DATASETS, Affected
from observe.tracing.outage import outage


class Sender(NamedTuple):
    """A job namespace, or one DAG in it."""

    namespace: str
    dag: int | None = None

    @property
    def jobs(self) -> QuerySet[Job]:
        return Job.objects.filter(Q(id=self.dag) | Q(parent=self.dag) if self.dag else Q(namespace=self.namespace))

    @property
    def anomalies(self) -> Q:
        return Q(anomaly__silent_job_id=self.dag) if self.dag else Q(anomaly__silent_namespace=self.namespace)


def _senders(job: Job) -> Iterator[Sender]:
    yield Sender(job.namespace)
    yield Sender(job.namespace, job.parent_id or job.id)


def _blocker(miss: Failure) -> Candidate:
    """Gives the miss's own blocker, which stays in its answer behind an outage."""
    return miss.trace.candidates[-1]


def _awaited_job(miss: Failure) -> Job | None:
    blocker = _blocker(miss)
    if blocker.cause != "stale" or not blocker.job:
        return None
    return Job.objects.only("namespace", "parent_id", "last_run_at").filter(id=int(blocker.job.id)).first()


def blockers_behind(incidents: Collection[Incident]) -> list[tuple[int, Candidate]]:
    """Lists what each open miss in an outage waits for, with its incident's id. An outage itself names no table."""
    if not (ids := [one.id for one in incidents if not one.dataset_id and is_outage(one.origin)]):
        return []
    misses = Failure.objects.filter(incident_id__in=ids, kind=Failure.Kind.SLA, ended_at=None, retracted=False)
    return [(one.incident_id or 0, _blocker(one)) for one in misses]


def is_outage(origin: Candidate | None) -> bool:
    """The blocker of a missed SLA can lack a table and a run too, but it has no time at which all was well."""
    return bool(origin and origin.cause == "stale" and origin.good_at and not (origin.dataset or origin.run_id))


def outage_reach(incident: Incident) -> dict[int, Affected]:
    """Lists the late tables of an outage, and what lies below them. An outage has no table of its own."""
    failures = incident.failures.filter(retracted=False)
    failures = failures.filter(ended_at=None) if incident.state == Incident.State.OPEN else failures
    late = set(failures.exclude(dataset=None).values_list("dataset_id", flat=True))
    late |= {int(table.id) for miss in failures.filter(kind=Failure.Kind.SLA) if (table := _blocker(miss).dataset)}
    graph = walk(late, "downstream", MAX_DATASETS, limit=MAX_DATASETS)
    return {key: Affected(key, None, [], depth + 1, has_read=not depth) for key, depth in graph.datasets.items()}


def outage_key(miss: Failure) -> int | None:
    """Finds the key of the outage that monitors have found, if it explains this miss.

    The miss must have begun within the silence. It then keeps that key, even when events arrive again.
    """
    if not (job := _awaited_job(miss)):
        return None
    overlapping = Failure.objects.filter(
        Q(ended_at=None) | Q(ended_at__gte=miss.started_at),
        started_at__lte=miss.ended_at or LATEST,
        anomaly__isnull=False,
        retracted=False,
    )
    for sender in _senders(job):
        for one in overlapping.filter(sender.anomalies).order_by("-started_at", "id")[:1]:
            if not is_outage(one.origin):
                continue  # It has yet to be traced again, and will queue the misses then.
            if one.key == miss.key:
                return one.key
            heard_at = last_heard(sender.jobs)
            if heard_at and heard_at <= miss.started_at and (job.last_run_at or heard_at) <= one.started_at:
                return one.key
    return None


def note_outage(miss: Failure) -> list[int]:
    """Puts an outage first in the answers of the misses that show one together with this miss. Returns their ids.

    That takes two jobs that never started. It needs no monitor, which may still be learning or be less strict.
    """
    if not _never_started(miss) or not (job := _awaited_job(miss)):
        return []
    for sender in _senders(job):
        heard_at = last_heard(sender.jobs)
        if not (heard_at and job.last_run_at and was_silent(heard_at, job.last_run_at, miss.started_at)):
            continue
        silent = _silent_misses(sender, heard_at)
        if len(set(silent.values())) > 1:
            origin = _outage(sender, heard_at)
            moved = [one for one in silent if one.origin != origin]
            for one in moved:
                one.answer = msgspec.to_builtins(Trace(one.started_at, [origin, _blocker(one)]))
            Failure.objects.bulk_update(moved, ["answer"])
            return [one.id for one in moved]
    return []


def _never_started(miss: Failure) -> bool:
    blocker = _blocker(miss)
    return blocker.cause == "stale" and not blocker.run_id and blocker.confidence != "low"


def _silent_misses(sender: Sender, heard_at: datetime) -> dict[Failure, int]:
    """Maps each open miss that this sender's silence explains to the job that it waits for."""
    misses = Failure.objects.filter(kind=Failure.Kind.SLA, ended_at=None, retracted=False, started_at__gt=heard_at)
    awaited = {one: int(job.id) for one in misses if (job := _blocker(one).job) and _never_started(one)}
    last_runs = dict(sender.jobs.filter(id__in=awaited.values()).values_list("id", "last_run_at"))
    return {
        one: job
        for one, job in awaited.items()
        if (last := last_runs.get(job)) and was_silent(heard_at, last, one.started_at)
    }


def _outage(sender: Sender, heard_at: datetime) -> Candidate:
    dag = job_refs([sender.dag]).get(sender.dag) if sender.dag else None
    return outage(dag, sender.namespace, "SLAs that wait for different jobs are missed", heard_at)
