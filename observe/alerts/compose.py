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

from lineage.store.counts import rebuilding
from observe.alerts import writing
from observe.alerts.content import AlertContent
from observe.alerts.decisions import alert_kind_for, settles_at
from observe.alerts.messages import build_message
from observe.alerts.models import Message, RecipientState, WithheldAlert
from observe.alerts.routing import AlertScope, Audience, Recipient, default_recipients
from observe.alerts.scopes import incident_scopes, sla_scopes
from observe.alerts.summary import summary_content, summary_notice
from observe.alerts.withheld import release_withheld
from observe.common.terms import PRODUCTION
from observe.environments.queries import in_environment
from observe.incidents.models import Failure, Incident
from observe.outbox.models import Notice
from observe.outbox.notices import alert_delay
from observe.slas.models import Sla

logger = logging.getLogger(__name__)

Topic, Kind = Notice.Topic, Message.Kind
MOST_SEPARATE_ALERTS = 5  # More alerts than this for one recipient become a digest.
QUIET_PERIOD = timedelta(seconds=2)
LONGEST_HOLD = timedelta(seconds=30)
BATCH = 5000


@dataclass
class PendingAlert:
    """One alert for one recipient. Its details are gathered only if it is not sent in a digest."""

    headline: AlertContent
    write: Callable[[], AlertContent] | None = None
    recipient_state: RecipientState | None = None

    def content(self) -> AlertContent:
        try:
            return self.write() if self.write else self.headline
        except Exception:
            # An alert with no details is better than none, and must not hold up the others.
            logger.exception("Cannot gather the details for %s", self.headline.url)
            return self.headline


@dataclass
class AlertPlan:
    """Everything that one round of `compose` will store."""

    audience: Audience
    alerts: dict[Recipient, list[PendingAlert]] = field(default_factory=lambda: defaultdict(list))
    recipient_states: list[RecipientState] = field(default_factory=list)
    later: list[Notice] = field(default_factory=list)  # New notices, for a later round.
    warned: list[Sla] = field(default_factory=list)
    withheld: list[WithheldAlert] = field(default_factory=list)


def compose() -> None:
    if rebuilding():  # The datasets are gone until it ends, so routes would not match.
        return
    release_withheld()
    now = timezone.now()
    if not Notice.objects.filter(due_at__lte=now).exists() or _burst_is_growing(now):
        return
    _follow_merges()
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
        RecipientState.objects.bulk_create(
            plan.recipient_states,
            update_conflicts=True,
            unique_fields=["incident", "channel", "address"],
            update_fields=["open", "severity", "sla_missed", "thread"],
        )
        Message.objects.bulk_create(messages)
        Notice.objects.bulk_create(plan.later)
        WithheldAlert.objects.bulk_create(plan.withheld, ignore_conflicts=True)
        Sla.objects.bulk_update(plan.warned, ["warned_for"])


def _burst_is_growing(now: datetime) -> bool:
    """Says whether many notices are still arriving, in which case they wait a little so as to share one digest."""
    waiting = Notice.objects.filter(due_at__lte=now + alert_delay()).aggregate(
        subjects=Count("subject", distinct=True),
        downtime=Count("id", filter=Q(topic=Topic.DOWNTIME)),
        first=Min("due_at"),
        last=Max("due_at"),
    )
    burst = waiting["subjects"] > MOST_SEPARATE_ALERTS or waiting["downtime"]
    return bool(burst and now < min(waiting["last"] + QUIET_PERIOD, waiting["first"] + LONGEST_HOLD))


def _follow_merges() -> None:
    """Moves recipients from a merged incident to the one that absorbed it, so that its end reaches the same thread."""
    on_merged = RecipientState.objects.filter(open=True, incident__state=Incident.State.MERGED).exclude(
        incident__merged_into=None
    )
    while on_merged.exists():
        with transaction.atomic():
            for last in on_merged.select_related("incident"):
                target = last.incident.merged_into_id or last.incident_id
                theirs = RecipientState.objects.filter(incident_id=target, channel=last.channel, address=last.address)
                theirs.filter(open=False).delete()
                mine = RecipientState.objects.filter(id=last.id)
                if theirs.exists():
                    mine.update(open=False)
                else:
                    mine.update(incident_id=target)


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
    scopes, states = incident_scopes(incidents.values()), defaultdict[int, dict[Recipient, RecipientState]](dict)
    for last in RecipientState.objects.filter(incident_id__in=incidents):
        states[last.incident_id][Recipient(last.channel, last.address)] = last
    for incident in incidents.values():
        if incident.state == Incident.State.RESOLVED:
            _plan_resolved(plan, incident, scopes[incident.id], states[incident.id])
        elif incident.muted and incident.muted_until:
            # Look again when the mute runs out.
            plan.later.append(Notice(topic=Topic.INCIDENT, subject=incident.id, due_at=incident.muted_until))
        else:
            _plan_open(plan, incident, scopes[incident.id], states[incident.id])


