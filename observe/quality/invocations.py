"""Settles the results whose meaning depends on the other runs of their invocation, such as one `dbt build`."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from lineage.core.pairs import grouped_sets
from lineage.events.facts import Definition
from lineage.fold.families import settle_families
from lineage.store import documents, drafts
from lineage.store.bulk import delete, row_of, select, select_links
from lineage.store.models import Run
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import JobNameRow, datasets_of
from observe.quality.identity import check_ids, on_table, table_row
from observe.quality.models import Check, CheckTable, Result
from observe.quality.rows import CheckIdentityRow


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
    unless_skipped: str
    definition_id: int


@row_of(Run)
class InvocationRunRow(NamedTuple):
    id: int
    parent_id: int | None
    job_id: int
    state: str
    model: str
    inputs: list[int]
    outputs: list[int]
    explained: bool
    tests_skipped: bool
    at: datetime


@dataclass
class Unsettled:
    row: InvocationResultRow
    check: CheckIdentityRow
    definition: Definition
    tables: set[int]  # These are the name ids of the tables that its check marks.

    @property
    def reads(self) -> set[int]:
        return {*self.definition.marks, *self.definition.also_reads}

    @property
    def is_misplaced(self) -> bool:
        """The result belongs to a model, but was reported on a source and has not been moved yet."""
        return bool(self.definition.other_model) and not self.tables.isdisjoint(self.definition.also_reads)


@dataclass
class Invocation:
    results: list[Unsettled] = field(default_factory=list)
    runs: list[InvocationRunRow] = field(default_factory=list)


def settle_invocations(keys: Collection[int], live_at: datetime | None) -> list[tuple[int, datetime]]:
    """Settles the results of these invocations. Returns the check and time of each result that changed."""
    invocations = _load(keys)
    copies = [copy.row for invocation in invocations.values() for copy in _take_copies(invocation)]
    delete(Result, "id", [row.id for row in copies])
    open_to_doubt = [
        key for key, one in invocations.items() if any(own.row.ambiguous or own.is_misplaced for own in one.results)
    ]
    for run in select(InvocationRunRow, "parent_id", open_to_doubt):
        invocations[run.parent_id or 0].runs.append(run)
    moved = _move_to_models(invocations.values())
    changed = copies + _settle_skips(invocations.values())
    _settle_runs(invocations.values(), live_at)
    return moved + [(row.quality_check_id, row.at) for row in changed]


def _load(keys: Collection[int]) -> dict[int, Invocation]:
    rows = select(InvocationResultRow, "invocation_id", keys, "invocation_id IS NOT NULL")
    checks = {check.id: check for check in select(CheckIdentityRow, "id", {row.quality_check_id for row in rows})}
    definitions = documents.load(Definition, (row.definition_id for row in rows))
    tables = grouped_sets(select_links(CheckTable, "name_id", "quality_check_id", checks))
    invocations: dict[int, Invocation] = defaultdict(Invocation)
    for row in rows:
        if check_row := checks.get(row.quality_check_id):
            definition = definitions.get(row.definition_id, Definition())
            own = set(definition.marks) or tables[check_row.id]
            invocations[row.invocation_id or 0].results.append(Unsettled(row, check_row, definition, own))
    return invocations


def _take_copies(invocation: Invocation) -> list[Unsettled]:
    """Removes and returns the copies of a result that several runs reported. The copy with all its tables stays."""
    kept: dict[str, list[Unsettled]] = defaultdict(list)
    copies: list[Unsettled] = []
    for result in sorted(invocation.results, key=lambda result: (-len(result.reads), result.row.run_id)):
        is_copy = any(
            other.row.run_id != result.row.run_id
            and (other.check.id == result.check.id or (result.definition.marks and result.reads < other.reads))
            for other in kept[result.check.name]
        )
        (copies if is_copy else kept[result.check.name]).append(result)
    invocation.results = [result for own in kept.values() for result in own]
    return copies


def _move_to_models(invocations: Collection[Invocation]) -> list[tuple[int, datetime]]:
    """Moves each misplaced result to a check on its model's table, if another run says which table that is.

    Every target reads the same source, so on the source the results of all targets would mix in one check.
    """
    moves: list[tuple[Unsettled, int]] = []
    for invocation in invocations:
        runs = sorted(invocation.runs, key=lambda run: run.id)
        tables = {run.model: own[0] for run in runs if run.model and len(own := run.outputs or run.inputs) == 1}
        for result in invocation.results:
            found = [tables[name] for name in result.definition.other_model or () if name in tables]
            moves += [(result, found[0])] if found and result.is_misplaced else []
    ids = check_ids(on_table(result.check.tool, result.check.name, table) for result, table in moves)
    dataset_of = datasets_of({table for _, table in moves})
    checks, links, changed = {}, {}, []
    for (result, table), key in zip(moves, ids, strict=True):
        checks[key] = result.check._asdict() | {"id": key, "dataset_id": None, "inferred": False}
        links[key] = table_row(key, table, dataset_of[table])
        changed += [(result.check.id, result.row.at), (key, result.row.at)]
        result.row, result.tables = result.row._replace(quality_check_id=key), {table}
    drafts.merge(Check, checks.values())
    drafts.merge(CheckTable, links.values())
    moved = [Result(id=result.row.id, quality_check_id=result.row.quality_check_id) for result, _ in moves]
    Result.objects.bulk_update(moved, ["quality_check"], batch_size=500)
    return changed


def _settle_skips(invocations: Collection[Invocation]) -> list[InvocationResultRow]:
    """Decides whether each ambiguous test was skipped, and returns those whose outcome changed."""
    doubtful = [one for one in invocations if any(result.row.ambiguous for result in one.results)]
    runs = {run.id: run for invocation in doubtful for run in invocation.runs}
    jobs = select(JobNameRow, "id", {run.job_id for run in runs.values()})
    build_jobs = {job.id for job in jobs if job.name.endswith(".build.test")}
    blocking = {
        row.run_id
        for row in select(InvocationResultRow, "run_id", runs, "NOT ambiguous AND outcome IN ('failed', 'error')")
        if row.outcome == "error" or row.severity != "warning"
    }
    changed = []
    for invocation in doubtful:
        skipped = _skipped(invocation, build_jobs, blocking)
        for result in (result for result in invocation.results if result.row.ambiguous):
            outcome = "skipped" if result.row.id in skipped else result.row.unless_skipped
            if outcome != result.row.outcome:
                result.row = result.row._replace(outcome=outcome)
                changed.append(result.row)
    Result.objects.bulk_update([Result(id=row.id, outcome=row.outcome) for row in changed], ["outcome"], batch_size=500)
    return changed


def _skipped(invocation: Invocation, build_jobs: set[int], blocking: set[int]) -> set[int]:
    """Finds the ambiguous results that `dbt build` skipped, because an earlier failure left a model unbuilt.

    `blocking` holds the runs in which a test is known to have failed or raised an error.
    """
    runs, ambiguous = invocation.runs, [result for result in invocation.results if result.row.ambiguous]
    if not any(run.outputs or run.job_id in build_jobs for run in runs):
        return set()
    builds = [run for run in runs if run.state == "completed" and run.outputs]
    tables, models = {name for run in builds for name in run.outputs}, {run.model for run in builds}
    unbuilt = {
        result.row.id
        for result in ambiguous
        if result.tables - tables - set(result.definition.also_reads)
        or (result.definition.other_model is not None and models.isdisjoint(result.definition.other_model))
    }
    broke = len(unbuilt) < len(ambiguous) or any(
        run.id in blocking or (run.state == "failed" and not run.explained) for run in runs
    )
    # With no failure in sight, a unit test or a seed has failed unreported. But old versions of dbt-ol send a real
    # failure just as they send a skip, and always at severity error.
    may_be_real = any(one.row.unless_skipped == "failed" and one.row.severity != "warning" for one in ambiguous)
    return unbuilt if broke or not may_be_real else set()


def _settle_runs(invocations: Collection[Invocation], live_at: datetime | None) -> None:
    """Marks as aborted each run that dbt reported as failed only because some of its tests were skipped."""
    runs = {run.id: run for one in invocations for run in one.runs if run.state == "failed" or run.tests_skipped}
    blocking = select(InvocationResultRow, "run_id", runs, "NOT (outcome = 'failed' AND severity = 'warning')")
    outcomes = grouped_sets((row.run_id, row.outcome) for row in blocking)
    changed: dict[bool, list[InvocationRunRow]] = {True: [], False: []}
    for invocation in invocations:
        # A singular test has a run of its own, and also counts in the run of the tests of one of its tables.
        singular_results = [result for result in invocation.results if result.definition.marks]
        singular = grouped_sets((table, result.row.outcome) for result in singular_results for table in result.reads)
        for run in (run for run in invocation.runs if run.id in runs and run.explained and not run.outputs):
            seen = outcomes[run.id]
            if seen <= {"passed"}:
                seen = seen.union(*(singular[table] for table in run.inputs))
            skipped = "skipped" in seen and seen.isdisjoint(("failed", "error"))
            changed[skipped] += [run] if skipped != (run.state == "aborted") else []
    for skipped, rows in changed.items():
        state = Run.State.ABORTED if skipped else Run.State.FAILED
        Run.objects.filter(id__in=[run.id for run in rows]).update(state=state, tests_skipped=skipped)
        defer_refresh({run.job_id: run.at for run in rows}, live_at)
    settle_families({run.parent_id for rows in changed.values() for run in rows if run.parent_id}, live_at)
