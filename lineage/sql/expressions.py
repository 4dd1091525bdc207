"""Works out the value of an expression: its shape, and the columns that feed it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from msgspec.structs import replace
from sqlglot import exp

from lineage.sql.binding import NOTHING_KNOWN
from lineage.sql.flow import MANY, UNKNOWN, UNNAMED, Flow, Input, Item, Items, Use, Value
from lineage.sql.names import Context, Names
from lineage.sql.nulls import null_sources
from lineage.sql.parsing import Node
from lineage.sql.values import computed, shape_of, used_as, with_inputs, without

PICKS_A_VALUE = (exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.Cast)
KEEPS_THE_SIZE = (exp.Round, exp.Floor, exp.Ceil, exp.Cast)
UNORDERED = (exp.And, exp.Or, exp.EQ, exp.NEQ, exp.Add, exp.Mul)
# These give the structs that are their first argument, or an array of them. Their other arguments only choose.
KEEPS_THE_FIELDS = (
    exp.ArrayAgg, exp.Bracket, exp.Order, exp.Limit, exp.IgnoreNulls, exp.Window, exp.Filter, exp.Explode, exp.ArgMax,
    exp.ArgMin, exp.AnyValue, exp.HavingMax, exp.Min, exp.Max, exp.First, exp.Last, exp.FirstValue, exp.LastValue,
    exp.Lag, exp.Lead,
)  # fmt: skip
SEVERAL_COLUMNS = (exp.Inline, exp.Posexplode)
DATE_PARTS = {"year", "quarter", "month", "week", "day", "hour", "minute", "second"}
MOST_REPEATS = 4


class Expressions(Names, ABC):
    def __init__(self, context: Context, outer: Names | None) -> None:
        super().__init__(context, outer)
        self.windows: dict[str, Node] = {}

    @abstractmethod
    def subquery(self, node: Node) -> Flow: ...

    def entry(self, node: Node, position: int) -> Items:
        """Lists the columns that one entry of a select list or of a struct gives."""
        if isinstance(node, exp.Alias) and not isinstance(node.this, exp.Columns):
            return (Item(node.alias.lower(), self.value(node.this)),)
        if isinstance(node, exp.PropertyEQ):
            return (Item(node.name.lower(), self.value(node.expression)),)
        if _is_star(node):
            return self.star(node)
        if isinstance(node, exp.Aliases):
            return tuple(Item(name.name.lower(), self.value(node.this)) for name in node.expressions)
        if isinstance(node, SEVERAL_COLUMNS):
            return self.fields(self.value(node.this))
        is_pattern = isinstance(node, exp.Binary | exp.Apply) and _is_star(node.this)  # An example is `* LIKE 'a%'`.
        if is_pattern or (not isinstance(node, exp.Column) and node.find(exp.Columns)):
            return NOTHING_KNOWN
        return (Item(_output_name(node) or f"{UNNAMED}{position}", self.value(node)),)

    def entries(self, nodes: list[Node]) -> Items:
        return tuple(item for position, node in enumerate(nodes) for item in self.entry(node, position))

    def star(self, node: Node) -> Items:
        if isinstance(node, exp.Star):
            star, items = node, self.visible.items
            # An INSERT may rely on the positions of repeated columns, so repeats go only once self-joins multiply them.
            distinct = tuple(dict.fromkeys(items)) if len(self.sources) > 1 else items
            items = distinct if len(items) > MOST_REPEATS * len(distinct) else items
        elif isinstance(node, exp.Columns):
            return self.star(node.this)
        elif isinstance(node, exp.Dot):
            star, items = node.expression, self.fields(self.value(node.this))
        else:
            star, parts = node.this, _parts(node)[:-1]
            source, count = self.qualifier(parts)
            items = source.flow.items if source and count == len(parts) else self.fields(self.path(parts))
        if star.args.get("ilike"):
            return NOTHING_KNOWN
        for column in star.args.get("except_") or []:
            source = self.qualifier(_parts(column)[:-1])[0] if isinstance(column, exp.Column) else None
            own = [item for item in items if not source or item in source.flow.items]
            items = tuple(
                one for item in items for one in (without([item], [column.name.lower()]) if item in own else [item])
            )
        changed = {
            one.alias.lower(): Item(one.alias.lower(), self.value(one)) for one in star.args.get("replace") or []
        }
        for one in star.args.get("rename") or []:
            old = one.this.name.lower()
            value = changed[old].value if old in changed else self.steps.column(Flow(items), old)
            changed[old] = Item(one.alias.lower(), value or UNKNOWN)
        return self.steps.items("replace", [items, tuple(changed.values())], [*changed]) if changed else items

    def value(self, node: Node) -> Value:
        if special := SPECIAL.get(type(node)):
            if value := special(self, node):
                return value
        elif isinstance(node, exp.Query):
            return self._subquery(node)

        parts: list[tuple[str, Value]] = []
        settings: list[tuple[str, str]] = []
        inputs: list[Input] = []
        over_rows = isinstance(node, exp.AggFunc) and not isinstance(node, PICKS_A_VALUE)
        for key, argument in sorted(self._arguments(node).items()):
            for child in argument if isinstance(argument, list) else [argument]:
                if hasattr(child, "args"):
                    parts.append((key, value := self.value(child)))
                    if value.inputs:
                        inputs += used_as(value.inputs, _use(node, key))
                    over_rows |= value.over_rows
                elif child:
                    settings.append((key, str(child) if isinstance(node, exp.Literal) else str(child).lower()))
        shape = _shape(node, [(key, value.shape) for key, value in parts], settings)
        if isinstance(node, KEEPS_THE_SIZE) and "this" in dict(parts):
            rough = dict(parts)["this"].rough_shape
        elif any(value.unrounded for _, value in parts):
            rough = _shape(node, [(key, value.rough_shape) for key, value in parts], settings)
        else:
            rough = shape
        fields = self._kept_fields(node, parts) if any(value.fields for _, value in parts) else ()
        nulls = null_sources(node, parts)
        return Value(shape, tuple(dict.fromkeys(inputs)), over_rows, nulls, "" if rough == shape else rough, fields)

    def _arguments(self, node: Node) -> dict[str, object]:
        if isinstance(node, exp.Connector):
            return {"terms": list(node.flatten())}
        if isinstance(node, exp.Window) and node.alias.lower() in self.windows:
            definition = self.windows[node.alias.lower()]
            inherited = {key: part for key, part in self._arguments(definition).items() if key != "this"}
            return inherited | {key: part for key, part in node.args.items() if part and key != "alias"}
        arguments: dict[str, object] = node.args
        return arguments

    def _kept_fields(self, node: Node, parts: list[tuple[str, Value]]) -> Items:
        if isinstance(node, exp.Array | exp.Distinct | exp.Coalesce) and all(value.fields for _, value in parts):
            return self.steps.stacked([value.fields for _, value in parts])
        if not isinstance(node, KEEPS_THE_FIELDS) or not (struct := dict(parts).get("this")):
            return ()
        if isinstance(node, exp.Bracket) and node.expressions[0].is_string:
            return self.field(struct, node.expressions[0].name.lower()).fields
        choosing = [one for key, value in parts if key != "this" for one in value.inputs]
        return self._chosen_by(struct.fields, choosing)

    def _chosen_by(self, fields: Items, inputs: list[Input]) -> Items:
        """Adds to every field the columns that chose its struct."""
        conditions = Value("", tuple(used_as(inputs, "condition")))
        return self.steps.items("choose", [fields, (Item("", conditions),)]) if inputs and fields else fields

    def _subquery(self, node: Node) -> Value:
        flow = self.subquery(node)
        items = () if isinstance(node.parent, exp.Exists) else flow.items
        row = self.steps.row(items)
        rows = sorted(flow.joins | flow.outer_joins | flow.filters | flow.grouping)
        if len(items) == 1 and node.unnest().args.get("kind") != "STRUCT" and items[0].name != MANY:
            fields = items[0].value.fields if items[0].value else ()
        else:
            fields = items
        value = Value(shape_of(row.shape, rows), row.inputs, row.over_rows)
        # What decides the subquery's rows only chooses the value that this query gets.
        conditions = [replace(key, use="condition") for key in flow.keys]
        return replace(with_inputs(value, conditions), fields=self._chosen_by(fields, conditions))

    def _column(self, node: Node) -> Value | None:
        if isinstance(node.this, exp.Star):
            return self._row(node)
        if not isinstance(node.this, exp.Identifier):
            source, number = self.qualifier([node.table.lower()])[0], node.this.name
            return self.steps.at(source.flow.items, int(number)) if source and number.isdigit() else UNKNOWN
        parts, parent = _parts(node), node.parent
        if parts[-1] in ("nextval", "currval"):
            return Value(".".join(parts))
        # A function that the dialect does not know may take a part of a date, as DATEADD(day, 1, x) does.
        if parts[0] in DATE_PARTS and isinstance(parent, exp.Anonymous) and node.index == 0:
            return self.if_column(parts[0])
        return self.path(parts, isinstance(parent, exp.Alias | exp.Select))

    def _dot(self, node: Node) -> Value | None:
        if isinstance(node.expression, exp.Star):
            return self._row(node)
        if isinstance(node.expression, exp.Identifier):
            return self.field(self.value(node.this), node.name.lower())
        if isinstance(node.this, exp.Identifier) and self.context.dialect == "duckdb":  # This is `name.upper()`.
            call, first = self.value(node.expression), self.if_column(node.this.name.lower())
            return with_inputs(call, computed(first).inputs)
        return None

    def _row(self, node: Node) -> Value:
        if isinstance(node.parent, exp.Count):
            return Value("*")
        return computed(
            self.steps.row(self.entries(node.expressions) if isinstance(node, exp.Struct) else self.star(node))
        )

    def _bracket(self, node: Node) -> Value | None:
        if len(node.expressions) == 1 and node.expressions[0].is_string and isinstance(node.this, exp.Column):
            return self.steps.column(Flow(self.value(node.this).fields), node.expressions[0].name.lower())
        return None

    def _parameter(self, node: Node) -> Value | None:
        if isinstance(node, exp.PositionalColumn) or (self.context.dialect == "snowflake" and node.name.isdigit()):
            return self.steps.at(self.visible.items, int(node.name))
        return self.context.variables.get(node.name.lower())

    def _comprehension(self, node: Node) -> Value:
        elements, hidden = self.value(node.args["iterator"]), self.visible
        self.visible = Flow((Item(node.expression.name.lower(), elements), *hidden.items))
        parts = [self.value(part) for part in (node.this, node.args.get("condition")) if part]
        self.visible = hidden
        return computed(self.steps.row(tuple(Item("", value) for value in (elements, *parts))))


# Each of these gives a node's value, or None where the node is an expression like any other.
SPECIAL: dict[type, Callable[[Expressions, Node], Value | None]] = {
    exp.Alias: lambda scope, node: scope.value(node.this),
    exp.Paren: lambda scope, node: scope.value(node.this),
    exp.Identifier: lambda scope, node: Value(node.name.lower()),
    exp.Table: lambda scope, node: UNKNOWN,
    exp.Columns: lambda scope, node: scope._row(node) if _is_star(node) else UNKNOWN,
    exp.Column: Expressions._column,
    exp.Dot: Expressions._dot,
    exp.Star: Expressions._row,
    exp.Struct: Expressions._row,
    exp.Bracket: Expressions._bracket,
    exp.Parameter: Expressions._parameter,
    exp.Placeholder: Expressions._parameter,
    exp.PositionalColumn: Expressions._parameter,
    exp.Comprehension: Expressions._comprehension,
}


def _parts(column: Node) -> list[str]:
    return [part.name.lower() for key in ("catalog", "db", "table", "this") if (part := column.args.get(key))]


def _is_star(node: Node) -> bool:
    inner = (
        node.expression
        if isinstance(node, exp.Dot)
        else node.this
        if isinstance(node, exp.Column | exp.Columns)
        else node
    )
    return isinstance(inner, exp.Star)


def _output_name(node: Node) -> str:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return str(node.output_name).lower() if isinstance(node, exp.Column | exp.Dot | exp.Subquery) else ""


def _shape(node: Node, parts: list[tuple[str, str]], settings: list[tuple[str, str]]) -> str:
    return shape_of(node.key, sorted(shape for _, shape in parts) if isinstance(node, UNORDERED) else parts, settings)


def _use(node: Node, key: str) -> Use:
    if isinstance(node, exp.Coalesce):
        return "guarded"
    if isinstance(node, exp.If | exp.Case) and key == "this":
        return "condition"
    if isinstance(node, exp.Window | exp.Filter | exp.HavingMax) or (isinstance(node, exp.Order) and node.this):
        return "copied" if key == "this" else "condition"
    if isinstance(node, exp.ArgMax | exp.ArgMin) and key != "this":
        return "condition"
    if isinstance(node, PICKS_A_VALUE):
        return "copied"
    return "summed" if isinstance(node, exp.AggFunc) else "computed"
