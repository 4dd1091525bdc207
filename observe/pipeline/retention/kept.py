"""Finds the old events that must stay, because a rebuild needs them for the same graph, status and open incidents."""

from collections.abc import Collection, Hashable, Mapping
from datetime import datetime
from typing import NamedTuple, TypeVar

from django.db.models import Q

from lineage.core.ids import make_id
from lineage.events.values import EARLIEST
from lineage.fold.fold import Folded
from lineage.store.bulk import latest, onward, row_of, select, select_ids, select_links
from lineage.store.models import Dependency, Edge, Facet, Job, Name, Output, Run, Symlink
from lineage.store.rows import RunIdRow
from observe.incidents.models import Failure
from observe.incidents.pruning import keeps_evidence
from observe.incidents.traces import questions_of
from observe.monitors.models import Monitor
from observe.quality.retirement import witnesses
from observe.quality.rows import BadPartitionRow, CheckStatusRow, ResultKeyRow
from observe.quality.state import RECENT
from observe.quality.terms import CheckStatus
from observe.tracing.history import DEPTH, History
from observe.tracing.questions import BAD
from observe.tracing.trace import answer

K = TypeVar("K", bound=Hashable)

TRACED_TOGETHER = 100
COMPLETED = "step = '' AND state = 'completed'"
SIZE_MONITORS = "kind = 'volume' AND job_id IS NULL"
# Each of these columns of a shared row holds a value that one event gave it.
GRAPH_COLUMNS = [(Edge, "stamp"), *((one, "last_seen") for one in (Name, Edge, Symlink, Dependency))]


@row_of(Name)
class PreferenceRow(NamedTuple):
    id: int
    source: int
    spelled_at: datetime
    tie: int


@row_of(Facet)
class FacetTimeRow(NamedTuple):
    id: int
    at: datetime
    tie: int


@row_of(Output)
class OutputKindRow(NamedTuple):
    dataset_id: int
    run_id: int
    delivered: bool
    whole_schema: bool


def needed_by_graph(folds: Mapping[K, Folded]) -> set[K]:
    """Returns the folds that gave a shared row its present value, such as an edge's `last_seen`."""
    # Each value is a row's id with what the fold gave that row. It equals the stored one unless that was replaced.
    values: dict[K, set[tuple[object, ...]]] = {}
    for key, folded in folds.items():
        batch = folded.batch
        values[key] = (
            {(row["id"], row["source"], row["spelled_at"], row["tie"]) for row in batch.names.values()}
            | {(row["id"], row["stamp"]) for row in batch.edges.values() if row["writes"]}
            | {
                (row["id"], row["last_seen"])
                for rows in (batch.names, batch.edges, batch.links, batch.dependencies)
                for row in rows.values()
            }
            | {(make_id("facet", *place), at, tie) for place, (at, tie, _) in batch.facets.items()}
        )
    ids = {int(str(value[0])) for found in values.values() for value in found}
    stored: set[tuple[object, ...]] = {*select(FacetTimeRow, "id", ids), *select(PreferenceRow, "id", ids)}
    stored.update(pair for model, column in GRAPH_COLUMNS for pair in select_links(model, column, "id", ids))
    return {key for key, found in values.items() if found & stored}


