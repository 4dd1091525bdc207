"""Records and undoes a person's statement that two names are one dataset."""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.names import DatasetName, namespace_id
from lineage.events.values import EARLIEST, LATEST
from lineage.fold.merging import regroup
from lineage.store.bulk import upsert
from lineage.store.models import Alias, Name
from lineage.store.models.graph import UNSEEN


@transaction.atomic
def confirm(one: DatasetName, other: DatasetName, by: str) -> Alias:
    """Makes the two names one dataset. Either may be a name that no event has used yet."""
    if one.id == other.id:
        raise ValueError(f"{one.name} and {other.name} are already spellings of one name")
    alias, _ = Alias.objects.get_or_create(
        id=make_id("alias", *sorted((one.id, other.id))),
        defaults={
            "name_id": one.id,
            "namespace": one.namespace,
            "name": one.name,
            "other_id": other.id,
            "other_namespace": other.namespace,
            "other_name": other.name,
            "created_by": by,
            "created_at": timezone.now(),
        },
    )
    apply([alias])
    return alias


@transaction.atomic
def undo(alias: Alias) -> None:
    ids = [alias.name_id, alias.other_id]
    alias.delete()
    regroup(ids)


def apply(aliases: Iterable[Alias]) -> None:
    names = [
        name
        for alias in aliases
        for name in (DatasetName(alias.namespace, alias.name), DatasetName(alias.other_namespace, alias.other_name))
    ]
    unseen = {"spelled": UNSEEN, "first_seen": LATEST, "last_seen": EARLIEST}
    rows = {
        name.id: {
            "id": name.id,
            "dataset_id": name.id,
            "namespace_id": namespace_id(name.namespace),
            **name._asdict(),
            **unseen,
        }
        for name in names
    }
    upsert(Name, rows.values())
    regroup(rows)
