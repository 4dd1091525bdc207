"""Finds the keys that are matched with an origin's, in the joins on the way to a failure and in its checks of keys."""

from collections.abc import Iterator
from itertools import permutations

from lineage.events.facts import Recipe
from lineage.graph.catalog import Catalog
from lineage.graph.sql_tables import SqlTable
from lineage.graph.walk import walk
from lineage.graph.write_lineage import Feed, WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.flow import Analysis, same_table
from lineage.store.bulk import select
from lineage.store.models import Dataset
from lineage.store.rows import EdgeRow
from observe.incidents.models import Incident
from observe.quality.models import Check

Place = tuple[int, str]  # These are a dataset's id and one of its columns.
MOST_STEPS, MOST_MODELS, MOST_CHECKS = 20, 40, 10


class Copies:
    """Follows columns upstream for as long as they are plain copies of one column."""

    def __init__(self) -> None:
        self.catalog, self._writes = Catalog(), dict[int, list[WriteLineage]]()

    def load(self, dataset_ids: set[int]) -> None:
        if new := dataset_ids - self._writes.keys():
            edges = select(EdgeRow, "dataset_id", new, "writes")
            self.catalog.load_writes(new, (edge.recipe_id for edge in edges))
            self._writes |= {key: [] for key in new}
            for edge in edges:
                self._writes[edge.dataset_id].append(self.catalog.lineage(edge.dataset_id, edge.recipe_id))

    def writes_of(self, dataset_id: int) -> list[WriteLineage]:
        self.load({dataset_id})
        return self._writes[dataset_id]

    def chain(self, place: Place, computed: bool = False) -> list[Place]:
        """Lists a column and those that it is copied from, or also `computed` from alone. The furthest comes last."""
        found, uses = [place], ("copied", "computed") if computed else ("copied",)
        while len(found) < MOST_STEPS:
            feeds = {feed for write in self.writes_of(found[-1][0]) for feed in write.feeds(found[-1][1]) or ()}
            if len(feeds) != 1 or (feed := feeds.pop()).use not in uses or not feed.certain:
                break
            found.append((feed.dataset_id, feed.column))
        return found


def matched_keys(incident: Incident, origin_id: int) -> list[tuple[Place, Place]]:
    """Pairs a column of the origin with a column of another table, as far upstream as that is only copied.

    The SQL's analysis lists the columns of a query's joins without pairing them, so some pairs do not belong together.
    """
    copies, pairs = Copies(), []
    for keys in (*_of_checks(incident, copies), *_of_joins(incident, origin_id, copies)):
        chains = [copies.chain(key[:2]) for key in dict.fromkeys(keys) if key.use != "filter" and key.certain]
        for own, other in permutations(chains, 2):
            if origin_id not in dict(other):
                pairs += [(place, other[-1]) for place in own if place[0] == origin_id]
    return list(dict.fromkeys(pairs))


def _of_joins(incident: Incident, origin_id: int, copies: Copies) -> Iterator[list[Feed]]:
    failed = set(incident.failures.filter(dataset__isnull=False).values_list("dataset", flat=True)[:MOST_CHECKS])
    above, below = (
        walk(ids, way, MOST_STEPS).datasets for ids, way in ((failed, "upstream"), ([origin_id], "downstream"))
    )
    for key in sorted(below.keys() & above.keys(), key=lambda key: (below[key], key))[:MOST_MODELS]:
        yield from ([one for one in write.keys if one.use == "join"] for write in copies.writes_of(key))


def _of_checks(incident: Incident, copies: Copies) -> Iterator[list[Feed]]:
    checks = Check.objects.filter(id__in=incident.failures.values("subject"), category="referential")
    for check in checks.exclude(dataset=None).select_related("dataset")[:MOST_CHECKS]:
        analysis = analyse(check.content)
        near = Dataset.objects.filter(namespace_id=check.dataset.namespace_id if check.dataset else 0)
        ids = [
            key
            for read in analysis.reads
            for key, name in near.filter(name__iendswith=read.rpartition(".")[2]).values_list("id", "name")
            if same_table(read, name)
        ]
        copies.catalog.load_tables(ids)
        flows = Analysis({name: flow for name, flow in analysis.flows.items() if not name})
        yield WriteLineage(Recipe(inputs=tuple(ids)), flows, SqlTable(0, [], []), copies.catalog.tables).keys
