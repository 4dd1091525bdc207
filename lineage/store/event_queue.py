"""The events in the log that wait to be folded."""

from datetime import datetime

from django.db.models import QuerySet

from lineage.store.bulk import exists
from lineage.store.models import Event


def queued(state: Event.State) -> QuerySet[Event]:
    # SQLite uses a partial index only where the query repeats its condition to the letter.
    return Event.objects.filter(state=state).extra(where=["state > 0"])


def waiting(*states: Event.State) -> bool:
    return any(exists(Event, _in_state(state)) for state in states or (Event.State.LIVE, Event.State.REPLAY))


def live_waiting(accepted_by: datetime) -> bool:
    return exists(Event, f"{_in_state(Event.State.LIVE)} AND received_at <= %s", accepted_by)


def _in_state(state: Event.State) -> str:
    return f"state > 0 AND state = {state.value}"


def oldest_live_at() -> datetime | None:
    """Tells when the oldest live event that still waits was accepted."""
    if not waiting(Event.State.LIVE):
        return None
    return queued(Event.State.LIVE).order_by("id").values_list("received_at", flat=True).first()
