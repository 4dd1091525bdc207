"""The meaning of a query, free of aliases, layout, comments and the names of its CTEs."""

from typing import Literal

from msgspec import Struct

# How a column feeds a value: as it is; through an expression; through one that replaces nulls; summed or counted over
# rows; or only by choosing among other values. Or how it decides the rows: as a join key, a filter or a group key.
Use = Literal["copied", "computed", "guarded", "summed", "condition", "join", "filter", "group"]
# How a table feeds the rows: it supplies them; rows need a match in it; they do not; or a subquery consults it.
Role = Literal["base", "inner", "outer", "consulted"]


class Input(Struct, frozen=True, array_like=True):
    table: str
    column: str
    use: Use = "copied"
    certain: bool = True  # otherwise the query does not say which of its tables has this column


class Value(Struct, frozen=True, array_like=True):
    shape: str  # equal for equal expressions
    inputs: tuple[Input, ...] = ()
    over_rows: bool = False  # it changes when rows are lost or repeated


class Item(Struct, frozen=True, array_like=True):
    """One entry of a select list: a named value, or every column of a table."""

    name: str
    value: Value | None = None
    star: str = ""


class Flow(Struct, frozen=True, omit_defaults=True):
    items: tuple[Item, ...] = ()
    names: tuple[str, ...] = ()  # of the target's columns, where a list gives them and a star hides their positions
    positional: bool = False  # an INSERT with no column list: the target's own order names the items
    in_place: bool = False  # an UPDATE or DELETE: other columns stay as they were
    view: bool = False
    tables: dict[str, Role] = {}
    keys: tuple[Input, ...] = ()
    grouped_by: tuple[str, ...] | None = None  # shapes of the values that are distinct together
    # Shapes of each part that decides the rows.
    joins: frozenset[str] = frozenset()
    outer_joins: frozenset[str] = frozenset()
    filters: frozenset[str] = frozenset()
    grouping: frozenset[str] = frozenset()

    def value(self, column: str) -> Value | None:
        named = next((item.value for item in self.items if item.name == column and item.value), None)
        stars = [item.star for item in self.items if item.star]
        if named or not stars:
            return named
        return Value(column, tuple(Input(table, column, certain=len(stars) == 1) for table in stars))


class Analysis(Struct, frozen=True, omit_defaults=True):
    """Empty for SQL that will not parse."""

    flows: dict[str, Flow] = {}  # by the table written, in lower case; a bare query is under ""
    reads: tuple[str, ...] = ()  # tables that it does not itself create


def same_table(written: str, name: str) -> bool:
    """Whether SQL that says `written` can mean the dataset `name`. Either may leave out the database or the schema."""
    short, long = sorted((f".{written.lower()}", f".{name.lower()}"), key=len)
    return long.endswith(short)
