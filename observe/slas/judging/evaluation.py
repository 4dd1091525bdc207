"""Reads an SLA's history and applies the rule for its kind. Nothing here writes."""

from datetime import datetime, timedelta

from observe.slas.judging import history, rules
from observe.slas.judging.rules import Evaluation
from observe.slas.judging.versions import Span
from observe.slas.models import Sla


def evaluate(sla: Sla, start: datetime, until: datetime) -> Evaluation:
    limit, window = sla.limit or timedelta(), sla.window or timedelta()
    since = sla.carried_from or sla.since
    match sla.kind:
        case Sla.Kind.DEADLINE:
            first = sla.schedule.latest(start)[0] if _is_owed(sla, start) else start
            return _deadlines(sla, first, start, until)
        case Sla.Kind.FRESHNESS:
            return rules.freshness(limit, history.versions_since(sla, start - limit), since, start, until)
        case Sla.Kind.DURATION:
            runs = history.runs_since(history.jobs(sla), start - limit)
            return rules.duration(limit, runs, since, start, until, sla.since, history.pauses(sla))
    results = rules.outside_pauses(history.results_since(sla, start - window), history.pauses(sla))
    return rules.quality(sla.target or 0, window, results, start, until)


def _deadlines(sla: Sla, first: datetime, start: datetime, until: datetime) -> Evaluation:
    opens = next(sla.schedule.slots(first)).opens
    return rules.deadline(sla.schedule, history.versions_since(sla, opens), first, start, until)


def _is_owed(sla: Sla, start: datetime) -> bool:
    """Tells whether the last deadline still counts. One in a pause counts only if a miss lasted through the pause."""
    if not sla.carried_from:
        return False
    last = sla.schedule.latest(start)[0]
    if not (pause := next((each for each in history.pauses(sla) if each.holds(last)), None)):
        return True
    paused = _deadlines(sla, sla.schedule.latest(pause.start)[0], pause.start, last)
    return [breach.span for breach in paused.breaches] == [Span(pause.start)]


def earliest_affected(sla: Sla, moment: datetime) -> datetime:
    """Returns the earliest time whose verdict an event at this moment can change."""
    if sla.kind == Sla.Kind.DURATION:
        return moment - (sla.limit or timedelta())
    if sla.kind == Sla.Kind.QUALITY or not sla.require_checks:
        return moment
    # A check's result decides whether the write before it counts, so go back to that write.
    found = history.writes_since(sla, history.targets(sla), moment).values()
    return min(max((write.at for write in writes if write.at <= moment), default=moment) for writes in found)


def evaluation_start(sla: Sla, moment: datetime) -> datetime:
    """Returns the time from which an evaluation must start in order to cover this moment."""
    return max(sla.since, sla.schedule.latest(moment)[0] if sla.kind == Sla.Kind.DEADLINE else moment)
