"""Traces the failures that are due, and gathers them into incidents."""

import logging
from collections import defaultdict
from datetime import datetime
from itertools import groupby

import msgspec
from django.db import DatabaseError, InterfaceError, transaction
from django.db.models import F, Q, QuerySet
from msgspec.structs import replace

from lineage.core.ids import make_id
from lineage.core.names import DatasetName, schema_of
from lineage.events.values import EARLIEST, LATEST
from lineage.graph.lookup import find_dataset
from lineage.store import refresh_queue
from lineage.store.bulk import delete, exists, insert, lock, select_ids, update
from lineage.store.models import Run
from lineage.store.shares import Share
from observe.incidents.assignment import assign_incidents
from observe.incidents.failures import LOCK
from observe.incidents.grouping import FLAP_WINDOW, TracedFailure, group
from observe.incidents.models import Failure, TraceDependency
from observe.incidents.traces import questions_of
from observe.quality.queries import SEVERITY_RANK
from observe.tracing.answer import Candidate, Trace
from observe.tracing.history import History
from observe.tracing.state import HORIZON
from observe.tracing.trace import answer, load_together

BATCH, LARGEST_BATCH = 150, 2000
SETTLED = {"due": False, "retrace": False, "live_at": None}

logger = logging.getLogger(__name__)
_newest_taken = EARLIEST


