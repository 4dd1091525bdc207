"""Keeps `Failure` rows in step with check results and runs, and says which need a new trace."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from typing import Any

from django.db.models import F, Q

from lineage.core.ids import make_id
from lineage.store.bulk import lock, onward, select
from lineage.store.models import Job, RefreshRequest, Run
from observe.incidents.models import Failure, Impact, Incident, TraceDependency
from observe.incidents.stretches import Stretch, Verdict, find_stretches
from observe.quality.models import Check
from observe.quality.refresh import CheckHistory
from observe.quality.rows import VerdictRow, in_order
from observe.quality.terms import CheckStatus, Severity

# Held by whatever writes failures or incidents, and the last lock that it takes. Folding never does.
LOCK = make_id("lock", "incidents")
RUN_COLUMNS = "id parent_id at state map_index will_retry explained child_failed"


@dataclass(slots=True)
class Series:
    """What one check or job has said since some time."""

    subject: int
    name: str
    dataset_id: int | None
    since: datetime
    verdicts: list[Verdict]
    live_at: datetime | None


def troubled_checks(histories: list[CheckHistory]) -> list[Series]:
    series = []
    for history in histories:
        state = history.state
        verdicts = [
            _check_verdict(result, history.severity or result.severity)
            for result in in_order(history.results)
            if result.outcome == "passed" or not result.will_retry
        ]
        if state and state.status == CheckStatus.RETIRED and state.checked_at:
            verdicts.append(Verdict(state.checked_at))
        name, dataset_id = (state.name, state.dataset_id) if state else ("", None)
        series.append(Series(history.check_id, name, dataset_id, history.since, verdicts, history.live_at))
    return _troubled(series)


def _check_verdict(result: VerdictRow, severity: str) -> Verdict:
    if result.outcome == "error":
        return Verdict(result.at, Failure.Kind.CHECK_ERROR.value, Severity.ERROR.value, result.partition)
    if result.outcome == "failed" and severity != Severity.INFO:
        return Verdict(result.at, Failure.Kind.CHECK.value, severity, result.partition)
    return Verdict(result.at, partition=result.partition)


def troubled_jobs(requests: Mapping[int, RefreshRequest]) -> list[Series]:
    found = []
    jobs = select(Job, "id name", "id", requests)
    for start in range(0, len(jobs), 100):
        chunk = jobs[start : start + 100]
        windows = onward(
            Run, RUN_COLUMNS, "job_id", [(job.id, requests[job.id].since) for job in chunk], where="step = ''"
        )
        found += _troubled(
            [
                Series(job.id, job.name, None, since, _job_verdicts(job.id, runs), requests[job.id].live_at)
                for job, ((_, since), runs) in zip(chunk, windows.items(), strict=True)
            ]
        )
    return found


def _job_verdicts(job: int, runs: list[Any]) -> list[Verdict]:
    parents = {run.parent_id for run in runs if run.map_index is not None and run.parent_id}
    known = {run.id for run in runs}
    earlier = [
        run
        for run in select(Run, RUN_COLUMNS, "parent_id", parents, "step = '' AND job_id = %s", job)
        if run.id not in known
    ]
    verdicts = []
    failing: dict[int | None, set[int | None]] = defaultdict(set)
    for run in sorted(earlier + runs, key=lambda run: (run.at, run.state == "failed", run.id)):
        if run.state in ("running", "aborted") or run.will_retry:
            continue
        if run.state == "failed" and not (run.explained or run.child_failed):
            failing[run.parent_id].add(run.map_index)
            verdict = Verdict(run.at, Failure.Kind.JOB.value, Severity.ERROR.value)
        else:
            failing[run.parent_id].discard(run.map_index)
            if failing[run.parent_id]:  # one mapped task's success does not mend another's failure
                continue
            verdict = Verdict(run.at)
        if run.id in known:
            verdicts.append(verdict)
    return verdicts


def _troubled(series: list[Series]) -> list[Series]:
    """Those that have failed in their window, or were failing before it."""
    oldest = min((one.since for one in series), default=None)
    stored = select(
        Failure, "subject", "subject", [one.subject for one in series], "(ended_at IS NULL OR ended_at >= %s)", oldest
    )
    failing = {row.subject for row in stored}
    return [one for one in series if one.subject in failing or any(verdict.kind for verdict in one.verdicts)]


def track(troubled: list[Series]) -> None:
    if troubled:
        lock([LOCK])
    for series in troubled:
        known = Failure.objects.filter(Q(ended_at=None) | Q(ended_at__gte=series.since), subject=series.subject)
        _reconcile(series, list(known.defer("answer").order_by("started_at")))


def _reconcile(series: Series, known: list[Failure]) -> None:
    before = {
        failure.id: Stretch(**{field.name: getattr(failure, field.name) for field in fields(Stretch)})
        for failure in known
    }
    carried = [
        replace(
            stretch, ended_at=None, last_at=stretch.last_at if stretch.last_at < series.since else stretch.started_at
        )
        for failure in known
        if (stretch := before[failure.id]).started_at < series.since and not failure.retracted
    ]
    spare = list(known)
    for stretch in find_stretches(carried, series.verdicts):
        # A late event can move either end of a failure. It stays the same one, in the same incident.
        match = next((failure for failure in spare if before[failure.id].overlaps(stretch)), None)
        values = asdict(stretch) | {"name": series.name, "dataset_id": series.dataset_id, "retracted": False}
        if match is None:
            key = unused_id(Failure, series.subject, stretch.partition, stretch.started_at)
            Failure.objects.create(id=key, subject=series.subject, live_at=series.live_at, **values)
            continue
        spare.remove(match)
        if any(getattr(match, name) != value for name, value in values.items()):
            retrace = any(getattr(match, name) != values[name] for name in ("kind", "traced_at", "dataset_id"))
            make_due([match.id], series.live_at, **values, **({"retrace": True} if retrace else {}))
    make_due([failure.id for failure in spare if not failure.retracted], series.live_at, retracted=True)


def note_news(requests: Mapping[int, RefreshRequest]) -> None:
    """Failures whose traces looked at what changed are traced again, and impact follows new writes."""
    if not requests:
        return
    oldest = min(request.since for request in requests.values())
    relying = select(TraceDependency, "failure_id dataset_id until", "dataset_id", requests, "until >= %s", oldest)
    stale = {
        row.failure_id: requests[row.dataset_id].live_at
        for row in relying
        if row.until >= requests[row.dataset_id].since
    }
    spreading = {
        row.incident_id for row in select(Impact, "incident_id", "dataset_id", requests, "active AND NOT has_read")
    }
    if stale or spreading:
        lock([LOCK])
        live_at = min(filter(None, stale.values()), default=None)
        make_due([key for key, at in stale.items() if at], live_at, retrace=True)
        make_due([key for key, at in stale.items() if not at], None, retrace=True)
        Incident.objects.filter(id__in=spreading).update(
            impact_stale=True,
            impact_live_at=min((request.live_at for request in requests.values() if request.live_at), default=None),
        )


def withdraw_orphans() -> None:
    """After a rebuild: the failures of checks and jobs that this release does not derive from the same events."""
    gone = Failure.objects.exclude(kind=Failure.Kind.SLA).exclude(subject__in=Check.objects.values("id"))
    make_due(
        list(gone.exclude(subject__in=Job.objects.values("id")).values_list("id", flat=True)), None, retracted=True
    )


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
