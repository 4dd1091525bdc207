"""A check known only from error text says nothing when it passes. Its task's next success stands for that."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from lineage.store.bulk import insert, onward, select
from lineage.store.models import Run
from observe.quality.models import Check, CheckTable, Result

RUN_COLUMNS = "id root_id state started_at at inputs map_index has_results"


def add_silent_passes(jobs: Mapping[int, datetime]) -> list[tuple[int, datetime]]:
    """`jobs` gives the earliest time that changed for each. Returns the check and time of each new pass."""
    checks = select(Check, "id job_id name", "job_id", jobs, "passes_silently")
    rows = []
    for check in checks:
        rows += _passes(check, jobs[check.job_id])
    insert(Result, rows)
    return [(row["quality_check_id"], row["at"]) for row in rows]


def _passes(check: Any, since: datetime) -> list[dict[str, Any]]:
    results = Result.objects.filter(quality_check=check.id)
    first = results.exclude(outcome=Result.Outcome.PASSED).order_by("at", "run_id").first()
    if first is None:
        return []
    since = max(since, first.at)
    reported = set(results.filter(at__gte=since).values_list("run_id", flat=True))
    tables = {row.name_id for row in select(CheckTable, "name_id", "quality_check_id", [check.id])}
    map_index = Run.objects.filter(id=first.run_id).values_list("map_index", flat=True).first()

    def passes(run: Any) -> bool:
        # A task that got as far as a verdict could run. Of one expectation among several, that says nothing.
        succeeded = run.state == "completed" or (run.has_results and not check.name.startswith("expect_"))
        same_table = tables & set(run.inputs) if tables and run.inputs else run.map_index == map_index
        return bool(succeeded and same_table) and run.id not in reported

    runs = onward(Run, RUN_COLUMNS, "job_id", [(check.job_id, since)], where="step = ''")[check.job_id, since]
    return [
        {
            "quality_check_id": check.id,
            "run_id": run.id,
            "root_id": run.root_id,
            "read_at": run.started_at,
            "at": run.at,
        }
        | {"outcome": "passed", "severity": first.severity, "definition_id": first.definition_id}
        | dict.fromkeys(("ambiguous", "interim", "will_retry"), False)
        | dict.fromkeys(("expected", "actual", "message", "partition"), "")
        for run in runs
        if passes(run)
    ]
