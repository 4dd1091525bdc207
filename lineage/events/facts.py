"""What events say, with every producer's habits already taken into account."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from lineage.core.names import DatasetName
from lineage.events.event import EventDataset, JobName, Parent
from lineage.events.values import Json
from lineage.sql.flow import WriteMode


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str = ""
    description: str = ""


class Schema(Struct, frozen=True, omit_defaults=True):
    columns: tuple[Column, ...]
    partial: bool = False  # A partial schema may leave columns out, so an absent column says nothing.


class Source(Struct, frozen=True, array_like=True, order=True):
    """A column that a lineage facet names as an input."""

    name_id: int
    column: str
    direct: bool = True


class Recipe(Struct, frozen=True, omit_defaults=True):
    """How a run made one of its outputs."""

    inputs: tuple[int, ...] = ()  # These are name ids.
    sql_id: int | None = None
    dialect: str = ""
    columns: dict[str, tuple[Source, ...]] = {}
    rows: tuple[Source, ...] = ()  # These columns decide which rows there are.
    mode: WriteMode = ""  # This is what the facets state. The SQL may say more.
    partition: str = ""  # This is the part of the table that was written, where a facet names one.


class Definition(Struct, frozen=True, omit_defaults=True):
    """What a check asserts."""

    kind: str = ""
    content: str = ""
    description: str = ""
    columns: tuple[str, ...] = ()  # These are the columns of a check that covers several.
    dimension: str = ""  # This is set only where the check's tool states one.
    inferred: bool = False  # The check is known only from a task's error text.


class Synonym(NamedTuple):
    name: DatasetName
    other: DatasetName
    nickname: bool = False  # `other` is only the tool's own name for the table, and does not exist in the database.


@dataclass(slots=True)
class OutputFact:
    mention: EventDataset
    # This is set where explicit lineage says that only some of the run's inputs feed it.
    sources: tuple[int, ...] | None = None
    columns: dict[str, tuple[Source, ...]] = field(default_factory=dict)
    rows: tuple[Source, ...] = ()
    mode: WriteMode = ""
    partition: str = ""
    drops: bool = False
    row_count: int | None = None


@dataclass(slots=True)
class ResultFact:
    name: str
    outcome: str  # This is passed, failed, error, skipped or unknown.
    tables: tuple[int, ...]  # These are name ids.
    definition: Definition
    identity: tuple[object, ...] = ()
    column: str = ""
    severity: str = "error"
    expected: str = ""
    actual: str = ""
    message: str = ""
    partition: str = ""
    tool: str = ""
    params: Json = field(default_factory=dict)
    ambiguous: bool = False  # The event does not say whether the check was skipped or could not run.
    shared: bool = False  # Sibling runs report this same result.


@dataclass(slots=True)
class RunFact:
    """One attempt of a run, or a job's declared lineage."""

    run_id: str
    job: JobName
    state: str
    started_at: datetime
    at: datetime
    inputs: dict[int, EventDataset]
    outputs: dict[int, OutputFact]
    event_count: int = 1
    parent: Parent | None = None
    integration: str = ""
    streaming: bool = False
    sql: str = ""
    dialect: str = ""
    error: str = ""
    log_url: str = ""
    nominal_start: datetime | None = None
    nominal_end: datetime | None = None
    try_number: int | None = None
    map_index: int | None = None
    will_retry: bool = False
    explained: bool = False  # It failed only because something else did, which has its own incident.
    partial_schemas: bool = False  # In this producer's events, a schema without types lists only some columns.
    task_states: dict[str, str] | None = None
    schedule: Json | None = None
    tags: list[str] | None = None  # A producer that sends its job's tags with the run gives them to its outputs too.
    # Each pair is a job and a job that it waits for.
    dependencies: list[tuple[JobName, JobName]] = field(default_factory=list)
    synonyms: list[Synonym] = field(default_factory=list)
    renamed: list[DatasetName] = field(default_factory=list)
    results: list[ResultFact] = field(default_factory=list)
    steps: list["RunFact"] = field(default_factory=list)

    @property
    def written(self) -> bool:
        return self.state == "completed" or (self.streaming and self.state == "running")

    def add_input(self, name: DatasetName) -> None:
        self.inputs.setdefault(name.id, self.mention(name))

    def mention(self, name: DatasetName) -> EventDataset:
        return EventDataset(name, name.id, {}, {}, self.started_at, self.at, implied=True)
