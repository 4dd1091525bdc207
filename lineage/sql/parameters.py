"""Tells the parameters in a job's SQL from its code.

A scheduler templates watermarks, batch ids and dates into SQL, so the text differs on every run although nobody has
edited it. A literal that differs on most runs of a job is a parameter, whatever its type.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.sql.dates import DATE, without_dates
from lineage.sql.diff import sql_diff

_VALUE = r"(?:'(?:[^']|'')*+'|(?<![\w$.])\d++(?:\.\d++)?(?![\w.]))"
# Comments and quoted names are matched only to pass over them. The list of an IN counts as one literal.
TOKEN = re.compile(
    rf"""--[^\n]*+|/\*(?:[^*]|\*(?!/))*+|"[^"]*+"|`[^`]*+`"""
    rf"|\bin\s*+\(\s*+(?P<list>{_VALUE}(?:\s*+,\s*+{_VALUE})*+)|(?P<value>{_VALUE})",
    re.IGNORECASE,
)
WORD = re.compile(r"\w+|[<>=]+")
ALIAS = re.compile(r"\s+as\s+(\w+)", re.IGNORECASE)
FEWEST_VALUES = 3  # A literal with only two values could be an edit and its reversal.
FIXED_FOR = timedelta(days=2)  # A date that stayed the same for this long is code.
FAR = timedelta(days=35)  # No date that is templated from the time of a run is further from it than a month's start.

# A literal is known by the words beside it, so that it is recognised after an edit elsewhere in the SQL.
Position = tuple[str, int]


class SqlLiteral(NamedTuple):
    code_before: str
    position: Position
    text: str


class Parameters:
    def __init__(self, runs: Sequence[tuple[datetime, str]]) -> None:
        """Takes the time and the SQL of a job's recent runs, oldest first."""
        seen = grouped((literal.position, (at, literal.text)) for at, sql in runs for literal in _split(sql)[0])
        self._positions = {position for position, values in seen.items() if _is_parameter(values)}

    def code(self, sql: str) -> str:
        """Returns the SQL with a fixed stand-in for each parameter. It is equal for runs that had the same code."""
        literals, rest = _split(sql)
        parts = [(one.code_before, "'0'" if one.position in self._positions else one.text) for one in literals]
        return "".join(without_dates(code) + value for code, value in parts) + without_dates(rest)

    def values(self, sql: str) -> tuple[str, ...]:
        return tuple(literal.text for literal in _split(sql)[0] if literal.position in self._positions)

    def diff(self, before: str, after: str, dialect: str = "") -> str | None:
        """Returns a unified diff of the edit alone, or None where only parameters, layout or comments differ."""
        current = {one.position: one.text for one in _split(after)[0] if one.position in self._positions}
        literals, rest = _split(before)
        aligned = "".join(one.code_before + current.get(one.position, one.text) for one in literals) + rest
        return sql_diff(aligned, after, dialect, self.code)


def _is_parameter(values: list[tuple[datetime, str]]) -> bool:
    texts = [text for _, text in values]
    changes = sum(earlier != later for earlier, later in pairwise(texts))
    if len(set(texts)) >= FEWEST_VALUES and 2 * changes >= len(texts) - 1:
        return True
    # Dates and run ids are taken for parameters even before they have shown `FEWEST_VALUES` values.
    if not any(without_dates(text) != text for text in texts):
        return False
    first: dict[str, datetime] = {}
    was_fixed = any(at - first.setdefault(text, at) >= FIXED_FOR and DATE.search(text) for at, text in values)
    was_fixed |= _ignores_the_clock(values)
    return len(set(map(without_dates, texts))) == 1 and (not was_fixed or len(first) >= FEWEST_VALUES)


def _ignores_the_clock(values: list[tuple[datetime, str]]) -> bool:
    """Tells whether a date was the same in several runs while far from their time, and then jumped.

    A templated date is near the time of its run. In a backfill it is not, but there it moves a day at a time.
    """
    (at, old), (_, new) = values[0], values[-1]
    if [text for _, text in values[:2]] != [old, old] or not ((before := _day(old)) and (after := _day(new))):
        return False
    return abs(before - at.date()) > FAR and abs(after - before) > timedelta(days=1)


def _day(text: str) -> date | None:
    found = DATE.search(text)
    try:
        return date.fromisoformat(re.sub(r"\D", "", found[0])[:8]) if found else None
    except ValueError:  # The pattern also matches a day that its month lacks.
        return None


@lru_cache(maxsize=2048)
def _split(sql: str) -> tuple[tuple[SqlLiteral, ...], str]:
    """Returns the literals, and the code that follows the last of them."""
    literals, end, counts = [], 0, Counter[str]()
    for token in TOKEN.finditer(sql):
        if kind := token.lastgroup:
            code, alias = sql[end : token.start(kind)], ALIAS.match(sql, token.end())
            words = f"as {alias[1]}" if alias else " ".join(WORD.findall(without_dates(code[-80:]))[-2:])
            counts[words := words.lower()] += 1
            literals.append(SqlLiteral(code, (words, counts[words]), token[kind]))
            end = token.end()
    return tuple(literals), sql[end:]
