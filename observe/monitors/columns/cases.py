"""Works out one table's monitors, figures and anomalies from its stored profiles. Nothing here writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.store.bulk import row_of
from observe.monitors.baselines.band import Band
from observe.monitors.columns import readings as stored_readings
from observe.monitors.columns.figures import FIGURES, WHOLE, Reading, base_of
from observe.monitors.columns.findings import LEARNING_DAYS
from observe.monitors.columns.readings import ReadingRow
from observe.monitors.columns.stretches import DAYS, Judge, Stretch
from observe.monitors.columns.wording import Story, natural, natural_band, unit_of
from observe.monitors.models import Anomaly, Measurement
from observe.monitors.progress import MonitorRow
from observe.monitors.rules import MonitorSettings
from observe.monitors.series import DORMANT_AFTER, GivenFeedback, MonitorKey
from observe.monitors.terms import TOLERANCES, Ending, MonitorKind, MonitorState
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import overlaps
from observe.warehouses.days.dialects import midnight
from observe.warehouses.days.showing import query_to_show

TABLE = "\0"  # This stands for the table's name in a sentence, since a new table has no name until it is refreshed.
UNBOUNDED = 1e300  # This is each edge of the band of a figure that is still being learned.


@row_of(Measurement)
class FigureRow(NamedTuple):
    monitor_id: int
    at: datetime
    value: float
    low: float
    high: float
    usual_low: float
    usual_high: float
    unit: str
    figure: str


def monitor_key(subject: int, column: str) -> MonitorKey:
    return MonitorKey(subject, MonitorKind.COLUMN.value, column, column, column)


class Outcome(NamedTuple):
    monitors: dict[int, MonitorRow]
    anomalies: list[Anomaly]
    is_by_day: bool
    start: datetime | None  # The figures replace those from this time on.
    figures: list[FigureRow]


@dataclass(frozen=True)
class Case:
    """All that decides the outcome for one table, but the clock."""

    id: int
    dropped: bool
    monitors: dict[str, MonitorRow]
    changed: list[ReadingRow]
    rows: set[ReadingRow]
    first: date  # Judging starts from this day, with the days before as a baseline.
    unusual: set[date]  # These earlier days had an anomaly.
    settings: dict[str, MonitorSettings]  # These are for each kind of anomaly.
    overall: MonitorSettings
    terms: bytes
    feedback: Mapping[int, GivenFeedback]
    windows: list[Window]
    shown: set[int]  # The values of these datasets may be shown.
    complete_since: datetime

    def judge(self, now: datetime) -> Outcome:
        before = stored_readings.last_of_days((row for row in self.rows if row.day < self.first), DAYS, self.unusual)
        readings = stored_readings.load([*before, *(row for row in self.rows if row.day >= self.first)])
        tolerances = {kind: TOLERANCES[own.sensitivity] for kind, own in self.settings.items() if own.enabled}
        judge = Judge(tolerances, self.feedback, self._is_planned, set(self.unusual))
        judge.run(readings, self.first)
        for stretch in judge.open:
            if (dormant_at := stretch.last.read_at + DORMANT_AFTER) <= now:
                stretch.ended_at, stretch.ending = dormant_at, Ending.DORMANT.value
        days = [one.profile.day for one in readings if one.profile.day]
        may_show = not self.shown.isdisjoint({self.id, *(one.source for one in readings)})
        labels = {key: value for day in days if may_show for key, value in day.labels.items()}
        read_at = min((row.at for row in self.changed), default=None)
        start = min((one.at for one, _ in judge.judged if read_at and one.read_at >= read_at), default=None)
        return Outcome(
            {row.id: row for row in self._monitors(judge, readings, now)},
            [self._anomaly(stretch, labels) for stretch in judge.stretches],
            bool(days),
            start,
            list(self._figures(judge, max(start, self.complete_since))) if start else [],
        )

    def _is_planned(self, at: datetime) -> bool:
        return any(overlaps(window, at, at) for window in self.windows)

    def _monitors(self, judge: Judge, readings: list[Reading], now: datetime) -> Iterator[MonitorRow]:
        if not readings:
            return
        is_whole = self.rows == set(self.changed)  # The readings are then all that the table has.
        settings, newest = self.overall, max(readings, key=lambda one: (one.date, one.read_at))
        # A profile of the table as it stands counts for today too, for as long as the table does not change.
        tomorrow = newest.date + timedelta(days=1)
        baseline = judge.baseline_for(newest, tomorrow if newest.profile.day else max(tomorrow, now.date()))
        unit = "day" if newest.profile.day else ""
        unusual = {one.finding.column: one.last.read_at + DORMANT_AFTER for one in judge.open}
        times = grouped((column, one.at) for one in readings for column in one.columns)
        for column in times.keys() | (() if is_whole else self.monitors.keys()):
            old, due_at = self.monitors.get(column), unusual.get(column)
            ends = [*times.get(column, ()), *((old.first_at, old.last_at) if old and not is_whole else ())]
            count = sum(column in one.columns for one in baseline.readings) if column in newest.columns else 0
            if not settings.enabled or self.dropped or column not in newest.columns:
                state, due_at = MonitorState.DORMANT if settings.enabled else MonitorState.OFF, None
            elif due_at or count >= baseline.least:
                state = MonitorState.UNUSUAL if due_at else MonitorState.WATCHING
            else:
                state, stood_at = MonitorState.LEARNING, midnight(min(ends).date() + timedelta(days=LEARNING_DAYS))
                due_at = stood_at if not newest.profile.day and stood_at > now else None
            key = monitor_key(self.id, column)
            yield MonitorRow(
                key.id, *key, self.id, unit, state, *settings[1:], count, min(ends), max(ends), due_at, self.terms
            )

    def _anomaly(self, stretch: Stretch, labels: Mapping[str, str]) -> Anomaly:
        story, first, column = Story(stretch), stretch.first, stretch.finding.column
        shown, day, (segment, value) = story.shown, first.profile.day, story.segment
        band, figure = natural_band(shown.name, shown.band), base_of(shown.name)
        key, begun = first.profile.time_column, stretch.baseline.readings[0].date
        sentence, with_values = (story.sentence(TABLE, own) for own in ({}, labels))
        return Anomaly(
            id=stretch.id,
            monitor_id=monitor_key(self.id, column).id,
            subject=self.id,
            kind=shown.figure.kind,
            name=f"{column}.{figure}",
            dataset_id=self.id,
            column=column,
            severity=self.settings[shown.figure.kind].severity,
            good_at=stretch.good_at,
            at=first.at,
            last_at=stretch.last.at,
            ended_at=stretch.ended_at,
            ending=stretch.ending,
            actual=natural(shown.name, shown.value),
            low=max(band.low, -UNBOUNDED),
            high=min(band.high, UNBOUNDED),
            sentence=sentence,
            figure=figure,
            seen_at=first.seen_at if day else None,
            past=bool(day and day.past),
            segment_column=segment,
            segment_value=labels.get(value),
            sentence_with_values=with_values if with_values != sentence else "",
            sql=query_to_show(day, key, column, shown.name, segment, begun, first.read_at) if day else "",
            related=shown.name.partition(" ")[2] if figure == "childless" else "",
        )

    def _figures(self, judge: Judge, start: datetime) -> Iterator[FigureRow]:
        """Gives the figures of whole columns, but not the shares that have never said anything."""
        for reading, judged in {one.at: (one, own) for one, own in judge.judged if one.at >= start}.values():
            values = {
                (column, name): (own.value, Band(-UNBOUNDED, UNBOUNDED, own.value, own.value))
                for column in reading.columns
                for name, own in reading.figures(column, WHOLE).items()
            }
            values |= {(one.column, one.name): (one.value, one.band) for one in judged}
            for (column, name), (value, band) in values.items():
                is_flat = {value, *band[2:]} in ({0}, {1}) and FIGURES[base_of(name)].is_share
                if base_of(name) != "mix" and (name in ("nulls", "repeats") or not is_flat):
                    edges = natural_band(name, band)
                    low = -UNBOUNDED if band.low <= -UNBOUNDED else edges.low
                    high = UNBOUNDED if band.high >= UNBOUNDED else edges.high
                    monitor, value = monitor_key(self.id, column).id, natural(name, value)
                    yield FigureRow(monitor, reading.at, value, low, high, *edges[2:], unit_of(name), base_of(name))