def _plan_resolved(
    plan: AlertPlan, incident: Incident, scope: AlertScope, states: dict[Recipient, RecipientState]
) -> None:
    write = cache(partial(writing.incident_content, incident, Kind.RESOLVED, scope))
    for recipient, last in states.items():
        if last.open:
            last.open = False
            plan.recipient_states.append(last)
            if not incident.muted:
                plan.alerts[recipient].append(
                    PendingAlert(writing.headline(incident, Kind.RESOLVED, scope), write, last)
                )


def _plan_open(plan: AlertPlan, incident: Incident, scope: AlertScope, states: dict[Recipient, RecipientState]) -> None:
    write = cache(lambda kind: writing.incident_content(incident, kind, scope))
    if plan.audience.waits_for_summary(scope):
        plan.later.append(summary_notice(incident, timezone.now()))
    recipients = plan.audience.of(scope)
    if scope.in_production:
        recipients |= {recipient for recipient, last in states.items() if last.open}
    else:
        plan.withheld.append(WithheldAlert(incident_id=incident.id))
    for recipient in recipients:
        if kind := alert_kind_for(states.get(recipient), scope):
            last = states.get(recipient) or RecipientState(
                incident=incident, channel=recipient.channel, address=recipient.address
            )
            if kind == Kind.OPENED or scope.at_least(last.severity):
                last.severity = scope.severity
            last.sla_missed = Failure.Kind.SLA in scope.kinds or (kind == Kind.WORSE and last.sla_missed)
            last.open = True
            plan.recipient_states.append(last)
            plan.alerts[recipient].append(
                PendingAlert(writing.headline(incident, kind, scope), partial(write, kind), last)
            )


def _summary(plan: AlertPlan, ids: set[int]) -> list[Message]:
    """Leaves out what has since been muted or left production, and what a recipient has by now had an alert about."""
    found = Incident.objects.only("merged_into").in_bulk(ids).values()
    current = Incident.objects.filter(id__in={incident.merged_into_id or incident.id for incident in found})
    incidents = set(in_environment(current, PRODUCTION))
    messages = []
    for recipient in sorted(default_recipients()) if incidents else ():
        heard = set(
            RecipientState.objects.filter(incident__in=incidents, **recipient._asdict()).values_list(
                "incident", flat=True
            )
        )
        if news := [incident for incident in incidents if incident.id not in heard and not incident.muted]:
            messages.append(build_message(summary_content(news), recipient, plan.audience.label(recipient)))
    return messages


def _plan_slas(plan: AlertPlan, notices: list[Notice]) -> None:
    if not notices:
        return
    ids = {notice.subject for notice in notices}
    slas, scopes = Sla.objects.select_related("product").filter(id__in=ids, paused=False), sla_scopes(ids)
    for sla in slas:
        own = [notice for notice in notices if notice.subject == sla.id]
        contents, forecast = [], sla.forecast
        if missed := sum(int(notice.state) for notice in own if notice.topic == Topic.DOWNTIME):
            contents.append(writing.downtime_content(sla, missed, scopes[sla.id]))
        at_risk = sla.state == Sla.State.AT_RISK and any(notice.topic == Topic.RISK for notice in own)
        if at_risk and forecast and sla.warned_for != forecast.deadline:
            contents.append(writing.risk_content(sla, forecast, scopes[sla.id]))
            plan.warned.append(Sla(id=sla.id, warned_for=forecast.deadline))
        for recipient in plan.audience.of(scopes[sla.id]):
            plan.alerts[recipient] += map(PendingAlert, contents)


def _messages(plan: AlertPlan, recipient: Recipient) -> list[Message]:
    alerts, label = plan.alerts[recipient], plan.audience.label(recipient)
    if len(alerts) > MOST_SEPARATE_ALERTS or any(alert.headline.kind == Kind.DIGEST for alert in alerts):
        messages = [build_message(writing.digest([alert.headline for alert in alerts]), recipient, label)]
        message_of_each = messages * len(alerts)
    else:
        messages = [
            build_message(
                alert.content(), recipient, label, alert.recipient_state.thread if alert.recipient_state else ""
            )
            for alert in alerts
        ]
        message_of_each = messages
    for alert, message in zip(alerts, message_of_each, strict=True):
        if alert.recipient_state:
            alert.recipient_state.thread = alert.recipient_state.thread or message.key
    return messages
