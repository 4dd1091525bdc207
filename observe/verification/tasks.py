"""The periodic task that verifies failures."""

from observe.common.celery import app
from observe.common.tasks import one_at_a_time, stopping
from observe.verification.queue import verify_due


@app.task
@one_at_a_time
def verify() -> None:
    while not stopping.is_set() and verify_due(stopping.is_set):
        pass
