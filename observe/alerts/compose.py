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
from observe.alerts.decisions import news_for, settles_at
from observe.alerts.messages import address
from observe.alerts.models import Message, RecipientState
from observe.alerts.routing import AlertScope, Audience, Recipient
from observe.alerts.scopes import incident_scopes, sla_scopes
from observe.incidents.models import Failure, Incident
from observe.outbox.models import Notice
from observe.outbox.notices import delay
from observe.slas.models import Sla

logger = logging.getLogger(__name__)

Topic, Kind = Notice.Topic, Message.Kind
MOST_APART = 5  # more news than this for one recipient becomes a digest
QUIET = timedelta(seconds=2)
LONGEST_HOLD = timedelta(seconds=30)
BATCH = 5000


@dataclass
class Item:
    """One piece of news for one recipient."""

    brief: AlertContent
    write: Callable[[], AlertContent] | None = None
    told: RecipientState | None = None

    def content(self) -> AlertContent:
        try:
            return self.write() if self.write else self.brief
        except Exception:
            # An alert with no details is better than none, and than holding up all the others.
            logger.exception("Cannot gather the details for %s", self.brief.url)
            return self.brief


@dataclass
class Round:
    audience: Audience
    items: dict[Recipient, list[Item]] = field(default_factory=lambda: defaultdict(list))
    told: list[RecipientState] = field(default_factory=list)
    later: list[Notice] = field(default_factory=list)
    warned: list[Sla] = field(default_factory=list)


def compose() -> None:
    now = timezone.now()
    if not Notice.objects.filter(due_at__lte=now).exists() or _storm_is_growing(now):
        return
    if rebuilding():  # with the datasets gone for now, routes would not match
        return
    _follow_merges()
    if not (notices := _settled(now)):
        return
    plan = Round(Audience())
    _incidents(plan, {notice.subject for notice in notices if notice.topic == Topic.INCIDENT})
    _slas(plan, [notice for notice in notices if notice.topic != Topic.INCIDENT])
    messages = [message for recipient in plan.items for message in _messages(plan, recipient)]

    # All the above only read, so it held up no writer. Whoever removes the notices gets to store the result.
    with transaction.atomic():
        ids = [notice.id for notice in notices]
        removed = sum(
            Notice.objects.filter(id__in=ids[at : at + BATCH]).delete()[0] for at in range(0, len(ids), BATCH)
        )
        incident_ids = {told.incident_id for told in plan.told}
        if removed != len(ids) or Incident.objects.filter(id__in=incident_ids).count() != len(incident_ids):
            transaction.set_rollback(True)
            return
        for told in plan.told:
            told.pk = None
        RecipientState.objects.bulk_create(
            plan.told,
            update_conflicts=True,
            unique_fields=["incident", "channel", "address"],
            update_fields=["open", "severity", "sla_missed", "thread"],
        )
        Message.objects.bulk_create(messages)
        Notice.objects.bulk_create(plan.later)
        Sla.objects.bulk_update(plan.warned, ["warned_for"])


def _storm_is_growing(now: datetime) -> bool:
    """While much news is still coming in, wait a little, so that it shares one digest."""
    waiting = Notice.objects.filter(due_at__lte=now + delay()).aggregate(
        subjects=Count("subject", distinct=True),
        downtime=Count("id", filter=Q(topic=Topic.DOWNTIME)),
        first=Min("due_at"),
        last=Max("due_at"),
    )
    storm = waiting["subjects"] > MOST_APART or waiting["downtime"]
    return bool(storm and now < min(waiting["last"] + QUIET, waiting["first"] + LONGEST_HOLD))


def _follow_merges() -> None:
    """Whoever heard of an incident has heard of the one that absorbed it, and will hear its end in the same thread."""
    stranded = RecipientState.objects.filter(open=True, incident__state=Incident.State.MERGED).exclude(
        incident__merged_into=None
    )
    while stranded.exists():
        with transaction.atomic():
            for told in stranded.select_related("incident"):
                target = told.incident.merged_into_id or told.incident_id
                theirs = RecipientState.objects.filter(incident_id=target, channel=told.channel, address=told.address)
                theirs.filter(open=False).delete()
                mine = RecipientState.objects.filter(id=told.id)
                if theirs.exists():
                    mine.update(open=False)
                else:
                    mine.update(incident_id=target)


