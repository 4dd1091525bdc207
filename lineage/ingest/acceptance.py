"""Turns bytes into events that are fit to store: decoded, within limits, redacted and checked."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import Any
from uuid import UUID

import msgspec
import zstandard

from lineage.events.decoding import MAX_DEPTH, load, members, unread
from lineage.events.event import NotAnEventError, ParsedEvent
from lineage.events.reading import read_event
from lineage.events.values import moment
from lineage.secrets.hints import may_hold_secrets
from lineage.secrets.redaction import redact

MAX_BYTES = 64 * 1024 * 1024
MAX_BATCH = 100_000
OVERLAP = 50  # A piece of an array is redacted with this many earlier members, which may hold a secret's flag.
# An event whose `eventTime` was corrected keeps the one that was sent under this key.
SENT_TIME = "sentEventTime"
SENT_KEY = f'"{SENT_TIME}"'.encode()
KEPT_FLAWS = 5
ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")

_encode = msgspec.json.Encoder(order="sorted").encode


class _Compressor(threading.local):
    """Each thread keeps its own compressor, which is quicker than making a new one for each event."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress


_compressor = _Compressor()


class TooLargeError(NotAnEventError):
    pass


@dataclass(slots=True)
class Accepted:
    text: bytes  # This is the redacted JSON. Its keys are sorted, so that a repeated event gives the same bytes.
    body: bytes  # This is the text, compressed.
    digest: UUID  # This hashes the event as it was sent, so a repeat matches even if its time was corrected.
    event: ParsedEvent
    sent_at: datetime | None  # This is set if the event's time was corrected.

    def slim(self) -> "Accepted":
        """Drops the facets and datasets, which the log does not need, so that many events can wait to be stored."""
        event = self.event
        event.run_facets = event.job_facets = {}
        event.inputs = event.outputs = []
        event.flaws = event.flaws[:KEPT_FLAWS]
        if event.dataset:
            event.dataset.facets = event.dataset.run_facets = event.dataset.parts = {}
        return self


def decode(body: bytes) -> Any:
    """Decodes JSON. A part that is too dense to decode whole comes as `msgspec.Raw`, already in its stored form."""
    try:
        return load(body, _stored_part)
    except (ValueError, RecursionError) as error:
        raise _refusal(error) from None


def decode_batch(body: bytes) -> Iterator[Any]:
    """Yields the members one at a time, as `decode` would give them."""
    if not ARRAY.match(body):
        decode(body)
        raise NotAnEventError("a batch must be a JSON array of events")
    try:
        batch = members(body, _stored_part)
        yield from islice(batch, MAX_BATCH)
        for _ in batch:
            raise TooLargeError(f"a batch may hold at most {MAX_BATCH:,} events")
    except (ValueError, RecursionError) as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> NotAnEventError:
    if isinstance(error, RecursionError):
        return _too_deep()
    return error if isinstance(error, NotAnEventError) else NotAnEventError(f"not valid JSON: {error}")


def _stored_part(pieces: Iterator[Any], key: str, depth: int) -> msgspec.Raw:
    joined, before = bytearray(), list[Any]()
    for piece in pieces:
        _check_depth(piece, MAX_DEPTH + 1 - depth)
        if type(piece) is dict:
            text = _encode(redact(piece, key) if _needs_redaction({key: piece}) else piece)
        else:
            within = before + piece
            text = _encode(redact(within, key)[len(before) :] if _needs_redaction({key: within}) else piece)
            before = within[-OVERLAP:]
        joined[-1:] = b"," + text[1:] if joined else text
    return msgspec.Raw(joined)


def _needs_redaction(content: object) -> bool:
    try:
        return may_hold_secrets(_encode(content))
    except UnicodeEncodeError:  # It holds half of a surrogate pair, which redaction replaces.
        return True


def accept(content: object) -> Accepted:
    """Pass the only reference to a large event, so that it is freed before its stored form is read."""
    text = stored_form(content)
    del content
    return read_form(text)


def stored_form(content: object) -> bytes:
    try:
        text = _encode(content)
    except (UnicodeEncodeError, RecursionError):
        # It holds half of a surrogate pair, which redaction replaces, or it is too deep, which is refused next.
        text = b""
    if not text or text.count(b"{") + text.count(b"[") > MAX_DEPTH:
        _check_depth(content)
    if not text or may_hold_secrets(text):
        del text
        text = _encode(redact(content))
    return text


def redated(one: Accepted, at: datetime) -> Accepted:
    content = decode(one.text)
    sent = content[SENT_TIME if one.sent_at else "eventTime"]
    text = _encode(content | {"eventTime": at.isoformat(), SENT_TIME: sent})
    del content
    return read_form(text)


def digest_of(text: bytes) -> UUID:
    """Hashes an event's stored form, with the `eventTime` that was sent in place of a corrected time."""
    if SENT_KEY in text and type(content := decode(text)) is dict and moment(content.get(SENT_TIME)):
        content["eventTime"] = content.pop(SENT_TIME)
        text = _encode(content)
    return UUID(bytes=blake2b(text, digest_size=16).digest())


def read_form(text: bytes) -> Accepted:
    # The stored form is what gets parsed, so that what is folded now equals what a rebuild folds later.
    digest, dense = digest_of(text), list[str]()
    content = load(text, partial(unread, keys=dense))
    event = read_event(content, digest.int)
    if dense:
        event.flaws.insert(0, f"{dense[0][:60]!r} has too many small values to read, so it is only stored")
    return Accepted(
        text, _compressor.compress(text), digest, event, moment(content[SENT_TIME]) if SENT_TIME in content else None
    )


def _check_depth(content: object, most: int = MAX_DEPTH) -> None:
    level: list[Any] = [content] if type(content) in (dict, list) else []
    for _ in range(most):
        level = [
            item
            for holder in level
            if holder
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> TooLargeError:
    return TooLargeError(f"the JSON is nested more than {MAX_DEPTH} levels deep")
