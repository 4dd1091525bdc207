"""Applies an SLA's rule to its facts."""

from datetime import datetime, timedelta

from observe.slas.judging import history, rules
from observe.slas.judging.rules import Outcome
from observe.slas.models import Sla


def assess(sla: Sla, start: datetime, until: datetime) -> Outcome:
    limit, window = sla.limit or timedelta(), sla.window or timedelta()
    match sla.kind:
        case Sla.Kind.DEADLINE:
            opens = next(sla.schedule.slots(start)).opens
            return rules.deadline(sla.schedule, history.versions_since(sla, opens), start, until)
        case Sla.Kind.FRESHNESS:
            return rules.freshness(limit, history.versions_since(sla, start - limit), sla.since, start, until)
        case Sla.Kind.DURATION:
            return rules.duration(limit, history.runs_since(history.jobs(sla), start - limit), sla.since, start, until)
    return rules.quality(sla.target or 0, window, history.results_since(sla, start - window), start, until)


def reach(sla: Sla, moment: datetime) -> datetime:
    """How far back an event at this moment can change a verdict."""
    if sla.kind == Sla.Kind.DURATION:
        return moment - (sla.limit or timedelta())
    if sla.kind == Sla.Kind.QUALITY or not sla.require_checks:
        return moment
    # A check's result changes what the write before it was worth.
    found = history.writes_since(sla, history.targets(sla), moment).values()
    return min(max((write.at for write in writes if write.at <= moment), default=moment) for writes in found)


def beginning(sla: Sla, moment: datetime) -> datetime:
    """Where a judgement must begin to cover this moment."""
    return max(sla.since, sla.schedule.latest(moment)[0] if sla.kind == Sla.Kind.DEADLINE else moment)
