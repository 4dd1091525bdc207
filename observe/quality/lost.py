"""Infers the results that a failed task did not send, from the checks that its last successful run reported."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from lineage.core.ids import make_id
from lineage.events.facts import Definition, LostResults
from lineage.store import drafts
from lineage.store.bulk import insert, onward, row_of
from lineage.store.documents import DocumentBatch
from lineage.store.models import Job, Output, Run
from observe.quality.identity import table_row
from observe.quality.models import Check, CheckTable, Result

Row = dict[str, Any]

NO_TEXT = "Its task failed, and sent no error text."


@row_of(Run)
class FailedTaskRow(NamedTuple):
    id: int
    job_id: int
    root_id: int
    at: datetime
    will_retry: bool
    error: str
    lost_results: dict[str, Any] | None


def add_lost_results(jobs: Mapping[int, datetime], until: datetime) -> list[tuple[int, datetime]]:
    """Stores the inferred results, and returns the check and time of each.

    `jobs` maps each job to the earliest time that changed.
    """
    where = "step = '' AND lost_results IS NOT NULL AND at <= %s"
    found = onward(FailedTaskRow, "job_id", list(jobs.items()), where=where, params=[until])
    return [(check, run.at) for runs in found.values() for run in runs for check in _replace_results(run)]


def _replace_results(run: FailedTaskRow) -> set[int]:
    lost, message = msgspec.convert(run.lost_results, LostResults), run.error or NO_TEXT
    inferred_before = Result.objects.filter(run=run.id, message=message)
    changed = set(inferred_before.values_list("quality_check", flat=True))
    inferred_before.delete()

    missing = _missing(run)
    named = [result for result in missing if result.quality_check.name in lost.named]
    rows = [_named_result(result, lost.named[result.quality_check.name]) for result in named]
    # If a build's error names only nodes that are not checks, then a model failed, and no result is inferred.
    if not named and not (lost.named and lost.builds):
        rows = _task_results(run, lost, missing)
    shared = {"run_id": run.id, "root_id": run.root_id, "read_at": run.at, "at": run.at, "will_retry": run.will_retry}
    insert(Result, [row | shared | {"message": message, "ambiguous": False, "interim": False} for row in rows])
    also_broke = lost.builds and bool(lost.named.keys() - {result.quality_check.name for result in named})
    Run.objects.filter(id=run.id).update(explained=bool(rows) and not also_broke)
    return changed | {row["quality_check_id"] for row in rows}


def _missing(run: FailedTaskRow) -> list[Result]:
    """Lists the results of the task's last success for the checks that this run has no result of."""
    earlier = Run.objects.filter(job=run.job_id, step="", state="completed", has_results=True, at__lte=run.at)
    last = earlier.order_by("-at", "-id").values_list("id", flat=True).first()
    usual = Result.objects.filter(run=last or 0, quality_check__inferred=False).select_related("quality_check")
    return list(usual.exclude(quality_check__in=Result.objects.filter(run=run.id).values("quality_check")))


def _named_result(usual: Result, count: str) -> Row:
    verdict = {"outcome": "failed" if count else "error", "expected": usual.expected, "actual": count, "partition": ""}
    return verdict | {
        "quality_check_id": usual.quality_check_id,
        "severity": "error",
        "definition_id": usual.definition_id,
    }


def _task_results(run: FailedTaskRow, lost: LostResults, missing: list[Result]) -> list[Row]:
    """Gives each table with missing results one check that stands for the task, as the failed check is unknown."""
    links = CheckTable.objects.filter(quality_check__in=[result.quality_check_id for result in missing])
    if lost.builds:  # A table that was not built has not been tested either.
        links = links.filter(name_id__in=Output.objects.filter(run=run.id, written=True).values("name_id"))
    name, documents, rows = Job.objects.get(id=run.job_id).name, DocumentBatch(), []
    for table, dataset in set(links.values_list("name_id", "dataset_id")):
        key = make_id("check", "task", run.job_id, table)
        check = {"id": key, "name": name, "column": "", "tool": missing[0].quality_check.tool, "job_id": run.job_id}
        drafts.merge(Check, [check | {"inferred": True, "passes_silently": True}])
        drafts.merge(CheckTable, [table_row(key, table, dataset)])
        verdict = {"outcome": lost.outcome, "expected": "", "actual": "", "partition": "", "severity": "error"}
        rows.append(verdict | {"quality_check_id": key, "definition_id": documents.put(Definition(inferred=True))})
    documents.store(run.at)
    return rows
