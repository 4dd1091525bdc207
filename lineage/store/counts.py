"""Counts of the events in the log, which are kept up to date so that reading them needs no scan."""

import random

from django.db import connection

from lineage.core.ids import make_id
from lineage.store.bulk import add, exists
from lineage.store.models import Event, LogCount
from lineage.store.models.copied import UNSCRUBBED, CopiedText

SHARDS = 32
TOTAL = "(SELECT COALESCE(SUM(count), 0) FROM lineage_logcount WHERE name = %s)"


def add_to_count(name: str, count: int) -> None:
    if count:
        add(LogCount, [{"id": make_id(name, random.randrange(SHARDS)), "name": name, "count": count}], ["count"])


def counts() -> tuple[int, int, int, int]:
    """Counts the events that are stored, waiting, set aside and rejected, all as of one instant."""
    queued = "(SELECT COUNT(*) FROM lineage_event WHERE state > 0 AND state = %s)"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {TOTAL}, {TOTAL}, {queued}, {queued}, {queued}",
            ["folded", "rejected", Event.State.LIVE.value, Event.State.REPLAY.value, Event.State.SET_ASIDE.value],
        )
        folded, rejected, live, replay, set_aside = map(int, cursor.fetchone())
    return folded + live + replay + set_aside, live + replay, set_aside, rejected


def work_mark() -> tuple[int, int]:
    """Gives a value that changes when events are folded, or when tables are refreshed."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {TOTAL}, (SELECT COUNT(*) FROM lineage_refreshrequest)", ["folded"])
        folded, unrefreshed = cursor.fetchone()
    return folded, unrefreshed


REBUILD = make_id("rebuild")  # While a rebuild is under way, this count exists. See `left_to_rebuild`.
PARTIAL = make_id("partial")


def rebuilding() -> bool:
    return exists(LogCount, "id = %s", REBUILD)


def left_to_rebuild() -> int:
    """Gives the work that a rebuild has left, as that share of all events. It is at least 1 until the rebuild ends."""
    return sum(max(count, 1) for count in LogCount.objects.filter(id=REBUILD).values_list("count", flat=True))


def is_partial() -> bool:
    """Tells whether a rebuild has given some tables other ids, and has not refreshed them yet.

    Their status is unknown for those moments, so gates and alerts wait.
    """
    return exists(LogCount, "id = %s", PARTIAL)


def set_partial(partial: bool) -> None:
    _set_flag("partial", partial)


def set_unscrubbed(unscrubbed: bool) -> None:
    _set_flag(UNSCRUBBED, unscrubbed)
    if unscrubbed:
        CopiedText.is_scrubbed = False


def _set_flag(name: str, is_set: bool) -> None:
    if is_set:
        LogCount.objects.get_or_create(id=make_id(name), name=name, count=1)
    else:
        LogCount.objects.filter(id=make_id(name)).delete()
