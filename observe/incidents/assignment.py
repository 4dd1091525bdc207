"""Gives each group of failures its incident. Incidents that prove to have one cause merge, and can part again."""

from collections import Counter, defaultdict

from django.utils import timezone

from lineage.core.pairs import grouped_sets
from observe.incidents.failures import unused_id
from observe.incidents.heirs import inherit
from observe.incidents.lifecycle import notice, notice_quiet_ending, update, withdraw, worked_on
from observe.incidents.models import Failure, Incident, TimelineEntry

# People set these fields. The incident that survives a merge takes the other's value where it has none.
INHERITED = ("acknowledged_at", "acknowledged_by", "assignee_id", "muted_until", "stated_origin")


def assign_incidents(groups: list[list[Failure]], retracted: list[Failure], changed: set[int], live: set[int]) -> None:
    inherit(groups, retracted)
    everyone = [failure for found in groups for failure in found] + retracted
    incidents = Incident.objects.in_bulk({failure.incident_id for failure in everyone} - {None})
    touched = {failure.incident_id for failure in everyone if failure.id in changed}
    alerting = {failure.incident_id for failure in everyone if failure.id in live}
    # What a person has closed stays closed, and what they have reopened stays open, whichever incident it moves to.
    dismissed = {one.id for one in everyone if one.incident_id and one.id in incidents[one.incident_id].dismissed}
    successors = _successors(groups, incidents)
    previous = [{failure.incident_id for failure in found} for found in groups]
    # An incident also changes if it loses a failure that has not changed itself, as when a miss joins a failed job.
    split = {key for key, count in Counter(key for own in previous for key in own).items() if key and count > 1}
    touched |= split
    alerting |= {one.incident_id for found in groups if _any(found, live) for one in found} & split
    Failure.objects.filter(id__in=[failure.id for failure in retracted]).delete()

    for index, members in enumerate(groups):
        # Where incidents merge, an incident that people have worked on survives, or else the oldest.
        own = sorted(successors[index], key=lambda incident: (not worked_on(incident), incident.opened_at, incident.id))
        if not own:
            own = _part(members, incidents)
        if len(own) == 1 and previous[index] == {own[0].id} and own[0].id not in touched:
            continue
        incident = own[0] if own else Incident(id=unused_id(Incident, members[0].id), key=members[0].key or 0)
        alerts = _any(members, live) or bool(previous[index] & alerting - {None})
        incident.impact_live_at = min(
            (failure.live_at for failure in members if failure.live_at), default=incident.impact_live_at
        )
        was_open = any(one.state == Incident.State.OPEN for one in own)
        filed = {one.id for one in members if one.incident_id}
        incident.dismissed = sorted(set(incident.dismissed) - filed | filed & dismissed)
        update(incident, members)
        for other in own[1:]:
            moving = other.failures.filter(former_incident_id=None, id__in=[one.id for one in members])
            moving.update(former_incident_id=other.id)
        # An heir has its incident only in memory, so a failure that changed is always written.
        joining = [one.id for one in members if one.incident_id != incident.id or one.id in changed]
        Failure.objects.filter(id__in=joining).update(incident=incident)
        for other in own[1:]:
            _merge(other, incident, alerts)
        if alerts:
            notice(incident)
        elif was_open and incident.state == Incident.State.RESOLVED:
            notice_quiet_ending(incident)

    for key in incidents.keys() - {incident.id for own in successors.values() for incident in own}:
        withdraw(incidents[key], key in alerting)


def _any(members: list[Failure], ids: set[int]) -> bool:
    return any(failure.id in ids for failure in members)


def _successors(groups: list[list[Failure]], incidents: dict[int, Incident]) -> dict[int, list[Incident]]:
    """Lists the incidents that each group inherits.

    An incident stays with the failures that still have its origin, or else follows its first open failure. An incident
    that has absorbed another stays with the first failure that was always its own. An incident follows its open
    failures, though, where those or the ended ones are only misses. Its recipients would otherwise hear that it ended.
    """
    claims = defaultdict(list)
    merged = {failure.incident_id for members in groups for failure in members if failure.former_incident_id}
    going_on = grouped_sets((one.incident_id, one.kind) for members in groups for one in members if not one.ended_at)
    for index, members in enumerate(groups):
        can_part = len({failure.incident_id for failure in members} - {None}) == 1
        for failure in members:
            if key := failure.incident_id:
                has_ended, was_absorbed = failure.ended_at is not None, failure.former_incident_id is not None
                # A miss that `_part` will return to its former incident takes its recipients along in that way.
                gives_way = going_on[key] == {Failure.Kind.SLA} and (has_ended or (was_absorbed and can_part))
                gives_way |= has_ended and failure.kind == Failure.Kind.SLA and bool(going_on[key])
                is_stranger = was_absorbed if key in merged else failure.key != incidents[key].key
                claims[key].append((gives_way, is_stranger, is_stranger and has_ended, failure.started_at, index))
    successors = defaultdict(list)
    for key, claimed in claims.items():
        successors[min(claimed)[-1]].append(incidents[key])
    return successors


def _merge(loser: Incident, winner: Incident, alerts: bool) -> None:
    by_people = loser.entries.exclude(author="")
    by_people.filter(moved_from=None).update(moved_from=loser.id)
    by_people.update(incident=winner)
    loser.absorbed.update(merged_into=winner)
    for name in INHERITED:
        if not getattr(winner, name) and (value := getattr(loser, name)):
            setattr(winner, name, value)
            winner.inherited[name] = loser.inherited.get(name, loser.id)
    winner.save()
    loser.impacts.all().delete()
    # The merged incident keeps its row, so that links in old alerts still work and the merge can be undone.
    loser.state, loser.merged_into, loser.impact_stale = Incident.State.MERGED, winner, False
    loser.save()
    text = f"Merged with another incident that has the same cause: {loser.title}"
    winner.entries.create(at=timezone.now(), kind=TimelineEntry.Kind.MERGED, text=text)
    if alerts:
        notice(loser)


def _part(members: list[Failure], incidents: dict[int, Incident]) -> list[Incident]:
    """Brings back the incidents that these failures had before a merge, with what people had entered on them."""
    former = Incident.objects.filter(id__in={failure.former_incident_id for failure in members} - {None})
    parted = [one for one in former.order_by("opened_at", "id") if one.merged_into_id in incidents]
    for incident in parted:
        host = incidents[incident.merged_into_id or 0]
        for name in [name for name, source in host.inherited.items() if source == incident.id]:
            del host.inherited[name]
            if getattr(host, name) == getattr(incident, name):  # Otherwise somebody has changed it since.
                setattr(host, name, getattr(Incident(), name))
        host.save()
        host.entries.filter(moved_from=incident.id).update(incident=incident, moved_from=None)
        Failure.objects.filter(former_incident_id=incident.id, incident=host).update(former_incident_id=None)
        incident.state, incident.merged_into = Incident.State.OPEN, None
        incident.dismissed = [failure.id for failure in members if failure.id in host.dismissed]
        incident.resolved_at = host.resolved_at
        for one in (host, incident):
            text = "Parted from the incident that it had been merged with, which has another cause after all."
            one.entries.create(at=timezone.now(), kind=TimelineEntry.Kind.MERGED, text=text)
    return parted
