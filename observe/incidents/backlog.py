"""How far checks and incidents lag behind the event log."""

from datetime import datetime
from typing import NamedTuple

from lineage.ingest import log
from lineage.store import event_queue, refresh_queue
from lineage.store.bulk import exists
from lineage.store.counts import counts, rebuilding
from observe.incidents.models import Failure, Incident


def caught_up(moment: datetime) -> bool:
    """Tells whether every live event that was accepted before this time shows in checks and incidents."""
    # The queues are looked at in the order that work moves, so that none slips between two queries.
    return folded(moment) and not (
        refresh_queue.waiting(moment)
        or exists(Failure, "due AND live_at <= %s", moment)
        or exists(Incident, "impact_stale AND impact_live_at <= %s", moment)
    )


def folded(moment: datetime) -> bool:
    """Tells whether every live event that was accepted before this time shows in a whole graph."""
    return not (rebuilding() or event_queue.live_waiting(moment))


def pending() -> int:
    """Counts the events that are not yet folded. It gives 1 where all are, but what follows is still being derived."""
    return counts()[1] or _deriving()


def _deriving() -> int:
    return int(rebuilding() or refresh_queue.waiting() or exists(Failure, "due") or exists(Incident, "impact_stale"))


class Backlog(NamedTuple):
    events: int
    pending: int
    rejected: int
    set_aside: int
    oldest_at: datetime | None  # This is when the oldest live event that is still waiting was accepted.
    last_received_at: datetime | None


def measure_backlog() -> Backlog:
    events, waiting, set_aside, rejected = counts()
    oldest_at = min(filter(None, (event_queue.oldest_live_at(), refresh_queue.oldest_live_at())), default=None)
    return Backlog(events, waiting or _deriving(), rejected, set_aside, oldest_at, log.last_received_at())
