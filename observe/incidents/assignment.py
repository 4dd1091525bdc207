"""Gives each group of failures its incident. Incidents merge when their causes prove to be one, and can part again."""

from collections import defaultdict

from observe.incidents.failures import unused_id
from observe.incidents.lifecycle import update, withdraw, worked_on
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.incidents.notices import notice


def assign_incidents(groups: list[list[Failure]], retracted: list[Failure], changed: set[int], live: set[int]) -> None:
    everyone = [failure for found in groups for failure in found] + retracted
    incidents = Incident.objects.in_bulk({failure.incident_id for failure in everyone} - {None})
    touched = {failure.incident_id for failure in everyone if failure.id in changed}
    alerting = {failure.incident_id for failure in everyone if failure.id in live}
    successors = _successors(groups, incidents)
    previous = [{failure.incident_id for failure in found} for found in groups]
    Failure.objects.filter(id__in=[failure.id for failure in retracted]).delete()

    for index, members in enumerate(groups):
        # Where several incidents turn out to be one, the one that people have worked on survives, or else the oldest.
        own = sorted(successors[index], key=lambda incident: (not worked_on(incident), incident.opened_at, incident.id))
        if len(own) == 1 and previous[index] == {own[0].id} and own[0].id not in touched:
            continue
        incident = own[0] if own else Incident(id=unused_id(Incident, members[0].id), key=members[0].key or 0)
        alerts = any(failure.id in live for failure in members) or bool(previous[index] & alerting - {None})
        incident.impact_live_at = min(
            (failure.live_at for failure in members if failure.live_at), default=incident.impact_live_at
        )
        update(incident, members)
        Failure.objects.filter(id__in=[failure.id for failure in members]).update(incident=incident)
        for other in own[1:]:
            _merge(other, incident, alerts)
        if alerts:
            notice(incident)

    for key in incidents.keys() - {incident.id for own in successors.values() for incident in own}:
        withdraw(incidents[key], key in alerting)


def _successors(groups: list[list[Failure]], incidents: dict[int, Incident]) -> dict[int, list[Incident]]:
    """Lists the incidents that each group inherits.

    An incident stays with the members that still have its origin, or else follows its first member.
    """
    claims = defaultdict(list)
    for index, members in enumerate(groups):
        for failure in members:
            if failure.incident_id:
                claims[failure.incident_id].append(
                    (failure.key != incidents[failure.incident_id].key, failure.started_at, index)
                )
    successors = defaultdict(list)
    for key, claimed in claims.items():
        successors[min(claimed)[2]].append(incidents[key])
    return successors


def _merge(loser: Incident, winner: Incident, alerts: bool) -> None:
    loser.entries.exclude(author="").update(incident=winner)
    loser.absorbed.update(merged_into=winner)
    for name in ("acknowledged_at", "acknowledged_by", "assignee_id", "muted_until", "stated_origin"):
        setattr(winner, name, getattr(winner, name) or getattr(loser, name))
    winner.dismissed += loser.dismissed
    winner.save()
    loser.impacts.all().delete()
    # Its row stays, so that a link to it in an email or a chat still leads somewhere.
    loser.state, loser.merged_into, loser.impact_stale = Incident.State.MERGED, winner, False
    loser.save()
    text = f"Merged with another incident that has the same cause: {loser.title}"
    winner.entries.create(at=max(loser.opened_at, winner.opened_at), kind=TimelineEntry.Kind.MERGED, text=text)
    if alerts:
        notice(loser)
