"""Brings the monitors of the datasets and jobs that changed up to date."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.events.values import EARLIEST
from lineage.store.bulk import delete, insert_rows, row_of, save
from observe.monitors.anomalies import AnomalyChanges, AnomalyStore
from observe.monitors.columns.refresh import JudgedAhead, refresh_columns
from observe.monitors.counting import count_days, counts
from observe.monitors.freshness import await_change, await_write
from observe.monitors.judging import end_if_dormant
from observe.monitors.models import Measurement, Monitor
from observe.monitors.progress import CHUNK, MonitorRow, Progress, Subjects
from observe.monitors.rules import Rules
from observe.monitors.series import MEASURED, Judging, Series
from observe.monitors.terms import MonitorState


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


def refresh_monitors(
    since: Mapping[int, datetime],
    now: datetime,
    complete_since: datetime,
    not_before: datetime,
    ahead: JudgedAhead,
) -> AnomalyChanges:
    """Judges each dataset or job again from its time in `since`, which is the earliest event time that changed.

    Every live event up to `now` has been folded. History from before `complete_since` may have been pruned.
    Daily counts from before the day of `not_before` are left as they are.
    """
    rules, store, ids = Rules(since), AnomalyStore(since, now, complete_since), sorted(since)
    recount: dict[int, datetime] = {}
    for start in range(0, len(ids), CHUNK):
        recount |= _refresh({key: since[key] for key in ids[start : start + CHUNK]}, rules, store)
    recount |= {key: min(at, recount.get(key, at)) for key, at in refresh_columns(since, rules, store, ahead).items()}
    changes = store.save()
    for anomaly in (one for one in (*changes.changed, *changes.removed) if one.subject in recount):
        recount[anomaly.subject] = min(recount[anomaly.subject], anomaly.good_at)
    count_days(recount, not_before.date())
    return changes


def _refresh(since: dict[int, datetime], rules: Rules, store: AnomalyStore) -> dict[int, datetime]:
    """Returns the datasets and jobs whose daily pass counts must be redone, each with the time to start from."""
    subjects = Subjects(since, store.complete_since)
    monitors = subjects.load(since)
    rows, measurements = {}, []
    for progress, settings, judging in subjects.judge(monitors.values(), rules, store.feedback):
        key, replay = progress.key, progress.replay
        if (series := replay.series) is None:
            continue
        # Nothing is expected of a table that was dropped, and a view is as fresh as its inputs.
        monitor_id, dataset = progress.stored.id if progress.stored else key.id, subjects.datasets.get(key.subject)
        idle = dataset is not None and (dataset.dropped or (dataset.is_view and key[1:3] == ("freshness", "")))
        checkpoints = replay.stored()  # This comes first, so that a checkpoint depends on values and not on the clock.
        state, due_at = _by_the_clock(series, judging, store, idle)
        store.note(monitor_id, key, subjects.names[key.subject], settings, replay, judging, idle)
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


def _save(monitors: Mapping[int, Progress], rows: Mapping[int, MonitorRow], measured: list[MeasurementRow]) -> None:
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


def _by_the_clock(series: Series, judging: Judging, store: AnomalyStore, idle: bool) -> tuple[str, datetime | None]:
    """Returns the monitor's state now, and when that state can next change without a new value."""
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
    elif series.learned or series.is_static:
        state, due_at = MonitorState.WATCHING, None
    else:
        # A monitor does not learn for ever from a table that never changes, or from a job that has run once.
        is_measured = judging.key[1] == MEASURED
        due_at = series.static_at if is_measured else series.dormant_at(series.last.at)
        afterwards = MonitorState.WATCHING if is_measured and judging.key[0] != "freshness" else MonitorState.DORMANT
        state, due_at = (MonitorState.LEARNING, due_at) if store.now < due_at else (afterwards, None)
    return state, due_at
