"""Stores people's marks on anomalies and their rules for monitors, and applies each change at once."""

from collections.abc import Collection, Mapping

from django.db import transaction
from django.utils import timezone

from lineage.store.bulk import delete, select_ids
from lineage.store.refresh_queue import request_refresh
from observe.common.fields import refuse_taken_name, write_entry
from observe.common.wording import shorten
from observe.incidents.actions import note_feedback, note_switch
from observe.incidents.anomalies import note_rule_change
from observe.monitors.models import Anomaly, Feedback, Monitor, MonitorRule
from observe.monitors.queries import own_rule, subjects_with_other_settings
from observe.monitors.rules import RULE_FIELDS, read_rule
from observe.monitors.terms import Ending
from observe.pipeline.tasks import refresh_at_once


@transaction.atomic
def mark_anomalies(anomalies: Collection[Anomaly], ending: str | None, by: str) -> None:
    """Marks anomalies as expected or as the new normal. With no `ending`, it takes their marks back."""
    now, earlier = timezone.now(), Feedback.objects.in_bulk([anomaly.id for anomaly in anomalies])
    changed = [one for one in anomalies if (earlier[one.id].ending if one.id in earlier else None) != ending]
    ongoing = {one.id: earlier[one.id].ongoing if one.id in earlier else one.ended_at is None for one in changed}
    if ending == Ending.NEW_NORMAL and not all(ongoing.values()):
        raise ValueError("this anomaly has already ended, so it cannot be the new normal")
    since = {one.subject: one.last_at for one in sorted(changed, key=lambda one: one.last_at, reverse=True)}
    request_refresh(since, live_at=now)  # This takes the subjects' locks before anything else is written.
    delete(Feedback, "id", ongoing)
    Feedback.objects.bulk_create(
        Feedback(
            id=one.id,
            ending=ending,
            last_at=one.last_at,
            ended_at=one.ended_at or now,
            ongoing=ongoing[one.id],
            given_by=by,
            given_at=now,
        )
        for one in changed
        if ending
    )
    refresh_at_once(since)
    note_feedback(changed, ending, by)


@transaction.atomic
def save_rule(wanted: MonitorRule, id: int | None = None, by: str = "") -> tuple[MonitorRule, bool]:
    """Creates a rule, or updates the rule with this id. Also returns whether anything changed."""
    refuse_taken_name(MonitorRule, "monitor rule", wanted.name, id)
    if id and write_entry(old := MonitorRule.objects.get(id=id), RULE_FIELDS) == write_entry(wanted, RULE_FIELDS):
        return old, False
    wanted.pk = id
    wanted.save()
    _apply_rules(by)
    return wanted, True


@transaction.atomic
def delete_rule(rule: MonitorRule, by: str = "") -> None:
    rule.delete()
    _apply_rules(by)


@transaction.atomic
def set_own_rule(monitor: Monitor, settings: Mapping[str, str], by: str = "") -> None:
    """Gives these settings to this kind of monitor on its table or job. Empty settings delete the rule."""
    rule, subject = own_rule(monitor), monitor.dataset or monitor.job
    if subject and any(settings.values()):
        name = f"{monitor.kind.capitalize()} of {shorten(subject.name, 150)}"
        if MonitorRule.objects.filter(name=name).exists():
            name = f"{name} ({subject.id})"
        on = {"dataset" if monitor.dataset else "job": {"namespace": subject.namespace, "name": subject.name}}
        data = {"name": rule.name if rule else name, "kinds": [monitor.kind], **on, **settings}
        save_rule(read_rule(data), rule.id if rule else None, by)
    elif rule:
        delete_rule(rule, by)


def _apply_rules(by: str) -> None:
    subjects, now = subjects_with_other_settings(), timezone.now()
    request_refresh(dict.fromkeys(subjects, now), live_at=now)
    ongoing = select_ids(Anomaly, "id", "subject", subjects, "ended_at IS NULL")
    were_off = _switched_off(subjects)
    refresh_at_once(subjects)
    note_rule_change(ongoing, by)
    are_off = _switched_off(subjects)
    for ids, is_on in ((are_off - were_off, False), (were_off - are_off, True)):
        note_switch(list(Anomaly.objects.select_related("dataset").in_bulk(ids).values()), is_on, by)


def _switched_off(subjects: Collection[int]) -> set[int]:
    return select_ids(Anomaly, "id", "subject", subjects, "ending = %s", Ending.SWITCHED_OFF.value)
