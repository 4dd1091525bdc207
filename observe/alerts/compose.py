"""Turns notices whose delay has passed into messages."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from lineage.core.pairs import grouped
from lineage.store import refresh_queue
from lineage.store.bulk import delete, lock
from lineage.store.counts import is_partial
from lineage.store.work import Queue
from observe.alerts import writing
from observe.alerts.audience import DEFAULT, Audience, default_recipients
from observe.alerts.environments import release_withheld
from observe.alerts.holds import incident_holds
from observe.alerts.messages import Part, build_message, store_destinations
from observe.alerts.models import Destination, Message, RecipientState, WithheldAlert
from observe.alerts.planning import AlertPlan, held_notice, is_pager, plan_acknowledged, plan_incidents, plan_slas
from observe.alerts.recipient_states import announced, heard_of
from observe.alerts.summary import summary_content
from observe.incidents.failures import LOCK
from observe.incidents.models import Incident
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import HELD, alert_delay
from observe.scope.environments.models import PRODUCTION
from observe.scope.environments.queries import in_environment
from observe.slas.models import Sla

Topic, Kind = Notice.Topic, Message.Kind
MOST_SEPARATE_ALERTS = 5  # More alerts than this for one recipient become a digest.
QUIET_PERIOD = timedelta(seconds=2)
LONGEST_HOLD = timedelta(seconds=30)
BATCH = 5000
ALERTS = Queue("alert", Notice, "Writing the alert about", about=(Incident, Sla), subject="subject")


def due_notices() -> QuerySet[Notice]:
    """A silent ending is not due during an import. See `_settled_notices`."""
    return ALERTS.due("due_at").filter(~Q(topic=Topic.ENDED_SILENTLY) | ~refresh_queue.is_loading())


def compose() -> None:
    now = timezone.now()
    # Routes may not match a table that a rebuild has just given another id.
    if is_partial() or _burst_is_growing(now):
        return
    _release_holds(now)
    settled = _settled_notices(now)
    ALERTS.run(settled, lambda subjects: _write([notice for subject in subjects for notice in settled[subject]]))


def _release_holds(now: datetime) -> None:
    """Makes every held notice due after a change to maintenance. A notice that is still covered is held again."""
    if reviews := list(Notice.objects.filter(topic=Topic.HOLDS, due_at__lte=now).values_list("id", flat=True)):
        with transaction.atomic():
            delete(Notice, "id", reviews)
            Notice.objects.filter(state=HELD, due_at__gt=now).update(due_at=now)


def _write(notices: list[Notice]) -> None:
    plan = AlertPlan(Audience())
    changed = _subjects(notices, Topic.INCIDENT) | announced(_subjects(notices, Topic.ESCALATION), plan.audience)
    silent = _subjects(notices, Topic.ENDED_SILENTLY) - _subjects(notices, Topic.INCIDENT)
    plan_incidents(plan, changed, silent)
    plan_acknowledged(plan, _subjects(notices, Topic.ACKNOWLEDGED))
    plan_slas(plan, [notice for notice in notices if notice.topic in (Topic.RISK, Topic.DOWNTIME)])
    messages = [message for recipient in plan.alerts for message in _messages(plan, recipient)]
    messages += _summary(plan, _subjects(notices, Topic.SUMMARY))

    # The work above only reads, so it holds up no writer. If two workers planned the same notices, only the worker
    # that deletes them all stores its plan. A plan for an incident that was deleted meanwhile is dropped too.
    with transaction.atomic():
        lock([LOCK] if plan.withheld else [])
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
        release_withheld(changed)  # An incident may have reached production while its alert was planned.
        Sla.objects.bulk_update(plan.warned, ["warned_for"])


def _subjects(notices: list[Notice], *topics: str) -> set[int]:
    return {notice.subject for notice in notices if notice.topic in topics}


def _burst_is_growing(now: datetime) -> bool:
    """Says whether many notices are still arriving, in which case they wait a little so as to share one digest."""
    waiting = (
        ALERTS.rows()
        .filter(due_at__lte=now + alert_delay())
        .exclude(Q(state=HELD) | Q(topic__in=[Topic.ESCALATION, Topic.HOLDS]))
        .aggregate(
            subjects=Count("subject", distinct=True),
            downtime=Count("id", filter=Q(topic=Topic.DOWNTIME)),
            first=Min("due_at"),
            last=Max("due_at"),
        )
    )
    burst = waiting["subjects"] > MOST_SEPARATE_ALERTS or waiting["downtime"]
    return bool(burst and now < min(waiting["last"] + QUIET_PERIOD, waiting["first"] + LONGEST_HOLD))


def _settled_notices(now: datetime) -> dict[int, list[Notice]]:
    """Returns the notices of each subject whose latest state has lasted for the alert delay."""
    # The rest of an import may open an incident again that its first part ended.
    waits = [Topic.HOLDS, Topic.ENDED_SILENTLY] if refresh_queue.loading() else [Topic.HOLDS]
    rows = ALERTS.rows().exclude(topic__in=waits)
    due = rows.filter(subject__in=rows.filter(due_at__lte=now).values("subject")).order_by("id")
    by_subject = grouped(((notice.topic, notice.subject), notice) for notice in due)
    settled = {key: notices for key, notices in by_subject.items() if _settles_at(notices) <= now}
    # The impact says which owners and watchers should hear, and what is left to mend. So give it a moment.
    for id in Incident.objects.filter(impact_stale=True).values_list("id", flat=True):
        if (Topic.INCIDENT, id) in settled and now < _settles_at(settled[Topic.INCIDENT, id]) + LONGEST_HOLD:
            del settled[Topic.INCIDENT, id]
    return grouped((notice.subject, notice) for notices in list(settled.values())[:BATCH] for notice in notices)


def _settles_at(notices: Sequence[Notice]) -> datetime:
    """Returns when a subject's latest state will have lasted for the delay. A repeated notice does not delay it."""
    notices = [notice for notice in notices if notice.state != HELD] or notices  # News need not wait for a window.
    moment = notices[-1].due_at
    for notice in reversed(notices):
        if notice.state != notices[-1].state:
            break
        moment = min(moment, notice.due_at)
    return moment


