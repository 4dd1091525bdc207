"""Small pieces of a trace's sentences."""

from observe.tracing.leads import Defect

DEFECT_PHRASES: dict[Defect, str] = {
    "nulls": "nulls",
    "duplicates": "duplicates",
    "low": "values that are too low",
    "high": "values that are too high",
    "values": "wrong values",
    "lost": "too few rows",
    "extra": "too many rows",
    "stale": "old data",
}
SETTLING_CHECKS: dict[Defect, str] = {
    "nulls": "not-null",
    "duplicates": "uniqueness",
    "low": "minimum",
    "high": "maximum",
    "values": "accepted-values",
    "lost": "row-count",
    "extra": "row-count",
    "stale": "freshness",
}


def first_line(text: str) -> str:
    """Of an error. dbt's first line only names the model, so the next comes with it."""
    lines = [line.strip() for line in text[:1000].splitlines() if line.strip()]
    line = (
        ": ".join(lines[:2])
        if lines and lines[0].startswith(("Database Error", "Compilation Error", "Runtime Error"))
        else "".join(lines[:1])
    )
    return line[:200].replace("`", "'") + ("…" if len(line) > 200 else "")


def listed(names: list[str], limit: int = 3) -> str:
    shown = names[:limit] + ([f"{len(names) - limit} more"] if len(names) > limit else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