def _settled(now: datetime) -> list[Notice]:
    due = Notice.objects.filter(due_at__lte=now).values("subject")
    by_subject = defaultdict[tuple[str, int], list[Notice]](list)
    for notice in Notice.objects.filter(subject__in=due).order_by("id"):
        by_subject[notice.topic, notice.subject].append(notice)
    ripe = {key: notices for key, notices in by_subject.items() if settles_at(notices) <= now}
    # The impact says which owners and watchers should hear, so give it a moment to be worked out.
    for id in Incident.objects.filter(impact_stale=True, state=Incident.State.OPEN).values_list("id", flat=True):
        if (Topic.INCIDENT, id) in ripe and now < settles_at(ripe[Topic.INCIDENT, id]) + LONGEST_HOLD:
            del ripe[Topic.INCIDENT, id]
    return [notice for notices in list(ripe.values())[:BATCH] for notice in notices]


def _incidents(plan: Round, ids: set[int]) -> None:
    incidents = Incident.objects.select_related("assignee").in_bulk(ids)
    for merged in [incident for incident in incidents.values() if incident.state == Incident.State.MERGED]:
        del incidents[merged.id]
        if (target := merged.merged_into) and target.id not in ids:
            plan.later.append(
                Notice(topic=Topic.INCIDENT, subject=target.id, state=target.state, due_at=timezone.now())
            )
    scopes, heard = incident_scopes(incidents.values()), defaultdict[int, dict[Recipient, RecipientState]](dict)
    for told in RecipientState.objects.filter(incident_id__in=incidents):
        heard[told.incident_id][Recipient(told.channel, told.address)] = told
    for incident in incidents.values():
        if incident.state == Incident.State.RESOLVED:
            _resolved(plan, incident, scopes[incident.id], heard[incident.id])
        elif incident.muted and incident.muted_until:
            # Look again when the mute runs out.
            plan.later.append(Notice(topic=Topic.INCIDENT, subject=incident.id, due_at=incident.muted_until))
        else:
            _open(plan, incident, scopes[incident.id], heard[incident.id])


def _resolved(plan: Round, incident: Incident, scope: AlertScope, heard: dict[Recipient, RecipientState]) -> None:
    write = cache(partial(writing.incident_content, incident, Kind.RESOLVED, scope))
    for recipient, told in heard.items():
        if told.open:
            told.open = False
            plan.told.append(told)
            if not incident.muted:
                plan.items[recipient].append(Item(writing.headline(incident, Kind.RESOLVED, scope), write, told))


def _open(plan: Round, incident: Incident, scope: AlertScope, heard: dict[Recipient, RecipientState]) -> None:
    write = cache(lambda kind: writing.incident_content(incident, kind, scope))
    for recipient in plan.audience.of(scope) | {recipient for recipient, told in heard.items() if told.open}:
        if kind := news_for(heard.get(recipient), scope):
            told = heard.get(recipient) or RecipientState(
                incident=incident, channel=recipient.channel, address=recipient.address
            )
            if kind == Kind.OPENED or scope.at_least(told.severity):
                told.severity = scope.severity
            told.sla_missed = Failure.Kind.SLA in scope.kinds or (kind == Kind.WORSE and told.sla_missed)
            told.open = True
            plan.told.append(told)
            plan.items[recipient].append(Item(writing.headline(incident, kind, scope), partial(write, kind), told))


def _slas(plan: Round, notices: list[Notice]) -> None:
    if not notices:
        return
    ids = {notice.subject for notice in notices}
    slas, scopes = Sla.objects.select_related("product").filter(id__in=ids, paused=False), sla_scopes(ids)
    for sla in slas:
        own = [notice for notice in notices if notice.subject == sla.id]
        contents, forecast = [], sla.forecast
        if missed := sum(int(notice.state) for notice in own if notice.topic == Topic.DOWNTIME):
            contents.append(writing.downtime_content(sla, missed))
        at_risk = sla.state == Sla.State.AT_RISK and any(notice.topic == Topic.RISK for notice in own)
        if at_risk and forecast and sla.warned_for != forecast.deadline:
            contents.append(writing.risk_content(sla, forecast, scopes[sla.id]))
            plan.warned.append(Sla(id=sla.id, warned_for=forecast.deadline))
        for recipient in plan.audience.of(scopes[sla.id]):
            plan.items[recipient] += map(Item, contents)


def _messages(plan: Round, recipient: Recipient) -> list[Message]:
    items, label = plan.items[recipient], plan.audience.label(recipient)
    if len(items) > MOST_APART or any(item.brief.kind == Kind.DIGEST for item in items):
        messages = [address(writing.digest([item.brief for item in items]), recipient, label)]
        carriers = messages * len(items)
    else:
        messages = [address(item.content(), recipient, label, item.told.thread if item.told else "") for item in items]
        carriers = messages
    for item, message in zip(items, carriers, strict=True):
        if item.told:
            item.told.thread = item.told.thread or message.key
    return messages
