"""The questions that a table can be asked. Each is built as a syntax tree, and gives one row of aggregates."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils.functional import cached_property
from msgspec import Struct
from sqlglot import exp

from lineage.events.measurements import ColumnProfile
from observe.warehouses.catalogue import SHARD, TIME_KINDS, Column, Entry, Type, as_time, type_of
from observe.warehouses.engines import SHARD_CENTURY, SHARD_REST
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.quoting import identifier, literal, time_literal
from observe.warehouses.session import Session

LOOK_BACK = timedelta(days=35)  # In a large table, the newest row is sought no further back than this.
AHEAD = timedelta(days=1)  # A time with no zone can seem to lie this far in the future.


class Rows(Struct, frozen=True, omit_defaults=True):
    """Some of a table's rows. By default it stands for all of them."""

    time_column: str = ""
    after: datetime | None = None
    until: datetime | None = None
    partition: tuple[tuple[str, str], ...] = ()  # Each is a column and its value.
    whole_days: bool = False  # The rows at `after` are then included, and those at `until` are not.

    @property
    def is_part(self) -> bool:
        return bool(self.after or self.partition)


class Allowed(Struct, frozen=True, omit_defaults=True):
    """The values that a column may hold."""

    bounds: tuple[tuple[str, float], ...] = ()  # Each is a sign such as ">=", and a limit.
    values: tuple[str, ...] = ()


ALL_ROWS = Rows()
TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
BREACHES = {">": exp.LTE, ">=": exp.LT, "<": exp.GTE, "<=": exp.GT}


