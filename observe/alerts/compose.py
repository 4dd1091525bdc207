"""Turns notices whose delay has passed into messages."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, partial

from django.db import transaction
from django.db.models import Count, Max, Min, Q
from django.utils import timezone

from lineage.events.values import EARLIEST
from lineage.store.bulk import exists
from lineage.store.counts import rebuilding
from observe.alerts import writing
from observe.alerts.audience import DEFAULT, Audience, default_recipients
from observe.alerts.content import AlertContent
from observe.alerts.decisions import alert_kind_for, settles_at
from observe.alerts.messages import Part, build_message, incident_of, store_destinations
from observe.alerts.models import Destination, Message, RecipientState, WithheldAlert
from observe.alerts.recipient_states import Heard, heard_of
from observe.alerts.routing import AlertScope
from observe.alerts.scopes import incident_scopes, sla_scopes
from observe.alerts.summary import summary_content, summary_notice
from observe.alerts.withheld import release_withheld
from observe.common.terms import PRODUCTION
from observe.environments.queries import in_environment
from observe.incidents.models import Failure, Incident
from observe.maintenance.holds import Hold, incident_holds, sla_holds
from observe.outbox.models import Notice
from observe.outbox.notices import alert_delay
from observe.slas.models import Sla

logger = logging.getLogger(__name__)

Topic, Kind = Notice.Topic, Message.Kind
MOST_SEPARATE_ALERTS = 5  # More alerts than this for one recipient become a digest.
QUIET_PERIOD = timedelta(seconds=2)
LONGEST_HOLD = timedelta(seconds=30)
BATCH = 5000
HELD = "held"  # This is the state of a notice that waits for the end of a maintenance window.
LOOK_AGAIN = timedelta(seconds=30)  # A window can be ended early, and what it covers can change.


@dataclass
class PendingAlert:
    """One alert for one recipient. Its details are gathered only if it is not sent in a digest."""

    headline: AlertContent
    subscriptions: list[str]
    write: Callable[[], AlertContent] | None = None
    recipient_state: RecipientState | None = None

    def content(self) -> AlertContent:
        try:
            return self.write() if self.write else self.headline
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


def compose() -> None:
    if rebuilding():  # The datasets are gone until it ends, so routes would not match.
        return
    release_withheld()
    now = timezone.now()
    if not exists(Notice, "due_at <= %s", now) or _burst_is_growing(now):
        return
    if not (notices := _settled_notices(now)):
        return
    plan = AlertPlan(Audience())
    _plan_incidents(plan, {notice.subject for notice in notices if notice.topic == Topic.INCIDENT})
    _plan_slas(plan, [notice for notice in notices if notice.topic in (Topic.RISK, Topic.DOWNTIME)])
    messages = [message for recipient in plan.alerts for message in _messages(plan, recipient)]
    messages += _summary(plan, {notice.subject for notice in notices if notice.topic == Topic.SUMMARY})

    # The work above only reads, so it holds up no writer. If two workers planned the same notices, only the one
    # that deletes them all stores its plan. A plan for an incident that was deleted meanwhile is dropped too.
    with transaction.atomic():
        ids = [notice.id for notice in notices]
        removed = sum(
            Notice.objects.filter(id__in=ids[at : at + BATCH]).delete()[0] for at in range(0, len(ids), BATCH)
        )
        incident_ids = {last.incident_id for last in plan.recipient_states}
        if removed != len(ids) or Incident.objects.filter(id__in=incident_ids).count() != len(incident_ids):
            transaction.set_rollback(True)
            return
        for last in plan.recipient_states:
            last.pk = None
        store_destinations(each.destination for rows in (messages, plan.recipient_states) for each in rows)
        RecipientState.objects.bulk_create(
            plan.recipient_states,
            update_conflicts=True,
            unique_fields=["incident", "destination"],
            update_fields=RecipientState.VALUES,
        )
        Message.objects.bulk_create(messages)
        Notice.objects.bulk_create(plan.later)
        WithheldAlert.objects.bulk_create(plan.withheld, ignore_conflicts=True)
        Sla.objects.bulk_update(plan.warned, ["warned_for"])


def _burst_is_growing(now: datetime) -> bool:
    """Says whether many notices are still arriving, in which case they wait a little so as to share one digest."""
    waiting = (
        Notice.objects.filter(due_at__lte=now + alert_delay())
        .exclude(state=HELD)
        .aggregate(
            subjects=Count("subject", distinct=True),
            downtime=Count("id", filter=Q(topic=Topic.DOWNTIME)),
            first=Min("due_at"),
            last=Max("due_at"),
        )
    )
    burst = waiting["subjects"] > MOST_SEPARATE_ALERTS or waiting["downtime"]
    return bool(burst and now < min(waiting["last"] + QUIET_PERIOD, waiting["first"] + LONGEST_HOLD))


def _settled_notices(now: datetime) -> list[Notice]:
    """Returns the notices of each subject whose latest state has lasted for the alert delay."""
    due = Notice.objects.filter(due_at__lte=now).values("subject")
    by_subject = defaultdict[tuple[str, int], list[Notice]](list)
    for notice in Notice.objects.filter(subject__in=due).order_by("id"):
        by_subject[notice.topic, notice.subject].append(notice)
    settled = {key: notices for key, notices in by_subject.items() if settles_at(notices) <= now}
    # The impact says which owners and watchers should hear, so give it a moment to be worked out.
    for id in Incident.objects.filter(impact_stale=True, state=Incident.State.OPEN).values_list("id", flat=True):
        if (Topic.INCIDENT, id) in settled and now < settles_at(settled[Topic.INCIDENT, id]) + LONGEST_HOLD:
            del settled[Topic.INCIDENT, id]
    return [notice for notices in list(settled.values())[:BATCH] for notice in notices]


def _plan_incidents(plan: AlertPlan, ids: set[int]) -> None:
    incidents = Incident.objects.select_related("assignee").in_bulk(ids)
    for merged in [incident for incident in incidents.values() if incident.state == Incident.State.MERGED]:
        del incidents[merged.id]
        if (target := merged.merged_into) and target.id not in ids:
            plan.later.append(
                Notice(topic=Topic.INCIDENT, subject=target.id, state=target.state, due_at=timezone.now())
            )
    scopes, heard = incident_scopes(incidents.values()), heard_of(incidents, plan.audience)
    holds = incident_holds(incidents.values(), timezone.now())
    for incident in incidents.values():
        if incident.state == Incident.State.RESOLVED:
            _plan_resolved(plan, incident, scopes[incident.id], heard[incident.id])
        elif incident.muted and incident.muted_until:
            # Look again when the mute runs out.
            plan.later.append(Notice(topic=Topic.INCIDENT, subject=incident.id, due_at=incident.muted_until))
        elif incident.id in holds:
            plan.later.append(_held(Topic.INCIDENT, incident.id, holds[incident.id]))
        else:
            _plan_open(plan, incident, scopes[incident.id], heard[incident.id])


def _held(topic: str, subject: int, hold: Hold) -> Notice:
    """All held notices fall due together, so that those which are released at one time can share a digest."""
    now = timezone.now()
    next_look = now + LOOK_AGAIN - (now - EARLIEST) % LOOK_AGAIN
    return Notice(topic=topic, subject=subject, state=HELD, due_at=min(hold.until, next_look))


def _plan_resolved(plan: AlertPlan, incident: Incident, scope: AlertScope, heard: Heard) -> None:
    write = cache(partial(writing.incident_content, incident, Kind.RESOLVED, scope))
    for last in [*heard.states.values(), *heard.merged]:
        if last.open:
            last.open = False
            plan.recipient_states.append(last)
            is_owed = last.incident_id == incident.id and not incident.muted
            if is_owed and plan.audience.still_hears(last.destination, last.subscriptions, incident.id):
                plan.alerts[last.destination].append(
                    PendingAlert(writing.headline(incident, Kind.RESOLVED, scope), last.subscriptions, write, last)
                )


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
    for recipient, subscriptions in recipients.items():
        last = heard.states.get(recipient) or RecipientState(incident=incident, destination=recipient, open=False)
        kind, before = alert_kind_for(last, scope), last.subscriptions if last.open else []
        last.subscriptions = sorted(subscriptions.union(before))
        if kind or (last.pk and last.subscriptions != before):
            plan.recipient_states.append(last)
        if kind:
            if kind == Kind.OPENED or scope.at_least(last.severity):
                last.severity = scope.severity
            last.sla_missed = Failure.Kind.SLA in scope.kinds or (kind == Kind.WORSE and last.sla_missed)
            last.open = True
            plan.alerts[recipient].append(
                PendingAlert(writing.headline(incident, kind, scope), last.subscriptions, partial(write, kind), last)
            )


def _summary(plan: AlertPlan, ids: set[int]) -> list[Message]:
    """Leaves out what has since been muted or left production, and what a recipient has by now had an alert about."""
    if not ids:
        return []
    found = Incident.objects.only("merged_into").in_bulk(ids).values()
    current = Incident.objects.filter(id__in={incident.merged_into_id or incident.id for incident in found})
    incidents = set(in_environment(current, PRODUCTION))
    messages, heard = [], heard_of([incident.id for incident in incidents], plan.audience)
    for recipient in sorted(default_recipients(), key=lambda each: each.address):
        if news := [each for each in incidents if recipient not in heard[each.id].states and not each.muted]:
            messages.append(build_message(summary_content(news), recipient, plan.audience, [Part([DEFAULT])]))
    return messages


def _plan_slas(plan: AlertPlan, notices: list[Notice]) -> None:
    if not notices:
        return
    ids = {notice.subject for notice in notices}
    slas, scopes = Sla.objects.select_related("product").filter(id__in=ids, paused=False), sla_scopes(ids)
    holds = sla_holds(ids, timezone.now())
    for sla in slas:
        own = [notice for notice in notices if notice.subject == sla.id]
        contents, forecast = [], sla.forecast
        if missed := sum(int(notice.state) for notice in own if notice.topic == Topic.DOWNTIME):
            contents.append(writing.downtime_content(sla, missed, scopes[sla.id]))
        at_risk = sla.state == Sla.State.AT_RISK and any(notice.topic == Topic.RISK for notice in own)
        if at_risk and sla.id in holds:
            plan.later.append(_held(Topic.RISK, sla.id, holds[sla.id]))
        elif at_risk and forecast and sla.warned_for != forecast.deadline:
            contents.append(writing.risk_content(sla, forecast, scopes[sla.id]))
            plan.warned.append(Sla(id=sla.id, warned_for=forecast.deadline))
        for recipient, subscriptions in plan.audience.of(scopes[sla.id]).items():
            plan.alerts[recipient] += [PendingAlert(content, sorted(subscriptions)) for content in contents]


def _messages(plan: AlertPlan, recipient: Destination) -> list[Message]:
    alerts, audience = plan.alerts[recipient], plan.audience
    if len(alerts) > MOST_SEPARATE_ALERTS or any(alert.headline.kind == Kind.DIGEST for alert in alerts):
        parts = [alert.part(in_digest=True) for alert in alerts]
        messages = [build_message(writing.digest([alert.headline for alert in alerts]), recipient, audience, parts)]
        message_of_each = messages * len(alerts)
    else:
        messages = [
            build_message(
                alert.content(),
                recipient,
                audience,
                [alert.part(in_digest=False)],
                alert.recipient_state.thread if alert.recipient_state else "",
            )
            for alert in alerts
        ]
        message_of_each = messages
    for alert, message in zip(alerts, message_of_each, strict=True):
        if alert.recipient_state:
            alert.recipient_state.thread = alert.recipient_state.thread or message.key
    return messages
