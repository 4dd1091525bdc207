"""The difference between two versions of a job's SQL, for people to read."""

import difflib
from collections.abc import Callable
from functools import lru_cache

from lineage.sql.analysis import MAX_LENGTH, parse
from lineage.sql.dates import without_dates

MAX_LINES = 3000  # The time that difflib takes grows with the square of the number of lines.


def sql_diff(before: str, after: str, dialect: str = "", code: Callable[[str], str] = without_dates) -> str | None:
    """Returns a unified diff, or None where only layout and comments differ once `code` has removed the parameters."""
    if before == after or _canonical(code(before), dialect) == _canonical(code(after), dialect):
        return None
    return text_diff(before, after)


def text_diff(before: str, after: str) -> str:
    old, new = ([line.rstrip() for line in sql.strip().splitlines()][:MAX_LINES] for sql in (before, after))
    return "\n".join(difflib.unified_diff(old, new, "before", "after", lineterm=""))


@lru_cache(maxsize=256)
def _canonical(sql: str, dialect: str) -> tuple[object, ...]:
    # sqlglot's trees compare equal whatever their comments and the case of their keywords.
    return tuple(parse(sql, dialect) if len(sql) <= MAX_LENGTH else ()) or tuple(sql.split())
