"""Parses SQL from events with sqlglot. Call it only from a function that runs under `budget.within_budget`."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

Node = Any  # sqlglot's base class has moved between its major versions.

DIALECTS = {
    "postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "awsathena": "athena", "mariadb": "mysql",
    "sparksql": "spark",
}  # fmt: skip
# These are tried in turn when the stated dialect fails or there is none. They cover each style of quoting.
OTHER_DIALECTS = ("postgres", "spark", "snowflake", "bigquery", "tsql")
FEW_BARE_JOINS = 5
# After one of these words, a JOIN needs no condition or is of a kind that cannot be a cross join.
OTHER_JOINS = {"CROSS", "NATURAL", "POSITIONAL", "ASOF", "ARRAY", "SEMI", "ANTI"}

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # sqlglot warns of every statement that it does not know.


def dialect_name(dialect: str) -> str:
    """Gives sqlglot's name for a dialect or a namespace's scheme, or nothing if sqlglot does not know it."""
    name = DIALECTS.get(dialect, dialect)
    return name if name.isalnum() and Dialect.get(name) else ""


def parse(sql: str, dialect: str = "") -> list[Node]:
    def read(reader: Dialect) -> list[Node]:
        return [one for one in reader.parser().parse(_with_cross_joins(reader.tokenize(sql)), sql) if one]

    return _in_any_dialect(read, dialect)


def tokenize(sql: str, dialect: str) -> list[Token]:
    """Lists every token. sqlglot's own tokenizers make one string of all that follows a word such as EXECUTE."""
    return _in_any_dialect(lambda reader: _tokenizer(reader.tokenizer_class)(reader).tokenize(sql), dialect)


@cache
def _tokenizer(base: type) -> Any:
    return type(base.__name__, (base,), {"COMMANDS": set()})


def _in_any_dialect(read: Callable[[Dialect], list[Node]], dialect: str) -> list[Node]:
    for name in filter(None, dict.fromkeys((dialect_name(dialect), *OTHER_DIALECTS))):
        try:
            return read(Dialect.get_or_raise(name))
        except MemoryError:
            raise
        except Exception:  # Besides its own errors, sqlglot lets many others out on odd input.
            continue
    return []


def _with_cross_joins(tokens: list[Token]) -> list[Token]:
    """Spells joins that have no ON or USING as the cross joins that they are, where a query has many.

    After each bare join, sqlglot parses all later joins twice in search of its condition, which doubles the time.
    """
    bare: list[int] = []
    waiting: list[list[int]] = [[]]  # For each open bracket, these are the places of the joins that lack a condition.
    for place, token in enumerate(tokens):
        if token.token_type == TokenType.L_PAREN:
            waiting.append([])
        elif token.token_type == TokenType.R_PAREN and len(waiting) > 1:
            bare += waiting.pop()
        elif token.token_type == TokenType.JOIN and tokens[place - 1].text.upper() not in OTHER_JOINS:
            waiting[-1].append(place)
        elif token.token_type in (TokenType.ON, TokenType.USING) and waiting[-1]:
            waiting[-1].pop()
    bare += waiting[0]
    for place in sorted(bare, reverse=True) if len(bare) > FEW_BARE_JOINS else ():
        has_kind = tokens[place - 1].token_type in (TokenType.INNER, TokenType.OUTER)
        tokens[place - has_kind : place] = [Token(TokenType.CROSS, "CROSS")]
    return tokens
