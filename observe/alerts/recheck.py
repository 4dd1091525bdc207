"""Checks, just before each attempt, that a message's recipient is still in the audience of all that it says."""

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from observe.alerts.audience import Audience
from observe.alerts.messages import Part, rendered
from observe.alerts.models import Message, RecipientState
from observe.alerts.writing import digest

LEFT = "The recipient was no longer subscribed when this was to be sent."


def parts_to_drop(message: Message, audience: Audience) -> list[int]:
    """Returns the positions of the message's parts that its recipient must no longer get."""
    return [
        index
        for index, part in enumerate(message.parts)
        if not audience.still_hears(message.destination, part["subscriptions"], part["incident_id"])
    ]


@transaction.atomic
def drop_parts(message: Message, row: QuerySet[Message], positions: list[int]) -> None:
    """Writes a digest again without these parts. A message with nothing left is not sent."""
    parts = dict(enumerate(msgspec.convert(message.parts, list[Part])))
    dropped = [parts.pop(position) for position in positions]
    if headlines := [part.headline for part in parts.values() if part.headline]:
        changed = row.update(
            parts=[message.parts[position] for position in parts],
            **rendered(digest(headlines), message.destination),
        )
    else:
        changed = row.update(state=Message.State.UNSENT, error=LEFT, next_attempt_at=None, parts=[])
    if changed:
        # They never heard that these opened. If they come back, they get the alert and not only its end.
        ids = [part.incident_id for part in dropped if part.incident_id]
        RecipientState.objects.filter(destination=message.destination, incident_id__in=ids, thread=message.key).delete()
