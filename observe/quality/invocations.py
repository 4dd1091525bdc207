"""Settles the results whose meaning depends on the other runs of their dbt invocation."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from lineage.store.bulk import delete, row_of, select, select_links
from lineage.store.models import Run
from lineage.store.rows import JobNameRow
from observe.quality.models import CheckTable, Result


@row_of(Result)
class InvocationResultRow(NamedTuple):
    id: int
    quality_check_id: int
    run_id: int
    invocation_id: int | None
    at: datetime
    outcome: str
    severity: str
    ambiguous: bool


@row_of(Run)
class InvocationRunRow(NamedTuple):
    id: int
    job_id: int
    state: str
    outputs: list[int]
    explained: bool


def settle_invocations(keys: Collection[int]) -> list[tuple[int, datetime]]:
    """Returns the check and time of each result that changed."""
    by_invocation = defaultdict(list)
    for row in select(InvocationResultRow, "invocation_id", keys, "invocation_id IS NOT NULL"):
        if row.invocation_id is not None:
            by_invocation[row.invocation_id].append(row)
    changed = []
    for key, rows in by_invocation.items():
        # A singular test is reported by a run for each of its tables and by one of its own. One copy stays.
        first: dict[int, int] = {}
        for row in sorted(rows, key=lambda row: row.run_id):
            first.setdefault(row.quality_check_id, row.run_id)
        copies = [row for row in rows if row.run_id != first[row.quality_check_id]]
        delete(Result, "id", [row.id for row in copies])
        changed += copies + _skipped_or_error(
            key, [row for row in rows if row.ambiguous and row.run_id == first[row.quality_check_id]]
        )
    return [(row.quality_check_id, row.at) for row in changed]


def _skipped_or_error(invocation: int, ambiguous: list[InvocationResultRow]) -> list[InvocationResultRow]:
    """Decides whether each ambiguous test was skipped or could not run, and returns those whose outcome changed.

    `dbt build` skips the tests of a model that it did not build because something before it broke.
    """
    if not ambiguous:
        return []
    runs = select(InvocationRunRow, "parent_id", [invocation])
    built = {name for run in runs if run.state == "completed" for name in run.outputs}
    names = [row.name for row in select(JobNameRow, "id", {run.job_id for run in runs})]
    builds = any(run.outputs for run in runs) or any(name.endswith(".build.test") for name in names)

    tables = defaultdict(set)
    checks = {row.quality_check_id for row in ambiguous}
    for check, name in select_links(CheckTable, "name_id", "quality_check_id", checks):
        tables[check].add(name)
    unbuilt = {row.id for row in ambiguous if builds and tables[row.quality_check_id] - built}
    results = select(InvocationResultRow, "run_id", [run.id for run in runs])
    broke = any(run.state == "failed" and not run.explained for run in runs) or any(
        row.id not in unbuilt
        if row.ambiguous
        else row.outcome == "error" or (row.outcome == "failed" and row.severity != "warning")
        for row in results
    )

    changed = []
    for outcome in ("skipped", "error"):
        rows = [
            row
            for row in ambiguous
            if (broke and row.id in unbuilt) == (outcome == "skipped") and row.outcome != outcome
        ]
        for start in range(0, len(rows), 500):
            Result.objects.filter(id__in=[row.id for row in rows[start : start + 500]]).update(outcome=outcome)
        changed += rows
    return changed
