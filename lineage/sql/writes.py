"""Reads one INSERT, UPDATE, DELETE or MERGE, and finds what it puts into which table."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from lineage.sql.flow import UNKNOWN, Flow, Item, Items, WriteMode
from lineage.sql.names import Source
from lineage.sql.parsing import Node
from lineage.sql.queries import QueryScope
from lineage.sql.sources import table_name

# This names the items of an INSERT that has no column list. It takes the table, the items and the columns to skip.
Fill = Callable[[str, Items, list[str]], Items]


class Write(NamedTuple):
    table: str
    flow: Flow
    mode: WriteMode
    positional: bool = False  # The items are in the order of the table's columns, whatever their names.


def target_name(node: Node) -> str:
    return table_name(node.this if isinstance(node, exp.Schema) else node).lower()


def listed_columns(node: Node) -> list[str]:
    columns = node.expressions if isinstance(node, exp.Schema | exp.Tuple) else []
    return [one.name.lower() for one in columns if isinstance(one, exp.Identifier | exp.Column | exp.ColumnDef)]


def inserted(node: Node, scope: QueryScope, fill: Fill) -> Iterator[Write]:
    target, names = target_name(node.this), listed_columns(node.this)
    table = node.this.this if isinstance(node.this, exp.Schema) else node.this
    flow = scope.query(node.expression) if node.expression else Flow(scope.visible.items)
    if (
        isinstance(node.expression, exp.Values)
        and not scope.sources
        and not any(one.value and one.value.inputs for one in flow.items)
    ):
        flow = Flow()  # A program supplied these rows, and the SQL does not say from where.
    if scope.sources:  # This is one target of a multi-table INSERT.
        scope.absorb(flow, "base")
        flow = scope.flow(flow.items)
    partition = table.args.get("partition") or node.args.get("partition")
    keys = partition.expressions if isinstance(partition, exp.Partition) else []
    fixed = [key.this.name.lower() for key in keys if isinstance(key, exp.EQ)]
    positional = not names and not node.args.get("by_name")
    if names:
        names += [key.name.lower() for key in keys if not isinstance(key, exp.EQ) and key.name.lower() not in names]
        flow = replace(flow, items=scope.steps.renamed(flow.items, names))
    elif positional and flow.items:
        flow = replace(flow, items=fill(target, flow.items, fixed))
    yield Write(target, flow, _insert_mode(node), positional and not fixed)
    if (conflict := node.args.get("conflict")) and flow.items:
        yield Write(target, _on_conflict(conflict, table, flow, scope.inner()), "merge")


def _on_conflict(conflict: Node, table: Node, new_rows: Flow, scope: QueryScope) -> Flow:
    scope.add_source(table, "outer")
    scope.sources.append(Source("excluded", "excluded", new_rows))
    for key in conflict.args.get("conflict_keys") or []:
        for column in key.find_all(exp.Column):
            scope.add_keys(scope.path(["excluded", column.name.lower()]).inputs, "group")
    for call in list(conflict.find_all(exp.Anonymous)):
        if call.name.upper() == "VALUES":  # This is MySQL's name for the new row.
            call.replace(exp.column(call.expressions[0].name, "excluded"))
    if where := conflict.args.get("where"):
        scope.add_keys(scope.value(where).inputs, "group")
    return Flow(tuple(item for _, item in _assigned(scope, conflict.expressions)), keys=tuple(scope.keys))


def _insert_mode(node: Node) -> WriteMode:
    if node.args.get("overwrite"):
        return "replace_part" if node.find(exp.Partition) else "replace"
    if node.args.get("where"):  # This is Databricks' INSERT INTO … REPLACE WHERE.
        return "replace_part"
    return "merge" if node.args.get("conflict") or node.args.get("alternative") or node.args.get("ignore") else "append"


def changed(node: Node, scope: QueryScope) -> Iterator[Write]:
    """Reads an UPDATE or a DELETE. In T-SQL and MySQL, its target may be the alias of any table that it joins."""
    others = [node.args["from_"].this] if node.args.get("from_") else node.args.get("using") or []
    sources = [source for source in (node.this, *others) if source]
    tables = [one for source in sources for one in source.find_all(exp.Table) if one.parent_select is None]
    named = (node.args.get("tables") or sources)[0]
    target = _aliased(named, [one for one in tables if one is not named]) or named
    if target is not named and named is node.this:
        sources.remove(named)
    for source in sources:
        scope.add_source(
            source, "base" if source is sources[0] else "outer" if isinstance(node, exp.Update) else "consulted"
        )
    if where := node.args.get("where"):
        scope.add_condition(where.this, "filter", "filters" if isinstance(node, exp.Delete) else "outer_joins")
    # MySQL can set columns of several tables at once. Elsewhere, a qualifier that is no table is a struct.
    by_alias = {one.alias_or_name.lower(): target_name(one) for one in tables if one is not named or one is target}
    items: dict[str, list[Item]] = {}
    for qualifier, item in _assigned(scope, node.expressions):
        items.setdefault(by_alias.get(qualifier, target_name(target)), []).append(item)
    for table, own in (items or {target_name(target): []}).items():
        flow = replace(scope.flow(own), in_place=True)
        # A DELETE that looks its rows up in another table replaces rows by key, so it counts as a merge.
        yield Write(table, flow, "replace_part" if isinstance(node, exp.Delete) and len(flow.tables) == 1 else "merge")


def _aliased(named: Node, tables: list[Node]) -> Node | None:
    if named.alias or named.args.get("joins"):
        return None
    name = target_name(named)
    return next((one for one in tables if name in (one.alias.lower(), "" if one.alias else target_name(one))), None)


def merged(node: Node, scope: QueryScope, fill: Fill) -> Iterator[Write]:
    target = target_name(node.this)
    scope.add_source(node.args["using"], "base")
    new_rows = scope.visible
    scope.add_source(node.this, "outer")
    both = scope.visible
    if on := node.args.get("on"):
        scope.add_condition(on, "join", "joins")
    for column in node.args.get("using_cond") or []:
        scope.add_keys((scope.steps.column(new_rows, column.name.lower()) or UNKNOWN).inputs, "join")
    parts: list[Items] = []
    for when in node.args["whens"].expressions:
        action = when.args.get("then")
        scope.visible = new_rows if isinstance(action, exp.Insert) else both
        for condition in filter(
            None, (when.args.get("condition"), isinstance(action, exp.DML) and action.args.get("where"))
        ):
            scope.add_condition(condition, "filter", "filters")
        if isinstance(action, exp.Update):
            parts.append(tuple(item for _, item in _assigned(scope, action.expressions)) or new_rows.items)
        elif isinstance(action, exp.Insert):
            parts.append(_merge_insert(action, scope, lambda items: fill(target, items, [])))
    yield Write(target, scope.flow(scope.steps.stacked(parts, by_name=True)), "merge")


def _merge_insert(action: Node, scope: QueryScope, fill: Callable[[Items], Items]) -> Items:
    listed, values = action.this, action.expression
    if isinstance(listed, exp.Tuple) and not values:  # sqlglot takes VALUES without a column list for a function.
        values, listed = listed.expressions[0], None
    if not values:
        return fill(scope.visible.items) if isinstance(listed, exp.Var) else scope.visible.items  # This is ROW or *.
    items = scope.entries(values.expressions)
    return scope.steps.renamed(items, listed_columns(listed)) if listed else fill(items)


def _assigned(scope: QueryScope, assignments: list[Node]) -> Iterator[tuple[str, Item]]:
    """Lists what a SET clause assigns, each with the table that qualifies its column."""
    aliases = {source.alias for source in scope.sources}
    for pair in (pair for pair in assignments if isinstance(pair, exp.EQ)):
        left, right = pair.this, pair.expression
        if not isinstance(left, exp.Tuple):
            columns, values = [left.unnest()], [scope.value(right)]
        elif isinstance(right, exp.Query):
            row = scope.value(right)
            columns = left.expressions
            values = [scope.steps.at(row.fields, place + 1) if row.fields else row for place in range(len(columns))]
        else:
            columns, values = left.expressions, [scope.value(one) for one in right.expressions]
        for column, value in zip(columns, values, strict=False):
            path = [part.name.lower() for part in column.find(exp.Column).parts]
            start = next((place + 1 for place, part in enumerate(path[:-1]) if part in aliases), 0)
            yield path[start - 1] if start else "", Item(path[start], value)
