"""The path that every event takes: event log → facts → checks and monitors → trace → incident → outbox.

Each step takes a batch from a queue in the database, and commits its work together with the next step's queue.
Any number of workers may run `process` at once, and any of them may die at any point.
"""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from django.db import OperationalError, transaction
from django.utils import timezone

from lineage.events.event import ParsedEvent
from lineage.events.values import EARLIEST
from lineage.fold import queue
from lineage.fold.fold import read_batch, store_batch
from lineage.fold.merging import misplaced, regroup
from lineage.fold.refresh import analyse_sql, refresh_datasets, refresh_jobs
from lineage.fold.reports import drop_second_accounts
from lineage.graph.catalog import Catalog
from lineage.store import drafts, event_queue, refresh_queue
from lineage.store.bulk import delete, lock, select_ids
from lineage.store.counts import rebuilding
from lineage.store.models import Event, RefreshRequest
from lineage.store.refresh_queue import REFRESHES
from lineage.store.shares import EVERYTHING, Share
from lineage.store.turns import taking_turns
from observe.alerts.environments import assign_incidents, release_withheld
from observe.catalog.exposures.refresh import refresh_exposures
from observe.checks.schedule import note_writes
from observe.incidents import failures
from observe.incidents.anomalies import track_anomalies
from observe.incidents.backlog import IMPACTS, pending
from observe.incidents.impact import stale_impacts, store_impacts, work_out_impacts
from observe.incidents.models import Incident
from observe.incidents.outbox.notices import review_holds
from observe.incidents.review import in_a_burst, review, review_newest
from observe.monitors import clock
from observe.monitors.columns.refresh import JudgedAhead, judge_ahead
from observe.monitors.refresh import refresh_monitors
from observe.pipeline.assigning import assign, follow_assignments
from observe.pipeline.rebuild import advance, complete_since, scrubbing
from observe.pipeline.scrubbing.scrub import scrub_secrets
from observe.quality.check_labels import follow_jobs
from observe.quality.fold import ResultBatch
from observe.quality.refresh import refresh_checks
from observe.quality.retirement import reach_back_to_drops
from observe.scope.environments.models import Environment
from observe.scope.hiding.rules import refresh_hidden
from observe.slas import dependencies as sla_dependencies

REFRESH_BATCH = 500
FOLDS_IN_A_BURST = 10
NEWEST = 20

logger = logging.getLogger(__name__)


def process(share: Share = EVERYTHING) -> bool:
    """Runs one batch of each step. Returns whether it found any work."""
    found = _fold_some()
    if event_queue.waiting(Event.State.REPLAY):  # Half of an import would close incidents that are still open.
        return found
    found |= _run_step(clock.request_due)
    if _in_a_burst():
        # The latest live events go through every step first, so that they need not wait for a burst before them.
        _run_step(lambda: _refresh_next(NEWEST, newest=True))
        _run_step(lambda: review_newest(NEWEST))
    found |= _run_step(lambda: _refresh_next(REFRESH_BATCH, share=share))
    # The failures of an import or a rebuild are traced once all its tables are up to date, and so only once.
    in_rebuild = rebuilding()
    found |= _run_step(lambda: review(in_rebuild or refresh_queue.loading(), share))
    found |= _run_step(lambda: _spread_next(share))
    return (in_rebuild and _rebuild_some(share)) or found


def _rebuild_some(share: Share) -> bool:
    """Takes a step of the rebuild, and does the refreshes that it asks for. Live work goes first."""
    if _in_a_burst():
        return False
    advanced = _run_step(advance)
    # On a busy server the round's own refresh always finds live requests, and would never come to these.
    return _run_step(lambda: _refresh_next(REFRESH_BATCH, share=share)) or advanced


def _fold_some() -> bool:
    """Folds several batches in a burst. Folding is the quickest step, and shows which tables new events touch."""
    found = _run_step(lambda: queue.fold_next(fold))
    for _ in range(FOLDS_IN_A_BURST - 1):
        if not event_queue.waiting(Event.State.LIVE) or not _run_step(lambda: queue.fold_next(fold)):
            break
    return found


def _in_a_burst() -> bool:
    return refresh_queue.live_more_than(REFRESH_BATCH) or in_a_burst()


