"""Finds the SLAs that the clock or new events may have changed."""

from collections.abc import Iterable

from lineage.models import Mark, Name
from observe.slas.models import Interest, Touch

CHUNK = 5000


def touch(marks: Iterable[Mark]) -> None:
    """Note that these datasets and jobs changed. Call it in the transaction that refreshes them."""
    changed = {mark.id: mark for mark in marks}
    if not changed or not Interest.objects.exists():
        return
    ids, touches = list(changed), dict[int, Touch]()
    for at in range(0, len(ids), CHUNK):
        chunk = ids[at : at + CHUNK]
        names = dict(Name.objects.filter(dataset_id__in=chunk).values_list("id", "dataset_id"))
        for interest in Interest.objects.filter(subject__in={*chunk, *names}):
            mark = changed[names.get(interest.subject, interest.subject)]
            news = touches.setdefault(interest.sla_id, Touch(sla_id=interest.sla_id, live=False))
            news.live |= mark.live_at is not None
            if not interest.upstream:
                news.since = min(mark.since, news.since or mark.since)
    Touch.objects.bulk_create(touches.values())
