"""The one answer to "where did this check's failure begin?", for pages, the API and the command line."""

from datetime import datetime

from observe.incidents.models import Failure
from observe.quality.models import Check
from observe.tracing.answer import Trace
from observe.tracing.trace import trace_check


def check_trace(check: Check, at: datetime | None = None) -> Trace:
    """Traces the check's latest failure, or its latest up to a time. An origin that a person named comes first."""
    trace = trace_check(check, at)
    failure = trace.at and failure_at(check.id, trace.at)
    if not (failure and failure.incident and failure.incident.stated_origin):
        return trace
    stated = failure.incident.origin
    return Trace(trace.at, [stated, *(other for other in trace.candidates if other.dataset != stated.dataset)])


def failure_at(check_id: int, at: datetime) -> Failure | None:
    """Finds the stretch of failures that the check's failed result of this time belongs to."""
    stretches = Failure.objects.filter(subject=check_id, retracted=False, started_at__lte=at, last_at__gte=at)
    return stretches.select_related("incident").order_by("started_at", "id").last()
