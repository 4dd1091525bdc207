"""Looking incidents up."""

from collections.abc import Collection

from observe.incidents.models import Failure, Incident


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
