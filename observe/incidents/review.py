"""Traces the failures that are due, and gathers them into incidents."""

import logging
from collections import defaultdict
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import F, Q, QuerySet

from lineage.core.pairs import grouped_sets
from lineage.events.values import EARLIEST, LATEST
from lineage.store import refresh_queue
from lineage.store.bulk import delete, insert, lock, select_ids, select_links, update
from lineage.store.counts import work_mark
from lineage.store.shares import Share
from lineage.store.work import isolate
from observe.incidents.assignment import assign_incidents
from observe.incidents.backlog import REVIEWS
from observe.incidents.edits import join_by_edit, mark_edits
from observe.incidents.failures import LOCK
from observe.incidents.followers import agree
from observe.incidents.grouping import FLAP_WINDOW, TracedFailure, group
from observe.incidents.keys import key_of, requeue_followers
from observe.incidents.models import Failure, TraceDependency
from observe.incidents.traces import questions_of
from observe.incidents.verifications import ask_for_new, findings_of
from observe.quality.check_labels import labels_at
from observe.tracing.answer import Trace
from observe.tracing.history import History, job_refs
from observe.tracing.state import HORIZON
from observe.tracing.trace import answer, load_together

BATCH, LARGEST_BATCH = 150, 2000
SETTLED = {"due": False, "retrace": False, "live_at": None}

logger = logging.getLogger(__name__)
_newest_taken = EARLIEST


class Traced(NamedTuple):
    trace: Trace
    consulted: set[int]  # An event about one of these datasets or jobs can change the trace.
    until: datetime  # An event from after this time cannot.


