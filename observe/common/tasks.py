"""What every Celery task shares."""

import functools
import threading
from collections.abc import Callable

stopping = threading.Event()


def one_at_a_time(work: Callable[[], None]) -> Callable[[], None]:
    """Keeps a task to one thread of each worker, so that a long run leaves the other threads free.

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
