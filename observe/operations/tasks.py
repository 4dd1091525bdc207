from django.utils import timezone

from observe.common.celery import app
from observe.operations.models import Heartbeat


@app.task
def heartbeat() -> None:
    Heartbeat.objects.bulk_create(
        [Heartbeat(id=1, at=timezone.now())], update_conflicts=True, unique_fields=["id"], update_fields=["at"]
    )