def review(live_only: bool, share: Share) -> bool:
    """Traces and groups one batch of failures, those of live events first. Returns whether there was any."""
    if not REVIEWS.waiting():
        return False
    # A failure waits for the refresh of tables that changed before or with it, since each would cause a new trace.
    unrefreshed = refresh_queue.oldest_live_at() or LATEST
    ready = Q(live_at__lt=unrefreshed) | (Q() if live_only else Q(live_at=None))
    waiting = share.of(REVIEWS.rows().filter(ready)).order_by(F("live_at").asc(nulls_last=True), "started_at", "id")
    due = list(waiting.values_list("id", flat=True)[:BATCH])
    if len(due) == BATCH:
        # Each batch derives its incidents again from all their failures. So batches grow with the number of failures,
        # which keeps the work of a burst behind one table in proportion to its size.
        traced = Failure.objects.filter(Q(ended_at=None) | Q(due=True), retrace=False).count()
        due = list(waiting.values_list("id", flat=True)[: min(max(BATCH, traced // 2), LARGEST_BATCH)])
    REVIEWS.run(due, _review)
    return bool(due)


def review_newest(count: int) -> bool:
    """Reviews the newest live failures, if they are newer than any that this process has reviewed in this way."""
    global _newest_taken
    later = REVIEWS.rows().filter(live_at__gt=_newest_taken).order_by("-live_at", "id")
    newest = dict(later.values_list("id", "live_at")[:count])
    _newest_taken = max(filter(None, newest.values()), default=_newest_taken)
    REVIEWS.run(newest, _review)
    return bool(newest)


def in_a_burst() -> bool:
    return REVIEWS.waiting("live_at IS NOT NULL", beyond=BATCH)


def _review(ids: list[int]) -> None:
    due = list(Failure.objects.filter(id__in=ids, due=True).order_by("started_at", "id"))
    # Tracing only reads, so it holds no lock. A failure that changes meanwhile stays due.
    renewable = [failure for failure in due if not failure.keeps_trace]
    mark = work_mark()
    traces = _traces([failure for failure in renewable if failure.retrace and not failure.retracted])
    labels = _labels(renewable)
    with transaction.atomic():
        lock([LOCK])
        revisions = {failure.id: failure.revision for failure in due}
        current = list(Failure.objects.filter(id__in=revisions, due=True))
        ready = [one for one in current if one.id in traces or not one.retrace or one.retracted or one.keeps_trace]
        changed, new = {one.id for one in ready if one.revision != revisions[one.id]}, _new_dependencies(traces)
        rows, traced = [], []
        for failure in ready:
            failure.label = labels.get(failure.id) or failure.label
            if failure.id in traces and not failure.keeps_trace:  # A prune may have begun during the trace.
                trace, consulted, until = traces[failure.id]
                failure.answer = msgspec.to_builtins(trace)
                traced.append(failure.id)
                rows += [{"failure_id": failure.id, "dataset_id": key, "until": until} for key in consulted]
        delete(TraceDependency, "failure_id", traced)
        insert(TraceDependency, rows)
        ask_for_new(failure for failure in ready if failure.live_at)
        settle(ready)
        # No other worker knows of the new dependencies before the commit. So a refresh that is under way is asked for
        # again, and one that has ended since the trace began leads to a new trace.
        refresh_queue.repeat(set().union(*new.values()))
        changed |= new.keys() if new and work_mark() != mark else set()
        for failure in (one for one in ready if one.id in changed):
            Failure.objects.filter(id=failure.id).update(due=True, retrace=True, live_at=failure.live_at)


def _new_dependencies(traces: dict[int, Traced]) -> dict[int, set[int]]:
    """Lists, by failure, the datasets and jobs that its trace read and that its stored trace had not."""
    known = grouped_sets(select_links(TraceDependency, "dataset_id", "failure_id", traces))
    return {key: new for key, traced in traces.items() if (new := traced.consulted - known[key])}


def _labels(failures: list[Failure]) -> dict[int, str]:
    """Gives the label of each failure of a check or a job."""
    kinds = (Failure.Kind.CHECK, Failure.Kind.CHECK_ERROR)
    checks = labels_at({(one.subject, one.last_at) for one in failures if one.kind in kinds})
    jobs = job_refs({one.subject for one in failures if one.kind == Failure.Kind.JOB})
    return {
        one.id: jobs[one.subject].label if one.subject in jobs else checks.get((one.subject, one.last_at), "")
        for one in failures
    }


def _traces(failures: list[Failure]) -> dict[int, Traced]:
    traces: dict[int, Traced] = {}

    def trace_together(some: list[Failure]) -> None:
        history = History()
        questions = questions_of(some, history)
        if len(some) > 1:
            load_together(questions.values(), history)
        findings = findings_of(questions)
        cutoffs = {key: question.cutoff if question else LATEST for key, question in questions.items()}
        # Failures with no findings and no cutoff come first, while the conclusions that they share are still there.
        for failure in sorted(some, key=lambda one: (bool(findings.get(one.id)), LATEST - cutoffs[one.id])):
            history.use_findings(findings.get(failure.id, ()))
            until = min(failure.traced_at + HORIZON, cutoffs[failure.id])
            traces[failure.id] = Traced(*answer(questions[failure.id], history), until)

    def leave_untraced(failure: Failure, error: Exception) -> None:
        """The failure still gets an incident and an alert, which matter more than its origin."""
        logger.error("The failure of %s could not be traced", failure.name, exc_info=error)
        traces[failure.id] = Traced(Trace(failure.traced_at), set(), failure.traced_at)

    isolate(failures, trace_together, leave_untraced)
    return traces


def settle(failures: list[Failure]) -> None:
    """Brings incidents into line with failures whose traces are current. The caller holds the lock."""
    if not failures:
        return
    keys = {failure.key for failure in failures}
    live = {failure.id for failure in failures if failure.live_at}
    followed = agree(failures)
    mark_edits([failure for failure in failures if not failure.keeps_trace])
    # Jobs come first, then checks and anomalies, and then missed SLAs. Each can take its key from an earlier one.
    moved = []
    for _, group_of_rank in groupby(sorted(failures, key=_precedence), _precedence):
        of_rank = {failure: failure.key for failure in group_of_rank}
        rows = []
        for failure, old in of_rank.items():
            failure.key = followed.get(failure.id) or key_of(failure)
            rows.append({name: getattr(failure, name) for name in ("id", "answer", "key", "edit", "label")} | SETTLED)
            keys.add(failure.key)
            moved += [(failure, old)] if old != failure.key and failure.kind != Failure.Kind.SLA else []
        update(Failure, rows)
    requeue_followers(moved, {failure.id for failure in failures})

    # A weekly check can fail long after the fault, and after other checks that found it have recovered.
    since = min(min(failure.started_at, _member(failure).maybe_bad_at) for failure in failures) - FLAP_WINDOW
    related = Q(key__in=keys - {None}) | Q(edit__in={failure.edit for failure in failures} - {None})
    near = Failure.objects.filter(Q(ended_at=None) | Q(ended_at__gte=since), related)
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
    assign_incidents(join_by_edit(groups), retracted, {failure.id for failure in failures}, live)


def _precedence(failure: Failure) -> tuple[bool, bool]:
    return failure.kind != Failure.Kind.JOB, failure.kind == Failure.Kind.SLA


def _with_origins(rows: QuerySet[Failure]) -> dict[int, Failure]:
    """Reads failures with only the best candidate of each trace. They must therefore never be saved."""
    found: dict[int, Failure] = {}
    for failure in rows.defer("answer").annotate(best=F("answer__candidates__0"), led=F("answer__follows")):
        failure.answer = {
            "candidates": [failure.best] if failure.best else [],
            "follows": failure.led and str(failure.led),
        }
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
        follows=failure.kind == Failure.Kind.ANOMALY and bool((failure.answer or {}).get("follows")),
    )
