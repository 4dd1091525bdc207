"""Counts the producers' mistakes that no reply reports, for the Connect page. The number of rows is bounded."""

import logging
import threading
import time
from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError, transaction
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.ingest.acceptance import KEPT_FLAWS, Accepted
from lineage.store.bulk import add, upsert
from lineage.store.models import IngestWarning

Kind = IngestWarning.Kind

KEPT = 50  # This many warnings of each kind are kept.
LONGEST_TEXT = 300
HARMLESS_SKEW = timedelta(seconds=5)
REFUSAL_WRITE_SECONDS = 5

logger = logging.getLogger(__name__)


def note_events(events: list[Accepted], arrived: datetime | None = None) -> None:
    """Counts the wrong clocks and the flaws among events that have just been stored. Most have neither."""
    rows: dict[int, dict[str, Any]] = {}
    for one in events:
        if one.sent_at or one.event.flaws:
            for row in _warnings_of(one, arrived or timezone.now()):
                rows[row["id"]] = row | {"count": rows.get(row["id"], {"count": 0})["count"] + 1}
    _store(list(rows.values())[-2 * KEPT :])


def _warnings_of(one: Accepted, arrived: datetime) -> list[dict[str, Any]]:
    event = one.event
    namespace, name = event.job or (event.dataset.name if event.dataset else ("", ""))
    sender = (event.producer, namespace, name)
    rows = [_row(Kind.FLAW, flaw, arrived, *sender) for flaw in event.flaws[:KEPT_FLAWS]]
    if one.sent_at and (ahead := one.sent_at - event.at) > HARMLESS_SKEW:
        rows.append(_row(Kind.CLOCK, "", arrived, *sender) | {"seconds_ahead": ahead.total_seconds()})
    return rows


class Refusals:
    """Counts refused posts in memory, and writes the counts at most once in a few seconds.

    Anybody can cause a refusal, so each reason is a fixed sentence, and nothing that the sender chose is kept.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._last_at: dict[str, datetime] = {}
        self._written = float("-inf")

    def add(self, reason: str) -> None:
        with self._lock:
            self._counts[reason] += 1
            self._last_at[reason] = timezone.now()
        self.write_if_due()

    def write_if_due(self) -> None:
        if self._counts:
            self.write(unless_within=REFUSAL_WRITE_SECONDS)

    def write(self, unless_within: float = 0) -> None:
        with self._lock:
            if not self._counts or time.monotonic() - self._written < unless_within:
                return
            rows = [_row(Kind.REFUSAL, text, self._last_at[text]) | {"count": n} for text, n in self._counts.items()]
            self._counts.clear()
            self._written = time.monotonic()
        _store(rows)


refusals = Refusals()


def _row(
    kind: Kind, text: str, at: datetime, producer: str = "", namespace: str = "", name: str = ""
) -> dict[str, Any]:
    texts = {"text": text, "producer": producer, "namespace": namespace, "name": name}
    return {key: value[:LONGEST_TEXT] for key, value in texts.items()} | {
        "id": make_id(kind.value, text, producer, namespace),
        "kind": kind.value,
        "count": 1,
        "seconds_ahead": 0.0,
        "last_at": at,
    }


def _store(rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    try:
        with transaction.atomic():
            add(IngestWarning, rows, ["count"])
            upsert(IngestWarning, rows, take=["name", "seconds_ahead"], greatest=["last_at"])
        for kind in {row["kind"] for row in rows}:
            if old := list(IngestWarning.objects.filter(kind=kind).order_by("-last_at").values_list("id")[KEPT:]):
                IngestWarning.objects.filter(id__in=[key for (key,) in old]).delete()
    except (DatabaseError, InterfaceError) as error:
        # The reply to the producer is about its events, and must not depend on this.
        logger.warning("A warning for the Connect page could not be stored: %s", error)
