"""Works out what sort of defect a check would catch, and what sort a failed one has found."""

import re

from lineage.events.producers import producer_named
from observe.monitors.models import Anomaly
from observe.quality.values import bounds, breach, counts_offending_rows, number, reports_ratio
from observe.tracing.hypotheses import Defect
from observe.tracing.rows import CheckRow, ResultRow

CATCHES: dict[str, tuple[Defect, ...]] = {
    "nulls": ("nulls",),
    "uniqueness": ("duplicates",),
    "volume": ("lost", "extra"),
    "freshness": ("stale",),
    "range": ("low", "high", "out_of_range", "values"),
    "accepted_values": ("values",),
    "pattern": ("values",),
    "schema": ("broken",),
}
OF_FIGURES: dict[str, Defect] = {"nulls": "nulls", "repeats": "duplicates", "zeros": "low", "minus_ones": "low"}
FLOOR = re.compile(r">|(?<![a-z])min(?![a-z])")
CEILING = re.compile(r"<|(?<![a-z])max(?![a-z])")
COMPARES_TABLES = re.compile(r"equal_rowcount|fewer_rows_than|(?<![a-z])equality|equal_other_table")
FINDS_GAPS = re.compile(r"data_for_every|sequential_values|(?<![a-z])(gaps?|missing_(days|dates|periods))(?![a-z])")


def defects_found(check: CheckRow, result: ResultRow) -> tuple[Defect, ...]:
    """Gives more than one defect where the result does not say which way the check failed."""
    if finds_gaps(check):
        return ("lost",)
    if check.category not in ("volume", "range"):
        return CATCHES.get(check.category, ("unknown",))
    value, is_ratio = number(result.actual), reports_ratio(check.name)
    measures = value is not None and not is_ratio and not counts_bad_rows(check, result)
    side = breach(value, bounds(result.expected)) if measures and value is not None else None
    sides = (side,) if side else ("low", "high") if is_ratio else guarded_sides(check, result)
    if check.category == "volume":
        return tuple("lost" if side == "low" else "extra" for side in sides)
    return sides if len(sides) == 1 else ("out_of_range",)


def defect_of_column(anomaly: Anomaly) -> tuple[str | None, Defect]:
    """Gives the defect that an anomaly of a profiled column shows, with the column unless whole rows are at fault."""
    is_low = (anomaly.actual or 0) < (anomaly.low or 0)
    match anomaly.figure:
        case "childless":
            return None, "lost"
        case "mix" | "rows":
            return None, "lost" if is_low else "extra"
        case "size" | "mean" | "min" | "max":
            return anomaly.column, "low" if is_low else "high"
        case "negatives":
            return anomaly.column, "high" if is_low else "low"
    return anomaly.column, OF_FIGURES.get(anomaly.figure, "values")


def finds_gaps(check: CheckRow) -> bool:
    return bool(FINDS_GAPS.search(f"{check.kind} {check.name.replace(check.column, '')}".lower()))


def compares_tables(check: CheckRow) -> bool:
    """Such a check shows only that two tables differ, and so says nothing of either by itself."""
    return bool(COMPARES_TABLES.search(check.kind))


def counts_bad_rows(check: CheckRow, result: ResultRow) -> bool:
    """Tells whether the result's value is a count of failing rows, which says nothing of how they are wrong."""
    counts_by_habit = producer_named(check.tool).counts_failing_rows and number(result.expected) == 0
    return counts_offending_rows(result.actual) or counts_by_habit


def guarded_sides(check: CheckRow, result: ResultRow) -> tuple[Defect, ...]:
    """Tells whether a range or volume check has a floor, a ceiling or both."""
    if check.category == "range":
        # A check of a column's minimum says nothing of its maximum, whatever bounds the check has.
        measure = f"{check.kind} {check.name.replace(check.column, '')} {check.content[:4]}".lower()
        found = _sides(re.sub("[<>]", "", measure))
        if len(found) == 1:
            return found
    # Where the expected value is a count of failing rows, no comparison sign says which side is guarded.
    if number(result.expected) == 0:
        return ("low", "high")
    signs = "".join(sign for sign, _ in bounds(result.expected))
    return _sides(signs or check.content[:200]) or ("low", "high")


def _sides(text: str) -> tuple[Defect, ...]:
    patterns: list[tuple[Defect, re.Pattern[str]]] = [("low", FLOOR), ("high", CEILING)]
    return tuple(side for side, pattern in patterns if pattern.search(text))
