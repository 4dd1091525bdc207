"""Leaves word in the outbox that an SLA is at risk, or was missed while the server was down."""

from datetime import datetime

from django.utils import timezone

from observe.outbox.models import Notice
from observe.outbox.notices import delay


def notice_risk(sla_id: int, deadline: datetime) -> None:
    """A warning waits like other news, but never for most of the time that is left."""
    now = timezone.now()
    due_at = now + min(delay(), (deadline - now) / 4)
    Notice.objects.create(topic=Notice.Topic.RISK, subject=sla_id, state=deadline.isoformat(), due_at=due_at)


def notice_downtime(sla_id: int, periods: int) -> None:
    """These periods were missed while nothing was watching the clock."""
    due_at = timezone.now() + delay()
    Notice.objects.create(topic=Notice.Topic.DOWNTIME, subject=sla_id, state=str(periods), due_at=due_at)
