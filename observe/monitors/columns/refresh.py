"""Brings the monitors of profiled columns up to date, with their measurements and anomalies."""

from collections.abc import Mapping
from datetime import date, datetime

from lineage.core.pairs import grouped
from lineage.events.values import EARLIEST
from lineage.store.bulk import delete, exists, insert_rows, save, select
from lineage.store.models import Observation, RefreshRequest
from observe.monitors.anomalies import AnomalyStore, all_feedback
from observe.monitors.columns import readings as stored_readings
from observe.monitors.columns.cases import TABLE, Case, Outcome
from observe.monitors.columns.readings import ReadingRow
from observe.monitors.counting import counts
from observe.monitors.models import Anomaly, Measurement, Monitor
from observe.monitors.progress import MonitorRow, WatchedDatasetRow
from observe.monitors.rules import Rules
from observe.monitors.series import GivenFeedback
from observe.monitors.terms import COLUMN_KINDS, COUNTING_SEVERITIES, Ending, MonitorKind
from observe.scope.maintenance.coverage import windows_of
from observe.warehouses.days.dialects import midnight
from observe.warehouses.models import MeasuredTable

SLOW = 5  # A table with this many new profiles is judged before the transaction that stores the outcome.
MOST_AHEAD = 1000  # One batch takes tables until they have this many new profiles.
JudgedAhead = Mapping[int, tuple[Case, Outcome]]


def judge_ahead(ids: list[int], now: datetime, complete_since: datetime) -> tuple[list[int], JudgedAhead]:
    """Judges the histories that wait among these datasets. That takes seconds, so call this outside a transaction.

    Also returns the ids to refresh now, which leave the other histories for the next batch.
    """
    if not exists(Observation, stored_readings.OF_COLUMNS):
        return ids, {}
    since = dict(RefreshRequest.objects.filter(id__in=ids).values_list("id", "since"))
    slow = {key: rows for key, rows in stored_readings.rows_since(since).items() if len(rows) >= SLOW}
    taken: dict[int, list[ReadingRow]] = {}
    while slow and sum(map(len, taken.values())) < MOST_AHEAD:
        taken |= [slow.popitem()]
    since = {key: since[key] for key in taken}
    cases = _cases(since, taken, Rules(since), all_feedback(), now, complete_since)[0] if taken else {}
    return [key for key in ids if key not in slow], {key: (case, case.judge(now)) for key, (case, _) in cases.items()}


def refresh_columns(
    since: Mapping[int, datetime], rules: Rules, store: AnomalyStore, ahead: JudgedAhead
) -> dict[int, datetime]:
    """Returns the tables whose daily pass counts must be redone, each with the time to start from."""
    changed = stored_readings.rows_since(since)
    cases, idle = _cases(since, changed, rules, store.feedback, store.now, store.complete_since)
    names = {row.id: row.name for row in select(WatchedDatasetRow, "id", cases)}
    delete(Monitor, "subject", cases.keys() - names.keys(), "kind = 'column'")  # These were merged into others.
    store.keep(idle)
    recount: dict[int, datetime] = {}
    for key, name in names.items():
        case, stored = cases[key]
        outcome = ahead[key][1] if key in ahead and ahead[key][0] == case else case.judge(store.now)
        for anomaly in outcome.anomalies:
            anomaly.sentence = anomaly.sentence.replace(TABLE, name, 1)
            anomaly.sentence_with_values = anomaly.sentence_with_values.replace(TABLE, name, 1)
        _reconcile(case, outcome, stored, store)
        _save(case, outcome)
        counted = any(counts(row.state, row.severity) for row in case.monitors.values())
        counting = case.overall.enabled and case.overall.severity in COUNTING_SEVERITIES
        recount |= {key: midnight(case.first) if counted == counting else EARLIEST} if counted or counting else {}
    return recount


