"""One worker's use of one connection. Every query passes through here, to be counted against the budget and logged."""

import os
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.db.models import Case, F, Q, When
from django.utils import timezone

from observe.warehouses.engines import Engine
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.models import Connection, Purpose, Query

if TYPE_CHECKING:
    from observe.warehouses.driver import Driver

MEASURING_SHARE = 0.8  # The rest of the daily budget is kept for verification.
LEASES = {Purpose.VERIFY: "verifying_until", Purpose.MEASURE: "measuring_until"}
LEASE_MARGIN = timedelta(minutes=2)
REMEMBERED_SECONDS = 20  # Failures that come together ask many of the same things.


class BusyError(Exception):
    """Another worker is using the connection for the same purpose."""


def budget_of(connection: Connection, purpose: Purpose) -> int:
    return int(connection.daily_queries * (MEASURING_SHARE if purpose == Purpose.MEASURE else 1))


class Session:
    """It holds a lease, so that however many workers run, a warehouse gets one query at a time for each purpose."""

    def __init__(self, connection: Connection, purpose: Purpose) -> None:
        self.connection, self.purpose = connection, purpose
        self._row = Connection.objects.filter(id=connection.id)
        self._driver: Driver | None = None
        self._unavailable: UnavailableError | None = None
        self._answers: dict[str, tuple[float, list[tuple[Any, ...]]]] = {}
        if lease := LEASES.get(purpose):
            free = Q(**{lease: None}) | Q(**{f"{lease}__lte": timezone.now()})
            if not self._row.filter(free).update(**self._renewed_lease()):
                raise BusyError

    def close(self) -> None:
        if self._driver:
            self._driver.close()
        if lease := LEASES.get(self.purpose):
            self._row.update(**{lease: None})

    def forget(self) -> None:
        self._answers.clear()

    @property
    def engine(self) -> Engine:
        return self._connected().engine

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        if (known := self._answers.get(sql)) and time.monotonic() - known[0] < REMEMBERED_SECONDS:
            return known[1]
        driver = self._connected()
        self._spend()
        at, began, problem = timezone.now(), time.monotonic(), ""
        try:
            rows = driver.fetch(sql)
        except NoAnswerError as error:
            problem = str(error)
            raise self._broken(error) if isinstance(error, UnavailableError) else error from None
        finally:
            seconds = time.monotonic() - began
            if self._row.update(**({} if problem else {"answered_at": at, "error": ""}), name=F("name")):
                log = {"at": at, "purpose": self.purpose, "sql": sql, "seconds": seconds, "error": problem}
                Query.objects.create(connection=self.connection, **log)
        self._answers[sql] = time.monotonic(), rows
        return rows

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
        if not self._row.exclude(spent_on=today, spent__gte=most).update(
            spent=spent, spent_on=today, **self._renewed_lease()
        ):
            name, budget = self.connection.name, self.connection.daily_queries
            raise UnavailableError(f"the connection `{name}` has used up its budget of {budget:,} queries a day")

    def _renewed_lease(self) -> dict[str, object]:
        lease = LEASES.get(self.purpose)
        return {lease: timezone.now() + self.connection.timeout + LEASE_MARGIN} if lease else {}
