"""Shares SQLite's one writer between background work and the posts of producers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from lineage.store.models import Event

BRIEF = 0.03  # A writer that waits for less than this polls often enough to get its turn.
LONGEST_POLL = 0.11
FLOOD = 15  # With this many events stored in a `BRIEF` time, producers are posting as fast as they can.


@contextmanager
def taking_turns() -> Iterator[None]:
    """Wraps each of many transactions in a row, and pauses after a long one.

    Writers that wait for SQLite only poll it, so they would starve without the pause. A flood of posts gets up to three
    quarters of the time, because producers wait for them and the work can catch up afterwards.
    """
    began = time.monotonic()
    yield
    if connection.vendor == "sqlite" and (held := time.monotonic() - began) > BRIEF and not connection.in_atomic_block:
        until, last = time.monotonic() + min(3 * held, 2), _last_id()
        time.sleep(min(held / 3, LONGEST_POLL))
        while time.monotonic() < until and (newest := _last_id()) - last >= FLOOD:
            last = newest
            time.sleep(BRIEF)


def _last_id() -> int:
    return Event.objects.order_by("-id").values_list("id", flat=True).first() or 0
