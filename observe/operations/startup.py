"""What every command needs before it runs: a database that answers and is up to date."""

import sys
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection

from lineage.store.counts import rebuilding
from observe.operations import schema
from observe.pipeline.parallel import process_all, progress_bar
from observe.pipeline.rebuild import finish_scrubbing, is_up_to_date, rebuild_if_outdated

# These commands act on derived tables, and cannot count on a worker to finish a rebuild for them.
NEED_WHOLE_HISTORY = ("trace", "prune")
WRITE_EVENTS_OUT = ("export", "backup")  # These wait until no stored event holds a secret.
REBUILD_BEGUN = "This release derives history again from the stored events. A running server or worker finishes that."


def prepare_database(command: str) -> None:
    if command in ("worker", "beat"):
        refuse_lone_worker(command)
    try:
        connection.ensure_connection()
        # A restore migrates for itself, and must not upgrade a database that it then refuses as being in use.
        if command != "restore" and upgrade():
            print(REBUILD_BEGUN, file=sys.stderr)
    except DatabaseError as error:
        raise ImproperlyConfigured(f"Cannot use the database: {error}") from None
    if command in WRITE_EVENTS_OUT:
        finish_scrubbing()
    if command in NEED_WHOLE_HISTORY and rebuilding():
        print("Finishing the rebuild first.", file=sys.stderr)
        with progress_bar() as progress:
            process_all(progress)


def upgrade() -> bool:
    """Migrates the database, and begins a rebuild if an earlier release derived it. Returns whether one began."""
    known = schema.known_migrations()
    if known <= schema.applied_migrations() and is_up_to_date():
        return False
    with schema.migration_lock(), schema.schema_transaction():
        if known - schema.applied_migrations():
            schema.migrate()
        return rebuild_if_outdated()


def refuse_lone_worker(command: str) -> None:
    if not settings.REDIS_URL:
        raise ImproperlyConfigured(f"`observe {command}` needs REDIS_URL. Without it, `observe serve` does this work.")
    path = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite" and not Path(path).exists():
        raise ImproperlyConfigured(
            f"No server has made {path}, so there would be no work. Give every process the same DATABASE_URL."
        )
