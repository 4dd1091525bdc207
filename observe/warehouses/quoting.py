"""The only ways in which a name or a value gets into a query."""

import math
from datetime import datetime

from sqlglot import exp

from lineage.sql.rebuilt.allowed import is_quotable
from observe.warehouses.engines import Engine
from observe.warehouses.errors import NoAnswerError

CASTS = {"timestamp": "timestampntz"}  # In some engines a plain TIMESTAMP has a zone.


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=_checked(name), quoted=True)


def literal(value: str | float) -> exp.Expr:
    if isinstance(value, str):
        return exp.Literal.string(_checked(value))
    if not math.isfinite(value):
        raise NoAnswerError("a limit of the check is not a finite number")
    return exp.Literal.number(int(value) if value == int(value) and -(2**63) <= value < 2**63 else value)


def time_literal(at: datetime, kind: str, engine: Engine) -> exp.Expr:
    """Gives a time as a column of this kind can be compared with it."""
    has_zone = kind == "timestamptz" and engine.typed_literals
    text = str(at.date() if kind == "date" else at if has_zone else at.replace(tzinfo=None))
    name = kind if kind == "date" else CASTS.get(kind, kind) + engine.precision
    return exp.cast(literal(text), name) if engine.typed_literals else literal(text)


def _checked(text: str) -> str:
    if not is_quotable(text):
        raise NoAnswerError("a name or a value holds a character that cannot be quoted safely")
    return text
