"""Walks the graph of datasets and jobs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db import connection

from lineage.core.pairs import grouped_sets
from lineage.graph.current import current_edges
from lineage.store.bulk import select
from lineage.store.encoding import among_ids
from lineage.store.models import Dataset, Edge
from lineage.store.rows import EdgeRow, datasets_of

Edges = list[EdgeRow]


class GraphEdge(NamedTuple):
    """An edge from a dataset to a job that reads it, or from a job to a dataset that it writes."""

    source: int
    target: int
    last_seen: datetime


@dataclass
class Graph:
    datasets: dict[int, int] = field(default_factory=dict)  # This maps each id to its depth, in dataset hops.
    jobs: dict[int, int] = field(default_factory=dict)
    edges: list[GraphEdge] = field(default_factory=list)


def walk(
    dataset_ids: Iterable[int],
    direction: str,
    depth: int,
    as_of: datetime | None = None,
    limit: int | None = None,
    current: bool = False,
) -> Graph:
    """Walks "upstream", "downstream" or "both" from these datasets. A job that only reads counts as downstream.

    With a `limit`, the walk goes no deeper once it has found that many datasets. With `current`, it follows only the
    edges that are still in use.
    """
    start = set(dataset_ids)
    graph = Graph(dict.fromkeys(start, 0))
    arrows: dict[tuple[int, int], datetime] = {}
    for upstream in {"upstream": [True], "downstream": [False], "both": [True, False]}[direction]:
        seen, frontier = set(start), set(start)
        for level in range(1, depth + 1):
            near, far = _hop(frontier, upstream, as_of, current)
            for edge in near + far:
                ends = (edge.job_id, edge.dataset_id) if edge.writes else (edge.dataset_id, edge.job_id)
                if arrows.setdefault(ends, edge.last_seen) < edge.last_seen:
                    arrows[ends] = edge.last_seen
            reached = {edge.dataset_id for edge in far}
            for depths, keys in ((graph.jobs, {edge.job_id for edge in near}), (graph.datasets, reached)):
                depths.update({key: level for key in keys if depths.get(key, level) >= level})
            frontier = reached - seen
            seen |= reached
            if not frontier or (limit and len(seen) >= limit):
                break
    graph.edges = [GraphEdge(*ends, arrows[ends]) for ends in sorted(arrows)]
    return graph


def _hop(frontier: set[int], upstream: bool, as_of: datetime | None, current: bool) -> tuple[Edges, Edges]:
    """Lists the edges from the frontier to its jobs, and those that lead on from the jobs."""
    near = _edges("dataset_id", frontier, upstream, as_of)
    near = current_edges(near) if current else near
    far = _edges("job_id", {edge.job_id for edge in near}, not upstream, as_of)
    far = current_edges(far) if current else far
    writes, reads = (near, far) if upstream else (far, near)
    if any(edge.sources is not None for edge in writes):
        inputs = _inputs_of(writes, reads)
        feeding = {(edge.job_id, key) for edge, own in inputs for key in own}
        fed = [edge for edge, own in inputs if own]
        far = [edge for edge in reads if (edge.job_id, edge.dataset_id) in feeding] if upstream else fed
    return near, far


def _inputs_of(writes: list[EdgeRow], reads: list[EdgeRow]) -> list[tuple[EdgeRow, set[int]]]:
    """Pairs each write with the datasets that feed it: all that its job reads, unless explicit lineage names fewer."""
    dataset_of = datasets_of({key for edge in writes for key in edge.sources or ()})
    read_by = grouped_sets((edge.job_id, edge.dataset_id) for edge in reads)
    return [
        (edge, own if edge.sources is None else own.intersection(map(dataset_of.get, edge.sources)))
        for edge in writes
        for own in [read_by[edge.job_id]]
    ]


def _edges(column: str, ids: set[int], writes: bool, as_of: datetime | None) -> list[EdgeRow]:
    edges = select(EdgeRow, column, ids, "writes" if writes else "NOT writes")
    return [edge for edge in edges if edge.first_seen <= as_of] if as_of else edges


def some_upstream(dataset_ids: Collection[int], limit: int) -> set[int]:
    """Finds these datasets and the nearest ones upstream, in one statement however deep they lie.

    It ignores explicit lineage, and may stop anywhere within a level, so it serves only to load rows ahead.
    """
    among, listed = among_ids(Dataset, "id", dataset_ids)
    edges = Edge._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE found(id) AS (SELECT id FROM {Dataset._meta.db_table} WHERE id {among} UNION "
            f"SELECT r.dataset_id FROM found JOIN {edges} w ON w.dataset_id = found.id AND w.writes "
            f"JOIN {edges} r ON r.job_id = w.job_id AND NOT r.writes) SELECT id FROM found LIMIT {limit:d}",
            [listed],
        )
        return {key for (key,) in cursor.fetchall()}


def next_tables(dataset_ids: set[int]) -> dict[int, set[int]]:
    """Maps each of these datasets to those that are made directly from it."""
    reads = _edges("dataset_id", dataset_ids, False, None)
    found: dict[int, set[int]] = {key: set() for key in dataset_ids}
    for write, inputs in _inputs_of(_edges("job_id", {edge.job_id for edge in reads}, True, None), reads):
        for key in inputs:
            found[key].add(write.dataset_id)
    return found
