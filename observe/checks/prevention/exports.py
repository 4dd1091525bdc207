"""Writes an offered check as dbt, Airflow, Great Expectations and Soda state it."""

import re
from typing import Any, NamedTuple

import yaml

from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset
from observe.checks.models import CheckRule, Kind
from observe.checks.prevention.spelling import BARE, Spelling
from observe.checks.specs import plain_number
from observe.checks.wording import limits

# dbt, Airflow and Soda render their settings as templates, where these characters would make code of a name or a value.
TEMPLATE_MARKS = re.compile(r"[{}\\\x00-\x1f]")


class Export(NamedTuple):
    tool: str
    text: str


class Stated(NamedTuple):
    """A check, with its names as the tools need them."""

    rule: CheckRule
    table: Spelling
    parent: Spelling | None

    @property
    def columns(self) -> list[str]:
        return [self.table.reference(name) for name in self.rule.named_columns]

    @property
    def parent_column(self) -> str:
        return self.parent.reference(self.rule.references_column or self.rule.column) if self.parent else ""

    @property
    def is_found(self) -> str:
        """Gives the condition that a row's key is null or in the other table."""
        assert self.parent
        column, key = self.columns[0], f"parent.{self.parent_column}"
        return f"{column} IS NULL OR {column} IN (SELECT {key} FROM {self.parent.table} parent WHERE {key} IS NOT NULL)"

    def limits(self, low: str, high: str) -> dict[str, Any]:
        pairs = zip((low, high), limits(self.rule), strict=True)
        return {key: plain_number(limit) for key, limit in pairs if limit is not None}

    @property
    def values(self) -> list[Any]:
        return self.table.values(self.rule.column, self.rule.one_of)


def exports_of(rule: CheckRule, dataset: Dataset) -> list[Export]:
    """Each form reads every row. There is none if a name or a value would not stay text."""
    parent = dataset_by_id(rule.parent_id) if rule.parent_id else None
    stated = Stated(rule, Spelling(dataset), Spelling(parent) if parent else None)
    texts = [dataset.name, *stated.columns, *rule.one_of, stated.parent_column, parent.name if parent else ""]
    texts += [one.node.name for one in (stated.table, stated.parent) if one]
    if any(map(TEMPLATE_MARKS.search, texts)) or (rule.parent and not parent):
        return []
    forms = {"dbt": _dbt, "airflow": _airflow, "great_expectations": _expectation, "soda": _soda}
    return [Export(tool, write(stated)) for tool, write in forms.items()]


def _as_yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=1000).rstrip()


def _dbt(stated: Stated) -> str:
    rule, table = stated.rule, stated.table
    name, arguments = _dbt_test(stated)
    tests: dict[str, Any] = {"data_tests": [{name: {"arguments": arguments}} if arguments else name]}
    if rule.column:
        own = table.column(rule.column)
        tests = {"columns": [{"name": own} | ({"quote": True} if stated.columns[0] != own else {}) | tests]}
    kind, names = table.node.kind, table.node.name.split(".")[1:]
    if kind in ("model", "seed", "snapshot"):
        entry: dict[str, Any] = {f"{kind}s": [{"name": names[0]} | tests]}
    else:
        source, own = [".".join(names[:-1]), names[-1]] if kind else ["raw", *table.parts][-2:]
        entry = {"sources": [{"name": source, "tables": [{"name": own} | tests]}]}
    package = f" It needs the package {name.partition('.')[0]}." if "." in name else ""
    return f"# Merge this into the entry that your project has for the table.{package}\n{_as_yaml(entry)}"


def _dbt_test(stated: Stated) -> tuple[str, dict[str, Any]]:
    match stated.rule.kind:
        case Kind.UNIQUE if stated.rule.columns:
            return "dbt_utils.unique_combination_of_columns", {"combination_of_columns": stated.columns}
        case Kind.ONE_OF if isinstance(stated.values[0], str):  # dbt puts quotes round a value, and escapes nothing.
            return "accepted_values", {"values": [stated.table.literal(value)[1:-1] for value in stated.values]}
        case Kind.ONE_OF:
            return "accepted_values", {"values": stated.values, "quote": False}
        case Kind.RANGE:
            return "dbt_utils.accepted_range", stated.limits("min_value", "max_value")
        case Kind.ROWS:
            return "dbt_expectations.expect_table_row_count_to_be_between", stated.limits("min_value", "max_value")
        case Kind.REFERENCES if stated.parent:
            node = stated.parent.node
            to = f"ref({node.name.split('.')[1]!r})" if node.is_built else stated.parent.table
            return "relationships", {"to": to, "field": stated.parent_column}
    return stated.rule.kind, {}


