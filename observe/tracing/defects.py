"""What sort of defect a check would catch, and what sort a failed one has found."""

import re
from typing import Any

from observe.quality.values import bounds, breach, number
from observe.tracing.leads import Defect

CATCHES: dict[str, tuple[Defect, ...]] = {
    "nulls": ("nulls",),
    "uniqueness": ("duplicates",),
    "volume": ("lost", "extra"),
    "freshness": ("stale",),
    "range": ("low", "high", "values"),
    "accepted_values": ("values",),
    "pattern": ("values",),
    "schema": ("broken",),
}
FLOOR = re.compile(r">|(?<![a-z])min(?![a-z])")
CEILING = re.compile(r"<|(?<![a-z])max(?![a-z])")


def defects_found(check: Any, result: Any) -> tuple[Defect, ...]:
    """More than one where the result does not say which way it failed."""
    if check.category not in ("volume", "range"):
        return CATCHES.get(check.category, ("unknown",))
    value, is_ratio = number(result.actual), check.name.startswith("interval_")
    side = None if value is None or is_ratio else breach(value, bounds(result.expected, result.actual))
    sides = (side,) if side else ("low", "high") if is_ratio else guarded_sides(check, result)
    if check.category == "volume":
        return tuple("lost" if side == "low" else "extra" for side in sides)
    return sides if len(sides) == 1 else ("values",)


def guarded_sides(check: Any, result: Any) -> tuple[Defect, ...]:
    """Whether a range or volume check has a floor, a ceiling or both."""
    if check.category == "range":
        # The least value of a column says nothing of its greatest, whatever bounds it is held to.
        measure = f"{check.kind} {check.name.replace(check.column, '')} {check.content[:4]}".lower()
        found = _sides(re.sub("[<>]", "", measure))
        if len(found) == 1:
            return found
    signs = "".join(sign for sign, _ in bounds(result.expected))
    counts_rows = number(result.expected) == 0 and check.category == "range"
    return (not counts_rows and _sides(signs or check.content[:200])) or ("low", "high")


def _sides(text: str) -> tuple[Defect, ...]:
    patterns: list[tuple[Defect, re.Pattern[str]]] = [("low", FLOOR), ("high", CEILING)]
    return tuple(side for side, pattern in patterns if pattern.search(text))
