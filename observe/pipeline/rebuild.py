"""Derives everything again from the event log, on request or after an upgrade. A rebuild sends no alerts.

It works in place, in small steps between the batches of live work, and any worker can take the next step. Where a prune
has deleted events, the history before its cutoff cannot be derived again, so it is kept as it is.
"""

from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import Max, Min, Q

from lineage.events.values import EARLIEST
from lineage.fold import queue
from lineage.fold.merging import hold_folds
from lineage.store import drafts, event_queue, refresh_queue
from lineage.store.bulk import lock, save
from lineage.store.counts import REBUILD, counts, is_partial, rebuilding, set_partial, set_unscrubbed
from lineage.store.models import Dataset, Event, Job, LogCount, RefreshRequest, SetAside
from lineage.store.turns import taking_turns
from lineage.store.work import unlocked
from observe.incidents.failures import LOCK, withdraw_orphans
from observe.incidents.models import STALE_IMPACT, Failure, Incident
from observe.monitors.models import Anomaly
from observe.pipeline.models import HistoryState
from observe.pipeline.refolding import adopt_drafts, begin_drafts, end_drafts, refold
from observe.pipeline.renumbering import renumber
from observe.pipeline.scrubbing.history import scrub_history
from observe.pipeline.scrubbing.scrub import finish_scrub, scrub_events, scrub_secrets
from observe.quality.fold import infer_all_results

# Raise this in a release that derives anything else from the same events. Older databases then rebuild by themselves.
DERIVATION_VERSION = 6

Stage = HistoryState.Stage
EVENTS_A_REFRESH = 20_000  # One step refreshes the datasets and jobs of about this many events.
MOST_SUBJECTS = 500
LAST_ID = 2**63 - 1
# Each stage has this part of the progress that is shown.
SPANS = {Stage.SCRUB: (0.0, 0.1), Stage.FOLD: (0.1, 0.8), Stage.REFRESH: (0.8, 1.0)}


class Progress(NamedTuple):
    doing: str
    percent: int


def is_up_to_date() -> bool:
    return HistoryState.objects.filter(derivation_version__gte=DERIVATION_VERSION).exists()


def rebuild_if_outdated() -> bool:
    """Begins a rebuild if an earlier release derived the history. The caller holds the migration lock."""
    outdated = _state().derivation_version < DERIVATION_VERSION
    if outdated:
        with transaction.atomic():
            begin_rebuild()
            if renumber():
                set_partial(True)
    return outdated


@transaction.atomic
def record_prune(cutoff: datetime) -> None:
    """Stores the cutoff. Once this returns, no refresh relies on the history from before the cutoff."""
    _hold_refreshes()
    HistoryState.objects.filter(id=_state().id).exclude(pruned_before__gte=cutoff).update(pruned_before=cutoff)


def complete_since() -> datetime:
    """Returns the start of the first day from which no event has been pruned, or `EARLIEST` if none ever was."""
    cutoff = HistoryState.objects.values_list("pruned_before", flat=True).first()
    return first_whole_day(cutoff) if cutoff else EARLIEST


def first_whole_day(cutoff: datetime) -> datetime:
    midnight = datetime.combine(cutoff.date(), time(), UTC)
    return midnight if midnight == cutoff else midnight + timedelta(days=1)


@transaction.atomic
def begin_rebuild() -> None:
    """Starts a rebuild, or starts the one that is under way afresh. It takes the same time however long the history.

    The new version is stored in the same transaction, so a process that is killed has either done both or neither.
    """
    state = HistoryState.objects.select_for_update().get(id=_state().id)
    if rebuilding() and not state.stage:  # An earlier release emptied the derived tables, and did not finish.
        set_partial(True)
    SetAside.objects.all().delete()
    if state.derivation_version == 0 or state.stage == Stage.SCRUB:
        end_drafts()
        scrub_secrets(Event.objects.filter(state__gt=Event.State.FOLDED))  # These are folded before their turn.
        state.stage, state.position = Stage.SCRUB, 0
        state.last_ids = {"Event": Event.objects.aggregate(last=Max("id"))["last"] or 0}
    else:
        _begin_folding(state)
    state.derivation_version = DERIVATION_VERSION
    _store(state)


def scrubbing() -> bool:
    """Tells whether stored events, or their copies, can still hold secrets that this release redacts."""
    return HistoryState.objects.filter(stage=Stage.SCRUB).exists()


def finish_scrubbing() -> None:
    while scrubbing():
        with taking_turns():
            _step(Stage.SCRUB, _scrub_next, wait=True)


def progress() -> Progress | None:
    state = HistoryState.objects.exclude(stage="").first()
    return Progress(Stage(state.stage).label, min(int(100 * _share_done(state)), 99)) if state else None


