"""The queries that look for a defect in a table. Each is stored, so that it can be run again after a repair."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from lineage.events.measurements import ColumnProfile
from observe.common.wording import shorten, stamp
from observe.monitors.baselines.ranges import Nulls as NullRange
from observe.monitors.profiles import STATISTICS
from observe.monitors.wording import amount, between
from observe.tracing.answer import Finding
from observe.tracing.evidence.usual import unusual
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.finder import Finder
from observe.warehouses.tables import Allowed, Rows, Table

MOVED, UNMOVED = 3.0, 1.5  # A figure has moved if it changed by the first factor, and is steady within the second.
EARLIER_SPANS = 7
BREACHES = {">": "at or below", ">=": "below", "<": "at or above", "<=": "above"}


class Outcome(NamedTuple):
    present: bool | None  # This is None if the numbers do not say whether the defect is there.
    text: str
    sql: str
    counts: tuple[int, ...] = ()  # A check that found the same rows would report one of these counts.


def _place(table: Table, column: str) -> str:
    return f"`{table.name}.{column}`"


def _which(rows: Rows) -> str:
    return "recent " if rows.after else ""


def _counted(count: int, total: int, rows: Rows, place: str, state: str) -> str:
    share = f"{count:,} of {total:,}" if count else f"none of the {total:,}"
    partition = " in the failed partition" if rows.partition else ""
    return f"{share} {_which(rows)}rows of {place}{partition} {'is' if count == 1 else 'are'} {state}"


class Nulls(Struct, tag=True):
    column: str
    usual: float = 0.0  # This is the share of nulls when the data was good.

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        total, columns = table.profile([self.column], rows)
        nulls = columns[self.column].nulls
        text = _counted(nulls, total, rows, _place(table, self.column), "null")
        if not (self.usual and nulls):
            return Outcome(bool(nulls) if total else None, text, table.last_sql)
        text += f", against {amount(self.usual, 'share')} when the data was good"
        return Outcome(_has_risen(nulls, total, self.usual), text, table.last_sql)


class Duplicates(Struct, tag=True):
    column: str
    usual: float | None = 0.0  # This is the share of repeats when the data was good, or None if they may be usual.

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        total, columns = table.profile([self.column], rows, distinct=True)
        found = columns[self.column]
        if found.distinct is None:
            raise NoAnswerError("values of that type cannot be compared")
        repeats = total - found.nulls - int(found.distinct)
        text = _counted(repeats, total, rows, _place(table, self.column), "a repeat" if repeats == 1 else "repeats")
        if not (repeats and total) or self.usual == 0:
            return Outcome(bool(repeats) if total else None, text, table.last_sql)
        if self.usual is None:
            return Outcome(None, f"{text}, with nothing earlier to compare", table.last_sql)
        text += f", against {amount(self.usual, 'share')} when the data was good"
        return Outcome(_has_risen(repeats, total, self.usual), text, table.last_sql)


def _has_risen(count: int, total: int, share: float) -> bool:
    return not NullRange(lows=[share], highs=[share]).band(total, 1.0).holds(count / total)


class Outside(Struct, tag=True):
    column: str
    allowed: Allowed

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        total, count, distinct = table.count_outside(self.column, self.allowed, rows)
        limits = " or ".join(f"{BREACHES[sign]} {amount(limit)}" for sign, limit in self.allowed.bounds)
        state = limits or f"other than {shorten(', '.join(self.allowed.values), 80)}"
        text = _counted(count, total, rows, _place(table, self.column), state)
        return Outcome(bool(count) if total else None, text, table.last_sql, (count, distinct))


class Shift(Struct, tag=True):
    """Compares a column's figures with earlier ones, where no limit of the check applies to it."""

    column: str
    side: str  # This is "low", "high", or empty for either.
    usual: ColumnProfile | None

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        now, place = table.profile([self.column], rows, values=True)[1][self.column], _place(table, self.column)
        where = f"{place} in its recent rows" if rows.after else place
        if now.min is None or now.max is None:
            return Outcome(None, f"{where} has no values", table.last_sql)
        names = ["mean", *{"low": ["min"], "high": ["max"]}.get(self.side, ["min", "max"])]
        factors = {name: self._factor(getattr(now, name), getattr(self.usual, name, None)) for name in names}
        known = {name: factor for name, factor in factors.items() if factor is not None}
        if not known:
            text = f"{where} runs from {amount(now.min)} to {amount(now.max)}, with nothing earlier to compare"
            return Outcome(None, text, table.last_sql)
        name = next((name for name, factor in known.items() if factor >= MOVED), max(known, key=known.__getitem__))
        value, before = amount(getattr(now, name)), amount(getattr(self.usual, name))
        present = True if known[name] >= MOVED else False if known[name] <= UNMOVED else None
        text = f"the {STATISTICS[name]} of {where} is {value}, {'against' if present else 'and was'} {before} before"
        return Outcome(present, text, table.last_sql)

    def _factor(self, now: float | None, before: float | None) -> float | None:
        """Tells by what factor a figure has moved to the side that is sought. A figure of zero has no scale."""
        if now is None or not before:
            return None
        if self.side and (now < before) != (self.side == "low"):
            return 1.0
        return max(now / before, before / now) if now * before > 0 else MOVED if now else None


