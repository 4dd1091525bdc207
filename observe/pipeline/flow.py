"""The one way through: event log → facts → current state → trace → incident → outbox.

Each step takes a batch from a queue in the database, and commits its work together with the next step's queue.
Any number of workers may run `process` at once, and any of them may die at any point.
"""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from django.db import OperationalError, transaction

from lineage.events.event import ParsedEvent
from lineage.fold import queue
from lineage.fold.fold import read_batch, store_batch
from lineage.fold.merging import misplaced, regroup
from lineage.fold.refresh import refresh_datasets, refresh_jobs
from lineage.store import event_queue, refresh_queue
from lineage.store.bulk import delete, lock, taking_turns
from lineage.store.counts import REBUILD, rebuilding
from lineage.store.models import Event, LogCount, RefreshRequest
from observe.incidents import failures
from observe.incidents.backlog import pending
from observe.incidents.impact import refresh_impacts
from observe.incidents.review import review
from observe.quality.fold import ResultBatch
from observe.quality.refresh import refresh_checks
from observe.slas import dependencies as sla_dependencies

REFRESH_BATCH = 500

logger = logging.getLogger(__name__)


def process() -> bool:
    """One round. Returns whether it found any work."""
    found = _persist(lambda: queue.fold_next(fold))
    if event_queue.waiting(Event.State.REPLAY):  # half a history would close incidents that are still open
        return found
    found |= _persist(_refresh_next)
    # The failures of an import or a rebuild are traced once all its tables are up to date, and so only once.
    loading = refresh_queue.loading()
    if rebuilding() and (loading or not _persist(_finish_rebuild)):
        return found
    found |= _persist(lambda: review(live_only=loading))
    return _persist(refresh_impacts) or found


def fold(events: dict[UUID, ParsedEvent], live_at: datetime | None, held_until: datetime | None = None) -> None:
    folded = read_batch(events)
    results = ResultBatch(folded)
    store_batch(folded, live_at, held_until)
    results.store(live_at)


def refresh(claimed: list[RefreshRequest]) -> None:
    changed = {request.id: request for request in claimed}
    delete(RefreshRequest, "id", changed)  # first, so that whatever marks them again below is kept
    refresh_datasets(changed)
    refresh_jobs(changed)
    troubled = [series for histories in refresh_checks(changed) for series in failures.troubled_checks(histories)]
    failures.track(troubled + failures.troubled_jobs(changed))
    failures.note_news(changed)
    sla_dependencies.note_changes(claimed)


def _refresh_next() -> bool:
    promoted = refresh_queue.promote_deferred(REFRESH_BATCH * 10)
    if not RefreshRequest.objects.exists():
        return promoted
    with transaction.atomic():
        claimed = refresh_queue.claim(REFRESH_BATCH)
        ids = [request.id for request in claimed]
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


@transaction.atomic
def _finish_rebuild() -> bool:
    lock([failures.LOCK])  # which the start of a rebuild holds too
    if event_queue.waiting(Event.State.REPLAY) or refresh_queue.loading():
        return False
    failures.withdraw_orphans()
    LogCount.objects.filter(id=REBUILD).delete()
    return True
