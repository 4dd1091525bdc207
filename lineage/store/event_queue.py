"""The events in the log that wait to be folded."""

from django.db.models import QuerySet

from lineage.store.models import Event


def queued(state: Event.State) -> QuerySet[Event]:
    # SQLite uses a partial index only where the query repeats its condition to the letter.
    return Event.objects.filter(state=state).extra(where=["state > 0"])


def waiting(*states: Event.State) -> bool:
    return any(queued(state).exists() for state in states or (Event.State.LIVE, Event.State.REPLAY))
