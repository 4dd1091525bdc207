from django.utils import timezone

from observe.celery import app
from observe.operations.models import Pulse


@app.task
def pulse() -> None:
    Pulse.objects.bulk_create(
        [Pulse(id=1, at=timezone.now())], update_conflicts=True, unique_fields=["id"], update_fields=["at"]
    )
