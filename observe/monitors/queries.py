"""What pages, the API and other packages ask about monitors and anomalies."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery

from lineage.core.pairs import grouped
from lineage.store.bulk import select_ids
from lineage.store.models import Dataset, Job, Name
from observe.common.ordering import rank_by
from observe.monitors.models import Anomaly, Measurement, Monitor, MonitorRule
from observe.monitors.rules import MonitorSettings, Rules
from observe.monitors.series import LEARNING_VALUES, MEASURED
from observe.monitors.terms import COLUMN_KINDS, MonitorKind, MonitorState
from observe.quality.models import Check

URGENCY = [MonitorState.OFF, MonitorState.DORMANT, MonitorState.LEARNING, MonitorState.WATCHING, MonitorState.UNUSUAL]
ANOMALY_KINDS = [kind for kind in MonitorKind if kind != MonitorKind.COLUMN]
TABLE_KINDS = [kind for kind in MonitorKind if kind != MonitorKind.DURATION]
OF_A_COLUMN = [MonitorKind.COLUMN, MonitorKind.NULLS]
# These say why a table has no monitor of a kind.
MISSING = {
    MonitorKind.FRESHNESS: "No batch job has reported a write to it, and no connection measures it.",
    MonitorKind.VOLUME: "No event or connection has given a row count for it.",
    MonitorKind.SCHEMA: "No write has come with its schema.",
    MonitorKind.NULLS: "No event or connection has given null counts for its columns.",
    MonitorKind.VALUE: "None of its checks reports a measured value, such as a sum or a maximum.",
}
# A monitor of a check's values, and each of its anomalies, is shown by that check's label. Any other has none.
LABEL = Subquery(Check.objects.filter(id=OuterRef("check_id")).values("label"))


def all_anomalies() -> QuerySet[Anomaly]:
    """Lists open anomalies first, and then the newest. Each has the id of its `incident`, and an effect its lead's."""
    rows = Anomaly.objects.select_related("dataset", "job").defer("dataset__columns", "dataset__column_names")
    lead = {"effect_of": F("failures__effect_of__anomaly"), "leading_monitor": F("failures__effect_of__subject")}
    rows = rows.annotate(incident=F("failures__incident"), label=LABEL, **lead)
    return rows.order_by(F("ended_at").desc(nulls_first=True), "-at", "id")


def anomalies_at(subject: int, at: datetime | None) -> QuerySet[Anomaly]:
    """Lists the anomalies of a dataset or a job that are open now, or that were open at a past time."""
    rows = Anomaly.objects.filter(subject=subject).order_by("at", "id")
    return rows.filter(at__lte=at).exclude(ended_at__lte=at) if at else rows.filter(ended_at=None)


def all_monitors() -> QuerySet[Monitor]:
    rows = Monitor.objects.select_related("dataset", "job").annotate(label=LABEL)
    return rows.defer("checkpoints", "dataset__columns", "dataset__column_names")


def of_kind(kind: str) -> Q:
    """Selects the monitors that can find anomalies of a kind."""
    return Q(kind__in=[kind, MonitorKind.COLUMN] if kind in COLUMN_KINDS else [kind])


def monitors_of(subject: int) -> QuerySet[Monitor]:
    """Lists the monitors of a dataset or a job, those that need attention first."""
    return all_monitors().filter(subject=subject).order_by(rank_by("state", URGENCY).desc(), "kind", "name", "-last_at")


def other_than_columns(dataset_id: int) -> QuerySet[Monitor]:
    """Lists a table's monitors, without those that are shown with a profiled column."""
    profiled = Monitor.objects.filter(subject=dataset_id, kind=MonitorKind.COLUMN).values("column")
    return monitors_of(dataset_id).exclude(kind__in=OF_A_COLUMN, column__in=profiled)


def recent_measurements(monitor: Monitor, count: int) -> list[Measurement]:
    """Lists the latest values that are in the monitor's present unit, oldest first."""
    return [row for row in monitor.measurements.order_by("-at", "-id")[:count] if row.unit == monitor.unit][::-1]


class KindCoverage(NamedTuple):
    kind: MonitorKind
    monitors: list[Monitor]  # These are in the order of `monitors_of`.
    reason: str  # This says why the kind is not watched, or is empty if it is.


