"""The fields of a check that runs through a connection."""

import math
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.utils.text import slugify

from lineage.core.names import DatasetName
from lineage.sql.rebuilt.allowed import is_quotable
from observe.checks.models import CheckRule, Kind
from observe.common.durations import format_duration, parse_duration
from observe.common.fields import NAME, Entry, Field, Reference, choice, write_entry
from observe.common.inputs import InputError, Place, parse_flag, parse_name
from observe.quality.terms import Severity

MOST_VALUES, MOST_KEY_COLUMNS = 200, 16
LARGEST = 2**53  # A larger whole number would be rounded.


def plain_number(value: float) -> int | float:
    return int(value) if value == int(value) else value


def _parse_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number such as 0, -2 or 99.5.") from None
    if not math.isfinite(value) or abs(value) > LARGEST:
        raise ValueError(f"A limit must lie within {LARGEST:,} of zero.")
    return value


def _parse_rows(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", digits := text.replace(",", "").replace("_", "")):
        raise ValueError(f"'{text}' is not a number of rows.")
    return int(digits)


def _parse_percentage(text: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,2}(?:\.[0-9]{1,4})?) ?%", text)):
        raise ValueError(f"'{text}' is not a percentage below 100, such as 2% or 0.5%.")
    return float(found[1])


def _parse_quotable(text: str) -> str:
    if not is_quotable(text):
        raise ValueError("This holds a backslash, a backtick or a control character, which no query may have.")
    return text


@dataclass(frozen=True, kw_only=True)
class Table(Reference):
    attributes_named: tuple[str, str, str]  # These hold the namespace, the name and the name's id.

    def attributes(self, value: DatasetName) -> dict[str, Any]:
        return dict(zip(self.attributes_named, (*value, value.id), strict=True))

    def written(self, thing: Any) -> Any:
        namespace, name, _ = (getattr(thing, attribute) for attribute in self.attributes_named)
        return {"namespace": namespace, "name": name} if name else None


class Flag(Field):
    """Says that a check is of the kind that has this field's key."""

    def attributes(self, value: bool) -> dict[str, Any]:
        return {self.key: True} if value else {}

    def written(self, thing: Any) -> Any:
        return thing.kind == self.key or None


_name = partial(Field, parse=_parse_quotable)
_number = partial(Field, parse=_parse_number, write=plain_number, json_type=int | float)
_duration = partial(Field, parse=parse_duration, write=format_duration)
DATASET = Table("dataset", required=True, attributes_named=("namespace", "table", "name_id"))
OPTIONAL_NAME = Field("name", help="Empty for one that says what it checks.", parse=parse_name)
COLUMNS = [
    _name("column"),
    _name("columns", "Or the columns of a key", "Only for a check that they are unique together.", many=True),
]
OF_VALUES = [
    Flag("not_null", "Not null", parse=parse_flag, json_type=bool),
    Flag("unique", parse=parse_flag, json_type=bool),
    _name("one_of", "One of", many=True, json_type=str | bool | int | float),
    _number("min", "At least"),
    _number("max", "At most"),
    Table("references", "Found in the table", attributes_named=("parent_namespace", "parent_table", "parent_id")),
    _name("references_column", "Found in its column", "Empty if it has the same name there."),
]
OF_TABLE = [
    Field("min_rows", "Rows, at least", parse=_parse_rows, json_type=int),
    Field("max_rows", "Rows, at most", parse=_parse_rows, json_type=int),
    _duration("max_age", "Age of the newest row, at most", "Such as 6h. The column must hold each row's time."),
]
OPTIONS = [
    choice("severity", dict(Severity.choices), default=Severity.ERROR.value),
    Field(
        "tolerance",
        help="The share of the rows that may fail, such as 2%.",
        parse=_parse_percentage,
        write=lambda share: f"{share:g}%",
    ),
    _duration("window", help="Such as 1d, to check only the rows within that time of the newest."),
    _name("time_column", "Time column", "The column by which the window goes."),
]
TERMS = [*COLUMNS, *OF_VALUES, *OF_TABLE, *OPTIONS]
RULE_FIELDS = [OPTIONAL_NAME, DATASET, *TERMS]
SQL = Field("sql", help="A query whose rows are the failing ones. Only `observe apply` takes it.")
FILE_FIELDS = [NAME, DATASET, *TERMS, SQL]
# The attributes of which at least one is given for each kind.
STATED_BY = {
    Kind.NOT_NULL: ["not_null"],
    Kind.UNIQUE: ["unique"],
    Kind.ONE_OF: ["one_of"],
    Kind.RANGE: ["min", "max"],
    Kind.REFERENCES: ["parent_table"],
    Kind.ROWS: ["min_rows", "max_rows"],
    Kind.AGE: ["max_age"],
    Kind.SQL: ["sql"],
}
# These are the categories of checks, in the order in which they are suggested.
CATEGORIES: dict[str, str] = {
    Kind.UNIQUE: "uniqueness",
    Kind.ONE_OF: "accepted_values",
    Kind.NOT_NULL: "nulls",
    Kind.RANGE: "range",
    Kind.REFERENCES: "referential",
    Kind.ROWS: "volume",
}
OF_EACH_ROW = (Kind.NOT_NULL, Kind.UNIQUE, Kind.ONE_OF, Kind.RANGE, Kind.REFERENCES)


