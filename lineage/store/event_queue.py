"""The events in the log that wait to be folded."""

from datetime import datetime

from django.db.models import QuerySet

from lineage.store.bulk import exists
from lineage.store.models import Event


def queued(state: Event.State) -> QuerySet[Event]:
    # SQLite uses a partial index only where the query repeats its condition to the letter.
    return Event.objects.filter(state=state).extra(where=["state > 0"])


def waiting(*states: Event.State) -> bool:
    return any(
        exists(Event, f"state > 0 AND state = {state.value}")
        for state in states or (Event.State.LIVE, Event.State.REPLAY)
    )


def oldest_live_at() -> datetime | None:
    """Tells when the oldest live event that still waits was accepted."""
    if not waiting(Event.State.LIVE):
        return None
    return queued(Event.State.LIVE).order_by("id").values_list("received_at", flat=True).first()
