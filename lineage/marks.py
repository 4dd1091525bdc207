"""The queue of datasets and jobs whose current state lags behind their history."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from lineage.events.values import EARLIEST
from lineage.models import Mark
from lineage.storage import upsert


def mark(since: Mapping[int, datetime], live_at: datetime | None = None, held_until: datetime | None = None) -> None:
    rows = [{"id": key, "since": at, "live_at": live_at, "held_until": held_until} for key, at in since.items()]
    upsert(Mark, rows, take=["held_until"], least=["since", "live_at"])


def mark_whole(ids: Iterable[int], live_at: datetime | None = None) -> None:
    mark(dict.fromkeys(ids, EARLIEST), live_at)


def claim(limit: int) -> list[Mark]:
    """Holds some marks until the transaction ends. Those of live events come first."""
    free = Mark.objects.select_for_update(skip_locked=connection.features.has_select_for_update_skip_locked)
    live = list(free.filter(live_at__isnull=False).order_by("live_at")[:limit])
    return live or list(free.filter(Q(held_until=None) | Q(held_until__lte=timezone.now()))[:limit])
