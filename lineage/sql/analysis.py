"""Reads a script of SQL statements in order, and finds the flow into each table that the script writes."""

from collections import ChainMap
from collections.abc import Iterable
from functools import lru_cache, reduce

from msgspec.structs import replace
from sqlglot import exp

from lineage.sql.binding import NOTHING_KNOWN
from lineage.sql.budget import within_budget
from lineage.sql.flow import UNKNOWN, Analysis, Flow, Items, Value, WriteMode, same_table
from lineage.sql.names import Context
from lineage.sql.parsing import Node, dialect_name
from lineage.sql.procedures import Branch, Unread, Variable, statements, unread
from lineage.sql.queries import QueryScope, with_ctes
from lineage.sql.sources import table_flow
from lineage.sql.writes import Write, changed, inserted, listed_columns, merged, target_name

# sqlglot accepts much that is not SQL, and builds trees of any shape from it.
ODD_TREE = (RecursionError, AttributeError, TypeError, ValueError, LookupError)
NOT_UNDERSTOOD = Flow(NOTHING_KNOWN, keys=UNKNOWN.inputs)


@lru_cache(maxsize=1024)
def analyse(sql: str, dialect: str = "") -> Analysis:
    return (within_budget(_analyse, Analysis, sql, dialect) or Analysis(past_budget=True)) if sql else Analysis()


def _analyse(sql: str, dialect: str) -> Analysis:
    script = _Script(Context(dialect_name(dialect)))
    try:
        for statement in statements(sql, script.context.dialect):
            try:
                script.run(statement)
            except ODD_TREE:  # The other statements still count, but what this one writes is unknown.
                for table in unread(statement.sql()):
                    script.run(table)
        return script.analysis()
    except ODD_TREE:
        return Analysis()


