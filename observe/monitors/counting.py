"""Makes a monitor count as a check does, while a rule raises its severity to error or fatal.

Like the severity that a person gives a check, the present setting applies to the whole history. Lowering the severity
therefore leaves no trace in pass rates or past statuses.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from lineage.store.bulk import onward, row_of, select
from lineage.store.models import RefreshRequest
from observe.monitors.baselines.band import Band
from observe.monitors.models import Anomaly, Feedback, Measurement, Monitor
from observe.monitors.profiles import PROFILED, ProfileRow
from observe.monitors.sources import WrittenRow
from observe.monitors.terms import COUNTING_SEVERITIES, MonitorKind, MonitorState
from observe.quality import queries as quality
from observe.quality.days import MONITOR_TOOL, DayCounter
from observe.quality.terms import Dimension, worst

DIMENSIONS: dict[str, Dimension] = {
    MonitorKind.FRESHNESS: Dimension.TIMELINESS,
    MonitorKind.VOLUME: Dimension.VOLUME,
    MonitorKind.SCHEMA: Dimension.CONSISTENCY,
    MonitorKind.NULLS: Dimension.COMPLETENESS,
    MonitorKind.VALUE: Dimension.VALIDITY,
    MonitorKind.COLUMN: Dimension.VALIDITY,
    MonitorKind.DURATION: Dimension.TIMELINESS,
}
ONE_FIGURE = "figure IN ('', 'nulls')"  # Every profile of a column has its nulls, and counts as one value.


@row_of(Monitor)
class CountingMonitorRow(NamedTuple):
    id: int
    subject: int
    kind: str
    job_id: int | None
    state: str
    severity: str


@row_of(Measurement)
class JudgedValueRow(NamedTuple):
    at: datetime
    value: float
    low: float
    high: float
    usual_low: float
    usual_high: float


class Stretch(NamedTuple):
    at: datetime
    last_at: datetime
    marked: bool


class MonitorResult(NamedTuple):
    subject: int
    kind: str
    at: datetime
    failed: bool


def counts(state: str, severity: str) -> bool:
    """Tells whether a monitor with this state and severity counts as a check."""
    return severity in COUNTING_SEVERITIES and state != MonitorState.OFF


def counting_anomalies(subjects: Collection[int]) -> QuerySet[Anomaly]:
    """Lists the anomalies, past and present, of the monitors that count."""
    rows = Anomaly.objects.filter(subject__in=subjects, monitor__severity__in=COUNTING_SEVERITIES)
    return rows.exclude(monitor__state=MonitorState.OFF)


def table_statuses(ids: Collection[int], at: datetime | None) -> dict[int, str]:
    """Gives the status of each of these datasets from its checks and its monitors, now or at a past time."""
    statuses = quality.table_statuses(ids, at)
    if at:  # The present status is stored, and already includes the anomalies.
        ongoing = counting_anomalies(ids).filter(at__lte=at).exclude(ended_at__lte=at)
        for key, severity in ongoing.values_list("subject", "monitor__severity"):
            statuses[key] = worst([statuses[key], severity])
    return statuses


def monitor_results(since: Mapping[int, datetime]) -> Iterator[MonitorResult]:
    """Gives the results of the monitors that count, for each dataset or job from its time on.

    A usual value passes, and each value of an anomaly fails. A write that is overdue fails once. An anomaly that a
    person has marked counts as neither.
    """
    monitors = [row for row in select(CountingMonitorRow, "subject", since) if counts(row.state, row.severity)]
    if not monitors:
        return
    values, stretches = _values(monitors, since), _stretches({monitor.subject for monitor in monitors})
    for monitor in monitors:
        own = stretches[monitor.id]
        for at, usual in values[monitor.id]:
            begun = bisect_right(own, at, key=lambda stretch: stretch.at)
            stretch = own[begun - 1] if begun and at <= own[begun - 1].last_at else None
            if not stretch.marked if stretch else usual:
                yield MonitorResult(monitor.subject, monitor.kind, at, stretch is not None)
        for stretch in own if monitor.kind == MonitorKind.FRESHNESS else ():
            if stretch.at >= since[monitor.subject] and not stretch.marked:
                yield MonitorResult(monitor.subject, monitor.kind, stretch.at, True)


def count_days(since: Mapping[int, datetime], first_day: date) -> None:
    """Brings the daily counts behind the pass rate up to date, for each dataset or job from its time on."""
    if not since:
        return
    requests = {key: RefreshRequest(id=key, since=at) for key, at in since.items()}
    days = DayCounter(requests, first_day, of_monitors=True)
    for result in monitor_results({key: datetime.combine(day, time(), UTC) for key, day in days.since.items()}):
        outcome = "failed" if result.failed else "passed"
        days.counts[result.subject, result.at.date(), DIMENSIONS[result.kind].value, MONITOR_TOOL][outcome] += 1
    days.store()


def _values(
    monitors: list[CountingMonitorRow], since: Mapping[int, datetime]
) -> dict[int, list[tuple[datetime, bool]]]:
    """Gives the time of each value that a monitor has judged, and whether it was inside its band."""
    keys = [(monitor.id, since[monitor.subject]) for monitor in monitors]
    found = {
        key: [(row.at, Band(*row[2:]).holds(row.value)) for row in rows]
        for (key, _), rows in onward(JudgedValueRow, "monitor_id", keys, where=ONE_FIGURE).items()
    }
    # A schema has no band and is stored as no measurement, so each write that came with a schema counts as a value.
    schemas = [monitor for monitor in monitors if monitor.kind == MonitorKind.SCHEMA]
    keys = [(monitor.subject, since[monitor.subject]) for monitor in schemas]
    writes = onward(WrittenRow, "dataset_id", set(keys), where="written AND NOT streaming AND schema_id IS NOT NULL")
    looks = onward(ProfileRow, "dataset_id", set(keys), where=f"{PROFILED} AND schema_id IS NOT NULL")
    for monitor, key in zip(schemas, keys, strict=True):
        written = [row.at for row in writes[key] if row.job_id == monitor.job_id]
        found[monitor.id] = [(at, True) for at in (written if monitor.job_id else [row.at for row in looks[key]])]
    return found


def _stretches(subjects: Collection[int]) -> dict[int, list[Stretch]]:
    rows = Anomaly.objects.filter(subject__in=subjects).annotate(
        marked=Exists(Feedback.objects.filter(id=OuterRef("id")))
    )
    found = defaultdict(list)
    for monitor_id, at, last_at, marked in rows.order_by("at").values_list("monitor", "at", "last_at", "marked"):
        found[monitor_id].append(Stretch(at, last_at, marked))
    return found
