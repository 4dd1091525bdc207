"""Gets a worker to process what is waiting."""

import functools
import logging
import threading
import time
from collections.abc import Callable

from observe import pipeline
from observe.celery import app

logger = logging.getLogger(__name__)

WAKE_GAP = 0.1
GATHER = 0.5
BACKLOG = 200
stopping = threading.Event()
_wanted = threading.Event()


def alone(work: Callable[[], None]) -> Callable[[], None]:
    """Keep a task to one thread of each worker, so that a long run leaves the other threads free.

    A call that arrives meanwhile returns at once, and makes the running one go round again.
    """
    running, again = threading.Lock(), threading.Event()

    @functools.wraps(work)
    def task() -> None:
        again.set()
        while again.is_set() and running.acquire(blocking=False):
            try:
                again.clear()
                work()
            finally:
                running.release()

    return task


@app.task
@alone
def process() -> None:
    while not stopping.is_set() and pipeline.process():
        waiting = pipeline.pending()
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
