"""What events say, with every producer's habits already taken into account."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from lineage.core.names import DatasetName
from lineage.events.event import EventDataset, JobName, Parent
from lineage.events.exposures import ExposureFact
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
    partition: str = ""  # This is the part of the table that was written, where a facet or its name gives one.
    partial_sql: bool = False  # A query that names no target may be only a part of the work.
    renamed_from: int | None = None  # This is a name id.
    code: dict[str, str] = {}  # These are checksums of what the SQL was made from. See `lineage.dbt.code`.


class Definition(Struct, frozen=True, omit_defaults=True):
    """What a check asserts."""

    kind: str = ""
    content: str = ""
    description: str = ""
    columns: tuple[str, ...] = ()  # These are the columns of a check that covers several.
    dimension: str = ""  # This is set only where the check's tool states one.
    inferred: bool = False  # The check is known only from a task's error text.
    also_reads: tuple[int, ...] = ()  # These are the name ids of tables that the check reads and does not mark.
    marks: tuple[int, ...] = ()  # These are the name ids of its tables, if an edit can change them.
    other_model: tuple[str, ...] | None = None  # These are the possible names of a second model that it reads.
    name: str = ""  # This is set where an edit can rename the check.
    arguments: Json = {}  # These are a dbt test's own arguments, such as its limits, as the manifest gives them.
    where: str = ""  # The check looks only at the rows that meet this condition.


UNIT_TEST = "unit_test"  # A check of this kind runs a model's SQL on fixed rows, and says nothing of its data.


class Relation(NamedTuple):
    """The possible names, without a schema, of the table that holds a key and of the table that the key refers to."""

    children: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()


class LostResults(Struct, frozen=True):
    """What the error text of a task says of the checks that it failed on and did not report."""

    named: dict[str, str]  # These are the nodes that the text names, each with any count of failing rows.
    outcome: str  # This is the outcome of a check that the text does not name.
    builds: bool  # The task also builds its tables, and tests only those that it built.


Period = tuple[datetime, datetime]


class Batches(Struct, frozen=True):
    """The periods that a run loaded one at a time, each of which can fail alone."""

    start: datetime
    end: datetime
    failed: tuple[Period, ...] = ()

    def leave_missing(self, missing: list[Period]) -> list[Period]:
        """Gives the periods that the table lacks after this run, from those that it lacked before."""
        return [*(one for one in missing if one[0] < self.start or one[1] > self.end), *self.failed]


class Address(Struct, frozen=True, omit_defaults=True):
    """How a run is named to the command line of the tool that ran it."""

    selector: str | None = None  # This selects the dbt node that it built. It is empty if no selector is exact.
    dag: str = ""
    task: str = ""  # This is empty for the run of a whole DAG.
    dag_run: str = ""
    logical_date: datetime | None = None
    scheduled: bool = False  # Its logical date comes from the DAG's schedule.
    version: tuple[int, int] = (0, 0)  # This is the scheduler's release, if it is known.
    batches: Batches | None = None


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
    delivers: bool = True  # This is false if the run only emptied the table, or created or changed its definition.
    built: bool = False  # It was written, although the run then failed.
    renamed_from: DatasetName | None = None
    row_count: int | None = None
    code: dict[str, str] = field(default_factory=dict)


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
    misplaced: bool = False  # It is reported on a source, and belongs to the definition's `other_model`.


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
    first_at: datetime  # This is the time of its earliest event, which a wrong clock can put before its start.
    alive_at: datetime | None = None  # This is the time of its last progress event.
    event_count: int = 1
    parent: Parent | None = None
    integration: str = ""
    streaming: bool = False
    sql: str = ""
    dialect: str = ""
    error: str = ""
    log_url: str = ""
    address: Address | None = None
    nominal_start: datetime | None = None
    nominal_end: datetime | None = None
    try_number: int | None = None
    map_index: int | None = None
    will_retry: bool = False
    explained: bool = False  # It failed only because something else did, which has its own incident.
    partial_schemas: bool = False  # In this producer's events, a schema without types lists only some columns.
    lists_used_columns: bool = False  # Its partial schemas differ from query to query, so they add up.
    partial_sql: bool = False  # See `Recipe`.
    lists_ctes: bool = False  # In its column lineage, a name without a schema is that of a CTE.
    # A reader's schemas are compared only with others from the same catalogue. By default each job has its own.
    catalogue: str = ""
    fails_with_children: bool = False  # It reports success even if a write of one of its child runs failed.
    loses_results: bool = False  # When this job fails on a check, it sends no result for that check.
    lost_results: LostResults | None = None
    model: str = ""  # This is what it builds or tests, under a name that is the same in every target.
    target: str = ""  # This is set where one job name builds each target's copy.
    inlines: tuple[int, ...] = ()  # Its SQL holds these models, which have no tables. See `dbt_ephemeral.inlined_id`.
    deferred: bool = False  # It read another target's tables in place of its own.
    task_states: dict[str, str] | None = None
    schedule: Json | None = None
    tags: list[str] | None = None  # A producer that sends its job's tags with the run gives them to its outputs too.
    # Each pair is a job and a job that it waits for.
    dependencies: list[tuple[JobName, JobName]] = field(default_factory=list)
    synonyms: list[Synonym] = field(default_factory=list)
    results: list[ResultFact] = field(default_factory=list)
    # These are each table's exposures, by its name id and the project that reports them ("" for the table's writer).
    exposures: dict[tuple[int, str], list[ExposureFact]] = field(default_factory=dict)
    steps: list["RunFact"] = field(default_factory=list)
    place: int | None = None  # See `lineage.events.event.Pairing`.
    notes: dict[tuple[int, str], object] = field(default_factory=dict)  # These are derived facets, by subject and name.
    removed_checks: list[tuple[object, ...]] = field(
        default_factory=list
    )  # These are the identities of deleted checks.

    @property
    def written(self) -> bool:
        """A stream writes all the time, so one that was cancelled has written too."""
        return self.state == "completed" or (self.streaming and self.state != "failed")

    def add_input(self, name: DatasetName) -> None:
        self.inputs.setdefault(name.id, self.mention(name))

    def mention(self, name: DatasetName) -> EventDataset:
        return EventDataset(name, name.id, {}, {}, self.started_at, self.at, implied=True)
