"""Creates or updates all that a file describes, or none of it."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from django.db import transaction
from django.db.models import Model

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.fold.merging import hold_folds
from lineage.store.models import Alias, Job, Name
from observe.alerts.channels import ROUTE_FIELDS
from observe.alerts.models import Route
from observe.alerts.specs import EXPOSURES, read_route, save_route
from observe.catalog.exposures.models import Statement
from observe.catalog.exposures.specs import read_exposure, save_exposure
from observe.checks import changes as check_changes
from observe.checks import specs as check_specs
from observe.checks.models import CheckRule
from observe.common.inputs import Fields, InputError, Place, read_reference
from observe.monitors.models import MonitorRule
from observe.monitors.rules import read_rule
from observe.pipeline.changes.connections import withdraw_values
from observe.pipeline.changes.environments import save_environment
from observe.pipeline.changes.maintenance import save_window
from observe.pipeline.changes.monitors import save_rule
from observe.scope.environments.models import Environment
from observe.scope.environments.queries import contents
from observe.scope.environments.specs import read_environment
from observe.scope.hiding.rules import add_rules, read_rules
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.specs import read_window
from observe.scope.naming import Naming
from observe.scope.products.models import Product
from observe.scope.products.specs import read_product
from observe.scope.specs import PATTERNS, Match, count_matches
from observe.slas.changes import save_product, save_sla
from observe.slas.models import Sla
from observe.slas.specs import read_sla
from observe.warehouses.specs import count_tables, read_connection, save_connection

AUTHOR = "observe apply"  # Timelines and lists show this where they would name the person who made a change.
VARIABLE = re.compile(r"\$\{(\w+)\}")
Counter = Callable[[Naming], list[Match]]  # Counting is slow, so it waits until the transaction has ended.


class AppliedEntry(NamedTuple):
    action: Literal["created", "updated", "unchanged"]
    noun: str
    name: str
    matches: Counter | None = None


@dataclass
class ApplyReport:
    entries: list[AppliedEntry] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # The datasets and jobs that no event has named.
    errors: list[InputError] = field(default_factory=list)

    def add(
        self, noun: str, name: str, place: Place, existed: bool, changed: bool, matches: Counter | None = None
    ) -> None:
        if any((entry.noun, entry.name) == (noun, name) for entry in self.entries):
            raise InputError((*place, "name"), f"The {noun} '{name}' is described twice.")
        self.entries.append(
            AppliedEntry("created" if not existed else "updated" if changed else "unchanged", noun, name, matches)
        )


def apply(data: object, dry_run: bool = False) -> ApplyReport:
    # Environments and products come first, since the others refer to them.
    sections = {
        "environments": _apply_environment,
        "products": _apply_product,
        "slas": _apply_sla,
        "routes": _apply_route,
        "monitors": _apply_monitor_rule,
        "exposures": _apply_exposure,
        "maintenance": _apply_window,
        "hidden": _apply_hidden,
        "aliases": _apply_alias,
        "connections": _apply_connection,
        "checks": _apply_check,
    }
    report, fields = ApplyReport(), Fields(data, (), sections)
    with transaction.atomic():
        if "aliases" in fields:
            hold_folds()  # A merge needs this, and it must come before the locks that the other sections take.
        for key, save in sections.items():
            for item, place in fields.items(key):
                try:
                    save(item, place, report)
                except InputError as error:
                    report.errors.append(error)
        transaction.set_rollback(dry_run or bool(report.errors))
    return report


def _id_of(model: type[Model], name: str) -> int | None:
    return model._default_manager.filter(name=name).values_list("pk", flat=True).first()


def _apply_environment(item: object, place: Place, report: ApplyReport) -> None:
    wanted = read_environment(item, place)
    id, matches = _id_of(Environment, wanted.name), partial(count_matches, vars(wanted))
    report.add("environment", wanted.name, place, bool(id), save_environment(wanted, id)[1], matches)
    if not any(contents(wanted.name)):
        report.unseen.append(f"anything in the environment {wanted.name}")


def _apply_product(item: object, place: Place, report: ApplyReport) -> None:
    wanted = read_product(item, place)
    id = _id_of(Product, wanted["name"])
    report.add("product", wanted["name"], place, bool(id), save_product(wanted, id, AUTHOR)[1])
    _note_unseen_datasets(wanted["members"], report)


def _note_unseen_datasets(names: Collection[DatasetName], report: ApplyReport) -> None:
    seen = set(Name.objects.filter(id__in=[name.id for name in names]).values_list("id", flat=True))
    report.unseen += [f"the dataset {name.name} in {name.namespace}" for name in names if name.id not in seen]


def _apply_exposure(item: object, place: Place, report: ApplyReport) -> None:
    wanted = read_exposure(item, place)
    report.add("exposure", ".".join(filter(None, [wanted.project, wanted.name])), place, *save_exposure(wanted))
    _note_unseen_datasets([DatasetName(*name) for name in wanted.datasets], report)
    if not Statement.objects.filter(exposure_id=wanted.id, name_id__isnull=False).exists():
        report.unseen.append(f"the exposure {wanted.name} of the dbt project {wanted.project}")


def _apply_window(item: object, place: Place, report: ApplyReport) -> None:
    wanted = read_window(item, place)
    id, matches = _id_of(Window, wanted["name"]), partial(count_matches, wanted)
    report.add("maintenance window", wanted["name"], place, bool(id), save_window(wanted, id, AUTHOR)[1], matches)


def _apply_hidden(item: object, place: Place, report: ApplyReport) -> None:
    rules = read_rules(item, place, AUTHOR)
    new = add_rules(rules)
    for rule in rules:
        matches = partial(count_matches, {rule.kind: [rule.pattern]})
        report.entries.append(
            AppliedEntry("created" if rule.id in new else "unchanged", f"rule to hide {rule.kind}", str(rule), matches)
        )


def _apply_sla(item: object, place: Place, report: ApplyReport) -> None:
    old = Sla.objects.filter(name=read_sla(item, place).name).first()
    sla, changed = save_sla(read_sla(item, place, paused=bool(old and old.paused)), old.id if old else None, AUTHOR)
    report.add("SLA", sla.name, place, old is not None, changed)
    _note_if_unseen(sla, report)


def _apply_monitor_rule(item: object, place: Place, report: ApplyReport) -> None:
    wanted = read_rule(item, place)
    id, matches = _id_of(MonitorRule, wanted.name), partial(count_matches, vars(wanted))
    report.add("monitor rule", wanted.name, place, bool(id), save_rule(wanted, id, AUTHOR)[1], matches)
    _note_if_unseen(wanted, report)


def _note_if_unseen(entry: Sla | MonitorRule, report: ApplyReport) -> None:
    if entry.subject and not (Job if entry.on == "job" else Name).objects.filter(id=entry.subject).exists():
        report.unseen.append(f"the {entry.on} {entry.subject_name} in {entry.subject_namespace}")


def _apply_route(item: object, place: Place, report: ApplyReport) -> None:
    if isinstance(item := _with_secrets(item, place), dict):
        item["escalate"] = _with_secrets(item.get("escalate"), (*place, "escalate"))
    spec = read_route(item, place)
    old = Route.objects.filter(name=spec.values["name"]).first()
    route, changed = save_route(spec, old)
    matches = partial(count_matches, spec.values, fields=[*PATTERNS, EXPOSURES])
    report.add("route", route.name, place, old is not None, changed, matches)


def _with_secrets(item: object, place: Place) -> object:
    if not isinstance(item, dict):
        return item
    return item | {
        each.key: _expand_variables(item.get(each.key), (*place, each.key)) for each in ROUTE_FIELDS if each.secret
    }


def _expand_variables(value: object, place: Place) -> object:
    """Replaces each ${NAME} from the environment, so that a file in version control need hold no secret."""
    if not isinstance(value, str):
        return value
    for name in VARIABLE.findall(value):
        if not os.environ.get(name):
            raise InputError(place, f"The environment variable {name} is not set.")
    return VARIABLE.sub(lambda found: os.environ[found[1]], value)


def _apply_alias(item: object, place: Place, report: ApplyReport) -> None:
    fields = Fields(item, place, ["dataset", "same_as"])
    one, other = (read_reference(fields.data.get(key, {}), (*place, key)) for key in ("dataset", "same_as"))
    if one.id == other.id:
        raise InputError(place, "These are already spellings of one name.")
    existed = Alias.objects.filter(name_id__in=[one.id, other.id], other_id__in=[one.id, other.id]).exists()
    if not existed:
        aliases.confirm(one, other, AUTHOR)
    name = f"{one.name} in {one.namespace} = {other.name} in {other.namespace}"
    report.entries.append(AppliedEntry("unchanged" if existed else "created", "alias", name))


def _apply_connection(item: object, place: Place, report: ApplyReport) -> None:
    wanted = read_connection(item, place)
    report.add("connection", wanted.name, place, *save_connection(wanted), lambda _: count_tables(wanted))
    withdraw_values()
    if not Name.objects.filter(namespace_id=wanted.namespace_id).exists():
        report.unseen.append(f"the namespace {wanted.namespace}")


def _apply_check(item: object, place: Place, report: ApplyReport) -> None:
    wanted = check_specs.read_rule(item, place, from_file=True)
    id = CheckRule.objects.filter(name_id=wanted.name_id, name=wanted.name).values_list("id", flat=True).first()
    changed = check_changes.save_rule(wanted, id, AUTHOR, from_file=True)[1]
    report.add("check", f"{wanted} in {wanted.namespace}", place, bool(id), changed)
    _note_unseen_datasets([name for name in (wanted.dataset, wanted.parent) if name], report)
