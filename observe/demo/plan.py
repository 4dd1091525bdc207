"""The types that describe the shop's pipeline."""

from dataclasses import dataclass
from textwrap import dedent
from typing import Literal

Tool = Literal["airflow", "dbt", "great_expectations", "soda"]


@dataclass(frozen=True)
class Build:
    """A task that fills a table from a query, in which `{day}` stands for the run's date."""

    name: str
    table: str
    description: str
    sql: str
    minutes: float = 2
    tags: tuple[str, ...] = ()
    retries: int = 0
    incremental_by: str = ""  # If set, a run replaces only the rows whose value in this column is its date.

    def statements(self, day: str) -> list[str]:
        query = dedent(self.sql).format(day=day)
        if not self.incremental_by:
            return [f"CREATE TABLE {self.table} AS{query}"]
        return [f"DELETE FROM {self.table} WHERE {self.incremental_by} = '{day}'", f"INSERT INTO {self.table}{query}"]


@dataclass(frozen=True)
class SqlCheck:
    """A check that passes if an aggregate over the table lies between the bounds. `{day}` stands for the run's date."""

    name: str
    kind: str
    column: str | None
    expression: str
    low: float | None = None
    high: float | None = 0
    severity: str = "error"
    arguments: str = ""  # If set, this is reported in place of the bounds.
    unit: str = ""  # This follows the value that is reported.

    @property
    def expected(self) -> str:
        if self.arguments:
            return self.arguments
        if self.low is None:
            return f"<= {self.high}" if self.high else "0"
        return f">= {self.low}" if self.high is None else f"{self.low} to {self.high}"

    def accepts(self, value: float | None) -> bool:
        if value is None:
            return False
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)


@dataclass(frozen=True)
class Suite:
    """A task that checks a table once it is built."""

    tool: Tool
    checks: list[SqlCheck]


@dataclass(frozen=True)
class Dag:
    name: str
    owner: str
    description: str
    starts_after: int  # minutes after the day's first DAG
    builds: list[Build]
