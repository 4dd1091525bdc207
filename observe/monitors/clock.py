"""Asks for a refresh of the monitors whose state can change without an event, as when a write becomes overdue."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from lineage.store import event_queue, refresh_queue
from lineage.store.bulk import exists
from observe.monitors.models import Monitor

BATCH = 500


def folded_until() -> datetime:
    """Tells up to when every live event has been folded. A write that only waits in our queue is not late."""
    now = timezone.now()
    return event_queue.oldest_live_at() or now


def due_monitors(now: datetime) -> QuerySet[Monitor]:
    return refresh_queue.REFRESHES.without_set_aside(Monitor.objects.filter(due_at__lte=now), "subject").order_by(
        "due_at"
    )


def request_due() -> bool:
    """Requests a refresh of the monitors that are due, and returns whether there were any."""
    # Nothing is overdue during an import, which may still bring the missing write.
    if not exists(Monitor, "due_at <= %s", timezone.now()) or refresh_queue.loading():
        return False
    now = folded_until()
    subjects = set(due_monitors(now).values_list("subject", flat=True)[:BATCH])
    with transaction.atomic():
        refresh_queue.request_refresh(dict.fromkeys(subjects, now), live_at=now)
    return bool(subjects)
