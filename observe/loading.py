"""Importing history and rebuilding from the log. Neither sends an alert."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from lineage import aliases
from lineage.ingest import log
from lineage.ingest.intake import Accepted
from lineage.marks import mark_whole
from lineage.models import (
    Alias,
    Dataset,
    Dependency,
    Edge,
    Event,
    Facet,
    Job,
    LateMark,
    Link,
    Mark,
    Name,
    Observation,
    Output,
    Run,
    Tally,
)
from lineage.storage import lock
from observe import pipeline
from observe.incidents.failures import LOCK
from observe.incidents.models import Failure, Incident
from observe.quality.models import BadPartition, Check, CheckTable, DayTotal, Result, TableDay, TableQuality

BATCH = 1000
BATCH_BYTES = 8_000_000
# Workers leave an import's tables alone for this long after each batch, so that they are derived once, at the end.
HOLD = timedelta(seconds=30)

DERIVED = [
    Dataset, Dependency, Edge, Facet, Job, LateMark, Link, Mark, Name, Observation, Output, Run,
    BadPartition, Check, CheckTable, DayTotal, Result, TableDay, TableQuality,
]  # fmt: skip


def import_events(events: Iterable[Accepted]) -> tuple[int, int]:
    """Stores and folds them in one step, so that they never queue before a live event. Counts new and repeats."""
    new = seen = 0
    try:
        for batch in _read_ahead(_batches(events)):
            seen += len(batch)
            new += _import_batch(batch)
    finally:
        Mark.objects.exclude(held_until=None).update(held_until=None)
    return new, seen - new


def _import_batch(batch: list[Accepted]) -> int:
    try:
        with transaction.atomic():
            fresh = log.append(batch, Event.State.FOLDED)
            pipeline.fold({event.digest: event.event for event in fresh}, None, timezone.now() + HOLD)
            log.tally("folded", len(fresh))
            return len(fresh)
    except Exception:
        # The queue tries again after a deadlock, and finds and sets aside an event that breaks the fold.
        return len(log.append(batch, Event.State.REPLAY))


def _read_ahead(batches: Iterator[list[Accepted]]) -> Iterator[list[Accepted]]:
    """Reads the next batch while PostgreSQL stores this one. On SQLite, the pause lets live events in."""
    if connection.vendor == "sqlite":
        yield from batches
        return
    with ThreadPoolExecutor(1) as reader:
        coming: Future[list[Accepted]] = reader.submit(next, batches, [])
        while batch := coming.result():
            coming = reader.submit(next, batches, [])
            yield batch


def _batches(events: Iterable[Accepted]) -> Iterator[list[Accepted]]:
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event.text)
        if len(batch) == BATCH or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@transaction.atomic
def begin_rebuild() -> None:
    """Forgets all that was derived, and queues every event again. Any worker can then finish the job."""
    if connection.vendor == "postgresql":
        # Waits for batches in flight, and keeps new ones out. Every fold and refresh writes marks.
        with connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {Mark._meta.db_table} IN EXCLUSIVE MODE")
    lock([LOCK])
    with connection.cursor() as cursor:
        for model in DERIVED:
            cursor.execute(f"DELETE FROM {model._meta.db_table}")
    Tally.objects.filter(name="folded").delete()
    Tally.objects.get_or_create(id=pipeline.REBUILD, name="rebuild", count=1)
    Event.objects.exclude(state=Event.State.LIVE).update(state=Event.State.REPLAY, superseded=False, error="")
    aliases.apply(Alias.objects.all())
    mark_whole(Failure.objects.filter(kind=Failure.Kind.JOB).values_list("subject", flat=True))
    Failure.objects.exclude(kind=Failure.Kind.SLA).update(due=True, retrace=True)
    Incident.objects.filter(state=Incident.State.OPEN).update(impact_stale=True)
