"""Finds what lies downstream of bad data: the tables that have read it, and those that will."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from lineage.graph.catalog import Catalog
from lineage.graph.dependents import Downstream, WriteRow, fed_by
from lineage.store.bulk import onward
from observe.tracing.rows import Write

MAX_DATASETS = 5000  # The nearest are found first.
LOOK_AHEAD = 5  # This many writes are read, because the first few may have begun before the data went bad.


class Affected(NamedTuple):
    dataset_id: int
    job_id: int | None
    columns: list[str]  # This is empty where all columns are affected.
    depth: int
    has_read: bool


class _Reach(NamedTuple):
    affected: Affected
    since: datetime | None  # This is None until the table has read the bad data.


def spread(
    origin: int, columns: list[str], since: datetime, until: datetime | None, catalog: Catalog
) -> list[Affected]:
    return [reach.affected for reach in _reaches(origin, columns, since, until, catalog)]


def exposed_by(origin: int, columns: list[str], since: datetime, moment: datetime, catalog: Catalog) -> set[int]:
    """Finds the tables downstream that had been written from the bad data by a past time."""
    reaches = _reaches(origin, columns, since, moment, catalog)
    return {one.affected.dataset_id for one in reaches if one.since and one.since <= moment} - {origin}


def _reaches(
    origin: int, bad_columns: list[str], since: datetime, until: datetime | None, catalog: Catalog
) -> list[_Reach]:
    reached = {origin: _Reach(Affected(origin, None, bad_columns, 0, True), since)}
    downstream, frontier = Downstream(catalog), {origin}
    while frontier and len(reached) < MAX_DATASETS:
        hits = []
        for edge in downstream.writes_from(frontier):
            lineage = catalog.lineage(edge.dataset_id, edge.recipe_id)
            changed = {key: reached[key].affected.columns for key in frontier & lineage.inputs.keys()}
            for key, feeding in fed_by(lineage, changed).items() if edge.dataset_id != origin else ():
                hits.append((edge, lineage.view, reached[key], sorted(feeding.columns)))
        keys = {(edge.dataset_id, source.since) for edge, view, source, _ in hits if source.since and not view}
        writes = onward(Write, "dataset_id", keys, LOOK_AHEAD, "written")

        found = defaultdict(list)
        for edge, view, source, columns in hits:
            read_at = (
                source.since
                if view or not source.since
                else _first_read(writes[edge.dataset_id, source.since], edge, source.since, until)
            )
            found[edge.dataset_id].append(
                _Reach(
                    Affected(edge.dataset_id, edge.job_id, columns, source.affected.depth + 1, bool(read_at)), read_at
                )
            )
        frontier = set()
        for key, reaches in found.items():
            # A second route may reach more columns, or sooner. A merge only adds, so a cycle ends.
            merged = _merge([reached[key], *reaches] if key in reached else reaches)
            if merged != reached.get(key) and (key in reached or len(reached) < MAX_DATASETS):
                reached[key] = merged
                frontier.add(key)
    return list(reached.values())


def _first_read(writes: list[Write], edge: WriteRow, since: datetime, until: datetime | None) -> datetime | None:
    for write in writes:
        began = since if write.streaming else write.started_at
        if write.job_id == edge.job_id and began >= since and (until is None or began <= until):
            return max(since, write.started_at) if write.streaming else write.at
    return None


def _merge(reaches: list[_Reach]) -> _Reach:
    since = min((reach.since for reach in reaches if reach.since), default=None)
    return _Reach(either(*(reach.affected for reach in reaches)), since)


def either(*routes: Affected) -> Affected:
    """Combines the ways in which one table is affected."""
    lists = [route.columns for route in routes]
    columns = sorted({column for listed in lists for column in listed}) if all(lists) else []
    first = min(routes, key=lambda route: (route.depth, route.job_id or 0))
    return first._replace(columns=columns, has_read=any(route.has_read for route in routes))
