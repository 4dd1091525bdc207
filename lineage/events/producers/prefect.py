"""Reads what is particular to Prefect: its runs are for no period, and a flow can call one task many times."""

from zlib import crc32

from lineage.events.attempts import Attempt
from lineage.events.facts import RunFact


def adjust(attempt: Attempt, run: RunFact) -> None:
    if run.integration != "prefect":
        return
    run.nominal_start = run.nominal_end = None  # This is only when the task was expected to start.
    if run.parent:
        # A retry keeps its run id, so another id is another call, and mends nothing. A negative index is not shown.
        run.map_index = -2 - crc32(run.run_id.encode()) % 2**30
