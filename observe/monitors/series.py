"""The state of one monitor, which judges each value by the earlier values and collects the unusual stretches.

Nothing here reads the database or the clock.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from lineage.core.ids import make_id
from lineage.events.facts import Schema
from lineage.events.schemas import ColumnChange
from observe.monitors.baselines.arrivals import Arrivals
from observe.monitors.baselines.band import Band
from observe.monitors.baselines.ranges import Durations, Nulls, Values
from observe.monitors.baselines.volume import Volume
from observe.monitors.terms import Ending
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import overlaps

LEARNING_VALUES = 7
LEARNING_TIME = timedelta(days=7)
START_JITTER = timedelta(hours=1)  # A daily job's eighth run has completed its week, even if it comes a little early.
DORMANT_AFTER = timedelta(days=30)
LARGEST = 1e100  # Arithmetic on a larger value could overflow.
MEASURED = "measured"  # The measure of each monitor that a warehouse connection feeds begins with this word.


class MonitorKey(NamedTuple):
    """Names one measure of one dataset or job."""

    subject: int
    kind: str
    measure: str
    name: str
    column: str = ""
    job_id: int | None = None
    check_id: int | None = None

    @property
    def id(self) -> int:
        return make_id("monitor", self.subject, self.kind, self.measure)


class Point(Struct, array_like=True, gc=False):
    """One value of a series."""

    at: datetime
    value: float
    source: int  # This is the id of the dataset's name, the job or the check, which no merge changes.
    run_id: int | None = None
    detail: int = 0  # This is the number of rows beside a count of nulls, or the id of a schema, a job or a recipe.
    period: datetime | None = None  # This is the start of the period that a write is for.
    version: datetime | None = None  # This is the time of the write that a measurement saw.


Points = dict[MonitorKey, list[Point]]


class UnusualStretch(Struct, array_like=True):
    """An anomaly before it is stored. `value` and `band` describe its first unusual value."""

    id: int
    good_at: datetime
    at: datetime
    last_at: datetime
    run_id: int | None
    value: float | None
    band: Band | None
    unit: str = ""
    when: str = ""  # This names the days or hours that the value was compared with, such as "on a Tuesday".
    columns: list[ColumnChange] = []
    count: int = 0
    latest: list[tuple[float, float]] = []  # These are its latest values, from which a new normal is learned.
    ended_at: datetime | None = None
    ending: str = ""


class Series(Struct, array_like=True):
    """All that a monitor remembers. Its size does not grow with the history."""

    first_at: datetime
    last: Point
    good_at: datetime
    count: int = 0
    learned: bool = False
    newest_period: datetime | None = None
    early: list[tuple[float, float]] = []  # These counts wait until there are enough to learn a volume from.
    baseline: Volume | Values | Nulls | Durations | Arrivals | None = None
    schema_id: int = 0
    stretch: UnusualStretch | None = None
    unusual_gaps: int = 0  # This counts the unusual gaps between writes that have come in a row.
    looked_at: datetime | None = None  # A connection last saw the table at this time.
    other_way: list[Point] = []  # These counts have come since `last`, from SQL that writes in another way.
    is_static: bool = False  # A measured value has stood for a week, so the series judges before it has learned.

    @classmethod
    def begin(cls, point: Point) -> "Series":
        return cls(point.at, point, point.at)

    def has_learned_by(self, at: datetime) -> bool:
        return self.count >= LEARNING_VALUES and at - self.first_at >= LEARNING_TIME - START_JITTER

    @property
    def static_at(self) -> datetime:
        """A connection reports only changes, so a table is static once it has gone this long without a new value."""
        return self.last.at + LEARNING_TIME

    def dormant_at(self, since: datetime) -> datetime:
        """Tells when the monitor becomes dormant if no value comes after the time `since`."""
        return since + max(DORMANT_AFTER, 3 * (self.last.at - self.first_at) / max(self.count, 1))

    def is_backfill(self, point: Point) -> bool:
        """Tells whether a write is for an older period than the table has, and otherwise notes its period."""
        if point.period and self.newest_period and point.period < self.newest_period:
            return True
        # A period that lies ahead of its run would make every later write look like a backfill.
        self.newest_period = point.period if point.period and point.period <= point.at else self.newest_period
        return False


class GivenFeedback(NamedTuple):
    ending: str
    last_at: datetime
    ended_at: datetime
    ongoing: bool  # The anomaly had not ended by itself when the person marked it.


def anomaly_id(kind: str, measure: str, source: int, at: datetime) -> int:
    return make_id("anomaly", kind, measure, source, at)


@dataclass(slots=True)
class Judging:
    """The settings and look-ups for judging one series, with the anomalies and measurements that result."""

    key: tuple[str, str]  # These are the monitor's kind and measure.
    tolerance: float
    feedback: Mapping[int, GivenFeedback]
    schemas: Mapping[int, Schema]
    scheduled_after: Callable[[Point], datetime | None]  # This gives the next write that the job's schedule implies.
    windows: Sequence[Window] = ()  # These maintenance windows cover the monitor's dataset or job.
    replaces: Callable[[Point], bool | None] = lambda _: None  # This tells whether a write replaced its table.
    stretches: dict[int, UnusualStretch] = field(default_factory=dict)
    measurements: list[tuple[datetime, float, Band, str]] = field(default_factory=list)

    def planned(self, start: datetime, end: datetime) -> bool:
        """Tells whether there was maintenance at any time between these two."""
        return bool(self.windows) and any(overlaps(window, start, end) for window in self.windows)

    def anomaly_id(self, point: Point) -> int:
        return anomaly_id(*self.key, point.source, point.at)

    def end(self, stretch: UnusualStretch, at: datetime, ending: Ending | str) -> None:
        stretch.ended_at, stretch.ending = at, str(ending)
        self.stretches[stretch.id] = stretch
