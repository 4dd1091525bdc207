from datetime import timedelta

from django.utils import timezone

from observe.alerts.compose import compose
from observe.alerts.models import Message
from observe.alerts.sender import send_waiting
from observe.common.celery import app
from observe.common.tasks import one_at_a_time, stopping


@app.task
@one_at_a_time
def write() -> None:
    compose()


@app.task
@one_at_a_time
def send() -> None:
    send_waiting(stopping)


@app.task
def prune() -> None:
    """Messages about an incident go when that does; this is for the rest."""
    old = Message.objects.filter(incident_id=None, created_at__lt=timezone.now() - timedelta(days=90))
    old.exclude(state=Message.State.WAITING).delete()
