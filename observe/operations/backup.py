"""A copy of every table that either database can load: gzipped JSON Lines, with a header and then batches of rows."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from typing import IO, Any

import msgspec
from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

from observe.accounts.models import LoginAttempt, SignInLink
from observe.operations.models import Heartbeat, SharedKey

BATCH = 100
LEFT_OUT = (LoginAttempt, Heartbeat, SharedKey)


class BackupError(Exception):
    pass


class Header(msgspec.Struct, tag="lineage-observe-backup"):
    version: str
    migrations: list[str]


class Batch(msgspec.Struct, tag="rows"):
    model: str
    fields: list[str]
    rows: list[list[Any]]


class End(msgspec.Struct, tag="end"):
    rows: int


def write(file: IO[bytes]) -> int:
    """Returns the number of rows. It reads one snapshot, and holds up no writer."""
    count = 0
    with _snapshot(), gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=3) as packed:
        packed.write(_line(Header(version("lineage-observe"), _migrations())))
        for label, model in _models().items():
            fields = [field.attname for field in model._meta.concrete_fields]
            rows = model._base_manager.order_by().values_list(*fields).iterator(BATCH)
            while batch := [list(row) for row in islice(rows, BATCH)]:
                packed.write(_line(Batch(label, fields, batch)))
                count += len(batch)
        packed.write(_line(End(count)))
    return count


@transaction.atomic
def restore(file: IO[bytes]) -> int:
    """All or nothing, and only into an empty installation. Returns the number of rows."""
    models = _models()
    SignInLink.objects.filter(kind=SignInLink.Kind.SETUP).delete()
    if used := next((label for label, model in models.items() if model._base_manager.exists()), None):
        raise BackupError(f"This database is in use (it has {used} rows). Restore into an empty one.")
    parts, count = _read(file), 0
    header = next(parts, None)
    if not isinstance(header, Header):
        raise BackupError("This is not a backup from `observe backup`.")
    if header.migrations != _migrations():
        raise BackupError(f"This backup needs version {header.version}. Restore it with that version, then upgrade.")
    last: Header | Batch | End = header
    for last in parts:
        if isinstance(last, Batch):
            _insert(models[last.model], last)
            count += len(last.rows)
    if last != End(count):
        raise BackupError("This backup is incomplete.")
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
            cursor.execute(statement)
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")
    return count


def _line(part: Header | Batch | End) -> bytes:
    return msgspec.json.encode(part) + b"\n"


def _read(file: IO[bytes]) -> Iterator[Header | Batch | End]:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            yield from map(msgspec.json.Decoder(Header | Batch | End).decode, packed)
    except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
        raise BackupError(f"This is damaged, or is not a backup from `observe backup`: {error}") from None


def _insert(model: type[Model], batch: Batch) -> None:
    """Plain SQL, because saving through the model would stamp its automatic times anew."""
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields, quote = [by_name[name] for name in batch.fields], connection.ops.quote_name
    columns = ", ".join(quote(str(field.column)) for field in fields)
    rows = [
        [field.get_db_prep_save(field.to_python(value), connection) for field, value in zip(fields, row, strict=True)]
        for row in batch.rows
    ]
    with connection.cursor() as cursor:
        marks = ", ".join(["%s"] * len(fields))
        cursor.executemany(f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({marks})", rows)


def _models() -> dict[str, type[Model]]:
    return {
        model._meta.label: model
        for app in apps.get_app_configs()
        if not app.name.startswith("django")
        for model in app.get_models(include_auto_created=True)
        if model not in LEFT_OUT
    }


def _migrations() -> list[str]:
    return sorted(f"{app}.{name}" for app, name in MigrationRecorder(connection).applied_migrations())


@contextmanager
def _snapshot() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    else:
        # Not `atomic`, which takes the write lock.
        connection.cursor().execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.cursor().execute("ROLLBACK")
