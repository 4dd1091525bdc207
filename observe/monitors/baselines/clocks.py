"""When the clocks changed anywhere in the world. Events do not say which time zone a table's rows follow."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from observe.monitors.baselines.band import DAY, HOUR

DAYS = 8  # Within this many days of a change, every hour of the week has come once.


@lru_cache(maxsize=4096)
def recent_changes(day: int) -> dict[int, int]:
    """Maps an hour forward or back, in seconds, to the number of days since some zone last made that change."""
    return {shift: age for age in reversed(range(DAYS)) for shift in _changes_on(day - age)}


def on_the_latest_clock(values: list[tuple[float, float]], anchor: float) -> list[tuple[float, float]]:
    """Moves the values from before a change of the clocks by an hour, if the days then line up clearly better."""
    last = int(values[-1][0] // DAY)
    moved = [
        [(at - shift * (at < moment), value) for at, value in values]
        for day in range(last - DAYS, last + 1)
        for shift in _changes_on(day)
        for moment in range(day * DAY, (day + 1) * DAY + 1, DAY // 3)
    ]
    best = min(moved, key=lambda one: _outline(one, anchor), default=values)
    return best if moved and _outline(best, anchor) < 0.97 * _outline(values, anchor) else values


def _outline(values: list[tuple[float, float]], anchor: float) -> float:
    """Measures the area under the highest value of each hour of the day. It is least when the days line up."""
    lowest, highest = min(value for _, value in values), defaultdict[int, float](float)
    for at, value in values:
        hour = round((at - anchor) / HOUR) % 24
        highest[hour] = max(highest[hour], value - lowest)
    return sum(highest.values())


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
