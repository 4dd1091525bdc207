"""Where a feature leaves word that something changed. The alerts package decides who hears of it."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from observe.outbox.models import Notice


def alert_delay() -> timedelta:
    return timedelta(seconds=settings.ALERT_DELAY)


def leave_notice(topic: Notice.Topic, subject: int, state: str, longest_delay: timedelta = timedelta.max) -> None:
    """Adds a notice that falls due after the alert delay. Call it in the transaction that makes the change."""
    due_at = timezone.now() + min(alert_delay(), longest_delay)
    Notice.objects.create(topic=topic, subject=subject, state=state, due_at=due_at)
