"""Brings the monitors of profiled columns up to date, with their measurements and anomalies."""

from collections.abc import Iterator, Mapping
from copy import copy
from datetime import date, datetime, timedelta
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.events.values import EARLIEST
from lineage.store.bulk import delete, insert_rows, row_of, save, select
from observe.monitors.anomalies import AnomalyStore
from observe.monitors.baselines.band import Band
from observe.monitors.columns import readings as stored_readings
from observe.monitors.columns.figures import FIGURES, WHOLE, Reading, base_of
from observe.monitors.columns.findings import LEARNING_DAYS
from observe.monitors.columns.readings import ReadingRow
from observe.monitors.columns.stretches import DAYS, Judge, Stretch
from observe.monitors.columns.wording import Story, natural, natural_band, unit_of
from observe.monitors.counting import counts
from observe.monitors.models import Anomaly, Measurement, Monitor
from observe.monitors.progress import MonitorRow, WatchedDatasetRow
from observe.monitors.rules import Rules
from observe.monitors.series import DORMANT_AFTER, MonitorKey
from observe.monitors.terms import COLUMN_KINDS, COUNTING_SEVERITIES, TOLERANCES, Ending, MonitorKind, MonitorState
from observe.scope.maintenance.coverage import windows_of
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import overlaps
from observe.warehouses.days.dialects import midnight
from observe.warehouses.days.showing import query_to_show
from observe.warehouses.models import MeasuredTable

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


def column_key(subject: int, column: str) -> MonitorKey:
    return MonitorKey(subject, MonitorKind.COLUMN.value, column, column, column)


def refresh_columns(since: Mapping[int, datetime], rules: Rules, store: AnomalyStore) -> dict[int, datetime]:
    """Judges the tables that have a new profile, or another reason. Returns those whose daily pass counts must be
    redone, each with the time to start from."""
    monitors = grouped((row.subject, row) for row in select(MonitorRow, "subject", since, "kind = 'column'"))
    changed = stored_readings.rows_since(since)
    if not (ids := monitors.keys() | changed.keys()):
        return {}
    datasets = {row.id: row for row in select(WatchedDatasetRow, "id", ids)}
    delete(Monitor, "subject", ids - datasets.keys(), "kind = 'column'")
    tables = [
        Columns(dataset, {row.column: row for row in monitors.get(key, ())}, changed.get(key, []), rules, store)
        for key, dataset in datasets.items()
    ]
    due = {one.id: one for one in tables if one.is_due(since[one.id])}
    store.keep(row.id for one in tables if one.id not in due for row in one.monitors.values())
    if not due:
        return {}
    earlier, windows = stored_readings.rows_until({key: since[key] for key in due}), windows_of(due)
    anomalies = grouped((one.subject, one) for one in Anomaly.objects.filter(subject__in=due).exclude(figure=""))
    shown = set(MeasuredTable.objects.filter(connection__show_values=True).values_list("dataset", flat=True))
    recount: dict[int, datetime] = {}
    for key, table in due.items():
        first = table.refresh(earlier[key], anomalies[key], windows.get(key, []), shown)
        counted = any(counts(row.state, row.severity) for row in table.monitors.values())
        counting = table.overall.enabled and table.overall.severity in COUNTING_SEVERITIES
        recount |= {key: first if counted == counting else EARLIEST} if counted or counting else {}
    return recount


