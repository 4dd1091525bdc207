from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from observe.celery import app
from observe.retention.prune import prune
from observe.tasks import alone, stopping


@app.task
@alone
def prune_history() -> None:
    if settings.RETENTION_DAYS:
        prune(timezone.now() - timedelta(days=min(settings.RETENTION_DAYS, 36_500)), stopping.is_set)
