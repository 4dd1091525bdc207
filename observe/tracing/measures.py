"""Compares a number with its own history."""

from statistics import median

from observe.quality.values import Side


def unusual(value: float, history: list[float]) -> Side | None:
    """A value is unusual if it is further outside its history's range than that is wide. A short history needs more."""
    low, high, middle = min(history), max(history), abs(median(history))
    margin = max(
        min(high - low, 0.35 * middle) if low > 0 else high - low, middle * (0.08 if len(history) > 2 else 0.25)
    )
    return "low" if value < low - margin else "high" if value > high + margin else None


def beyond(value: float, history: list[float]) -> Side | None:
    """A value that is clearly outside its history's range, though not unusual, is no sign either way."""
    low, high = min(history), max(history)
    margin = (high - low) / 3
    return "low" if value < low - margin else "high" if value > high + margin else None
