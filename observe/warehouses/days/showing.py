"""Writes the query with which a person can see the values behind an unusual day. The product never runs it."""

from datetime import date, datetime, timedelta

from lineage.events.measurements import Day
from observe.warehouses.days.dialects import DAY, DIALECTS, count_if
from observe.warehouses.days.sums import amounts, conditions, value_of
from observe.warehouses.errors import NoAnswerError

EARLIER = timedelta(days=14)
SHOWN = 24
# These figures count the bad rows themselves.
SELECTING = ("nulls", "blanks", "placeholders", "minus_ones", "future", "zeros", "padded")


def query_to_show(day: Day, time_column: str, column: str, figure: str, segment: str, begun: date, at: datetime) -> str:
    """`begun` is the first day of the baseline, and `at` is when the day was read.

    There is no query for a profile that lacks its layout, which only a forged event does.
    """
    try:
        return Showing(day, time_column, column, segment, max(begun, day.date - EARLIER)).query(figure, at)
    except (KeyError, StopIteration, NoAnswerError):
        return ""


class Showing:
    def __init__(self, day: Day, time_column: str, key: str, segment: str, first: date) -> None:
        self.layout, self.is_time_column, self.days = day.layout, key == time_column, (day.date - first).days
        self.sql = sql = DIALECTS[day.layout.dialect]
        (name, self.kind), (time_name, time_kind) = day.layout.columns[key], day.layout.columns[time_column]
        self.table, self.column, time = sql.quote(*day.layout.table), sql.quote(name), sql.quote(time_name)
        self.value, self.own_time = value_of(self.column, self.kind, sql), sql.epoch(time, time_kind)
        self.group = sql.quote(day.layout.columns[segment][0]) if segment else self.column
        end = day.date + timedelta(days=1)
        spans = ((day.date, end), (first, day.date), (first, end))
        self.in_day, self.earlier, self.in_all = (sql.within(time, time_kind, *span) for span in spans)

    def query(self, figure: str, read_at: datetime) -> str:
        condition = conditions(self.value, self.kind, self.sql, read_at).get(figure)
        if figure.startswith("childless "):
            link = next(link for link in self.layout.links if figure == f"childless {link.name}")
            match = f"c.{self.sql.quote(link.column)} = p.{self.column}"
            child = f"SELECT 1 FROM {self.sql.quote(*link.table)} c WHERE {match}"
            return f"SELECT p.* FROM {self.table} p WHERE {self.in_day} AND NOT EXISTS ({child}) LIMIT {SHOWN}"
        if figure == "repeats":
            return self._commonest(self.in_day, " HAVING COUNT(*) > 1")
        if condition and figure in SELECTING:
            return self._commonest(condition if self.is_time_column else f"{self.in_day} AND {condition}")
        if self.group != self.column:
            amount = amounts(self.value, self.kind, self.sql, self.own_time).get("sin" if figure == "hour" else figure)
            if figure == "commonest":
                varies = f"COUNT(DISTINCT {self.column})"
                shown = f"{self.group}, COUNT(*) AS n, {varies} AS distinct_values, MAX({self.column}) AS example"
                return self._grouped(shown, self.in_day, "3, 2 DESC")
            if moved := f"CASE WHEN {condition} THEN 1.0 ELSE 0.0 END" if condition else amount:
                return self._by_segment(moved)
        if figure in ("hour", "rows") and self.kind != "date":
            return self._beside_earlier(
                f"FLOOR({self.value} / 3600) - 24 * FLOOR({self.value} / {DAY}) AS utc_hour", "1"
            )
        return self._beside_earlier(self.group) if figure.startswith(("mix", "new")) else self._commonest(self.in_day)

    def _commonest(self, where: str, having: str = "") -> str:
        return self._grouped(f"{self.group}, COUNT(*) AS n", where, "2 DESC", having)

    def _by_segment(self, amount: str) -> str:
        """Puts first the segment in which an amount has moved most since the earlier days."""
        now, before = (f"AVG(CASE WHEN {days} THEN {amount} END)" for days in (self.in_day, self.earlier))
        rows, example = count_if(self.in_day), f"MAX(CASE WHEN {self.in_day} THEN {self.column} END)"
        order = f"ABS(COALESCE({now} - {before}, 0)) * {rows} DESC"
        return self._grouped(f"{self.group}, {rows} AS n, {example} AS example", self.in_all, order)

    def _beside_earlier(self, group: str, order: str = "") -> str:
        """Counts each value on the day and on a usual day. By default the largest difference comes first."""
        now, usual = count_if(self.in_day), f"{count_if(self.earlier)} / {max(self.days, 1)}.0"
        order = order or f"ABS({now} - {usual}) DESC"
        return self._grouped(f"{group}, {now} AS that_day, {usual} AS usual_day", self.in_all, order)

    def _grouped(self, shown: str, where: str, order: str, having: str = "") -> str:
        return f"SELECT {shown} FROM {self.table} WHERE {where} GROUP BY 1{having} ORDER BY {order} LIMIT {SHOWN}"
