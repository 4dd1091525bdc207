"""Stores and removes the checks that people state."""

from itertools import chain, count

from django.db import IntegrityError, transaction
from django.utils import timezone

from lineage.events.producers.connection import removal_event
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from observe.checks.models import CheckRule
from observe.checks.queries import rule_like, rules_of
from observe.checks.schedule import INSTANT, ask, last_write_of
from observe.checks.specs import write_rule
from observe.common.inputs import InputError

STATE = ("due_at", "leased_until", "asked", "answered", "result_at", "stored_at")


@transaction.atomic
def save_rule(wanted: CheckRule, id: int | None, by: str, from_file: bool = False) -> tuple[CheckRule, bool]:
    """Returns the check, and whether anything changed. A check that is new or changed runs at once."""
    old = CheckRule.objects.select_for_update().filter(id=id or 0).first()
    if old and old.sql and not from_file:
        raise InputError((), "This check has SQL of its own, so only `observe apply` can change it.")
    if old and write_rule(old) == write_rule(wanted):
        return old, False
    wanted.pk, wanted.changed_by = old.id if old else None, by
    for name in STATE if old else ():
        setattr(wanted, name, getattr(old, name))
    try:
        with transaction.atomic():
            wanted.save()
    except IntegrityError:
        raise InputError(("name",), f"Another check of this table is named '{wanted.name}'.") from None
    if old and (old.name_id, old.name) != (wanted.name_id, wanted.name):
        _retire(old)
    ask(CheckRule.objects.filter(id=wanted.id), written_at=last_write_of(wanted))
    wanted.refresh_from_db()
    return wanted, True


def add_offered(wanted: CheckRule, dataset_id: int, by: str) -> tuple[CheckRule, bool]:
    """Adds a check that was suggested, under a name that is free. Returns it, and whether the table lacked it."""
    if same := rule_like(wanted, dataset_id):
        return same, False
    taken = set(rules_of(dataset_id).values_list("name", flat=True))
    names = chain([wanted.name], (f"{wanted.name[:190]}-{number}" for number in count(2)))
    wanted.name = next(name for name in names if name not in taken)
    return save_rule(wanted, None, by)


@transaction.atomic
def delete_rule(id: int) -> None:
    if rule := CheckRule.objects.select_for_update().filter(id=id).first():
        _retire(rule)
        rule.delete()


def _retire(rule: CheckRule) -> None:
    """Its results stay, as those of a retired check."""
    if rule.result_at:
        log.append([accept(removal_event(rule.dataset, max(timezone.now(), rule.result_at + INSTANT), rule.name))])
