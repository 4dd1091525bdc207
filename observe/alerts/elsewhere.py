"""Finds what is still failing when an incident ends."""

from collections.abc import Collection, Mapping

from lineage.core.pairs import grouped, grouped_sets
from observe.alerts.routing import AlertScope
from observe.incidents.models import Failure, Incident
from observe.scope.environments.queries import with_environment


def failing_elsewhere(incidents: Collection[Incident], scopes: Mapping[int, AlertScope]) -> dict[int, list[Failure]]:
    """Lists, for each incident that has ended, the failures of other incidents that its recipients must know of.

    Those are its own checks, jobs and SLAs if they fail again, and what began to fail during it on a table that it
    reached. Such a failure may have been part of it, until better evidence gave it another cause.
    """
    if not (ended := {one.id: one for one in incidents if one.state == Incident.State.RESOLVED}):
        return {}
    others = Incident.objects.filter(state=Incident.State.OPEN)
    going_on = Failure.objects.filter(ended_at=None, retracted=False, incident__in=others)
    own = Failure.objects.filter(incident__in=ended, retracted=False, subject__in=going_on.values("subject"))
    pairs = own.values_list("incident_id", "subject", "partition").distinct()
    subjects = grouped_sets((id, (subject, partition)) for id, subject, partition in pairs)
    failures = list(going_on.select_related("dataset").defer("answer"))
    by_subject = grouped(((one.subject, one.partition), one) for one in failures)
    by_table = grouped((one.dataset_id, one) for one in failures if not one.is_advisory)
    environments = dict(with_environment(others).values_list("id", "environment"))  # type: ignore[misc]

    found = {}
    for id, incident in ended.items():
        again = {one for subject in subjects[id] for one in by_subject[subject]}
        beside = {
            one
            for table in scopes[id].dataset_ids
            for one in by_table.get(table, ())
            if one.started_at >= incident.opened_at and environments.get(one.incident_id) == scopes[id].environment
        }
        found[id] = sorted(again | beside, key=lambda one: (one not in again, one.started_at, one.name, one.id))
    return found
