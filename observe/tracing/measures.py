"""Numbers in check results: what was measured, what was allowed, and what is usual."""

import re
from statistics import median
from typing import Literal

NUMBER = r"-?\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d{1,2})?"
SINGLE = re.compile(rf"[(\[]?\s*(?:Decimal\(')?({NUMBER})(?:'\))?\s*%?,?\s*[)\]]?")
BOUND = re.compile(rf"(>=|<=|>|<|min_value[\"']?\s*[:=]|max_value[\"']?\s*[:=])\s*({NUMBER})")
BETWEEN = re.compile(rf"(?:between )?({NUMBER}) (?:and|to) ({NUMBER})", re.IGNORECASE)

Side = Literal["low", "high"]


def number(text: str) -> float | None:
    """Airflow sends Python's text of a row, such as "(20,)"."""
    found = SINGLE.fullmatch(text.strip())
    return float(found[1]) if found else None


def bounds(expected: str) -> list[tuple[str, float]]:
    """Each comparison that the value must satisfy; empty where the text cannot be read as such."""
    expected = expected[:200].strip()
    if (exact := number(expected)) is not None:
        return [(">=", exact), ("<=", exact)]
    if between := BETWEEN.fullmatch(expected):
        return [(">=", float(between[1])), ("<=", float(between[2]))]
    signs = {"mi": ">=", "ma": "<="}
    return [(signs.get(sign[:2], sign), float(limit)) for sign, limit in BOUND.findall(expected)]


def breach(value: float, limits: list[tuple[str, float]]) -> Side | None:
    for sign, limit in limits:
        if not {">=": value >= limit, ">": value > limit, "<=": value <= limit, "<": value < limit}[sign]:
            return "low" if sign[0] == ">" else "high"
    return None


def unusual(value: float, history: list[float]) -> Side | None:
    """Outside the range of its history by more than that range is wide. A short history earns a wider margin."""
    low, high, middle = min(history), max(history), abs(median(history))
    margin = max(
        min(high - low, 0.35 * middle) if low > 0 else high - low, middle * (0.08 if len(history) > 2 else 0.25)
    )
    return "low" if value < low - margin else "high" if value > high + margin else None


def beyond(value: float, history: list[float]) -> Side | None:
    """Clearly outside the range of its history, if perhaps not by enough to be unusual: no sign either way."""
    low, high = min(history), max(history)
    margin = (high - low) / 3
    return "low" if value < low - margin else "high" if value > high + margin else None


def shown(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:.4g}"


def shown_range(history: list[float]) -> str:
    low, high = shown(min(history)), shown(max(history))
    return low if low == high else f"{low} to {high}"