class Size(Struct, tag=True):
    side: str
    usual: list[float] = []  # These are earlier sizes. Recent rows are compared with the spans before them instead.

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        if rows.after and rows.until:
            span: timedelta = rows.until - rows.after
            parts = [
                replace(rows, after=rows.after - back * span, until=rows.until - back * span)
                for back in range(EARLIER_SPANS + 1)
            ]
            count, *earlier = table.count_each(replace(rows, after=parts[-1].after), parts)
            usual = [float(one) for one in earlier if one]
        else:
            count, usual = table.profile([], rows)[0], self.usual
        text = f"`{table.name}` has {count:,} {_which(rows)}row{'' if count == 1 else 's'}"
        if len(usual) < 2:
            return Outcome(None, f"{text}, with nothing earlier to compare", table.last_sql)
        # Only a monitor says what is usual, so the sentence names what was compared.
        earlier_ones = f"the {len(usual)} spans before" if rows.after else f"its last {len(usual)} counts"
        text += f", against {between(min(usual), max(usual))} in {earlier_ones}"
        return Outcome(unusual(count, usual) == self.side, text, table.last_sql)


class Newest(Struct, tag=True):
    column: str
    limit: datetime  # A table with no row after this time holds only old rows.

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        newest, place = table.newest(self.column, timezone.now()), _place(table, self.column)
        text = f"the latest {place} is {stamp(newest)}" if newest else f"{place} has no recent value"
        return Outcome(newest is None or newest <= self.limit, text, table.last_sql)


class MissingKeys(Struct, tag=True):
    """Looks in a table for the keys that a child table refers to. `rows` selects rows of the child."""

    column: str
    child_id: int
    child_column: str

    def run(self, table: Table, rows: Rows, finder: Finder) -> Outcome:
        child = finder.table(self.child_id)
        count = child.count_missing(self.child_column, rows, table, self.column)
        keys = f"{count:,} key{'' if count == 1 else 's'}" if count else "none of the keys"
        text = f"{_place(table, self.column)} lacks {keys} that {_place(child, self.child_column)} refers to"
        return Outcome(bool(count), text, child.last_sql)


Test = Nulls | Duplicates | Outside | Shift | Size | Newest | MissingKeys


class Probe(Struct, kw_only=True):
    key: tuple[int, str | None, str]  # This is the key of the hypothesis that the probe tests.
    test: Test
    rows: Rows
    blames: bool = True  # If the query finds the defect, the finding is firm.
    clears: bool = True  # If the query finds the table clean, the finding is firm.

    def run(self, finder: Finder) -> Finding:
        found = self.test.run(finder.table(self.key[0]), self.rows, finder)
        return Finding(
            dataset_id=str(self.key[0]),
            column=self.key[1],
            defect=self.key[2],
            verdict="unclear" if found.present is None else "present" if found.present else "absent",
            firm=self.blames if found.present else self.clears,
            text=found.text,
            sql=found.sql,
            at=timezone.now(),
        )
