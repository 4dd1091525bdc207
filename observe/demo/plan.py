"""The types that describe the shop's pipeline."""

from dataclasses import dataclass
from typing import Literal

Tool = Literal["airflow", "dbt", "great_expectations", "soda"]


@dataclass(frozen=True)
class Build:
    """A task that replaces a table with the result of a query."""

    name: str
    table: str
    description: str
    sql: str
    minutes: float = 2
    tags: tuple[str, ...] = ()
    retries: int = 0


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

    @property
    def expected(self) -> str:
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
