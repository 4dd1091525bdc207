"""The periodic tasks that judge, forecast and prune SLAs."""

from datetime import timedelta

from django.utils import timezone

from observe.common.celery import app
from observe.common.tasks import one_at_a_time
from observe.slas.forecasting.risk import forecast_due
from observe.slas.judging.due import judge_due
from observe.slas.models import Miss, Period

KEPT = timedelta(days=400)


@app.task
@one_at_a_time
def judge() -> None:
    judge_due()


@app.task
@one_at_a_time
def forecast() -> None:
    forecast_due()


@app.task
def prune() -> None:
    Period.objects.filter(at__lt=timezone.now() - KEPT).delete()
    Miss.objects.filter(ended_at__lt=timezone.now() - KEPT).delete()
