"""Writes events and rejections to the log, and reads the events back."""

from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime

import zstandard
from django.db import connection, transaction
from django.utils import timezone

from lineage.events.measurements import is_own
from lineage.ingest import clocks, warnings
from lineage.ingest.acceptance import Accepted
from lineage.secrets.redaction import redact_body, redact_text
from lineage.store.bulk import insert_new
from lineage.store.counts import add_to_count
from lineage.store.models import Event, Rejection

KEPT_REJECTIONS = 1000


def receive(events: list[Accepted], state: Event.State = Event.State.LIVE) -> list[Accepted]:
    """Stores events that have just arrived, with any time in the future corrected. Returns those that were new."""
    new = append(clocks.correct(events, timezone.now()), state)
    # The rows of warnings are shared by all senders, so a long transaction must not hold them.
    transaction.on_commit(lambda: warnings.note_events(new))
    return new


def append(events: list[Accepted], state: Event.State = Event.State.LIVE) -> list[Accepted]:
    """Stores the events as they are, and returns the new ones. Outside a transaction, they are then durable."""
    now, distinct = timezone.now(), {event.digest: event for event in events}
    rows = [
        {
            "digest": event.digest,
            "subject": event.event.subject,
            "at": event.event.at,
            "sent_at": event.sent_at,
            "received_at": now,
            "state": state.value,
            "own": is_own(event.event) or None,
            "body": event.body,
        }
        for event in distinct.values()
    ]
    # SQLite takes many rows in several statements, and would otherwise commit each.
    with transaction.atomic(savepoint=False) if len(rows) > 100 and connection.vendor == "sqlite" else nullcontext():
        stored = insert_new(Event, rows, "digest")
    return [event for digest, event in distinct.items() if digest in stored]


def reject(sender: str, refusals: list[tuple[str, str]]) -> None:
    """Keeps the reason and the start of each body that was refused, for the admin to see."""
    now = timezone.now()
    rows = [
        Rejection(received_at=now, sender=sender, reason=redact_text(reason), excerpt=_excerpt(body))
        for reason, body in refusals[-KEPT_REJECTIONS:]
    ]
    with transaction.atomic():
        last = Rejection.objects.bulk_create(rows)[-1]
        Rejection.objects.filter(id__lte=last.id - KEPT_REJECTIONS).delete()
        add_to_count("rejected", len(refusals))


def _excerpt(body: str) -> str:
    # A secret that is cut short may not be recognised, so far more is redacted than is kept.
    return redact_body(body[:20_000])[:2000]


def last_received_at() -> datetime | None:
    """Tells when a producer was last heard from."""
    return Event.objects.filter(own=None).order_by("-id").values_list("received_at", flat=True).first()


def stored_texts() -> Iterator[bytes]:
    """Yields every event's JSON in order of arrival, reading a page at a time."""
    after = 0
    while page := list(Event.objects.filter(id__gt=after).order_by("id").values_list("id", "body")[:200]):
        after = page[-1][0]
        yield from (zstandard.decompress(body) for _, body in page)
