"""Resolves a query, through its CTEs and subqueries, down to the columns of real tables."""

from collections import ChainMap
from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace
from sqlglot import exp

from lineage.sql.binding import NOTHING_KNOWN
from lineage.sql.flow import UNKNOWN, Flow, Item, Items, Value
from lineage.sql.names import Context, Names
from lineage.sql.parsing import Node
from lineage.sql.sources import Known, Sources
from lineage.sql.values import shape_of, without

# In these dialects a CTE can read itself without the word RECURSIVE.
ALWAYS_RECURSIVE = {"", "tsql", "oracle", "snowflake", "sqlite"}


def query_flow(node: Node, context: Context, known: Known, outer: Names | None = None) -> Flow:
    scope = QueryScope(context, with_ctes(node, context, known, outer), outer)
    if isinstance(node, exp.Select):
        return scope.select(node)
    if isinstance(node, exp.Values):
        rows = [scope.entries(row.expressions if isinstance(row, exp.Tuple) else [row]) for row in node.expressions]
        items = scope.steps.stacked(rows)
        return scope.flow(Item(f"column{place}", item.value or UNKNOWN) for place, item in enumerate(items, 1))
    if isinstance(node, exp.SetOperation):
        return scope.limited(node, _set_operation(node, context, scope.known, outer))
    if isinstance(node, exp.Subquery | exp.Paren):
        return scope.limited(node, query_flow(node.this, context, scope.known, outer))
    if isinstance(node, exp.Table | exp.Pivot | exp.Delete):
        scope.add_source(node if isinstance(node, exp.Table) else node.this, "base")
        if isinstance(node, exp.Pivot):
            scope.pivot(node)
        if where := node.args.get("where"):
            scope.add_condition(where.this, "filter", "filters")
        returning = node.args.get("returning")
        return scope.flow(scope.entries(returning.expressions) if returning else scope.visible.items)
    return Flow(NOTHING_KNOWN)


def with_ctes(node: Node, context: Context, known: Known, outer: Names | None = None) -> Known:
    if not (clause := node.args.get("with_")):
        return known
    scope = ChainMap[str, Flow]({}, known)  # type: ignore[arg-type]

    def read(query: Node, names: list[str]) -> Flow:
        flow = query_flow(query, context, scope, outer)
        return replace(flow, items=context.steps.renamed(flow.items, names)) if names else flow

    for cte in clause.expressions:
        name, query, names = cte.alias.lower(), cte.this, cte.alias_column_names
        if cte.args.get("scalar"):  # ClickHouse names an expression in this way, and `select` reads it.
            continue
        union = query.unnest()
        may_recur = isinstance(union, exp.Union) and (clause.recursive or context.dialect in ALWAYS_RECURSIVE)
        if not may_recur or all(one.db or one.name.lower() != name for one in union.expression.find_all(exp.Table)):
            scope[name] = read(query, names)
            continue
        # Each round of a recursive CTE can pass values on to other columns, so it is read until nothing is added.
        scope[name], seen = read(union.this, names), None
        while seen != (seen := _reach(scope[name], context)):
            scope[name] = read(query, names)
    return scope


def _reach(flow: Flow, context: Context) -> list[set[tuple[str, str]]]:
    guess = context.steps.guess
    lists = [guess.inputs(flow.keys), *(item.value.inputs for item in guess.items(flow.items) if item.value)]
    return [{(one.table, one.column) for one in inputs} for inputs in lists]


def _set_operation(node: Node, context: Context, known: Known, outer: Names | None) -> Flow:
    operations = [node]
    while isinstance(operations[-1].this, exp.SetOperation):  # Generated unions run to hundreds of branches.
        operations.append(operations[-1].this)
    flow = query_flow(operations[-1].this, context, known, outer)
    kinds = groupby(reversed(operations), lambda one: (one.key, one.args.get("distinct"), one.args.get("by_name")))
    for (kind, is_distinct, by_name), run in kinds:
        branches = [query_flow(one.expression, context, known, outer) for one in run]
        scope = QueryScope(context, known)
        scope.absorb(flow, "base")
        for branch in branches:
            scope.absorb(branch, "base" if kind == "union" else "consulted")
        stacked = scope.steps.stacked([flow.items, *(branch.items for branch in branches)], bool(by_name))
        if is_distinct or kind != "union":
            scope.parts["grouping"].add(kind)
            scope.add_keys(scope.steps.row(stacked).inputs, "group" if kind == "union" else "filter")
        flow = scope.flow(flow.items if kind == "except" else stacked)
    return flow


