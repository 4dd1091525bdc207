"""Forecasts the delivery that each SLA awaits, and warns of a delivery that will probably be late."""

from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from lineage.events.labels.marks import opening
from lineage.store.work import Queue
from observe.common.durations import roughly
from observe.common.wording import stamp
from observe.incidents.backlog import caught_up
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import leave_notice
from observe.slas.dependencies import set_dependencies
from observe.slas.forecast import Forecast, PathStep
from observe.slas.forecasting import timings
from observe.slas.forecasting.estimate import Estimate, estimate, estimate_run, next_forecast_at
from observe.slas.forecasting.timings import FEWEST_CYCLES, MOST_CYCLES
from observe.slas.judging import history
from observe.slas.judging.blockers import dataset_ref
from observe.slas.judging.due import JUDGING
from observe.slas.judging.evaluation import evaluate, evaluation_start
from observe.slas.judging.judge import untroubled_state
from observe.slas.judging.rules import AwaitedDelivery
from observe.slas.judging.runs import JobGraph
from observe.slas.judging.upstream import delivering_jobs, load_job_graph
from observe.slas.models import Sla
from observe.tracing.history import job_refs

FORECASTS = Queue("forecast", Sla, "Forecasting the SLA", where="NOT paused AND forecast_at IS NOT NULL")
# A job whose events we have not processed yet would look as if it had not started.
TOLERATED_BACKLOG = timedelta(seconds=10)
TOO_LITTLE_HISTORY = f"Too little history for a forecast: it takes {FEWEST_CYCLES} past deliveries by the same job."


def due_forecasts() -> QuerySet[Sla]:
    return FORECASTS.due("forecast_at")


def forecast_due() -> None:
    due = due_forecasts()
    for id in list(due.values_list("id", flat=True)):
        now, sla = timezone.now(), due.filter(id=id).select_related("product").first()
        # Give way to the judging task while it has misses to record.
        overdue = JUDGING.rows().filter(due_at__lte=now, deadline__range=(now - timedelta(minutes=1), now))
        if overdue.exists() or not caught_up(now - TOLERATED_BACKLOG):
            return
        if sla:
            FORECASTS.run_one(id, partial(forecast_sla, sla, now))


def forecast_sla(sla: Sla, now: datetime) -> None:
    evaluation = evaluate(sla, evaluation_start(sla, sla.judged_until), sla.judged_until)
    if not (awaited := evaluation.awaited):
        Sla.objects.filter(id=sla.id, revision=sla.revision).update(forecast_at=None, outlook=None)
        return
    jobs = delivering_jobs(sla, [missing.target for missing in awaited.missing_writes])
    if sla.kind == Sla.Kind.DURATION:
        runs = JobGraph({}, history.recent_runs(jobs, now, 2 * MOST_CYCLES))
        running = awaited.missing_writes[0]
        found = estimate_run(runs, running.target, running.after, awaited.deadline, now)
    else:
        runs = load_job_graph(set(jobs.values()), now)
        known = (_estimate(sla, runs, job, awaited.deadline, now) for job in sorted(set(jobs.values())))
        found = max(filter(None, known), key=lambda each: (each.chance, each.at), default=None)
    forecast = _describe(sla, awaited, found, now)

    at_risk = forecast.at_risk and sla.warn_early and awaited.deadline == evaluation.deadline
    changes: dict[str, object] = {
        "outlook": msgspec.to_builtins(forecast),
        "forecast_at": next_forecast_at(found, awaited.deadline, now),
    }
    # After the deadline only a judgement may set the state, and the judgement may be waiting for a backlog.
    if sla.state != Sla.State.MISSED and now < awaited.deadline:
        changes["state"], changes["reason"] = (
            (Sla.State.AT_RISK, forecast.summary) if at_risk else untroubled_state(sla, evaluation)
        )
    with transaction.atomic():
        if Sla.objects.filter(id=sla.id, revision=sla.revision).update(**changes):
            set_dependencies(sla, set(runs.runs), upstream=True)
            if changes.get("state") == Sla.State.AT_RISK != sla.state and sla.warned_for != awaited.deadline:
                # The warning waits for the alert delay or a quarter of the time left, whichever is shorter.
                delay = (awaited.deadline - timezone.now()) / 4
                leave_notice(Notice.Topic.RISK, sla.id, awaited.deadline.isoformat(), longest_delay=delay)


def _estimate(sla: Sla, runs: JobGraph, job: int, deadline: datetime, now: datetime) -> Estimate | None:
    cycles = None
    if sla.kind == Sla.Kind.DEADLINE:
        first = sla.schedule.latest(deadline, MOST_CYCLES + 1)[0]
        slots = list(takewhile(lambda slot: slot.deadline <= deadline, sla.schedule.slots(first)))
        cycles = timings.by_deadlines(runs.completed(job), slots)
    if not cycles or len(cycles.past) < FEWEST_CYCLES:
        # A job that runs far more often than its deadline comes round is measured against its own cadence.
        cycles = timings.by_cadence(runs.completed(job))
        if cycles and sla.kind == Sla.Kind.DEADLINE and cycles.anchor < slots[-1].opens:
            cycles_ahead = (slots[-1].opens - cycles.anchor) // cycles.cadence + 1
            cycles = cycles._replace(anchor=cycles.anchor + cycles_ahead * cycles.cadence)
    return cycles and estimate(runs, timings.learn(runs, job, cycles), cycles, deadline, now)


def _describe(sla: Sla, awaited: AwaitedDelivery, found: Estimate | None, now: datetime) -> Forecast:
    deadline = awaited.deadline
    if rejected := next((missing for missing in awaited.missing_writes if missing.rejected), None):
        table = dataset_ref(sla, rejected.target)
        summary = f"`{table.name if table else sla.about}` was written, but its checks fail."
        # A write that failed its checks needs no warning if the next scheduled write should come in time.
        if not found or found.next_turn > deadline:
            return Forecast(deadline=deadline, summary=summary, at_risk=found is not None)
    if not found:
        return Forecast(deadline=deadline, summary=TOO_LITTLE_HISTORY)

    jobs = job_refs([step.job for step in found.path + found.stopped])
    path = [PathStep(jobs[step.job], step.progress, step.start, step.end, step.usual_seconds) for step in found.path]
    side = "after" if found.at > deadline else "before"
    when = f"{stamp(found.at)}, {roughly(found.at - deadline)} {side} the deadline"
    step = next(step for step in found.path if step.progress != "done")
    job, expected = opening(jobs[step.job]), f"Delivery is expected {when}."
    if found.stopped:
        ended = "failed" if found.stopped[0].progress == "failed" else "was skipped or cancelled"
        summary = f"{opening(jobs[found.stopped[0].job])} {ended}. If it runs again now, delivery is expected {when}."
    elif step.progress == "running":
        usual = roughly(timedelta(seconds=step.usual_seconds))
        summary = f"{job} has been running for {roughly(now - step.start)}, and usually takes {usual}. {expected}"
    else:
        summary = f"{job} has not started at its usual time. {expected}" if step.overdue else expected
    return Forecast(
        deadline=deadline,
        summary=summary,
        at_risk=found.at_risk,
        chance=found.chance,
        estimate=found.at,
        needs_rerun=bool(found.stopped),
        path=path,
    )
