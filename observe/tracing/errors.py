"""Reads a database's error for what it says of the query's inputs: which columns, and what is wrong with them."""

import re
from typing import NamedTuple

from lineage.sql.operands import Part
from observe.tracing.hypotheses import Defect

WORD = re.compile(r"[^\W\d]\w*")
NAME = r"""["'`\[]*((?:[\w$]+["'`\]]?\.["'`\[]?)*[\w$]+)"""
MISSING_COLUMN = re.compile(
    rf"(?:column {NAME}\W* (?:does not exist|cannot be resolved|not found)|invalid identifier {NAME}|"
    rf"unrecognized name: {NAME}|unknown column {NAME}|no such column: {NAME}|invalid column name {NAME}|"
    rf"with name {NAME}\W* cannot be resolved|name {NAME} not found inside|not have a column named {NAME})"
)
WRONG_TYPE = re.compile(
    r"operator does not exist|function \S+\(.*\) does not exist|types .* cannot be matched|must be type \w+, not|"
    r"but expression is of type|cannot cast type|no matching signature|invalid argument types|cannot apply operator|"
    r"no function matches|cannot compare values of type|datatype_mismatch|type_mismatch|operand data type"
)
ZERO = re.compile(r"divi(sion|de)[ _]by[ _]zero")
BAD_VALUE = re.compile(
    r"invalid input (syntax|value)|out of range|overflow|could not (convert|cast)|cannot cast|"
    r"conversion (error|failed)|is not recognized|bad \w+ value|cast_invalid_input|invalid (date|timestamp)"
)
FAMILIES = {"number": "int|numeric|decimal|double|real|float", "time": "date|time", "boolean": "bool"}
REFUSED_NULL = re.compile(rf"null value in column {NAME}|column {NAME}\W* cannot be null|null into column {NAME}")
# With these errors, a database refuses bad rows, and the trace cannot tell which column is at fault.
REFUSED_ROWS = re.compile(r"violat|constraint|duplicate (key|row|entry)|null value|more than one row|a second time")
# PostgreSQL, Redshift and DuckDB quote the line, and point at the operator in the line below.
QUOTED_LINE = re.compile(r"^(?P<prefix>[ \t]*line \d+: )(?P<sql>.*)\n(?P<gap>[ \t]*)\^", re.MULTILINE)
OPERATOR = re.compile(r"operator does not exist: (?P<left>[\w ]+?) [^\w\s]+ (?P<right>[\w ]+)")
TEXT = re.compile(r"text|char")


class Complaint(NamedTuple):
    """The columns that reach this part of the query have this defect."""

    part: Part
    names: tuple[str, ...]
    defect: Defect


def complaints(error: str) -> list[Complaint]:
    """Lists the readings of an error that blame a column, the likeliest first."""
    error = error[:2000].lower()
    if found := MISSING_COLUMN.search(error):
        return [Complaint("columns", (_last_name(found),), "altered")]
    if WRONG_TYPE.search(error):
        by_name = [Complaint("columns", names, "altered") for names in _names_at_fault(error) if names]
        return by_name or [Complaint("numbers", (), "altered")]
    if ZERO.search(error):
        return [Complaint("divisors", (), "low")]
    if found := BAD_VALUE.search(error):
        line = error[error.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].partition('"')[0]
        families = tuple(name for name, types in FAMILIES.items() if re.search(rf"\b(big|small)?({types})", line))
        overflows = [Complaint("numbers", (), "high")] if found[0] in ("out of range", "overflow") else []
        return [Complaint("casts", families, "values"), *overflows]
    return []


def refused_null(error: str) -> str | None:
    """Gives the column of the target that would not take a null."""
    return _last_name(found) if (found := REFUSED_NULL.search(error[:2000].lower())) else None


def refuses_rows(error: str) -> bool:
    return any(pattern.search(error[:2000].lower()) for pattern in (REFUSED_ROWS, ZERO, BAD_VALUE))


def differing_column(message: str) -> str | None:
    """Reads the table of differences that a failed unit test of dbt gives, and names the column if only one differs."""
    rows = [[cell.strip() for cell in line.split(",")] for line in message[:20_000].splitlines()]
    header = next((row for row in rows if row[0] == "@@"), [])
    changed = [row for row in rows if row[0] == "→" and len(row) == len(header)]
    columns = {name.lower() for row in changed for name, cell in zip(header[1:], row[1:], strict=True) if "→" in cell}
    return columns.pop() if len(columns) == 1 else None


def quoted_sql(error: str) -> str:
    """Gives the SQL that the error quotes, in lower case and with single spaces."""
    found = QUOTED_LINE.search(error[:2000].lower())
    return " ".join(found["sql"].split()).strip(".") if found else ""


def _last_name(found: re.Match[str]) -> str:
    return str(WORD.findall(f"_.{next(filter(None, found.groups()))}")[-1])


def _names_at_fault(error: str) -> list[tuple[str, ...]]:
    """Gives the name on the side of the operator that is text, where that is plain, and then all names on the line."""
    if not (line := QUOTED_LINE.search(error)):
        return []
    place, likeliest = max(len(line["gap"]) - len(line["prefix"]), 0), []
    if (types := OPERATOR.search(error)) and bool(TEXT.search(types["left"])) != bool(TEXT.search(types["right"])):
        right = re.findall(r"[\w.]+", line["sql"][place:])[:1]
        likeliest = WORD.findall(line["sql"][:place] if TEXT.search(types["left"]) else "".join(right))[-1:]
    return [tuple(likeliest), tuple(WORD.findall(line["sql"]))]
