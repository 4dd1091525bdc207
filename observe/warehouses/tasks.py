"""The periodic tasks that measure tables, and prune the log of queries."""

from lineage.store.bulk import exists
from observe.common.celery import app
from observe.common.tasks import one_at_a_time, stopping
from observe.warehouses.models import Connection
from observe.warehouses.schedule import measure_due, prune_queries


@app.task
@one_at_a_time
def measure() -> None:
    while exists(Connection) and not stopping.is_set() and measure_due(stopping.is_set):
        pass


@app.task
def prune() -> None:
    prune_queries()