def advance() -> bool:
    """Takes the next step of the rebuild, if there is one and no other worker is taking it. Returns whether it did."""
    if not (state := HistoryState.objects.exclude(stage="").first()):
        return False
    if is_partial():
        if event_queue.waiting(Event.State.REPLAY) or refresh_queue.loading():
            return False
        set_partial(False)
    if state.stage == Stage.SCRUB:
        return _step(Stage.SCRUB, _scrub_next)
    if state.stage == Stage.REFRESH:
        return not refresh_queue.whole_waiting() and _step(Stage.REFRESH, _refresh_next)
    ahead = queue.read_ahead(_left(state))
    return _step(Stage.FOLD, lambda current: _fold_next(current, ahead))


@transaction.atomic
def _step(stage: str, work: Callable[[HistoryState], None], wait: bool = False) -> bool:
    rows = HistoryState.objects.filter(stage=stage)
    if state := (rows.select_for_update() if wait else unlocked(rows)).first():
        work(state)
        _store(state)
    return bool(state)


def _store(state: HistoryState) -> None:
    """Saves the state, with the count that tells other packages of the rebuild."""
    state.save()
    set_unscrubbed(state.stage == Stage.SCRUB)
    if not state.stage:
        LogCount.objects.filter(id=REBUILD).delete()
        return
    save(LogCount, [{"id": REBUILD, "name": "rebuild", "count": int(counts()[0] * (1 - _share_done(state)))}])


def _share_done(state: HistoryState) -> float:
    if state.stage == Stage.REFRESH:
        first, last = 0, LAST_ID  # The ids of datasets and jobs are hashes, and so are spread evenly.
    else:
        first, last = Event.objects.aggregate(first=Min("id"))["first"] or 0, state.last_ids["Event"]
    start, end = SPANS[Stage(state.stage)]
    return start + (end - start) * max(state.position - first, 0) / max(last - first, 1)


def _scrub_next(state: HistoryState) -> None:
    if position := scrub_events(state.position, state.last_ids["Event"]):
        state.position = position
    elif not scrub_history(state.last_ids):
        finish_scrub()
        _begin_folding(state)


def _begin_folding(state: HistoryState) -> None:
    state.stage, state.position, state.last_ids = Stage.FOLD, 0, begin_drafts()


def _left(state: HistoryState) -> queue.Events:
    return Event.objects.filter(id__gt=state.position, id__lte=state.last_ids["Event"])


def _fold_next(state: HistoryState, ahead: queue.Read) -> None:
    # An event that was waiting when the drafts began is folded once, by the ordinary queue.
    stored = _left(state).exclude(state__in=[Event.State.LIVE, Event.State.REPLAY])
    stored = stored.extra(where=[f"NOT {drafts.is_noted(Event, 'digest')}"])
    if position := queue.fold_again(stored, ahead, lambda events, _: refold(events, state.last_ids)):
        state.position = position
        return
    hold_folds()
    _hold_refreshes()
    if adopt_drafts(state.last_ids, complete_since()):
        set_partial(True)
    state.stage, state.position = Stage.REFRESH, -1


def _refresh_next(state: HistoryState) -> None:
    """Asks for a whole refresh of a few datasets and jobs at a time, so that a live event never waits behind many."""
    everything = Dataset.objects.count() + Job.objects.count()
    count = min(EVENTS_A_REFRESH * everything // max(counts()[0], 1) + 1, MOST_SUBJECTS)
    later = (model.objects.filter(id__gt=state.position).order_by("id") for model in (Dataset, Job))
    if ids := sorted(key for rows in later for key in rows.values_list("id", flat=True)[:count])[:count]:
        refresh_queue.request_whole_refresh(ids)
        infer_all_results(ids)
        state.position = ids[-1]
    else:
        _finish()
        state.stage, state.position, state.last_ids = "", 0, {}


def _finish() -> None:
    lock([LOCK])
    if not refresh_queue.REFRESHES.set_aside().exists():  # A table that could not be refreshed would look as if gone.
        gone = Anomaly.objects.exclude(subject__in=Dataset.objects.values("id"))
        gone.exclude(subject__in=Job.objects.values("id")).delete()
        withdraw_orphans()
    # A prune keeps no evidence of old resolved incidents. Without it, a new trace would be worse than the stored one.
    traceable = Q() if complete_since() == EARLIEST else Q(incident__state=Incident.State.OPEN)
    Failure.objects.filter(traceable).exclude(kind=Failure.Kind.SLA).update(due=True, retrace=True)
    Incident.objects.filter(Q(state=Incident.State.OPEN) | Q(stated_origin__isnull=False)).update(**STALE_IMPACT)


def _hold_refreshes() -> None:
    """Waits for the refreshes in flight and keeps new ones out, by locking a table to which they all write."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {RefreshRequest._meta.db_table} IN EXCLUSIVE MODE")


def _state() -> HistoryState:
    """Gives the one row. A database that lacks it is new, and so holds nothing that an earlier release derived."""
    return HistoryState.objects.get_or_create(id=1, defaults={"derivation_version": DERIVATION_VERSION})[0]
