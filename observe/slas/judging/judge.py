"""Judges one SLA up to a moment, and stores what changed."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from lineage.store.counts import rebuilding
from observe.common.wording import stamp
from observe.slas.dependencies import follow, subjects
from observe.slas.judging import history, rules, storage
from observe.slas.judging.evaluation import assess, beginning, reach
from observe.slas.judging.rules import Outcome
from observe.slas.judging.storage import Revision, span_of
from observe.slas.models import Miss, PendingChange, Sla
from observe.slas.notices import notice_downtime

State, Kind = Sla.State, Sla.Kind
CORRECTABLE = timedelta(days=14)
DOWNTIME = timedelta(minutes=2)
REJUDGE_EVERY = timedelta(hours=1)


def judge(sla: Sla, until: datetime, touches: Sequence[PendingChange] = ()) -> None:
    until, start = max(until, sla.judged_until), _start(sla, touches)
    outcome = assess(sla, start, until)
    revision = storage.revise(sla, outcome.gaps, start, until)
    interests = subjects(sla) | _related(sla)
    imported = bool(touches) and not any(touch.live for touch in touches)
    # All the above only read, so it held up no writer. The first worker to raise the revision stores its result.
    with transaction.atomic():
        mine = Sla.objects.filter(id=sla.id, revision=sla.revision)
        if rebuilding() or not mine.update(revision=F("revision") + 1):
            return
        PendingChange.objects.filter(id__in=[touch.id for touch in touches]).delete()
        follow(sla, interests, upstream=False)
        storage.store_misses(sla, revision, imported)
        if sla.kind in (Kind.DEADLINE, Kind.DURATION):
            recent = storage.store_periods(sla, outcome.scores, start)
        else:
            misses = sla.misses.filter(Q(ended_at=None) | Q(ended_at__gt=start - timedelta(days=2)))
            scores = rules.days(ZoneInfo(sla.zone), outcome.judged, list(map(span_of, misses)), start, until)
            recent = storage.store_periods(sla, scores, None)
        if missed := _missed_unseen(sla, outcome, revision):
            notice_downtime(sla.id, missed)
        state, reason = _standing(sla, outcome, revision.current)
        Sla.objects.filter(id=sla.id).update(
            state=state,
            reason=reason,
            recent=recent,
            judged_until=until,
            deadline=outcome.deadline,
            due_at=min(outcome.changes_at, until + REJUDGE_EVERY),
            forecast_at=until if outcome.wait else None,
            **({} if outcome.wait else {"outlook": None}),
        )


def _start(sla: Sla, touches: Sequence[PendingChange]) -> datetime:
    start, oldest = sla.judged_until, _correctable_from(sla)
    if changes := [touch.since for touch in touches if touch.since]:
        if sla.kind in (Kind.FRESHNESS, Kind.DURATION):
            # Whether news ends a miss depends on the writes or runs since that began.
            changes += sla.misses.filter(ended_at=None).values_list("started_at", flat=True)
        start = max(oldest, reach(sla, max(oldest, min(start, *changes))))
    return beginning(sla, start)


def _correctable_from(sla: Sla) -> datetime:
    """A verdict stands once retention may have removed any of the events behind it."""
    oldest = sla.judged_until - CORRECTABLE
    if not settings.RETENTION_DAYS:
        return oldest
    kept = timezone.now() - timedelta(days=min(settings.RETENTION_DAYS, 1000))
    if sla.kind == Kind.DEADLINE:
        slots = sla.schedule.slots(max(oldest, kept + (sla.window or timedelta())))
        whole = next(slot.deadline for slot in slots if slot.opens >= kept)
    else:
        whole = kept + (sla.limit or sla.window or timedelta())
    return min(sla.judged_until, max(oldest, whole))


def _related(sla: Sla) -> set[int]:
    """A job is judged by the checks on what it writes, and a table's runs are those of its writers."""
    if sla.on == Sla.On.JOB and sla.subject:
        return set(history.outputs(sla.subject))
    return set(history.jobs(sla)) if sla.kind == Kind.DURATION else set()


def _missed_unseen(sla: Sla, outcome: Outcome, revision: Revision) -> int:
    """How many misses fell in a time when nothing was watching the clock."""
    resumed = timezone.now() - DOWNTIME
    if not sla.due_at or sla.due_at > resumed:
        return 0
    if sla.kind in (Kind.DEADLINE, Kind.DURATION):
        times = [score.at for score in outcome.scores if not score.met]
    else:
        times = [miss.started_at for miss in revision.new]
    return sum(at > sla.judged_until for at in times) if any(sla.judged_until < at < resumed for at in times) else 0


def _standing(sla: Sla, outcome: Outcome, miss: Miss | None) -> tuple[str, str]:
    if miss:
        return State.MISSED, miss.reason
    if sla.state == State.AT_RISK and outcome.deadline == sla.deadline:
        return State.AT_RISK, sla.reason  # until the next forecast
    return calm(sla, outcome)


def calm(sla: Sla, outcome: Outcome) -> tuple[str, str]:
    """The state of an SLA that is neither missed nor at risk."""
    zone = ZoneInfo(sla.zone)
    due = stamp(outcome.deadline, zone) if outcome.deadline else "further notice"
    last = outcome.scores[-1].delivered_at if outcome.scores else None
    delivered = f"Delivered {'' if outcome.met else 'late, on '}{stamp(last, zone)}. " if last else ""
    if sla.kind == Kind.DEADLINE:
        reason = f"{delivered}The next delivery is due by {due}."
    elif sla.kind == Kind.FRESHNESS:
        reason = f"Fresh until {due}." if outcome.met else f"No write has been seen yet. One is due by {due}."
    elif sla.kind == Kind.DURATION and outcome.deadline:
        reason = f"A run is under way, and must end by {due}."
    elif sla.kind == Kind.DURATION:
        reason = "The last run ended in time." if outcome.met else "No run has ended yet."
    elif outcome.share is None:
        reason = "No check has given a verdict within the window."
    else:
        reason = f"{int(outcome.share * 10) / 10:g}% of checks pass."
    return State.MET if outcome.met else State.PENDING, reason
