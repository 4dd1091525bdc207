"""All the work that is done by the clock. Beat asks for each piece when it is due, and a worker does it."""

from collections.abc import Callable
from typing import NamedTuple

from lineage.store.polling import Condition
from lineage.store.work import finished, forget_finished
from observe.accounts import mail
from observe.accounts.access import clear_expired
from observe.alerts.compose import compose, due_notices
from observe.alerts.pruning import prune_messages
from observe.alerts.reports import weekly
from observe.alerts.sender import due_messages, send_waiting
from observe.checks.prevention.trials import due_trials, trial_lanes
from observe.checks.schedule import checking_lanes, due_checks
from observe.common.celery import QUEUES, app
from observe.common.tasks import one_at_a_time, run_lanes, stopping
from observe.incidents.verifying import due_verifications, verifying_lanes
from observe.operations.health import record_beat
from observe.pipeline.tasks import due_steps, process, prune_history
from observe.quality.retirement import request_dropped
from observe.slas.forecasting.risk import due_forecasts, forecast_due
from observe.slas.judging.due import due_judgements, judge_due
from observe.slas.judging.storage import prune_periods
from observe.warehouses.schedule import measuring_connections, measuring_lanes, prune_queries


class Every(NamedTuple):
    seconds: int
    work: Callable[[], None]
    due: Condition | None = None  # Without a condition, the work is started at every interval.
    queue: str = "main"


SCHEDULE = {
    "sweep": Every(2, process, due_steps),
    "heartbeat": Every(15, record_beat),
    "forget-finished": Every(10, forget_finished, finished),
    "clear-expired": Every(900, clear_expired),
    "send-links": Every(2, mail.send_due, mail.due_links),
    "judge-slas": Every(1, judge_due, due_judgements),
    "forecast-slas": Every(2, forecast_due, due_forecasts),
    "retire-dropped": Every(900, request_dropped),
    "prune-history": Every(6 * 3600, prune_history),
    "prune-slas": Every(3600, prune_periods),
    "prune-alerts": Every(3600, prune_messages),
    "verify": Every(1, lambda: run_lanes(verifying_lanes()), due_verifications, "warehouse"),
    "check": Every(1, lambda: run_lanes(checking_lanes()), due_checks, "warehouse"),
    "try-checks": Every(5, lambda: run_lanes(trial_lanes()), due_trials, "warehouse"),
    "measure": Every(20, lambda: run_lanes(measuring_lanes()), measuring_connections, "warehouse"),
    "prune-queries": Every(3600, prune_queries, queue="warehouse"),
    "write-reports": Every(60, weekly.send_due, weekly.due_reports),
    "write-alerts": Every(1, compose, due_notices),
    "send-alerts": Every(1, lambda: send_waiting(stopping), due_messages),
}
_guarded = {name: one_at_a_time(every.work) for name, every in SCHEDULE.items()}


@app.task
def run(name: str) -> None:
    _guarded[name]()


for name, every in SCHEDULE.items():
    # Calls that pile up while no worker runs expire, since the next call does the same work.
    app.add_periodic_task(
        every.seconds, run.s(name), name=name, queue=QUEUES[every.queue], expires=max(every.seconds, 30)
    )
