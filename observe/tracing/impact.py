"""What lies downstream of bad data: the tables that have read it, and those that will."""

from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

from lineage.graph.catalog import Catalog
from lineage.graph.write_lineage import WriteLineage
from lineage.store.bulk import onward, select
from lineage.store.models import Edge, Output

MAX_DATASETS = 5000  # nearest first
LOOK_AHEAD = 5  # writes that end after the data went bad and may have begun before


class Reach(NamedTuple):
    dataset_id: int
    job_id: int | None
    columns: list[str]  # empty for all of them
    depth: int
    has_read: bool


class _Taint(NamedTuple):
    reach: Reach
    since: datetime | None  # None until it has read the bad data


def spread(origin: int, column: str | None, since: datetime, until: datetime | None, catalog: Catalog) -> list[Reach]:
    tainted = {origin: _Taint(Reach(origin, None, [column] if column else [], 0, True), since)}
    frontier = {origin}
    while frontier and len(tainted) < MAX_DATASETS:
        readers = {edge.job_id for edge in select(Edge, "job_id", "dataset_id", frontier, "NOT writes")}
        edges = sorted(select(Edge, "dataset_id job_id recipe_id", "job_id", readers, "writes"))
        catalog.load_tables(edge.dataset_id for edge in edges)
        catalog.load_recipes(edge.recipe_id for edge in edges)

        hits = []
        for edge in edges:
            lineage = catalog.lineage(edge.dataset_id, edge.recipe_id)
            for key in frontier & lineage.inputs.keys() if edge.dataset_id != origin else ():
                if (columns := _columns(lineage, tainted[key].reach)) is not None:
                    hits.append((edge, lineage.view, tainted[key], columns))
        keys = {(edge.dataset_id, source.since) for edge, view, source, _ in hits if source.since and not view}
        writes = onward(Output, "job_id started_at at streaming", "dataset_id", keys, LOOK_AHEAD, "written")

        found = defaultdict(list)
        for edge, view, source, columns in hits:
            read_at = (
                source.since
                if view or not source.since
                else _first_read(writes[edge.dataset_id, source.since], edge, source.since, until)
            )
            found[edge.dataset_id].append(
                _Taint(Reach(edge.dataset_id, edge.job_id, columns, source.reach.depth + 1, bool(read_at)), read_at)
            )
        frontier = set()
        for key, taints in found.items():
            # A second route may reach more columns, or sooner. It only ever adds, so a cycle comes to rest.
            merged = _merge([tainted[key], *taints] if key in tainted else taints)
            if merged != tainted.get(key) and (key in tainted or len(tainted) < MAX_DATASETS):
                tainted[key] = merged
                frontier.add(key)
    return [taint.reach for taint in tainted.values()]


def _columns(lineage: WriteLineage, source: Reach) -> list[str] | None:
    """The columns that the bad ones feed: empty for all, and None where they feed none."""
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


def _first_read(writes: list[Any], edge: Any, since: datetime, until: datetime | None) -> datetime | None:
    for write in writes:
        began = since if write.streaming else write.started_at
        if write.job_id == edge.job_id and began >= since and (until is None or began <= until):
            return max(since, write.started_at) if write.streaming else write.at
    return None


def _merge(taints: list[_Taint]) -> _Taint:
    since = min((taint.since for taint in taints if taint.since), default=None)
    lists = [taint.reach.columns for taint in taints]
    columns = sorted({column for listed in lists for column in listed}) if all(lists) else []
    first = min((taint.reach for taint in taints), key=lambda reach: (reach.depth, reach.job_id or 0))
    return _Taint(first._replace(columns=columns, has_read=since is not None), since)