def _airflow(stated: Stated) -> str:
    rule, column = stated.rule, next(iter(stated.columns), "")
    of_column: dict[str, dict[str, Any]] = {
        Kind.NOT_NULL: {"null_check": {"equal_to": 0}},
        Kind.UNIQUE: {"unique_check": {"equal_to": 0}},
        Kind.RANGE: {
            key: {"geq_to" if key == "min" else "leq_to": limit} for key, limit in stated.limits("min", "max").items()
        },
    }
    # This operator makes an alias of the column's name, so it cannot take one that needs quotes.
    if rule.kind in of_column and not rule.columns and BARE.fullmatch(column.lower()):
        operator, checks = "SQLColumnCheckOperator", f"column_mapping={ {column: of_column[rule.kind]}!r}"
    else:
        operator, checks = "SQLTableCheckOperator", f"checks={ {'holds': {'check_statement': _condition(stated)}}!r}"
    task = re.sub(r"[^A-Za-z0-9]+", "_", f"check {stated.table.parts[-1]} {rule.name}")[:200]
    arguments = [f"task_id={task!r}", "conn_id='warehouse'", f"table={stated.table.table!r}", checks]
    lines = [f"from airflow.providers.common.sql.operators.sql import {operator}", "", f"{operator}("]
    return "\n".join([*lines, *(f"    {argument}," for argument in arguments), ")"])


def _condition(stated: Stated) -> str:
    """Gives the SQL that is true of every good row, or of the good table."""
    columns = stated.columns
    measure = columns[0] if columns else "COUNT(*)"
    match stated.rule.kind:
        case Kind.NOT_NULL:
            return f"{measure} IS NOT NULL"
        case Kind.UNIQUE:
            filled = " OR ".join(f"{column} IS NOT NULL" for column in columns)
            keys = f"SELECT 1 AS one FROM {stated.table.table} WHERE {filled} GROUP BY {', '.join(columns)}"
            return f"NOT EXISTS ({keys} HAVING COUNT(*) > 1)"
        case Kind.ONE_OF:
            return f"{measure} IS NULL OR {measure} IN ({', '.join(map(stated.table.literal, stated.values))})"
        case Kind.REFERENCES:
            return stated.is_found
    within = " AND ".join(f"{measure} {sign} {limit}" for sign, limit in stated.limits(">=", "<=").items())
    return f"{measure} IS NULL OR {within}" if columns else within


def _expectation(stated: Stated) -> str:
    rule, bounds = stated.rule, stated.limits("min_value", "max_value")
    names = [stated.table.column(name) for name in rule.named_columns]
    arguments: dict[str, Any] = {"column": names[0]} if rule.column else {}
    match rule.kind:
        case Kind.NOT_NULL:
            name = "ExpectColumnValuesToNotBeNull"
        case Kind.UNIQUE if rule.columns:
            name, arguments = "ExpectCompoundColumnsToBeUnique", {"column_list": names}
        case Kind.UNIQUE:
            name = "ExpectColumnValuesToBeUnique"
        case Kind.ONE_OF:
            name, arguments = "ExpectColumnValuesToBeInSet", arguments | {"value_set": stated.values}
        case Kind.RANGE:
            name, arguments = "ExpectColumnValuesToBeBetween", arguments | bounds
        case Kind.ROWS:
            name, arguments = "ExpectTableRowCountToBeBetween", bounds
        case _:
            query = f"SELECT * FROM {{batch}} WHERE NOT ({stated.is_found})"
            name, arguments = "UnexpectedRowsExpectation", {"unexpected_rows_query": query}
    return f"gx.expectations.{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _soda(stated: Stated) -> str:
    rule, columns = stated.rule, ", ".join(stated.columns)
    checks: list[object]
    match rule.kind:
        case Kind.NOT_NULL:
            checks = [f"missing_count({columns}) = 0"]
        case Kind.UNIQUE:
            checks = [f"duplicate_count({columns}) = 0"]
        case Kind.ONE_OF if not any("'" in value for value in rule.one_of):  # Soda escapes no quote in PostgreSQL.
            checks = [{f"invalid_count({columns}) = 0": {"valid values": stated.values}}]
        case Kind.RANGE:
            checks = [{f"invalid_count({columns}) = 0": stated.limits("valid min", "valid max")}]
        case Kind.ROWS:
            checks = [f"row_count {sign} {limit}" for sign, limit in stated.limits(">=", "<=").items()]
        case _:  # Soda's own check of a reference looks in one schema only.
            checks = [{"failed rows": {"name": rule.name, "fail condition": f"NOT ({_condition(stated)})"}}]
    return _as_yaml({f"checks for {stated.table.quoted(stated.table.parts[-1])}": checks})
