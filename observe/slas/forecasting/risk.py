"""Forecasts the delivery that each SLA awaits, and warns where it will probably be late."""

import logging
from datetime import datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import msgspec
from django.db import OperationalError, transaction
from django.utils import timezone

from observe.common.durations import roughly
from observe.common.wording import stamp
from observe.incidents.backlog import caught_up
from observe.slas.dependencies import follow
from observe.slas.forecast import Forecast, Leg
from observe.slas.forecasting import timings
from observe.slas.forecasting.estimate import Estimate, estimate, estimate_run, next_look
from observe.slas.forecasting.timings import FEWEST_CYCLES, MOST_CYCLES
from observe.slas.judging import history
from observe.slas.judging.blockers import dataset_ref
from observe.slas.judging.evaluation import assess, beginning
from observe.slas.judging.judge import calm
from observe.slas.judging.rules import Wait
from observe.slas.judging.runs import Pipeline
from observe.slas.judging.upstream import delivering_jobs, job_names, pipeline_of
from observe.slas.models import Sla
from observe.slas.notices import notice_risk
from observe.tracing.answer import Ref

logger = logging.getLogger(__name__)

# A job whose events we have not processed yet would look as if it had not started.
TOLERATED_BACKLOG = timedelta(seconds=10)
TOO_LITTLE = f"Too little history for a forecast: it takes {FEWEST_CYCLES} past deliveries by the same job."


def forecast_due() -> None:
    due = Sla.objects.filter(paused=False, forecast_at__lte=timezone.now()).order_by("forecast_at")
    for id in list(due.values_list("id", flat=True)):
        now, sla = timezone.now(), due.filter(id=id).select_related("product").first()
        # Misses that wait to be recorded come first.
        overdue = Sla.objects.filter(due_at__lte=now, deadline__range=(now - timedelta(minutes=1), now))
        if overdue.exists() or not caught_up(now - TOLERATED_BACKLOG):
            return
        try:
            if sla:
                look_ahead(sla, now)
        except OperationalError:
            raise
        except Exception:
            logger.exception("The SLA %s could not be forecast", sla)
            Sla.objects.filter(id=id).update(forecast_at=now + timedelta(minutes=5))


def look_ahead(sla: Sla, now: datetime) -> None:
    outcome = assess(sla, beginning(sla, sla.judged_until), sla.judged_until)
    if not (wait := outcome.wait):
        Sla.objects.filter(id=sla.id, revision=sla.revision).update(forecast_at=None, outlook=None)
        return
    jobs = delivering_jobs(sla, [lack.target for lack in wait.lacks])
    if sla.kind == Sla.Kind.DURATION:
        runs = Pipeline({}, history.recent_runs(jobs, now, 2 * MOST_CYCLES))
        found = estimate_run(runs, wait.lacks[0].target, wait.lacks[0].after, wait.deadline, now)
    else:
        runs = pipeline_of(set(jobs.values()), now)
        known = (_estimate(sla, runs, job, wait.deadline, now) for job in sorted(set(jobs.values())))
        found = max(filter(None, known), key=lambda each: (each.chance, each.at), default=None)
    forecast = _describe(sla, wait, found, now)

    at_risk = forecast.at_risk and sla.warn_early and wait.deadline == outcome.deadline
    changes: dict[str, object] = {
        "outlook": msgspec.to_builtins(forecast),
        "forecast_at": next_look(found, wait.deadline, now),
    }
    # Once the deadline has passed it is for the next judgement to say, and that may be waiting for a backlog.
    if sla.state != Sla.State.MISSED and now < wait.deadline:
        changes["state"], changes["reason"] = (Sla.State.AT_RISK, forecast.summary) if at_risk else calm(sla, outcome)
    with transaction.atomic():
        if Sla.objects.filter(id=sla.id, revision=sla.revision).update(**changes):
            follow(sla, set(runs.runs), upstream=True)
            if changes.get("state") == Sla.State.AT_RISK != sla.state and sla.warned_for != wait.deadline:
                notice_risk(sla.id, wait.deadline)


def _estimate(sla: Sla, runs: Pipeline, job: int, deadline: datetime, now: datetime) -> Estimate | None:
    rhythm = None
    if sla.kind == Sla.Kind.DEADLINE:
        first = sla.schedule.latest(deadline, MOST_CYCLES + 1)[0]
        slots = list(takewhile(lambda slot: slot.deadline <= deadline, sla.schedule.slots(first)))
        rhythm = timings.by_deadlines(runs.completed(job), slots)
    if not rhythm or len(rhythm.cycles) < FEWEST_CYCLES:
        # A job that runs far more often than its deadline comes round has a rhythm of its own.
        rhythm = timings.by_cadence(runs.completed(job))
        if rhythm and sla.kind == Sla.Kind.DEADLINE and rhythm.anchor < slots[-1].opens:
            cycles_ahead = (slots[-1].opens - rhythm.anchor) // rhythm.cadence + 1
            rhythm = rhythm._replace(anchor=rhythm.anchor + cycles_ahead * rhythm.cadence)
    return rhythm and estimate(runs, timings.learn(runs, job, rhythm), rhythm, deadline, now)


def _describe(sla: Sla, wait: Wait, found: Estimate | None, now: datetime) -> Forecast:
    zone, deadline = ZoneInfo(sla.zone), wait.deadline
    if rejected := next((lack for lack in wait.lacks if lack.rejected), None):
        table = dataset_ref(sla, rejected.target)
        summary = f"`{table.name if table else sla.about}` was written, but its checks fail."
        # A failed write that the next scheduled one should replace in time is no cause for a warning.
        if not found or found.next_turn > deadline:
            return Forecast(deadline=deadline, summary=summary, at_risk=found is not None)
    if not found:
        return Forecast(deadline=deadline, summary=TOO_LITTLE)

    names = job_names([step.job for step in found.path] + found.failed)
    path = [
        Leg(Ref(str(step.job), *names[step.job]), step.progress, step.start, step.end, step.usual_seconds)
        for step in found.path
    ]
    side = "after" if found.at > deadline else "before"
    when = f"{stamp(found.at, zone)}, {roughly(found.at - deadline)} {side} the deadline"
    step = next(step for step in found.path if step.progress != "done")
    job, expected = f"`{names[step.job][1]}`", f"Delivery is expected {when}."
    if found.failed:
        summary = f"`{names[found.failed[0]][1]}` failed. If it runs again now, delivery is expected {when}."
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
        needs_rerun=bool(found.failed),
        path=path,
    )