def fold(events: dict[UUID, ParsedEvent], live_at: datetime | None, held_until: datetime | None = None) -> None:
    if scrubbing():  # The fold reads the earlier events of each run, and must not copy a secret from them.
        runs = [event.subject for event in events.values() if event.run_id]
        scrub_secrets(Event.objects.filter(subject__in=runs, superseded=False, state=Event.State.FOLDED))
    folded = read_batch(events)
    drafts.note(Event, "digest", events)
    results = ResultBatch(folded)
    store_batch(folded, live_at, held_until)
    results.store(live_at)


def refresh(claimed: list[RefreshRequest], catalog: Catalog | None = None, ahead: JudgedAhead | None = None) -> None:
    changed = {request.id: request for request in claimed}
    delete(RefreshRequest, "id", changed)  # This comes first, so that a request that the steps below make is kept.
    in_rebuild, complete_from = rebuilding(), complete_since()
    not_before = complete_from if in_rebuild else EARLIEST
    reach_back_to_drops(changed)
    refresh_datasets(changed, catalog or Catalog())
    follow_jobs(refresh_jobs(changed), changed)
    refresh_hidden(changed)
    refresh_exposures(changed)
    note_writes(changed)
    histories = refresh_checks(changed, not_before)
    troubled = [series for chunk in histories for series in failures.failing_check_series(chunk)]
    since = {request.id: request.since for request in claimed}
    moved = assign(changed)  # A maintenance window can be on an environment, so this comes before the monitors.
    anomalies = refresh_monitors(since, clock.folded_until(), complete_from, not_before, ahead or {})
    follow_assignments(changed, moved)
    review_holds()  # What a maintenance window covers follows the graph.
    for request in claimed:
        request.since = max(request.since, not_before)
    failures.track(troubled + failures.failing_job_series(changed))
    track_anomalies(anomalies, {request.id: request.live_at for request in claimed})
    # In a rebuild, a live event's request reaches back over its subject's whole history. Only the event is news.
    news = {request.id: _from_arrival(request) for request in claimed if request.live_at} if in_rebuild else changed
    failures.requeue_affected(news)
    drop_second_accounts(changed)  # The failures of the jobs that it removes have been withdrawn by now.
    # An SLA that is judged again on a pruned history would be missed for want of the events that met it.
    sla_dependencies.note_changes(claimed if not_before == EARLIEST else list(map(_from_arrival, claimed)))


def _from_arrival(request: RefreshRequest) -> RefreshRequest:
    return RefreshRequest(id=request.id, since=request.live_at or timezone.now(), live_at=request.live_at)


def _refresh_next(limit: int, newest: bool = False, share: Share = EVERYTHING) -> bool:
    promoted = refresh_queue.promote_deferred(REFRESH_BATCH * 10)
    if not (REFRESHES.waiting() and (ids := refresh_queue.next_ids(limit, newest, share))):
        return promoted
    REFRESHES.run(ids, _refresh_batch)
    return True


def _refresh_batch(ids: list[int]) -> None:
    ids, ahead = judge_ahead(ids, clock.folded_until(), complete_since())
    catalog = analyse_sql(ids)
    with transaction.atomic():
        claimed = refresh_queue.claim(ids)
        ids = [request.id for request in claimed]
        if not misplaced(ids):
            refresh(claimed, catalog, ahead)
            return
    # A symlink has arrived. Merging locks refresh requests in its own order, so the ones above were released first.
    regroup(ids)


def _spread_next(share: Share) -> bool:
    if ids := stale_impacts(_in_a_burst(), share):
        IMPACTS.run(ids, _spread)
    return bool(ids)


def _spread(ids: list[int]) -> None:
    """Works out what these incidents have reached, and so which environment each is in."""
    outcomes = work_out_impacts(ids)
    with transaction.atomic():
        lock([failures.LOCK])  # A new environment's incidents are assigned under this lock too, so none is missed.
        store_impacts(outcomes)
        if Environment.objects.exists():
            assign_incidents(list(select_ids(Incident, "id", "id", ids)))
        release_withheld(ids)


def _run_step(step: Callable[[], bool]) -> bool:
    """Locks are taken in one order. If a rare path still deadlocks, PostgreSQL aborts one batch, which is retried."""
    try:
        with taking_turns():
            return step()
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", None) != "40P01":
            raise
        logger.warning("A batch gave way to another worker, and will be tried again")
        return True


def drain(
    share: Share = EVERYTHING, goes_on: Callable[[], bool] = lambda: True, on_round: Callable[[], None] = lambda: None
) -> None:
    """Processes until nothing is waiting, and waits for the batches that other workers hold."""
    while goes_on():
        if process(share):
            on_round()
        elif pending():
            time.sleep(0.02)
        else:
            return
