"""Loads the tables that an incident's repair may have to touch: its origins, and all that is built from them."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.core.pairs import grouped_sets
from lineage.events.producers.dbt_ephemeral import inlined_id
from lineage.graph.dependents import Downstream, WriteRow
from lineage.graph.order import postorder
from lineage.store.bulk import onward, select_ids, select_links
from lineage.store.models import Dataset, Facet, Job
from lineage.store.rows import datasets_of
from observe.incidents.damage import DELAYS, Damage, reach_of
from observe.incidents.models import Failure, Incident
from observe.incidents.repair.commands import addresses_of
from observe.incidents.repair.pipelines import FailedRun
from observe.incidents.repair.tables import AffectedTable
from observe.quality.terms import Severity, severity_rank
from observe.tracing.answer import Candidate
from observe.tracing.history import History
from observe.tracing.hypotheses import Reading, ReadWindow, TableRead
from observe.tracing.impact import MAX_DATASETS
from observe.tracing.rows import Write
from observe.tracing.state import INSTANT, TableState

MOST_TABLES = 1000
ENDED = "state <> 'running'"


class Scope(NamedTuple):
    tables: list[AffectedTable]  # Each comes after its inputs.
    more: int  # This many lie further downstream.


def load_scope(
    incident: Incident,
    damage: Mapping[int, Damage],
    failed: Mapping[Failure, FailedRun],
    end: datetime,
    history: History,
) -> Scope:
    """Follows whole tables up to `end`, since a check sees only one of the columns that a fault may have damaged.

    Where no data is damaged, the scope is what the failure may have kept from being built.
    """
    origin = incident.origin
    roots = list(damage) or _checked_tables(origin)
    if not roots:
        return Scope([], 0)
    starts = [one.since for one in damage.values()] or [one.began for one in failed.values()]
    began = min(starts, default=incident.opened_at)
    edges, found = _walk([*roots, *_never_built(failed)] if damage else roots, history)
    # A dropped table needs no repair, unless it is made anew on the way to another.
    gone = select_ids(Dataset, "id", "id", found, "dropped AND reader_count = 0") - set(roots)
    found = [key for key in found if key not in gone]
    window = ReadWindow((Reading(end, end),), Reading(began - INSTANT, began - INSTANT))
    history.load_states((TableRead(key, window) for key in found[:MOST_TABLES]), with_beginning=True)
    states = {key: history.states[TableRead(key, window)] for key in found[:MOST_TABLES]}

    writers = {
        key: _mender(state, damage[key].job_id, origin) if key in damage else _writer(state, edges[key])
        for key, state in states.items()
    }
    jobs = Job.objects.in_bulk(set(filter(None, writers.values())))
    models = {key for key, address in addresses_of(jobs).items() if address.selector is not None}
    by_columns = any(one.columns for one in damage.values())
    reached = reach_of(damage, None, history.catalog).keys() if by_columns else states.keys()
    is_sure = all(one.only_those or not one.columns for one in damage.values())
    tables = {
        key: AffectedTable(
            state,
            jobs.get(writers[key] or 0),
            origin.cause,
            damage[key].since if key in damage else began,
            is_origin=key in damage,
            is_model=writers[key] in models,
            uses_bad_columns=key in reached,
            is_spared=is_sure and key not in reached,
        )
        for key, state in states.items()
    }
    ordered = _link(tables, edges, roots, history)
    _find_stopped(ordered, failed, began, end)
    return Scope(ordered, len(found) - len(tables))


def _checked_tables(origin: Candidate) -> list[int]:
    """Lists the table whose check failed or, for an ephemeral model, the tables that are built from its SQL."""
    if not origin.dataset or origin.has_table:
        return [int(origin.dataset.id)] if origin.dataset else []
    model = inlined_id(origin.dataset.namespace, origin.dataset.name.rpartition(".")[2].lower())
    return sorted(set(datasets_of({name for _, name in select_links(Facet, "value", "subject", [model])}).values()))


def _never_built(failed: Mapping[Failure, FailedRun]) -> list[int]:
    """Lists the failing tables that their run left unbuilt. One that an edit stopped need not lie below an origin."""
    paths = ((origin.path, run) for one, run in failed.items() if (origin := one.origin) and origin.path)
    first = onward(Write, "dataset_id", {(int(path[-1].dataset.id), run.began) for path, run in paths}, 1, ENDED)
    return sorted({key for (key, _), attempts in first.items() if attempts and not attempts[0].written})


def _walk(roots: list[int], history: History) -> tuple[dict[int, set[WriteRow]], list[int]]:
    """Gives the writes that lead to each table downstream, and all the tables, nearest first."""
    downstream, found, frontier = Downstream(history.catalog), dict.fromkeys(roots), set(roots)
    writes: list[WriteRow] = []
    while frontier and len(found) < MAX_DATASETS:
        level = downstream.writes_from(frontier)
        writes += level
        frontier = {write.dataset_id for write in level} - found.keys()
        found |= dict.fromkeys(sorted(frontier))
    return grouped_sets((write.dataset_id, write) for write in writes), list(found)


def _writer(state: TableState, edges: Collection[WriteRow]) -> int | None:
    """Of the jobs that build a table from the origin, picks the first to run since the fault, or the last before."""
    jobs = {edge.job_id for edge in edges}
    ran = [write.job_id for write in (*state.new_writes, *reversed(state.good_writes))]
    return next((job for job in ran if job in jobs or not jobs), min(jobs, default=None))


def _mender(state: TableState, blamed: int | None, origin: Candidate) -> int | None:
    """Finds the job that mends an origin. Bad rows from a one-off job are mended by the job that usually writes it."""
    if origin.cause == "job_failure" and any(attempt.job_id == blamed for attempt in state.failures):
        return blamed
    if usual := [write.job_id for write in state.good_writes]:
        return blamed if blamed in usual else max(usual, key=usual.count)
    writers = [edge.job_id for edge in state.declared] + [write.job_id for write in state.failures + state.log.writes]
    return blamed if blamed in writers else writers[-1] if writers else None


def _link(
    tables: Mapping[int, AffectedTable], edges: Mapping[int, set[WriteRow]], roots: list[int], history: History
) -> list[AffectedTable]:
    """Gives each table its inputs, and orders the tables so that each comes after them."""
    inputs = {
        key: sorted({one for edge in edges[key] for one in history.catalog.lineage(key, edge.recipe_id).inputs})
        for key in tables
    }
    inputs = {key: [one for one in own if one in tables] for key, own in inputs.items()}
    # A cycle may lead back to the only origin. Where there are several origins, one may be built from another.
    inputs |= {roots[0]: []} if len(roots) == 1 else {}
    order = {key: place for place, key in enumerate(postorder(tables, inputs.__getitem__))}
    for key, table in tables.items():
        table.inputs = [tables[source] for source in inputs[key] if order[source] < order[key]]  # This cuts any cycle.
    return [tables[key] for key in order]


def _find_stopped(
    tables: list[AffectedTable], failed: Mapping[Failure, FailedRun], began: datetime, end: datetime
) -> None:
    """Finds the tables whose build the failure may have stopped.

    Most tools send nothing for work that they skip. A table counts as stopped if it belongs to a pipeline in which
    something failed, and it had been built after the last write of one of its inputs before then.
    """
    keys = [(table.id, began) for table in tables]
    unfinished = onward(Write, "dataset_id", keys, 1, "state IN ('failed', 'aborted') AND at <= %s", [end])
    stopping = [run for one, run in failed.items() if severity_rank(one.severity) >= severity_rank(Severity.ERROR)]
    pipelines, jobs = {run.pipeline_id for run in stopping} - {None}, {run.job_id for run in stopping}

    def kept_up(table: AffectedTable) -> bool:
        own, inputs = table.state.good_writes[-1:], [one.state.good_writes[-1:] for one in table.inputs]
        return not (own and inputs) or any(not last or last[0].at <= own[0].at for last in inputs)

    for table in tables:
        follows = table.job is not None and table.job.parent_id in pipelines and kept_up(table)
        is_late = table.cause in DELAYS and any(one.is_origin or one.was_stopped for one in table.inputs)
        table.was_stopped = follows or is_late or table.job_id in jobs or bool(unfinished[table.id, began])