def review(live_only: bool, share: Share) -> bool:
    """Traces and groups one batch of failures, those of live events first. Returns whether there was any."""
    if not exists(Failure, "due"):
        return False
    # A failure waits for the tables that changed before it or with it, since each of those would have it traced again.
    unrefreshed = refresh_queue.oldest_live_at() or LATEST
    ready = Q(live_at__lt=unrefreshed) | (Q() if live_only else Q(live_at=None))
    waiting = share.of(Failure.objects.filter(ready, due=True)).order_by(
        F("live_at").asc(nulls_last=True), "started_at", "id"
    )
    due = list(waiting[:BATCH])
    if len(due) == BATCH:
        # Each batch derives its incidents again from all their failures. Batches grow with those, so that the work of
        # a burst behind one table stays in proportion to its size.
        traced = Failure.objects.filter(Q(ended_at=None) | Q(due=True), retrace=False).count()
        due = list(waiting[: min(max(BATCH, traced // 2), LARGEST_BATCH)])
    return _review(due)


def review_newest(count: int) -> bool:
    """Takes failures from later events than any that this process has taken here before."""
    global _newest_taken
    newest = list(Failure.objects.filter(due=True, live_at__gt=_newest_taken).order_by("-live_at", "id")[:count])
    _newest_taken = (newest and newest[0].live_at) or _newest_taken
    return _review(newest)


def in_a_burst() -> bool:
    return exists(Failure, "due AND live_at IS NOT NULL", beyond=BATCH)


def _review(due: list[Failure]) -> bool:
    if not due:
        return False
    # Tracing only reads, so it holds no lock. A failure that changes meanwhile stays due.
    traces = _traces([failure for failure in due if failure.retrace and not failure.retracted])
    with transaction.atomic():
        lock([LOCK])
        revisions = {failure.id: failure.revision for failure in due}
        current = list(Failure.objects.filter(id__in=revisions, due=True))
        ready = [failure for failure in current if failure.id in traces or not failure.retrace or failure.retracted]
        changed = [failure for failure in ready if failure.revision != revisions[failure.id]]
        rows = []
        for failure in ready:
            if failure.id in traces:
                trace, consulted = traces[failure.id]
                failure.answer = msgspec.to_builtins(trace)
                until = failure.traced_at + HORIZON
                rows += [{"failure_id": failure.id, "dataset_id": key, "until": until} for key in consulted]
        delete(TraceDependency, "failure_id", [failure.id for failure in ready if failure.id in traces])
        insert(TraceDependency, rows)
        settle(ready)
        for failure in changed:
            Failure.objects.filter(id=failure.id).update(due=True, retrace=True, live_at=failure.live_at)
    return True


def _traces(failures: list[Failure]) -> dict[int, tuple[Trace, set[int]]]:
    history = History()
    try:
        questions = questions_of(failures, history)
        if len(failures) > 1:
            load_together(questions.values(), history)
        return {key: answer(question, history) for key, question in questions.items()}
    except (DatabaseError, InterfaceError):
        raise
    except Exception:
        if len(failures) > 1:
            return {key: trace for failure in failures for key, trace in _traces([failure]).items()}
        # The failure still gets an incident and an alert, and the queue goes on.
        logger.exception("The failure of %s could not be traced", failures[0].name)
        return {failures[0].id: (Trace(failures[0].traced_at), set())}


def settle(failures: list[Failure]) -> None:
    """Brings incidents into line with failures whose traces are current. The caller holds the lock."""
    if not failures:
        return
    keys = {failure.key for failure in failures}
    live = {failure.id for failure in failures if failure.live_at}
    # Jobs come first, then checks, then missed SLAs, because each can take its key from one before it.
    moved = []
    for _, of_rank in groupby(sorted(failures, key=_precedence), _precedence):
        rows = []
        for failure in of_rank:
            old, failure.key = failure.key, _key(failure)
            rows.append({"id": failure.id, "answer": failure.answer, "key": failure.key} | SETTLED)
            keys.add(failure.key)
            moved += [(failure, old)] if old != failure.key and failure.kind != Failure.Kind.SLA else []
        update(Failure, rows)
    _requeue_followers(moved, {failure.id for failure in failures})

    # A weekly check can fail long after the fault, and after other checks that found it have recovered.
    since = min(min(failure.started_at, _member(failure).maybe_bad_at) for failure in failures) - FLAP_WINDOW
    near = Failure.objects.filter(Q(ended_at=None) | Q(ended_at__gte=since), key__in=keys - {None})
    known = _with_origins(near) | {failure.id: failure for failure in failures}
    incidents = {failure.incident_id for failure in known.values()} - {None}
    others = select_ids(Failure, "id", "incident_id", list(filter(None, incidents))) - known.keys()
    known |= _with_origins(Failure.objects.filter(id__in=others)) if others else {}

    by_key = defaultdict(list)
    for failure in known.values():
        if not failure.retracted:
            by_key[failure.key].append(_member(failure))
    groups = [[known[key] for key in ids] for members in by_key.values() for ids in group(members)]
    retracted = [failure for failure in known.values() if failure.retracted]
    assign_incidents(groups, retracted, {failure.id for failure in failures}, live)


def _precedence(failure: Failure) -> tuple[bool, bool]:
    return failure.kind != Failure.Kind.JOB, failure.kind == Failure.Kind.SLA


def _requeue_followers(moved: list[tuple[Failure, int | None]], settled: set[int]) -> None:
    """Failures that take their key from a failed job or check must be grouped again when it appears or moves."""
    jobs = [(leader, old) for leader, old in moved if leader.kind == Failure.Kind.JOB]
    of_jobs = {key for leader, old in jobs for key in (old, _job_key(leader.subject, leader.partition)) if key}
    followers = select_ids(Failure, "id", "key", of_jobs, "ended_at IS NULL AND kind <> 'job'")
    followers |= select_ids(Failure, "id", "key", {old for _, old in moved if old}, "ended_at IS NULL AND kind = 'sla'")
    update(Failure, [{"id": key, "due": True} for key in followers - settled])


def _key(failure: Failure) -> int:
    origin = failure.origin
    if origin is None:
        return make_id("untraced", failure.subject)
    if failure.kind == Failure.Kind.SLA:
        origin = _with_current_dataset(origin)
    if origin.producer:
        return make_id("producer", origin.producer)
    if failure.kind != Failure.Kind.JOB and (leader := _leader(failure, origin)):
        return leader
    own_job = failure.kind == Failure.Kind.JOB and origin.job and int(origin.job.id) == failure.subject
    if origin.job and (own_job or origin.cause in ("job_failure", "stale") or not origin.dataset):
        return _job_key(int(origin.job.id), _target(origin))
    if not origin.dataset:
        return make_id("untraced", failure.subject)
    return make_id("check" if origin.cause == "check_change" else "dataset", int(origin.dataset.id))


def _with_current_dataset(origin: Candidate) -> Candidate:
    """A missed SLA is never traced again, so the dataset that it names may have been given another id since."""
    if not origin.dataset or not (found := find_dataset(origin.dataset.namespace, origin.dataset.name)):
        return origin
    return replace(origin, dataset=replace(origin.dataset, id=str(found.id)))


def _job_key(job_id: int, target: str) -> int:
    return make_id("job", job_id, target) if target else make_id("job", job_id)


def _target(origin: Candidate) -> str:
    """Where one job builds its table in several targets, this gives the one that the origin is in."""
    if not (origin.job and origin.dataset):
        return ""
    runs = Run.objects.filter(job=int(origin.job.id), step="").order_by("-at", "-id")
    has_targets = runs.values_list("target", flat=True).first()
    return schema_of(DatasetName(origin.dataset.namespace, origin.dataset.name)) if has_targets else ""


def _leader(failure: Failure, origin: Candidate) -> int | None:
    """Finds the key of the failed job that this failure blames or, for a missed SLA, of the checks that block it."""
    sought = []
    if origin.job and origin.cause == "job_failure":
        sought.append(Q(kind=Failure.Kind.JOB, subject=int(origin.job.id), partition__in=["", _target(origin)]))
    if origin.dataset and failure.kind == Failure.Kind.SLA and origin.cause not in ("job_failure", "stale"):
        sought.append(Q(kind__in=[Failure.Kind.CHECK, Failure.Kind.CHECK_ERROR], dataset=int(origin.dataset.id)))
    if not sought:
        return None
    current = Failure.objects.filter(
        Q(ended_at=None) | Q(ended_at__gte=origin.bad_at or failure.started_at),
        started_at__lte=failure.ended_at or LATEST,
        key__isnull=False,
        retracted=False,
    )
    for condition in sought:
        if leader := current.filter(condition).order_by(SEVERITY_RANK.desc(), "-started_at", "id").first():
            return leader.key
    return None


def _with_origins(rows: QuerySet[Failure]) -> dict[int, Failure]:
    """Reads only the best candidate of each trace, so these must not be saved."""
    found: dict[int, Failure] = {}
    for failure in rows.defer("answer").annotate(best=F("answer__candidates__0")):
        failure.answer = {"candidates": [failure.best] if failure.best else []}
        found[failure.id] = failure
    return found


def _member(failure: Failure) -> TracedFailure:
    origin = failure.origin
    bad_at: datetime = (origin and origin.bad_at) or failure.started_at
    return TracedFailure(
        id=failure.id,
        subject=failure.subject,
        is_miss=failure.kind == Failure.Kind.SLA,
        started_at=failure.started_at,
        ended_at=failure.ended_at or LATEST,
        cause=origin.cause if origin else "",
        column=origin.column if origin else None,
        good_at=origin.good_at if origin else None,
        maybe_bad_at=(origin and origin.maybe_bad_at) or bad_at,
        bad_at=bad_at,
        by_job=failure.kind == Failure.Kind.JOB or not origin or origin.cause in ("job_failure", "stale"),
    )