def read_rule(data: object, place: Place = (), from_file: bool = False) -> CheckRule:
    """Only the operator's file may give SQL. A file must also name each check, since it is applied again."""
    entry = Entry(data, place, FILE_FIELDS if from_file else RULE_FIELDS)
    values = entry.values
    kinds = [kind for kind, keys in STATED_BY.items() if any(values.get(key) not in (None, []) for key in keys)]
    if len(kinds) != 1:
        choices = "not_null, unique, one_of, min and max, references, min_rows and max_rows, max_age"
        raise InputError(place, f"A check asserts one thing. Give exactly one of: {choices}{', sql' * from_file}.")
    rule = CheckRule(kind=kinds[0].value, **{key: values[key] for key in values.keys() - {"not_null", "unique"}})
    if len(rule.columns) == 1 and not rule.column:
        rule.column, rule.columns = rule.columns[0], []
    if rule.kind == Kind.AGE and rule.window:
        rule.time_column = rule.time_column or rule.column
    if problem := _problem(rule):
        raise entry.error(*problem)
    rule.tolerance = rule.tolerance or None
    rule.name = rule.name or usual_name(rule)
    return rule


def _problem(rule: CheckRule) -> tuple[str, str] | None:
    """Gives the first key that does not fit the others, and why."""
    is_of_rows = rule.kind in OF_EACH_ROW
    problems = [
        (rule.columns and rule.kind != Kind.UNIQUE, "columns", "Only a unique check takes several columns."),
        (rule.columns and rule.column, "columns", "Give either one column or several columns."),
        (len(rule.columns) > MOST_KEY_COLUMNS, "columns", f"A key has at most {MOST_KEY_COLUMNS} columns."),
        ((is_of_rows or rule.kind == Kind.AGE) and not rule.keys, "column", "'column' is missing."),
        (rule.kind == Kind.ROWS and rule.column, "column", "A row count is of no column."),
        (len(rule.one_of) > MOST_VALUES, "one_of", f"Give at most {MOST_VALUES} values."),
        (_is_reversed(rule.min, rule.max), "max", "This is below the lower limit."),
        (_is_reversed(rule.min_rows, rule.max_rows), "max_rows", "This is below the lower limit."),
        (rule.references_column and not rule.parent, "references", "'references' is missing."),
        (rule.tolerance and not is_of_rows, "tolerance", "Only a check of each row's value has a tolerance."),
        (rule.window and rule.kind == Kind.SQL, "window", "A check with SQL of its own chooses its own rows."),
        (rule.window and not rule.time_column, "time_column", "A window needs a time column."),
        (rule.time_column and not rule.window, "window", "A time column needs a window, such as 1d."),
    ]
    return next(((key, text) for is_wrong, key, text in problems if is_wrong), None)


def _is_reversed(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and low > high


def usual_name(rule: CheckRule) -> str:
    sides = "in-range" if None not in (rule.min, rule.max) else "not-too-high" if rule.min is None else "not-too-low"
    endings: dict[str, str] = {Kind.ONE_OF: "known", Kind.RANGE: sides, Kind.REFERENCES: "found", Kind.AGE: "fresh"}
    columns = slugify("-".join(rule.named_columns), allow_unicode=True)[:150]
    return f"{columns}-{endings.get(rule.kind, rule.kind.replace('_', '-'))}".lstrip("-")


def write_rule(rule: CheckRule) -> dict[str, Any]:
    """Gives the data that `read_rule` reads back as the same check, without the keys that say nothing."""
    return {key: value for key, value in write_entry(rule, FILE_FIELDS).items() if value not in (None, [])}


def asserts_the_same(rule: CheckRule, other: CheckRule) -> bool:
    compared = ("kind", "keys", "min", "max", "parent_id", "min_rows", "max_rows", "max_age", "sql")
    same_values = set(rule.one_of) == set(other.one_of)
    return same_values and all(getattr(rule, name) == getattr(other, name) for name in compared)
