"""Describes the part of a table that a check or a write covered, as text that is the same on a rerun."""

from lineage.events.values import Json, mapping, mappings, string, strings, text
from lineage.sql.dates import DATE

COMPARISONS = {"EQUAL": "=", "GREATER_THAN": ">", "GREATER_EQUAL_THAN": ">=", "LESS_THAN": "<", "LESS_EQUAL_THAN": "<="}


def read_partition(subset: Json, params: Json) -> str:
    if described := _condition(mapping(subset.get("inputCondition") or subset.get("outputCondition"))):
        return described
    # A clause with no date in it covers the same rows on every run.
    clauses = (string(params.get(key)) for key in ("partition_clause", "check_partition_clause"))
    return " AND ".join(" ".join(clause.split()) for clause in clauses if DATE.search(clause))


def _condition(condition: Json) -> str:
    left, right = mapping(condition, "left"), mapping(condition, "right")
    match condition.get("type"):
        case "partition":
            return "; ".join(sorted(map(_partition, mappings(condition.get("partitions")))))
        case "location":
            return "; ".join(sorted(strings(condition.get("locations"))))
        case "binary":
            return f"({_condition(left)} {string(condition.get('operator'))} {_condition(right)})"
        case "compare":
            comparison = string(condition.get("comparison"))
            return f"{_condition(left)} {COMPARISONS.get(comparison, comparison)} {_condition(right)}"
    return text(condition.get("field") or condition.get("value"))


def _partition(partition: Json) -> str:
    dimensions = sorted(mapping(partition, "dimensions").items())
    return ", ".join(f"{name}={text(value)}" for name, value in dimensions) or string(partition.get("identifier"))
