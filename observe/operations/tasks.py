"""All the work that is done by the clock. Beat asks for each piece at its interval, and a worker does it."""

from collections.abc import Callable
from typing import NamedTuple

from lineage.store.work import forget_finished
from observe.accounts import mail
from observe.accounts.access import clear_expired
from observe.alerts.compose import compose
from observe.alerts.pruning import prune_messages
from observe.alerts.reports import weekly
from observe.alerts.sender import send_waiting
from observe.checks.prevention.trials import trial_lanes
from observe.checks.schedule import checking_lanes
from observe.common.celery import QUEUES, app
from observe.common.tasks import one_at_a_time, run_lanes, stopping
from observe.incidents.verifying import verifying_lanes
from observe.operations.health import record_beat
from observe.pipeline.tasks import process, prune_history
from observe.quality.retirement import request_dropped
from observe.slas.forecasting.risk import forecast_due
from observe.slas.judging.due import judge_due
from observe.slas.judging.storage import prune_periods
from observe.warehouses.schedule import measuring_lanes, prune_queries


class Every(NamedTuple):
    seconds: int
    work: Callable[[], None]
    queue: str = "main"


SCHEDULE = {
    "sweep": Every(2, process),
    "heartbeat": Every(10, record_beat),
    "forget-finished": Every(10, forget_finished),
    "clear-expired": Every(900, clear_expired),
    "send-links": Every(2, mail.send_due),
    "judge-slas": Every(1, judge_due),
    "forecast-slas": Every(2, forecast_due),
    "retire-dropped": Every(900, request_dropped),
    "prune-history": Every(6 * 3600, prune_history),
    "prune-slas": Every(3600, prune_periods),
    "prune-alerts": Every(3600, prune_messages),
    "verify": Every(1, lambda: run_lanes(verifying_lanes()), "warehouse"),
    "check": Every(1, lambda: run_lanes(checking_lanes()), "warehouse"),
    "try-checks": Every(5, lambda: run_lanes(trial_lanes()), "warehouse"),
    "measure": Every(20, lambda: run_lanes(measuring_lanes()), "warehouse"),
    "prune-queries": Every(3600, prune_queries, "warehouse"),
    "write-reports": Every(60, weekly.send_due),
    "write-alerts": Every(1, compose),
    "send-alerts": Every(1, lambda: send_waiting(stopping)),
}
_guarded = {name: one_at_a_time(every.work) for name, every in SCHEDULE.items()}


@app.task
def run(name: str) -> None:
    _guarded[name]()


for name, (seconds, _, queue) in SCHEDULE.items():
    # Calls that pile up while no worker runs expire, since the next call does the same work.
    app.add_periodic_task(seconds, run.s(name), name=name, queue=QUEUES[queue], expires=max(seconds, 30))
