"""Decides which alerts wait for the end of a maintenance window."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.store.bulk import select_links
from lineage.store.rows import datasets_of
from observe.incidents.models import Failure, Incident
from observe.monitors.models import Monitor
from observe.quality.models import Check
from observe.scope.maintenance.coverage import covering, windows_of, windows_since
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import is_open_throughout, open_until
from observe.slas.models import Sla
from observe.tracing.answer import Candidate


class Hold(NamedTuple):
    window: Window
    until: datetime


def holds_on(ids: Collection[int], now: datetime) -> dict[int, Hold]:
    """Maps each of these datasets and jobs that is in maintenance to its open window that ends last."""
    return _holds(_open_windows(now), ids)


def incident_holds(incidents: Collection[Incident], now: datetime) -> dict[int, Hold]:
    """Holds an incident if each thing that still fails in it is in maintenance, or began in something that is."""
    if not (windows := _open_windows(now)):
        return {}
    ongoing = list(Failure.objects.filter(incident__in=incidents, ended_at=None, retracted=False))
    subjects, members = _subjects(ongoing), grouped((failure.incident_id, failure) for failure in ongoing)
    origins = {one.id: _origins(one, members[one.id]) for one in incidents}
    held = _holds(windows, {key for own in origins.values() for key in own.values()}.union(*subjects.values()))
    found = {}
    for id, own in origins.items():
        holds = [_longer(held.get(origin), _on_all(subjects.get(key, set()), held)) for key, origin in own.items()]
        if all(holds):
            found[id] = min(filter(None, holds), key=lambda hold: hold.until)
    return found


def sla_holds(ids: Collection[int], now: datetime) -> dict[int, Hold]:
    if not (windows := _open_windows(now)):
        return {}
    subjects = _sla_subjects(ids)
    held = _holds(windows, set().union(*subjects.values()))
    return {key: hold for key, own in subjects.items() if (hold := _on_all(own, held))}


def missed_in_maintenance(sla: Sla, count: int, now: datetime) -> bool:
    """Tells whether each of the SLA's latest misses began inside a window, and has not outlasted that window.

    A server that had been running would have sent nothing about them so far.
    """
    subjects = _sla_subjects([sla.id])[sla.id]
    if not (windows := windows_of(subjects)):
        return False
    misses = list(sla.misses.order_by("-started_at")[:count])
    periods = sla.periods.filter(met=False, kind=sla.kind).order_by("-at").values_list("at", flat=True)[:count]
    has_periods = sla.kind in (Sla.Kind.DEADLINE, Sla.Kind.DURATION)
    for at in periods if has_periods else [miss.started_at for miss in misses]:
        end = next((max(at, miss.ended_at or now) for miss in misses if miss.started_at <= at), at)
        if not all(any(is_open_throughout(one, at, end) for one in windows.get(key, ())) for key in subjects):
            return False
    return True


def _open_windows(now: datetime) -> dict[Window, datetime]:
    return {window: until for window in windows_since(now) if (until := open_until(window, now))}


def _holds(windows: dict[Window, datetime], ids: Collection[int]) -> dict[int, Hold]:
    last = {key: max(own, key=windows.__getitem__) for key, own in covering(windows, ids).items()}
    return {key: Hold(window, windows[window]) for key, window in last.items()}


def _on_all(ids: set[int], held: dict[int, Hold]) -> Hold | None:
    return min((held[key] for key in ids), key=lambda hold: hold.until) if ids and ids <= held.keys() else None


def _longer(*holds: Hold | None) -> Hold | None:
    return max(filter(None, holds), key=lambda hold: hold.until, default=None)


def _origins(incident: Incident, failures: list[Failure]) -> dict[int | None, int]:
    """Maps each failure to the dataset or job in which it began, or to 0 if the origin has low confidence.

    An incident names one table, though a failed run or an edit can break several. With no failures, the key is None.
    """
    shared = incident.origin
    # Where one job builds a table in each of several targets, a failed run concerns only the table of its own target.
    failed_jobs = {one.subject: one.partition for one in failures if one.kind == Failure.Kind.JOB}

    def place(origin: Candidate) -> int:
        if shared.confidence == "low":
            return 0
        job = int(origin.job.id) if origin.job else 0
        run_failed = origin.cause == "job_failure" or (origin.cause == "code_change" and job in failed_jobs)
        if job and run_failed and not failed_jobs.get(job):
            return job
        return int(origin.dataset.id) if origin.dataset else job

    def origin_of(failure: Failure) -> Candidate:
        own = [] if incident.stated_origin or not failure.origin else failure.trace.candidates
        return own[0] if own and all(one.dataset != shared.dataset for one in own) else shared

    found: dict[int | None, int] = {failure.id: place(origin_of(failure)) for failure in failures}
    return found or {None: place(shared)}


def _subjects(failures: list[Failure]) -> dict[int | None, set[int]]:
    """Maps each failure to the datasets and jobs that it is about."""
    ids = {failure.subject for failure in failures}
    about = dict(select_links(Check, "job_id", "id", ids) + select_links(Monitor, "subject", "id", ids))
    slas = _sla_subjects([failure.subject for failure in failures if failure.kind == Failure.Kind.SLA])
    found: dict[int | None, set[int]] = {}
    for failure in failures:
        own = failure.subject if failure.kind == Failure.Kind.JOB else failure.dataset_id or about.get(failure.subject)
        found[failure.id] = slas.get(failure.subject) or {own or 0}
    return found


def _sla_subjects(ids: Iterable[int]) -> dict[int, set[int]]:
    slas = Sla.objects.filter(id__in=ids).defer("outlook").prefetch_related("product__members")
    named = {sla.id: {sla.subject} if sla.subject else set(sla.dataset_names()) for sla in slas}
    dataset_of = datasets_of(set().union(*named.values()))
    return {key: {dataset_of.get(each, each) for each in own} for key, own in named.items()}
