"""What is summed of a column of each kind. Sums can be added up, so one scan gives them for a day and its segments."""

from datetime import datetime
from math import tau

from observe.warehouses.catalogue import TIME_KINDS
from observe.warehouses.days.dialects import DAY, Dialect, count_if

NUMBER_PLACEHOLDERS = ", ".join(f"{sign}{'9' * digits}" for digits in range(3, 10) for sign in ("", "-"))
TEXT_PLACEHOLDERS = "'N/A', 'NA', 'NULL', 'NONE', 'NAN', 'NIL', 'UNKNOWN', 'UNDEFINED', 'MISSING', '#N/A', '-', '?'"
DIGITS = ", ".join(f"'{digit}'" for digit in range(10))
YEAR_1901, YEAR_2999 = -2_177_452_800, 32_472_144_000  # These are seconds since 1970.


def value_of(column: str, kind: str, sql: Dialect) -> str:
    """Converts a column to what `conditions` and `amounts` take: a float, a text, or a time in seconds."""
    if kind in TIME_KINDS:
        return sql.epoch(column, kind)
    return sql.number(column) if kind == "number" else sql.text(column, kind) if kind == "text" else column


def conditions(value: str, kind: str, sql: Dialect, now: datetime) -> dict[str, str]:
    """Gives the conditions whose rows are counted."""
    found = {"nulls": f"{value} IS NULL"}
    if kind == "number":
        found |= {
            "placeholders": f"({value} IN ({NUMBER_PLACEHOLDERS}) OR ABS({value}) > 1e30)",
            "minus_ones": f"{value} = -1",  # Many columns have this placeholder as a real value, so it is kept apart.
            "zeros": f"{value} = 0",
            "negatives": f"{value} < 0",
            "fractions": f"{value} <> FLOOR({value})",
        }
    elif kind == "text":
        length, trimmed = f"{sql.length}({value})", f"{sql.length}(TRIM({value}))"
        found |= {
            "blanks": f"{trimmed} = 0",
            "placeholders": f"UPPER({value}) IN ({TEXT_PLACEHOLDERS})",
            "padded": f"{trimmed} BETWEEN 1 AND {length} - 1",
            "lower": sql.differs.format(value, f"UPPER({value})"),
            "upper": sql.differs.format(value, f"LOWER({value})"),
            "digits": f"SUBSTRING({value}, 1, 1) IN ({DIGITS})",
            "spaces": f"TRIM({value}) LIKE '% %'",
            "dashes": f"{value} LIKE '%-%'",
            "dots": f"{value} LIKE '%.%'",
        }
    elif kind in TIME_KINDS:
        found |= {
            "placeholders": f"({value} NOT BETWEEN {YEAR_1901} AND {YEAR_2999} OR ABS({value}) < {DAY})",
            "future": f"{value} BETWEEN {int(now.timestamp()) + DAY} AND {YEAR_2999}",
        }
    return found


def amounts(value: str, kind: str, sql: Dialect, own_time: str) -> dict[str, str]:
    """Gives the numbers that are summed. Most are logarithms, so that a few huge values do not move the mean.

    `own_time` is the row's value of the table's time column.
    """
    if kind == "number":
        return {"size": f"CASE WHEN ABS({value}) BETWEEN 1e-30 AND 1e30 THEN LN(ABS({value})) END"}
    if kind == "text":
        return {"length": f"CASE WHEN {sql.length}(TRIM({value})) > 0 THEN LN({sql.length}({value})) END"}
    found = {}
    if kind in TIME_KINDS and value != own_time:
        hours = f"({value} - {own_time}) / 3600"
        found["lag"] = f"CASE WHEN {value} < {own_time} THEN -LN(1 - {hours}) ELSE LN(1 + {hours}) END"
    if kind in ("timestamp", "timestamptz"):  # The time of day is an angle, so that midnight is next to 23:59.
        found |= {name: f"{name.upper()}({value} * {tau / DAY:.16e})" for name in ("sin", "cos")}
    return found


def sums(value: str, kind: str, sql: Dialect, own_time: str, now: datetime) -> dict[str, str]:
    """Gives every aggregate of a column. The sum of an amount's squares has the amount's name with a 2 after it."""
    found = {name: count_if(condition) for name, condition in conditions(value, kind, sql, now).items()}
    for name, amount in amounts(value, kind, sql, own_time).items():
        found[name] = f"SUM({amount})"
        if name not in ("sin", "cos"):
            found[f"{name}2"] = f"SUM(({amount}) * ({amount}))"
    return found
