"""Joins what is left of a repair into the fewest commands: one for each dbt project and DAG, where the order allows."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.events.producers import airflow_reruns, cosmos, dbt_reruns
from lineage.events.producers.reruns import Rerun
from lineage.events.values import Json, mapping, string
from lineage.store.models import Facet, Job
from observe.incidents.repair.tables import PARTIAL, AffectedTable

Place = tuple[str, object]  # This is a tool, and the project or DAG in which it does the work.
NODE_KINDS = ("model", "seed", "snapshot")


class Recheck(NamedTuple):
    """A check or a job that must run again once the tables that it reads are mended."""

    name: str  # This is empty for a job.
    job: Job
    rerun: Rerun | None
    reads: Collection[int]
    edited_on: int | None = None  # The check on this table is to be edited first.


def script(tables: list[AffectedTable], reruns: Mapping[int, Rerun], rechecks: list[Recheck]) -> list[str]:
    """`tables` are in order, and `reruns` says how to run the job of each, by the table's id."""
    direct = {key: found for key, one in reruns.items() if (found := cosmos.in_dbt(one))}
    reruns = {**reruns, **direct}
    wanted = _wanted(tables)
    places = {
        table.id: place
        for table in tables
        if table.job and (place := _place(table.job, reruns.get(table.id), table.id in direct))
    }
    turns = _turns(tables, {key: place for key, place in places.items() if key in wanted})
    last_turn = {place: index for index, (place, _) in enumerate(turns)}
    turn_of = {key: index for index, (_, keys) in enumerate(turns) for key in keys}
    checks: dict[int, list[Recheck]] = {}
    for check in rechecks:
        if place := _place(check.job, check.rerun, False, is_check=True):
            if last_turn.get(place, -1) < max((turn_of.get(key, 0) for key in check.reads), default=0):
                last_turn[place] = len(turns)
                turns.append((place, []))
            checks.setdefault(last_turn[place], []).append(check)

    nodes = _Nodes([*(table.job for table in tables if table.job and table.is_model), *(one.job for one in rechecks)])
    commands: list[str] = []
    for index, (place, keys) in enumerate(turns):
        own = checks.get(index, [])
        if place[0] == "airflow":
            tasks = [*(reruns[key] for key in keys), *(check.rerun for check in own if check.rerun)]
            commands += filter(None, [airflow_reruns.command_for(tasks)])
            continue
        models = {table.id: _model(table, reruns.get(table.id), nodes) for table in tables if table.is_model}
        # dbt runs each test that reads a model which it builds.
        built = {key for other, some in turns if other == place for key in some}
        fresh = [check for check in own if check.name.startswith(dbt_reruns.FRESHNESS)]
        tests = [_test(check, models, nodes) for check in own if built.isdisjoint(check.reads) and check not in fresh]
        commands += dbt_reruns.builds(models, set(keys), sorted(set(filter(None, tests))))
        commands += [dbt_reruns.CHECK_FRESHNESS] * bool(fresh)
    return commands


def _wanted(tables: list[AffectedTable]) -> set[int]:
    """Picks the tables to build: those that a run can still mend, and the steps and dbt views that come after them."""
    wanted: set[int] = set()
    for table in tables:
        is_left = table.is_step and not (table.done_at or (table.clean_at and table.is_snapshot))
        # A view that is made again costs nothing, and lets one graph operator select all that follows it.
        follows = table.is_model and (table.is_step or table.mode == "view")
        if is_left or (follows and any(one.id in wanted for one in table.inputs)):
            wanted.add(table.id)
    return wanted


def _place(job: Job, rerun: Rerun | None, is_direct: bool, is_check: bool = False) -> Place | None:
    if job.integration == "dbt" or is_direct:
        return ("dbt", job.parent_id) if is_check or (rerun and rerun.address.selector) else None
    return ("airflow", (job.namespace, rerun.address.dag)) if rerun and rerun.address.dag else None


def _turns(tables: list[AffectedTable], places: Mapping[int, Place]) -> list[tuple[Place, list[int]]]:
    """Groups the work by place. A place gets a second turn only if its work and another's wait for each other."""
    turns, left = [], dict(places)
    while left:
        totals = grouped((place, key) for key, place in left.items())
        ready = {place: _ready(tables, left, place) for place in totals}
        place = next((one for one in ready if ready[one] == totals[one]), next(iter(ready)))
        turns.append((place, ready[place]))
        for key in ready[place]:
            del left[key]
    return turns


def _ready(tables: list[AffectedTable], left: Mapping[int, Place], place: Place) -> list[int]:
    """Lists the work of one place that waits for no work elsewhere."""
    waiting: set[int] = set()
    for table in tables:
        if left.get(table.id, place) != place or any(one.id in waiting for one in table.inputs):
            waiting.add(table.id)
    return [key for key in left if key not in waiting]


class _Nodes:
    """What dbt's events say of some jobs, and of every model in their projects."""

    def __init__(self, jobs: list[Job]) -> None:
        jobs = [job for job in jobs if job.integration == "dbt"]
        built = Job.objects.filter(parent__in={job.parent_id for job in jobs}, kind__in=NODE_KINDS).values("id")
        facets = Facet.objects.filter(name="dbt_node", value__isnull=False).values_list("subject", "value")
        every = dict(facets.filter(subject__in=built)) if jobs else {}
        self._facets = every | dict(facets.filter(subject__in={job.id for job in jobs}))
        self._names = dbt_reruns.bare_names(map(mapping, every.values()))

    def facet(self, job: Job) -> Json:
        return mapping(self._facets.get(job.id))

    def bare_name(self, job: Job) -> str:
        return self._names.get(string(self.facet(job).get("unique_id")), "")


def _model(table: AffectedTable, rerun: Rerun | None, nodes: _Nodes) -> dbt_reruns.Model:
    parents = [one.id for one in table.inputs if one.is_model]
    if not (table.job and rerun and rerun.address.selector):
        return dbt_reruns.Model("", parents, None)
    options = dbt_reruns.options_of(rerun)
    if table.is_origin and table.job.kind == "seed" and table.cause == "schema_change":
        options = dbt_reruns.FULL_REFRESH  # An ordinary load keeps the table's columns.
    keeps_rows = table.mode in (*PARTIAL, "") and not table.is_snapshot
    selector = nodes.bare_name(table.job) or rerun.address.selector
    return dbt_reruns.Model(selector, parents, options if options or keeps_rows else None)


def _test(check: Recheck, models: Mapping[int, dbt_reruns.Model], nodes: _Nodes) -> str:
    if not check.name:
        return nodes.bare_name(check.job) or (check.rerun and check.rerun.address.selector) or ""
    edited_on = None
    if check.edited_on:
        edited_on = models[check.edited_on].selector if check.edited_on in models else ""
    return dbt_reruns.test_selector(check.name, nodes.facet(check.job), edited_on)
