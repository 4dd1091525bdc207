"""Imports past events. An import sends no alerts."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TypeVar
from urllib.parse import urlsplit

from django.db import connection, transaction
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.event import NotAnEventError
from lineage.events.values import mapping
from lineage.fold.fold import parse_sql_ahead
from lineage.ingest import log
from lineage.ingest.acceptance import Accepted, accept
from lineage.ingest.files import Line
from lineage.ingest.marquez import events_url, read_pages
from lineage.store.counts import add_to_count
from lineage.store.models import Event, RefreshRequest
from observe.pipeline import flow
from observe.pipeline.models import ImportPosition

BATCH = 2000
BATCH_BYTES = 8_000_000
# Workers leave an import's tables alone for this long after each batch, so that they are derived once, at the end.
HOLD = timedelta(seconds=30)
BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)

E = TypeVar("E", Accepted, Line)

logger = logging.getLogger(__name__)


def import_events(
    events: Iterable[Accepted], on_stored: Callable[[list[Accepted]], None] = lambda batch: None
) -> tuple[int, int]:
    """Returns the numbers of new and of repeated events.

    Each batch is stored and folded in one step, so that it never stands in the queue ahead of a live event.
    """
    new = seen = 0
    with importing():
        for number, batch in enumerate(_read_ahead(batches_of(events)), 1):
            seen += len(batch)
            new += import_batch(batch)
            on_stored(batch)
            if number % 20 == 0:
                gc.collect(0)
    return new, seen - new


@contextmanager
def importing() -> Iterator[None]:
    """Surrounds all the batches of one import. At its end, workers may derive the tables that it has touched."""
    gc.disable()  # The collector would search every event of every batch for cycles, which are few.
    try:
        yield
    finally:
        gc.enable()
        RefreshRequest.objects.exclude(held_until=None).update(held_until=None)


def import_batch(batch: list[Accepted]) -> int:
    """Returns the number of new events."""
    if connection.vendor == "sqlite":  # On SQLite every post waits for the transaction, so SQL is parsed before it.
        parse_sql_ahead((one.digest, one.body, one.event) for one in batch)
    try:
        with transaction.atomic():
            fresh = log.receive(batch, Event.State.FOLDED)
            flow.fold({event.digest: event.event for event in fresh}, None, timezone.now() + HOLD)
            add_to_count("folded", len(fresh))
            return len(fresh)
    except Exception:
        # The queue tries again after a deadlock, and finds and sets aside an event that breaks the fold.
        queued = log.receive(batch, Event.State.REPLAY)
        logger.warning("%d events could not be imported in one step, and are queued", len(batch), exc_info=True)
        return len(queued)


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


def batches_of(events: Iterable[E], processes: int = 1) -> Iterator[list[E]]:
    """Each list is large enough to give each process one batch."""
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event.text)
        if len(batch) == BATCH * processes or size > BATCH_BYTES * processes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class MarquezImport:
    """Imports the history of a Marquez server, and remembers how far it has come."""

    def __init__(self, address: str, api_key: str, restart: bool) -> None:
        self._url, self._api_key, self._began = events_url(address), api_key, timezone.now()
        parts = urlsplit(self._url)
        self._id = make_id("marquez", parts.netloc.rpartition("@")[2].lower(), parts.path)
        stored = ImportPosition.objects.filter(id=self._id).values_list("at", flat=True)
        self.resumes_at = None if restart else stored.first()

    def run(self, on_page: Callable[[int, int], None], on_bad: Callable[[str], None]) -> tuple[int, int]:
        """`on_page` gets the counts of events read and remaining. Returns the counts of new and repeated events."""
        return import_events(self._events(on_page, on_bad), self._note_stored)

    def _events(self, on_page: Callable[[int, int], None], on_bad: Callable[[str], None]) -> Iterator[Accepted]:
        done = 0
        for page in read_pages(self._url, self._api_key, self.resumes_at or BEGINNING):
            for event in page.events:
                try:
                    yield accept(event)
                except NotAnEventError as error:
                    on_bad(f"Marquez's event at {str(mapping(event).get('eventTime'))[:40]!r}: {error}")
            on_page(done := done + len(page.events), page.remaining)

    def _note_stored(self, batch: list[Accepted]) -> None:
        """An event that is dated in the future must not make the next import pass over those that come before it."""
        if times := [one.event.at for one in batch if one.event.at <= self._began]:
            ImportPosition.objects.update_or_create(id=self._id, defaults={"at": times[-1]})
