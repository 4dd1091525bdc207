"""Works out which values a failed check allows. Its SQL is only read for literals, and is never run."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from lineage.events.datasets import column_key
from lineage.events.producers import producer_named
from lineage.sql.comparisons import comparisons
from observe.quality.values import bounds, number
from observe.tracing.defects import counts_bad_rows
from observe.tracing.rows import CheckRow, ResultRow
from observe.warehouses.tables import Allowed

LONGEST_LIST = 20_000
MOST_VALUES = 200
LISTED = re.compile(r"\[[^\[\]]*\]")
# The limits of such a check are on a figure of the whole column, and not on each value.
AGGREGATES = re.compile(r"(?<![a-z])(mean|avg|sum|median|stdev|stddev|quantile|percent\w*|count|ratio)(?![a-z])")


def possible_limits(check: CheckRow, result: ResultRow) -> list[Allowed]:
    """Lists guesses at the values that a check allows, the likeliest first. The caller tests each with a query."""
    found = _sets(check, result) if check.category == "accepted_values" else _ranges(check, result)
    return list(dict.fromkeys(one for one in found if one.bounds or 0 < len(one.values) <= MOST_VALUES))[:2]


def failing_rows(check: CheckRow, result: ResultRow) -> float | None:
    """Gives the number of bad rows or values that the check reported, if it did."""
    counts = counts_bad_rows(check, result) or number(result.expected) == 0
    return number(result.actual) if counts else None


def _sets(check: CheckRow, result: ResultRow) -> Iterator[Allowed]:
    for listed in LISTED.findall(result.expected[:LONGEST_LIST]):
        with suppress(ValueError):
            yield Allowed(values=tuple(map(str, json.loads(listed))))
    yield from (Allowed(values=listed) for listed in comparisons(check.content, column_key(check.column)).lists)
    yield Allowed(values=tuple(word for word in _arguments(check) if word not in ("True", "False")))


def _ranges(check: CheckRow, result: ResultRow) -> Iterator[Allowed]:
    if AGGREGATES.search(f"{check.kind} {check.name.replace(check.column, '')}".lower()):
        return
    if number(result.expected) is None:
        yield Allowed(tuple((sign, limit) for sign, limit in bounds(result.expected)))
    texts = comparisons(check.content, column_key(check.column)).sides or _arguments(check)
    limits = sorted({limit for text in texts if (limit := number(text.replace("_", "."))) is not None})
    if len(limits) == 2:
        yield Allowed(((">=", limits[0]), ("<=", limits[1])))
    elif len(limits) == 1:
        yield from (Allowed(((sign, limits[0]),)) for sign in (">=", "<="))


def _arguments(check: CheckRow) -> list[str]:
    return producer_named(check.tool).arguments_in_name(check.name, check.column)
