"""Works off a large import or rebuild on several cores."""

import gc
import multiprocessing
import os
import sys
import time
from collections.abc import Callable

from django.db import connection, connections

from lineage.store.counts import counts
from lineage.store.models import RefreshRequest
from lineage.store.shares import Share
from observe.incidents.backlog import pending
from observe.pipeline import flow

MOST_PROCESSES = 4
WORTHWHILE = 300  # With fewer datasets, jobs and events waiting, one process is as quick.


def drain_in_parallel(on_round: Callable[[], None]) -> None:
    """SQLite has one writer, and only Linux forks safely. Elsewhere, this process does it all."""
    count = 1
    can_fork = sys.platform == "linux" and connection.vendor == "postgresql" and not connection.in_atomic_block
    if can_fork and counts()[1] + RefreshRequest.objects.count() >= WORTHWHILE:
        count = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)
        connections.close_all()  # A connection must not cross the fork.
        gc.freeze()  # Otherwise a search for cycles would touch, and so copy, all the memory that the processes share.
    context, parent = multiprocessing.get_context("fork"), os.getpid()
    helpers = [
        context.Process(target=_work, args=(Share(index, count), lambda: os.getppid() == parent), daemon=True)
        for index in range(1, count)
    ]
    try:
        for helper in helpers:
            helper.start()
        _work(Share(0, count), lambda: all(helper.is_alive() for helper in helpers), on_round)
    finally:
        for helper in (helper for helper in helpers if helper.pid):
            helper.kill()  # Each step is a transaction, so whatever it held is done again below.
            helper.join()
    flow.drain()


def _work(share: Share, goes_on: Callable[[], bool], on_round: Callable[[], None] = lambda: None) -> None:
    while goes_on():
        if flow.process(share):
            on_round()
        elif pending():
            time.sleep(0.02)
        else:
            return
