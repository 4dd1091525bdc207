"""Works off a large import or rebuild on several cores, with a progress bar."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, count, islice

from django.db import connection, connections
from django.utils import timezone
from rich.console import Console
from rich.progress import Progress

from lineage.core.pairs import grouped
from lineage.events.values import EARLIEST
from lineage.ingest.files import BadLine, Line, accept_lines
from lineage.store.counts import counts
from lineage.store.models import RefreshRequest
from lineage.store.shares import Share
from observe.incidents.backlog import pending
from observe.pipeline import flow
from observe.pipeline.importing import batches_of, import_batch, import_events, importing

MOST_PROCESSES = 4
WORTHWHILE = 300  # With fewer datasets, jobs and events waiting, one process is as quick.


def _usable_cores() -> int:
    """SQLite has one writer, and only Linux forks safely. Elsewhere, this process does it all."""
    can_fork = sys.platform == "linux" and connection.vendor == "postgresql" and not connection.in_atomic_block
    return min(len(os.sched_getaffinity(0)), MOST_PROCESSES) if can_fork else 1


def _prepare_to_fork() -> None:
    connections.close_all()  # A connection must not cross the fork.
    gc.freeze()  # Otherwise a search for cycles would touch, and so copy, all the memory that the processes share.


def import_lines(lines: Iterator[Line], on_bad: Callable[[BadLine], None]) -> tuple[int, int]:
    """As `import_events`. This process reads the lines, and others make events of them and fold those."""
    if (processes := _usable_cores()) > 1:
        rounds = batches_of(lines, processes)
        if len(first := list(islice(rounds, 2))) == 2:
            return _import_rounds(chain(first, rounds), processes, on_bad)
        lines = chain.from_iterable(first)
    return import_events(accept_lines(lines, on_bad))


def _import_rounds(rounds: Iterator[list[Line]], processes: int, on_bad: Callable[[BadLine], None]) -> tuple[int, int]:
    running, totals = deque[Future[tuple[int, int, list[BadLine]]]](), Counter[str]()

    def wait_until_running(most: int) -> None:
        while len(running) > most:
            new, read, bad = running.popleft().result()
            totals.update(new=new, repeated=read - new)
            for line in bad:
                on_bad(line)

    _prepare_to_fork()
    with importing(), ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _end_with_parent) as pool:
        for lines in rounds:
            # An event that is dated in the future gets a time after those before it, so those must be stored first.
            in_order = max(line.at or EARLIEST for line in lines) > timezone.now()
            # A fold locks the run of a pipeline, so that run's events go to one process.
            parts = grouped((0 if in_order else hash(line.pipeline_run) % processes, line) for line in lines)
            for _, part in sorted(parts.items()):
                wait_until_running(0 if in_order else processes)
                running.append(pool.submit(_import_part, part))
        wait_until_running(0)
    return totals["new"], totals["repeated"]


def _import_part(lines: list[Line]) -> tuple[int, int, list[BadLine]]:
    """Returns the numbers of new events and of all events, and the lines that are no events."""
    bad = list[BadLine]()
    batch = list(accept_lines(lines, bad.append))
    new, read = import_batch(batch), len(batch)
    del batch
    gc.collect(0)
    return new, read, bad


def _end_with_parent() -> None:
    """A child would otherwise go on, or wait for work for ever, once the command has been killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl+C, the parent lets the present batch finish.
    threading.Thread(target=watch, daemon=True).start()


def _drain_share(share: Share) -> None:
    _end_with_parent()
    flow.drain(share)


def drain_in_parallel(on_round: Callable[[], None]) -> None:
    processes = _usable_cores()
    if processes > 1 and counts()[1] + RefreshRequest.objects.count() < WORTHWHILE:
        processes = 1
    if processes > 1:
        _prepare_to_fork()
    context = multiprocessing.get_context("fork")
    own, *others = (Share(index, processes) for index in range(processes))
    helpers = [context.Process(target=_drain_share, args=[share], daemon=True) for share in others]
    try:
        for helper in helpers:
            helper.start()
        flow.drain(own, lambda: all(helper.is_alive() for helper in helpers), on_round)
    finally:
        for helper in (helper for helper in helpers if helper.pid):
            helper.kill()  # Each step is a transaction, so whatever it held is done again below.
            helper.join()
    flow.drain()


def progress_bar() -> Progress:
    """The bar is on standard error, and shows only in a terminal."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def process_all(progress: Progress) -> None:
    total = pending()
    task = progress.add_task("Processing", total=total if total > 1 else None)
    rounds = count(1)

    def show_progress() -> None:
        if total > 1 and next(rounds) % 10 == 0:
            progress.update(task, completed=total - pending())

    drain_in_parallel(show_progress)