class Table:
    def __init__(self, session: Session, name: str, entry: Entry) -> None:
        self.session, self.name, self.entry = session, name, entry
        self.last_sql = ""

    def column(self, key: str) -> Column:
        if key not in self.entry.columns:
            raise NoAnswerError(f"it has no column `{key.replace('`', '')}`")
        return self.entry.columns[key]

    def has(self, key: str | None, kinds: Sequence[str]) -> bool:
        return key in self.entry.columns and self.entry.columns[key or ""].kind in kinds

    @cached_property
    def size(self) -> int | None:
        """The number of rows, unless the table is too large to count and its catalogue does not say."""
        rows, most, engine = self.entry.rows, self.session.connection.most_rows, self.session.engine
        if rows is not None and engine.marker == "late":
            # Only a count sees the rows that were just streamed in. It is free, unless it needs a filter on a column.
            is_costly = self.entry.required_filter and rows > most
            return rows if is_costly else int(self.ask(self.any_size([_count()], ALL_ROWS))[0])
        if rows is not None and (engine.exact_rows or rows > most):
            return rows if engine.exact_rows else None
        first = self.any_size([exp.alias_(literal(1), "one")], ALL_ROWS).limit(most + 1)
        (counted,) = self.ask(exp.select(_count()).from_(first.subquery("first_rows")))
        return int(counted) if counted <= most else None

    @property
    def is_large(self) -> bool:
        rows = self.size if self.entry.rows is None else self.entry.rows
        return rows is None or rows > self.session.connection.most_rows

    def newest(self, key: str, until: datetime, after: datetime | None = None) -> datetime | None:
        """Finds the latest time in a column, up to a time."""
        rows = Rows(key, after or (until - LOOK_BACK if self.is_large else None), until + AHEAD)
        return as_time(self.ask(self.select([exp.Max(this=self._time(key))], rows))[0])

    def recent(self, key: str, window: timedelta, until: datetime) -> Rows | None:
        """Selects the rows within a window of the newest row, so that a table which is a day behind still has some."""
        newest = self.newest(key, until)
        return Rows(key, newest - window, newest) if newest else None

    def profile(
        self, keys: Sequence[str], rows: Rows, distinct: bool = False, values: bool = False
    ) -> tuple[int, dict[str, ColumnProfile]]:
        """Counts the rows, and each column's nulls. Only a number has a least, a greatest and a mean value."""
        wanted: dict[tuple[str, str], exp.Expr] = {}
        for key in keys:
            wanted[key, "nulls"] = _count_if(self.reference(key).is_(exp.null()))
            if distinct and self.column(key).kind != "other":
                wanted[key, "distinct"] = _count(exp.Distinct(expressions=[self.reference(key)]))
            if values and self.column(key).kind == "number":
                for name, function in (("min", exp.Min), ("max", exp.Max), ("mean", exp.Avg)):
                    wanted[key, name] = function(this=self._as_float(key))
        total, *answers = self.ask(self.select([_count(), *wanted.values()], rows))
        found = dict(zip(wanted, map(_finite, answers), strict=True))
        return int(total), {
            key: ColumnProfile(
                int(found[key, "nulls"] or 0), *(found.get((key, name)) for name in ("distinct", "min", "max", "mean"))
            )
            for key in keys
        }

    def count_each(self, whole: Rows, parts: Sequence[Rows]) -> list[int]:
        counts = [_count_if(exp.and_(*self._conditions(part))) for part in parts]
        return list(map(int, self.ask(self.select(counts, whole))))

    def count_outside(self, key: str, allowed: Allowed, rows: Rows) -> tuple[int, int, int]:
        """Counts all rows, the rows whose value is not allowed, and the distinct values that are not allowed."""
        outside = self.outside(key, allowed)
        values = exp.Distinct(expressions=[exp.case().when(outside, self.reference(key))])
        total, count, distinct = self.ask(self.select([_count(), _count_if(outside), _count(values)], rows))
        return int(total), int(count), int(distinct)

    def outside(self, key: str, allowed: Allowed) -> exp.Expr:
        breaches: list[exp.Expr] = [
            BREACHES[sign](this=self.reference(key), expression=literal(limit)) for sign, limit in allowed.bounds
        ]
        if allowed.values:
            breaches.append(exp.not_(self.reference(key).isin(*(self._value(key, one) for one in allowed.values))))
        return exp.or_(*breaches)

    def count_missing(self, key: str, rows: Rows, parent: "Table", parent_key: str) -> int:
        """Counts the distinct keys in this table that the parent table lacks."""
        if parent.session is not self.session:
            raise NoAnswerError("the two tables are behind different connections")
        own, other = self.reference(key, "t"), parent.reference(parent_key, "p")
        match = parent.select([literal(1)], ALL_ROWS, "p").where(other.eq(own))
        keys = self.select([_count(exp.Distinct(expressions=[own.copy()]))], rows, "t")
        return int(self.ask(keys.where(exp.not_(exp.Exists(this=match))))[0])

    def ask(self, select: exp.Select) -> tuple[Any, ...]:
        self.last_sql = select.sql(self.session.engine.dialect)
        return self.session.fetch(self.last_sql)[0]

    def select(self, aggregates: Sequence[exp.Expr], rows: Rows, alias: str = "") -> exp.Select:
        if not rows.is_part and self.is_large:
            raise self.too_large()
        return self.any_size(aggregates, rows, alias)

    def bounded(self, shown: Sequence[exp.Expr], rows: Rows) -> exp.Select:
        """Unlike `select`, it takes no query to learn the size. It gives one row too many of a table that is large."""
        if rows.is_part or self.entry.rows is not None:
            return self.select(shown, rows)
        return self.any_size(shown, rows).limit(self.session.connection.most_rows + 1)

    def too_large(self) -> NoAnswerError:
        most = self.session.connection.most_rows
        return NoAnswerError(f"`{self.name}` has more than {most:,} rows, and no time column or partition applies")

    def time_until(self, key: str, until: datetime) -> exp.Expr:
        """Gives a column's time, or null where that is later."""
        return exp.case().when(self._conditions(Rows(key, until=until))[0], self._time(key))

    def as_source(self) -> str:
        """Gives the SQL that stands for the whole table in a FROM clause."""
        select, dialect = self.select([exp.Star()], ALL_ROWS), self.session.engine.dialect
        return (select.subquery() if select.args.get("where") else select.args["from_"].this).sql(dialect)

    def any_size(self, shown: Sequence[exp.Expr], rows: Rows, alias: str = "") -> exp.Select:
        """Selects the rows whatever the table's size."""
        parts = [*self.entry.parts]
        if self.entry.shards:  # Unlike `hits_*`, `hits_20*` does not also match a table such as `hits_intraday`.
            parts[-1] = f"{parts[-1].removesuffix('*')}{SHARD_CENTURY}*"
        names = dict(zip(("this", "db", "catalog"), map(identifier, reversed(parts)), strict=False))
        source = exp.Table(**names, alias=exp.TableAlias(this=exp.to_identifier(alias)) if alias else None)
        conditions = [*self._conditions(rows), *self._required_filter(rows), *self._shard_filter(rows)]
        return exp.select(*shown).from_(source).where(*conditions)

    def _conditions(self, rows: Rows) -> list[exp.Expr]:
        found: list[exp.Expr] = [self.reference(key).eq(self._value(key, value)) for key, value in rows.partition]
        comparisons = (exp.GTE, exp.LT) if rows.whole_days else (exp.GT, exp.LTE)
        for comparison, at in zip(comparisons, (rows.after, rows.until), strict=True):
            if at:
                # A driver cuts the nanoseconds off the newest time, which would leave the newest rows past the bound.
                bound = self._at(rows.time_column, at + timedelta(microseconds=1) if at.microsecond else at)
                found.append(comparison(this=self._time(rows.time_column), expression=bound))
        return found

    def _required_filter(self, rows: Rows) -> list[exp.Expr]:
        """Gives a condition that every row meets, if the table requires a partition filter and the query has none."""
        key = self.entry.required_filter
        if not key or key in dict(rows.partition) or (rows.after and key == rows.time_column):
            return []
        least = self._at(key, datetime.min.replace(tzinfo=UTC)) if self.has(key, TIME_KINDS) else literal(-(2**63))
        return [exp.or_(exp.GTE(this=self.reference(key), expression=least), self.reference(key).is_(exp.null()))]

    def _shard_filter(self, rows: Rows) -> list[exp.Expr]:
        """Limits a wildcard query to dated shards, and skips the shards that are too old to hold any of the rows."""
        if not self.entry.shards:
            return []
        found: list[exp.Expr] = [exp.RegexpLike(this=exp.column("_TABLE_SUFFIX"), expression=literal(f"^{SHARD_REST}"))]
        dates = [date for shard in self.entry.shards for date in SHARD.findall(shard)]
        if earlier := [date for date in dates if rows.after and date <= f"{rows.after - AHEAD:%Y%m%d}"]:
            found.append(exp.column("_TABLE_SUFFIX") >= literal(earlier[-1].removeprefix(SHARD_CENTURY)))
        return found

    def reference(self, key: str, alias: str = "") -> exp.Column:
        return exp.Column(this=identifier(self.column(key).name), table=exp.to_identifier(alias) if alias else None)

    def _as_float(self, key: str) -> exp.Expr:
        """Casts a column, since a mean of integers may round or overflow, and any SQLite column can hold text."""
        return exp.Cast(this=self.reference(key), to=exp.DataType.build("double"))

    def _time(self, key: str) -> exp.Expr:
        kind = self.column(key).kind
        if kind not in TIME_KINDS:
            raise NoAnswerError(f"its column `{key}` holds no dates or times")
        if self.session.engine.dialect == "sqlite":  # SQLite stores times as text, in several forms.
            return exp.Anonymous(this="DATE" if kind == "date" else "DATETIME", expressions=[self.reference(key)])
        return self.reference(key)

    def _at(self, key: str, at: datetime) -> exp.Expr:
        return time_literal(at, self.column(key).kind, self.session.engine)

    def _value(self, key: str, text: str) -> exp.Expr:
        """Makes a literal of the column's own type, because Trino and BigQuery compare no other type with text."""
        column = self.column(key)
        try:
            if column.kind in TIME_KINDS and (at := as_time(text)):
                return self._at(key, at)
            match type_of(column.type, self.session.engine.dialect):
                case Type.BOOLEAN:
                    return exp.Boolean(this=TRUTHS[text.lower()])
                case Type.UUID if self.session.engine.typed_literals:
                    return exp.cast(literal(str(UUID(text))), "uuid")
            return literal(float(text) if column.kind == "number" else text)
        except (ValueError, KeyError):
            raise NoAnswerError(f"the check names values that its column `{key}` cannot hold") from None


def _count(what: exp.Expr | None = None) -> exp.Count:
    return exp.Count(this=what or exp.Star())


def _count_if(condition: exp.Expr) -> exp.Count:
    return _count(exp.case().when(condition, literal(1)))


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
