"""Finds the columns that PIVOT and UNPIVOT give, and the columns that decide their rows."""

from sqlglot import exp

from lineage.sql.expressions import Expressions
from lineage.sql.flow import MANY, UNNAMED, Input, Item, Items, Value
from lineage.sql.parsing import Node
from lineage.sql.values import either, shape_of, used_as, with_inputs, without

VALUES_BEFORE_NAMES = {"bigquery", "tsql"}  # This is the order of the columns that UNPIVOT adds.


def pivoted(scope: Expressions, node: Node) -> tuple[Items, list[Input]]:
    """`scope` holds what is pivoted. A node with a table of its own is DuckDB's statement, and not a clause."""
    kept, added, keys = (_unpivot if node.args.get("unpivot") else _pivot)(scope, node)
    names = [name.lower() for name in node.alias_column_names]
    if len(names) < len(added) or scope.context.dialect == "duckdb":  # DuckDB lets a list name only the first columns.
        return scope.steps.renamed(kept + added, names), keys
    # The added columns come last, so their names are known even where the other columns are not.
    start = len(names) - len(added)
    return scope.steps.renamed(kept, names[:start]) + scope.steps.renamed(added, names[start:]), keys


def _pivot(scope: Expressions, node: Node) -> tuple[Items, Items, list[Input]]:
    aggregates, fields = (
        (node.args.get("using") or [], node.expressions) if node.this else (node.expressions, node.args["fields"])
    )
    spread = [field.this if isinstance(field, exp.In) else field for field in fields]
    if group := node.args.get("group"):
        kept = scope.entries(group.expressions)
    else:
        used = [column.name.lower() for part in (*aggregates, *spread) for column in part.find_all(exp.Column)]
        kept = without(scope.visible.items, used)
    choosing = used_as((one for column in spread for one in scope.value(column).inputs), "condition")
    values = [with_inputs(scope.value(one), choosing) for one in aggregates] or [Value("count", tuple(choosing), True)]
    # sqlglot names the columns as the dialect does, with all the aggregates of one listed value together.
    names = [column.name.lower() for column in node.args.get("columns") or []]
    added = tuple(Item(name, values[place % len(values)]) for place, name in enumerate(names))
    return kept, added or (Item(MANY, either(values)),), used_as(scope.steps.row(kept).inputs, "group")


def _unpivot(scope: Expressions, node: Node) -> tuple[Items, Items, list[Input]]:
    if into := node.args.get("into"):
        label, names, listed = into.name, [one.name for one in into.expressions], node.expressions
    elif node.this:
        label, names, listed = "name", ["value"], node.expressions
    else:
        field, names = node.args["fields"][0], [one.name for part in node.expressions for one in _members(part)]
        label, listed = field.this.name, field.expressions
    groups = [_members(entry.this if isinstance(entry, exp.Alias) else entry) for entry in listed]
    kept = without(scope.visible.items, [column.name.lower() for group in groups for column in group])
    if isinstance(pattern := groups[0][0], exp.Columns):
        excluded = pattern.this.args.get("except_") if isinstance(pattern.this, exp.Star) else None
        kept = scope.entries(excluded) if excluded else kept
    values = [either(scope.value(column) for column in columns) for columns in zip(*groups, strict=False)]
    inputs = [one for value in values for one in value.inputs]
    # The label is a constant for each listed column. A row is left out where its value is null.
    labels = (
        Item(
            label.lower() or UNNAMED,
            Value(shape_of([one.alias_or_name.lower() for one in listed]), tuple(used_as(inputs, "condition"))),
        ),
    )
    measures = tuple(map(Item, map(str.lower, names), values))
    added = measures + labels if scope.context.dialect in VALUES_BEFORE_NAMES else labels + measures
    return kept, added, [] if node.args.get("include_nulls") else used_as(inputs, "filter")


def _members(node: Node) -> list[Node]:
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node.unnest()]
