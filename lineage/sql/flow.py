"""The meaning of a query, free of aliases, layout, comments and the names of its CTEs."""

from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

# Raise this whenever `Analysis`, its derivation or its budget changes, so that stored analyses are not used.
ANALYSIS_VERSION = 5

# A column feeds a value unchanged ("copied"), through an expression ("computed"), through an expression that replaces
# nulls ("guarded"), through an aggregate ("summed"), or only by choosing among other values ("condition"). It decides
# which rows there are as a key of a "join", a "filter" or a "group".
Use = Literal["copied", "computed", "guarded", "summed", "condition", "join", "filter", "group"]
# A "base" table supplies the rows. Each row needs a match in an "inner" table, and needs none in an "outer" table.
# A "consulted" table is read only by a subquery.
Role = Literal["base", "inner", "outer", "consulted"]
# How a write changes its table. "replace_part" replaces the rows of one period or partition, and "merge" those whose
# keys match. "alter" delivers no rows, and a "view" holds none. The empty string means that nothing says.
WriteMode = Literal["", "replace", "replace_part", "append", "merge", "alter", "view"]

MANY = "*"  # This is the name of an item that stands for any number of columns.
UNNAMED = "?"  # This begins the name of an item that the SQL does not name, and of a `Step`.


class Input(Struct, frozen=True, array_like=True, gc=False):
    """A column of a table. With no column it is the table's whole row, and with no table the source is unknown."""

    table: str
    column: str
    use: Use = "copied"
    certain: bool = True  # This is false for a guess, as when either of two tables may have the column.


class Value(Struct, frozen=True, array_like=True, gc=False):
    shape: str  # This is a hash that is equal for equal expressions.
    inputs: tuple[Input, ...] = ()
    over_rows: bool = False  # The value changes when rows are lost or repeated.
    null_sources: tuple[str, ...] | None = None  # See `nulls`.
    unrounded: str = ""  # The shape without any rounding or cast, where that differs.
    fields: "tuple[Item, ...]" = ()  # These are the parts of a struct that the query builds. They are not stored.

    @property
    def nulls(self) -> frozenset[str]:
        """The shapes of the parts that can make this value null. An edit that adds none cannot add nulls."""
        return frozenset([self.shape] if self.null_sources is None else self.null_sources)

    @property
    def rough_shape(self) -> str:
        """This is equal for expressions that differ only in rounding, and so give values of the same size."""
        return self.unrounded or self.shape


UNKNOWN = Value("unknown", (Input("", "", certain=False),))


class Item(Struct, frozen=True, array_like=True, gc=False):
    """One entry of a select list: a named value, or a gap, whose columns the SQL does not list.

    A gap is named `MANY`. It is either the `star` of a table, or columns that all come from one `value`, such as the
    fields of a struct. An input of that value whose column is `MANY` is the column with the name that is asked for.
    """

    name: str
    value: Value | None = None
    star: str = ""
    without: tuple[str, ...] = ()  # A gap has none of these columns.

    def column(self, name: str) -> Value:
        """Gives the value of the gap's column of this name."""
        if not self.value:
            return Value(name, (Input(self.star, name),))
        inputs = (replace(one, column=name) if one.column == MANY else one for one in self.value.inputs)
        return Value(f"{self.value.shape}.{name}".lstrip("."), tuple(inputs), self.value.over_rows)


Items = tuple[Item, ...]
StepKind = Literal["lookup", "row", "by_position", "by_name", "shared", "rename", "fill", "replace", "choose"]


class Step(Struct, frozen=True, array_like=True):
    """A step of a query whose columns depend on the tables' schemas. `lineage.sql.binding` says what each kind does."""

    kind: StepKind
    parts: tuple[Items, ...]
    names: tuple[str, ...] = ()
    if_known: tuple[bool, ...] = ()  # A lookup takes each of these parts only if the part is known to have the name.


class Template(Struct, frozen=True, array_like=True):
    """A flow's items and keys before any schema is applied. They read each step as a table that is named by its key."""

    items: Items
    keys: tuple[Input, ...]
    steps: tuple[tuple[str, Step], ...]  # Each step comes after the steps that it reads.


class Flow(Struct, frozen=True, omit_defaults=True, dict=True):
    items: Items = ()
    # Where there is a template, the items and the keys are what can be said without schemas.
    template: Template | None = None
    is_settled: bool = False  # Every item has a name, and every source is known. This spares a walk from checking.
    in_place: bool = False  # In an UPDATE or a DELETE, other columns stay as they were.
    mode: WriteMode = ""
    tables: dict[str, Role] = {}
    keys: tuple[Input, ...] = ()
    grouped_by: tuple[str, ...] | None = None  # These are the shapes of the values that together identify a row.
    # These are the shapes of each part that decides the rows.
    joins: frozenset[str] = frozenset()
    outer_joins: frozenset[str] = frozenset()
    filters: frozenset[str] = frozenset()
    grouping: frozenset[str] = frozenset()

    @cached_property
    def named(self) -> dict[str, Value]:
        """The first value under each name."""
        return {item.name: item.value for item in reversed(self.items) if item.value and item.name != MANY}

    @cached_property
    def gaps(self) -> Items:
        return tuple(dict.fromkeys([item for item in self.items if item.name == MANY]))


class Analysis(Struct, frozen=True, omit_defaults=True):
    """What a script does. It is empty for SQL that will not parse."""

    flows: dict[str, Flow] = {}  # The keys are the tables written, in lower case. A bare query is under "".
    reads: tuple[str, ...] = ()  # These are the tables that it reads and does not itself create.
    emptied: tuple[str, ...] = ()  # It empties these tables, and does not fill them again.
    past_budget: bool = False  # It was too costly to read, so nothing else is known.


def same_table(written: str, name: str) -> bool:
    """Tells whether `written` in SQL can mean the dataset `name`. Either may leave out the database or the schema."""
    one, other = f".{written.lower()}", f".{name.lower()}"
    return one.endswith(other) or other.endswith(one)
