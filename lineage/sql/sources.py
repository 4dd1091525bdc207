"""Reads a FROM clause: its tables, table functions and joins, and all that decides its rows."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Self

from msgspec.structs import replace
from sqlglot import exp

from lineage.sql.binding import NOTHING_KNOWN
from lineage.sql.expressions import Expressions
from lineage.sql.flow import MANY, UNKNOWN, Flow, Input, Item, Items, Role, Use, Value
from lineage.sql.names import Context, Names, Source
from lineage.sql.parsing import Node
from lineage.sql.pivots import pivoted
from lineage.sql.values import computed, either, shape_of, used_as, without

Known = Mapping[str, Flow]  # These are CTEs, and the tables that earlier statements made.

ROLES: list[Role] = ["base", "inner", "outer", "consulted"]
SIDES: dict[str, Role] = {"LEFT": "outer", "RIGHT": "base", "FULL": "base"}
# These table functions make rows from their arguments alone. Any other that is given no column reads something unseen.
GENERATORS = (exp.Unnest, exp.Explode, exp.Inline, exp.GenerateSeries, exp.GenerateDateArray, exp.Generator)
KEEP_JOIN_KEYS_IN_PLACE = {"duckdb", "sqlite"}  # In other dialects, `*` gives the columns of USING first.


def table_name(table: Node) -> str:
    """Spells a table's name. T-SQL's temporary tables and table variables keep their marks."""
    if isinstance(table.this, exp.Parameter):
        return f"@{table.this.name}"
    marks = table.this.args if isinstance(table.this, exp.Identifier) else {}
    return ("#" if marks.get("temporary") or marks.get("global_") else "") + ".".join(part.name for part in table.parts)


def table_flow(name: str) -> Flow:
    return Flow((Item(MANY, star=name),), tables={name: "base"}, joins=frozenset([name.lower().rpartition(".")[2]]))


class Sources(Expressions):
    def __init__(self, context: Context, known: Known, outer: Names | None = None) -> None:
        super().__init__(context, outer)
        self.known = known
        self.tables: dict[str, Role] = {}
        self.keys: dict[Input, None] = {}
        self.parts: dict[str, set[str]] = {"joins": set(), "outer_joins": set(), "filters": set(), "grouping": set()}
        self.grouped_by: tuple[str, ...] | None = None

    @abstractmethod
    def query(self, node: Node) -> Flow: ...

    def subquery(self, node: Node) -> Flow:
        flow = self.query(node)
        for table in flow.tables:
            self.tables.setdefault(table, "consulted")
        return flow

    def inner(self) -> Self:
        return type(self)(self.context, self.known, self)

    def flow(self, items: Iterable[Item]) -> Flow:
        parts: dict[str, Any] = {name: frozenset(shapes) for name, shapes in self.parts.items()}
        return Flow(tuple(items), tables=self.tables, keys=tuple(self.keys), grouped_by=self.grouped_by, **parts)

    def absorb(self, flow: Flow, role: Role) -> None:
        for table, inner in flow.tables.items():
            combined = max(role, inner, key=ROLES.index)
            self.tables[table] = min(self.tables.get(table, combined), combined, key=ROLES.index)
        self.keys.update(dict.fromkeys(flow.keys))
        for name in self.parts:
            # Whatever happens inside an outer-joined table cannot remove a row of this query.
            self.parts["outer_joins" if role == "outer" else name] |= getattr(flow, name)

    def add_keys(self, inputs: Iterable[Input], use: Use) -> None:
        self.keys.update(dict.fromkeys(used_as(inputs, use)))

    def add_condition(self, condition: Node, use: Use, part: str) -> None:
        condition = condition.unnest() if isinstance(condition, exp.Paren) else condition
        for term in condition.flatten() if isinstance(condition, exp.And) else [condition]:
            value = self.value(term)
            self.add_keys(value.inputs, use)
            self.parts[part].add(value.shape)

    def add_source(self, node: Node, role: Role) -> None:
        items = self._source(node, role)
        self.visible = Flow(self.visible.items + items)
        for join in node.args.get("joins") or []:
            self.add_join(join)

    def add_flow(self, alias: str, flow: Flow, role: Role, table: str = "") -> Items:
        self.grouped_by = None if self.sources else flow.grouped_by
        self.sources.append(Source(alias.lower(), table, flow))
        self.absorb(flow, role)
        return flow.items

    def add_join(self, join: Node) -> None:
        if join.kind == "ARRAY":
            self._array_join([join.this, *join.expressions])
            return
        if join.side == "RIGHT":
            self.tables = {table: max(role, "outer", key=ROLES.index) for table, role in self.tables.items()}
        role = "consulted" if join.kind in ("SEMI", "ANTI") else SIDES.get(join.side, "inner")
        part, left = "outer_joins" if role == "outer" else "joins", self.visible
        self.add_source(join.this, role)
        right = Flow(self.visible.items[len(left.items) :])
        for condition in filter(None, map(join.args.get, ("on", "match_condition"))):
            self.add_condition(condition, "join", part)
        if names := [column.name.lower() for column in join.args.get("using") or []]:
            self.parts[part].update(shape_of("eq", [name, name]) for name in names)
            self.visible = Flow(self._using(names, left, right, join.side))
        elif join.method == "NATURAL":
            shared = self.steps.items("shared", [left.items, right.items])
            self.add_keys(self.steps.row(shared).inputs, "join")
            first = () if self.context.dialect in KEEP_JOIN_KEYS_IN_PLACE else shared
            self.visible = Flow(self.steps.stacked([first, left.items, right.items], by_name=True))
        if role == "consulted":
            self.visible = left
        for pivot in join.args.get("pivots") or []:
            self.pivot(pivot)

    def pivot(self, node: Node) -> None:
        """Replaces all the sources so far with their PIVOT or UNPIVOT."""
        items, keys = pivoted(self, node)
        self.keys.update(dict.fromkeys(keys))
        self.parts["grouping"].add(shape_of(node.key, bool(node.args.get("unpivot"))))
        self.grouped_by, self.visible = None, Flow(items)
        aliases = [node.alias.lower()] if node.alias else [source.alias for source in self.sources]
        self.sources = [Source(alias, "", self.visible) for alias in aliases]

    def _using(self, names: list[str], left: Flow, right: Flow, side: str) -> Items:
        merged = []
        for name in names:
            first, second = (self.steps.column(flow, name) or UNKNOWN for flow in (left, right))
            self.add_keys(first.inputs + second.inputs, "join")
            merged.append(
                Item(name, first if side == "LEFT" else second if side == "RIGHT" else either([first, second]))
            )
        if self.context.dialect in KEEP_JOIN_KEYS_IN_PLACE:
            return self.steps.items("replace", [left.items, tuple(merged)], names) + without(right.items, names)
        return (*merged, *without(left.items + right.items, names))

    def _array_join(self, arrays: list[Node]) -> None:
        elements = self.entries(arrays)
        self.add_keys(self.steps.row(elements).inputs, "join")
        self.visible = Flow(without(self.visible.items, [item.name for item in elements]) + elements)

    def _source(self, node: Node, role: Role, with_pivots: bool = True) -> Items:
        """Adds a source under its alias, and lists the columns that it adds to `*`."""
        if with_pivots and node.args.get("pivots"):
            scope = self.inner()
            scope.visible = Flow(scope._source(node, "base", with_pivots=False))
            for pivot in node.args["pivots"]:
                scope.pivot(pivot)
            return self._adopt(scope, role)
        inner, table = node.this if isinstance(node, exp.Lateral | exp.TableFromRows) else node, ""
        if _is_nested(inner):
            scope = self.inner()
            scope.add_source(inner.this, "base")
            if not node.alias:
                return self._adopt(scope, role)
            flow = scope.flow(scope.visible.items)
        elif isinstance(inner, exp.Query | exp.Values | exp.Pivot):
            flow = self.query(inner)
        elif name := self._table_name(inner):
            flow, table = self.known.get(name.lower()) or table_flow(name), "" if node.alias else name
        else:
            return self._generated(node, inner)
        if names := node.alias_column_names:
            flow = replace(flow, items=self.steps.renamed(flow.items, names))
        return self.add_flow(node.alias or table.rpartition(".")[2].lstrip("#@"), flow, role, table)

    def _adopt(self, scope: Self, role: Role) -> Items:
        self.grouped_by = None if self.sources else scope.grouped_by
        self.sources += scope.sources
        self.generated += scope.generated
        self.absorb(scope.flow(()), role)
        return scope.visible.items

    def _table_name(self, node: Node) -> str:
        """Gives the name of the table that a source is, or nothing if it is a function or a path to an array."""
        named = node.this if isinstance(node, exp.Table) else node
        if isinstance(named, exp.Literal | exp.DynamicIdentifier):  # Snowflake has TABLE('t') and IDENTIFIER('t').
            text = named if isinstance(named, exp.Literal) else named.this
            return str(text.name).replace('"', "") if text.is_string else ""
        if not isinstance(node, exp.Table) or not isinstance(named, exp.Identifier | exp.Dot | exp.Parameter):
            return ""
        source = self.qualifier([node.parts[0].name.lower()])[0] if node.db else None
        return (
            "" if source and not source.table and self.context.dialect in ("bigquery", "redshift") else table_name(node)
        )

    def _generated(self, node: Node, inner: Node) -> Items:
        """Adds UNNEST, FLATTEN or another table function."""
        if isinstance(inner, exp.Table) and isinstance(inner.this, exp.Identifier | exp.Dot):
            values = [self.path([part.name.lower() for part in inner.parts])]
        else:
            call = inner.this if isinstance(inner, exp.Table) else inner
            if not isinstance(call, exp.Func):
                return self._opaque(node)
            values = [self.value(one) for one in (call.expressions if isinstance(call, exp.Unnest) else [call])]
            if not isinstance(call, GENERATORS) and not values[0].inputs:
                values = [UNKNOWN]
        whole = computed(either(values))
        self.add_keys(whole.inputs, "join")
        self.parts["joins"].add(whole.shape)
        names = [name.lower() for name in node.alias_column_names]
        alias = node.alias.lower() or (names[0] if len(names) == 1 else "")
        if len(names) == len(values) > 1:
            items = tuple(map(Item, names, map(computed, values)))
        elif len(names) > 1 and whole.fields:
            items = self.steps.renamed(whole.fields, names)
        elif names and (node.alias or len(names) > 1):
            items = tuple(Item(name, whole) for name in names)
        else:  # The alias is the element, and the fields of a struct are columns too.
            items = (*([Item(alias, whole)] if alias else []), *self.fields(whole))
            self.generated += Flow(items).gaps if alias else ()
        if offset := inner.args.get("offset"):
            name = offset.name.lower() if isinstance(offset, exp.Identifier) else "offset"
            items += (Item(name, Value("offset", tuple(used_as(whole.inputs, "condition")))),)
        self.grouped_by = None
        self.sources.append(Source(alias, "", Flow(items)))
        return items

    def _opaque(self, node: Node) -> Items:
        """Adds a source that is not understood. Only the tables that it reads are known."""
        names = (self._table_name(table) for table in node.find_all(exp.Table))
        flows = [self.known.get(name.lower()) or table_flow(name) for name in names if name]
        tables: dict[str, Role] = {table: "base" for flow in flows for table in flow.tables}
        return self.add_flow(
            node.alias, Flow(NOTHING_KNOWN, tables=tables, keys=UNKNOWN.inputs if tables else ()), "base"
        )


def _is_nested(node: Node) -> bool:
    """Tells whether brackets hold tables with aliases of their own, and not a query."""
    if not isinstance(node, exp.Subquery):
        return False
    inner = node.this
    has_own = isinstance(inner, exp.Subquery) and any(map(inner.args.get, ("alias", "joins", "pivots")))
    return has_own or isinstance(inner, exp.Table | exp.Unnest) or _is_nested(inner)