def _summary(plan: AlertPlan, ids: set[int]) -> list[Message]:
    """Writes the daily summary, without the incidents that were muted, left production or had an alert meanwhile.

    An open incident that a window has come to hold is looked at again when that window ends.
    """
    if not ids:
        return []
    found = Incident.objects.only("merged_into").in_bulk(ids).values()
    current = Incident.objects.filter(id__in={incident.merged_into_id or incident.id for incident in found})
    incidents = set(in_environment(current, PRODUCTION))
    holds = incident_holds([one for one in incidents if one.state == Incident.State.OPEN], timezone.now())
    plan.later += [held_notice(id, hold) for id, hold in holds.items()]
    incidents = {one for one in incidents if one.id not in holds}
    messages, heard = [], heard_of([incident.id for incident in incidents], plan.audience)
    for recipient in sorted(default_recipients(), key=lambda each: each.address):
        if news := [each for each in incidents if recipient not in heard[each.id].states and not each.muted]:
            messages.append(build_message(summary_content(news), recipient, plan.audience, [Part([DEFAULT])]))
    return messages


def _messages(plan: AlertPlan, recipient: Destination) -> list[Message]:
    alerts, audience = plan.alerts[recipient], plan.audience
    is_many = len(alerts) > MOST_SEPARATE_ALERTS or any(alert.headline.kind == Kind.DIGEST for alert in alerts)
    if is_many and not is_pager(recipient):
        parts = [alert.part(in_digest=True) for alert in alerts]
        digest = build_message(writing.digest([alert.headline for alert in alerts]), recipient, audience, parts)
        for state in filter(None, (alert.recipient_state for alert in alerts)):
            state.thread = state.thread or digest.key
        return [digest]
    messages = []
    for alert in alerts:
        thread = alert.recipient_state.thread if alert.recipient_state else ""
        messages.append(build_message(alert.content(), recipient, audience, [alert.part(in_digest=False)], thread))
        if alert.recipient_state:
            alert.recipient_state.thread = messages[-1].thread
    return messages