def coverage(datasets: Collection[Dataset]) -> dict[int, list[KindCoverage]]:
    """Says for each table which kinds are watched, and why the others are not. Columns stand for nulls and values.

    A profiled column whose nulls are also reported by events is listed once, by the monitor that needs attention most.
    """
    found: dict[tuple[int, str], list[Monitor]] = defaultdict(list)
    rows = Monitor.objects.defer("checkpoints").filter(subject__in=[dataset.id for dataset in datasets])
    monitors = rows.annotate(label=LABEL).order_by(rank_by("state", URGENCY).desc(), "name", "-last_at")
    profiled = {(one.subject, one.column) for one in monitors if one.kind == MonitorKind.COLUMN}
    unlisted = set(profiled)
    for monitor in monitors:
        if monitor.kind not in OF_A_COLUMN or (place := (monitor.subject, monitor.column)) not in profiled:
            found[monitor.subject, monitor.kind].append(monitor)
        elif place in unlisted:
            unlisted.remove(place)
            found[monitor.subject, MonitorKind.COLUMN].append(monitor)
    return {
        dataset.id: [
            KindCoverage(kind, own := found[dataset.id, kind], reason(own[0], dataset) if own else MISSING[kind])
            for kind in TABLE_KINDS
            if found[dataset.id, kind] or kind not in (COLUMN_KINDS if found[dataset.id, "column"] else ["column"])
        ]
        for dataset in datasets
    }


def count_by_state(monitors: QuerySet[Monitor]) -> Counter[str]:
    """Counts monitors as `coverage` lists them, so a profiled column whose nulls events also report counts once."""
    counts = Counter(dict(monitors.values_list("state").annotate(Count("id"))))
    profiles = Monitor.objects.filter(kind=MonitorKind.COLUMN)
    own = profiles.filter(subject=OuterRef("subject"), column=OuterRef("column")).values("state")[:1]
    of_nulls = monitors.filter(kind=MonitorKind.NULLS, subject__in=profiles.values("subject"))
    of_nulls = of_nulls.annotate(profile=Subquery(own))
    twice = of_nulls.filter(profile__isnull=False).values_list("subject", "column", "profile", "state")
    for (_, _, profile), states in grouped((row[:3], row[3]) for row in twice).items():
        counts.subtract(sorted([profile, *states], key=lambda state: URGENCY.index(MonitorState(state)))[:-1])
    return counts


def reason(monitor: Monitor, dataset: Dataset | None) -> str:
    """Says why a monitor judges nothing at present. The reason is empty for a monitor that is judging."""
    is_new = monitor.values < LEARNING_VALUES
    match monitor.state:
        case MonitorState.OFF:
            return "A rule has switched it off."
        case MonitorState.LEARNING if monitor.kind == MonitorKind.COLUMN:
            return f"It is learning. It needs 7 days, and has {min(monitor.values, 6)}."
        case MonitorState.LEARNING if monitor.measure == MEASURED and monitor.values == 1:
            return "It is learning. It needs 7 days, with 7 changes to the table or with none."
        case MonitorState.LEARNING:
            days, values = (monitor.last_at - monitor.first_at).days, monitor.values
            return f"It is learning. It needs 7 days and 7 values, and has {min(days, 7)} and {min(values, 7)}."
        case MonitorState.DORMANT if dataset and dataset.dropped:
            return "The table was dropped."
        case MonitorState.DORMANT if dataset and dataset.is_view and monitor.kind == MonitorKind.FRESHNESS:
            return "It is a view, and so as fresh as the tables that it reads."
        case MonitorState.DORMANT if (monitor.kind, monitor.measure) == (MonitorKind.FRESHNESS, MEASURED) and is_new:
            return "The table seldom changes, so no change is expected of it."
        case MonitorState.DORMANT if monitor.kind == MonitorKind.COLUMN:
            return "The column is no longer profiled."
        case MonitorState.DORMANT:
            return "Its values stopped coming. It starts again with the next one."
    return ""


def own_rule(monitor: Monitor) -> MonitorRule | None:
    """Finds the rule for just this monitor's kind on its table or job."""
    names = Name.objects.filter(dataset=monitor.subject).values("id")
    rules = MonitorRule.objects.filter(Q(subject=monitor.subject) | Q(subject__in=names)).order_by("-name")
    return next((rule for rule in rules if rule.kinds == [monitor.kind]), None)


def rules_of(monitor: Monitor) -> list[MonitorRule]:
    """Lists the rules that match a monitor, the strongest first."""
    return Rules([monitor.subject]).matching(monitor.subject, monitor.kind)[::-1]


def subjects_with_other_settings() -> set[int]:
    """Finds the datasets and jobs with a monitor whose settings are no longer those that the rules give."""
    rows = set(Monitor.objects.values_list("subject", "kind", "state", "sensitivity", "severity").distinct())
    ids = {row[0] for row in rows}
    known = select_ids(Dataset, "id", "id", ids) | select_ids(Job, "id", "id", ids)
    rules = Rules(known)
    return {
        subject
        for subject, kind, state, sensitivity, severity in rows
        if subject in known
        and (
            kind == MonitorKind.COLUMN  # Its row does not show the settings for each of its kinds of anomaly.
            or rules.settings(subject, kind) != MonitorSettings(state != MonitorState.OFF, sensitivity, severity)
        )
    }
