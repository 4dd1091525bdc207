"""Looking incidents up."""

from collections.abc import Collection

from observe.incidents.models import Failure, Incident
from observe.tracing.answer import Trace


def find(key: int) -> Incident | None:
    """Also by the id of one that was merged into it."""
    incident = Incident.objects.filter(id=key).select_related("merged_into").first()
    return incident and (incident.merged_into or incident)


def open_incidents_of(check_ids: Collection[int]) -> dict[int, Incident]:
    failures = Failure.objects.filter(subject__in=check_ids, ended_at=None, incident__isnull=False)
    return {
        failure.subject: failure.incident
        for failure in failures.select_related("incident").order_by("started_at")
        if failure.incident
    }


def with_stated_origin(check_id: int, trace: Trace) -> Trace:
    """Puts first the origin that a person named for the incident of the traced failure, if there is one."""
    failure = (
        trace.at and Failure.objects.filter(subject=check_id, started_at__lte=trace.at).order_by("started_at").last()
    )
    if not (failure and failure.incident and failure.incident.stated_origin):
        return trace
    stated = failure.incident.origin
    return Trace(trace.at, [stated, *(other for other in trace.candidates if other.dataset != stated.dataset)])
