"""Suggests the checks that have held over all of a table's stored profiles."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from lineage.events.datasets import column_key
from lineage.store.models import Dataset
from observe.checks.models import CheckRule
from observe.checks.past import ColumnPast, Terms, past_of, rounded
from observe.checks.queries import measured_table, rules_of
from observe.checks.specs import CATEGORIES, LARGEST, read_rule
from observe.quality.models import Check
from observe.quality.terms import CheckStatus
from observe.warehouses.lookups import KEY_NAME

LEAST_HISTORY = timedelta(days=7)
LEAST_ROWS = 20  # In fewer rows, much holds by chance.
MOST_VALUES = 20
MARGIN = 2  # A limit is this many times the furthest value that was seen.
UNSEEN_ROWS, MOST_TOLERANCE = 10, 2  # A sample with no failing row hardly ever has ten times the share of one row.


class Suggestion(NamedTuple):
    rule: CheckRule  # It is not saved.
    days: int  # It has held for this long.


def suggest(dataset: Dataset) -> list[Suggestion]:
    """Leaves out each kind of check that a column has already, from any tool."""
    measured = measured_table(dataset.id)
    if not (measured and (past := past_of(measured, timezone.now()))):
        return []
    found: list[tuple[Terms, datetime]] = [
        ({"column": key} | terms, column.since)
        for place, (key, column) in enumerate(past.columns.items())
        if max(one.rows for one in column.seen) >= LEAST_ROWS
        for terms in _held(column, is_key=bool(KEY_NAME.search(key)) or (place == 0 and column.low is None))
    ]
    found += [({"columns": list(past.key), "unique": True}, past.since)] if past.key else []
    table, until = {"namespace": dataset.namespace, "name": dataset.name}, measured.looked_at or timezone.now()
    suggestions = [
        Suggestion(read_rule({"dataset": table} | terms | past.rows), (until - since).days)
        for terms, since in found
        if until - since >= LEAST_HISTORY
    ]
    others = Check.objects.filter(tables__dataset=dataset).exclude(status=CheckStatus.RETIRED)
    known: set[tuple[str, ...]]
    known = {(category, column_key(column)) for category, column in others.values_list("category", "column")}
    known |= {(CATEGORIES.get(rule.kind, ""), *rule.keys) for rule in rules_of(dataset.id)}
    new = [one for one in suggestions if (CATEGORIES[one.rule.kind], *one.rule.keys) not in known]
    return sorted(new, key=lambda one: list(CATEGORIES).index(one.rule.kind))


def _held(column: ColumnPast, is_key: bool) -> Iterator[Terms]:
    if is_key and column.is_unique:  # Repeats are never counted in a sample.
        yield {"unique": True}
    samples = [one.rows for one in column.seen if one.is_sample]
    share = rounded(100 * UNSEEN_ROWS / max(min(samples), 1), upwards=True) if samples else 0
    if share > MOST_TOLERANCE:
        return
    tolerance = {"tolerance": f"{max(share, 0.01):g}%"} if share else {}
    if column.is_never_null:
        yield {"not_null": True} | tolerance
    if 0 < len(column.values) <= MOST_VALUES and column.values == column.first_half.values:
        yield {"one_of": column.values} | tolerance
    if not is_key and (limits := _limits(column)):
        yield limits | tolerance


def _limits(column: ColumnPast) -> Terms:
    """A side that is still moving, as that of a running total is, gets no limit."""
    low, high, earlier, limits = column.low, column.high, column.first_half, {}
    if low is not None and (low >= 0 or low == earlier.low):
        limits["min"] = rounded(min(low, 0) * MARGIN, upwards=False)
    if high is not None and high > 0 and high == earlier.high:
        limits["max"] = rounded(high * MARGIN, upwards=True)
    return {key: limit for key, limit in limits.items() if abs(limit) <= LARGEST}
