"""Where the rest of the product leaves news. Call these inside the transaction that makes the change."""

from collections.abc import Iterable

from observe.alerts.models import Message, RecipientState
from observe.outbox.models import Notice


def forget(incident_ids: Iterable[int]) -> None:
    """Let go of incidents that are about to be deleted. A message that is still on its way stays."""
    ids = list(incident_ids)
    RecipientState.objects.filter(incident_id__in=ids).delete()
    Notice.objects.filter(topic=Notice.Topic.INCIDENT, subject__in=ids).delete()
    Message.objects.filter(incident_id__in=ids).exclude(state=Message.State.WAITING).delete()
    Message.objects.filter(incident_id__in=ids).update(incident_id=None)
