"""Ticks the steps of a repair off as their runs arrive."""

from datetime import datetime

from observe.incidents.models import Failure
from observe.incidents.repair.tables import DELAYS, AffectedTable
from observe.tracing.answer import Candidate

Mended = dict[int, tuple[datetime, datetime]]  # Each table was mended between these two times.


def tick_off(
    tables: list[AffectedTable], origin: Candidate, began: datetime, failures: list[Failure], repaired: Mended
) -> None:
    """`repaired` has the tables that a query has found clean again."""
    checks = [failure for failure in failures if failure.kind == Failure.Kind.CHECK]
    proven = {} if origin.cause in DELAYS else repaired | _proven(checks)
    by_id = {table.state.dataset_id: table for table in tables}

    def tick_from(start: datetime) -> None:
        ready: dict[int, datetime | None] = {}
        for key, table in by_id.items():
            waits = [ready[source.state.dataset_id] for source in table.inputs]
            inputs_good = max([start, *filter(None, waits)]) if all(waits) else None
            table.find_good_runs(inputs_good, origin)
            ready[key] = table.done_at = inputs_good and table.mended_at(inputs_good, origin)
            if table.done_at is None and key in proven:
                ready[key], table.done_at = proven[key]

    # The origin is mended by a run that began after its last bad write had ended.
    tick_from(max(began, origin.bad_at or began))
    # A check that has failed again since its table was ticked off shows that those runs mended nothing.
    relapses = [
        failure.last_at
        for failure in checks
        if (table := by_id.get(failure.dataset_id or 0)) and table.done_at and table.done_at < failure.last_at
    ]
    if relapses:
        tick_from(max(relapses))


def _proven(checks: list[Failure]) -> Mended:
    """A check that passes again shows that every table on its path was mended, even by hand.

    That happened between its last failure and its pass, which are the two times given for each table.
    """
    proven, failing = {}, set()
    for failure in checks:
        for hop in origin.path if (origin := failure.origin) else ():
            if failure.ended_at is None:
                failing.add(int(hop.dataset.id))
            elif failure.recovered:
                proven[int(hop.dataset.id)] = (failure.last_at, failure.ended_at)
    return {key: times for key, times in proven.items() if key not in failing}
