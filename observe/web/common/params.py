"""Reading the address. What makes no sense there is ignored, so an old or mangled link still opens."""

from collections.abc import Collection
from datetime import UTC, datetime

from django.http import HttpRequest
from django.utils import timezone

LARGEST_ID = 2**63 - 1


def text(request: HttpRequest, key: str) -> str:
    return request.GET.get(key, "").replace("\x00", "").strip()[:2000]


def choice(request: HttpRequest, key: str, options: Collection[str], default: str = "") -> str:
    value = request.GET.get(key, default)
    return value if value in options else default


def as_id(value: str) -> int | None:
    return int(value) if value.isascii() and value.isdigit() and len(value) < 20 and int(value) <= LARGEST_ID else None


def moment(request: HttpRequest, key: str) -> datetime | None:
    """In the reader's time zone, unless it names another."""
    try:
        value = datetime.fromisoformat(text(request, key))
    except ValueError:
        return None
    if not 1970 <= value.year < 9000:
        return None
    return (value if value.tzinfo else timezone.make_aware(value)).astimezone(UTC)
