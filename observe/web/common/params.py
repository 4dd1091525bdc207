"""Reads the query string. A value that makes no sense is ignored, so that an old or mangled link still opens."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

from django.http import HttpRequest
from django.utils import timezone

LARGEST_ID = 2**63 - 1
RANGES = {"7": "Last 7 days", "14": "Last 14 days", "30": "Last 30 days", "90": "Last 90 days"}
YEARS = range(1970, 9000)  # far enough from Python's limits that arithmetic on a date cannot overflow


def text(request: HttpRequest, key: str) -> str:
    return request.GET.get(key, "").replace("\x00", "").strip()[:2000]


def choice(request: HttpRequest, key: str, options: Collection[str], default: str = "") -> str:
    value = request.GET.get(key, default)
    return value if value in options else default


def as_id(value: str) -> int | None:
    return int(value) if value.isascii() and value.isdigit() and len(value) < 20 and int(value) <= LARGEST_ID else None


def filters(request: HttpRequest, *keys: str, **lookups: str) -> dict[str, str]:
    """Gives the arguments of a `filter` for the keys that have a value. `lookups` maps a key to another field."""
    return {lookups.get(key, key): value for key in (*keys, *lookups) if (value := text(request, key))}


def moment(request: HttpRequest, key: str) -> datetime | None:
    """Reads an ISO 8601 time. One that names no time zone is in the reader's."""
    value = _time(request, key)
    return value and (value if value.tzinfo else timezone.make_aware(value)).astimezone(UTC)


def names_zone(request: HttpRequest, key: str) -> bool:
    return bool((value := _time(request, key)) and value.tzinfo)


def _time(request: HttpRequest, key: str) -> datetime | None:
    try:
        # The plus sign of an offset arrives as a space, unless whoever wrote the address escaped it.
        value = datetime.fromisoformat(re.sub(r"(:[\d.]+) (?=\d)", r"\1+", text(request, key)))
    except ValueError:
        return None
    return value if value.year in YEARS else None


def day(request: HttpRequest, key: str) -> date | None:
    try:
        value = date.fromisoformat(text(request, key))
    except ValueError:
        return None
    return value if value.year in YEARS else None


def day_range(request: HttpRequest, today: date) -> tuple[date, date]:
    """Reads `days`, or else `from` and `to`. By default it gives the last 30 days."""
    days = choice(request, "days", RANGES)
    last = (None if days else day(request, "to")) or today
    first = (None if days else day(request, "from")) or last - timedelta(int(days or 30) - 1)
    return min(first, last), max(first, last)


def chosen_range(request: HttpRequest) -> str:
    """Gives the key in `RANGES` that the address means, or an empty string if it asks for dates."""
    return choice(request, "days", RANGES) or ("" if {"days", "from", "to"} & request.GET.keys() else "30")
