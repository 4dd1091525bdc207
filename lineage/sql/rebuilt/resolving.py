"""Finds the one query of a script, and ties each of its names to a table or a column that the catalogue lists."""

from msgspec import Struct
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from lineage.sql.flow import same_table
from lineage.sql.parsing import Node, parse

TABLE = "table_"  # A resolved query calls each table by this and the table's place in the `Setting`.
UNKNOWN_TABLE = f"{TABLE}unknown"
SOURCES = (exp.Table, exp.Subquery, exp.Lateral, exp.Unnest, exp.Values)


class Known(Struct, frozen=True):
    names: tuple[str, ...]
    columns: tuple[str, ...]  # These are in order, and as the catalogue spells them.


class Setting(Struct, frozen=True):
    """What a script may read and, unless it is a check, what it writes."""

    dialect: str
    tables: tuple[Known, ...]
    target: int | None = None  # This is the place of the table that it writes.


class UnresolvedError(ValueError):
    """The script holds no single query, or names something that the catalogue lacks."""


def query_of(sql: str, setting: Setting) -> tuple[Node, list[str]]:
    """Gives the query, and the names that its statement gives to the query's columns, if it gives any."""
    statements = [normalize_identifiers(one, setting.dialect) for one in parse(sql, setting.dialect)]
    found = [(one.unnest(), list[str]()) for one in statements if isinstance(one, exp.Query)]
    for one in statements if setting.target is not None else ():
        if isinstance(one, exp.Create | exp.Insert) and isinstance(one.expression, exp.Query):
            listed = one.this.expressions if isinstance(one.this, exp.Schema) else []
            if _place(one.this.find(exp.Table), setting) == (place := setting.target) and place is not None:
                query, columns = one.expression.unnest(), [column.name for column in listed]
                if ctes := one.args.get("with_"):
                    query.set("with_", ctes)
                by_position = setting.tables[place].columns if isinstance(one, exp.Insert) else ()
                found.append((query, columns or list(by_position)))
    if len(found) != 1:
        raise UnresolvedError
    return found[0][0].copy(), found[0][1]


def resolve(query: Node, names: list[str], setting: Setting, strictly: bool) -> Node:
    """Expands each star, and gives each column its source. No two sources or CTEs keep the same name."""
    if any(ctes.recursive for ctes in query.find_all(exp.With)):
        raise UnresolvedError
    _rename_tables(query, setting)
    for column in query.find_all(exp.Column):
        column.set("db", None)
        column.set("catalog", None)
    for call in query.find_all(exp.Initcap):  # The parser writes out the default delimiters, which cannot be quoted.
        if (
            call.expression
            and call.expression.name == Dialect.get_or_raise(setting.dialect).INITCAP_DEFAULT_DELIMITER_CHARS
        ):
            call.set("expression", None)
    columns = {f"{TABLE}{place}": dict.fromkeys(one.columns, "unknown") for place, one in enumerate(setting.tables)}
    schema = MappingSchema({name: own for name, own in columns.items() if own}, normalize=False)
    query = qualify(
        query,
        setting.dialect,
        schema=schema,
        validate_qualify_columns=strictly,
        allow_partial_qualification=not strictly,
    )
    _rename_sources(query)
    if not names:
        return query
    alias = exp.to_identifier("written", quoted=True)
    pairs = zip(query.named_selects, names, strict=False)
    shown = [exp.alias_(exp.column(own, alias.copy(), quoted=True), name, quoted=True) for own, name in pairs]
    return exp.select(*shown).from_(query.subquery(alias))


def _rename_tables(query: Node, setting: Setting) -> None:
    """Replaces the name of every table and CTE, so that no name from the event can reach a table by itself."""
    ctes = {id(cte): f"cte_{number}" for number, cte in enumerate(query.find_all(exp.CTE))}
    of_ctes = {
        id(table): ctes[id(source.expression.find_ancestor(exp.CTE))]
        for scope in traverse_scope(query)
        for table in scope.tables
        if not table.db and isinstance(source := scope.cte_sources.get(table.name), Scope)
    }
    for table in list(query.find_all(exp.Table)):
        if isinstance(table.this, exp.Identifier):
            place = _place(table, setting)
            name = of_ctes.get(id(table)) or (UNKNOWN_TABLE if place is None else f"{TABLE}{place}")
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            table.set("this", exp.to_identifier(name, quoted=True))
        table.set("db", None)
        table.set("catalog", None)
    for cte in query.find_all(exp.CTE):
        cte.args["alias"].set("this", exp.to_identifier(ctes[id(cte)], quoted=True))


def _rename_sources(query: Node) -> None:
    sources = [one for one in query.find_all(*SOURCES) if one.alias]
    names = {(id(one.parent_select), one.alias): f"source_{number}" for number, one in enumerate(sources)}
    for column in (one for one in query.find_all(exp.Column) if one.table):
        select = column.parent_select
        while select and (id(select), column.table) not in names:
            select = select.parent_select
        if select:
            column.set("table", exp.to_identifier(names[id(select), column.table], quoted=True))
    for source in sources:
        source.args["alias"].set("this", exp.to_identifier(names[id(source.parent_select), source.alias], quoted=True))


def _place(table: Node, setting: Setting) -> int | None:
    written = ".".join(part.name for part in table.parts)
    fits = [place for place, one in enumerate(setting.tables) if any(same_table(written, name) for name in one.names)]
    return fits[0] if len(fits) == 1 else None


def place_of(table: Node) -> int | None:
    """Gives the place in the setting of a resolved query's table. It is None for a CTE or a function."""
    number = table.name.removeprefix(TABLE) if isinstance(table.this, exp.Identifier) else ""
    return int(number) if number.isdecimal() else None


def conjuncts(condition: Node) -> list[Node]:
    condition = condition.unnest()
    return (
        [one for side in condition.flatten() for one in conjuncts(side)] if type(condition) is exp.And else [condition]
    )
