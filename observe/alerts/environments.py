"""Works out and stores the environment of each incident, and releases a withheld alert once it reaches production.

An incident spreads there as soon as a production job reads its table. That changes its impact, and none of its
failures.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from lineage.core.pairs import grouped_sets
from lineage.events.values import LATEST
from lineage.store.bulk import delete, latest, lock, row_of, select, select_ids, select_links
from lineage.store.models import Output
from lineage.store.rows import JobNameRow, RunIdRow
from observe.alerts.models import WithheldAlert
from observe.incidents.failures import LOCK, retrace_involving
from observe.incidents.lifecycle import notice
from observe.incidents.models import STALE_IMPACT, Failure, Impact, Incident
from observe.monitors.models import Anomaly
from observe.scope.environments.assignments import store, stored_environments
from observe.scope.environments.matching import Matcher, shared_environment
from observe.scope.environments.models import PRODUCTION, Environment
from observe.scope.environments.queries import in_environment, with_environment
from observe.slas.models import Sla

BATCH = 500


@row_of(Failure)
class FailedSubjectRow(NamedTuple):
    incident_id: int | None
    kind: str
    subject: int
    anomaly_id: int | None
    dataset_id: int | None
    partition: str
    last_at: datetime
    ended_at: datetime | None


class IncidentEnvironments(NamedTuple):
    own: str
    failing: set[str]  # These are the environments in which something still fails.


def incident_environments(ids: Collection[int]) -> dict[int, IncidentEnvironments]:
    """An incident is in production if its origin, anything that failed in it, or any table downstream is.

    The job that wrote a bad table does not count unless it failed, because one job can write to several environments.
    """
    failures = _with_environments(select(FailedSubjectRow, "incident_id", ids, "NOT retracted"))
    failed = grouped_sets((one.incident_id, environment) for one, environment in failures)
    failing = grouped_sets((one.incident_id, environment) for one, environment in failures if one.ended_at is None)
    tables = select_links(Incident, "dataset_id", "id", ids) + select_links(Impact, "dataset_id", "incident_id", ids)
    assigned = stored_environments({table for _, table in tables})
    reached = grouped_sets((key, assigned[table]) for key, table in tables)
    return {key: IncidentEnvironments(_choose(failed[key], reached[key]), failing[key]) for key in ids}


def _choose(failed: set[str], reached: set[str]) -> str:
    """Outside production, an incident takes the environment of its failures, or else of the tables that it reached."""
    return shared_environment(failed | (reached & {PRODUCTION}) or reached) or PRODUCTION


def _with_environments(failures: list[FailedSubjectRow]) -> list[tuple[FailedSubjectRow, str]]:
    missed = {failure.subject for failure in failures if failure.kind == Failure.Kind.SLA}
    rows: QuerySet[Any] = with_environment(Sla.objects.filter(id__in=missed))
    slas = {id: (environment, since) for id, environment, since in rows.values_list("id", "environment", "since")}
    watched = dict(select_links(Anomaly, "subject", "id", {one.anomaly_id for one in failures if one.anomaly_id}))

    def subject(failure: FailedSubjectRow) -> int:
        """Where the SLA or the anomaly has been deleted, the failure takes the environment of its dataset."""
        if failure.kind in (Failure.Kind.SLA, Failure.Kind.ANOMALY):
            return watched.get(failure.anomaly_id or 0) or failure.dataset_id or 0
        return failure.subject

    assigned = stored_environments(set(map(subject, failures)))
    misses = [(one, *slas[one.subject]) for one in failures if one.kind == Failure.Kind.SLA and one.subject in slas]
    # An SLA that has had new terms since a miss ended may be on another table by now.
    known = {one: own for one, own, since in misses if not (one.dataset_id and (one.ended_at or LATEST) <= since)}
    known |= _of_targets([one for one in failures if one.kind == Failure.Kind.JOB and one.partition])
    return [(one, known.get(one) or assigned[subject(one)]) for one in failures]


def _of_targets(failures: list[FailedSubjectRow]) -> dict[FailedSubjectRow, str]:
    """Gives the environment of each failure of a job that builds in several targets, and fails in each on its own.

    Unless a pattern matches the job, such a failure is in the environment of the tables that its run failed to write.
    """
    if not failures:
        return {}
    matcher = Matcher(Environment.objects.all())
    jobs = select(JobNameRow, "id", {one.subject for one in failures})
    unmatched = {job.id for job in jobs if not matcher.match("jobs", [(job.namespace, job.name)])}
    keys = {one: (one.subject, one.last_at) for one in failures if one.subject in unmatched}
    runs = latest(RunIdRow, "job_id", set(keys.values()), where="step = '' AND state = 'failed'")
    outputs = select_links(Output, "dataset_id", "run_id", {run.id for own in runs.values() for run in own})
    assigned = stored_environments({table for _, table in outputs})
    attempted = grouped_sets((run_id, assigned[table]) for run_id, table in outputs)
    return {one: shared_environment(attempted[run.id]) or PRODUCTION for one, key in keys.items() for run in runs[key]}


def assign_incidents(ids: list[int]) -> None:
    lock([LOCK])
    for start in range(0, len(ids), BATCH):
        store({key: found.own for key, found in incident_environments(ids[start : start + BATCH]).items()})


def revisit_incidents(moved: Collection[int]) -> None:
    """Marks the incidents that involve these datasets, jobs or checks, so that a worker assigns them again."""
    retrace_involving(moved)
    anomalies = select_ids(Anomaly, "id", "subject", moved)
    ids = list(
        select_ids(Failure, "incident_id", "subject", moved)
        | select_ids(Failure, "incident_id", "dataset_id", moved)
        | select_ids(Failure, "incident_id", "anomaly_id", anomalies)
        | select_ids(Impact, "incident_id", "dataset_id", moved)
    )
    for start in range(0, len(ids), BATCH):
        lock([LOCK])
        Incident.objects.filter(id__in=ids[start : start + BATCH]).update(**STALE_IMPACT)


def now_in_production() -> QuerySet[WithheldAlert]:
    incidents = Incident.objects.filter(id__in=WithheldAlert.objects.values("incident_id"))
    return WithheldAlert.objects.filter(incident_id__in=in_environment(incidents, PRODUCTION).values("id"))


def release_withheld(ids: Collection[int]) -> None:
    """Leaves a notice for each withheld incident that has reached production, and forgets those that have ended."""
    if withheld := select_ids(WithheldAlert, "incident_id", "incident_id", ids):
        lock([LOCK])
        still_open = Incident.objects.filter(id__in=withheld, state=Incident.State.OPEN)
        reached = list(in_environment(still_open.filter(impact_stale=False), PRODUCTION))
        for incident in reached:
            notice(incident)
        over = withheld.difference(still_open.values_list("id", flat=True))
        delete(WithheldAlert, "incident_id", over.union(incident.id for incident in reached))
