"""Durations as people write and read them."""

import re
from datetime import timedelta

from observe.web.wording import span

UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
PART = r"(\d{1,9}(?:\.\d{1,9})?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
LONGEST = timedelta(days=400)


def parse_duration(text: str) -> timedelta:
    text = " ".join(text.lower().split())
    if not re.fullmatch(f"(?:{PART} ?)+", text):
        raise ValueError(f"'{text}' is not a duration. Give a number and a unit, such as 45m, 6h, 1h30m or 2d.")
    seconds = round(sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(PART, text)))
    if not 1 <= seconds <= LONGEST.total_seconds():
        raise ValueError(f"A duration must be between 1 second and {LONGEST.days} days.")
    return timedelta(seconds=seconds)


def duration_words(duration: timedelta | None) -> str:
    """Exact, and read back by `parse_duration`. Up to two days it counts in hours, as in "26h"."""
    rest, parts = round(duration.total_seconds()) if duration else 0, []
    for unit in "dhms" if rest >= 2 * UNITS["d"] else "hms":
        count, rest = divmod(rest, UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts)


def roughly(duration: timedelta) -> str:
    seconds = abs(duration.total_seconds())
    return span(max(1, round(seconds)) if seconds < 120 else round(seconds / 60) * 60)
