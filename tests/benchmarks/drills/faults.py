"""A fault with its right answer, and how each step of a build ended."""

from pathlib import Path
from typing import NamedTuple

import msgspec

DATA = Path(__file__).parent / "data"


class Edit(NamedTuple):
    """`unit` is the id of a model, macro, seed or task. For a check, `old` and `new` are its upper limit."""

    unit: str
    old: str
    new: str


class Fault(msgspec.Struct):
    """Any of `datasets` is the right origin, and any of `columns` the right column.

    `harmless` changes no data. `recompiled` is how compiled SQL changes because of the fault, with no edit by anyone.
    """

    kind: str = ""
    what: str = ""
    cause: str = ""
    datasets: list[str] = []
    columns: list[str] = []
    sql: str = ""
    edits: list[Edit] = []
    harmless: list[Edit] = []
    recompiled: list[Edit] = []


class Outcome(msgspec.Struct):
    """`status` is in dbt's words. `rows` is what a step wrote, or how many rows failed a test."""

    status: str
    rows: int | None = None
    message: str | None = None
    details: dict = {}


class Code(NamedTuple):
    """Text that can be edited, with the tables that it makes."""

    unit: str
    text: str
    datasets: list[str]


class Limit(NamedTuple):
    """A check that a column stays at or below `most`."""

    unit: str
    dataset: str
    column: str
    most: float


def fails(outcomes):
    return any(outcome.status in ("fail", "error") for outcome in outcomes.values())
