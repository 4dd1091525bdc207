"""The one way through: event log → facts → current state → trace → incident → outbox.

Each step takes a batch from a queue in the database, and commits its work together with the next step's queue.
Any number of workers may run `process` at once, and any of them may die at any point.
"""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db import OperationalError, transaction

from lineage import marks
from lineage.events.event import ParsedEvent
from lineage.fold.fold import read_batch, store_batch
from lineage.ids import make_id
from lineage.ingest import log, queue
from lineage.merging import misplaced, regroup
from lineage.models import Event, Mark, Tally
from lineage.refresh import refresh_datasets, refresh_jobs
from lineage.storage import delete, lock, taking_turns
from observe.incidents import failures
from observe.incidents.impact import refresh_impacts
from observe.incidents.models import Failure, Incident
from observe.incidents.review import review
from observe.quality.fold import Results
from observe.quality.refresh import refresh_checks
from observe.slas import sweep

MARK_BATCH = 500
REBUILD = make_id("rebuild")  # a tally with this id is there for as long as a rebuild is under way

logger = logging.getLogger(__name__)


def process() -> bool:
    """One round. Returns whether it found any work."""
    found = _persist(lambda: queue.fold_next(fold))
    if queue.waiting(Event.State.REPLAY):  # half a history would close incidents that are still open
        return found
    found |= _persist(_refresh_next)
    # The failures of an import or a rebuild are traced once all its tables are up to date, and so only once.
    loading = marks.loading()
    if rebuilding() and (loading or not _persist(_finish_rebuild)):
        return found
    found |= _persist(lambda: review(live_only=loading))
    return _persist(refresh_impacts) or found


def fold(events: dict[UUID, ParsedEvent], live_at: datetime | None, held_until: datetime | None = None) -> None:
    folded = read_batch(events)
    results = Results(folded)
    store_batch(folded, live_at, held_until)
    results.store(live_at)


def refresh(claimed: list[Mark]) -> None:
    changed = {mark.id: mark for mark in claimed}
    delete(Mark, "id", changed)  # first, so that whatever marks them again below is kept
    refresh_datasets(changed)
    refresh_jobs(changed)
    troubled = [series for histories in refresh_checks(changed) for series in failures.troubled_checks(histories)]
    failures.track(troubled + failures.troubled_jobs(changed))
    failures.note_news(changed)
    sweep.touch(claimed)


def _refresh_next() -> bool:
    promoted = marks.promote_late(MARK_BATCH * 10)
    if not Mark.objects.exists():
        return promoted
    with transaction.atomic():
        claimed = marks.claim(MARK_BATCH)
        ids = [mark.id for mark in claimed]
        if not misplaced(ids):
            refresh(claimed)
            return promoted or bool(claimed)
    regroup(ids)  # a symlink has arrived. Merging takes marks of its own, so these were let go first
    return True


def _persist(step: Callable[[], bool]) -> bool:
    """Locks are taken in one order. Should a rare path still deadlock, PostgreSQL picks a batch to go again."""
    try:
        with taking_turns():
            return step()
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", None) != "40P01":
            raise
        logger.warning("A batch gave way to another worker, and will be tried again")
        return True


def drain() -> None:
    """Returns once nothing is waiting, whoever does the work."""
    while True:
        if process():
            continue
        if not pending():
            return
        time.sleep(0.05)


def rebuilding() -> bool:
    return Tally.objects.filter(id=REBUILD).exists()


@transaction.atomic
def _finish_rebuild() -> bool:
    lock([failures.LOCK])  # which the start of a rebuild holds too
    if queue.waiting(Event.State.REPLAY) or marks.loading():
        return False
    failures.withdraw_orphans()
    Tally.objects.filter(id=REBUILD).delete()
    return True


def caught_up(moment: datetime) -> bool:
    """Whether every live event that was accepted before this time shows in checks and incidents."""
    # In the order that work moves, so that none slips between two of these looks.
    return not (
        rebuilding()
        or queue.queued(Event.State.LIVE).filter(received_at__lte=moment).exists()
        or marks.waiting(moment)
        or Failure.objects.filter(due=True, live_at__lte=moment).exists()
        or Incident.objects.filter(impact_stale=True, impact_live_at__lte=moment).exists()
    )


def pending() -> int:
    """Events not yet folded; or 1 where all are, and what follows from them is still being derived."""
    return log.counts()[1] or _deriving()


def _deriving() -> int:
    return int(
        rebuilding()
        or marks.waiting()
        or Failure.objects.filter(due=True).exists()
        or Incident.objects.filter(impact_stale=True).exists()
    )


class Backlog(NamedTuple):
    events: int
    pending: int
    rejected: int
    set_aside: int
    oldest_at: datetime | None  # when the oldest live event that is still waiting was accepted
    last_received_at: datetime | None


def backlog() -> Backlog:
    events, waiting, set_aside, rejected = log.counts()
    oldest = queue.queued(Event.State.LIVE).order_by("id").values_list("received_at", flat=True).first()
    marked = Mark.objects.filter(live_at__isnull=False).order_by("live_at").values_list("live_at", flat=True).first()
    oldest_at = min(filter(None, (oldest, marked)), default=None)
    return Backlog(events, waiting or _deriving(), rejected, set_aside, oldest_at, log.last_received_at())
