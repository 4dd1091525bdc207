"""Current column lineage."""

from collections.abc import Collection
from typing import NamedTuple

from lineage.graph.catalog import Catalog
from lineage.store.bulk import select
from lineage.store.rows import EdgeRow

DIRECT_USES = ("copied", "computed", "guarded", "summed")


class ColumnEdge(NamedTuple):
    source_id: int
    source_column: str
    target_id: int
    target_column: str
    direct: bool  # If not, the source only chooses among values.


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
            }
    return sorted(edges)
