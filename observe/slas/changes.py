"""Creates, changes, pauses and deletes SLAs, and the data products that they can be on."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from lineage.store.rows import datasets_of
from observe.common.fields import refuse_taken_name
from observe.common.inputs import InputError
from observe.incidents.endings import Ending
from observe.incidents.misses import announce_misses, end_miss, rename_misses
from observe.incidents.models import Impact, Incident, Removal
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import leave_notice, review_holds
from observe.incidents.removals import note_removed
from observe.scope.products.models import Member, Product
from observe.slas.dependencies import set_dependencies, subjects
from observe.slas.judging.storage import recent_verdicts
from observe.slas.models import Sla
from observe.slas.specs import KINDS, OPTIONS

# Editing a SUBJECT field ends an open miss, editing TERMS restarts the SLA, and editing LABELS does neither.
SUBJECT = ["on", "subject", "product_id", "kind"]
LABELS = ["name", "subject_namespace", "subject_name", "warn_early", "owner", "description"]
TERMS = SUBJECT + [field.attribute or field.key for field in KINDS + OPTIONS if field.key not in LABELS]


def _differ(one: Sla, other: Sla, names: Iterable[str]) -> bool:
    return any(getattr(one, name) != getattr(other, name) for name in names)


@transaction.atomic
def save_sla(wanted: Sla, id: int | None = None, by: str = "") -> tuple[Sla, bool]:
    """Creates an SLA, or updates the SLA with that id. Also returns whether anything changed."""
    refuse_taken_name(Sla, "SLA", wanted.name, id)
    if id is None:
        _restart(wanted, by, None)
        return wanted, True
    sla = Sla.objects.select_for_update().get(id=id)
    if not _differ(sla, wanted, TERMS + LABELS):
        return sla, False
    new_terms, new_subject, new_kind = (_differ(sla, wanted, names) for names in (TERMS, SUBJECT, ["kind"]))
    carried_from = None if new_subject else _owed_from(sla)
    if wanted.name != sla.name:
        rename_misses(sla.id, sla.name, wanted.name)
    if wanted.owner != sla.owner:
        announce_misses([sla.id])
    if wanted.paused or new_subject:
        _end_miss(sla, Ending.PAUSED if wanted.paused else Ending.EDITED, by)
    for name in TERMS + LABELS:
        setattr(sla, name, getattr(wanted, name))
    if new_kind:
        sla.recent = recent_verdicts(sla)
    if new_terms:
        _restart(sla, by, carried_from)
    else:
        sla.revision, sla.forecast_at = sla.revision + 1, sla.forecast_at and timezone.now()
        sla.save()
    return sla, True


@transaction.atomic
def set_paused(id: int, paused: bool, by: str = "") -> Sla:
    wanted = Sla.objects.select_for_update().get(id=id)
    wanted.paused = paused
    return save_sla(wanted, id, by)[0]


@transaction.atomic
def delete_sla(id: int, by: str = "") -> None:
    for sla in Sla.objects.select_for_update().filter(id=id):
        _end_miss(sla, Ending.DELETED, by)
        note_removed(Removal.Reason.SLA, [id], by, sla.owner)
        sla.delete()


def note_prune(cutoff: datetime) -> None:
    """Makes final the verdicts that rest on events from before this time. A judgement under way starts again."""
    Sla.objects.exclude(pruned_before__gte=cutoff).update(pruned_before=cutoff, revision=F("revision") + 1)


def _owed_from(sla: Sla) -> datetime | None:
    """Gives the time from which a restarted SLA must look back, so that an edit or a pause does not forgive a miss.

    The miss goes on for as long as the new terms would count it.
    """
    if sla.misses.filter(ended_at=None).exists():
        return sla.carried_from or sla.since
    return sla.carried_from if sla.judged_until == sla.since else None


def _end_miss(sla: Sla, ending: Ending, by: str) -> None:
    now = timezone.now()
    if sla.misses.filter(ended_at=None).update(ended_at=now, ending=ending, ended_by=by):
        end_miss(sla.id, now, ending, by)
        sla.state = Sla.State.PENDING


def _restart(sla: Sla, by: str, carried_from: datetime | None) -> None:
    """Applies the SLA's terms from now on. Past periods keep their verdicts, and paused time is never judged."""
    now = timezone.now()
    if sla.state == Sla.State.PAUSED:
        sla.pauses.create(started_at=sla.since, ended_at=now)
    sla.since = sla.judged_until = now
    sla.changed_by, sla.carried_from = by, carried_from
    sla.due_at = None if sla.paused else now
    sla.deadline = sla.forecast_at = sla.outlook = None
    sla.revision += 1
    if sla.paused:
        sla.state, sla.reason = Sla.State.PAUSED, "Nothing is judged while it is paused."
    elif sla.state != Sla.State.MISSED:
        sla.state, sla.reason = Sla.State.PENDING, "It has yet to be judged."
    sla.save()
    sla.dependencies.all().delete()
    set_dependencies(sla, subjects(sla), upstream=False)


@transaction.atomic
def delete_product(product: Product, by: str = "") -> None:
    """Refuses while an SLA or a route uses the product. A route that lost its product would match everything."""
    users = [f"the SLA '{sla}'" for sla in product.slas.all()]
    users += [f"the route '{route}'" for route in product.routes.all()]
    if users:
        raise InputError((), f"'{product}' is still used by {', '.join(users)}.")
    note_removed(Removal.Reason.PRODUCT, [product.id], by, product.owner)
    product.delete()
    review_holds()


@transaction.atomic
def save_product(wanted: dict[str, Any], id: int | None, by: str = "") -> tuple[Product, bool]:
    """Creates a product, or updates the product with that id. Also returns whether anything changed.

    A change of its datasets restarts its SLAs, because they then make a different promise.
    """
    refuse_taken_name(Product, "data product", wanted["name"], id)
    product = Product.objects.select_for_update().get(id=id) if id else Product()
    values = dict(wanted)
    members = values.pop("members")
    changed = any(getattr(product, key) != value for key, value in values.items())
    if id and product.owner != values.get("owner", product.owner):
        _tell_new_owner(product)
    vars(product).update(values)
    product.save()
    if set(product.members.values_list("name_id", flat=True)) == {name.id for name in members}:
        return product, changed
    product.members.all().delete()
    Member.objects.bulk_create(Member(product=product, name_id=name.id, **name._asdict()) for name in members)
    for sla in product.slas.select_for_update():
        _restart(sla, by, _owed_from(sla))
    review_holds()
    return product, True


def _tell_new_owner(product: Product) -> None:
    """Has the alerts of a product's open incidents planned again, which takes them to whoever has yet to hear."""
    announce_misses(list(product.slas.values_list("id", flat=True)))
    datasets = datasets_of(product.dataset_names()).values()
    impacts = Impact.objects.filter(dataset_id__in=datasets, incident__state=Incident.State.OPEN)
    for id in set(impacts.values_list("incident_id", flat=True)):
        leave_notice(Notice.Topic.ESCALATION, id, "")