class Columns:
    """The columns of one table. Judging starts from the first day that changed, with the days before as a baseline."""

    def __init__(
        self,
        dataset: WatchedDatasetRow,
        monitors: dict[str, MonitorRow],
        changed: list[ReadingRow],
        rules: Rules,
        store: AnomalyStore,
    ) -> None:
        self.id, self.dataset, self.monitors, self.changed, self.store = dataset.id, dataset, monitors, changed, store
        self.settings = {kind.value: rules.settings_for(self.id, kind, MonitorKind.COLUMN) for kind in COLUMN_KINDS}
        self.overall = rules.settings(self.id, MonitorKind.COLUMN)
        # A column's monitor needs no checkpoint, so that field tells instead whether its settings have changed.
        self.terms = repr([dataset.dropped, *map(tuple, self.settings.values())]).encode()

    def is_due(self, since: datetime) -> bool:
        return bool(self.changed) or any(
            bytes(row.checkpoints) != self.terms
            or since <= row.last_at
            or (row.due_at and row.due_at <= self.store.now)
            for row in self.monitors.values()
        )

    def refresh(
        self, earlier: list[ReadingRow], stored: list[Anomaly], windows: list[Window], shown: set[int]
    ) -> datetime:
        rows = {*earlier, *self.changed}
        first = _first_day(rows, self.changed, stored)
        unusual = {
            one.at.date() + timedelta(days=days)
            for one in stored
            if one.at.date() < first and one.ending != Ending.NEW_NORMAL
            for days in range((one.last_at.date() - one.at.date()).days + 1)
        }
        before = stored_readings.last_of_days((row for row in rows if row.day < first), DAYS, unusual)
        readings = stored_readings.load([*before, *(row for row in rows if row.day >= first)])
        tolerances = {kind: TOLERANCES[own.sensitivity] for kind, own in self.settings.items() if own.enabled}
        judge = Judge(
            tolerances, self.store.feedback, lambda at: any(overlaps(one, at, at) for one in windows), unusual
        )
        judge.run(readings, first)
        for stretch in judge.open:
            if (dormant_at := stretch.last.read_at + DORMANT_AFTER) <= self.store.now:
                stretch.ended_at, stretch.ending = dormant_at, Ending.DORMANT.value

        monitors = {row.id: row for row in self._monitors(judge, readings, is_whole=rows == set(self.changed))}
        may_show = not shown.isdisjoint({self.id, *(one.source for one in readings)})
        days = [one.profile.day for one in readings if one.profile.day and may_show]
        labels = {key: value for day in days for key, value in day.labels.items()}
        found = [self._anomaly(stretch, labels) for stretch in judge.stretches]
        self._reconcile(found, [one for one in stored if one.at.date() >= first], readings)
        self.store.keep(monitors)
        self._save(monitors, judge)
        return midnight(first)

    def _monitors(self, judge: Judge, readings: list[Reading], is_whole: bool) -> Iterator[MonitorRow]:
        """`is_whole` says that the readings are all that the table has."""
        if not readings:
            return
        settings, newest = self.overall, max(readings, key=lambda one: (one.date, one.read_at))
        # A profile of the table as it stands counts for today too, for as long as the table does not change.
        tomorrow = newest.date + timedelta(days=1)
        baseline = judge.baseline_for(newest, tomorrow if newest.profile.day else max(tomorrow, self.store.now.date()))
        unit = "day" if newest.profile.day else ""
        unusual = {one.finding.column: one.last.read_at + DORMANT_AFTER for one in judge.open}
        times = grouped((column, one.at) for one in readings for column in one.columns)
        for column in times.keys() | (() if is_whole else self.monitors.keys()):
            old, due_at = self.monitors.get(column), unusual.get(column)
            ends = [*times.get(column, ()), *((old.first_at, old.last_at) if old and not is_whole else ())]
            count = sum(column in one.columns for one in baseline.readings) if column in newest.columns else 0
            if not settings.enabled or self.dataset.dropped or column not in newest.columns:
                state, due_at = MonitorState.DORMANT if settings.enabled else MonitorState.OFF, None
            elif due_at or count >= baseline.least:
                state = MonitorState.UNUSUAL if due_at else MonitorState.WATCHING
            else:
                state, stood_at = MonitorState.LEARNING, midnight(min(ends).date() + timedelta(days=LEARNING_DAYS))
                due_at = stood_at if not newest.profile.day and stood_at > self.store.now else None
            key = column_key(self.id, column)
            yield MonitorRow(
                key.id, *key, self.id, unit, state, *settings[1:], count, min(ends), max(ends), due_at, self.terms
            )

    def _anomaly(self, stretch: Stretch, labels: Mapping[str, str]) -> Anomaly:
        story, first, column = Story(stretch), stretch.first, stretch.finding.column
        shown, day, (segment, value) = story.shown, first.profile.day, story.segment
        band, figure = natural_band(shown.name, shown.band), base_of(shown.name)
        key, begun = first.profile.time_column, stretch.baseline.readings[0].date
        sentence, with_values = (story.sentence(self.dataset.name, own) for own in ({}, labels))
        return Anomaly(
            id=stretch.id,
            monitor_id=column_key(self.id, column).id,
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

    def _reconcile(self, found: list[Anomaly], stored: list[Anomaly], readings: list[Reading]) -> None:
        """Keeps each stored anomaly that this judging could not have found again, and ends it if it is open."""
        old, is_by_day = {one.id: one for one in stored}, any(one.profile.day for one in readings)
        if not self.dataset.dropped:
            for anomaly in found:
                self.store.confirm(anomaly, old.pop(anomaly.id, None))
        for anomaly in old.values():
            is_off = not self.settings[anomaly.kind].enabled
            is_pruned = (anomaly.seen_at or anomaly.at) < self.store.complete_since
            if not (is_off or is_pruned or self.dataset.dropped or is_by_day != bool(anomaly.seen_at)):
                self.store.doubt(anomaly)
            elif anomaly.ended_at is None:
                self.store.end(copy(anomaly), Ending.SWITCHED_OFF if is_off else Ending.DORMANT)

    def _save(self, monitors: dict[int, MonitorRow], judge: Judge) -> None:
        old = {row.id: row for row in self.monitors.values()}
        delete(Monitor, "id", old.keys() - monitors.keys())
        save(Monitor, [row._asdict() for key, row in monitors.items() if old.get(key) != row])
        read_at = min((row.at for row in self.changed), default=None)
        if start := min((one.at for one, _ in judge.judged if read_at and one.read_at >= read_at), default=None):
            delete(Measurement, "monitor_id", monitors.keys() | old.keys(), "at >= %s", start)
            insert_rows(list(self._figures(judge, max(start, self.store.complete_since))))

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
                    monitor, value = column_key(self.id, column).id, natural(name, value)
                    yield FigureRow(monitor, reading.at, value, low, high, *edges[2:], unit_of(name), base_of(name))


def _first_day(rows: set[ReadingRow], changed: list[ReadingRow], anomalies: list[Anomaly]) -> date:
    """Goes back from the first day that changed, to the start of any anomaly that the days from there on could end."""
    days = sorted({row.day for row in rows})
    first = min((row.day for row in changed), default=days[-1] if days else date.min)
    first = min([first, *(one.at.date() for one in anomalies if one.ended_at is None)])
    for anomaly in sorted(anomalies, key=lambda one: one.last_at, reverse=True):
        if not any(anomaly.last_at.date() < day < first for day in days):
            first = min(first, anomaly.at.date())
    return first
