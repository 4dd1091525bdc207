"""Judges one SLA up to a moment, and stores what changed."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from lineage.store.counts import is_partial
from observe.common.wording import stamp
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import leave_notice
from observe.slas.dependencies import set_dependencies, subjects
from observe.slas.judging import history, rules, storage
from observe.slas.judging.evaluation import earliest_affected, evaluate, evaluation_start
from observe.slas.judging.rules import Evaluation
from observe.slas.judging.storage import MissChanges, span_of
from observe.slas.models import Miss, PendingChange, Sla

State, Kind = Sla.State, Sla.Kind
CORRECTABLE = timedelta(days=14)  # A late event can correct the verdicts of this long ago.
DOWNTIME = timedelta(minutes=2)  # If a judgement is this overdue, the server must have been down.
REJUDGE_EVERY = timedelta(hours=1)  # An SLA is judged this often without a change, so that each day gets a period.


def judge(sla: Sla, until: datetime, pending: Sequence[PendingChange] = ()) -> None:
    until, start = max(until, sla.judged_until), _start(sla, pending)
    evaluation = evaluate(sla, start, until)
    misses = storage.plan_misses(sla, evaluation, start, until)
    dependencies = subjects(sla) | _related(sla)
    imported = bool(pending) and not any(change.live for change in pending)
    # The work above only reads, so it holds up no writer. If two workers judged this SLA at once, only the first
    # to raise its revision stores a result.
    with transaction.atomic():
        mine = Sla.objects.filter(id=sla.id, revision=sla.revision)
        if is_partial() or not mine.update(revision=F("revision") + 1):
            return
        PendingChange.objects.filter(id__in=[change.id for change in pending]).delete()
        set_dependencies(sla, dependencies, upstream=False)
        storage.store_misses(sla, misses, imported)
        if sla.kind in (Kind.DEADLINE, Kind.DURATION):
            recent = storage.store_periods(sla, [each for each in evaluation.scores if each.at >= start], start)
            for score in (each for each in evaluation.scores if each.at < start):
                storage.note_late_delivery(sla, score)
        else:
            stored = sla.misses.filter(Q(ended_at=None) | Q(ended_at__gt=start - timedelta(days=2)), kind=sla.kind)
            scores = rules.days(ZoneInfo(sla.zone), evaluation.judged, list(map(span_of, stored)), start, until)
            recent = storage.store_periods(sla, scores, None)
        if missed := _missed_during_downtime(sla, evaluation, misses):
            leave_notice(Notice.Topic.DOWNTIME, sla.id, str(missed))
        state, reason = _current_state(sla, evaluation, misses.current)
        Sla.objects.filter(id=sla.id).update(
            state=state,
            reason=reason,
            recent=recent,
            judged_until=until,
            deadline=evaluation.deadline,
            due_at=min(evaluation.changes_at, until + REJUDGE_EVERY),
            forecast_at=until if evaluation.awaited else None,
            **({} if evaluation.awaited else {"outlook": None}),
        )


def _start(sla: Sla, pending: Sequence[PendingChange]) -> datetime:
    """Returns the time from which to judge: where the last judgement ended, or earlier after a late event."""
    start, oldest = sla.judged_until, _correctable_from(sla)
    if changes := [change.since for change in pending if change.since]:
        if sla.kind in (Kind.FRESHNESS, Kind.DURATION):
            # Whether an event ends a miss depends on the writes or runs since the miss began.
            changes += sla.misses.filter(ended_at=None).values_list("started_at", flat=True)
        start = max(oldest, earliest_affected(sla, max(oldest, min(start, *changes))))
    return evaluation_start(sla, start)


def _correctable_from(sla: Sla) -> datetime:
    """Returns the earliest time whose verdicts can change. A verdict is final once its events may be pruned."""
    oldest = sla.judged_until - CORRECTABLE
    retained = settings.RETENTION_DAYS and timezone.now() - timedelta(days=min(settings.RETENTION_DAYS, 1000))
    if not (kept := max(filter(None, [retained, sla.pruned_before]), default=None)):
        return oldest
    if sla.kind == Kind.DEADLINE:
        slots = sla.schedule.slots(max(oldest, kept + (sla.window or timedelta())))
        whole = next(slot.deadline for slot in slots if slot.opens >= kept)
    else:
        whole = kept + (sla.limit or sla.window or timedelta())
    return min(sla.judged_until, max(oldest, whole))


def _related(sla: Sla) -> set[int]:
    """Returns the other ids whose changes can alter the verdict: a job's outputs, or the jobs that write a table."""
    if sla.on == Sla.On.JOB and sla.subject:
        return set(history.outputs(sla.subject))
    return set(history.jobs(sla)) if sla.kind == Kind.DURATION else set()


def _missed_during_downtime(sla: Sla, evaluation: Evaluation, misses: MissChanges) -> int:
    """Counts the misses that happened while the server was down."""
    resumed = timezone.now() - DOWNTIME
    if not sla.due_at or sla.due_at > resumed:
        return 0
    if sla.kind in (Kind.DEADLINE, Kind.DURATION):
        times = [score.at for score in evaluation.scores if not score.met]
    else:
        times = [miss.started_at for miss in misses.new]
    return sum(at > sla.judged_until for at in times) if any(sla.judged_until < at < resumed for at in times) else 0


def _current_state(sla: Sla, evaluation: Evaluation, miss: Miss | None) -> tuple[str, str]:
    if miss:
        return State.MISSED, miss.reason
    if sla.state == State.AT_RISK and evaluation.deadline == sla.deadline:
        return State.AT_RISK, sla.reason  # Only the next forecast can end the risk.
    return untroubled_state(sla, evaluation)


def untroubled_state(sla: Sla, evaluation: Evaluation) -> tuple[str, str]:
    """Returns the state and the reason of an SLA that is neither missed nor at risk."""
    due = stamp(evaluation.deadline) if evaluation.deadline else "further notice"
    last = evaluation.scores[-1].delivered_at if evaluation.scores else None
    delivered = f"Delivered {'' if evaluation.met else 'late, on '}{stamp(last)}. " if last else ""
    if sla.kind == Kind.DEADLINE:
        reason = f"{delivered}The next delivery is due by {due}."
    elif sla.kind == Kind.FRESHNESS:
        reason = f"Fresh until {due}." if evaluation.met else f"No write has been seen yet. One is due by {due}."
    elif sla.kind == Kind.DURATION and evaluation.deadline:
        reason = f"A run is under way, and must end by {due}."
    elif evaluation.crashed:
        reason = "The last run failed, so it did not meet the SLA."
    elif sla.kind == Kind.DURATION:
        reason = "The last run ended in time." if evaluation.met else "No run has completed yet."
    elif evaluation.share is None:
        reason = "No check has given a verdict within the window."
    else:
        reason = f"{int(evaluation.share * 10) / 10:g}% of checks pass."
    return State.MET if evaluation.met else State.PENDING, reason
