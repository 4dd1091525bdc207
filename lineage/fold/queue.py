"""Takes waiting events from the log in batches, and sets aside any that breaks the fold."""

import logging
from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import accumulate
from typing import TypeVar
from uuid import UUID

import zstandard
from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Length

from lineage.events.event import ParsedEvent
from lineage.fold.earlier import EventRow, read_stored
from lineage.fold.fold import parse_sql_ahead
from lineage.store.bulk import select
from lineage.store.counts import add_to_count
from lineage.store.event_queue import queued, waiting
from lineage.store.models import Event
from lineage.store.work import isolate, unlocked

BATCH = 500
# A batch is also limited by the size of its events, both compressed and as text.
STORED_BYTES, TEXT_BYTES = 2_000_000, 6_000_000

T = TypeVar("T")
Events = QuerySet[Event]
Read = dict[UUID, ParsedEvent]
Fold = Callable[[Read, datetime | None], None]

logger = logging.getLogger(__name__)


def fold_next(fold: Fold) -> bool:
    """Folds one batch, taking live events before replayed ones. Returns whether there was a batch."""
    for state in (Event.State.LIVE, Event.State.REPLAY):
        if waiting(state):  # This opens no transaction, which on SQLite would hold ingest up.
            read = read_ahead(queued(state))
            with transaction.atomic():
                rows = _first_batch(unlocked(queued(state)))
                if rows := [row for row in rows if row.digest in read] or rows:
                    isolate(rows, partial(_fold, fold, state == Event.State.LIVE, read), _set_aside)
                    return True
    return False


def fold_again(events: Events, read: Read, fold: Fold) -> int:
    """Folds the first batch of events that have been folded or set aside before. Returns its last id, or else 0."""
    if not (rows := _first_batch(events)):
        return 0
    batch, work = Event.objects.filter(id__in=[row.id for row in rows]), partial(_fold, fold, False, read)
    batch.filter(superseded=True).update(superseded=False)
    try:
        work(rows)
    except Exception:
        # A fold reads every folded event of a run, so one that is at fault would make the others seem so too.
        add_to_count("folded", -batch.filter(state=Event.State.FOLDED).update(state=Event.State.SET_ASIDE))
        isolate(rows, work, _set_aside)
    return rows[-1].id


def read_ahead(events: Events) -> Read:
    """On SQLite, parses the first batch before its transaction begins, because a transaction blocks every post."""
    if connection.vendor != "sqlite":
        return {}
    rows = _first_batch(events)
    try:
        read = {row.digest: read_stored(row.digest, row.body) for row in rows}
    except Exception:
        return {}  # The fold finds the event at fault.
    parse_sql_ahead((row.digest, row.body, read[row.digest]) for row in rows)
    return read


def _first_batch(events: Events) -> list[EventRow]:
    sizes = dict(events.order_by("id").values_list("id", Length("body"))[:BATCH])
    rows = sorted(select(EventRow, "id", _up_to(STORED_BYTES, list(sizes), sizes.__getitem__)))
    return _up_to(TEXT_BYTES, rows, _text_size)


def _text_size(row: EventRow) -> int:
    try:
        return zstandard.frame_content_size(row.body)
    except zstandard.ZstdError:
        return 0  # The fold sets it aside.


def _up_to(limit: int, items: list[T], size: Callable[[T], int]) -> list[T]:
    """Takes the first items that fit within the limit, and at least one."""
    return items[: max(bisect_right(list(accumulate(map(size, items))), limit), 1)]


@transaction.atomic
def _fold(fold: Fold, live: bool, read: Read, rows: list[EventRow]) -> None:
    events = {row.digest: read.get(row.digest) or read_stored(row.digest, row.body) for row in rows}
    read.clear()  # A fold can change its events, so a second try reads them again.
    for row in rows if live else ():
        events[row.digest].live_at = row.received_at
    fold(events, min(row.received_at for row in rows) if live else None)
    unfolded = Event.objects.filter(id__in=[row.id for row in rows]).exclude(state=Event.State.FOLDED)
    count = unfolded.update(state=Event.State.FOLDED, error="")
    for row in rows:
        if events[row.digest].subject != row.subject:  # An earlier release gave the event another subject.
            Event.objects.filter(id=row.id).update(subject=events[row.digest].subject)
    add_to_count("folded", count)


def _set_aside(row: EventRow, error: Exception) -> None:
    """Sets an event aside until the next rebuild, because a retry would only raise the same error."""
    logger.error("Event %s could not be folded, and is set aside", row.id, exc_info=error)
    Event.objects.filter(id=row.id).update(state=Event.State.SET_ASIDE, error=ascii(error)[:2000])
