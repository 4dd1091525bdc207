"""What a baseline expects of one value."""

from typing import NamedTuple

HOUR, DAY, WEEK = 3600, 86_400, 604_800


class Band(NamedTuple):
    low: float  # A value below this, or above `high`, is unusual.
    high: float
    usual_low: float  # Most values lie between these two.
    usual_high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


def middle(values: list[float]) -> float:
    """Gives the median. For a few floats, this is three times as fast as `statistics.median`."""
    ordered, half = sorted(values), len(values) // 2
    return (ordered[half] + ordered[~half]) / 2


def lower_edge(low: float, unit: str) -> float:
    """A band can reach below zero, but a number of rows cannot."""
    return max(low, 0) if unit == "rows" else low
