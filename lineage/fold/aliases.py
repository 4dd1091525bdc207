"""Records and undoes a person's statement that two names are one dataset, or that they are two."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from lineage.core.names import DatasetName, namespace_id
from lineage.events.values import EARLIEST, LATEST
from lineage.fold.merging import hold_folds, pair_id, regroup
from lineage.store import drafts
from lineage.store.models import Alias, Name, Separation
from lineage.store.models.graph import UNSEEN


@transaction.atomic
def confirm(one: DatasetName, other: DatasetName, by: str) -> Alias:
    """Makes the two names one dataset. Either may be a name that no event has used yet."""
    if one.id == other.id:
        raise ValueError(f"{one.name} and {other.name} are already spellings of one name")
    alias, _ = Alias.objects.get_or_create(id=pair_id(one.id, other.id), defaults=statement(one, other, by))
    apply([alias], timezone.now())
    return alias


@transaction.atomic
def separate(one: DatasetName, other: DatasetName, by: str) -> None:
    """Keeps two names apart, even if a producer links them or they are suggested as one table."""
    Separation.objects.get_or_create(id=pair_id(one.id, other.id), defaults=statement(one, other, by))
    regroup([one.id, other.id], timezone.now())


def statement(one: DatasetName, other: DatasetName, by: str) -> dict[str, object]:
    names = {"name_id": one.id, **one._asdict(), "other_id": other.id}
    names |= {"other_namespace": other.namespace, "other_name": other.name}
    return names | {"created_by": by, "created_at": timezone.now()}


@transaction.atomic
def undo(stated: Alias | Separation) -> None:
    ids = [stated.name_id, stated.other_id]
    stated.delete()
    regroup(ids, timezone.now())


def apply(aliases: Iterable[Alias], live_at: datetime | None = None) -> None:
    unseen = {"source": UNSEEN, "spelled_at": EARLIEST, "tie": 0, "first_seen": LATEST, "last_seen": EARLIEST}
    rows = {}
    for alias in aliases:
        for name in (DatasetName(alias.namespace, alias.name), DatasetName(alias.other_namespace, alias.other_name)):
            ids = {"id": name.id, "dataset_id": name.id, "namespace_id": namespace_id(name.namespace)}
            rows[name.id] = ids | name._asdict() | unseen
    hold_folds()
    drafts.merge(Name, rows.values())
    regroup(rows, live_at)
