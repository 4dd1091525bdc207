"""Adds and removes the rules that hide datasets and jobs, and keeps the list of what they hide."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from django.db import transaction
from django.utils import timezone

from lineage.core.ids import job_id, make_id
from lineage.core.names import name_id
from lineage.core.pairs import grouped
from lineage.store.bulk import delete, exists, upsert
from lineage.store.models import Dataset, Job, Name
from lineage.store.refresh_queue import revisit
from observe.common.fields import Entry
from observe.common.inputs import Place
from observe.scope.hiding.models import Hidden, HidingRule
from observe.scope.hiding.twins import aliases_within, own_tables, with_visible_twin
from observe.scope.naming import Naming, every_id
from observe.scope.selector import KINDS, Kind, Pattern, Selector
from observe.scope.specs import DATASETS, JOBS

HIDING_FIELDS = [replace(DATASETS, help="Such as *_tmp or * in s3://scratch"), JOBS]


def read_rules(data: object, place: Place, by: str) -> list[HidingRule]:
    """Returns a rule for each pattern. The rules are not yet saved."""
    patterns = Entry(data, place, HIDING_FIELDS).values
    return [_rule(kind, Pattern(**each), by) for kind in KINDS for each in patterns[kind]]


def _rule(kind: Kind, pattern: Pattern, by: str, is_pattern: bool = True) -> HidingRule:
    key = make_id("hiding", kind, *pattern, is_pattern)
    return HidingRule(
        id=key, kind=kind, **pattern._asdict(), is_pattern=is_pattern, created_by=by, created_at=timezone.now()
    )


def own_rules(thing: Dataset | Job, by: str) -> list[HidingRule]:
    """Returns the rules that hide one dataset or job. A merged dataset needs one for each twin."""
    if isinstance(thing, Job):
        return [_rule("jobs", Pattern(thing.namespace, thing.name), by, is_pattern=False)]
    names = {Pattern(thing.namespace, thing.name)}
    names |= {Pattern(one.namespace, one.name) for one in own_tables(list(thing.names.all()))}
    for alias in aliases_within(Naming([thing.id]))[thing.id]:
        names |= {Pattern(alias.namespace, alias.name), Pattern(alias.other_namespace, alias.other_name)}
    return [_rule("datasets", name, by, is_pattern=False) for name in names]


@transaction.atomic
def add_rules(rules: Collection[HidingRule]) -> set[int]:
    """Returns the ids of the rules that did not exist before."""
    known = HidingRule.objects.in_bulk([rule.id for rule in rules])
    new = {rule.id: rule for rule in rules if rule.id not in known}
    HidingRule.objects.bulk_create(new.values())
    naming = Naming(_candidates(new.values()))
    matched = {key for rule in new.values() for key in _matched_by(rule, naming)}
    upsert(Hidden, [{"id": key} for key in _hidden_by(HidingRule.objects.all(), Naming(matched))])
    return set(new)


@transaction.atomic
def remove_rules(ids: Collection[int]) -> None:
    HidingRule.objects.filter(id__in=ids).delete()
    hidden = set(Hidden.objects.values_list("id", flat=True))
    freed = hidden - _hidden_by(HidingRule.objects.all(), Naming(hidden))
    delete(Hidden, "id", freed)
    revisit(freed)  # A worker that has read the old rules may be about to hide a freed dataset or job again.


def rules_hiding(id: int) -> list[HidingRule]:
    if not Hidden.objects.filter(id=id).exists():
        return []
    naming = Naming([id])
    return [rule for rule in HidingRule.objects.order_by("created_at", "id") if _matched_by(rule, naming)]


def refresh_hidden(ids: Collection[int]) -> None:
    """Applies the rules to these datasets and jobs, whose names may be new."""
    if exists(HidingRule) or exists(Hidden):
        hidden = _hidden_by(HidingRule.objects.all(), Naming(ids))
        delete(Hidden, "id", set(ids) - hidden)
        upsert(Hidden, [{"id": key} for key in hidden])


def _subject(rule: HidingRule) -> int:
    return (name_id if rule.kind == "datasets" else job_id)(rule.namespace, rule.name)


def _candidates(rules: Collection[HidingRule]) -> set[int]:
    if any(rule.is_pattern for rule in rules):
        return every_id()
    subjects = set(map(_subject, rules))
    return subjects.union(Dataset.objects.filter(names__in=subjects).values_list("id", flat=True))


def _matched_by(rule: HidingRule, naming: Naming) -> set[int]:
    if rule.is_pattern:
        kind: Kind = "datasets" if rule.kind == "datasets" else "jobs"
        return naming.matching(Selector(kind, [rule.pattern]))
    return {key} if (key := naming.owner_of.get(_subject(rule))) else set()


def _matches_name(rule: HidingRule, name: Name) -> bool:
    if rule.is_pattern:
        return Selector("datasets", [rule.pattern]).matches([(name.namespace, name.name)])
    return _subject(rule) == name.id


def _hidden_by(rules: Iterable[HidingRule], naming: Naming) -> set[int]:
    """Gives what the rules match, except for datasets in which a hidden table was merged with a visible one."""
    found = grouped((key, rule) for rule in rules for key in _matched_by(rule, naming))
    return set(found) - with_visible_twin(found, naming, _matches_name) if found else set()
