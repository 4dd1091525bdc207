"""Current column lineage."""

from collections.abc import Collection
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.events.facts import Recipe
from lineage.graph.catalog import Catalog
from lineage.graph.walk import walk
from lineage.store import documents
from lineage.store.bulk import select
from lineage.store.models import Dataset, Edge
from lineage.store.rows import EdgeRow

DIRECT_USES = ("copied", "computed", "guarded", "summed")
MOST_READERS = 100


class ColumnEdge(NamedTuple):
    source_id: int
    source_column: str
    target_id: int
    target_column: str
    direct: bool  # An indirect source only chooses among values, as in the condition of a CASE.


def column_edges(dataset_ids: Collection[int]) -> list[ColumnEdge]:
    """Lists the edges into these datasets' columns, by the latest recipe of each job that writes them."""
    writes = select(EdgeRow, "dataset_id", dataset_ids, "writes")
    catalog = Catalog()
    catalog.load_writes(dataset_ids, (write.recipe_id for write in writes))
    edges = set()
    for write in writes:
        lineage = catalog.lineage(write.dataset_id, write.recipe_id)
        for column in lineage.columns():
            edges |= {
                ColumnEdge(feed.dataset_id, feed.column, write.dataset_id, column, feed.use in DIRECT_USES)
                for feed in lineage.feeds(column) or ()
                if feed.certain
            }
    return sorted(edges)


def column_lineage(dataset_id: int, column: str, direction: str, depth: int) -> list[ColumnEdge]:
    """Lists the edges on the paths into or out of one column, or of every column if none is named."""
    found: set[ColumnEdge] = set()
    for upstream in {"upstream": [True], "downstream": [False], "both": [True, False]}[direction]:
        tables = walk([dataset_id], "upstream" if upstream else "downstream", depth - upstream).datasets
        leaving = grouped((edge[2:4] if upstream else edge[:2], edge) for edge in column_edges(list(tables)))
        seen = frontier = {end for end in leaving if end[0] == dataset_id and column in ("", end[1])}
        for _ in range(depth):
            edges = [edge for end in frontier for edge in leaving.get(end, ())]
            frontier = {edge[:2] if upstream else edge[2:4] for edge in edges} - seen
            found, seen = found.union(edges), seen | frontier
    return sorted(found)


def known_columns(dataset: Dataset) -> list[dict[str, str]]:
    """Lists a dataset's columns. If its schema is incomplete, adds the columns that its readers' lineage names."""
    columns: list[dict[str, str]] = dataset.columns
    if dataset.complete_schema:
        return columns
    readers = Edge.objects.filter(dataset=dataset, writes=False).values("job")
    writes = Edge.objects.filter(job__in=readers, writes=True).order_by("-last_seen")[:MOST_READERS]
    recipes = documents.load(Recipe, writes.values_list("recipe_id", flat=True)).values()
    names = set(dataset.names.values_list("id", flat=True))
    sources = (source for recipe in recipes for own in (*recipe.columns.values(), recipe.rows) for source in own)
    read = {source.column for source in sources if source.name_id in names} - set(dataset.column_names.split("\n"))
    return columns + [{"name": name, "type": "", "description": ""} for name in sorted(read)]
