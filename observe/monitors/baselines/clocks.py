"""When the clocks changed anywhere in the world. Events do not say which time zone a table's rows follow."""

from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from observe.monitors.baselines.band import DAY, HOUR

DAYS = 8  # Within this many days of a change, every hour of the week has come once.


@lru_cache(maxsize=4096)
def recent_changes(day: int) -> dict[int, int]:
    """Maps an hour forward or back, in seconds, to the number of days since some zone last made that change."""
    return {shift: age for age in reversed(range(DAYS)) for shift in _changes_on(day - age)}


@lru_cache(maxsize=4096)
def _changes_on(day: int) -> set[int]:
    pairs = zip(_offsets(day), _offsets(day + 1), strict=True)
    return {HOUR if after > before else -HOUR for before, after in pairs if after != before}


@lru_cache(maxsize=2)
def _offsets(day: int) -> list[float]:
    start = datetime.fromtimestamp(day * DAY, UTC)
    return [offset.total_seconds() if (offset := start.astimezone(zone).utcoffset()) else 0 for zone in _zones()]


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
