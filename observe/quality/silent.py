"""Infers passes for checks that are known only from error text, and so report nothing when they pass."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from lineage.store.bulk import insert, onward, row_of, select, select_ids
from lineage.store.models import Run
from observe.quality.models import CheckTable, Result
from observe.quality.rows import CheckIdentityRow


@row_of(Run)
class CheckRunRow(NamedTuple):
    id: int
    root_id: int
    state: str
    started_at: datetime
    at: datetime
    nominal_end: datetime | None
    inputs: list[int]
    outputs: list[int]
    map_index: int | None
    has_results: bool


def add_silent_passes(jobs: Mapping[int, datetime], until: datetime) -> list[tuple[int, datetime]]:
    """Stores a pass for each later success of an inferred check's task, and returns the check and time of each.

    `jobs` maps each job to the earliest time that changed.
    """
    checks = select(CheckIdentityRow, "job_id", jobs, "passes_silently")
    rows = [row for check in checks for row in _passes(check, jobs[check.job_id], until)]
    insert(Result, rows)
    return [(row["quality_check_id"], row["at"]) for row in rows]


def _passes(check: CheckIdentityRow, since: datetime, until: datetime) -> list[dict[str, Any]]:
    results = Result.objects.filter(quality_check=check.id, at__lte=until)
    first = results.exclude(outcome=Result.Outcome.PASSED).order_by("at", "run_id").first()
    if first is None:
        return []
    since = max(since, first.at)
    reported = set(results.filter(at__gte=since).values_list("run_id", flat=True))
    tables = select_ids(CheckTable, "name_id", "quality_check_id", [check.id])
    map_index = Run.objects.filter(id=first.run_id).values_list("map_index", flat=True).first()

    def passes(run: CheckRunRow) -> bool:
        # A task that failed on a verdict was at least able to run. That proves nothing about a single expectation,
        # which can still have raised an error while the others gave verdicts.
        succeeded = run.state == "completed" or (run.has_results and not check.name.startswith("expect_"))
        used = {*run.inputs, *run.outputs}
        same_table = tables & used if tables and run.inputs else run.map_index == map_index
        return bool(succeeded and same_table) and run.id not in reported

    (runs,) = onward(
        CheckRunRow, "job_id", [(check.job_id, since)], where="step = '' AND at <= %s", params=[until]
    ).values()
    return [
        {
            "quality_check_id": check.id,
            "run_id": run.id,
            "root_id": run.root_id,
            "read_at": run.started_at if tables.isdisjoint(run.outputs) else run.at,
            "at": run.at,
            "period": first.period and run.nominal_end and min(run.nominal_end, run.started_at),
        }
        | {"outcome": "passed", "severity": first.severity, "definition_id": first.definition_id}
        | dict.fromkeys(("ambiguous", "interim", "will_retry"), False)
        | dict.fromkeys(("expected", "actual", "message", "partition"), "")
        for run in runs
        if passes(run)
    ]
