"""Takes waiting events from the log in batches, and sets aside any that breaks the fold."""

import logging
from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models.functions import Length

from lineage.events.event import ParsedEvent
from lineage.fold.fold import EventRow, read_stored
from lineage.store.bulk import select
from lineage.store.counts import add_to_count
from lineage.store.event_queue import queued, waiting
from lineage.store.models import Event

BATCH = 500
BATCH_BYTES = 2_000_000  # This is the compressed size, so a batch of large events has fewer of them.

Fold = Callable[[dict[UUID, ParsedEvent], datetime | None], None]

logger = logging.getLogger(__name__)


def fold_next(fold: Fold) -> bool:
    """Folds one batch, of live events if any wait. Returns whether there was one."""
    for state in (Event.State.LIVE, Event.State.REPLAY):
        if waiting(state):  # This opens no transaction, which on SQLite would hold ingest up.
            with transaction.atomic():
                if rows := _claim(state):
                    _fold_or_set_aside(fold, rows, live=state == Event.State.LIVE)
                    return True
    return False


def _claim(state: Event.State) -> list[EventRow]:
    free = queued(state).select_for_update(skip_locked=connection.features.has_select_for_update_skip_locked)
    ids, size = [], 0
    for key, length in free.order_by("id").values_list("id", Length("body"))[:BATCH]:
        if size > BATCH_BYTES:
            break
        ids.append(key)
        size += length
    return select(EventRow, "id", ids)


def _fold_or_set_aside(fold: Fold, rows: list[EventRow], live: bool) -> None:
    try:
        with transaction.atomic():
            events = {row.digest: read_stored(row.digest, row.body) for row in rows}
            fold(events, min(row.received_at for row in rows) if live else None)
            Event.objects.filter(id__in=[row.id for row in rows]).update(state=Event.State.FOLDED)
            for row in rows:
                if events[row.digest].subject != row.subject:  # An earlier release gave the event another subject.
                    Event.objects.filter(id=row.id).update(subject=events[row.digest].subject)
            add_to_count("folded", len(rows))
    except (OperationalError, InterfaceError):
        raise  # The database is at fault here, and not an event.
    except Exception as error:
        if len(rows) > 1:
            _fold_or_set_aside(fold, rows[: len(rows) // 2], live)
            _fold_or_set_aside(fold, rows[len(rows) // 2 :], live)
            return
        logger.exception("Event %s could not be folded, and is set aside", rows[0].id)
        Event.objects.filter(id=rows[0].id).update(state=Event.State.SET_ASIDE, error=ascii(error)[:2000])
