"""Gets a worker to process what is waiting."""

import functools
import logging
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from observe.common.celery import app
from observe.common.tasks import alone, stopping
from observe.incidents.backlog import pending
from observe.pipeline import flow
from observe.pipeline.retention.prune import prune

logger = logging.getLogger(__name__)

WAKE_GAP = 0.1
GATHER = 0.5
BACKLOG = 200
_wanted = threading.Event()


@app.task
@alone
def process() -> None:
    while not stopping.is_set() and flow.process():
        waiting = pending()
        if waiting >= BACKLOG:
            wake()  # Call in the other workers.
        elif waiting > 1:
            # A stream of events. A round costs much the same for a few as for a hundred, so let them gather.
            stopping.wait(GATHER)


def wake() -> None:
    """Returns at once, whatever the broker's state: a thread sends the message, one for any number of calls."""
    _start_waker()
    _wanted.set()


@functools.cache
def _start_waker() -> None:
    threading.Thread(target=_send_wakes, name="waker", daemon=True).start()


def _send_wakes() -> None:
    while _wanted.wait():
        _wanted.clear()
        try:
            process.apply_async(expires=30)
        except Exception as error:
            logger.warning("Cannot reach Redis, so events are stored and wait to be processed: %s", error)
            time.sleep(5)
        time.sleep(WAKE_GAP)


@app.task
@alone
def prune_history() -> None:
    if settings.RETENTION_DAYS:
        prune(timezone.now() - timedelta(days=min(settings.RETENTION_DAYS, 36_500)), stopping.is_set)
