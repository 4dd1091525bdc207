"""Stores the check results of a batch."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from lineage.core.ids import make_id, run_key
from lineage.core.pairs import earliest
from lineage.events.facts import ResultFact, RunFact
from lineage.events.values import EARLIEST, LATEST
from lineage.fold.fold import Folded
from lineage.store import drafts
from lineage.store.bulk import delete, insert, latest, row_of, select, select_ids, select_links, update
from lineage.store.refresh_queue import defer_refresh
from observe.quality.backfills import hold_back_backfills, period_of
from observe.quality.copies import store_model_tables
from observe.quality.identity import check_ids, table_row
from observe.quality.invocations import settle_invocations
from observe.quality.lost import add_lost_results
from observe.quality.models import Check, CheckTable, PartitionOverride, Result
from observe.quality.rows import ResultKeyRow
from observe.quality.silent import add_silent_passes

Row = dict[str, Any]


@row_of(PartitionOverride)
class PartitionSeverityRow(NamedTuple):
    id: int
    severity: str


class ResultBatch:
    """A batch's results. Create it before the batch is stored, as it adds documents, and store it afterwards."""

    def __init__(self, folded: Folded) -> None:
        self.folded = folded
        self.checks: dict[int, Row] = {}
        self.tables: set[tuple[int, int]] = set()
        results = [
            (key, run, result, interim)
            for runs, interim in ((folded.attempts, False), (folded.progress, True))
            for key, run in runs
            for result in run.results
        ]
        ids = check_ids(result.identity for _, _, result, _ in results)
        self.rows = [self._row(check, *found) for check, found in zip(ids, results, strict=True)]
        self._override_severities()

    def _override_severities(self) -> None:
        partitioned = {make_id(row["quality_check_id"], row["partition"]) for row in self.rows if row["partition"]}
        if chosen := dict(select(PartitionSeverityRow, "id", partitioned, "severity <> ''")):
            for row in self.rows:
                row["severity"] = chosen.get(make_id(row["quality_check_id"], row["partition"]), row["severity"])

    def store(self, live_at: datetime | None, until: datetime = LATEST) -> None:
        """Results are inferred for the runs of the batch's jobs up to `until`."""
        folded = self.folded
        drafts.merge(Check, self.checks.values(), greatest=["passes_silently"])
        drafts.merge(CheckTable, [table_row(check, name, folded.dataset_of[name]) for check, name in self.tables])
        delete(Result, "run_id", folded.replaced, "NOT interim")
        insert(Result, self.rows)
        store_model_tables(folded)

        changed = [(row.quality_check_id, row.at) for row in select(ResultKeyRow, "run_id", folded.last_tries)]
        if changed:
            Result.objects.filter(run__in=folded.last_tries).update(will_retry=False)
        for root, runs in folded.moved.items():
            update(Result, [{"id": key, "root_id": root} for key in select_ids(Result, "id", "run_id", runs)])
        removed = folded.removed_checks
        changed += zip(check_ids(identity for identity, _ in removed), (at for _, at in removed), strict=True)
        changed += settle_invocations(folded.families, live_at)
        since = {key: folded.batch.since[key] for key in folded.batch.jobs}
        changed += add_lost_results(
            {run.job.id: since[run.job.id] for _, run in folded.attempts if run.loses_results}, until
        )
        silent = add_silent_passes(since, until)
        dated = [(row["quality_check_id"], row["at"]) for row in self.rows if row["period"]]
        changed += silent + hold_back_backfills(earliest(dated + silent), until)
        request_check_refresh(changed, live_at)

    def _row(self, check: int, key: int, run: RunFact, result: ResultFact, interim: bool) -> Row:
        inferred = result.definition.inferred
        row = {"id": check, "name": result.name, "column": result.column, "tool": result.tool, "job_id": run.job.id}
        stored = self.checks.setdefault(check, row | {"inferred": inferred, "passes_silently": False})
        stored["passes_silently"] |= inferred
        self.tables.update((check, table) for table in result.tables)
        parent = run.parent and run_key(run.parent.run_id)
        return {
            "quality_check_id": check,
            "run_id": key,
            "root_id": run_key(run.parent.root_run_id if run.parent else run.run_id),
            # A run that checks what it has itself just written reads it at the end.
            "read_at": run.at if any(table in run.outputs for table in result.tables) or interim else run.started_at,
            "at": run.at,
            "outcome": result.outcome,
            "ambiguous": result.ambiguous,
            "unless_skipped": result.outcome if result.ambiguous else "",
            "invocation_id": parent if result.ambiguous or result.shared or result.misplaced else None,
            "interim": interim,
            "will_retry": run.will_retry,
            "severity": result.severity,
            "expected": result.expected,
            "actual": result.actual,
            "message": result.message,
            "partition": result.partition,
            "period": period_of(run, result),
            "definition_id": self.folded.batch.documents.put(result.definition),
        }


def infer_all_results(jobs: Collection[int]) -> None:
    """Infers results over the whole history of these jobs, which a rebuild has folded again a piece at a time."""
    since = dict.fromkeys(jobs, EARLIEST)
    changed = add_lost_results(since, LATEST) + add_silent_passes(since, LATEST)
    checks = select_ids(Check, "id", "job_id", jobs)
    newest = latest(ResultKeyRow, "quality_check_id", checks, 1, "period IS NOT NULL")
    changed += hold_back_backfills({key: EARLIEST for key, rows in newest.items() if rows}, LATEST)
    request_check_refresh([(check, EARLIEST) for check, _ in changed], None)


def request_check_refresh(changes: list[tuple[int, datetime]], live_at: datetime | None) -> None:
    """Requests a refresh of the tables and jobs of these checks. Each check comes with a time at which it changed."""
    since = earliest(changes)
    subjects = select_links(CheckTable, "dataset_id", "quality_check_id", since)
    subjects += select_links(Check, "job_id", "id", since)
    defer_refresh(earliest((subject, since[check]) for check, subject in subjects), live_at)
