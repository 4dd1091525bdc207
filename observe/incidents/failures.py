"""Keeps `Failure` rows in step with check results and runs, and says which need a new trace."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import NamedTuple

from django.db.models import F

from lineage.core.ids import make_id
from lineage.core.pairs import grouped
from lineage.events.values import LATEST
from lineage.store.bulk import lock, row_of, select, select_ids, select_links
from lineage.store.models import Dataset, Edge, Job, RefreshRequest
from lineage.store.rows import JobNameRow
from observe.incidents.builds import request_failed_writers
from observe.incidents.endings import Ending
from observe.incidents.models import STALE_IMPACT, Failure, Impact, Incident, Removal, TraceDependency
from observe.incidents.pruning import after_pruned
from observe.incidents.removals import note_removed
from observe.incidents.verdicts import Stretch, Verdict, check_verdicts, find_stretches, job_verdicts
from observe.monitors.models import Anomaly
from observe.quality.models import Check
from observe.quality.refresh import CheckHistory

# Whatever writes failures or incidents holds this lock, and takes it last. Folding never takes it.
LOCK = make_id("lock", "incidents")
# These failures had not ended for good at a time. A check that went quiet can come back, and its failure then goes on,
# as it would in a rebuild.
UNSETTLED = f"(ended_at IS NULL OR ended_at >= %s OR ending = '{Ending.QUIET}')"


@row_of(TraceDependency)
class TraceDependencyRow(NamedTuple):
    failure_id: int
    dataset_id: int
    until: datetime


@row_of(Failure)
class KnownFailureRow(NamedTuple):
    started_at: datetime
    id: int
    subject: int
    name: str
    dataset_id: int | None
    retracted: bool
    kind: str
    severity: str
    partition: str
    traced_at: datetime
    last_at: datetime
    ended_at: datetime | None
    ending: str
    ended_by: str

    @property
    def stretch(self) -> Stretch:
        times = self.started_at, self.traced_at, self.last_at, self.ended_at
        return Stretch(self.kind, self.severity, self.partition, *times, self.ending, self.ended_by)


@dataclass(slots=True)
class VerdictSeries:
    """What one check or job has said since some time."""

    subject: int
    name: str
    dataset_id: int | None
    since: datetime
    verdicts: list[Verdict]
    live_at: datetime | None
    gone: bool = False  # Later events have left this check with no result at all.


def failing_check_series(histories: list[CheckHistory]) -> list[VerdictSeries]:
    series, since = [], after_pruned({check.check_id: check.since for check in histories})
    for check in histories:
        # A prune keeps a check's last verdict. It is read again, so that its failure goes on if an ending is undone.
        start = min(since[check.check_id], check.results[-1].at if check.results else LATEST)
        if check.state and start > check.since:
            check = replace(check, since=start, results=[row for row in check.results if row.at >= start])
        name, table = (check.state.name, check.state.dataset_id) if check.state else ("", None)
        verdicts = check_verdicts(check)
        series.append(VerdictSeries(check.check_id, name, table, check.since, verdicts, check.live_at, not check.state))
    return _failing(series)


def failing_job_series(requests: Mapping[int, RefreshRequest]) -> list[VerdictSeries]:
    request_failed_writers(requests)
    found = []
    jobs = select(JobNameRow, "id", requests)
    for start in range(0, len(jobs), 100):
        chunk = jobs[start : start + 100]
        since = after_pruned({job.id: requests[job.id].since for job in chunk})
        verdicts = job_verdicts(since)
        series = [
            VerdictSeries(job.id, job.name, None, since[job.id], verdicts[job.id], requests[job.id].live_at)
            for job in chunk
        ]
        found += _failing(series)
    return found


def _failing(series: list[VerdictSeries]) -> list[VerdictSeries]:
    """Keeps the series that have a failed verdict, or that were already failing when they begin."""
    oldest = min((one.since for one in series), default=None)
    failing = select_ids(Failure, "subject", "subject", [one.subject for one in series], UNSETTLED, oldest)
    return [one for one in series if one.subject in failing or any(verdict.kind for verdict in one.verdicts)]


def track(troubled: list[VerdictSeries]) -> None:
    if not troubled:
        return
    lock([LOCK])
    note_removed(Removal.Reason.CHECK, [series.subject for series in troubled if series.gone])
    subjects, oldest = [one.subject for one in troubled], min(one.since for one in troubled)
    known = grouped(
        (one.subject, one) for one in sorted(select(KnownFailureRow, "subject", subjects, UNSETTLED, oldest))
    )
    insert_failures([new for series in troubled for new in _reconcile(series, known[series.subject])])


def insert_failures(new: list[Failure]) -> None:
    """A failure keeps its id when a late event moves its start, so a new failure may find its own id taken."""
    taken = select_ids(Failure, "id", "id", [failure.id for failure in new])
    for failure in new:
        while failure.id in taken:
            failure.id = unused_id(Failure, failure.id)
        taken.add(failure.id)
    Failure.objects.bulk_create(new, 500)


def _reconcile(series: VerdictSeries, known: list[KnownFailureRow]) -> list[Failure]:
    """Changes the known failures to agree with the verdicts, and returns the new ones unsaved."""
    known = [one for one in known if (one.ended_at or LATEST) >= series.since or one.ending == Ending.QUIET]
    carried = []
    for failure in (one for one in known if one.started_at < series.since and not one.retracted):
        stretch = failure.stretch
        stretch.last_at = failure.last_at if failure.last_at < series.since else failure.started_at
        stretch.ended_at, stretch.ending, stretch.ended_by = None, "", ""
        carried.append(stretch)
    spare, new = grouped((one.partition, one) for one in known), []
    about = {"name": series.name, "dataset_id": series.dataset_id, "retracted": False}
    for stretch in find_stretches(carried, series.verdicts):
        # A late event can move either end of a failure. The failure keeps its id and its incident.
        match = next((failure for failure in spare[stretch.partition] if failure.stretch.overlaps(stretch)), None)
        if match is None:
            key = make_id(Failure.__name__, series.subject, stretch.partition, stretch.started_at)
            new.append(Failure(id=key, subject=series.subject, live_at=series.live_at, **asdict(stretch), **about))
            continue
        spare[stretch.partition].remove(match)
        if match.stretch != stretch or any(getattr(match, name) != value for name, value in about.items()):
            values = asdict(stretch) | about
            retrace = any(getattr(match, name) != values[name] for name in ("kind", "traced_at", "dataset_id"))
            make_due([match.id], series.live_at, **values, **({"retrace": True} if retrace else {}))
    make_due([one.id for own in spare.values() for one in own if not one.retracted], series.live_at, retracted=True)
    return new


def requeue_affected(requests: Mapping[int, RefreshRequest]) -> None:
    """Marks as stale the traces that looked at these datasets, and the impacts that their new writes can extend."""
    if not requests:
        return
    oldest = min(request.since for request in requests.values())
    dependencies = select(TraceDependencyRow, "dataset_id", requests, "until >= %s", oldest)
    stale = {
        row.failure_id: requests[row.dataset_id].live_at
        for row in dependencies
        if row.until >= requests[row.dataset_id].since
    }
    # An anomaly from a table's history does not become news because that table is measured or written again.
    past = select_ids(Failure, "id", "id", stale, "anomaly_id IN (SELECT id FROM monitors_anomaly WHERE past)")
    stale |= dict.fromkeys(past)
    spreading = _spreading(requests)
    if stale or spreading:
        lock([LOCK])
        live_at = min(filter(None, stale.values()), default=None)
        make_due([key for key, at in stale.items() if at], live_at, retrace=True)
        make_due([key for key, at in stale.items() if not at], None, retrace=True)
        Incident.objects.filter(id__in=spreading).update(
            **STALE_IMPACT,
            impact_live_at=min((request.live_at for request in requests.values() if request.live_at), default=None),
        )


def retrace_involving(ids: Collection[int]) -> None:
    """Marks as stale the traces that looked at these datasets or jobs, at whatever time. It leads to no alert."""
    if stale := select_ids(TraceDependency, "failure_id", "dataset_id", ids):
        lock([LOCK])
        make_due(sorted(stale), None, retrace=True)


def _spreading(changed: Collection[int]) -> set[int]:
    """Finds the incidents whose impact these datasets change.

    A dataset may just have read the bad data for the first time, or may have been dropped after reading it. One
    that a resolved incident left unmended may have been mended.
    """
    if not Impact.objects.filter(active=True).exists():
        return set()
    written = select_links(Edge, "job_id", "dataset_id", changed, "writes")
    inputs, incidents = defaultdict(set), defaultdict(set)
    for job, dataset in select_links(Edge, "dataset_id", "job_id", {job for _, job in written}, "NOT writes"):
        inputs[job].add(dataset)
    near = {*changed, *(dataset for own in inputs.values() for dataset in own)}
    for dataset, incident in select_links(Impact, "incident_id", "dataset_id", near, "active"):
        incidents[dataset].add(incident)
    has_read = set(select_links(Impact, "incident_id", "dataset_id", changed, "active AND has_read"))
    reachable = {(dataset, one) for dataset, job in written for source in inputs[job] for one in incidents[source]}
    dropped = select_ids(Dataset, "id", "id", {dataset for dataset, _ in has_read}, "dropped")
    unmended = select_ids(Impact, "incident_id", "dataset_id", changed, "active AND unmended")
    return unmended.union((incident for _, incident in reachable - has_read), *(incidents[key] for key in dropped))


def withdraw_orphans() -> None:
    """Retracts, after a rebuild, the failures of checks, jobs and monitors that the same events no longer give."""
    gone = Failure.objects.exclude(kind=Failure.Kind.SLA).exclude(subject__in=Check.objects.values("id"))
    gone = gone.exclude(kind=Failure.Kind.ANOMALY, anomaly__in=Anomaly.objects.values("id"))
    gone = gone.exclude(subject__in=Job.objects.values("id"))
    checks = gone.filter(kind__in=[Failure.Kind.CHECK, Failure.Kind.CHECK_ERROR])
    note_removed(Removal.Reason.CHECK, checks.values_list("subject", flat=True))
    make_due(list(gone.values_list("id", flat=True)), None, retracted=True)


def make_due(ids: list[int], live_at: datetime | None, **values: object) -> None:
    for start in range(0, len(ids), 500):
        failures = Failure.objects.filter(id__in=ids[start : start + 500])
        failures.update(due=True, revision=F("revision") + 1, **values)
        if live_at:
            failures.filter(live_at=None).update(live_at=live_at)


def unused_id(model: type[Failure | Incident], *parts: object) -> int:
    key = make_id(model.__name__, *parts)
    while model.objects.filter(id=key).exists():
        key = make_id(key)
    return key
