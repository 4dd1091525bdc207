"""Finds the columns that reach the parts of a query on which a database can refuse to go on."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Literal

from sqlglot import exp

from lineage.sql.analysis import analyse
from lineage.sql.budget import within_budget
from lineage.sql.flow import Analysis
from lineage.sql.parsing import Node, dialect_name, parse

# "divisors" are not guarded against zero. "casts" are cast to a type that not every value fits. "numbers" are used as
# numbers. "columns" have one of the given names.
Part = Literal["divisors", "casts", "numbers", "columns"]

ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Sum, exp.Avg, exp.Abs, exp.Round)
COMPARISONS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.EQ, exp.NEQ, exp.Between)
FILTERS = ("where", "prewhere", "having", "qualify", "limit", "offset")
FAMILIES = {
    "number": exp.DataType.NUMERIC_TYPES,
    "time": exp.DataType.TEMPORAL_TYPES,
    "boolean": {exp.DataType.Type.BOOLEAN},
}


@lru_cache(maxsize=256)
def operands(sql: str, dialect: str, part: Part, names: tuple[str, ...] = ()) -> Analysis:
    """Analyses the SQL as if its only filters were on these parts, so that the filters' keys are the columns sought.

    `names` are the names of the columns, or the `FAMILIES` of the types that are cast to.
    """
    return analyse((sql and within_budget(_filtered_on, str, sql, dialect, part, *names)) or "", dialect)


def _filtered_on(sql: str, dialect: str, part: Part, *names: str) -> str:
    statements, is_found = parse(sql, dialect), False
    for select in [one for statement in statements for one in statement.find_all(exp.Select)]:
        own = select.walk(prune=partial(_is_other_query, select))
        terms = [term.copy().is_(exp.null()) for node in own for term in _terms(node, part, names)]
        for clause in FILTERS:
            select.set(clause, None)
        if terms:
            select.set("where", exp.Where(this=exp.and_(*terms, copy=False)))
            is_found = True
    try:
        return ";\n".join(one.sql(dialect_name(dialect) or None) for one in statements) if is_found else ""
    except ValueError:
        return ""


def _is_other_query(select: Node, node: Node) -> bool:
    return node is not select and isinstance(node, exp.Select)


def _terms(node: Node, part: Part, names: tuple[str, ...]) -> Iterator[Node]:
    found: list[Node] = []
    if part == "divisors" and isinstance(node, exp.Div | exp.Mod | exp.IntDiv):
        found = [] if node.expression.find(exp.Nullif) else [node.expression]
    elif part == "casts" and type(node) is exp.Cast and not node.to.is_type(*exp.DataType.TEXT_TYPES):
        found = [node.this] if not names or any(node.to.is_type(*FAMILIES[name]) for name in names) else []
    elif part == "numbers" and isinstance(node, ARITHMETIC + COMPARISONS):
        sides = list(node.iter_expressions())
        if isinstance(node, ARITHMETIC) or any(side.is_number for side in sides):
            found = [side for side in sides if isinstance(side, exp.Column)]
    elif part == "columns" and isinstance(node, exp.Column) and node.name.lower() in names:
        found = [node]
    return (exp.paren(term) for term in found if term.find(exp.Column) or (part == "divisors" and _is_zero(term)))


def _is_zero(node: Node) -> bool:
    return bool(node.is_number and not node.name.strip("0."))
