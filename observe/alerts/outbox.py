"""Where the rest of the product leaves news. Call these inside the transaction that makes the change."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from observe.alerts.models import Message, Notice, Told
from observe.incidents.models import Incident


def delay() -> timedelta:
    return timedelta(seconds=settings.ALERT_DELAY)


def notice(incident: Incident) -> None:
    """After the delay, the incident is compared with what each recipient has been told."""
    Notice.objects.create(
        topic=Notice.Topic.INCIDENT,
        subject=incident.id,
        state="muted" if incident.muted else incident.state,
        due_at=timezone.now() + delay(),
    )


def notice_risk(sla_id: int, deadline: datetime) -> None:
    """A warning waits like other news, but never for most of the time that is left."""
    now = timezone.now()
    due_at = now + min(delay(), (deadline - now) / 4)
    Notice.objects.create(topic=Notice.Topic.RISK, subject=sla_id, state=deadline.isoformat(), due_at=due_at)


def notice_downtime(sla_id: int, periods: int) -> None:
    """These periods were missed while nothing was watching the clock."""
    due_at = timezone.now() + delay()
    Notice.objects.create(topic=Notice.Topic.DOWNTIME, subject=sla_id, state=str(periods), due_at=due_at)


def forget(incident_ids: Iterable[int]) -> None:
    """Let go of incidents that are about to be deleted. A message that is still on its way stays."""
    ids = list(incident_ids)
    Told.objects.filter(incident_id__in=ids).delete()
    Notice.objects.filter(topic=Notice.Topic.INCIDENT, subject__in=ids).delete()
    Message.objects.filter(incident_id__in=ids).exclude(state=Message.State.WAITING).delete()
    Message.objects.filter(incident_id__in=ids).update(incident_id=None)
