"""Writes the pieces of a day's queries in each engine's SQL. Only quoted names and typed literals get into them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from sqlglot import exp

from observe.warehouses.engines import ENGINES
from observe.warehouses.quoting import identifier, time_literal

DAY = 86_400
EPOCH = date(1970, 1, 1)


class Dialect(NamedTuple):
    """In each template, `{}` stands for a column."""

    name: str
    seconds: str  # This gives the seconds since 1970. A time with no zone is taken to be in UTC.
    random: str = "RANDOM()"  # This gives a number from 0 to 1 for each row.
    as_text: str = "CAST({} AS TEXT)"  # Comparisons of the result respect letter case.
    length: str = "LENGTH"
    differs: str = "{} <> {}"
    zoned_seconds: str = ""  # A time with a zone needs this template instead, if there is one.

    def quote(self, *parts: str) -> str:
        return ".".join(identifier(part).sql(self.name) for part in parts)

    def number(self, column: str) -> str:
        return exp.cast(exp.var(column), "double").sql(self.name)

    def text(self, column: str, kind: str) -> str:
        if kind == "boolean":  # Redshift cannot cast a boolean to text.
            return f"CASE WHEN {column} THEN 'true' WHEN NOT {column} THEN 'false' END"
        return self.as_text.format(column)

    def epoch(self, column: str, kind: str) -> str:
        template = self.zoned_seconds if kind == "timestamptz" and self.zoned_seconds else self.seconds
        return self.number(template.format(column))

    def within(self, column: str, kind: str, first: date, end: date) -> str:
        """Gives the condition that a time lies in the days from `first` on, and before `end`."""
        engine = next(engine for engine in ENGINES.values() if engine.dialect == self.name)
        start, stop = (time_literal(midnight(day), kind, engine).sql(self.name) for day in (first, end))
        if self.name == "sqlite":  # SQLite stores times as text, in several forms.
            column = f"{'DATE' if kind == 'date' else 'DATETIME'}({column})"
        return f"{column} >= {start} AND {column} < {stop}"


DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("postgres", "DATE_PART('epoch', {})"),
        Dialect("redshift", "DATE_PART('epoch', {})"),
        Dialect("duckdb", "EPOCH({})"),
        Dialect("sqlite", "STRFTIME('%s', {})", "(RANDOM() / 18446744073709551616.0 + 0.5)"),
        Dialect(
            "mysql",
            "TIMESTAMPDIFF(SECOND, '1970-01-01', {})",
            "RAND()",
            "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin",
            "CHAR_LENGTH",
            "CRC32({}) <> CRC32({})",  # MySQL 9 finds a converted text equal to its own upper case.
        ),
        # fakesnow, on which this is tested, cannot run RANDOM() in a subquery.
        Dialect("snowflake", "DATE_PART(epoch_second, {})", "MOD(ABS(HASH(UUID_STRING())), 1000000007) / 1e9"),
        Dialect("bigquery", "UNIX_SECONDS(CAST({} AS TIMESTAMP))", "RAND()", "CAST({} AS STRING)"),
        Dialect("databricks", "UNIX_SECONDS(CAST({} AS TIMESTAMP))", "RAND()", "CAST({} AS STRING)"),
        Dialect(
            "trino",
            "TO_UNIXTIME(WITH_TIMEZONE(CAST({} AS TIMESTAMP(6)), 'UTC'))",
            as_text="CAST({} AS VARCHAR)",
            zoned_seconds="TO_UNIXTIME({})",
        ),
    )
}


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def date_of(number: float) -> date:
    """Takes a number of days since 1970."""
    return EPOCH + timedelta(days=int(number))


def count_if(condition: str) -> str:
    return f"COUNT(CASE WHEN {condition} THEN 1 END)"


def named(prefix: str, expressions: Sequence[str]) -> list[str]:
    """Gives each expression an alias of the prefix and its position."""
    return [f"{expression} AS {prefix}{place}" for place, expression in enumerate(expressions)]
