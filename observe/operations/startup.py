"""What every command needs before it runs: a database that answers and is up to date."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

MIGRATION_LOCK = 0x6F62_7365_7276_65


def prepare_database(command: str) -> None:
    if command in ("worker", "beat"):
        refuse_lone_worker(command)
    try:
        if _unmigrated():
            with _migration_lock():
                call_command("migrate", verbosity=0, skip_checks=True)
    except DatabaseError as error:
        raise ImproperlyConfigured(f"Cannot use the database: {error}") from None


def refuse_lone_worker(command: str) -> None:
    if not settings.REDIS_URL:
        raise ImproperlyConfigured(f"`observe {command}` needs REDIS_URL. Without it, `observe serve` does this work.")
    path = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite" and not Path(path).exists():
        raise ImproperlyConfigured(
            f"No server has made {path}, so there would be no work. Give every process the same DATABASE_URL."
        )


def _unmigrated() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Processes that start together take turns, and the later ones find nothing left to do."""
    if connection.vendor == "sqlite":
        with Path(f"{connection.settings_dict['NAME']}-migrate").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    else:
        connection.cursor().execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        try:
            yield
        finally:
            connection.close()
