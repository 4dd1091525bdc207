"""Finds which input columns feed which output columns of one write, from its SQL or else from its lineage facet."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from django.utils.functional import cached_property
from msgspec.structs import replace

from lineage.core.partitions import ANY
from lineage.events.facts import Recipe, Source
from lineage.graph.sql_tables import SqlTable, SqlTables, spellings
from lineage.sql.analysis import flow_into, write_mode
from lineage.sql.binding import Binder
from lineage.sql.flow import MANY, UNNAMED, Analysis, Flow, Input, Item, Role, Use, Value, WriteMode


class Feed(NamedTuple):
    dataset_id: int
    column: str
    use: Use
    certain: bool = True  # A guess is worth following in a trace, but is no edge of the graph.


def mode_of(recipe: Recipe, analysis: Analysis, names: list[str]) -> WriteMode:
    """Tells how a write changed the table with these names: as its SQL says, or else as its facets do."""
    in_sql = write_mode(analysis, spellings(names))
    # A tool can empty or define a table by itself, and report only the INSERT or the SELECT that fills it.
    mode = recipe.mode if recipe.mode == "view" or (recipe.mode and in_sql in ("", "append")) else in_sql
    return "replace_part" if mode == "replace" and recipe.partition else mode


class WriteLineage:
    def __init__(self, recipe: Recipe, analysis: Analysis, target: SqlTable, tables: Mapping[int, SqlTable]) -> None:
        """The keys of `tables` are name ids."""
        self.recipe = recipe
        self.target = target
        self._by_name = tables
        self.inputs = {table.id: table for key in recipe.inputs if (table := tables.get(key)) and table.id != target.id}
        self._analysis = analysis
        self._tables = SqlTables(self.inputs.values(), target, analysis.flows)
        self._binder = Binder(self._tables.columns_of)
        self.flow = flow_into(analysis, spellings(target.names))
        # A query with no target is ignored if it may be only part of the work, as when the facet names other inputs.
        if self.flow and self.flow is analysis.flows.get("") and (recipe.partial_sql or self._outside_sql):
            self.flow = None

    @cached_property
    def mode(self) -> WriteMode:
        previous, target = self._by_name.get(self.recipe.renamed_from or 0), self.target
        return "alter" if previous and previous.id == target.id else mode_of(self.recipe, self._analysis, target.names)

    @property
    def view(self) -> bool:
        return self.mode == "view"

    @cached_property
    def _outside_sql(self) -> set[int]:
        """The inputs that column lineage names, and that the SQL never does."""
        sources = [*self.recipe.rows, *(source for own in self.recipe.columns.values() for source in own)]
        listed = {table.id for source in sources if (table := self._by_name.get(source.name_id))} & self.inputs.keys()
        named = (*self._analysis.reads, *self._analysis.flows) if listed else ()
        return listed - {table.id for written in named for table in self._tables.inputs_named(written)}

    def value(self, column: str) -> Value | None:
        """Finds the expression that the SQL gives this column. A struct's field gets the struct's expression."""
        if not (flow := self._bound):
            return None
        struct = column.partition(".")[0]
        if (value := flow.named.get(column) or flow.named.get(struct)) or not flow.gaps:
            return value
        value = self._binder.find(flow, struct)
        if value and struct != column and value.shape == struct:  # A star passes each field of a struct on.
            return replace(
                value,
                inputs=tuple(replace(one, column=column) if one.column == struct else one for one in value.inputs),
            )
        return value

    def feeds(self, column: str) -> list[Feed] | None:
        """Lists the columns that feed this one: none for a constant, and None where any input may be the source."""
        listed = self._listed(self.recipe.columns.get(column, ()), "computed", "condition")
        if value := self.value(column):
            found = self._resolve(value.inputs, listed)
            found += [feed for feed in listed if feed.dataset_id in self._outside_sql or _has_unknown(value.inputs)]
            if found or not value.inputs:
                return list(dict.fromkeys(found))
        elif self.flow and self.flow.in_place:
            return []
        return listed or ([] if self.recipe.columns.get(column) == () else None)

    def columns_using(self, names: Collection[str]) -> set[str]:
        """Lists the columns that an input column with one of these names may feed, faster than `feeds` would."""
        flow, listed = self._bound, self.recipe.columns
        found: set[str] = set()
        for item in flow.items if flow else ():
            if item.name == MANY:
                found.update(names, self.columns() if item.value else ())
            for one in item.value.inputs if item.value else ():
                if one.column in names:
                    found.add(item.name)
        in_facet = {column for column, sources in listed.items() for source in sources if source.column in names}
        fields = [name for name in self.target.columns if "." in name and name.partition(".")[0] in found]
        return found.union(fields, in_facet and in_facet.intersection([*self.columns(), *filter(self.value, names)]))

    @cached_property
    def unexplained(self) -> frozenset[str]:
        """The columns that neither the write's SQL nor its lineage facet explains in full."""
        if not (flow := self._bound):
            return frozenset(column for column in self.columns() if self.feeds(column) is None)
        if flow.is_settled or not any(item.value and _has_unknown(item.value.inputs) for item in flow.items):
            return frozenset()
        values = {column: self.value(column) for column in {*self.columns(), *flow.named} - self.recipe.columns.keys()}
        return frozenset(column for column, value in values.items() if value and _has_unknown(value.inputs))

    def may_use_unseen(self, dataset_id: int, names: Collection[str]) -> bool:
        """Tells whether these columns of an input may decide the rows, or feed columns whose names are not known."""
        if not (flow := self._bound) or flow.is_settled:
            return False
        unlisted = [gap.value for gap in flow.gaps if gap.value and not self.target.columns]
        inputs = [one for value in unlisted for one in value.inputs if one.column != MANY]
        if _has_unknown(inputs) or not all(key.table for key in flow.keys):
            return True
        return any(feed.dataset_id == dataset_id and feed.column in names for feed in self._resolve(inputs))

    @cached_property
    def keys(self) -> list[Feed]:
        """The columns that decide which rows there are."""
        if self._bound:
            return self._resolve(self._bound.keys)
        return self._listed(self.recipe.rows, "filter", "filter")

    def keys_named(self, names: Collection[str]) -> list[Feed]:
        """Lists the `keys` that have one of these names, without resolving the others."""
        if not self._bound:
            return [key for key in self.keys if key.column in names]
        keys = [key for key in self._bound.keys if key.column in names]
        keys += [replace(row, column=name) for row in self._bound.keys if not row.column for name in names]
        return self._resolve(keys) if keys else []

    @cached_property
    def roles(self) -> dict[int, Role | None]:
        """The part that each input plays in the rows, or None where that is not known."""
        roles: dict[int, Role | None] = dict.fromkeys(self.inputs)
        for written, role in self.flow.tables.items() if self.flow else ():
            for table in self._tables.inputs_named(written):
                roles[table.id] = roles[table.id] or role
        if len(roles) == 1 and not self.flow:
            return dict.fromkeys(roles, "base")
        return roles

    def columns(self) -> list[str]:
        if self.target.columns and any(item.name == MANY and item.value for item in self._expanded):
            return self.target.columns  # Only the schema says what an unnested array or a pivot gave.
        named = [item.name for item in self._expanded if item.name != MANY and not item.name.startswith(UNNAMED)]
        has_gap = not self.target.columns and any(item.name == MANY for item in self._expanded)
        others = [*self.target.some_columns, *self.recipe.columns] if has_gap else () if named else self.recipe.columns
        return list(dict.fromkeys([*self.target.columns, *named, *others]))

    @cached_property
    def _bound(self) -> Flow | None:
        """The flow as the schemas decide it."""
        flow = self.flow and self._binder.bind(self.flow)
        if flow and not flow.is_settled and any(item.name.startswith(UNNAMED) for item in flow.items):
            # Each database has its own names for the columns that a query does not name, so the target's are taken.
            items, names = self._binder.expanded(flow.items), self.target.top_columns
            if names.whole and len(items) == len(names.names):
                taken = {item.name for item in items}
                pairs = zip(items, names.names, strict=True)
                named = (
                    Item(name, one.value) if one.name.startswith(UNNAMED) and name not in taken else one
                    for one, name in pairs
                )
                return replace(flow, items=tuple(named))
        return flow

    @cached_property
    def _expanded(self) -> tuple[Item, ...]:
        return self._binder.expanded(self._bound.items) if self._bound else ()

    def _resolve(self, inputs: Iterable[Input], listed: Collection[Feed] = ()) -> list[Feed]:
        """Finds the inputs' datasets. The lineage facet, which is `listed`, can settle what the SQL leaves open."""
        feeds: list[Feed] = []
        for found in inputs:
            tables = self._tables.inputs_named(found.table) if found.table and found.column else []
            for table in tables:
                exists = not table.columns or found.column.partition(".")[0] in table.top_columns.names
                certain = found.certain and exists and (len(tables) == 1 or found.table.endswith(ANY))
                feeds.append(Feed(table.id, found.column, found.use, certain))
        if listed and not all(feed.certain for feed in feeds):
            named = {feed[:2] for feed in listed}
            settled = {feed.column for feed in feeds if not feed.certain and feed[:2] in named}
            kept = (feed for feed in feeds if feed.certain or feed[:2] in named or feed.column not in settled)
            feeds = [feed._replace(certain=feed.certain or feed.column in settled) for feed in kept]
        return list(dict.fromkeys(feeds))

    def _listed(self, sources: tuple[Source, ...], direct: Use, indirect: Use) -> list[Feed]:
        # A source that is not an input is a CTE under a dataset's name, or the table itself.
        tables = [(self._by_name.get(source.name_id), source) for source in sources]
        return [
            Feed(table.id, source.column, direct if source.direct else indirect)
            for table, source in tables
            if table and table.id in self.inputs
        ]


def _has_unknown(inputs: Iterable[Input]) -> bool:
    return not all(one.column for one in inputs)