class QueryScope(Sources):
    """The tables that one SELECT, UPDATE or MERGE can see, and all that decides its rows."""

    def query(self, node: Node) -> Flow:
        return query_flow(node, self.context, self.known, self)

    def select(self, node: Node) -> Flow:
        clauses = node.args
        if first := clauses.get("from_"):
            self.add_source(first.this, "base")
        for join in clauses.get("joins") or []:
            self.add_join(join)
        for lateral in clauses.get("laterals") or []:
            self.add_source(lateral, "inner")
        self.windows = {window.name.lower(): window for window in clauses.get("windows") or []}
        self.aliases = {cte.alias.lower(): self.value(cte.this) for cte in node.ctes if cte.args.get("scalar")}
        if connect := clauses.get("connect"):
            self.aliases["level"] = Value("level")
            self.add_condition(connect, "join", "joins")
        items = self._select_list(node)
        for clause in filter(None, map(clauses.get, ("prewhere", "where"))):
            self.add_condition(clause.this, "filter", "filters")
        self.after_select = True
        self.aliases = Flow(items).named | self.aliases
        self._read_grouping(node, items)
        for clause in filter(None, map(clauses.get, ("having", "qualify"))):
            self.add_condition(clause.this, "filter", "filters")
        self._read_limit(node, items)
        return self.flow(items)

    def limited(self, node: Node, flow: Flow) -> Flow:
        """Applies the ORDER BY and LIMIT that follow a set operation or brackets."""
        if not node.args.get("limit") and not node.args.get("offset"):
            return flow
        self.visible = Flow(self.add_flow("", flow, "base"))
        self._read_limit(node, flow.items)
        return self.flow(flow.items)

    def _select_list(self, node: Node) -> Items:
        items: list[Item] = []
        for position, entry in enumerate(node.expressions):
            items += (own := self.entry(entry, position))
            if isinstance(entry, exp.Alias | exp.Aliases):
                self.aliases |= Flow(own).named
            if not isinstance(entry, exp.Column):
                for call in entry.find_all(exp.Explode, exp.Inline):  # Each element of the array makes a row.
                    if call.parent_select is node:
                        self.add_keys(self.value(call).inputs, "join")
        if node.args.get("kind") == "VALUE" and items[0].value and not isinstance(node.parent, exp.Array):
            return self.fields(items[0].value)
        excluded = [column.name.lower() for column in node.args.get("exclude") or []]
        return without(items, excluded) if excluded else tuple(items)

    def _read_grouping(self, node: Node, items: Items) -> None:
        group, distinct = node.args.get("group"), node.args.get("distinct")
        on = distinct and distinct.args.get("on")
        if distinct and not on:
            self.add_keys(self.steps.row(items).inputs, "group")
        if group and group.args.get("all"):
            aggregates = {entry.alias.lower() for entry in node.expressions if entry.find(exp.AggFunc)}
            values = [
                one.value for one in items if one.value and not one.value.over_rows and one.name not in aggregates
            ]
            self.add_keys(self.steps.row(Flow(items).gaps).inputs, "group")
        elif group or on:
            values = self._keys(list(group.iter_expressions()) if group else on.expressions, items)
        elif distinct:
            values = [item.value for item in items if item.value]
        else:
            return
        self.grouped_by = tuple(value.shape for value in values)
        self.parts["grouping"].add(shape_of(sorted(self.grouped_by) if group or on else "distinct"))
        also = self._keys(on.expressions, items) if group and on else []
        self.add_keys((found for value in values + also for found in value.inputs), "group")

    def _read_limit(self, node: Node, items: Items) -> None:
        limits = [self.value(clause).shape for clause in map(node.args.get, ("limit", "offset")) if clause]
        order, distinct = node.args.get("order"), node.args.get("distinct")
        picks_rows = limits or (distinct and distinct.args.get("on")) or isinstance(node.parent, exp.Array)
        terms = order.expressions if order and picks_rows else []
        values = self._keys([term.this for term in terms], items)
        self.add_keys((one for value in values for one in value.inputs), "filter" if limits else "group")
        if limits:
            directions = [bool(term.args.get("desc")) for term in terms]
            self.parts["filters"].add(shape_of(limits, [value.shape for value in values], directions))

    def _keys(self, keys: Sequence[Node], items: Items) -> list[Value]:
        """Reads the terms of GROUP BY, DISTINCT ON or ORDER BY, which may be positions or aliases."""
        values = []
        for key in keys:
            if key.is_int:
                values.append(self.steps.at(items, int(key.name)))
            elif isinstance(key, exp.Var) and key.name.upper() == "ALL":
                values.append(self.steps.row(items))
            elif isinstance(key, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
                values += [*self._keys(key.expressions, items), Value(key.key)]
            else:
                alias = self.aliases.get(key.name.lower()) if isinstance(key, exp.Column) and not key.table else None
                value = self.value(key)
                values.append(replace(value, shape=alias.shape) if alias else value)
        return values
