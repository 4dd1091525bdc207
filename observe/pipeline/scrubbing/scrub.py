"""Treats what an earlier release stored as this one would have: without secrets, and with no time in the future.

A migration redacts the small tables. The events, and the tables that grow with every run, take far longer to read. So
the rebuild rewrites those, and until then they are redacted as they are read.
"""

import logging
from pathlib import Path
from typing import Any

from django.apps import apps as current_apps
from django.db import OperationalError, connection, transaction

from lineage.store.bulk import upsert
from lineage.store.models import Event
from observe.pipeline.models import RemovedWord
from observe.pipeline.scrubbing.copies import Copies, follow_jobs
from observe.pipeline.scrubbing.quotes import quoted_words
from observe.pipeline.scrubbing.secrets import redact_events
from observe.pipeline.scrubbing.times import correct_times

PAGE = 500
LARGEST_COMPACTED = 2**30  # Posts wait while SQLite writes its file anew, and a larger file would take too long.

logger = logging.getLogger(__name__)


def scrub(apps: Any, schema_editor: Any) -> None:
    """This is the step that a migration runs."""
    if any(apps.get_model("lineage", name).objects.exists() for name in ("Event", "Rejection")):
        if removed := Copies(apps).redact_all() | quoted_words(apps):
            Copies(apps, removed).redact_all()
        follow_jobs(apps)
        # This asks for a rebuild that begins with the events.
        apps.get_model("pipeline.HistoryState").objects.update_or_create(id=1, defaults={"derivation_version": 0})


def scrub_events(after: int, last: int) -> int:
    """Rewrites the next page of the events up to `last`. Returns the last id of the page, or 0 if none was left."""
    ids = list(Event.objects.filter(id__gt=after, id__lte=last).order_by("id").values_list("id", flat=True)[:PAGE])
    if ids:
        page = Event.objects.filter(id__range=(ids[0], ids[-1]))
        scrub_secrets(page)
        correct_times(page)
    return ids[-1] if ids else 0


def scrub_secrets(events: Any) -> None:
    upsert(RemovedWord, [{"id": key} for key in redact_events(events)])


def finish_scrub() -> None:
    """Takes the words that were removed from events out of what people and traces have quoted."""
    if removed := set(RemovedWord.objects.values_list("id", flat=True)):
        Copies(current_apps, removed).redact_all()
        RemovedWord.objects.all().delete()
    if connection.vendor == "sqlite":
        transaction.on_commit(_compact)


def _compact() -> None:
    """SQLite leaves what was overwritten or deleted in free pages and in its log, until the file is written anew."""
    try:
        path = Path(connection.settings_dict["NAME"])
        if path.exists() and path.stat().st_size > LARGEST_COMPACTED:
            raise OperationalError("it is too large to write anew while events arrive")
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except OperationalError as error:
        logger.warning("Old secrets may be left in the database file's free space. Run VACUUM on it: %s", error)
