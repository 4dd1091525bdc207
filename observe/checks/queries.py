"""Finds a table's checks, their results, and the runs that a gate must wait for."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet

from lineage.events.producers.connection import identity
from lineage.store.bulk import exists
from lineage.store.models import Name
from observe.checks.models import CheckRule
from observe.checks.specs import asserts_the_same
from observe.quality.identity import check_ids
from observe.quality.models import Check
from observe.warehouses.models import MeasuredTable

COMMITTING = timedelta(seconds=30)  # A result may become visible this long after the time that it was stored at.


def rules_of(dataset_id: int) -> QuerySet[CheckRule]:
    """Lists the checks on any of a dataset's names."""
    return CheckRule.objects.filter(name_id__in=Name.objects.filter(dataset=dataset_id).values("id")).order_by("name")


def rule_like(wanted: CheckRule, dataset_id: int) -> CheckRule | None:
    """Finds a check of the dataset that asserts the same, whatever its name."""
    return next((rule for rule in rules_of(dataset_id) if asserts_the_same(rule, wanted)), None)


def measured_table(dataset_id: int) -> MeasuredTable | None:
    found = MeasuredTable.objects.filter(dataset=dataset_id, included=True, seen__isnull=False)
    return found.select_related("connection").order_by("id").first()


def check_id_of(rule: CheckRule) -> int:
    return _check_ids([rule])[0]


def with_checks(rules: Sequence[CheckRule]) -> list[tuple[CheckRule, Check | None]]:
    """Gives each the `Check` that holds its results, once it has one."""
    ids = _check_ids(rules)
    checks = Check.objects.in_bulk(ids)
    return [(rule, checks.get(key)) for rule, key in zip(rules, ids, strict=True)]


def _check_ids(rules: Sequence[CheckRule]) -> list[int]:
    return check_ids((*identity(rule.name_id, rule.name), 0) for rule in rules)


def unsettled_since(moment: datetime) -> list[CheckRule]:
    """Lists the checks that wait for a run, or whose result may still be on its way to their table's status."""
    recent = Q(asked__gt=F("answered")) | Q(stored_at__gte=moment - COMMITTING)
    return list(CheckRule.objects.filter(recent).only("name_id", "asked")) if exists(CheckRule) else []
