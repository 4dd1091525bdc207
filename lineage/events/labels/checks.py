"""Says what a check asserts. A name that a person gave to a check is kept, and a generated name is put into words."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from lineage.events.facts import Definition
from lineage.events.labels.marks import code
from lineage.events.labels.phrases import measure, phrase, value, within
from lineage.events.values import Json

LONGEST = 2000
# Soda counts the offending rows of these types. Each has its words for "none", and its noun for any other limit.
COUNTED = {
    "not_null": ("not null", "nulls in"),
    "unique": ("unique", "duplicates in"),
    "accepted_values": ("valid", "invalid values in"),
}
AIRFLOW_TYPES = {"null_check": "not_null", "unique_check": "unique", "distinct_check": "unique_value_count"}
SODA_3_NAME = re.compile(
    r"(?:(?:missing|duplicate|invalid)_(?:count|percent)|(?:min|max|avg)(?:_length)?|sum|stddev|freshness)\(.+\)"
)
SODA_4_NAME = re.compile(r"No (?:missing|duplicate|invalid) values|Data is fresh|.* meets? (?:expected )?threshold")
QUALIFIED = re.compile(r"(?P<name>.*?)(?: \[(?P<qualifier>[^\[\]]*)\])?", re.DOTALL)
SIGNS = {">=": ">=", ">": ">", "<=": "<=", "<": "<", "=": "=", "": "=", "must be": "="}
SIGNS |= {"must be greater than": ">", "must be greater than or equal": ">="}
SIGNS |= {"must be less than": "<", "must be less than or equal": "<="}
LIMIT = re.compile(rf"({'|'.join(SIGNS)}) ?(-?\d{{1,14}}(?:\.\d+)?)( ?[a-z%]{{1,8}}|)")
ARGUMENT = re.compile(r"(\w+)=(\[.*?\]|\{.*?\}|.*?)(?:$|, (?=\w+=))", re.DOTALL)


class Asserted(NamedTuple):
    name: str
    column: str
    definition: Definition
    expected: str

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else list(self.definition.columns)


def check_label(tool: str, name: str, column: str, definition: Definition, expected: str) -> str:
    """`definition` and `expected` are those of one result, since an edit can change both."""
    check = Asserted(name, column, definition, expected if len(expected) <= LONGEST else "")
    label = (TOOLS[tool](check) if tool in TOOLS else "") or _unnamed(check) if len(name) <= LONGEST else ""
    if not label:
        return code(name)
    return f"{label} where {value(definition.where)}" if definition.where else label


def _unnamed(check: Asserted) -> str:
    """A check that has only its type for a name needs its columns too, whichever tool sent it."""
    is_bare = check.name == check.definition.kind and (check.columns or check.name in ("not_null", "unique"))
    return phrase(check.name, check.columns, {}) if is_bare else ""


def _dbt(check: Asserted) -> str:
    """The arguments come only from the manifest, because a generated name has lost their keys, signs and points."""
    kind = check.definition.kind
    if kind == "unit_test":
        return f"unit test {code(check.name)}"
    if kind == "freshness":
        return " ".join([*map(code, check.columns), "fresh"]) if check.columns else "source fresh"
    is_generated = kind != "singular" and f"_{kind}_" in f"_{check.name}" and kind not in ("", check.name)
    return phrase(kind, check.columns, check.definition.arguments) if is_generated else ""


def _great_expectations(check: Asserted) -> str:
    """The client puts the name of a query or dataframe before the name, and lists the arguments as expected.

    A producer that names its checks as Airflow does puts the column before the type.
    """
    kind = check.definition.kind
    batch, found, _ = f": {check.name.removeprefix(f'{check.column}.')}".rpartition(f": {kind}")
    if not (found and kind.startswith(("expect_", "unexpected_rows_"))):
        return ""
    named = re.findall(r"\((.+)\)$", check.name) if batch else []
    text = phrase(kind, check.columns or named, _listed_arguments(check.expected))
    return f"{text} in {code(batch[2:])}" if batch else text


def _listed_arguments(expected: str) -> Json:
    arguments: Json = {}
    for key, text in ARGUMENT.findall(expected) if re.match(r"\w+=", expected) else ():
        try:
            arguments[key] = json.loads(text)
        except (ValueError, RecursionError):  # The client sends a string without quotes.
            arguments[key] = text
    return arguments


def _airflow(check: Asserted) -> str:
    """Only the checks of a column or an interval have generated names. The rest are named by a person."""
    if check.name.startswith("interval_") and check.definition.content == check.name.removeprefix("interval_"):
        return f"change in {code(check.definition.content)} within its limit"
    test = check.name.removeprefix(f"{check.column}.")
    if not check.column or test not in (*AIRFLOW_TYPES, "min", "max"):
        return ""
    return _measured(AIRFLOW_TYPES.get(test, test), check.columns, _limits(check.expected))


def _soda(check: Asserted) -> str:
    parts, kind = QUALIFIED.fullmatch(check.name), check.definition.kind
    assert parts
    name, is_count = parts["name"], kind == "row_count"
    if kind == "custom_sql" or not (SODA_3_NAME.fullmatch(name) or SODA_4_NAME.fullmatch(name) or name == "row_count"):
        return ""
    if not (check.columns or is_count):
        return ""
    limits = _limits(check.expected.removeprefix(name).strip(), "%" if "_percent(" in name else "")
    # Settings can make other values than null count as missing.
    text = _measured("missing" if kind == "not_null" and check.definition.content else kind, check.columns, limits)
    return f"{text} [{code(parts['qualifier'])}]" if parts["qualifier"] else text


def _measured(kind: str, columns: list[str], limits: str) -> str:
    subject, limits = ", ".join(map(code, columns)), limits or "within its limits"
    if kind == "missing":
        return f"missing values in {subject} {limits}"
    if kind in COUNTED:
        none, noun = COUNTED[kind]
        return f"{subject} {none}" if limits in ("exactly 0", "exactly 0%") else f"{noun} {subject} {limits}"
    if kind == "row_count":
        return f"row count {limits}"
    return f"{measure('age' if kind == 'freshness' else kind, subject)} {limits}"


def _limits(expected: str, unit: str = "") -> str:
    """Puts a list of comparisons into words. Returns nothing unless every part of the text is understood."""
    if between := re.fullmatch(r"between (-?[\d.]+) and (-?[\d.]+)", expected):
        expected = f">= {between[1]}, <= {between[2]}"
    found = [LIMIT.fullmatch(part) for part in expected.removesuffix(" (warn)").split(", ")]
    # Airflow works out a tolerance in floating point, which gives limits such as 110.00000000000001.
    limits = {SIGNS[one[1]]: f"{float(one[2]):.14g}{unit or one[3]}" for one in found if one}
    low, high = ([limits[sign] for sign in signs if sign in limits] for signs in (("=", ">", ">="), ("=", "<", "<=")))
    if len(limits) != len(found) or len(low) > 1 or len(high) > 1:
        return ""
    return within("".join(low), "".join(high), ">" in limits, "<" in limits)


TOOLS: dict[str, Callable[[Asserted], str]] = {
    "airflow": _airflow,
    "dbt": _dbt,
    "great_expectations": _great_expectations,
    "soda": _soda,
}
