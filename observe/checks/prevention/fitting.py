"""Lists the checks that held at an origin while its data was good, and may fail on the fault, the plainest first."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from observe.checks.past import ColumnPast, Seen, TablePast, Terms, rounded
from observe.checks.specs import LARGEST
from observe.tracing.answer import Candidate
from observe.warehouses.lookups import KEY_NAME
from observe.warehouses.tables import Table

MOST_VALUES = 50
MARGINS = (2, 1.2, 1)  # A limit is this many times the furthest value that was seen. The widest that fails is offered.


class Fit(NamedTuple):
    terms: Terms
    basis: str  # This sentence says why the check should pass on good data.
    has_values: bool = False  # It names values that only `show_values` lets editors see.
    most_failing: float = 1  # If a larger share of the rows fails, the check is wrong and not the data.
    is_last_resort: bool = False


def from_profiles(origin: Candidate, past: TablePast) -> Iterator[Fit]:
    """Other columns are tried only where the trace names none, since one of them may have changed harmlessly."""
    basis = f"It held in every profile of the table from {_day(past)} until the fault."
    last: list[Terms] = []
    if own := past.columns.get(origin.column or ""):
        found = _on(own, _plain(own))
        found += list(_of_rows(past)) if origin.whole_rows else []
        found += _on(own, _limits(own, MARGINS[:1]))
        last = [*_of_rows(past), *_on(own, _limits(own, MARGINS[1:]))]
    else:
        found, columns = list(_of_rows(past)), [] if origin.whole_rows else past.columns.values()
        last = [terms for column in columns for terms in _on(column, _plain(column))]
        last += [terms for column in columns for terms in _on(column, _limits(column, MARGINS[:1]))]
    for terms in (*found, *last):
        yield Fit(terms | past.rows, basis, "one_of" in terms, is_last_resort=terms not in found)


def from_good_days(origin: Candidate, past: TablePast, table: Table) -> Iterator[Fit]:
    """A day's profile has no least or greatest value, so one query reads them from the rows of the good days."""
    if past.days and (key := origin.column) and table.has(key, ["number"]):
        rows, found = table.profile([key], past.days, values=True)
        column = ColumnPast(
            key, [Seen(rows, found[key].nulls, False, found[key].min, found[key].max, None)], past.since
        )
        for terms in _on(column, _limits(column, MARGINS[:1])):
            yield Fit(terms | past.rows, f"It holds in every row from {_day(past)} until the fault.")


def _day(past: TablePast) -> str:
    return f"{past.since.day} {past.since:%b %Y}"


def _on(column: ColumnPast, found: Iterator[Terms]) -> list[Terms]:
    return [{"column": column.name} | terms for terms in found]


def _plain(column: ColumnPast) -> Iterator[Terms]:
    if column.is_never_null:
        yield {"not_null": True}
    if 0 < len(column.values) <= MOST_VALUES and column.values == column.first_half.values:
        yield {"one_of": column.values}
    if column.is_unique and (column.low is None or KEY_NAME.search(column.name)):  # Amounts may differ only by chance.
        yield {"unique": True}


def _limits(column: ColumnPast, margins: Sequence[float]) -> Iterator[Terms]:
    """A limit with no margin suits only a side that has not moved. Keys grow, so they get no upper limit."""
    low, high, earlier = column.low, None if KEY_NAME.search(column.name) else column.high, column.first_half
    for margin in margins:
        digits = 1 if margin >= 2 else 2
        if low is not None and abs(low) * 3 < LARGEST and (margin > 1 or low == earlier.low):
            limit = rounded(low / margin if low > 0 else low * margin, False, digits) if margin > 1 else low
            yield {"min": math.ceil(limit) if low == int(low) else limit}
        if high is not None and abs(high) * 3 < LARGEST and (margin > 1 or high == earlier.high):
            limit = rounded(high * margin if high > 0 else high / margin, True, digits) if margin > 1 else high
            yield {"max": math.floor(limit) if high == int(high) else limit}


def _of_rows(past: TablePast) -> Iterator[Terms]:
    """Gives the table's keys, and its size. A table that has never shrunk should not."""
    if past.key:
        yield {"columns": list(past.key), "unique": True}
    for place, column in enumerate(past.columns.values()):
        if column.is_unique and (KEY_NAME.search(column.name) or not place):
            yield {"column": column.name, "unique": True}
    if sizes := past.sizes:
        yield {"min_rows": sizes[-1] if sizes == sorted(sizes) else int(rounded(min(sizes) / MARGINS[1], False, 2))}
