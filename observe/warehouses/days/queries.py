"""The grouped queries of some days of one table."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac
from sqlglot import exp

from lineage.events.measurements import Counts, Part
from observe.warehouses.catalogue import TIME_KINDS, Type, type_of
from observe.warehouses.days.dialects import DAY, DIALECTS, date_of, midnight, named
from observe.warehouses.days.sums import sums, value_of
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.lookups import checksum
from observe.warehouses.tables import Rows, Table

MOST_VALUES = 300  # A column with more distinct values is no category.
LEAST_ROWS = 3  # A rarer value is not named, even with `show_values`.
LONGEST_VALUE = 100
Labels = dict[str, str]


class Tally(NamedTuple):
    rows: int
    last_second: int  # This is the time of day of the newest row.


class Span:
    """The rows of a table from the day `first` on, and before the day `end`."""

    def __init__(self, table: Table, time_column: str, first: date, end: date | None, rows: int = 0) -> None:
        """`rows` is how many there are. It decides the size of a sample."""
        self.table, self.time_column, self.first, self.end, self.rows = table, time_column, first, end, rows
        self.sql = DIALECTS[table.session.engine.dialect]
        if not table.has(time_column, TIME_KINDS):
            raise NoAnswerError(f"it has no column `{time_column}` of dates or times")
        day = f"FLOOR({self.value(time_column)} / {DAY})"
        # BigQuery takes no float in a window's partition. With no end, a time may be too large for an integer.
        self.day = exp.cast(exp.var(day), "bigint").sql(self.sql.name) if end else day

    def column(self, key: str) -> str:
        return self.sql.quote(self.table.column(key).name)

    def kind(self, key: str) -> str:
        column = self.table.column(key)
        return "boolean" if type_of(column.type, self.sql.name) == Type.BOOLEAN else column.kind

    def value(self, key: str) -> str:
        return value_of(self.column(key), self.kind(key), self.sql)

    def text(self, key: str) -> str:
        return f"SUBSTRING({self.sql.text(self.column(key), self.kind(key))}, 1, {LONGEST_VALUE})"

    def select(self, shown: Sequence[str], most: float = math.inf) -> str:
        """Selects each row's day as `d`, and these expressions. More than `most` rows are sampled at random."""
        rows = Rows(self.time_column, midnight(self.first), midnight(self.end) if self.end else None, whole_days=True)
        select = self.table.select([exp.var(one) for one in (f"{self.day} AS d", *shown)], rows)
        if self.rows > most:
            select = select.where(exp.var(f"{self.sql.random} < {most / self.rows:.3e}"))
        return select.sql(self.sql.name)

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        rows = self.table.session.fetch(sql)
        self.table.session.forget()  # A batch would otherwise keep this large answer for each of its tables.
        return rows

    def tallies(self, horizon: date) -> dict[date, Tally]:
        """Counts the rows of each day. All rows from the day `horizon` on count as of that day."""
        last = int(midnight(horizon).timestamp()) // DAY
        rows = self.select([f"{self.value(self.time_column)} AS t"])
        days = f"SELECT CASE WHEN d < {last} THEN d ELSE {last} END AS n, t FROM ({rows}) r"
        found = self.fetch(f"SELECT n, COUNT(*), MAX(t) FROM ({days}) days GROUP BY n")
        return {date_of(day): Tally(int(count), int(newest) % DAY) for day, count, newest in sorted(found)}

    def parts(
        self, keys: Sequence[str], segments: Sequence[str], most_segments: int, most: float, now: datetime
    ) -> Iterator[tuple[date, str, str, Part]]:
        """Sums these columns over each day, and over the commonest values of each column in `segments`.

        Each sum comes with its day, and with its segment's column and digest, which are empty for the whole day.
        """
        values = [self.value(key) for key in keys]
        own_time = f"c{keys.index(self.time_column)}"
        wanted = {
            (key, name): aggregate
            for place, key in enumerate(keys)
            for name, aggregate in sums(f"c{place}", self.kind(key), self.sql, own_time, now).items()
        }
        groups = ["d", *(f"g{place}" for place in range(len(segments)))]
        rows = self.select([*named("c", values), *named("g", [self.text(key) for key in segments])], most)
        aggregates = named("s", ["COUNT(*)", *wanted.values()])
        cells = f"SELECT {', '.join([*groups, *aggregates])} FROM ({rows}) r GROUP BY {', '.join(groups)}"
        totals = named("t", [f"SUM(s{place})" for place in range(len(aggregates))])
        # The part after the last segment has no value, and stands for the whole day.
        ranked = (
            f"SELECT d, part, v, {', '.join(totals)},"
            " ROW_NUMBER() OVER (PARTITION BY d, part ORDER BY SUM(s0) DESC, v) AS place"
            f" FROM ({self._unpivoted(cells, len(segments), whole=True)}) u"
            f" WHERE v IS NOT NULL OR part = {len(segments)} GROUP BY d, part, v"
        )
        shown = ", ".join(["d", "part", self._checksum("v"), *(f"t{place}" for place in range(len(totals)))])
        found = self.fetch(f"SELECT {shown} FROM ({ranked}) ranked WHERE place <= {most_segments}")
        for day, place, value, count, *answers in found:
            part = Part(int(count), {})
            for (key, name), answer in zip(wanted, answers, strict=True):
                if answer and math.isfinite(answer):
                    part.sums.setdefault(key, {})[name] = _rounded(float(answer))
            segment = segments[place] if place < len(segments) else ""
            yield date_of(day), segment, segment and digest(segment, value), part

    def counts(
        self, keys: Sequence[str], most_values: int, most: float, labelled: bool = False
    ) -> tuple[dict[date, dict[str, Counts]], dict[date, Labels]]:
        """Counts the commonest values of these columns in each day, leaving out nulls and blanks."""
        rows = self.select(named("g", [self.text(key) for key in keys]), most)
        of_part = "OVER (PARTITION BY d, part"
        ranked = (
            f"SELECT d, part, v, COUNT(*) AS n, SUM(COUNT(*)) {of_part}) AS total, COUNT(*) {of_part}) AS kinds,"
            f" ROW_NUMBER() {of_part} ORDER BY COUNT(*) DESC) AS place FROM ({self._unpivoted(rows, len(keys))}) u"
            f" WHERE {self.sql.length}(TRIM(v)) > 0 GROUP BY d, part, v"
        )
        label = f"CASE WHEN n >= {LEAST_ROWS} AND kinds <= {MOST_VALUES} THEN v END" if labelled else "NULL"
        shown = f"d, part, {self._checksum('v')}, {label}, n, total"
        counts, labels = defaultdict[date, dict[str, Counts]](dict), defaultdict[date, Labels](dict)
        for day, place, value, text, count, total in self.fetch(
            f"SELECT {shown} FROM ({ranked}) ranked WHERE place <= {most_values}"
        ):
            key = digest(keys[place], value)
            counts[date_of(day)].setdefault(keys[place], Counts(int(total), {})).values[key] = int(count)
            labels[date_of(day)] |= {} if text is None else {key: text}
        return counts, labels

    def repeats(self, keys: Sequence[str]) -> Iterator[tuple[date, str, tuple[int, int]]]:
        """Counts the rows that repeat a key within their day, and the rows that have a key. No sample shows this."""
        counts = [f"COUNT({word}k{place})" for place in range(len(keys)) for word in ("", "DISTINCT ")]
        rows = self.select(named("k", [self.column(key) for key in keys]))
        for day, *found in self.fetch(f"SELECT d, {', '.join(counts)} FROM ({rows}) r GROUP BY d"):
            for key, count, distinct in zip(keys, found[::2], found[1::2], strict=True):
                yield date_of(day), key, (int(count - distinct), int(count))

    def childless(self, key: str, children: str) -> dict[date, tuple[int, int]]:
        """Counts the rows that have no child, and all rows. `children` selects each child's key `k` and day `d`."""
        parents = self.select([f"{self.column(key)} AS k"])
        first_days = f"SELECT k, MIN(d) AS first_day FROM ({children}) all_children GROUP BY k"
        found = self.fetch(
            "SELECT r.d, COUNT(CASE WHEN c.first_day <= r.d THEN 1 END), COUNT(r.k)"
            f" FROM ({parents}) r LEFT JOIN ({first_days}) c ON c.k = r.k GROUP BY r.d"
        )
        return {date_of(day): (int(count - matched), int(count)) for day, matched, count in found}

    def _unpivoted(self, rows: str, count: int, whole: bool = False) -> str:
        """Repeats each row once for each of its columns `g0`, `g1` and so on, with that column's value as `v`."""
        parts = " UNION ALL ".join(f"SELECT {place} AS part" for place in range(count + whole))
        cases = " ".join(f"WHEN {place} THEN g{place}" for place in range(count))
        value = f"CASE part {cases} END" if count else self.sql.text("NULL", "text")
        return f"SELECT wide.*, part, {value} AS v FROM ({rows}) wide CROSS JOIN ({parts}) parts"

    def _checksum(self, text: str) -> str:
        return checksum(self.table.session.engine.dialect, exp.var(text)).sql(self.sql.name)


def digest(column: str, checksum: object) -> str:
    """Hides a value's checksum behind the secret key, since anyone could otherwise test guesses of the value."""
    return salted_hmac("profiles", f"{column} {checksum}", algorithm="sha256").hexdigest()[:8]


def _rounded(number: float) -> float:
    return int(number) if number.is_integer() else float(f"{number:.8g}")
