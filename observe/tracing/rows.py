"""The rows that a trace reads."""

from datetime import datetime
from typing import NamedTuple

from lineage.events.values import Json
from lineage.store.bulk import row_of
from lineage.store.models import Observation, Output, Run
from observe.monitors.models import Anomaly, Measurement, Monitor
from observe.quality.models import Check, Result


@row_of(Output)
class Write(NamedTuple):
    """A run's write to a table or, where `written` is not set, its failed attempt at one."""

    at: datetime
    started_at: datetime
    job_id: int
    run_id: int
    written: bool
    delivered: bool
    streaming: bool
    nominal_start: datetime | None
    row_count: int | None
    schema_id: int | None
    recipe_id: int


@row_of(Check)
class CheckRow(NamedTuple):
    id: int
    name: str
    column: str
    category: str
    kind: str
    content: str
    tool: str
    job_id: int
    label: str


@row_of(Result)
class ResultRow(NamedTuple):
    at: datetime
    read_at: datetime
    root_id: int
    run_id: int
    outcome: str
    expected: str
    actual: str
    message: str
    severity: str
    partition: str
    definition_id: int


class FailedCheck(NamedTuple):
    check: CheckRow
    result: ResultRow
    table_id: int


@row_of(Observation)
class ObservationRow(NamedTuple):
    subject: int
    at: datetime
    schema_id: int | None
    catalogue: int
    row_count: int | None
    null_counts: dict[str, int] | None
    profile: Json | None


@row_of(Run)
class RunRow(NamedTuple):
    id: int
    job_id: int
    sent_id: str
    root_id: int
    started_at: datetime
    at: datetime
    error: str
    sql_id: int | None
    target: str
    inputs: list[int]
    outputs: list[int]
    map_index: int | None

    @property
    def is_mapped(self) -> bool:
        """The run is one of several that its job makes side by side, each with its own arguments."""
        return self.map_index is not None and self.map_index >= 0


@row_of(Monitor)
class MonitorRow(NamedTuple):
    id: int
    subject: int
    kind: str
    job_id: int | None
    check_id: int | None
    column: str
    measure: str


@row_of(Measurement)
class MeasurementRow(NamedTuple):
    at: datetime
    value: float
    low: float
    high: float
    usual_low: float
    usual_high: float
    unit: str
    figure: str


@row_of(Anomaly)
class AnomalySentenceRow(NamedTuple):
    monitor_id: int
    at: datetime
    sentence: str
