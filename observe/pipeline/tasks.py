"""The Celery task that processes what is waiting, the ways to start that work early, and the periodic prune."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from lineage.store.counts import REBUILD
from lineage.store.models import DeferredRefresh, Event, LogCount, RefreshRequest
from lineage.store.refresh_queue import due_requests, is_loading
from observe.common.celery import app
from observe.common.tasks import one_at_a_time, stopping
from observe.incidents.backlog import IMPACTS, REVIEWS, pending
from observe.monitors.clock import due_monitors
from observe.pipeline import flow
from observe.pipeline.retention.prune import prune

logger = logging.getLogger(__name__)

WAKE_GAP_SECONDS = 0.1
GATHER_SECONDS = 0.5
LARGE_BACKLOG = 200
MOST_SUBJECTS = 20  # Workers apply a change to more datasets and jobs than this.
_wanted = threading.Event()
_senders: list[Callable[[], object]] = []


def due_steps() -> list[QuerySet[Any]]:
    """Selects what each step of `flow.process` can take now. Monitors and imported failures wait for an import."""
    # SQLite uses a partial index only where the query repeats its condition to the letter.
    events = Event.objects.filter(state__in=[Event.State.LIVE, Event.State.REPLAY]).extra(where=["state > 0"])
    return [
        LogCount.objects.filter(id=REBUILD),
        events.order_by("state", "id"),
        DeferredRefresh.objects.order_by("id"),
        due_requests(),
        due_monitors(timezone.now()).filter(~is_loading()),
        REVIEWS.rows().filter(Q(live_at__isnull=False) | ~is_loading()).order_by("id"),
        IMPACTS.rows().order_by("id"),
    ]


@app.task
@one_at_a_time
def process() -> None:
    while not stopping.is_set() and flow.process():
        waiting = pending()
        if waiting >= LARGE_BACKLOG:
            wake()  # The other workers join in.
        elif waiting > 1:
            # Events are streaming in. A round costs much the same for a few as for a hundred, so let them gather.
            stopping.wait(GATHER_SECONDS)


def wake() -> None:
    """Asks a worker to process. A thread sends one message for any number of calls, so this never waits for Redis."""
    _start_waker()
    if not _wanted.is_set():
        _wanted.set()


def wake_through(send: Callable[[], object]) -> None:
    """Replaces the broker, for a process whose worker cannot be reached through one."""
    _senders.append(send)


@functools.cache
def _start_waker() -> None:
    threading.Thread(target=_send_wakes, name="waker", daemon=True).start()


def _send_wakes() -> None:
    while _wanted.wait():
        _wanted.clear()
        try:
            _senders[-1]() if _senders else process.apply_async(expires=30)
        except Exception as error:
            logger.warning("Cannot reach Redis, so events are stored and wait to be processed: %s", error)
            time.sleep(5)
        time.sleep(WAKE_GAP_SECONDS)


def prune_history() -> None:
    if settings.RETENTION_DAYS:
        prune(timezone.now() - timedelta(days=min(settings.RETENTION_DAYS, 36_500)), stopping.is_set)


def refresh_at_once(subjects: Collection[int]) -> None:
    """Applies a person's change within their request, so that the next page already shows it.

    Call it in the transaction that has requested a refresh of these datasets and jobs.
    """
    if len(subjects) <= MOST_SUBJECTS:
        flow.refresh(list(RefreshRequest.objects.filter(id__in=subjects)))
    transaction.on_commit(wake)
