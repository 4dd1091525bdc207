"""The backup file, which either database can load: gzipped JSON Lines, with a header and then batches of rows."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import islice
from typing import IO, Any

import msgspec
from django.apps import apps
from django.db import connection, transaction

from lineage.store.streaming import stream
from observe.accounts.models import LoginAttempt
from observe.operations.models import Heartbeat, SharedKey
from observe.operations.schema import applied_migrations
from observe.pipeline.rebuild import DERIVATION_VERSION
from observe.warehouses.models import TableVersion

BATCH = 100
LEFT_OUT = (LoginAttempt, Heartbeat, SharedKey, TableVersion)


class BackupError(Exception):
    pass


class Header(msgspec.Struct, tag="lineage-observe-backup"):
    version: str
    migrations: list[str]
    derivation_version: int = 1


class RowBatch(msgspec.Struct, tag="rows"):
    model: str
    fields: list[str]
    rows: list[list[Any]]


class End(msgspec.Struct, tag="end"):
    rows: int


Part = Header | RowBatch | End


def is_ours(app_label: str) -> bool:
    """Django's own tables are not backed up. They hold only sessions, and rows that every migration creates again."""
    return app_label not in {app.label for app in apps.get_app_configs() if app.name.startswith("django")}


def write(file: IO[bytes]) -> int:
    """Writes one consistent snapshot, without holding up any writer. Returns the number of rows."""
    count = 0
    with _snapshot(), gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=3) as packed:
        migrations = sorted(f"{app}.{name}" for app, name in applied_migrations())
        packed.write(_line(Header(version("lineage-observe"), migrations, DERIVATION_VERSION)))
        for model in apps.get_models(include_auto_created=True):
            if model in LEFT_OUT or not is_ours(model._meta.app_label):
                continue
            fields = [field.attname for field in model._meta.concrete_fields]
            with closing(stream(model._base_manager.order_by().values_list(*fields), BATCH)) as rows:
                while batch := [list(row) for row in islice(rows, BATCH)]:
                    packed.write(_line(RowBatch(model._meta.label, fields, batch)))
                    count += len(batch)
        packed.write(_line(End(count)))
    return count


def _line(part: Part) -> bytes:
    return msgspec.json.encode(part) + b"\n"


def read(file: IO[bytes]) -> Iterator[Part]:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            yield from map(msgspec.json.Decoder(Part).decode, packed)
    except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
        raise BackupError(f"This is damaged, or is not a backup from `observe backup`: {error}") from None


@contextmanager
def _snapshot() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    else:
        # `atomic` would take SQLite's write lock.
        connection.cursor().execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.cursor().execute("ROLLBACK")
