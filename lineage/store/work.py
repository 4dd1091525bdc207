"""What every queue shares: claiming rows, keeping one bad subject from stopping the rest, and trying it again.

A queue is the rows of a table that meet a condition, such as the failures that are due. Work that fits in one
transaction claims its rows with `unlocked`. Work that waits for another machine takes a `Lease`.
"""

import logging
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.db import InterfaceError, OperationalError, connection
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.store.bulk import delete, exists, save, select_ids
from lineage.store.models import SetAside

M = TypeVar("M", bound=Model)
N = TypeVar("N", bound=Model)
T = TypeVar("T")

LONGEST_WAIT = timedelta(minutes=5)
RENEWAL_GAP = timedelta(seconds=5)

logger = logging.getLogger(__name__)
_queues: list["Queue[Any]"] = []


def backoff(attempts: int, longest: timedelta = LONGEST_WAIT) -> timedelta:
    """Returns how long to wait after this many failed attempts."""
    return min(timedelta(seconds=5 << min(attempts - 1, 20)), longest)


def unlocked(rows: QuerySet[M]) -> QuerySet[M]:
    """Locks the rows until the transaction ends, and passes over those that another worker has locked."""
    return rows.select_for_update(skip_locked=connection.features.has_select_for_update_skip_locked)


def isolate(items: list[T], work: Callable[[list[T]], object], failed: Callable[[T, Exception], object]) -> None:
    """Works on a batch. If that raises, it tries each half, and so on down to the items that are at fault.

    An attempt that raises must leave nothing half done. An outage of the database is raised, and blamed on no item.
    """
    try:
        if items:
            work(items)
        return
    except Exception as error:
        if _is_outage(error):
            raise
        if len(items) == 1:
            failed(items[0], error)
            return
    isolate(items[: len(items) // 2], work, failed)
    isolate(items[len(items) // 2 :], work, failed)


def _is_outage(error: Exception) -> bool:
    """Tells an outage from a statement or value past a database's limit, which raises `OperationalError` too."""
    cause = error.__cause__
    past_limit = str(getattr(cause, "sqlstate", "")).startswith("54") or getattr(cause, "sqlite_errorcode", 0) == 1
    return isinstance(error, OperationalError | InterfaceError) and not past_limit


@dataclass(frozen=True)
class Queue(Generic[M]):
    """The rows of a model that wait for one kind of work.

    A subject whose work raises is set aside. Its rows stay where they are, so nothing is lost, but they do not count as
    waiting until it is time to try again.
    """

    name: str
    model: type[M]
    doing: str  # The work in words, which the subject's name completes.
    about: Sequence[type[Model]] = ()  # The models in which a subject is found, if not in the queue's own.
    where: str = "TRUE"
    subject: str = "id"
    longest_wait: timedelta = LONGEST_WAIT  # Between attempts.

    def __post_init__(self) -> None:
        _queues.append(self)

    def waiting(self, where: str = "TRUE", *params: object, beyond: int = 0) -> bool:
        """Tells whether more than `beyond` waiting rows meet a condition in SQL. It is cheap enough to poll."""
        aside = f"SELECT subject FROM {SetAside._meta.db_table} WHERE queue = %s AND retry_at > %s"
        condition = f"{self.where} AND {where} AND {self.subject} NOT IN ({aside})"
        return exists(self.model, condition, *params, self.name, timezone.now(), beyond=beyond)

    def rows(self) -> QuerySet[M]:
        """Selects the rows that wait."""
        return self.without_set_aside(self._all(), self.subject)

    def due(self, field: str) -> QuerySet[M]:
        """Selects the waiting rows whose time in this field has come, earliest first."""
        return self.rows().filter(**{f"{field}__lte": timezone.now()}).order_by(field)

    def without_set_aside(self, rows: QuerySet[N], subject: str) -> QuerySet[N]:
        resting = self.set_aside().filter(retry_at__gt=timezone.now())
        return rows.exclude(**{f"{subject}__in": resting.values("subject")})

    def set_aside(self) -> QuerySet[SetAside]:
        return SetAside.objects.filter(queue=self.name)

    def run(self, subjects: Iterable[int], work: Callable[[list[int]], object]) -> None:
        """Works on these subjects as one batch. Those that have failed before go last, and each on its own."""
        subjects = list(subjects)
        failed_before = select_ids(SetAside, "subject", "id", list(map(self._id_of, subjects)))
        isolate([key for key in subjects if key not in failed_before], work, self._put_aside)

        def again(keys: list[int]) -> None:
            work(keys)
            delete(SetAside, "id", list(map(self._id_of, keys)))

        for key in failed_before:
            isolate([key], again, self._put_aside)

    def run_one(self, subject: int, work: Callable[[], object]) -> None:
        self.run([subject], lambda _: work())

    def _all(self) -> QuerySet[M]:
        return self.model._default_manager.extra(where=[self.where])

    def _id_of(self, subject: int) -> int:
        return make_id("set aside", self.name, subject)

    def _put_aside(self, subject: int, error: Exception) -> None:
        rows = (model._default_manager.filter(pk=subject).first() for model in self.about or [self.model])
        what = f"{self.doing} {next(filter(None, rows), f'#{subject}')}"
        logger.error("%s failed, and will be tried again", what, exc_info=error)
        key, now = self._id_of(subject), timezone.now()
        attempts, since = SetAside.objects.filter(id=key).values_list("attempts", "since").first() or (0, now)
        # Every user can read this. The exception's message could hold an address or a value, so it stays in the log.
        reason = f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
        row = {"id": key, "queue": self.name, "subject": subject, "what": what, "error": reason, "since": since}
        save(SetAside, [row | {"attempts": attempts + 1, "retry_at": now + backoff(attempts + 1, self.longest_wait)}])


def finished() -> list[QuerySet[SetAside]]:
    """Selects the set-aside work that has left its queue in another way, as when its incident was deleted."""
    return [
        queue.set_aside().exclude(Exists(queue._all().filter(**{queue.subject: OuterRef("subject")})))
        for queue in _queues
    ]


def forget_finished() -> None:
    for rows in finished():
        rows.delete()


class Lease:
    """A worker's hold on one row while it waits for another machine, outside any transaction.

    The lease is a time in one field of the row. If the worker dies, that time passes and another worker can take it.
    """

    def __init__(self, row: QuerySet[Any], field: str, length: timedelta) -> None:
        self._row, self._field, self._length = row, field, length
        self.until: datetime | None = None  # This is None unless the lease is held.

    def take(self, *conditions: Q, **values: object) -> bool:
        """Takes the row if it meets the conditions and its time has passed or is empty. It also stores the values."""
        return self._extend(self._row.filter(*conditions).exclude(**{f"{self._field}__gt": timezone.now()}), values)

    def renew(self) -> None:
        """Extends the lease. It writes only every few seconds, so it is cheap to call often."""
        if self.until and timezone.now() + self._length - self.until >= RENEWAL_GAP:
            self._extend(self._own(), {})

    def release(self, due_at: datetime | None = None, **values: object) -> None:
        """Lets the row go, to be due again at that time. It stores nothing if another worker has taken the row."""
        if self.until:
            self._own().update(**{self._field: due_at}, **values)
        self.until = None

    def _own(self) -> QuerySet[Any]:
        return self._row.filter(**{self._field: self.until})

    def _extend(self, row: QuerySet[Any], values: dict[str, object]) -> bool:
        until = timezone.now() + self._length
        self.until = until if row.update(**{self._field: until}, **values) else None
        return self.until is not None
