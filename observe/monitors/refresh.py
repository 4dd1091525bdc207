"""Brings the monitors of the datasets and jobs that changed up to date."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from lineage.events.facts import Schema
from lineage.events.values import EARLIEST
from lineage.store import documents
from lineage.store.bulk import delete, insert_rows, row_of, save, select, select_ids
from lineage.store.models import Dataset, Job
from lineage.store.rows import JobNameRow
from observe.monitors.anomalies import AnomalyChanges, AnomalyStore
from observe.monitors.counting import count_days, counts
from observe.monitors.freshness import await_change, await_write
from observe.monitors.judging import end_if_dormant
from observe.monitors.keys import MEASURED, MonitorKey
from observe.monitors.models import Measurement, Monitor
from observe.monitors.replay import Replay
from observe.monitors.rules import Rules, Watched
from observe.monitors.schedules import Schedules
from observe.monitors.series import Judging, Planned, Point, Series
from observe.monitors.sources import dataset_points, job_points
from observe.monitors.terms import TOLERANCES, MonitorState

CHUNK = 100  # The values of this many datasets and jobs are in memory at once.


@row_of(Monitor)
class MonitorRow(NamedTuple):
    id: int
    subject: int
    kind: str
    measure: str
    name: str
    column: str
    job_id: int | None
    check_id: int | None
    dataset_id: int | None
    unit: str
    state: str
    sensitivity: str
    severity: str
    values: int
    first_at: datetime
    last_at: datetime
    due_at: datetime | None
    checkpoints: bytes


@row_of(Measurement)
class MeasurementRow(NamedTuple):
    monitor_id: int
    at: datetime
    value: float
    low: float
    high: float
    usual_low: float
    usual_high: float
    unit: str


@row_of(Dataset)
class WatchedDatasetRow(NamedTuple):
    id: int
    namespace: str
    name: str
    is_view: bool
    dropped: bool


@dataclass(slots=True)
class _Progress:
    key: MonitorKey
    replay: Replay
    stored: MonitorRow | None = None
    points: list[Point] = field(default_factory=list)


def refresh_monitors(
    since: Mapping[int, datetime],
    now: datetime,
    complete_since: datetime,
    not_before: datetime,
    planned: Mapping[int, Planned],
) -> AnomalyChanges:
    """`since` gives each dataset or job the earliest event time that changed.

    Every live event up to `now` has been folded. History from before `complete_since` may have been pruned.
    Daily counts from before the day of `not_before` are left as they are.
    """
    rules, store, ids = Rules(), AnomalyStore(since, now, complete_since), sorted(since)
    recount: dict[int, datetime] = {}
    for start in range(0, len(ids), CHUNK):
        recount |= _refresh({key: since[key] for key in ids[start : start + CHUNK]}, rules, store, planned)
    changes = store.save()
    for anomaly in (one for one in (*changes.changed, *changes.removed) if one.subject in recount):
        recount[anomaly.subject] = min(recount[anomaly.subject], anomaly.good_at)
    count_days(recount, not_before.date())
    return changes


def _refresh(
    since: dict[int, datetime], rules: Rules, store: AnomalyStore, planned: Mapping[int, Planned]
) -> dict[int, datetime]:
    """Returns the datasets and jobs with a monitor that counts or did so, each with the time to count again from."""
    datasets = {row.id: row for row in select(WatchedDatasetRow, "id", since)}
    jobs = select(JobNameRow, "id", since.keys() - datasets.keys())
    subjects = {row.id: Watched(*row) for row in jobs} | {row.id: Watched(*row[:3]) for row in datasets.values()}
    monitors = _load(since, datasets.keys(), subjects.keys() - datasets.keys(), store.complete_since)
    schemas = documents.load(Schema, _details("schema", monitors.values()))
    schedules = Schedules(_details("freshness", monitors.values()))

    rows, measurements = {}, []
    for monitor_id, progress in monitors.items():
        key, replay = progress.key, progress.replay
        if (watched := subjects.get(key.subject)) is None:
            continue
        settings = rules.settings(watched, key.kind)
        judging = Judging(key[1:3], TOLERANCES[settings.sensitivity], store.feedback, schemas, schedules.after)
        judging.planned = planned.get(key.subject, judging.planned)
        replay.run(progress.points, judging)
        if (series := replay.series) is None:
            continue
        # Nothing is expected of a table that was dropped, and a view is as fresh as its inputs.
        dataset = datasets.get(key.subject)
        idle = dataset is not None and (dataset.dropped or (dataset.is_view and key[1:3] == ("freshness", "")))
        checkpoints = replay.stored()  # The clock's verdict is never part of a checkpoint.
        state, due_at = _by_the_clock(series, judging, store, idle)
        store.note(monitor_id, key, watched, settings, replay, judging, idle)
        unit = progress.stored.unit if progress.stored else ""
        for at, value, band, unit in judging.measurements:  # The monitor's unit is that of its latest value.
            measurements.append(MeasurementRow(monitor_id, at, value, *band, unit))
        rows[monitor_id] = MonitorRow(
            monitor_id,
            *key,
            dataset.id if dataset else None,
            unit,
            state if settings.enabled else MonitorState.OFF,
            settings.sensitivity,
            settings.severity,
            series.count,
            series.first_at,
            series.last.at,
            due_at if settings.enabled else None,
            checkpoints,
        )
    _save(monitors, rows, measurements)

    counted = {key for key, one in monitors.items() if one.stored and counts(one.stored.state, one.stored.severity)}
    counting = {key for key, row in rows.items() if counts(row.state, row.severity)}
    recount = {rows[key].subject: since[rows[key].subject] for key in counting}
    return recount | {monitors[key].key.subject: EARLIEST for key in counting ^ counted}


def _load(
    since: Mapping[int, datetime], datasets: Iterable[int], jobs: Collection[int], complete_since: datetime
) -> dict[int, _Progress]:
    """Takes each monitor back to its last checkpoint before the change, and reads its values from there on."""
    monitors, read_from = {}, dict(since)
    # A job that has tasks is slow because one of them is, so only the tasks are watched.
    parents = select_ids(Job, "parent_id", "parent_id", jobs)
    for stored in select(MonitorRow, "subject", since):
        replay = Replay(stored.checkpoints, EARLIEST if stored.subject in parents else since[stored.subject])
        monitors[stored.id] = _Progress(MonitorKey(*stored[1:8]), replay, stored)
        if replay.rewound:
            read_from[stored.subject] = min(read_from[stored.subject], replay.after)
    read_from = {key: max(at, complete_since) for key, at in read_from.items()}
    found = dataset_points({key: read_from[key] for key in datasets})
    found |= job_points({key: read_from[key] for key in jobs if key not in parents})
    for key, points in found.items():
        if known := monitors.get(monitor_id := key.id):
            known.key, known.points = key, points
        else:
            monitors[monitor_id] = _Progress(key, Replay(None, EARLIEST), None, points)
    return monitors


def _save(monitors: Mapping[int, _Progress], rows: Mapping[int, MonitorRow], measured: list[MeasurementRow]) -> None:
    """A monitor with no row has lost its values or its subject, and is deleted."""
    rewound = defaultdict(list)
    for monitor_id, progress in monitors.items():
        if progress.replay.rewound:
            rewound[progress.replay.after].append(monitor_id)
    for after, ids in rewound.items():
        delete(Measurement, "monitor_id", ids, "at > %s", after)
    delete(Monitor, "id", monitors.keys() - rows.keys())
    insert_rows(measured)
    insert_rows([row for key, row in rows.items() if monitors[key].stored is None])
    save(Monitor, [row._asdict() for key, row in rows.items() if monitors[key].stored not in (None, row)])


def _details(kind: str, monitors: Iterable[_Progress]) -> set[int]:
    """Gathers the ids that the values of one kind refer to, which are those of schemas or of jobs."""
    own = [progress for progress in monitors if progress.key.kind == kind]
    ids = {point.detail for progress in own for point in progress.points}
    return ids | {series.schema_id or series.last.detail for progress in own if (series := progress.replay.series)}


def _by_the_clock(series: Series, judging: Judging, store: AnomalyStore, idle: bool) -> tuple[str, datetime | None]:
    """Returns the monitor's state now, and when the clock alone can next change it."""
    due_at: datetime | None
    if idle:
        return MonitorState.DORMANT, None
    if judging.key[0] == "freshness" and series.learned:
        due_at = (await_change if judging.key[1] == MEASURED else await_write)(series, store.now, store.known, judging)
        overdue = any(stretch.ended_at is None for stretch in judging.stretches.values())
        state = MonitorState.UNUSUAL if overdue else MonitorState.WATCHING if due_at else MonitorState.DORMANT
    elif end_if_dormant(series, store.now, judging):
        state, due_at = MonitorState.DORMANT, None
    elif series.stretch:
        state, due_at = MonitorState.UNUSUAL, series.dormant_at(series.last.at)
    else:
        state, due_at = MonitorState.WATCHING if series.learned else MonitorState.LEARNING, None
    return state, due_at
