"""The queue of datasets and jobs whose current state lags behind their history.

A refresh request is also the lock on its dataset or job. A transaction takes all of its requests at once and in order
of id, so that two workers cannot deadlock.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import Exists, Min, Q, QuerySet
from django.utils import timezone

from lineage.core.pairs import earliest
from lineage.events.values import EARLIEST, LATEST
from lineage.store.bulk import delete, exists, insert, row_of, select, upsert
from lineage.store.models import Dataset, DeferredRefresh, Job, Name, RefreshRequest
from lineage.store.shares import Share
from lineage.store.work import Queue, unlocked

REFRESHES = Queue("refresh", RefreshRequest, "Refreshing", about=(Dataset, Job, Name))

_locked_only: ContextVar[set[int] | None] = ContextVar("locked_only", default=None)


@row_of(RefreshRequest)
class RequestRow(NamedTuple):
    id: int
    since: datetime
    live_at: datetime | None


@contextmanager
def postponed() -> Iterator[None]:
    """Within this block of a transaction, a request only locks its subject. The caller has it refreshed later."""
    locked: set[int] = set()
    token = _locked_only.set(locked)
    try:
        yield
    finally:
        _locked_only.reset(token)
    delete(RefreshRequest, "id", locked, "since = %s", LATEST)


def request_refresh(
    since: Mapping[int, datetime],
    live_at: Mapping[int, datetime] | datetime | None = None,
    held_until: datetime | None = None,
) -> None:
    """`live_at` is one time for all the subjects, or a time for each."""
    if (locked := _locked_only.get()) is not None:
        locked.update(since)
        upsert(RefreshRequest, [{"id": key, "since": LATEST} for key in since], least=["since"])
        return
    live = live_at if isinstance(live_at, Mapping) else dict.fromkeys(since, live_at)
    rows = [{"id": key, "since": at, "live_at": live.get(key), "held_until": held_until} for key, at in since.items()]
    upsert(RefreshRequest, rows, take=["held_until"], least=["since", "live_at"])


def request_whole_refresh(ids: Iterable[int], live_at: datetime | None = None) -> None:
    """Asks for the whole history of these datasets or jobs to be looked at again."""
    request_refresh(dict.fromkeys(ids, EARLIEST), live_at)


def defer_refresh(since: Mapping[int, datetime], live_at: datetime | None = None) -> None:
    """Asks for a refresh from a transaction that already holds requests, where taking more could deadlock."""
    if _locked_only.get() is None:
        insert(DeferredRefresh, [{"subject": key, "since": at, "live_at": live_at} for key, at in since.items()])


def repeat(ids: Collection[int]) -> None:
    """Asks again for those of these refreshes that wait or are under way. One that still waits is done only once."""
    requests = select(RequestRow, "id", ids)
    insert(DeferredRefresh, [{"subject": one.id, "since": one.since, "live_at": one.live_at} for one in requests])


def promote_deferred(limit: int) -> bool:
    """Turns deferred requests into real ones, in a transaction of its own. Returns whether there were any."""
    if not exists(DeferredRefresh):
        return False
    with transaction.atomic():
        late = list(unlocked(DeferredRefresh.objects.all())[:limit])
        since = earliest((row.subject, row.since) for row in late)
        live = earliest((row.subject, row.live_at) for row in late if row.live_at)
        rows = [{"id": key, "since": at, "live_at": live.get(key)} for key, at in since.items()]
        upsert(RefreshRequest, rows, least=["since", "live_at"])
        delete(DeferredRefresh, "id", [row.id for row in late])
    return bool(late)


def waiting(live_by: datetime | None = None) -> bool:
    """Tells whether any request waits. With `live_by`, only those of live events accepted by that time count."""
    return _any("live_at <= %s", live_by) if live_by else _any("TRUE")


def live_subjects(live_by: datetime) -> set[int]:
    """Lists the datasets and jobs that wait because of live events accepted by that time."""
    deferred = DeferredRefresh.objects.filter(live_at__lte=live_by).values_list("subject", flat=True)
    return set(deferred.union(REFRESHES.rows().filter(live_at__lte=live_by).values_list("id"), all=True))


def live_more_than(count: int) -> bool:
    return REFRESHES.waiting("live_at IS NOT NULL", beyond=count)


def loading() -> bool:
    """Tells whether any request is left from an import or a rebuild."""
    return _any("live_at IS NULL")


def whole_waiting() -> bool:
    """Tells whether any request for a subject's whole history waits."""
    return _any("since <= %s", EARLIEST)


def is_loading() -> Exists:
    """Gives `loading` as a part of another query. It leaves out deferred requests, which are promoted at once."""
    return Exists(REFRESHES.rows().filter(live_at=None))


def due_requests() -> QuerySet[RefreshRequest]:
    """Selects the waiting requests, except those that an import holds and no live event is behind."""
    return REFRESHES.rows().filter(Q(live_at__isnull=False) | Q(held_until=None) | Q(held_until__lte=timezone.now()))


def _any(where: str, *params: object) -> bool:
    # A request can move between the two tables during these queries, so the first table is read again at the end.
    deferred = partial(exists, DeferredRefresh, where, *params)
    return deferred() or REFRESHES.waiting(where, *params) or deferred()


def next_ids(limit: int, newest: bool, share: Share) -> list[int]:
    """Lists requests that no worker holds. Those of live events come first, and with `newest`, only the latest do."""
    with transaction.atomic() if connection.features.has_select_for_update_skip_locked else nullcontext():
        free = unlocked(share.of(due_requests())).values_list("id", flat=True)
        live = list(free.filter(live_at__isnull=False).order_by("-live_at" if newest else "live_at")[:limit])
        if live or newest:
            return live
        return list(free[:limit])


def claim(ids: list[int]) -> list[RefreshRequest]:
    """Locks those of these requests that are still there and free, until the transaction ends."""
    return list(unlocked(RefreshRequest.objects.filter(id__in=ids)))


def oldest_live_at() -> datetime | None:
    """Gives the time of acceptance of the oldest live event that still waits for its refresh."""
    return REFRESHES.rows().aggregate(oldest=Min("live_at"))["oldest"]  # type: ignore[no-any-return]


def revisit(ids: Collection[int]) -> None:
    """Asks for a refresh of datasets and jobs that were changed without a lock on their refresh requests.

    The refresh moves their daily counts, and corrects anything that another worker stored meanwhile. It sends no alert.
    """
    defer_refresh(dict.fromkeys(ids, timezone.now()))
