"""Turns bytes into events that are fit to store: decoded, within limits, redacted and checked."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any
from uuid import UUID

import msgspec
import zstandard

from lineage.events.event import NotAnEventError, ParsedEvent
from lineage.events.reading import read_event
from lineage.events.values import moment
from lineage.ingest.redaction import redact
from lineage.ingest.secrets.hints import may_hold_secrets

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 100
# An event whose `eventTime` was corrected keeps the one that was sent under this key.
SENT_TIME = "sentEventTime"

_encode = msgspec.json.Encoder(order="sorted").encode


class _Compressor(threading.local):
    """Each thread keeps its own, which is quicker than a new one for each event."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress


_compressor = _Compressor()


class TooLargeError(NotAnEventError):
    pass


@dataclass(slots=True)
class Accepted:
    text: bytes  # This is the redacted JSON. Its keys are sorted, so that a repeated event gives the same bytes.
    body: bytes  # This is the text, compressed.
    digest: UUID  # This is of the event as it was sent, so a repeat is known although it arrives at another time.
    event: ParsedEvent
    sent_at: datetime | None  # This is set if the event's time was corrected.


def decode(body: bytes | str) -> Any:
    with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        return msgspec.json.decode(body)
    try:
        # Python producers write NaN and Infinity, which only the slower standard library reads.
        return json.loads(body, parse_constant=lambda _: None)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise NotAnEventError(f"not valid JSON: {error}") from None


def accept(content: object) -> Accepted:
    return _read(stored_form(content))


def stored_form(content: object) -> bytes:
    try:
        text = _encode(content)
    except (UnicodeEncodeError, RecursionError):
        # It holds half of a surrogate pair, which redaction replaces, or it is too deep, which is refused next.
        text = b""
    if not text or text.count(b"{") + text.count(b"[") > MAX_DEPTH:
        _check_depth(content)
    if not text or may_hold_secrets(text):
        text = _encode(redact(content))
    return text


def redated(one: Accepted, at: datetime) -> Accepted:
    content = msgspec.json.decode(one.text)
    sent = content[SENT_TIME if one.sent_at else "eventTime"]
    return _read(_encode(content | {"eventTime": at.isoformat(), SENT_TIME: sent}))


def digest_of(text: bytes, content: object) -> UUID:
    """Takes an event's stored form, as text and decoded."""
    if type(content) is dict and SENT_TIME in content and moment(content[SENT_TIME]):
        as_sent = content | {"eventTime": content[SENT_TIME]}
        del as_sent[SENT_TIME]
        text = _encode(as_sent)
    return UUID(bytes=blake2b(text, digest_size=16).digest())


def _read(text: bytes) -> Accepted:
    # The stored form is what gets parsed, so that what is folded now equals what a rebuild folds later.
    content = msgspec.json.decode(text)
    digest = digest_of(text, content)
    event = read_event(content, digest.int)
    return Accepted(
        text, _compressor.compress(text), digest, event, moment(content[SENT_TIME]) if SENT_TIME in content else None
    )


def _check_depth(content: object) -> None:
    level: list[Any] = [content] if type(content) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> TooLargeError:
    return TooLargeError(f"the JSON is nested more than {MAX_DEPTH} levels deep")
