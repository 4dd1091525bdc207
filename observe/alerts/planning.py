"""Decides which alert each recipient is owed. It only reads, and `compose` stores the plan."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, partial

from django.utils import timezone

from lineage.events.values import EARLIEST
from observe.alerts import writing
from observe.alerts.audience import Audience, Recipients, escalation_key
from observe.alerts.channels import CHANNELS
from observe.alerts.content import AlertContent
from observe.alerts.elsewhere import failing_elsewhere
from observe.alerts.holds import Hold, incident_holds, missed_in_maintenance, sla_holds
from observe.alerts.messages import Part, incident_of
from observe.alerts.models import Destination, Message, RecipientState, WithheldAlert
from observe.alerts.recipient_states import Heard, heard_of
from observe.alerts.routing import AlertScope
from observe.alerts.scopes import incident_scopes, sla_scopes
from observe.alerts.summary import summary_notice
from observe.common.durations import roughly
from observe.incidents.models import Failure, Incident
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import HELD
from observe.quality.terms import severity_rank
from observe.slas.models import Sla

logger = logging.getLogger(__name__)

Topic, Kind = Notice.Topic, Message.Kind


@dataclass
class PendingAlert:
    """One alert for one recipient. Its details are gathered only if it is not sent in a digest."""

    headline: AlertContent
    subscriptions: list[str]
    write: Callable[[], AlertContent] | None = None
    recipient_state: RecipientState | None = None

    def content(self) -> AlertContent:
        try:
            return replace(self.write(), preface=self.headline.preface) if self.write else self.headline
        except Exception:
            # An alert with no details is better than none, and must not hold up the others.
            logger.exception("Cannot gather the details for %s", self.headline.url)
            return self.headline

    def part(self, in_digest: bool) -> Part:
        return Part(self.subscriptions, incident_of(self.headline), self.headline if in_digest else None)


@dataclass
class AlertPlan:
    """Everything that one round of `compose` will store."""

    audience: Audience
    alerts: dict[Destination, list[PendingAlert]] = field(default_factory=lambda: defaultdict(list))
    recipient_states: list[RecipientState] = field(default_factory=list)
    later: list[Notice] = field(default_factory=list)  # New notices, for a later round.
    warned: list[Sla] = field(default_factory=list)
    withheld: list[WithheldAlert] = field(default_factory=list)


def plan_incidents(plan: AlertPlan, changed: set[int], silent: set[int]) -> None:
    """An import or a rebuild ended the incidents in `silent`. They mail nobody, and only their pagers are told."""
    ids = changed | silent
    incidents = Incident.objects.select_related("assignee").in_bulk(ids)
    for merged in [incident for incident in incidents.values() if incident.state == Incident.State.MERGED]:
        del incidents[merged.id]
        if (target := merged.merged_into) and target.id not in ids:
            topic = Topic.ENDED_SILENTLY if merged.id in silent else Topic.INCIDENT
            plan.later.append(Notice(topic=topic, subject=target.id, state=target.state, due_at=timezone.now()))
    scopes, heard = incident_scopes(incidents.values()), heard_of(incidents, plan.audience)
    holds = incident_holds(incidents.values(), timezone.now())
    elsewhere = failing_elsewhere(incidents.values(), scopes)
    for incident in incidents.values():
        if incident.state == Incident.State.RESOLVED:
            about = incident, Kind.RESOLVED, scopes[incident.id], elsewhere.get(incident.id, ())
            ending = PendingAlert(writing.headline(*about), [], cache(partial(writing.incident_content, *about)))
            _plan_resolved(plan, incident, ending, heard[incident.id], incident.id in silent)
        elif incident.id not in changed:
            continue  # The incident has reopened, so what its recipients last heard is still true.
        elif incident.muted and incident.muted_until:
            # Look again when the mute runs out.
            plan.later.append(Notice(topic=Topic.INCIDENT, subject=incident.id, due_at=incident.muted_until))
        elif hold := holds.get(incident.id):
            plan.later.append(held_notice(incident.id, hold))
        else:
            _plan_open(plan, incident, scopes[incident.id], heard[incident.id])


def held_notice(incident_id: int, hold: Hold) -> Notice:
    return Notice(topic=Topic.INCIDENT, subject=incident_id, state=HELD, due_at=hold.until)


def _plan_resolved(plan: AlertPlan, incident: Incident, ending: PendingAlert, heard: Heard, is_silent: bool) -> None:
    heard.follow(incident.id, plan.audience.owners)  # A new owner may not have had an alert yet.
    pages = _open_pages(heard)  # Every page must be closed, even if its incident is muted or was merged.
    for last in [*heard.states.values(), *heard.merged]:
        if last.open:
            last.open = False
            plan.recipient_states.append(last)
            is_owed = last.incident_id == incident.id and not (incident.muted or is_silent)
            is_owed = any(last is each for each in pages) if is_pager(last.destination) else is_owed
            if is_owed and plan.audience.still_hears(last.destination, last.subscriptions, incident.id):
                alert = replace(ending, subscriptions=last.subscriptions, recipient_state=last)
                plan.alerts[last.destination].append(alert)


def is_pager(destination: Destination) -> bool:
    return CHANNELS[destination.channel].pages


def _open_pages(heard: Heard) -> list[RecipientState]:
    """Lists one state for each open page. Each of the incidents that were merged can have had its own page."""
    states = (state for state in [*heard.merged, *heard.states.values()] if state.open and is_pager(state.destination))
    return list({(state.destination, state.thread): state for state in states}.values())


def plan_acknowledged(plan: AlertPlan, ids: set[int]) -> None:
    if not ids:
        return
    incidents = Incident.objects.filter(state=Incident.State.OPEN, acknowledged_at__isnull=False).in_bulk(ids)
    for id, heard in heard_of(incidents, plan.audience).items():
        content = writing.acknowledgement(incidents[id])
        for last in _open_pages(heard):
            plan.alerts[last.destination].append(PendingAlert(content, last.subscriptions, None, last))


def _escalate(
    plan: AlertPlan, incident: Incident, recipients: Recipients, heard: Heard
) -> dict[Destination, timedelta]:
    """Adds the escalations that are due to `recipients`. Returns those added, each with how long its route has waited.

    The wait counts from the route's first alert since the incident opened, or from now if that is only being sent.
    An alert from before an upgrade has no time, and counts as old.
    """
    if incident.acknowledged_at:
        return {}
    now, matched, added = timezone.now(), set().union(*recipients.values()), {}
    for key, route in plan.audience.routes.items():
        told = [one.opened_at or EARLIEST for one in heard.states.values() if one.open and key in one.subscriptions]
        if not route.escalate_after or not (told or key in matched):
            continue
        if (due_at := min(told, default=now) + route.escalate_after) > now:
            plan.later.append(Notice(topic=Topic.ESCALATION, subject=incident.id, due_at=due_at))
            continue
        for destination in route.escalations.all():
            if destination not in recipients:
                added[destination] = route.escalate_after if EARLIEST in told else now - min(told)
            recipients.setdefault(destination, set()).add(escalation_key(route))
    return added


def _plan_open(plan: AlertPlan, incident: Incident, scope: AlertScope, heard: Heard) -> None:
    write = cache(lambda kind: writing.incident_content(incident, kind, scope))
    if plan.audience.waits_for_summary(scope):
        plan.later.append(summary_notice(incident, timezone.now()))
    recipients = plan.audience.of(scope)
    if scope.in_production:
        for recipient, state in heard.states.items():
            if state.open and plan.audience.still_hears(recipient, state.subscriptions, incident.id):
                recipients.setdefault(recipient, set())
    else:
        plan.withheld.append(WithheldAlert(incident_id=incident.id))
    waited = _escalate(plan, incident, recipients, heard)
    for recipient, subscriptions in recipients.items():
        last = heard.states.get(recipient) or RecipientState(incident=incident, destination=recipient, open=False)
        kind, before = _kind_owed(last, scope), last.subscriptions if last.open else []
        last.subscriptions = sorted(subscriptions.union(before))
        if kind or (last.pk and last.subscriptions != before):
            plan.recipient_states.append(last)
        if kind:
            if kind == Kind.OPENED or scope.at_least(last.severity):
                last.severity = scope.severity
            last.sla_missed = Failure.Kind.SLA in scope.kinds or (kind == Kind.WORSE and last.sla_missed)
            last.open, last.opened_at = True, timezone.now() if kind == Kind.OPENED else last.opened_at
            headline = writing.headline(incident, kind, scope)
            if kind == Kind.OPENED and recipient in waited:
                headline = replace(headline, preface=f"Not acknowledged for {roughly(waited[recipient])}")
            plan.alerts[recipient].append(PendingAlert(headline, last.subscriptions, partial(write, kind), last))
            if kind == Kind.OPENED and incident.acknowledged_at and is_pager(recipient):
                plan.later.append(Notice(topic=Topic.ACKNOWLEDGED, subject=incident.id, due_at=timezone.now()))


def _kind_owed(last: RecipientState, scope: AlertScope) -> str | None:
    """Returns the kind of alert that a recipient is owed about an open incident, or None if they are up to date."""
    if not last.open:
        return Message.Kind.OPENED
    first_miss = Failure.Kind.SLA in scope.kinds and not last.sla_missed
    return Message.Kind.WORSE if first_miss or severity_rank(scope.severity) > severity_rank(last.severity) else None


def _missed_in_downtime(sla: Sla, notices: list[Notice]) -> int:
    """Counts the misses to tell of. Misses that maintenance accounts for are left to their incident's alert."""
    new = sum(int(one.state) for one in notices if one.topic == Topic.DOWNTIME and one.state != HELD)
    held = sum(one.missed for one in notices)
    return held if new and missed_in_maintenance(sla, new, timezone.now()) else held + new


