"""Finds what a name means in one query: a column, a field of a struct, an alias, a whole row or a variable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from lineage.sql.flow import MANY, UNKNOWN, Flow, Item, Items, Value, same_table
from lineage.sql.steps import Place, Steps
from lineage.sql.values import computed, with_inputs

# In these dialects a select list cannot use its own aliases.
NO_LATERAL_ALIASES = {"postgres", "bigquery", "mysql", "tsql", "oracle", "trino", "presto", "athena", "hive", "sqlite"}
# In these dialects a table's alias is also a value, which is its whole row.
ROWS_AS_VALUES = {"", "postgres", "bigquery", "duckdb"}
PSEUDO_COLUMNS = (
    "rownum", "rowid", "ctid", "sysdate", "systimestamp", "current_schema", "current_role", "default",
    "_table_suffix", "_partitiontime", "_partitiondate", "_file_name", "_metadata",
)  # fmt: skip
GENERATED_COLUMNS = ("key", "value")  # Functions that flatten JSON give these, although the query does not list them.


@dataclass
class Context:
    """What all the queries of one script share."""

    dialect: str
    steps: Steps = field(default_factory=Steps)
    variables: dict[str, Value] = field(default_factory=lambda: {name: Value(name) for name in PSEUDO_COLUMNS})


class Source(NamedTuple):
    alias: str
    table: str  # This is the table's name as it is written, if the query gives it no alias.
    flow: Flow


class Names:
    def __init__(self, context: Context, outer: "Names | None") -> None:
        self.context = context
        self.steps = context.steps
        self.outer = outer
        self.sources: list[Source] = []
        self.visible = Flow()  # These are the columns that `*` gives.
        self.generated: Items = ()  # These are the gaps of named table functions. Tables' columns come before them.
        self.aliases: dict[str, Value] = {}
        self.after_select = False  # In GROUP BY, HAVING, QUALIFY and ORDER BY, an alias can hide a column.

    def path(self, parts: Sequence[str], is_bare: bool = False) -> Value:
        """Resolves a dotted name. `is_bare` says that the name is a whole entry of the select list."""
        source, rest = self.qualifier(parts[:-1]) if len(parts) > 1 else (None, 0)
        if source:
            value = self.steps.column(source.flow, parts[rest]) or replace(UNKNOWN, shape=parts[rest])
        else:
            value = self.name(parts[0], is_bare)
        for name in parts[rest + 1 :]:
            value = self.field(value, name)
        return value

    def qualifier(self, parts: Sequence[str]) -> tuple[Source | None, int]:
        """Finds the source that the first of these parts name, and how many parts that takes."""
        for count in range(len(parts), 0, -1):
            for source in self.sources:
                if source.alias == parts[count - 1] and (
                    count == 1 or same_table(".".join(parts[:count]), source.table)
                ):
                    return source, count
        return self.outer.qualifier(parts) if self.outer else (None, 0)

    def field(self, struct: Value, name: str) -> Value:
        return self.steps.column(Flow(self.fields(struct)), name) or computed(struct)

    def fields(self, struct: Value) -> Items:
        """Lists a struct's fields. Where the query does not build the struct, each field comes from all of it."""
        return struct.fields or (Item(MANY, computed(struct)),)

    def name(self, name: str, is_bare: bool = False) -> Value:
        value = self.visible.named.get(name) or self.steps.lookup(name, list(self._places(name, is_bare)))
        if self.after_select and (alias := self.aliases.get(name)):
            # Databases differ on whether the alias or the column is meant, so both count.
            return with_inputs(value, alias.inputs) if _reads(alias, name) else with_inputs(alias, value.inputs)
        return value

    def if_column(self, name: str) -> Value:
        """Resolves a word that is a column only where a table is known to have it, and is otherwise a constant."""
        return self.visible.named.get(name) or self.steps.lookup(
            name, [(self.visible.gaps, True), _only(name, Value(name))]
        )

    def _places(self, name: str, is_bare: bool) -> Iterator[Place]:
        """Lists where to seek a name, in order. A table whose schema is missing may have any column."""
        if value := self.visible.named.get(name):
            yield _only(name, value)
            return
        gaps = tuple(gap for gap in self.visible.gaps if name not in gap.without and gap not in self.generated)
        other, is_likelier = self._other_meaning(name, is_bare)
        if other:
            yield from ((gaps, is_likelier), _only(name, other))
            return
        if self.outer and gaps and not any(gap.star for gap in gaps):
            yield self.outer.known_columns(name), True
        yield gaps, False
        if self.outer and self.generated:
            yield self.outer.known_columns(name), True
        yield self.generated, False
        if self.outer:
            yield from self.outer._places(name, False)

    def known_columns(self, name: str) -> Items:
        value = self.visible.named.get(name)
        return (Item(name, value),) if value else tuple(gap for gap in self.visible.gaps if gap.star)

    def _other_meaning(self, name: str, is_bare: bool) -> tuple[Value | None, bool]:
        """Finds what the name is if no table has it, and whether to assume so where a schema is missing."""
        dialect = self.context.dialect
        if alias := self.aliases.get(name):
            # `a AS b, b AS c` renames two columns more often than it copies one twice.
            swaps = is_bare and len(alias.inputs) == 1 and alias.shape == alias.inputs[0].column
            is_allowed = self.after_select or not (swaps or dialect in NO_LATERAL_ALIASES)
            return alias, is_allowed and not _reads(alias, name)
        for source in self.sources:
            if source.alias == name:
                return computed(self.steps.row(source.flow.items)), not source.table and dialect in ROWS_AS_VALUES
        if self.generated and name in GENERATED_COLUMNS:
            return self.steps.lookup(name, [(self.generated, False)]), True
        return self.context.variables.get(name), True


def _only(name: str, value: Value) -> Place:
    return (Item(name, value),), True


def _reads(value: Value, name: str) -> bool:
    return any(one.column == name for one in value.inputs)
