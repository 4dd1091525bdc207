"""An in-memory database in which the shop's SQL really runs."""

import sqlite3
from dataclasses import dataclass
from functools import cache

import sqlglot
from sqlglot import exp

from observe.demo.plan import Build
from observe.demo.shop.sources import Row

TYPES = {int: "bigint", float: "numeric", str: "text"}


@dataclass(frozen=True)
class TableProfile:
    """The column types, null counts and row count of a table at one moment."""

    table: str
    types: dict[str, str]
    nulls: dict[str, int]
    rows: int


class Warehouse:
    def __init__(self) -> None:
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        for schema in ("source", "raw", "staging", "marts", "reports", "ml"):
            self.db.execute(f"ATTACH ':memory:' AS {schema}")
        self.profiles: dict[str, TableProfile] = {}

    def load(self, table: str, rows: list[Row]) -> None:
        self.drop(table)
        self.db.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
        self.db.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in rows[0])})", rows)
        self._measure(table)

    def drop(self, table: str) -> None:
        self.db.execute(f"DROP TABLE IF EXISTS {table}")
        self.profiles.pop(table, None)

    def build(self, table: str, sql: str) -> None:
        """Replaces the table. If the query cannot run, this raises sqlite3.Error and leaves the table as it was."""
        self.db.execute(f"CREATE TABLE {table}_next AS {sql}")
        self.drop(table)
        self.db.execute(f"ALTER TABLE {table}_next RENAME TO {table.partition('.')[2]}")
        self._measure(table)

    def extend(self, build: Build, day: str) -> int:
        """Runs an incremental build, and returns how many rows it wrote."""
        self.db.execute(f"CREATE TABLE IF NOT EXISTS {build.table} AS {build.sql} LIMIT 0")
        counts = [self.db.execute(statement).rowcount for statement in build.statements(day)]
        self._measure(build.table)
        return counts[-1]

    def value(self, table: str, expression: str) -> float | None:
        value: float | None = self.db.execute(f"SELECT {expression} FROM {table}").fetchone()[0]
        return value

    def _measure(self, table: str) -> None:
        cursor = self.db.execute(f"SELECT * FROM {table}")
        rows = cursor.fetchall()
        columns = dict(zip([column[0] for column in cursor.description], zip(*rows, strict=True), strict=True))
        types = {name: {type(value) for value in values} for name, values in columns.items()}
        self.profiles[table] = TableProfile(
            table,
            {name: next(TYPES[kind] for kind in (str, float, int) if kind in found) for name, found in types.items()},
            {name: values.count(None) for name, values in columns.items()},
            len(rows),
        )


@cache
def tables_read(sql: str) -> dict[str, str]:
    """Maps each alias in the query to the table that it stands for."""
    tables = sqlglot.parse_one(sql).find_all(exp.Table)
    return {table.alias_or_name: f"{table.db}.{table.name}" for table in tables}


@cache
def column_sources(sql: str) -> dict[str, list[tuple[str, str]]]:
    """Maps each output column to its source tables and columns. Every column must be qualified, and `*` is ignored."""
    tables = tables_read(sql)
    return {
        item.alias_or_name: sorted({(tables[column.table], column.name) for column in item.find_all(exp.Column)})
        for item in sqlglot.parse_one(sql).expressions
        if not item.is_star
    }
