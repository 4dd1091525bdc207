"""Derives everything again from the event log, on request or after an upgrade. A rebuild sends no alerts.

Where a prune has deleted events, the history before its cutoff cannot be derived again, so it is kept as it is.
"""

from datetime import UTC, datetime, time, timedelta

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, Subquery
from django.utils import timezone

from lineage.events.values import EARLIEST
from lineage.fold import aliases
from lineage.fold.merging import hold_folds
from lineage.store import event_queue, refresh_queue
from lineage.store.bulk import lock, upsert
from lineage.store.counts import REBUILD
from lineage.store.models import (
    Alias,
    Dataset,
    DeferredRefresh,
    Dependency,
    Edge,
    Event,
    Facet,
    Job,
    LogCount,
    Name,
    Observation,
    Output,
    RefreshRequest,
    Run,
    SetAside,
    Symlink,
)
from observe.catalog.exposures.models import Declaration, Statement
from observe.catalog.exposures.refresh import restate
from observe.incidents.failures import LOCK, withdraw_orphans
from observe.incidents.models import Failure, Incident
from observe.monitors.models import Anomaly, Measurement, Monitor
from observe.pipeline.models import FirstSeen, HistoryState
from observe.pipeline.renumbering import renumber
from observe.quality.models import BadPartition, Check, CheckTable, DayTotal, ModelTable, Result, TableDay, TableQuality
from observe.scope.hiding.models import Hidden

# Raise this in a release that derives anything else from the same events. Older databases then rebuild by themselves.
DERIVATION_VERSION = 6

# A rebuild empties these tables.
DERIVED = [
    Dataset, Dependency, Edge, Facet, Job, Symlink, Name, Observation, Output, Run,
    Check, CheckTable, ModelTable, Result, TableQuality, Monitor, Measurement, Statement, Hidden, SetAside,
]  # fmt: skip


def is_up_to_date() -> bool:
    return HistoryState.objects.filter(derivation_version__gte=DERIVATION_VERSION).exists()


def rebuild_if_outdated() -> bool:
    """Begins a rebuild if an earlier release derived the history. The caller holds the migration lock."""
    outdated = _state().derivation_version < DERIVATION_VERSION
    if outdated:
        with transaction.atomic():
            renumber()
            begin_rebuild()
    return outdated


@transaction.atomic
def record_prune(cutoff: datetime) -> None:
    """Stores the cutoff. Once this returns, no refresh relies on the history from before the cutoff."""
    _hold_refreshes()
    HistoryState.objects.filter(id=_state().id).exclude(pruned_before__gte=cutoff).update(pruned_before=cutoff)


def complete_since() -> datetime:
    """Returns the start of the first day from which no event has been pruned, or `EARLIEST` if none ever was."""
    cutoff = HistoryState.objects.values_list("pruned_before", flat=True).first()
    return first_whole_day(cutoff) if cutoff else EARLIEST


def first_whole_day(cutoff: datetime) -> datetime:
    midnight = datetime.combine(cutoff.date(), time(), UTC)
    return midnight if midnight == cutoff else midnight + timedelta(days=1)


@transaction.atomic
def begin_rebuild() -> None:
    """Deletes what was derived and queues every event again. Any worker can then finish the job.

    The new version is stored in the same transaction, so a process that is killed has either done both or neither.
    """
    hold_folds()
    _hold_refreshes()
    lock([LOCK])
    since = complete_since()
    _save_first_seen(since)
    _delete_derived(since)
    LogCount.objects.filter(name="folded").delete()
    LogCount.objects.get_or_create(id=REBUILD, name="rebuild", count=1)
    Event.objects.exclude(state=Event.State.LIVE).update(state=Event.State.REPLAY, superseded=False, error="")
    aliases.apply(Alias.objects.all())
    restate(Declaration.objects.all())
    failed_jobs = Failure.objects.filter(kind=Failure.Kind.JOB).values_list("subject", flat=True)
    refresh_queue.request_whole_refresh(failed_jobs)
    # A prune keeps the evidence of open incidents only. Without it, a new trace would be worse than the stored one.
    traceable = Q() if since == EARLIEST else Q(incident__state=Incident.State.OPEN)
    Failure.objects.filter(traceable).exclude(kind=Failure.Kind.SLA).update(due=True, retrace=True)
    Incident.objects.filter(Q(state=Incident.State.OPEN) | Q(stated_origin__isnull=False)).update(impact_stale=True)
    HistoryState.objects.filter(id=_state().id).update(derivation_version=DERIVATION_VERSION, replayed_at=None)


@transaction.atomic
def finish_rebuild() -> bool:
    """Ends the rebuild if every table and job has been derived again. Returns whether it did."""
    lock([LOCK])  # `begin_rebuild` holds this too, so a second rebuild cannot start between the test and the end.
    if event_queue.waiting(Event.State.REPLAY) or refresh_queue.loading():
        return False
    # A request that a live event made during the replay covers its subject's whole history, so it must be done too.
    # Later requests need not be done, and on a busy server some are always waiting.
    HistoryState.objects.filter(replayed_at=None).update(replayed_at=timezone.now())
    if refresh_queue.waiting(_state().replayed_at):
        return False
    _restore_first_seen()
    if not refresh_queue.REFRESHES.set_aside().exists():  # A table that could not be refreshed would look as if gone.
        gone = Anomaly.objects.exclude(subject__in=Dataset.objects.values("id"))
        gone.exclude(subject__in=Job.objects.values("id")).delete()
        withdraw_orphans()
    LogCount.objects.filter(id=REBUILD).delete()
    return True


def _hold_refreshes() -> None:
    """Waits for the refreshes in flight and keeps new ones out, by locking a table to which they all write."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {RefreshRequest._meta.db_table} IN EXCLUSIVE MODE")


def _state() -> HistoryState:
    """Gives the one row. A database that lacks it is new, and so holds nothing that an earlier release derived."""
    return HistoryState.objects.get_or_create(id=1, defaults={"derivation_version": DERIVATION_VERSION})[0]


def _delete_derived(since: datetime) -> None:
    with connection.cursor() as cursor:
        # After a prune, each monitor replaces just the measurements that it can judge again.
        for model in (one for one in DERIVED if one is not Measurement or since == EARLIEST):
            cursor.execute(f"DELETE FROM {model._meta.db_table}")
    BadPartition.objects.filter(at__gte=since).delete()
    for counts in (TableDay, DayTotal):
        counts.objects.filter(day__gte=since.date()).delete()
    # The requests of live events stay. They are the only record that those events have yet to raise their alerts.
    for requests in (RefreshRequest, DeferredRefresh):
        requests.objects.filter(live_at=None).delete()


def _save_first_seen(before: datetime) -> None:
    for model in (Name, Edge):
        rows = model.objects.filter(first_seen__lt=before).values_list("id", "first_seen")
        upsert(FirstSeen, [{"id": key, "at": at} for key, at in rows], least=["at"])


def _restore_first_seen() -> None:
    earlier = FirstSeen.objects.filter(id=OuterRef("id"), at__lt=OuterRef("first_seen")).values("at")
    for model in (Name, Edge):
        model.objects.filter(Exists(earlier)).update(first_seen=Subquery(earlier))
    names = Name.objects.filter(dataset=OuterRef("id"), first_seen__lt=OuterRef("first_seen")).order_by("first_seen")
    Dataset.objects.filter(Exists(names)).update(first_seen=Subquery(names.values("first_seen")[:1]))
    FirstSeen.objects.all().delete()
