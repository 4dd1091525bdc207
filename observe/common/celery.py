"""Celery only wakes the work. The database is the queue, so a lost message costs delay and nothing else."""

from typing import Any

from celery import Celery, signals
from django.conf import settings
from kombu import Queue

QUEUES = {"main": "observe", "warehouse": "observe-warehouse"}


app = Celery("observe", include=["observe.operations.tasks"])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost",
    broker_transport_options=(
        {"socket_connect_timeout": 2, "socket_timeout": 10} if settings.REDIS_URL else {"polling_interval": 0.1}
    ),
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_default_queue=QUEUES["main"],
    task_queues=[Queue(name, routing_key=name) for name in QUEUES.values()],
    task_ignore_result=True,
    task_publish_retry=False,
    worker_pool="threads",
    worker_concurrency=10,
    worker_prefetch_multiplier=0,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # It changes nothing, but Celery warns if unset.
    worker_enable_remote_control=False,
    beat_scheduler="observe.operations.beat:Scheduler",
)
# Otherwise threads other than this one would connect to Celery's default broker.
app.set_default()


@signals.setup_logging.connect
def keep_django_logging(**_: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""