class _Script:
    def __init__(self, context: Context) -> None:
        self.context, self.steps = context, context.steps
        self.writes: dict[str, list[Write]] = {}
        self.created: dict[str, int] = {}  # Each table that the script made has the number of the branch that made it.
        self.known: dict[str, Flow] = {}  # A later read of such a table resolves to the table's own inputs.
        self.declared: dict[str, list[str] | str] = {}  # These are a table's columns, or the table that it is like.
        self.emptied: set[str] = set()
        self.branches = 0

    def analysis(self) -> Analysis:
        flows = {table: self.steps.finished(self._flow(table)) for table in self.writes}
        reads = tuple(sorted({table for flow in flows.values() for table in flow.tables}))
        if self.branches:  # Nothing says which statements ran, and so whether old rows were removed.
            return Analysis({table: replace(flow, mode="") for table, flow in flows.items()}, reads)
        return Analysis(flows, reads, tuple(sorted(self.emptied - flows.keys())))

    def run(self, node: Node) -> None:
        match node:
            case Branch():
                self.branches += 1
            case Variable(name, query):
                self._set(name.lower(), query)
            case Unread(table):
                self._add([Write(table, NOT_UNDERSTOOD, "")])
            case _:
                ctes = clause.expressions if (clause := node.args.get("with_")) else []
                changes = [cte.this for cte in ctes if isinstance(cte.this, exp.DML)]
                reads_own_ctes = isinstance(node, exp.Query) and not changes
                known = self.known if reads_own_ctes else with_ctes(node, self.context, self.known)
                for statement in (*changes, node):
                    self._statement(statement, QueryScope(self.context, known))

    def _statement(self, node: Node, scope: QueryScope) -> None:
        match node:
            case exp.Query() | exp.Pivot():
                self._query(node, scope)
            case exp.Create() if node.kind in ("TABLE", "VIEW"):
                self._define(node, scope)
            case exp.Cache() if node.expression:
                self._create(target_name(node.this), scope.query(node.expression), "view")
            case exp.Insert() if node.expression:
                self._add(inserted(node, scope, self._fill))
            case exp.MultitableInserts():
                self._insert_into_several(node, scope)
            case exp.Delete() if not any(map(node.args.get, ("where", "using", "tables"))):
                self.emptied.add(target_name(node.this))
            case exp.Update() | exp.Delete():
                self._add(changed(node, self._seeing_own_rows(node.this, scope)))
            case exp.Merge():
                self._add(merged(node, scope, self._fill))
            case exp.Copy() | exp.LoadData() if node.args.get("kind", True):
                self._add([Write(target_name(node.this), NOT_UNDERSTOOD, "")])
            case exp.TruncateTable() if not node.args.get("partition"):
                self._empty(node.expressions)
            case exp.Drop() if node.kind == "TABLE":
                self._empty(node.find_all(exp.Table))
            case exp.Alter():
                self._alter(node, scope)

    def _query(self, node: Node, scope: QueryScope) -> None:
        first = node
        while isinstance(first, exp.SetOperation):
            first = first.this
        into = first.args.get("into")
        targets = [one for one in (into.this, *into.expressions) if one] if into else []
        setting = [
            one.this for one in first.expressions if isinstance(one, exp.EQ) and isinstance(one.this, exp.Parameter)
        ]
        if variables := setting or [
            one for one in targets if targets[1:] or one.name.lower() in self.context.variables
        ]:
            row = scope.value(node)
            for place, variable in enumerate(variables, 1):
                is_field = len(variables) > 1 and row.fields
                self.context.variables[variable.name.lower()] = self.steps.at(row.fields, place) if is_field else row
        elif into:
            self._create(target_name(into.this), scope.query(node), "replace")
        else:
            self._add([Write("", scope.query(node), "")])

    def _set(self, name: str, query: Node | None) -> None:
        if query:
            scope = QueryScope(self.context, self.known)
            self.context.variables[name] = scope.value(query) if isinstance(query, exp.Query) else UNKNOWN
        self.context.variables.setdefault(name, Value(name))

    def _define(self, node: Node, scope: QueryScope) -> None:
        table, names = target_name(node.this), listed_columns(node.this)
        like, clone = node.find(exp.LikeProperty), node.args.get("clone")
        flow = scope.query(query) if (query := node.expression or (clone and clone.this)) else Flow()
        is_view = node.kind == "VIEW" and not node.find(exp.MaterializedProperty)
        # With IF NOT EXISTS, a table that is already there keeps its rows.
        keeps = node.args.get("exists") and table not in self.emptied
        flow = replace(flow, items=self.steps.renamed(flow.items, names))
        self._create(table, flow, "view" if is_view else "" if keeps else "replace")
        if not query and (like or names):
            partitions = node.find(exp.PartitionedByProperty)
            names += [name for name in listed_columns(partitions and partitions.this) if name not in names]
            self.declared[table] = target_name(like.this) if like else names

    def _insert_into_several(self, node: Node, outer: QueryScope) -> None:
        for entry in node.expressions:
            scope, is_conditional = outer.inner(), isinstance(entry, exp.ConditionalInsert)
            scope.add_source(node.args["source"], "base")
            if is_conditional and entry.expression:
                scope.add_condition(entry.expression, "filter", "filters")
            insert = entry.this if is_conditional else entry
            if isinstance(insert.expression, exp.Select):  # In Hive, each target has a SELECT without a FROM.
                insert.expression.set("from_", exp.From(this=node.args["source"].copy()))
                scope = outer.inner()
            self._add(inserted(insert, scope, self._fill))

    def _seeing_own_rows(self, target: Node, scope: QueryScope) -> QueryScope:
        """An UPDATE reads what earlier statements of the script put into its table, beside the rows that were there."""
        table = target_name(target) if isinstance(target, exp.Table) else ""
        earlier = [
            write.flow.items for write in self.writes.get(table, ()) if len(write.flow.tables) > write.flow.in_place
        ]
        if earlier and table not in self.known:
            stored = table_flow(table)
            items = self.steps.stacked([stored.items, *earlier], by_name=True)
            scope.known = ChainMap({table: replace(stored, items=items)}, dict(scope.known))
        return scope

    def _alter(self, node: Node, scope: QueryScope) -> None:
        table = target_name(node.this)
        for action in node.args.get("actions") or []:
            if isinstance(action, exp.Query):
                self._create(table, scope.query(action), "view")
            elif isinstance(action, exp.AlterRename | exp.SwapTable):
                other = target_name(action.this)
                other = other if "." in other or "." not in table else f"{table.rpartition('.')[0]}.{other}"
                old, new = (
                    (other, table) if isinstance(action, exp.SwapTable) and other in self.writes else (table, other)
                )
                if old in self.writes:
                    self.writes[new], self.created[new] = self.writes.pop(old), self.branches
                    self.known[new] = self._flow(new)
                    self.known.pop(old, None)
                    self.created.pop(old, None)

    def _empty(self, tables: Iterable[Node]) -> None:
        for table in map(target_name, tables):
            self.emptied.add(table)
            if table in self.created and not self.branches:
                self.writes[table] = [Write(table, Flow(), "replace")]

    def _fill(self, table: str, items: Items, skipped: list[str]) -> Items:
        like = self.declared.get(table, table)
        if isinstance(like, str):
            return self.steps.items("fill", [items], [like, *skipped])
        return self.steps.renamed(items, [name for name in like if name not in skipped])

    def _create(self, table: str, flow: Flow, mode: WriteMode) -> None:
        if self.created.get(table, self.branches) == self.branches:  # Otherwise either statement may have made it.
            self.writes.pop(table, None)
        self.created[table] = self.branches
        self.known.pop(table, None)
        self.declared.pop(table, None)
        self._add([Write(table, flow, mode, positional=True)])

    def _add(self, writes: Iterable[Write]) -> None:
        for write in list(writes):
            replaces = write.mode != "view" and write.table in self.emptied
            self.writes.setdefault(write.table, []).append(write._replace(mode="replace") if replaces else write)
            if write.table in self.created and write.flow.items:
                self.known[write.table] = self._flow(write.table)

    def _flow(self, table: str) -> Flow:
        """Combines all that the script has written to a table."""
        writes = self.writes[table]
        mode = reduce(_combined, (write.mode for write in writes))
        flows = [write.flow for write in writes if write.flow.items or write.flow.tables]
        if len(flows) < 2:
            return replace(flows[0] if flows else Flow(), mode=mode)
        scope = QueryScope(self.context, {})
        for flow in flows:
            scope.absorb(flow, "base")
        in_order = self.steps.stacked([write.flow.items for write in writes if write.positional])
        items = self.steps.stacked([in_order, *(one.flow.items for one in writes if not one.positional)], by_name=True)
        return replace(scope.flow(items), in_place=all(flow.in_place for flow in flows), mode=mode)


def flow_into(analysis: Analysis, names: list[str]) -> Flow | None:
    """Finds the flow into the dataset with these names. A bare query, as dbt sends, describes its one output."""
    found = next(
        (flow for table, flow in analysis.flows.items() if table and any(same_table(table, name) for name in names)),
        None,
    )
    found = found or (analysis.flows.get("") if len(analysis.flows) == 1 else None)
    return found if found and (found.in_place or found.items not in ((), NOTHING_KNOWN)) else None


def _combined(first: WriteMode, second: WriteMode) -> WriteMode:
    """Combines the modes of two statements on one table. The mode that removes more rows wins."""
    return max(first, second, key=("", "alter", "view", "append", "merge", "replace_part", "replace").index)


def write_mode(analysis: Analysis, names: list[str]) -> WriteMode:
    """Tells how the script changes the dataset that has these names."""
    modes: dict[str, WriteMode] = dict.fromkeys(analysis.emptied, "replace")
    modes |= {table: flow.mode for table, flow in analysis.flows.items() if table}
    return next((mode for table, mode in modes.items() if any(same_table(table, name) for name in names)), "")
