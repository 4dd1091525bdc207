"""The periodic task that writes the weekly reports."""

from observe.common.celery import app
from observe.common.tasks import one_at_a_time
from observe.reports.weekly import send_due


@app.task
@one_at_a_time
def write() -> None:
    send_due()
