"""One worker's use of one connection. Every query passes through here, to be counted against the budget and logged."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.db.models import Case, F, When
from django.utils import timezone

from lineage.store.work import Lease
from observe.warehouses.engines import Engine
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.models import Connection, Purpose, Query

if TYPE_CHECKING:
    from observe.warehouses.driver import Driver

SHARES = {Purpose.MEASURE: 0.8, Purpose.CHECK: 0.9}  # The rest of the daily budget is kept for verification.
LEASES = {Purpose.VERIFY: "verifying_until", Purpose.MEASURE: "measuring_until", Purpose.CHECK: "checking_until"}
LEASE_MARGIN = timedelta(minutes=2)
TURN_SECONDS = 0.2
LONGEST_RETRY = timedelta(hours=6)  # Each new attempt at work that raised spends queries of the budget again.
REMEMBERED_SECONDS = 20  # Answers are reused this long, since failures that come together need the same queries.


def budget_of(connection: Connection, purpose: Purpose) -> int:
    return int(connection.daily_queries * SHARES.get(purpose, 1))


class Session:
    """However many workers run, a lease ensures that a warehouse gets one query at a time for each purpose."""

    def __init__(self, connection: Connection, purpose: Purpose) -> None:
        self.connection, self.purpose = connection, purpose
        self._row = Connection.objects.filter(id=connection.id)
        self._driver: Driver | None = None
        self._unavailable: UnavailableError | None = None
        self._answers: dict[str, tuple[float, list[tuple[Any, ...]]]] = {}
        self._lease = Lease(self._row, LEASES.get(purpose, ""), connection.timeout + LEASE_MARGIN)

    def reserve(self) -> bool:
        """Keeps the connection until this session closes. Returns False if another worker is using it."""
        return self._lease.take()

    def close(self) -> None:
        self._lease.release()
        if self._driver:
            self._driver.close()

    def forget(self) -> None:
        self._answers.clear()

    @property
    def is_broken(self) -> bool:
        return self._unavailable is not None

    @property
    def engine(self) -> Engine:
        return self._connected().engine

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        if (known := self._answers.get(sql)) and time.monotonic() - known[0] < REMEMBERED_SECONDS:
            return known[1]
        with self._turn():
            rows = self._send(sql)
        self._answers[sql] = time.monotonic(), rows
        return rows

    def _send(self, sql: str) -> list[tuple[Any, ...]]:
        driver = self._connected()
        self._spend()
        at, began, problem = timezone.now(), time.monotonic(), ""
        try:
            return driver.fetch(sql)
        except NoAnswerError as error:
            problem = str(error)
            raise self._broken(error) if isinstance(error, UnavailableError) else error from None
        finally:
            seconds = time.monotonic() - began
            if self._row.update(**({} if problem else {"answered_at": at, "error": ""}), name=F("name")):
                log = {"at": at, "purpose": self.purpose, "sql": sql, "seconds": seconds, "error": problem}
                Query.objects.create(connection=self.connection, **log)

    def _connected(self) -> "Driver":
        if self._unavailable:
            raise self._unavailable
        if not self._driver:
            from observe.warehouses.driver import Driver  # Most processes never need SQLAlchemy, which loads slowly.

            variable = self.connection.url_from
            try:
                if not (address := os.environ.get(variable, "").strip()):
                    raise UnavailableError(f"the variable {variable} is not set where the worker runs")
                self._driver = Driver(address, variable, int(self.connection.timeout.total_seconds()))
            except UnavailableError as error:
                raise self._broken(error) from None
        return self._driver

    def _broken(self, error: UnavailableError) -> UnavailableError:
        self._row.update(failed_at=timezone.now(), error=str(error))
        self._unavailable = UnavailableError(f"the connection `{self.connection.name}` cannot be used: {error}")
        return self._unavailable

    def _spend(self) -> None:
        today, most = timezone.now().date(), budget_of(self.connection, self.purpose)
        spent = Case(When(spent_on=today, then=F("spent") + 1), default=1)
        if not self._row.exclude(spent_on=today, spent__gte=most).update(spent=spent, spent_on=today):
            name, budget = self.connection.name, self.connection.daily_queries
            part = "the checks' share of " * (self.purpose == Purpose.CHECK)
            raise UnavailableError(f"the connection `{name}` has used up {part}its budget of {budget:,} queries a day")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Waits for the connection and holds it for one query only, unless this session has reserved it already.

        A verification that asks two warehouses therefore never keeps one of them while it waits for the other.
        """
        self._lease.renew()
        borrows = self.purpose in LEASES and not self._lease.until
        while borrows and not self._lease.take():
            if not self._row.exists():
                raise UnavailableError(f"the connection `{self.connection.name}` has been removed")
            time.sleep(TURN_SECONDS)
        try:
            yield
        finally:
            if borrows:
                self._lease.release()
