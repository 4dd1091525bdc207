"""Readers for untrusted JSON values. None of them raises, so a malformed facet costs only itself."""

import math
from datetime import UTC, datetime
from typing import Any

import msgspec

Json = dict[str, Any]

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)


def mapping(value: object, *path: str) -> Json:
    for key in path:
        if type(value) is not dict:
            return {}
        value = value.get(key)
    return value if type(value) is dict else {}


def mappings(value: object) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def string(value: object) -> str:
    return value if type(value) is str else ""


def strings(value: object) -> list[str]:
    return [item for item in value if type(item) is str] if type(value) is list else []


def text(value: object) -> str:
    """Returns any value as it would be shown."""
    if type(value) is str:
        return value
    return "" if value is None else msgspec.json.encode(value).decode()


def count(value: object, limit: int = 2**62) -> int | None:
    if type(value) is str and value.isascii() and value.isdigit() and len(value) < 20:
        value = int(value)
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return int(value) if 0 <= value < limit else None
    return None


def moment(value: object) -> datetime | None:
    """Reads an ISO 8601 time, and returns it in UTC. A time with no zone is taken to be in UTC."""
    try:
        # Java's ZonedDateTime appends the zone's name: 2026-09-01T10:00+02:00[Europe/Berlin].
        parsed = datetime.fromisoformat(string(value).strip().partition("[")[0].upper())
        parsed = parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return parsed if EARLIEST <= parsed < LATEST else None


def microseconds(at: datetime) -> int:
    return round(at.timestamp() * 1_000_000)
