"""Finds what lies downstream of bad data: the tables that have read it, and those that will."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from lineage.graph.catalog import Catalog
from lineage.graph.write_lineage import WriteLineage
from lineage.store.bulk import onward, select, select_ids
from lineage.store.models import Edge
from lineage.store.rows import EdgeRow
from observe.tracing.rows import Write

MAX_DATASETS = 5000  # The nearest are found first.
LOOK_AHEAD = 5  # Up to this many writes may end after the data went bad, although they began before.


class Affected(NamedTuple):
    dataset_id: int
    job_id: int | None
    columns: list[str]  # This is empty where all columns are affected.
    depth: int
    has_read: bool


class _Exposure(NamedTuple):
    affected: Affected
    since: datetime | None  # This is None until the table has read the bad data.


def spread(
    origin: int, column: str | None, since: datetime, until: datetime | None, catalog: Catalog
) -> list[Affected]:
    return [exposure.affected for exposure in _exposures(origin, column, since, until, catalog)]


def exposed_by(origin: int, column: str | None, since: datetime, moment: datetime, catalog: Catalog) -> set[int]:
    """Finds the tables downstream that had been written from the bad data by a past time."""
    exposures = _exposures(origin, column, since, moment, catalog)
    return {one.affected.dataset_id for one in exposures if one.since and one.since <= moment} - {origin}


def _exposures(
    origin: int, column: str | None, since: datetime, until: datetime | None, catalog: Catalog
) -> list[_Exposure]:
    reached = {origin: _Exposure(Affected(origin, None, [column] if column else [], 0, True), since)}
    frontier = {origin}
    while frontier and len(reached) < MAX_DATASETS:
        readers = select_ids(Edge, "job_id", "dataset_id", frontier, "NOT writes")
        edges = sorted(select(EdgeRow, "job_id", readers, "writes"), key=lambda edge: edge[:2])
        catalog.load_writes((edge.dataset_id for edge in edges), (edge.recipe_id for edge in edges))

        hits = []
        for edge in edges:
            lineage = catalog.lineage(edge.dataset_id, edge.recipe_id)
            for key in frontier & lineage.inputs.keys() if edge.dataset_id != origin else ():
                if (columns := _columns(lineage, reached[key].affected)) is not None:
                    hits.append((edge, lineage.view, reached[key], columns))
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
                _Exposure(
                    Affected(edge.dataset_id, edge.job_id, columns, source.affected.depth + 1, bool(read_at)), read_at
                )
            )
        frontier = set()
        for key, exposures in found.items():
            # A second route may reach more columns, or sooner. It only ever adds, so a cycle comes to rest.
            merged = _merge([reached[key], *exposures] if key in reached else exposures)
            if merged != reached.get(key) and (key in reached or len(reached) < MAX_DATASETS):
                reached[key] = merged
                frontier.add(key)
    return list(reached.values())


def _columns(lineage: WriteLineage, source: Affected) -> list[str] | None:
    """Lists the columns that the bad ones feed. It is empty for all columns, and None where they feed none."""
    if not source.columns or any(
        key.dataset_id == source.dataset_id and key.column in source.columns for key in lineage.keys
    ):
        return []
    feeds = {
        column: lineage.feeds(column)
        for column in {*lineage.columns(), *(name for name in source.columns if lineage.value(name))}
    }
    fed = [
        column
        for column, found in feeds.items()
        if any(feed.dataset_id == source.dataset_id and feed.column in source.columns for feed in found or ())
    ]
    if not lineage.flow and (not feeds or all(found is None for found in feeds.values())):
        return []
    return sorted(fed) or None


def _first_read(writes: list[Write], edge: EdgeRow, since: datetime, until: datetime | None) -> datetime | None:
    for write in writes:
        began = since if write.streaming else write.started_at
        if write.job_id == edge.job_id and began >= since and (until is None or began <= until):
            return max(since, write.started_at) if write.streaming else write.at
    return None


def _merge(exposures: list[_Exposure]) -> _Exposure:
    since = min((exposure.since for exposure in exposures if exposure.since), default=None)
    lists = [exposure.affected.columns for exposure in exposures]
    columns = sorted({column for listed in lists for column in listed}) if all(lists) else []
    first = min(
        (exposure.affected for exposure in exposures), key=lambda affected: (affected.depth, affected.job_id or 0)
    )
    return _Exposure(first._replace(columns=columns, has_read=since is not None), since)
