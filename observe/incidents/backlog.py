"""How far checks and incidents lag behind the event log."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Min

from lineage.ingest import log
from lineage.store import event_queue, refresh_queue
from lineage.store.counts import counts, is_partial, left_to_rebuild
from lineage.store.models import Event, SetAside
from lineage.store.work import Queue
from observe.incidents.models import Failure, Incident

REVIEWS = Queue("review", Failure, "Finding the incident of", where="due")
IMPACTS = Queue("impact", Incident, "Working out the impact of", where="impact_stale")


def caught_up(moment: datetime) -> bool:
    """Tells whether every live event that was accepted before this time shows in checks and incidents."""
    # The queues are looked at in the order that work moves, so that none slips between two queries.
    return folded(moment) and not (
        refresh_queue.waiting(moment)
        or REVIEWS.waiting("live_at <= %s", moment)
        or IMPACTS.waiting("impact_live_at <= %s", moment)
    )


def folded(moment: datetime) -> bool:
    """Tells whether every live event that was accepted before this time shows in a whole graph."""
    return not (is_partial() or event_queue.live_waiting(moment))


def pending() -> int:
    """Counts the events that are not yet folded. If all are folded but later steps still have work, it returns 1."""
    return _pending(counts()[1])


def _pending(unfolded: int) -> int:
    return unfolded + left_to_rebuild() or int(refresh_queue.waiting() or REVIEWS.waiting() or IMPACTS.waiting())


def backlog_position() -> str:
    """Describes how far the work has come, as a text that changes with every batch. It is empty if no work waits."""
    if not pending():
        return ""
    # The oldest live work marks the position. That also reveals one stuck worker among several that go on.
    failure = REVIEWS.rows().aggregate(at=Min("live_at"))["at"]
    oldest = min(filter(None, (event_queue.oldest_live_at(), refresh_queue.oldest_live_at(), failure)), default=None)
    if oldest and not is_partial():
        return f"{oldest} {_remaining(oldest)}"
    events, waiting, _, _ = counts()
    queued = [queue.rows().count() for queue in (refresh_queue.REFRESHES, REVIEWS, IMPACTS)]
    return f"{events - waiting} {queued} {left_to_rebuild()}"


def _remaining(live_at: datetime) -> list[int]:
    """Counts the work that arrived at this time, because one large post can take several batches."""
    events = event_queue.queued(Event.State.LIVE).filter(received_at=live_at).count()
    return [events, *(queue.rows().filter(live_at=live_at).count() for queue in (refresh_queue.REFRESHES, REVIEWS))]


class Backlog(NamedTuple):
    events: int
    pending: int
    rejected: int
    set_aside: int  # This counts events.
    set_aside_work: int  # This counts the subjects of every later step.
    oldest_at: datetime | None  # This is when the oldest live event that is still waiting was accepted.
    last_received_at: datetime | None


def measure_backlog() -> Backlog:
    events, waiting, set_aside, rejected = counts()
    oldest_at = min(filter(None, (event_queue.oldest_live_at(), refresh_queue.oldest_live_at())), default=None)
    work = SetAside.objects.count()
    return Backlog(events, _pending(waiting), rejected, set_aside, work, oldest_at, log.last_received_at())
