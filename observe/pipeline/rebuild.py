"""Derives everything again from the event log. A rebuild sends no alerts."""

from django.db import connection, transaction

from lineage.fold import aliases
from lineage.store.bulk import lock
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
    Symlink,
)
from lineage.store.refresh_queue import request_whole_refresh
from observe.incidents.failures import LOCK
from observe.incidents.models import Failure, Incident
from observe.quality.models import BadPartition, Check, CheckTable, DayTotal, Result, TableDay, TableQuality

DERIVED = [
    Dataset, Dependency, Edge, Facet, Job, DeferredRefresh, Symlink, RefreshRequest, Name, Observation, Output, Run,
    BadPartition, Check, CheckTable, DayTotal, Result, TableDay, TableQuality,
]  # fmt: skip


@transaction.atomic
def begin_rebuild() -> None:
    """Forgets all that was derived, and queues every event again. Any worker can then finish the job."""
    if connection.vendor == "postgresql":
        # Waits for batches in flight, and keeps new ones out. Every fold and refresh writes marks.
        with connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {RefreshRequest._meta.db_table} IN EXCLUSIVE MODE")
    lock([LOCK])
    with connection.cursor() as cursor:
        for model in DERIVED:
            cursor.execute(f"DELETE FROM {model._meta.db_table}")
    LogCount.objects.filter(name="folded").delete()
    LogCount.objects.get_or_create(id=REBUILD, name="rebuild", count=1)
    Event.objects.exclude(state=Event.State.LIVE).update(state=Event.State.REPLAY, superseded=False, error="")
    aliases.apply(Alias.objects.all())
    request_whole_refresh(Failure.objects.filter(kind=Failure.Kind.JOB).values_list("subject", flat=True))
    Failure.objects.exclude(kind=Failure.Kind.SLA).update(due=True, retrace=True)
    Incident.objects.filter(state=Incident.State.OPEN).update(impact_stale=True)
