"""Talks to one warehouse, and never waits for it much longer than its timeout."""

import math
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import sqlalchemy
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from observe.warehouses.engines import ENGINES, MARIADB, MYSQL, SQLITE
from observe.warehouses.errors import NoAnswerError, UnavailableError, connection_problem, query_problem
from observe.warehouses.sign_in import prepare

T = TypeVar("T")
CONNECT_SECONDS = 30
GRACE_SECONDS = 5.0  # The warehouse has this long to notice its own timeout.
# SQLite has no checksum of its own, and not every build of it has the other functions.
SQLITE_FUNCTIONS: dict[str, Callable[[Any], float]] = {
    "crc32": lambda text: zlib.crc32(text.encode()),
    "floor": lambda number: number // 1,
    "ln": math.log,
    "sin": math.sin,
    "cos": math.cos,
}


class Driver:
    def __init__(self, address: str, variable: str, seconds: int) -> None:
        """`variable` is the environment variable that held the address. Errors name it, and never show the address."""
        try:
            url = sqlalchemy.make_url(address)
            self.engine = ENGINES[url.get_backend_name().lower()]
        except (ArgumentError, ValueError, KeyError):
            raise UnavailableError(f"{variable} must hold a URL that starts with one of {', '.join(ENGINES)}") from None
        if "@" in (url.host or ""):
            raise UnavailableError(f"the password in {variable} must be percent-encoded")
        self.seconds = seconds
        values = [value for own in url.normalized_query.values() for value in own]
        parts = [url.username, url.password, url.host, url.database, *values]
        self._secrets = [address, urlsplit(address.replace("[", "").replace("]", "")).netloc, *filter(None, parts)]
        try:
            self._connection = _within(CONNECT_SECONDS, lambda: self._connect(url.set(drivername=self.engine.driver)))
        except UnavailableError:
            raise
        except (NoSuchModuleError, ImportError):
            advice = f"install the extra `{self.engine.extra}`, as in `pip install '.[{self.engine.extra}]'`"
            raise UnavailableError(f"its driver is missing: {advice}") from None
        except TimeoutError:
            raise UnavailableError(f"it did not answer within {CONNECT_SECONDS} seconds") from None
        except Exception as error:
            raise UnavailableError(connection_problem(error, self._secrets)) from None

    def _connect(self, url: sqlalchemy.URL) -> sqlalchemy.Connection:
        autocommit = {"isolation_level": "AUTOCOMMIT"} if self.engine.transactions else {}
        url, arguments = prepare(url, self.engine.dialect)
        arguments |= self.engine.connect_args(self.seconds)
        pool = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=arguments, **autocommit)
        connection = pool.connect().execution_options(no_parameters=True)
        if self.engine in (MYSQL, MARIADB):  # Either scheme may be used for either server.
            self.engine = MARIADB if getattr(connection.dialect, "is_mariadb", False) else MYSQL
        native: Any = connection.connection.driver_connection
        for name, function in SQLITE_FUNCTIONS.items() if self.engine is SQLITE else ():
            native.create_function(name, 1, partial(_unless_null, function), deterministic=True)
        return connection

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        try:
            return _within(self.seconds + GRACE_SECONDS, lambda: self._fetch(sql))
        except TimeoutError:
            raise UnavailableError("it stopped answering") from None
        except Exception as error:
            if outage := error if getattr(error, "connection_invalidated", False) else self._outage():
                raise UnavailableError(connection_problem(outage, self._secrets)) from None
            raise NoAnswerError(query_problem(error, self._secrets)) from None

    def _outage(self) -> Exception | None:
        """Tells a broken connection from a failed query. Drivers that work over HTTP raise the same errors for both."""
        try:
            _within(CONNECT_SECONDS, lambda: self._fetch("SELECT 1"))
        except TimeoutError:
            return UnavailableError("it stopped answering")
        except Exception as error:
            return error
        return None

    def _fetch(self, sql: str) -> list[tuple[Any, ...]]:
        connection = self._connection
        native: Any = connection.connection.driver_connection
        if self.engine.run:
            return self.engine.run(native, sql, self.seconds)
        alarm = threading.Timer(self.seconds, lambda: native.interrupt())
        try:
            for guard in self.engine.guards(self.seconds):
                connection.exec_driver_sql(guard).close()
            if self.engine.in_process:
                alarm.start()
            return [tuple(row) for row in connection.exec_driver_sql(sql)]
        finally:
            alarm.cancel()
            if self.engine.transactions and not connection.invalidated:
                connection.exec_driver_sql("ROLLBACK")
            elif self.engine.in_process:
                connection.rollback()

    def close(self) -> None:
        with suppress(Exception):  # Nothing was written, so nothing can be lost.
            _within(GRACE_SECONDS, self._connection.close)


def _unless_null(function: Callable[[Any], float], value: object) -> float | None:
    return None if value is None else function(value)


def _within(seconds: float, work: Callable[[], T]) -> T:
    """Runs the work in a thread that is abandoned on a timeout, since a silent socket can block a driver for good."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="warehouse", daemon=True).start()
    return future.result(seconds)
