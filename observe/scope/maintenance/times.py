"""When a window is open. Nothing here reads the database or the clock."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from observe.common.schedule import Schedule
from observe.scope.maintenance.models import Window


class Occurrence(NamedTuple):
    start: datetime
    end: datetime


def occurrences(window: Window, since: datetime) -> Iterator[Occurrence]:
    """Yields the occurrences that end after this time, in order. A schedule with no end yields them for ever."""
    if not window.duration:
        if window.ends_at and since < window.ends_at:
            yield Occurrence(window.starts_at, window.ends_at)
        return
    ended_early = {datetime.fromisoformat(start): datetime.fromisoformat(end) for start, end in window.skipped}
    # An occurrence that was under way when the schedule began counts from then on.
    for start in Schedule(window.cron, ZoneInfo(window.zone)).after(max(since, window.starts_at) - window.duration):
        end = min(
            filter(None, [start + window.duration, window.ends_at, ended_early.get(max(start, window.starts_at))])
        )
        if window.ends_at and start >= window.ends_at:
            return
        if end > since:
            yield Occurrence(max(start, window.starts_at), end)


def next_occurrence(window: Window, at: datetime) -> Occurrence | None:
    """Gives the occurrence that is under way at this time, or else the next one."""
    return next(occurrences(window, at), None)


def open_until(window: Window, at: datetime) -> datetime | None:
    found = next_occurrence(window, at)
    return found.end if found and found.start <= at else None


def is_open_throughout(window: Window, start: datetime, end: datetime) -> bool:
    until = open_until(window, start)
    return until is not None and end <= until


def overlaps(window: Window, start: datetime, end: datetime) -> bool:
    found = next_occurrence(window, start)
    return found is not None and found.start <= end
