"""Finds the tables that depend on a table, or on some of its columns, by the latest recipe of each job."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from lineage.graph.catalog import Catalog
from lineage.graph.write_lineage import WriteLineage
from lineage.store.bulk import row_of, select_sharing
from lineage.store.models import Edge

# How a table depends on what changes: it reads the table; its values come from the column; the column decides which
# rows it has, as a key of a join, a filter or a grouping; or no lineage says whether it uses the column.
Use = Literal["table", "values", "join", "filter", "group", "unknown"]
ROW_USES: tuple[Use, ...] = ("join", "filter", "group")


@row_of(Edge)
class WriteRow(NamedTuple):
    dataset_id: int
    job_id: int
    recipe_id: int | None


class Feeding(NamedTuple):
    use: Use
    columns: frozenset[str] = frozenset()  # This is empty where whole rows are affected.


class Reached(NamedTuple):
    depth: int
    use: Use  # This is how the table uses the nearest affected table upstream.
    columns: frozenset[str]
    is_certain: bool  # At least one path to the table has no step of unknown use.
    job_ids: frozenset[int]


def fed_by(lineage: WriteLineage, changed: Mapping[int, Collection[str]]) -> dict[int, Feeding]:
    """Tells all that the changed columns of each input may feed, if anything."""
    found: dict[int, Feeding] = {}
    for key, feeding in _feedings(lineage, changed):
        first = found.setdefault(key, feeding)
        columns = first.columns | feeding.columns if first.columns and feeding.columns else frozenset()
        found[key] = Feeding(first.use, columns)
    return found


def _feedings(lineage: WriteLineage, changed: Mapping[int, Collection[str]]) -> list[tuple[int, Feeding]]:
    """Lists what each input feeds for certain, and what it may feed. An input with no columns changes as a whole."""
    found = [(key, Feeding("table")) for key, columns in changed.items() if not columns]
    # SQL reads a field of a struct through the struct.
    changed = {key: {*own, *(name.partition(".")[0] for name in own)} for key, own in changed.items() if own}
    if not changed:
        return found
    names = set().union(*changed.values())
    rows: dict[int, Use] = {}
    for feed in sorted(lineage.keys_named(names), key=lambda feed: not feed.certain):
        if feed.column in changed.get(feed.dataset_id, ()):
            use: Use = next((use for use in ROW_USES if use == feed.use), "filter")
            rows.setdefault(feed.dataset_id, use if feed.certain else "unknown")
    says_nothing = not lineage.flow and len(lineage.unexplained) == len(lineage.columns())
    for key, own in changed.items():
        if says_nothing or lineage.may_use_unseen(key, own):
            rows.setdefault(key, "unknown")
    fed: dict[tuple[int, Use], set[str]] = defaultdict(set)
    for column in lineage.columns_using(names):
        for feed in lineage.feeds(column) or ():
            if feed.column in changed.get(feed.dataset_id, ()):
                fed[feed.dataset_id, "values" if feed.certain else "unknown"].add(column)
    for key in changed if lineage.flow and lineage.unexplained else ():
        fed[key, "unknown"] |= lineage.unexplained
    found += [(key, Feeding(use)) for key, use in rows.items()]
    return found + [
        (key, Feeding(use, frozenset(own))) for (key, use), own in fed.items() if rows.get(key) not in ROW_USES
    ]


class Downstream:
    """Loads the writes that lie downstream of tables, with their lineage, for one walk."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._writes: dict[int, set[WriteRow]] = {}

    def writes_from(self, dataset_ids: set[int]) -> list[WriteRow]:
        """Lists the writes whose latest recipe reads one of these datasets.

        It also loads writes further downstream, as many as the walk has covered so far, so that a deep graph takes few
        statements.
        """
        wanted, room, loaded = dataset_ids - self._writes.keys(), len(self._writes), set[WriteRow]()
        new: set[int] = set()
        while wanted:
            writes = select_sharing(WriteRow, "job_id", "dataset_id", wanted, "NOT writes", "writes")
            loaded.update(writes)
            new |= wanted
            self._writes |= {key: set() for key in wanted}
            wanted = {write.dataset_id for write in writes} - self._writes.keys() if len(loaded) < room else set()
        if loaded:
            self._catalog.load_writes((write.dataset_id for write in loaded), (write.recipe_id for write in loaded))
        for write in loaded:
            for key in new.intersection(self._catalog.lineage(write.dataset_id, write.recipe_id).inputs):
                self._writes[key].add(write)
        found = {write for key in dataset_ids for write in self._writes[key]}
        return sorted(found, key=lambda write: (write.dataset_id, write.job_id, write.recipe_id or 0))


def dependents(origin: int, columns: Collection[str]) -> dict[int, Reached]:
    """Walks downstream to any depth. The result includes the origin, and leads through tables that were dropped."""
    catalog = Catalog()
    reached = {origin: Reached(0, "values" if columns else "table", frozenset(columns), True, frozenset())}
    downstream, frontier, mentioning = Downstream(catalog), {origin}, {}
    while frontier:
        found: dict[int, list[Reached]] = defaultdict(list)
        for write in downstream.writes_from(frontier):
            lineage = catalog.lineage(write.dataset_id, write.recipe_id)
            changed = {key: reached[key].columns for key in lineage.inputs if key in frontier}
            steps, jobs = _steps(lineage, changed) if write.dataset_id != origin else [], frozenset([write.job_id])
            for key, (use, fed) in steps:
                source = reached[key]
                found[write.dataset_id].append(
                    Reached(source.depth + 1, use, fed, source.is_certain and use != "unknown", jobs)
                )
            if not steps and origin in changed and _mentions(catalog.sql_of(write.recipe_id), lineage, origin, columns):
                mentioning[write.dataset_id] = Reached(1, "unknown", frozenset(), False, jobs)
        frontier = set()
        for key, routes in found.items():
            # Merging another route never removes anything, so the walk ends even in a cycle.
            if (merged := _merge([reached[key], *routes] if key in reached else routes)) != reached.get(key):
                reached[key] = merged
                frontier.add(key)
    return mentioning | reached


def _steps(lineage: WriteLineage, changed: Mapping[int, Collection[str]]) -> list[tuple[int, Feeding]]:
    """Lists what each changed input feeds. Any input may feed the columns that a lineage facet leaves out."""
    fed = _feedings(lineage, changed)
    if lineage.flow or not lineage.unexplained:
        return fed
    whole = {key for key, feeding in fed if not feeding.columns}
    return fed + [(key, Feeding("unknown", lineage.unexplained)) for key in changed if key not in whole]


def _mentions(sql: str, lineage: WriteLineage, source_id: int, columns: Collection[str]) -> bool:
    """Tells whether the SQL names one of these columns. Dropping it breaks the query even if it feeds nothing."""
    others = {name for key, table in lineage.inputs.items() if key != source_id for name in table.columns}
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.IGNORECASE) for name in set(columns) - others)


def _merge(routes: list[Reached]) -> Reached:
    if len(routes) == 1:
        return routes[0]
    best = min(routes, key=lambda route: (not route.is_certain, bool(route.columns), route.depth, route.use))
    lists = [route.columns for route in routes]
    return Reached(
        min(route.depth for route in routes),
        best.use,
        frozenset().union(*lists) if all(lists) else frozenset(),
        best.is_certain,
        frozenset().union(*(route.job_ids for route in routes)),
    )
