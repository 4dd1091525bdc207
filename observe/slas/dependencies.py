"""Finds the SLAs that the clock or new events may have changed."""

from collections.abc import Iterable

from lineage.store.models import Name, RefreshRequest
from observe.slas.models import PendingChange, Sla, SlaDependency

CHUNK = 5000


def note_changes(requests: Iterable[RefreshRequest]) -> None:
    """Note that these datasets and jobs changed. Call it in the transaction that refreshes them."""
    changed = {request.id: request for request in requests}
    if not changed or not SlaDependency.objects.exists():
        return
    ids, touches = list(changed), dict[int, PendingChange]()
    for at in range(0, len(ids), CHUNK):
        chunk = ids[at : at + CHUNK]
        names = dict(Name.objects.filter(dataset_id__in=chunk).values_list("id", "dataset_id"))
        for interest in SlaDependency.objects.filter(subject__in={*chunk, *names}):
            request = changed[names.get(interest.subject, interest.subject)]
            news = touches.setdefault(interest.sla_id, PendingChange(sla_id=interest.sla_id, live=False))
            news.live |= request.live_at is not None
            if not interest.upstream:
                news.since = min(request.since, news.since or request.since)
    PendingChange.objects.bulk_create(touches.values())


def subjects(sla: Sla) -> set[int]:
    return {sla.subject} if sla.subject else set(sla.dataset_names())


def follow(sla: Sla, wanted: set[int], upstream: bool) -> None:
    interests = sla.interests.filter(upstream=upstream)
    if (followed := set(interests.values_list("subject", flat=True))) != wanted:
        interests.filter(subject__in=followed - wanted).delete()
        SlaDependency.objects.bulk_create(
            SlaDependency(sla=sla, subject=key, upstream=upstream) for key in wanted - followed
        )
