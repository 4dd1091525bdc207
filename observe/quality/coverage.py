"""Finds tables with no checks, ordered by how many tables depend on them."""

from collections.abc import Collection, Iterable

from django.core.cache import cache
from django.db.models import QuerySet

from lineage.core.pairs import grouped
from lineage.graph.order import postorder
from lineage.store.models import Dataset, Edge
from observe.quality.queries import TABLE_STATUS
from observe.quality.terms import TableStatus


def count_dependants(arrows: Iterable[tuple[int, int]], tables: Collection[int]) -> dict[int, int]:
    """Counts the tables downstream of each table. For speed, a set of tables is held as the bits of an integer."""
    following = grouped(arrows)
    order = postorder(following, lambda node: following.get(node, ()))
    place = {node: index for index, node in enumerate(order)}
    cyclic = any(place[target] >= place[source] for source, targets in following.items() for target in targets)
    below = dict.fromkeys(order, 0) | {node: 1 << bit for bit, node in enumerate(n for n in order if n in tables)}
    while True:
        changed = False
        for node in order:
            bits = below[node]
            for target in following.get(node, ()):
                bits |= below[target]
            changed = changed or bits != below[node]
            below[node] = bits
        if not (cyclic and changed):
            return {node: below[node].bit_count() - 1 for node in order if node in tables}


def _dependants() -> dict[int, int]:
    edges = list(Edge.objects.values_list("dataset_id", "job_id", "writes"))
    arrows = [(job, dataset) if writes else (dataset, job) for dataset, job, writes in edges]
    return count_dependants(arrows, {dataset for dataset, _, _ in edges})


def unchecked(tables: QuerySet[Dataset], limit: int) -> list[tuple[Dataset, int]]:
    """Lists those of `tables` that are unchecked and have the most tables downstream, each with that number."""
    rows = tables.alias(status=TABLE_STATUS).filter(status=TableStatus.UNCHECKED)
    if not (candidates := list(rows.filter(reader_count__gt=0).values_list("id", flat=True))):
        return []
    # This reads the whole graph, so it is cached until the number of edges or datasets changes, or for an hour.
    counts = cache.get_or_set(f"dependants-{Edge.objects.count()}-{Dataset.objects.count()}", _dependants, 3600) or {}
    ids = sorted(candidates, key=lambda key: (-counts.get(key, 0), key))[:limit]
    datasets = tables.only("namespace", "name", "owners").in_bulk(ids)
    return [(datasets[key], counts[key]) for key in ids if counts.get(key) and key in datasets]
