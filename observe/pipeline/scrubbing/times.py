"""Corrects the stored events that are dated after their arrival, as ingest now does."""

from contextlib import suppress
from datetime import datetime

import zstandard
from django.db.models import F, Max, Q, QuerySet

from lineage.events.event import NotAnEventError
from lineage.events.values import EARLIEST
from lineage.fold import queue
from lineage.ingest import warnings
from lineage.ingest.acceptance import MAX_BATCH, accept, decode
from lineage.ingest.clocks import EventTimeRow, correct_among
from lineage.store.bulk import lock
from lineage.store.models import Event
from observe.incidents.failures import LOCK
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.pipeline.refolding import refold
from observe.pipeline.scrubbing.secrets import in_pages

# A refresh recognises a failure by its times, so these fields move with the events to keep it in its incident.
TIMES = {
    Failure: ("started_at", "traced_at", "last_at", "ended_at"),
    Incident: ("opened_at", "resolved_at"),
    TimelineEntry: ("at",),
}


def correct_times(page: QuerySet[Event]) -> None:
    """Corrects each post that has such an event in this page, with the rows and the failures of its runs."""
    ahead = page.filter(at__gt=F("received_at"), own=None).order_by("-id")
    posts = dict(ahead.values_list("received_at", "id"))  # This keeps the first id of each post.
    moved: dict[datetime, datetime] = {}
    ids: list[int] = []
    for arrived, key in sorted(posts.items(), key=lambda post: post[1]):
        ids += _correct_post(_post(key, arrived), arrived, moved)
    for start in range(0, len(ids), queue.BATCH):
        changed, position = Event.objects.filter(id__in=ids[start : start + queue.BATCH], state=Event.State.FOLDED), 0
        while position := queue.fold_again(changed.filter(id__gt=position), {}, lambda events, _: refold(events, {})):
            continue
    _move_failures(moved)


def _post(key: int, arrived: datetime) -> QuerySet[Event]:
    """Selects the events that arrived together with this one. They stand side by side in the log."""
    others = Event.objects.exclude(received_at=arrived).values_list("id", flat=True)
    before, after = others.filter(id__lt=key).order_by("-id").first(), others.filter(id__gt=key).order_by("id").first()
    return Event.objects.filter(id__gt=before or 0, id__lt=after or key + MAX_BATCH, received_at=arrived)


def _correct_post(post: QuerySet[Event], arrived: datetime, moved: dict[datetime, datetime]) -> list[int]:
    """Returns the ids of the events that changed, and adds each time that was corrected to `moved`."""
    sent = {}
    for key, body in in_pages(post, "body"):
        with suppress(NotAnEventError, zstandard.ZstdError):  # The fold sets such an event aside.
            sent[key] = accept(decode(zstandard.decompress(body)))
    if not sent:
        return []
    runs = {one.event.subject for one in sent.values() if one.event.run_id and one.event.at > arrived}
    earlier = Event.objects.filter(id__lt=min(sent), superseded=False).values_list(*EventTimeRow._fields)
    stored = [EventTimeRow(*row) for run in runs for row in earlier.filter(subject=run)]
    last = Event.objects.filter(sent_at__isnull=False, at__lte=arrived).aggregate(at=Max("at"))["at"]
    corrected = correct_among(list(sent.values()), arrived, stored, last or EARLIEST)
    changed = {key: one for key, one in zip(sent, corrected, strict=True) if one is not sent[key]}
    for key, one in changed.items():
        Event.objects.filter(id=key).update(at=one.event.at, sent_at=one.sent_at, body=one.body)
        moved[sent[key].event.at] = one.event.at
    warnings.note_events(list(changed.values()), arrived)
    return list(changed)


def _move_failures(moved: dict[datetime, datetime]) -> None:
    if not moved:
        return
    lock([LOCK])
    for model, fields in TIMES.items():
        within = Q.create([(f"{field}__range", (min(moved), max(moved))) for field in fields], Q.OR)
        for key, *times in model._default_manager.filter(within).values_list("pk", *fields):
            if values := {field: moved[at] for field, at in zip(fields, times, strict=True) if at in moved}:
                model._default_manager.filter(pk=key).update(**values)
