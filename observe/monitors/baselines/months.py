"""The ways in which a day can recur from month to month."""

from calendar import monthrange
from datetime import UTC, datetime
from functools import lru_cache

from observe.monitors.baselines.band import DAY

EDGES = ("first", "last", "first weekday", "last weekday")


@lru_cache(maxsize=4096)
def month_days(day: int) -> tuple[str, ...]:
    """Names a day, counted from 1970, in each way that a monthly process such as a payroll may be timed."""
    date = datetime.fromtimestamp(day * DAY, UTC)
    number, weekday, length = date.day, date.weekday(), monthrange(date.year, date.month)[1]
    names = ["first" if number == 1 else f"day {number}", f"{weekday} of week {(number + 6) // 7}"]
    if (left := length - number) < 7:
        names += [f"{left} before last" if left else "last", f"{weekday} of last week"]
    if weekday < 5:  # Work that is due at a weekend is done on the Friday before, or on the Monday after.
        for due in range(number, min(number + 2 * (weekday == 4), length) + 1):
            names.append("last weekday" if due == length else f"weekday by {due}")
        for due in range(max(number - 2 * (weekday == 0), 1), number + 1):
            names.append("first weekday" if due == 1 else f"weekday from {due}")
    return tuple(names)
