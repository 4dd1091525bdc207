"""Reads a maintenance window as people write it, in a file, a form or a request."""

from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from django.utils import timezone

from observe.common.durations import format_duration, parse_duration
from observe.common.inputs import Fields, InputError, Place, parse_name
from observe.environments.patterns import KINDS
from observe.environments.specs import known_environment, read_patterns
from observe.maintenance.models import Window
from observe.products.models import Product
from observe.products.specs import find_product
from observe.slas.schedule import Schedule, as_written, parse_cron, parse_zone

KEYS = ["name", "description", *KINDS, "products", "environments", "start", "end", "schedule", "duration", "timezone"]
YEARS = range(1970, 2200)
GAPS_CHECKED = 60


class WindowSpec(NamedTuple):
    values: dict[str, Any]  # `starts_at` is None where a schedule keeps the start that it has, or else starts now.
    products: list[Product]


def read_window(data: object, place: Place = (), default_start: datetime | None = None) -> WindowSpec:
    """A window that happens once needs a start. A file has no default for it, because a file is applied again."""
    fields = Fields(data, place, KEYS)
    products = fields.many("products", find_product)
    values: dict[str, Any] = {
        "name": fields.need("name", parse_name),
        "description": fields.get("description", str, ""),
        **{kind: [pattern._asdict() for pattern in read_patterns(fields, kind)] for kind in KINDS},
        "environments": fields.many("environments", known_environment),
    }
    if not (products or any(values[key] for key in (*KINDS, "environments"))):
        raise InputError(place, "Say what the work is on: datasets, jobs, products or environments.")
    return WindowSpec(values | _times(fields, default_start), products)


def write_window(window: Window) -> dict[str, Any]:
    """Gives the entry that `read_window` reads back as the same window."""
    zone = ZoneInfo(window.zone)
    return {
        "name": window.name,
        "description": window.description,
        **{key: getattr(window, key) for key in (*KINDS, "environments")},
        "products": sorted(product.name for product in window.products.all()),
        "start": window.starts_at.astimezone(zone),
        "end": window.ends_at and window.ends_at.astimezone(zone),
        "schedule": as_written(window.cron) or None,
        "duration": format_duration(window.duration) or None,
        "timezone": window.zone,
    }


def _times(fields: Fields, default_start: datetime | None) -> dict[str, Any]:
    zone = fields.get("timezone", parse_zone, "UTC")
    parse = partial(_parse_time, ZoneInfo(zone))
    start, end = fields.get("start", parse, None), fields.get("end", parse, None)
    cron, duration = fields.get("schedule", parse_cron, ""), None
    if cron:
        duration = fields.need("duration", parse_duration)
        starts = islice(Schedule(cron, ZoneInfo("UTC")).after(timezone.now()), GAPS_CHECKED)
        if all(later - earlier <= duration for earlier, later in pairwise(starts)):
            raise fields.error("duration", "Each occurrence would last until the next, so no alert would ever be sent.")
    else:
        start = start or default_start or fields.need("start", parse)
        if fields.one_of("end", "duration") == "duration":
            end = start + fields.need("duration", parse_duration)
    if start and end and end <= start:
        raise fields.error("end", "It must end after it starts.")
    if not cron and start and end and end - start > timedelta(days=400):
        raise fields.error("end", "A window can last for 400 days at most.")
    return {"starts_at": start, "ends_at": end, "cron": cron, "duration": duration, "zone": zone}


def _parse_time(zone: ZoneInfo, text: str) -> datetime:
    try:
        found = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"'{text}' is not a time such as 2027-03-14 22:00.") from None
    if found.year not in YEARS:
        raise ValueError(f"Give a time from {YEARS[0]} to {YEARS[-1]}.")
    return (found if found.tzinfo else found.replace(tzinfo=zone)).astimezone(UTC)
