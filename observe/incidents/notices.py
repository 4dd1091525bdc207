"""Leaves word in the outbox that an incident changed."""

from django.utils import timezone

from observe.incidents.models import Incident
from observe.outbox.models import Notice
from observe.outbox.notices import delay


def notice(incident: Incident) -> None:
    """After the delay, the incident is compared with what each recipient has been told."""
    Notice.objects.create(
        topic=Notice.Topic.INCIDENT,
        subject=incident.id,
        state="muted" if incident.muted else incident.state,
        due_at=timezone.now() + delay(),
    )
