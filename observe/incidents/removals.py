"""Remembers what became of a deleted incident, check, SLA or data product, because messages still link to it."""

from collections.abc import Iterable

from django.utils import timezone

from observe.incidents.models import Removal


def note_removed(reason: Removal.Reason, ids: Iterable[int], by: str = "", owner: str | None = None) -> None:
    now = timezone.now()
    Removal.objects.bulk_create(
        [Removal(subject=key, reason=reason, at=now, by=by, owner=owner) for key in set(ids)],
        update_conflicts=True,
        unique_fields=["subject", "reason"],
        update_fields=["at", "by", "owner"],
    )


def removal_of(key: int, *reasons: Removal.Reason) -> Removal | None:
    return Removal.objects.filter(subject=key, reason__in=reasons).order_by("-at").first()


def removal_of_incident(key: int) -> Removal | None:
    return removal_of(key, Removal.Reason.WITHDRAWN, Removal.Reason.PRUNED)
