"""The difference between two versions of a job's SQL, for people to read."""

import difflib
from functools import lru_cache

from lineage.sql.analysis import MAX_LENGTH, parse
from lineage.sql.dates import without_dates

MAX_LINES = 3000  # difflib's time grows with the square


def sql_diff(before: str, after: str, dialect: str = "") -> str | None:
    """A unified diff, or None where only layout, comments or dates differ."""
    if before == after or _canonical(without_dates(before), dialect) == _canonical(without_dates(after), dialect):
        return None
    return text_diff(before, after)


def text_diff(before: str, after: str) -> str:
    old, new = ([line.rstrip() for line in sql.strip().splitlines()][:MAX_LINES] for sql in (before, after))
    return "\n".join(difflib.unified_diff(old, new, "before", "after", lineterm=""))


@lru_cache(maxsize=256)
def _canonical(sql: str, dialect: str) -> tuple[object, ...]:
    # sqlglot's trees compare equal whatever their comments and the case of their keywords.
    return tuple(parse(sql, dialect) if len(sql) <= MAX_LENGTH else ()) or tuple(sql.split())
