"""Builds a whole query again from its syntax tree, if every node of that tree is allowed."""

import re
from functools import lru_cache

import msgspec
from msgspec import Struct
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from lineage.sql.analysis import ODD_TREE
from lineage.sql.budget import within_budget
from lineage.sql.parsing import Node
from lineage.sql.rebuilt.allowed import is_allowed
from lineage.sql.rebuilt.resolving import SOURCES, UNKNOWN_TABLE, Setting, conjuncts, place_of, query_of, resolve
from lineage.sql.rebuilt.templates import slot

SOURCE = re.compile(r"source_\d+")


class Rebuilt(Struct, frozen=True):
    sql: str = ""  # Each table is a slot that holds its place in the setting. This is empty if the SQL was refused.
    columns: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()  # These filters on the table that the query writes were taken out. Never run them.
    is_summary: bool = False  # It aggregates all its rows into one, so that row says nothing by being there.
    counts_failures: bool = False  # It required a count of rows to be 0, and now gives those rows.


@lru_cache(maxsize=256)
def rebuild(sql: str, setting: Setting) -> Rebuilt:
    """A check that only picks rows of one table gets all their columns. A model is made to give all its rows."""
    return within_budget(_rebuild, Rebuilt, sql, msgspec.json.encode(setting).decode()) or Rebuilt()


def resolved(sql: str, setting: Setting, strictly: bool) -> Node:
    query, names = query_of(sql, setting)
    if setting.target is None and (_only_picks_rows(query) or _counts_failures(query)):
        query.set("expressions", [exp.Star()])
    return resolve(query, names, setting, strictly)


def _rebuild(sql: str, encoded: str) -> Rebuilt:
    setting = msgspec.json.decode(encoded, type=Setting)
    try:
        counts = setting.target is None and _counts_failures(query_of(sql, setting)[0])
        query = resolved(sql, setting, strictly=True)
        filters = _drop_filters_on_target(query, setting)
        if not (all(map(is_allowed, query.walk())) and _reads_only_known_columns(query, setting)):
            return Rebuilt()
        for table in query.find_all(exp.Table):
            if (place := place_of(table)) is not None:
                table.set("this", exp.Var(this=slot(place)))
        text = query.sql(setting.dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
        return Rebuilt(text, tuple(query.named_selects), filters, _is_summary(query), counts)
    except (SqlglotError, *ODD_TREE):
        return Rebuilt()


def _is_plain(query: Node) -> bool:
    return isinstance(query, exp.Select) and not any(map(query.args.get, ("joins", "group", "distinct", "having")))


def _only_picks_rows(query: Node) -> bool:
    return _is_plain(query) and all(isinstance(one, exp.Column | exp.Literal) for one in query.selects)


def _counts_failures(query: Node) -> bool:
    return _is_plain(query) and [one.unalias().sql() for one in query.selects] == ["COUNT(*) = 0"]


def _is_summary(query: Node) -> bool:
    if not isinstance(query, exp.Select) or query.args.get("group") or query.args.get("having"):
        return False
    aggregates = [one for shown in query.selects for one in shown.find_all(exp.AggFunc)]
    return not query.args.get("from_") or any(one.find_ancestor(exp.Window, exp.Select) is query for one in aggregates)


def _drop_filters_on_target(query: Node, setting: Setting) -> tuple[str, ...]:
    """An incremental model selects the rows that its own table lacks. Without that filter it gives the whole table."""
    dropped = []
    for where in list(query.find_all(exp.Where)) if setting.target is not None else ():
        for condition in conjuncts(where.this):
            if any(place_of(table) == setting.target for table in condition.find_all(exp.Table)):
                dropped.append(SOURCE.sub("", condition.sql()))
                condition.replace(exp.true())
    return tuple(dropped)


def _reads_only_known_columns(query: Node, setting: Setting) -> bool:
    """PostgreSQL takes `t.name` for a call of the function `name` if `t` has no such column, so each must have it."""
    ctes = {cte.alias: set(cte.alias_column_names or cte.this.named_selects) for cte in query.find_all(exp.CTE)}
    columns: dict[str, set[str]] = {}
    for source in query.find_all(*SOURCES):
        if isinstance(source, exp.Table) and source.name == UNKNOWN_TABLE:
            return False
        if source.alias_column_names:
            own = set(source.alias_column_names)
        elif isinstance(source, exp.Table):
            place = place_of(source)
            own = ctes.get(source.name, set()) if place is None else set(setting.tables[place].columns)
        else:
            own = set(source.this.named_selects) if isinstance(source.this, exp.Query) else set()
        columns[source.alias] = own & columns.get(source.alias, own)
    return all(one.name in columns.get(one.table, ()) for one in query.find_all(exp.Column) if one.table)
