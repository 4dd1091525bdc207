"""Loads a backup from this release or any earlier one.

The empty database is brought to the migrations that the backup names, takes its rows through the models of that time,
and is then upgraded like any other database. A new migration therefore applies to old backups with no more code.
"""

from collections.abc import Iterator
from typing import IO

from django.core.exceptions import ValidationError
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, DataError, IntegrityError, connection, connections
from django.db.models import Model

from lineage.store.bulk import insert_json
from lineage.store.counts import rebuilding
from observe.operations import schema
from observe.operations.backup import BackupError, End, Header, Part, RowBatch, is_ours, read
from observe.operations.models import SharedKey
from observe.pipeline.rebuild import DERIVATION_VERSION, begin_rebuild, finish_scrubbing, rebuild_if_outdated, scrubbing
from observe.pipeline.scrubbing.history import scrub_history

# A server writes to these tables before anybody uses it, so their rows do not make a database "in use". The database
# may be from an earlier release, so each model is listed under every name that it has had.
HOUSEKEEPING = {
    "accounts.Attempt", "accounts.LoginAttempt", "operations.Pulse", "operations.Heartbeat", "operations.SharedKey",
    "pipeline.HistoryState",
}  # fmt: skip
SIGN_IN_LINKS = {"accounts.Link", "accounts.SignInLink"}  # The same holds for the link that creates the first admin.


def restore(file: IO[bytes]) -> int:
    """Restores all of the backup or none of it, and only into an empty installation. Returns the number of rows."""
    parts = read(file)
    migrations = _migrations_of(next(parts, None))
    with schema.migration_lock(), schema.schema_transaction():
        shared_key = _clear_unused_database()
        schema.migrate_to(migrations)
        count = _load(parts, [model for model in schema.models_at(migrations) if is_ours(model._meta.app_label)])
        schema.migrate()
        if shared_key:  # A server that is already running goes on signing with this.
            SharedKey.objects.create(id=1, value=shared_key)
        if connection.vendor == "postgresql":
            connection.cursor().execute("ANALYZE")
        if not rebuild_if_outdated() and rebuilding():  # A backup holds none of a rebuild's drafts.
            begin_rebuild()
        positions: dict[str, int] = {}
        while scrubbing() and scrub_history(positions):  # A server that is already running would not redact these.
            pass
    finish_scrubbing()
    return count


def _migrations_of(header: Part | None) -> set[schema.MigrationKey]:
    if not isinstance(header, Header):
        raise BackupError("This is not a backup from `observe backup`.")
    named = {(app, name) for app, _, name in (migration.partition(".") for migration in header.migrations)}
    known = schema.known_migrations()
    if _from_newer_release(named - known) or header.derivation_version > DERIVATION_VERSION:
        raise BackupError(f"This backup is from a newer release (version {header.version}). Upgrade, then restore it.")
    return named & known


def _from_newer_release(unknown: set[schema.MigrationKey]) -> bool:
    """A newer Django may have added migrations too, but a backup holds no rows of Django's own tables."""
    return any(is_ours(app) for app, _ in unknown)


def _clear_unused_database() -> str | None:
    """Refuses a database that is in use, and otherwise empties it. Returns the servers' shared key if it had one."""
    applied, known = schema.applied_migrations(), schema.known_migrations()
    if _from_newer_release(applied - known):
        raise BackupError("A newer release, or another program, has used this database. Restore into an empty one.")
    models = {model._meta.label: model for model in schema.models_at(applied & known) if is_ours(model._meta.app_label)}
    _refuse_if_in_use(models)
    if models and connection.vendor == "postgresql":
        # A running server could store a row after the first check. Locking only now never holds up a database in use.
        tables = ", ".join(connection.ops.quote_name(model._meta.db_table) for model in models.values())
        connection.cursor().execute(f"LOCK TABLE {tables} IN ACCESS EXCLUSIVE MODE")
        _refuse_if_in_use(models)
    keys = models.get(SharedKey._meta.label)
    shared_key: str | None = keys._base_manager.values_list("value", flat=True).first() if keys else None
    for label in models.keys() & (HOUSEKEEPING | SIGN_IN_LINKS):
        models[label]._base_manager.all().delete()
    return shared_key


def _refuse_if_in_use(models: dict[str, type[Model]]) -> None:
    for label, model in models.items():
        rows = model._base_manager.exclude(kind="setup") if label in SIGN_IN_LINKS else model._base_manager.all()
        if label not in HOUSEKEEPING and rows.exists():
            raise BackupError(f"This database is in use (it has {label} rows). Restore into an empty one.")


def _load(parts: Iterator[Part], models: list[type[Model]]) -> int:
    by_label, count, last = {model._meta.label: model for model in models}, 0, None
    if connection.vendor == "postgresql":  # A row can come before the one that it refers to, whatever a migration set.
        connection.cursor().execute("SET CONSTRAINTS ALL DEFERRED")
    try:
        for last in parts:
            if isinstance(last, RowBatch):
                _insert(by_label[last.model], last)
                count += len(last.rows)
        if last != End(count):
            raise BackupError("This backup is incomplete.")
        connection.check_constraints()
    except (KeyError, TypeError, ValueError, ValidationError, DataError, IntegrityError) as error:
        raise BackupError(f"This backup is damaged: its rows do not fit its tables ({error!r}).") from None
    for statement in connection.ops.sequence_reset_sql(no_style(), models):
        connection.cursor().execute(statement)
    return count


def _insert(model: type[Model], batch: RowBatch) -> None:
    """Uses plain SQL, because saving through the model would give its automatic time fields new values."""
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields, quote = [by_name[name] for name in batch.fields], connection.ops.quote_name
    if connection.vendor == "postgresql":
        insert_json(model, [str(field.column) for field in fields], batch.rows)
        return
    columns = ", ".join(quote(str(field.column)) for field in fields)
    database = connections[DEFAULT_DB_ALIAS]  # `connection` looks this up again at every use.
    rows = [
        [field.get_db_prep_save(field.to_python(value), database) for field, value in zip(fields, row, strict=True)]
        for row in batch.rows
    ]
    with connection.cursor() as cursor:
        placeholders = ", ".join(["%s"] * len(fields))
        cursor.executemany(f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({placeholders})", rows)