def plan_slas(plan: AlertPlan, notices: list[Notice]) -> None:
    if not notices:
        return
    ids = {notice.subject for notice in notices}
    slas, scopes = Sla.objects.select_related("product").filter(id__in=ids, paused=False), sla_scopes(ids)
    holds = sla_holds(ids, timezone.now())
    for sla in slas:
        own = [notice for notice in notices if notice.subject == sla.id]
        contents, forecast = [], sla.forecast
        missed = _missed_in_downtime(sla, own)
        if missed and (hold := holds.get(sla.id)):
            plan.later.append(
                Notice(topic=Topic.DOWNTIME, subject=sla.id, state=HELD, missed=missed, due_at=hold.until)
            )
        elif missed:
            contents.append(writing.downtime_content(sla, missed, scopes[sla.id]))
        at_risk = sla.state == Sla.State.AT_RISK and any(notice.topic == Topic.RISK for notice in own)
        if at_risk and sla.id in holds:
            plan.later.append(Notice(topic=Topic.RISK, subject=sla.id, state=HELD, due_at=holds[sla.id].until))
        elif at_risk and forecast and sla.warned_for != forecast.deadline:
            contents.append(writing.risk_content(sla, forecast, scopes[sla.id]))
            plan.warned.append(Sla(id=sla.id, warned_for=forecast.deadline))
        for recipient, subscriptions in plan.audience.of_warning(scopes[sla.id]).items():
            plan.alerts[recipient] += [PendingAlert(content, sorted(subscriptions)) for content in contents]