def _cases(
    since: Mapping[int, datetime],
    changed: Mapping[int, list[ReadingRow]],
    rules: Rules,
    feedback: Mapping[int, GivenFeedback],
    now: datetime,
    complete_since: datetime,
) -> tuple[dict[int, tuple[Case, list[Anomaly]]], list[int]]:
    """Gives each table that must be judged, with its anomalies from then on, and the other tables' monitors."""
    monitors = grouped((row.subject, row) for row in select(MonitorRow, "subject", since, "kind = 'column'"))
    ids = monitors.keys() | changed.keys()
    dropped = {row.id for row in select(WatchedDatasetRow, "id", ids) if row.dropped}
    settings = {
        key: {kind.value: rules.settings_for(key, kind, MonitorKind.COLUMN) for kind in COLUMN_KINDS} for key in ids
    }
    # A column's monitor needs no checkpoint, so that field tells instead whether its settings have changed.
    terms = {key: repr([key in dropped, *map(tuple, settings[key].values())]).encode() for key in ids}

    def is_due(row: MonitorRow) -> bool:
        is_late = bool(row.due_at and row.due_at <= now)
        return is_late or bytes(row.checkpoints) != terms[row.subject] or since[row.subject] <= row.last_at

    due = {key: since[key] for key in ids if key in changed or any(map(is_due, monitors[key]))}
    idle = [row.id for key in ids - due.keys() for row in monitors[key]]
    if not due:
        return {}, idle
    earlier, windows, cases = stored_readings.rows_until(due), windows_of(due), {}
    anomalies = grouped((one.subject, one) for one in Anomaly.objects.filter(subject__in=due).exclude(figure=""))
    shown = set(MeasuredTable.objects.filter(connection__show_values=True).values_list("dataset", flat=True))
    for key in due:
        rows = {*earlier[key], *changed.get(key, ())}
        first = _first_day(rows, changed.get(key, []), anomalies[key])
        case = Case(
            id=key,
            dropped=key in dropped,
            monitors={row.column: row for row in monitors[key]},
            changed=changed.get(key, []),
            rows=rows,
            first=first,
            unusual=stored_readings.unusual_days(one for one in anomalies[key] if one.at.date() < first),
            settings=settings[key],
            overall=rules.settings(key, MonitorKind.COLUMN),
            terms=terms[key],
            feedback=feedback,
            windows=windows.get(key, []),
            shown=shown,
            complete_since=complete_since,
        )
        cases[key] = case, [one for one in anomalies[key] if one.at.date() >= first]
    return cases, idle


def _first_day(rows: set[ReadingRow], changed: list[ReadingRow], anomalies: list[Anomaly]) -> date:
    """Goes back from the first day that changed, to the start of any anomaly that the days from there on could end."""
    days = sorted({row.day for row in rows})
    first = min((row.day for row in changed), default=days[-1] if days else date.min)
    first = min([first, *(one.at.date() for one in anomalies if one.ended_at is None)])
    for anomaly in sorted(anomalies, key=lambda one: one.last_at, reverse=True):
        if not any(anomaly.last_at.date() < day < first for day in days):
            first = min(first, anomaly.at.date())
    return first


def _reconcile(case: Case, outcome: Outcome, stored: list[Anomaly], store: AnomalyStore) -> None:
    """Keeps each stored anomaly that this judging could not have found again, and ends it if it is open."""
    store.keep(outcome.monitors)
    old = {one.id: one for one in stored}
    for anomaly in () if case.dropped else outcome.anomalies:
        store.confirm(anomaly, old.pop(anomaly.id, None))
    for anomaly in old.values():
        is_off = not case.settings[anomaly.kind].enabled
        is_pruned = (anomaly.seen_at or anomaly.at) < case.complete_since
        is_of_other_terms = outcome.is_by_day != bool(anomaly.seen_at)
        # A table with no profiles left has lost them to the undoing of a merge.
        if not (case.rows and (is_off or is_pruned or case.dropped or is_of_other_terms)):
            store.doubt(anomaly)
        elif anomaly.ended_at is None:
            store.end(anomaly, Ending.SWITCHED_OFF if is_off else Ending.DORMANT)


def _save(case: Case, outcome: Outcome) -> None:
    old = {row.id: row for row in case.monitors.values()}
    delete(Monitor, "id", old.keys() - outcome.monitors.keys())
    save(Monitor, [row._asdict() for key, row in outcome.monitors.items() if old.get(key) != row])
    if outcome.start:
        delete(Measurement, "monitor_id", outcome.monitors.keys() | old.keys(), "at >= %s", outcome.start)
        insert_rows(outcome.figures)
