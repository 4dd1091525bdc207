"""Reads from a table's stored profiles what has always been true of each of its columns."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from lineage.events.measurements import Day, Profile
from lineage.events.values import LATEST
from lineage.sql.rebuilt.allowed import is_quotable
from observe.common.durations import format_duration
from observe.monitors.columns.figures import Reading
from observe.monitors.columns.readings import last_of_days, load, rows_until
from observe.warehouses.days.dialects import midnight
from observe.warehouses.days.queries import LONGEST_VALUE
from observe.warehouses.models import MeasuredTable
from observe.warehouses.specs import settings_of
from observe.warehouses.tables import Rows

MOST_DAYS = 90  # A table that is profiled by day is judged on this many.
Terms = dict[str, Any]  # These are some keys of a check, as in a file.


class Seen(NamedTuple):
    """One column in one profile. A field is None where the profile does not say."""

    rows: int
    nulls: int
    is_unique: bool
    low: float | None
    high: float | None
    values: frozenset[str] | None
    is_sample: bool = False
    distinct: float = 0  # It is 0 where the profile does not say.


@dataclass
class ColumnPast:
    name: str
    seen: list[Seen]  # The oldest comes first.
    since: datetime

    @property
    def is_never_null(self) -> bool:
        return not any(one.nulls for one in self.seen)

    @property
    def is_unique(self) -> bool:
        return all(one.is_unique for one in self.seen) and any(one.rows > one.nulls + 1 for one in self.seen)

    @property
    def distinct(self) -> float:
        return self.seen[-1].distinct

    @property
    def low(self) -> float | None:
        lows = [one.low for one in self._filled if one.low is not None]
        return min(lows) if lows and len(lows) == len(self._filled) else None

    @property
    def high(self) -> float | None:
        highs = [one.high for one in self._filled if one.high is not None]
        return max(highs) if highs and len(highs) == len(self._filled) else None

    @property
    def values(self) -> list[str]:
        """Every value that the column has had, if all are known and a check can name them."""
        if any(one.values is None for one in self._filled):
            return []
        values = sorted({value for one in self._filled for value in one.values or ()})
        return values if all(map(_can_be_named, values)) else []

    @property
    def first_half(self) -> "ColumnPast":
        """A limit or a set of values has settled if it was the same half way through the history."""
        return ColumnPast(self.name, self.seen[: (len(self.seen) + 1) // 2], self.since)

    @property
    def _filled(self) -> list[Seen]:
        return [one for one in self.seen if one.rows > one.nulls]


@dataclass
class TablePast:
    columns: dict[str, ColumnPast]
    sizes: list[int]  # These are the numbers of rows, oldest first. It is empty unless the whole table was profiled.
    key: tuple[str, ...]  # These columns were always unique together.
    rows: Terms  # These keys make a check look at the same rows as the profiles did.
    since: datetime
    days: Rows | None  # These are the rows that were profiled, if that was done by day.


def past_of(measured: MeasuredTable, until: datetime, skipped: Container[date] = ()) -> TablePast | None:
    """Gives None if the table had no profile by then. It has values only while the connection has `show_values`."""
    key = measured.dataset_id or 0
    rows = [row for row in rows_until({key: LATEST})[key] if row.day not in skipped]
    by_day = any(one.profile.day for one in load(rows[:1]))
    # A table's history may be read after the fault, and still tells of the days before it.
    rows = [row for row in rows if row.at <= until or (by_day and row.day < until.astimezone(UTC).date())]
    readings = sorted(load(last_of_days(rows, MOST_DAYS) if by_day else rows), key=lambda one: one.at)
    if not (readings := [one for one in readings if (one.profile.day or one.profile).rows]):
        return None
    last, connection = readings[-1].profile, measured.connection
    window = timedelta(days=1) if by_day else settings_of(connection, measured.name).window
    dates = [one.profile.day.date for one in readings if one.profile.day]
    return TablePast(
        _columns(readings, connection.show_values),
        [] if last.time_column else [one.profile.rows for one in readings],
        last.key if all(one.profile.key == last.key for one in readings) else (),
        {"window": format_duration(window), "time_column": last.time_column} if last.time_column else {},
        readings[0].at,
        Rows(last.time_column, midnight(min(dates)), midnight(max(dates)) + timedelta(days=1), whole_days=True)
        if dates
        else None,
    )


def _columns(readings: Sequence[Reading], with_values: bool) -> dict[str, ColumnPast]:
    days = [one.profile.day for one in readings if one.profile.day]
    labels = {digest: value for day in days for digest, value in day.labels.items()}
    found: dict[str, ColumnPast] = {}
    for reading in readings:
        profile, day = reading.profile, reading.profile.day
        for key in filter(readings[-1].columns.__contains__, reading.columns):
            seen = _on_day(day, key, labels) if day else _in_table(profile, key)
            column = found.setdefault(key, ColumnPast(key, [], reading.at))
            column.seen.append(seen if with_values else seen._replace(values=None))
    return {key: column for key, column in found.items() if _can_be_named(key)}


def _in_table(profile: Profile, key: str) -> Seen:
    column, values = profile.columns[key], profile.values.get(key)
    is_unique = column.distinct == profile.rows - column.nulls
    known = frozenset(values) if values else None
    return Seen(profile.rows, column.nulls, is_unique, column.min, column.max, known, distinct=column.distinct or 0)


def _on_day(day: Day, key: str, labels: Mapping[str, str]) -> Seen:
    """A day's profile has no least and greatest value, but it says whether any was negative."""
    sums, kind, counts = day.whole.sums.get(key, {}), day.layout.columns[key][1], day.categories.get(key)
    values = None
    if (
        kind == "text"
        and counts
        and sum(counts.values.values()) == counts.rows
        and counts.values.keys() <= labels.keys()
    ):
        values = frozenset(labels[digest] for digest in counts.values)
    nulls, repeats = int(sums.get("nulls", 0)), day.shares.get(key, {}).get("repeats")
    low = 0.0 if kind == "number" and not sums.get("negatives") else None
    rows = min(day.whole.rows, counts.rows + nulls) if counts else day.whole.rows
    return Seen(rows, nulls, repeats is not None and not repeats[0], low, None, values, rows < day.rows)


def _can_be_named(text: str) -> bool:
    """A check's keys lose the spaces around them, and a profile cuts a long value short."""
    return 0 < len(text) < LONGEST_VALUE and text == text.strip() and is_quotable(text)


def rounded(number: float, upwards: bool, digits: int = 1) -> float:
    """Rounds to so many significant digits, in one direction."""
    if not number:
        return 0
    step = 10.0 ** (math.floor(math.log10(abs(number))) - digits + 1)
    return float(f"{(math.ceil if upwards else math.floor)(round(number / step, 9)) * step:.{digits + 1}g}")
