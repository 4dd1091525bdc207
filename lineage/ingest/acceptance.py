"""Turns bytes into events that are fit to store: decoded, within limits, redacted and checked."""

import json
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any
from uuid import UUID

import msgspec

from lineage.events.event import NotAnEventError, ParsedEvent
from lineage.events.reading import read_event
from lineage.ingest.redaction import redact
from lineage.ingest.secrets.hints import may_hold_secrets

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 100

_encode = msgspec.json.Encoder(order="sorted").encode


class TooLargeError(NotAnEventError):
    pass


@dataclass(slots=True)
class Accepted:
    text: bytes  # This is the redacted JSON. Its keys are sorted, so that a repeated event gives the same bytes.
    digest: UUID
    event: ParsedEvent


def decode(body: bytes | str) -> Any:
    try:
        # Python producers write NaN and Infinity, which the standard library reads and msgspec does not.
        return json.loads(body, parse_constant=lambda _: None)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise NotAnEventError(f"not valid JSON: {error}") from None


def accept(content: object) -> Accepted:
    try:
        text = _encode(content)
    except (UnicodeEncodeError, RecursionError):
        # It holds half of a surrogate pair, which redaction replaces, or it is too deep, which is refused next.
        text = b""
    if not text or text.count(b"{") + text.count(b"[") > MAX_DEPTH:
        _check_depth(content)
    if not text or may_hold_secrets(text):
        text = _encode(redact(content))
    digest = UUID(bytes=blake2b(text, digest_size=16).digest())
    # The stored form is what gets parsed, so that what is folded now equals what a rebuild folds later.
    return Accepted(text, digest, read_event(msgspec.json.decode(text), digest.int))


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
