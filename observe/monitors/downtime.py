"""Records when this server was down, and tells whether that can explain why a job seems not to have run."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from lineage.events.values import EARLIEST, LATEST
from lineage.store.bulk import latest, row_of
from lineage.store.models import Run
from lineage.store.refresh_queue import defer_refresh
from observe.monitors.baselines.arrivals import GAPS, TRACING, Arrivals
from observe.monitors.models import Anomaly, Downtime, Monitor
from observe.monitors.terms import MonitorKind

SHORTEST = timedelta(seconds=60)  # Producers' retries outlast a shorter gap, and heartbeats cannot show one.
MOST_TURNS = 10_000


@row_of(Run)
class RunTimesRow(NamedTuple):
    started_at: datetime
    ended_at: datetime | None
    at: datetime


class Silence(NamedTuple):
    """Something that a job should have delivered was overdue at one time, and is being explained at another."""

    job_id: int
    overdue_at: datetime
    moment: datetime


class Excuse(NamedTuple):
    """The downtime in which a job's missing events would have come."""

    downtime: Downtime
    until: datetime  # By this time the job will also have missed a turn while this server was up.


@transaction.atomic
def note_downtime(alive_at: datetime, now: datetime) -> None:
    """Records the time since the last sign of life, unless it is short or another process has recorded it."""
    recorded = Downtime.objects.order_by("-started_at").values_list("ended_at", flat=True).first()
    if now - (since := max(alive_at, recorded or EARLIEST)) >= SHORTEST:
        Downtime.objects.bulk_create([Downtime(started_at=since, ended_at=now)], ignore_conflicts=True)
        # A worker may have found overdue tables in the seconds between its start and its first heartbeat.
        defer_refresh(dict.fromkeys(_overdue().filter(at__gt=since).values_list("subject", flat=True), now), now)


def excuses(silences: Collection[Silence]) -> dict[Silence, Excuse]:
    """Finds the silences that downtime can explain. A job that has missed a turn outside downtime is at fault."""
    if not silences or not (downtimes := list(Downtime.objects.order_by("started_at"))):
        return {}
    runs = latest(RunTimesRow, "job_id", {(one.job_id, one.moment) for one in silences}, GAPS + 1, "step = ''")
    found = {one: _excuse(runs[one.job_id, one.moment][::-1], downtimes, one.overdue_at) for one in silences}
    return {one: excuse for one, excuse in found.items() if excuse and one.moment < excuse.until}


def excused_anomalies(anomalies: Collection[Anomaly], now: datetime) -> dict[Anomaly, Excuse]:
    """Finds the overdue tables that downtime can explain, up to now or for as long as they were overdue."""
    overdue = [one for one in anomalies if one.kind == MonitorKind.FRESHNESS]
    silences = {one: Silence(one.job_id, one.at, one.at) for one in overdue if one.job_id}
    found = excuses(silences.values())
    return {
        one: found[key] for one, key in silences.items() if key in found and (one.ended_at or now) < found[key].until
    }


def review_excuses(subjects: Collection[int], now: datetime) -> list[int]:
    """Has each excused table looked at again when its excuse runs out. Returns the anomalies that need a new trace."""
    spanned = Downtime.objects.filter(ended_at__gt=OuterRef("good_at"), started_at__lt=OuterRef("at"))
    anomalies = [one for one in _overdue().filter(Exists(spanned)) if one.subject in subjects]
    ends = {one.monitor_id: excuse.until for one, excuse in excused_anomalies(anomalies, now).items()}
    monitors = Monitor.objects.only("due_at").in_bulk(ends).values()
    sooner = [Monitor(id=one.id, due_at=ends[one.id]) for one in monitors if ends[one.id] < (one.due_at or EARLIEST)]
    Monitor.objects.bulk_update(sooner, ["due_at"], 500)
    return [one.id for one in anomalies]


def _overdue() -> QuerySet[Anomaly]:
    return Anomaly.objects.filter(kind=MonitorKind.FRESHNESS, ended_at=None)


def _excuse(runs: list[RunTimesRow], downtimes: list[Downtime], overdue_at: datetime) -> Excuse | None:
    """Takes a job's latest runs, oldest first."""
    during = [one for one in downtimes if runs and runs[-1].at < one.ended_at and one.started_at < overdue_at]
    if not during:
        return None
    last = runs[-1]
    if not last.ended_at:
        lengths = (run.ended_at - run.started_at for run in runs if run.ended_at)
        due_to_end = last.started_at + max(lengths, default=overdue_at - last.started_at)
        return Excuse(during[0], LATEST) if during[0].started_at <= due_to_end else None
    if len(runs) < 2:  # With no known rhythm, the downtime must cover the due time or most of the silence.
        half = (overdue_at - last.at) / 2
        fitting = (one for one in during if overdue_at < one.ended_at or one.ended_at - one.started_at > half)
        return next((Excuse(one, LATEST) for one in fitting), None)

    arrivals = Arrivals.learned_from([run.at.timestamp() for run in runs])
    first, previous = None, last.at.timestamp()
    for _ in range(MOST_TURNS):
        previous, overdue = arrivals.expect(previous, TRACING)
        begin, end = (datetime.fromtimestamp(each, UTC) for each in (2 * previous - overdue, overdue))
        if not (found := next((one for one in during if one.started_at <= end and begin < one.ended_at), None)):
            break
        first = first or found
    return Excuse(first, end) if first else None