def needed_by_status(runs: Collection[int], cutoff: datetime) -> set[int]:
    """Returns the runs that are a job's last or its last success, a table's last write, or behind a check's state."""
    jobs = select_ids(Run, "job_id", "id", runs)
    kept = select_ids(Job, "last_run_id", "id", jobs)
    kept |= {row.id for rows in latest(RunIdRow, "job_id", jobs, 1, COMPLETED).values() for row in rows}

    writes = select(OutputKindRow, "run_id", runs, "written")
    for where, tables in (
        ("written", {row.dataset_id for row in writes}),
        ("delivered", {row.dataset_id for row in writes if row.delivered}),
        ("written AND whole_schema", {row.dataset_id for row in writes if row.whole_schema}),
    ):
        kept |= {row.run_id for rows in latest(OutputKindRow, "dataset_id", tables, 1, where).values() for row in rows}
    # A monitor of a table's size must know which write the first measurement after the cutoff saw.
    sized = select_ids(Monitor, "subject", "subject", {row.dataset_id for row in writes}, SIZE_MONITORS)
    last_writes = latest(OutputKindRow, "dataset_id", [(key, cutoff) for key in sized], 1, "written")
    kept |= {row.run_id for rows in last_writes.values() for row in rows}

    results = select(ResultKeyRow, "run_id", runs)
    checks = select(CheckStatusRow, "id", {row.quality_check_id for row in results})
    partitions = select(BadPartitionRow, "quality_check_id", [check.id for check in checks])
    current = {(check.id, check.checked_at) for check in checks}
    current |= {(row.quality_check_id, row.at) for row in partitions}
    kept |= {row.run_id for row in results if (row.quality_check_id, row.at) in current}
    # A check that never had a verdict is known by its last result, and one that passes silently by its last failure.
    unknown = latest(ResultKeyRow, "quality_check_id", [check.id for check in checks if not check.checked_at])
    silent = latest(ResultKeyRow, "quality_check_id", [check.id for check in checks if check.passes_silently], 1, BAD)
    kept |= {row.run_id for rows in (*unknown.values(), *silent.values()) for row in rows}
    return kept | _needed_by_retirement([check.id for check in checks]) | _needed_by_failing_since(checks)


def _needed_by_retirement(checks: list[int]) -> set[int]:
    """Keeps each check's last two results, so that its interval is known and a monthly check is not retired early."""
    found = latest(ResultKeyRow, "quality_check_id", checks, 2)
    found |= latest(ResultKeyRow, "quality_check_id", witnesses(checks), RECENT)
    return {row.run_id for rows in found.values() for row in rows}


def _needed_by_failing_since(checks: list[CheckStatusRow]) -> set[int]:
    """Returns the runs of each failing check's last pass, and of the failure that followed it."""
    failing = [check.id for check in checks if check.status in (CheckStatus.FAILED, CheckStatus.ERROR)]
    passes = latest(ResultKeyRow, "quality_check_id", failing, 1, "outcome = 'passed'")
    keys = [(key, rows[0].at if rows else EARLIEST) for key, rows in passes.items()]
    firsts = onward(ResultKeyRow, "quality_check_id", keys, 1, "outcome IN ('failed', 'error')")
    return {row.run_id for rows in (*passes.values(), *firsts.values()) for row in rows}


def needed_by_failures(cutoff: datetime) -> set[int]:
    """Returns every run that the traces of the failures which keep their evidence look at."""
    failures = Failure.objects.filter(Q(pruned_before=None) | keeps_evidence(cutoff)).exclude(kind=Failure.Kind.SLA)
    ids, needed = list(failures.order_by("started_at", "id").values_list("id", flat=True)), set()
    for start in range(0, len(ids), TRACED_TOGETHER):
        needed |= _evidence_of(
            list(Failure.objects.filter(id__in=ids[start : start + TRACED_TOGETHER]).defer("answer"))
        )
    return needed


def _evidence_of(failures: list[Failure]) -> set[int]:
    history, needed = History(), set()
    for question in questions_of(failures, history).values():
        answer(question, history)
    for failure in failures:
        times = {failure.started_at, failure.traced_at, failure.last_at, failure.ended_at}
        keys = [(failure.subject, at) for at in times if at]
        if failure.kind == Failure.Kind.JOB:
            for where in ("step = ''", COMPLETED):
                needed |= {row.id for rows in latest(RunIdRow, "job_id", keys, DEPTH, where).values() for row in rows}
        elif failure.kind != Failure.Kind.ANOMALY:
            for where in ("TRUE", "outcome = 'passed'"):
                found = latest(ResultKeyRow, "quality_check_id", keys, DEPTH, where)
                needed |= {row.run_id for rows in found.values() for row in rows}
    return needed | history.subjects
