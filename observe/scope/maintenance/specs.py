"""The fields of a maintenance window."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice, pairwise
from typing import Any
from zoneinfo import ZoneInfo

from django.utils import timezone

from observe.common.durations import format_duration, parse_duration
from observe.common.fields import DESCRIPTION, NAME, Entry, Field, write_entry
from observe.common.inputs import InputError, Place
from observe.common.schedule import Schedule, as_written, parse_cron, parse_zone
from observe.scope.environments.specs import ENVIRONMENTS
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import next_occurrence
from observe.scope.products.specs import PRODUCTS
from observe.scope.specs import DATASETS, JOBS

YEARS = range(1970, 2200)
GAPS_CHECKED = 60


def _parse_time(text: str) -> datetime:
    try:
        found = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"'{text}' is not a time such as 2027-03-14 22:00.") from None
    if found.year not in YEARS:
        raise ValueError(f"Give a time from {YEARS[0]} to {YEARS[-1]}.")
    return found


_time = partial(Field, parse=_parse_time, json_type=datetime)
COVERS = [DATASETS, replace(JOBS, help="A job covers its tasks and the tables they write."), PRODUCTS, ENVIRONMENTS]
TIMES = [
    _time("start", help="Empty for now.", attribute="starts_at"),
    _time("end", help="Or give a duration. A schedule may have no end.", attribute="ends_at"),
    Field("duration", help="Such as 2h or 90m.", parse=parse_duration, write=format_duration),
    Field(
        "schedule",
        "Repeats",
        "Empty for once. A time such as 02:00, or cron such as 0 2 * * SUN.",
        parse_cron,
        write=as_written,
        attribute="cron",
    ),
    Field("timezone", "Time zone", parse=parse_zone, attribute="zone", default="UTC"),
]
WINDOW_FIELDS = [NAME, DESCRIPTION, *COVERS, *TIMES]


def read_window(data: object, place: Place = (), default_start: datetime | None = None) -> dict[str, Any]:
    """Returns the model's values. A schedule's `starts_at` may be None: it keeps its stored start, or starts now.

    A window that happens once needs a start. A file has no default for it, because a file is applied again.
    """
    entry = Entry(data, place, WINDOW_FIELDS)
    if not any(entry.values[field.key] for field in COVERS):
        raise InputError(place, "Say what the work is on: datasets, jobs, products or environments.")
    return entry.values | _times(entry, default_start)


def write_window(window: Window) -> dict[str, Any]:
    """Gives the data that `read_window` reads back as the same window, with its times in its own zone."""
    entry = write_entry(window, WINDOW_FIELDS)
    return entry | {key: entry[key].astimezone(ZoneInfo(window.zone)) for key in ("start", "end") if entry[key]}


def _times(entry: Entry, default_start: datetime | None) -> dict[str, Any]:
    start, end = (
        at and at.replace(tzinfo=at.tzinfo or ZoneInfo(entry.values["zone"])).astimezone(UTC)
        for at in map(entry.values.get, ("starts_at", "ends_at"))
    )
    cron, duration = entry.values.get("cron", ""), None
    if cron:
        duration = entry.need("duration", parse_duration)
        starts = islice(Schedule(cron, ZoneInfo("UTC")).after(timezone.now()), GAPS_CHECKED)
        if all(later - earlier <= duration for earlier, later in pairwise(starts)):
            raise entry.error("duration", "Each occurrence would last until the next, so no alert would ever be sent.")
    else:
        start = start or default_start or entry.need("start", _parse_time)
        if entry.one_of("end", "duration") == "duration":
            end = start + entry.values["duration"]
    if start and end and end <= start:
        raise entry.error("end", "It must end after it starts.")
    if not cron and start and end and end - start > timedelta(days=400):
        raise entry.error("end", "A window can last for 400 days at most.")
    times = {"starts_at": start, "ends_at": end, "cron": cron, "duration": duration}
    if start and end and not next_occurrence(Window(zone=entry.values["zone"], **times), start):
        raise entry.error("end", "The schedule has no time between the start and the end, so it would never open.")
    return times
