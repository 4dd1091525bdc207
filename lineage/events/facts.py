"""What events say, with every producer's habits already taken into account."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from lineage.core.names import DatasetName
from lineage.events.event import EventDataset, JobName, Parent
from lineage.events.values import Json


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str = ""
    description: str = ""


class Schema(Struct, frozen=True, omit_defaults=True):
    columns: tuple[Column, ...]
    partial: bool = False  # it may leave columns out, so one that is absent says nothing


class Source(Struct, frozen=True, array_like=True, order=True):
    """A column that a lineage facet names as an input."""

    name_id: int
    column: str
    direct: bool = True


class Recipe(Struct, frozen=True, omit_defaults=True):
    """How a run made one of its outputs."""

    inputs: tuple[int, ...] = ()  # name ids
    sql_id: int | None = None
    dialect: str = ""
    columns: dict[str, tuple[Source, ...]] = {}
    rows: tuple[Source, ...] = ()  # columns that decide which rows there are
    view: bool = False


class Definition(Struct, frozen=True, omit_defaults=True):
    """What a check asserts."""

    kind: str = ""
    content: str = ""
    description: str = ""
    columns: tuple[str, ...] = ()  # of a check over several
    dimension: str = ""  # where its tool states one
    inferred: bool = False  # from a task's error text


class Synonym(NamedTuple):
    name: DatasetName
    other: DatasetName
    nickname: bool = False  # `other` does not exist in the store


@dataclass(slots=True)
class OutputFact:
    mention: EventDataset
    sources: tuple[int, ...] | None = None  # where explicit lineage narrows them from all the run's inputs
    columns: dict[str, tuple[Source, ...]] = field(default_factory=dict)
    rows: tuple[Source, ...] = ()
    view: bool = False
    drops: bool = False
    row_count: int | None = None


@dataclass(slots=True)
class ResultFact:
    name: str
    outcome: str  # passed, failed, error, skipped or unknown
    tables: tuple[int, ...]  # name ids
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
    ambiguous: bool = False  # skipped or could not run
    shared: bool = False  # sibling runs report this same result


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
    explained: bool = False  # its failure only passes on another
    partial_schemas: bool = False  # a schema without types lists only some columns
    task_states: dict[str, str] | None = None
    schedule: Json | None = None
    dependencies: list[tuple[JobName, JobName]] = field(default_factory=list)  # a job, and one that it waits for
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
