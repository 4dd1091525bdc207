"""Brings the monitors of the datasets and jobs that changed up to date."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from lineage.events.facts import Schema
from lineage.events.values import EARLIEST
from lineage.store import documents
from lineage.store.bulk import delete, insert, row_of, save, select
from lineage.store.models import Dataset
from lineage.store.rows import JobNameRow
from observe.monitors.anomalies import AnomalyChanges, AnomalyStore
from observe.monitors.counting import count_days, counts
from observe.monitors.freshness import await_write
from observe.monitors.judging import end_if_dormant
from observe.monitors.models import Measurement, Monitor
from observe.monitors.replay import Replay
from observe.monitors.rules import MonitorSettings, Rules, Watched
from observe.monitors.schedules import Schedules
from observe.monitors.series import Judging, Point, Series
from observe.monitors.sources import MonitorKey, dataset_points, job_points
from observe.monitors.terms import TOLERANCES, MonitorState

CHUNK = 100  # The values of this many datasets and jobs are in memory at once.


@row_of(Monitor)
class StoredMonitorRow(NamedTuple):
    id: int
    subject: int
    kind: str
    measure: str
    name: str
    column: str
    job_id: int | None
    check_id: int | None
    unit: str
    state: str
    sensitivity: str
    severity: str
    due_at: datetime | None
    checkpoints: bytes


@row_of(Dataset)
class WatchedDatasetRow(NamedTuple):
    id: int
    namespace: str
    name: str
    is_view: bool
    dropped: bool


@dataclass
class _Progress:
    key: MonitorKey
    replay: Replay
    stored: StoredMonitorRow | None = None


def refresh_monitors(
    since: Mapping[int, datetime], now: datetime, complete_since: datetime, not_before: datetime
) -> AnomalyChanges:
    """`since` gives each dataset or job the earliest event time that changed.

    Every live event up to `now` has been folded. History from before `complete_since` may have been pruned.
    Daily counts from before the day of `not_before` are left as they are.
    """
    rules, store, ids = Rules(), AnomalyStore(since, now, complete_since), sorted(since)
    recount: dict[int, datetime] = {}
    for start in range(0, len(ids), CHUNK):
        recount |= _refresh({key: since[key] for key in ids[start : start + CHUNK]}, rules, store)
    changes = store.save()
    for anomaly in (one for one in (*changes.changed, *changes.removed) if one.subject in recount):
        recount[anomaly.subject] = min(recount[anomaly.subject], anomaly.good_at)
    count_days(recount, not_before.date())
    return changes


def _refresh(since: dict[int, datetime], rules: Rules, store: AnomalyStore) -> dict[int, datetime]:
    """Returns the datasets and jobs with a monitor that counts or did so, each with the time to count again from."""
    datasets = {row.id: row for row in select(WatchedDatasetRow, "id", since)}
    jobs = {row.id: row for row in select(JobNameRow, "id", since.keys() - datasets.keys())}
    monitors, read_from = {}, dict(since)
    for stored in select(StoredMonitorRow, "subject", since):
        replay = Replay(bytes(stored.checkpoints), since[stored.subject])
        monitors[stored.id] = _Progress(MonitorKey(*stored[1:8]), replay, stored)
        if replay.rewound:
            read_from[stored.subject] = min(read_from[stored.subject], replay.after)
    read_from = {key: max(at, store.complete_since) for key, at in read_from.items()}
    found = dataset_points({key: read_from[key] for key in datasets}) | job_points(
        {key: read_from[key] for key in jobs}
    )
    points = {}
    for key, own in found.items():
        points[monitor_id := key.id] = own
        monitors.setdefault(monitor_id, _Progress(key, Replay(None, EARLIEST))).key = key
    schemas = documents.load(Schema, _details("schema", monitors, points))
    schedules = Schedules(_details("freshness", monitors, points))

    rows, measurements, gone, rewound = [], [], [], defaultdict(list)
    counted = {key for key, one in monitors.items() if one.stored and counts(one.stored.state, one.stored.severity)}
    counting = set()
    for monitor_id, progress in monitors.items():
        key, replay, dataset = progress.key, progress.replay, datasets.get(progress.key.subject)
        named = dataset or jobs.get(key.subject)
        watched = Watched(key.subject, named.namespace, named.name) if named else Watched(key.subject, "", "")
        settings = rules.settings(watched, key.kind)
        judging = Judging(key[1:3], TOLERANCES[settings.sensitivity], store.feedback, schemas, schedules.after)
        replay.run(points.get(monitor_id, []), judging)
        if replay.rewound:
            rewound[replay.after].append(monitor_id)
        # Nothing is expected of a table that was dropped, and a view is as fresh as its inputs.
        idle = dataset is not None and (dataset.dropped or (dataset.is_view and key.kind == "freshness"))
        if replay.series is None or named is None:
            gone.append(monitor_id)
            continue
        checkpoints = replay.stored()  # The clock's verdict is never part of a checkpoint.
        state, due_at = _by_the_clock(replay.series, judging, store, idle)
        store.reconcile(monitor_id, key, watched, settings, replay, judging, idle)
        measurements += [
            {
                "monitor_id": monitor_id,
                "at": at,
                "value": value,
                "low": low,
                "high": high,
                "usual_low": usual_low,
                "usual_high": usual_high,
                "unit": unit,
            }
            for at, value, (low, high, usual_low, usual_high), unit in judging.measurements
        ]
        row = _row(monitor_id, progress, replay.series, settings, judging, dataset is not None)
        row |= {
            "state": state if settings.enabled else MonitorState.OFF.value,
            "due_at": due_at if settings.enabled else None,
        }
        row["checkpoints"] = checkpoints
        if counts(row["state"], settings.severity):
            counting.add(monitor_id)
        if progress.stored is None or any(row[name] != value for name, value in progress.stored._asdict().items()):
            rows.append(row)

    for after, ids in rewound.items():
        delete(Measurement, "monitor_id", ids, "at > %s", after)
    delete(Monitor, "id", gone)
    insert(Measurement, measurements)
    save(Monitor, rows)
    recount = {monitors[key].key.subject: since[monitors[key].key.subject] for key in counting}
    return recount | {monitors[key].key.subject: EARLIEST for key in counting ^ counted}


def _details(kind: str, monitors: Mapping[int, _Progress], points: Mapping[int, list[Point]]) -> set[int]:
    """Gathers the ids that the values of one kind refer to, which are those of schemas or of jobs."""
    own = {key: progress.replay.series for key, progress in monitors.items() if progress.key.kind == kind}
    ids = {point.detail for key in own for point in points.get(key, ())}
    return ids | {series.schema_id or series.last.detail for series in own.values() if series}


def _by_the_clock(series: Series, judging: Judging, store: AnomalyStore, idle: bool) -> tuple[str, datetime | None]:
    """Returns the monitor's state now, and when the clock alone can next change it."""
    due_at: datetime | None
    if idle:
        return MonitorState.DORMANT.value, None
    if judging.key[0] == "freshness" and series.learned:
        due_at = await_write(series, store.now, store.known, judging)
        overdue = any(stretch.ended_at is None for stretch in judging.stretches.values())
        state = MonitorState.UNUSUAL if overdue else MonitorState.WATCHING if due_at else MonitorState.DORMANT
    elif end_if_dormant(series, store.now, judging):
        state, due_at = MonitorState.DORMANT, None
    elif series.stretch:
        state, due_at = MonitorState.UNUSUAL, series.dormant_at(series.last.at)
    else:
        state, due_at = MonitorState.WATCHING if series.learned else MonitorState.LEARNING, None
    return state.value, due_at


def _row(
    monitor_id: int, progress: _Progress, series: Series, settings: MonitorSettings, judging: Judging, on_dataset: bool
) -> dict[str, Any]:
    return progress.key._asdict() | {
        "id": monitor_id,
        "dataset_id": progress.key.subject if on_dataset else None,
        "unit": judging.measurements[-1][3]
        if judging.measurements
        else progress.stored.unit
        if progress.stored
        else "",
        "sensitivity": settings.sensitivity,
        "severity": settings.severity,
        "values": series.count,
        "first_at": series.first_at,
        "last_at": series.last.at,
    }
