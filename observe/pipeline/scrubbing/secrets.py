"""Redacts stored events again."""

import re
from collections.abc import Iterator
from typing import Any

import zstandard
from django.db.models import QuerySet

from lineage.core.ids import make_id
from lineage.ingest.acceptance import decode, digest_of, stored_form
from lineage.secrets.hints import may_hold_secrets
from lineage.secrets.names import Secrecy
from lineage.secrets.values import is_secret
from lineage.store.counts import add_to_count
from lineage.store.models import Event

PAGE = 200
# Matches a word that is long enough to be distinctive. The first alternative passes over JSON's escapes.
LONG_WORD = re.compile(r"\\(?:u\w{4}|.)|([A-Za-z0-9]{8,}+)")


def in_pages(rows: Any, *fields: str) -> Iterator[Any]:
    """Yields the id and these fields of each row, in order of id. The caller may change the rows meanwhile."""
    rows = rows.order_by("pk").values_list("pk", *fields)
    page = list(rows[:PAGE])
    while page:
        yield from page
        page = list(rows.filter(pk__gt=page[-1][0])[:PAGE])


def removed_words(before: str, after: str) -> set[int]:
    """Gives a hash of each long word that a redaction took out of some JSON.

    A password such as "postgres" is also a word with other uses, and is left out.
    """
    words = set(LONG_WORD.findall(before)) - set(LONG_WORD.findall(after))
    return {make_id(word) for word in words if is_secret(Secrecy.POSSIBLE, word)}


def redact_events(events: QuerySet[Event]) -> set[int]:
    """Returns the `removed_words` of these events."""
    removed: set[int] = set()
    for key, state, body in in_pages(events, "state", "body"):
        try:
            before = zstandard.decompress(body)
            if not may_hold_secrets(before) or (text := stored_form(decode(before))) == before:
                continue
        except (zstandard.ZstdError, ValueError):  # The fold sets such an event aside.
            continue
        removed |= removed_words(before.decode(), text.decode())
        digest, own = digest_of(text), Event.objects.filter(id=key)
        if not Event.objects.filter(digest=digest).exclude(id=key).exists():
            own.update(digest=digest, body=zstandard.compress(text, 1))
        elif own.delete()[0] and state == Event.State.FOLDED:  # It differed from another only in its secret.
            add_to_count("folded", -1)
    return removed
