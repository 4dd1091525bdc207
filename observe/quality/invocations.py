"""Results that only the rest of their dbt invocation can settle."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

from lineage.store.bulk import delete, select
from lineage.store.models import Job, Run
from observe.quality.models import CheckTable, Result

COLUMNS = "id quality_check_id run_id invocation_id at outcome ambiguous"


def settle_invocations(keys: Collection[int]) -> list[tuple[int, datetime]]:
    """Returns the check and time of each result that changed."""
    by_invocation = defaultdict(list)
    for row in select(Result, COLUMNS, "invocation_id", keys, "invocation_id IS NOT NULL"):
        by_invocation[row.invocation_id].append(row)
    changed = []
    for key, rows in by_invocation.items():
        # A singular test is reported by a run for each of its tables and by one of its own. One copy stays.
        first: dict[int, int] = {}
        for row in sorted(rows, key=lambda row: row.run_id):
            first.setdefault(row.quality_check_id, row.run_id)
        copies = [row for row in rows if row.run_id != first[row.quality_check_id]]
        delete(Result, "id", [row.id for row in copies])
        changed += copies + _decide(
            key, [row for row in rows if row.ambiguous and row.run_id == first[row.quality_check_id]]
        )
    return [(row.quality_check_id, row.at) for row in changed]


def _decide(invocation: int, ambiguous: list[Any]) -> list[Any]:
    """`dbt build` skips the tests of a model that it did not build because something before it broke."""
    if not ambiguous:
        return []
    runs = select(Run, "id job_id state outputs explained", "parent_id", [invocation])
    built = {name for run in runs if run.state == "completed" for name in run.outputs}
    names = [row.name for row in select(Job, "name", "id", {run.job_id for run in runs})]
    builds = any(run.outputs for run in runs) or any(name.endswith(".build.test") for name in names)

    tables = defaultdict(set)
    for check, name in select(
        CheckTable, "quality_check_id name_id", "quality_check_id", {row.quality_check_id for row in ambiguous}
    ):
        tables[check].add(name)
    unbuilt = {row.id for row in ambiguous if builds and tables[row.quality_check_id] - built}
    results = select(Result, "id outcome severity ambiguous", "run_id", [run.id for run in runs])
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
