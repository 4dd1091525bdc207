"""Finds overdue tables that have one cause: a whole producer, or a whole DAG, has stopped sending events."""

from datetime import datetime

from django.db.models import Max, Q, QuerySet

from lineage.core.pairs import grouped_sets
from lineage.store.bulk import select_links
from lineage.store.models import Edge, Job
from observe.monitors.models import Anomaly
from observe.monitors.terms import MonitorKind


def note_outages(overdue: list[Anomaly]) -> list[int]:
    """Records an outage on the anomalies that it explains, and returns the ids of the anomalies that changed."""
    jobs = Job.objects.only("namespace", "parent_id").in_bulk({anomaly.job_id for anomaly in overdue if anomaly.job_id})
    gained = []
    for namespace in sorted({job.namespace for job in jobs.values()}):
        if ids := _unexplained(Q(namespace=namespace), Q(silent_namespace="")):
            _open().filter(id__in=ids).update(silent_namespace=namespace, silent_job_id=None)
            gained += ids
    for dag in sorted({job.parent_id for job in jobs.values() if job.parent_id}):
        if ids := _unexplained(Q(id=dag) | Q(parent=dag), Q(silent_namespace="", silent_job_id=None)):
            _open().filter(id__in=ids).update(silent_job_id=dag)
            gained += ids
    return gained


def last_heard(jobs: QuerySet[Job]) -> datetime | None:
    heard_at: datetime | None = jobs.aggregate(at=Max("last_run_at"))["at"]
    return heard_at


def was_silent(heard_at: datetime, good_at: datetime, overdue_at: datetime) -> bool:
    """Events may have gone on for a while after a table's last write, but not for most of its silence."""
    return heard_at < good_at + (overdue_at - good_at) * 0.8


def _open() -> QuerySet[Anomaly]:
    return Anomaly.objects.filter(kind=MonitorKind.FRESHNESS, ended_at=None)


def _unexplained(among: Q, unexplained: Q) -> list[int]:
    """Lists the open anomalies of these jobs' tables, if all the jobs went silent before the tables were overdue.

    A single chain that stops is explained by its first table, so an outage needs two independent overdue tables.
    """
    jobs = Job.objects.filter(among)
    heard_at = last_heard(jobs)
    rows = _open().filter(job__in=jobs.values("id")).values_list("id", "dataset_id", "job_id", "good_at", "at")
    silent = [row for row in rows if heard_at and was_silent(heard_at, row[3], row[4])]
    inputs = grouped_sets(select_links(Edge, "dataset_id", "job_id", {row[2] for row in silent}, "NOT writes"))
    tables = {row[1] for row in silent}
    first_jobs = {job for _, dataset, job, _, _ in silent if not inputs[job] & (tables - {dataset})}
    if len(first_jobs) < 2:
        return []
    wanted = set(_open().filter(unexplained, job__in=jobs.values("id")).values_list("id", flat=True))
    return [row[0] for row in silent if row[0] in wanted]
