"""Says what a check asserts: in words for people, and as the `expected` of its results."""

import json

from lineage.events.labels.marks import code
from lineage.events.labels.phrases import value, within
from observe.checks.models import CheckRule, Kind
from observe.checks.specs import plain_number
from observe.common.durations import format_duration
from observe.quality.values import Bound, Sign

SIGNS: tuple[Sign, Sign] = (">=", "<=")


def describe(rule: CheckRule) -> str:
    """Gives a label, with names between backticks."""
    columns = ", ".join(map(code, rule.named_columns))
    low, high = ("" if limit is None else str(plain_number(limit)) for limit in limits(rule))
    words: dict[str, str] = {
        Kind.NOT_NULL: f"{columns} not null",
        Kind.UNIQUE: f"{columns} unique{' together' if rule.columns else ''}",
        Kind.ONE_OF: f"{columns} one of {value(rule.one_of)}",
        Kind.RANGE: f"{columns} {within(low, high)}",
        Kind.REFERENCES: f"{columns} found in {code(f'{rule.parent_table}.{rule.references_column or rule.column}')}",
        Kind.ROWS: f"row count {within(low, high)}",
        Kind.AGE: f"newest {columns} at most {format_duration(rule.max_age)} old",
        Kind.SQL: "its own SQL gives no row",
    }
    window = f", in the newest {format_duration(rule.window)} by {code(rule.time_column)}" if rule.window else ""
    return words[rule.kind] + window + (f", but for {rule.tolerance:g}% of the rows" if rule.tolerance else "")


def limits(rule: CheckRule) -> tuple[float | None, float | None]:
    return (rule.min_rows, rule.max_rows) if rule.kind == Kind.ROWS else (rule.min, rule.max)


def bounds(rule: CheckRule) -> tuple[Bound, ...]:
    return tuple(Bound(sign, limit) for sign, limit in zip(SIGNS, limits(rule), strict=True) if limit is not None)


def expected(rule: CheckRule) -> str:
    """Uses the forms that `observe.quality.values` and `observe.tracing.limits` read."""
    if rule.kind == Kind.AGE:
        return f"at most {format_duration(rule.max_age)}"
    stated = ", ".join(f"{sign} {plain_number(limit)}" for sign, limit in bounds(rule))
    stated = json.dumps(rule.one_of, ensure_ascii=False) if rule.one_of else stated
    return ", ".join(filter(None, [stated, f"tolerance={rule.tolerance:g}%" if rule.tolerance else ""])) or "0"
