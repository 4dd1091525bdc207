"""Keeps `Failure` rows in step with check results and runs, and says which need a new trace."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from django.db.models import F

from lineage.core.ids import make_id
from lineage.store.bulk import lock, row_of, select, select_ids, select_links
from lineage.store.models import Dataset, Edge, Job, RefreshRequest
from lineage.store.rows import JobNameRow
from observe.incidents.endings import Ending
from observe.incidents.job_verdicts import job_verdicts
from observe.incidents.models import Failure, Impact, Incident, Removal, TraceDependency
from observe.incidents.removals import note_removed
from observe.incidents.stretches import Stretch, Verdict, find_stretches
from observe.monitors.models import Anomaly
from observe.quality.models import Check
from observe.quality.refresh import CheckHistory
from observe.quality.rows import VerdictRow, in_order
from observe.quality.terms import Severity

# Whatever writes failures or incidents holds this lock, and takes it last. Folding never takes it.
LOCK = make_id("lock", "incidents")
# A check that went quiet can come back. Its failure then goes on, as it would in a rebuild.
UNSETTLED = f"(ended_at IS NULL OR ended_at >= %s OR ending = '{Ending.QUIET}')"


@row_of(TraceDependency)
class TraceDependencyRow(NamedTuple):
    failure_id: int
    dataset_id: int
    until: datetime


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
    series = []
    for history in histories:
        name, dataset_id = (history.state.name, history.state.dataset_id) if history.state else ("", None)
        verdicts = _check_verdicts(history)
        series.append(
            VerdictSeries(
                history.check_id, name, dataset_id, history.since, verdicts, history.live_at, not history.state
            )
        )
    return _failing(series)


def _check_verdicts(history: CheckHistory) -> list[Verdict]:
    """To retire a check or lower it to info ends its failure at that moment. What came before still happened."""
    lowering, retirement, verdicts = history.lowering, history.retirement, []
    for result in in_order(history.results):
        if result.outcome == "passed" or not result.will_retry:
            chosen = lowering.earlier_severity if lowering and result.at <= lowering.at else history.severity
            verdicts.append(_check_verdict(result, chosen or result.severity))
    if lowering:
        verdicts.append(Verdict(lowering.at, ending=Ending.LOWERED.value, by=lowering.by, only=Failure.Kind.CHECK))
        verdicts.sort(key=lambda verdict: verdict.at)
    if retirement:
        verdicts = [verdict for verdict in verdicts if verdict.at <= retirement.at]
        verdicts.append(Verdict(retirement.at, ending=Ending(retirement.reason).value, by=retirement.by))
    return verdicts


def _check_verdict(result: VerdictRow, severity: str) -> Verdict:
    if result.outcome == "error":
        return Verdict(result.at, Failure.Kind.CHECK_ERROR.value, Severity.ERROR.value, result.partition)
    if result.outcome == "failed" and severity != Severity.INFO:
        return Verdict(result.at, Failure.Kind.CHECK.value, severity, result.partition)
    ending = Ending.LOWERED.value if result.outcome == "failed" else ""
    return Verdict(result.at, partition=result.partition, ending=ending)


def failing_job_series(requests: Mapping[int, RefreshRequest]) -> list[VerdictSeries]:
    found = []
    jobs = select(JobNameRow, "id", requests)
    for start in range(0, len(jobs), 100):
        chunk = jobs[start : start + 100]
        verdicts = job_verdicts({job.id: requests[job.id].since for job in chunk})
        found += _failing(
            [
                VerdictSeries(job.id, job.name, None, request.since, verdicts[job.id], request.live_at)
                for job in chunk
                for request in [requests[job.id]]
            ]
        )
    return found


def _failing(series: list[VerdictSeries]) -> list[VerdictSeries]:
    """Keeps the series that have a failure in their window, or were failing before it."""
    oldest = min((one.since for one in series), default=None)
    subjects = [one.subject for one in series]
    failing = select_ids(Failure, "subject", "subject", subjects, UNSETTLED, oldest)
    return [one for one in series if one.subject in failing or any(verdict.kind for verdict in one.verdicts)]


def track(troubled: list[VerdictSeries]) -> None:
    if not troubled:
        return
    lock([LOCK])
    note_removed(Removal.Reason.CHECK, [series.subject for series in troubled if series.gone])
    subjects, oldest = [series.subject for series in troubled], min(series.since for series in troubled)
    ids, known = select_ids(Failure, "id", "subject", subjects, UNSETTLED, oldest), defaultdict(list)
    for failure in sorted(Failure.objects.defer("answer").in_bulk(ids).values(), key=attrgetter("started_at", "id")):
        known[failure.subject].append(failure)
    new = []
    for series in troubled:
        own = [
            failure
            for failure in known[series.subject]
            if not failure.ended_at or failure.ended_at >= series.since or failure.ending == Ending.QUIET
        ]
        new += _reconcile(series, own)
    taken = select_ids(Failure, "id", "id", [failure.id for failure in new])
    for failure in new:
        while failure.id in taken:
            failure.id = unused_id(Failure, failure.id)
        taken.add(failure.id)
    Failure.objects.bulk_create(new, 500)


def _reconcile(series: VerdictSeries, known: list[Failure]) -> list[Failure]:
    """Changes the known failures to agree with the verdicts, and returns the new ones unsaved."""
    before = {
        failure.id: Stretch(**{field.name: getattr(failure, field.name) for field in fields(Stretch)})
        for failure in known
    }
    carried = [
        replace(
            stretch,
            ended_at=None,
            ending="",
            ended_by="",
            last_at=stretch.last_at if stretch.last_at < series.since else stretch.started_at,
        )
        for failure in known
        if (stretch := before[failure.id]).started_at < series.since and not failure.retracted
    ]
    spare, new = list(known), []
    for stretch in find_stretches(carried, series.verdicts):
        # A late event can move either end of a failure. It stays the same one, in the same incident.
        match = next((failure for failure in spare if before[failure.id].overlaps(stretch)), None)
        values = asdict(stretch) | {"name": series.name, "dataset_id": series.dataset_id, "retracted": False}
        if match is None:
            key = make_id(Failure.__name__, series.subject, stretch.partition, stretch.started_at)
            new.append(Failure(id=key, subject=series.subject, live_at=series.live_at, **values))
            continue
        spare.remove(match)
        if any(getattr(match, name) != value for name, value in values.items()):
            retrace = any(getattr(match, name) != values[name] for name in ("kind", "traced_at", "dataset_id"))
            make_due([match.id], series.live_at, **values, **({"retrace": True} if retrace else {}))
    make_due([failure.id for failure in spare if not failure.retracted], series.live_at, retracted=True)
    return new


def requeue_affected(requests: Mapping[int, RefreshRequest]) -> None:
    """Asks for a new trace of each failure that looked at what changed, and for impact to follow new writes."""
    if not requests:
        return
    oldest = min(request.since for request in requests.values())
    dependencies = select(TraceDependencyRow, "dataset_id", requests, "until >= %s", oldest)
    stale = {
        row.failure_id: requests[row.dataset_id].live_at
        for row in dependencies
        if row.until >= requests[row.dataset_id].since
    }
    spreading = _spreading(requests)
    if stale or spreading:
        lock([LOCK])
        live_at = min(filter(None, stale.values()), default=None)
        make_due([key for key, at in stale.items() if at], live_at, retrace=True)
        make_due([key for key, at in stale.items() if not at], None, retrace=True)
        Incident.objects.filter(id__in=spreading).update(
            impact_stale=True,
            impact_live_at=min((request.live_at for request in requests.values() if request.live_at), default=None),
        )


def _spreading(changed: Collection[int]) -> set[int]:
    """Finds the open incidents whose bad data one of these datasets may just have read for the first time, and
    those that had reached one which is now dropped.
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
    return {incident for _, incident in reachable - has_read}.union(*(incidents[key] for key in dropped))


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
