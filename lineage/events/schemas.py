"""Differences between the schemas of one table. Pages and traces both find them here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from lineage.events.datasets import column_key
from lineage.events.facts import Column, Schema

# A write in one of these modes defines the whole table, so its schema leaves out no column.
DEFINING_MODES = ("replace", "view", "alter")


class Report(NamedTuple):
    """A schema that one source gave for a table. A job may report only the columns that it uses."""

    at: datetime
    schema: Schema
    source: int  # This is the job, or the catalogue that several jobs share.
    defines: bool = False  # It describes the whole table, so it overrules what other sources said earlier.
    by_reader: bool = False


class ColumnChange(Struct, frozen=True):
    name: str
    before: str | None  # This is its type ("" if unknown), or None where the column did not exist.
    after: str | None


# Producers spell one type in several ways.
SAME_TYPES = [
    ("int", "int4", "integer"),
    ("bigint", "int8", "long", "int64"),
    ("smallint", "int2", "short"),
    ("text", "string", "varchar", "character varying"),
    ("numeric", "decimal", "number"),
    ("double", "float8", "double precision", "float64"),
    ("real", "float4"),
    ("bool", "boolean"),
    ("timestamp", "timestamp without time zone", "timestamp_ntz"),
    ("timestamptz", "timestamp with time zone", "timestamp_tz"),
]

_TYPE_OF = {spelling: spellings[0] for spellings in SAME_TYPES for spelling in spellings}


def _same_type(one: str, other: str) -> bool:
    (kind, size), (other_kind, other_size) = (_split(text) for text in (one, other))
    return not one or not other or (kind == other_kind and (size == other_size or not size or not other_size))


def _split(text: str) -> tuple[str, str]:
    kind, _, size = text.lower().partition("(")
    return _TYPE_OF.get(kind.strip(), kind.strip()), re.sub(r"\s", "", size)


@dataclass(frozen=True)
class SchemaChange:
    at: datetime
    columns: list[ColumnChange]


def schema_changes(reports: Iterable[Report]) -> list[SchemaChange]:
    """Takes the reports oldest first, and returns the changes newest first.

    A column is gone when a source stops reporting it, or when a report that defines the table leaves it out. A change
    that several sources see is listed once. Readers count only for the columns that no writer has reported.
    """
    table, sources = _KnownColumns(), dict[tuple[int, bool], _KnownColumns]()
    written, told, found = set[str](), dict[str, str | None](), []
    for at, schema, source, defines, by_reader in reports:
        changes = sources.setdefault((source, by_reader), _KnownColumns()).update(schema)
        if by_reader:
            changes = [one for one in changes if column_key(one.name) not in written]
        else:
            before = dict(table.columns)
            changes += table.update(schema if defines else as_partial(schema))
            gone = [column for key, column in before.items() if key in written and key not in table.columns]
            changes += [ColumnChange(column.name, column.type, None) for column in gone]
            written.update(column_key(column.name) for column in schema.columns if not schema.partial)
        news = []
        for change in changes:
            key = column_key(change.name)
            if key not in told or not _same_state(told[key], change.after):
                told[key] = change.after
                news.append(change)
        found += [SchemaChange(at, news)] if news else []
    return found[::-1]


def _same_state(one: str | None, other: str | None) -> bool:
    return one == other if one is None or other is None else _same_type(one, other)


def as_partial(schema: Schema) -> Schema:
    return Schema(schema.columns, partial=True)


def compare(before: Schema, after: Schema) -> list[ColumnChange]:
    if before.columns == after.columns:
        return []
    known = _KnownColumns()
    known.update(before)
    return known.update(after)


class _KnownColumns:
    """What the schemas so far have said. A partial schema says nothing of the columns that it leaves out."""

    def __init__(self) -> None:
        self.columns: dict[str, Column] = {}
        self.complete = False

    def update(self, schema: Schema) -> list[ColumnChange]:
        reported = {column_key(column.name): column for column in schema.columns}
        changes = []
        for key, column in reported.items():
            old = self.columns.get(key)
            if old is None and self.complete:
                changes.append(ColumnChange(column.name, None, column.type))
            elif old and not _same_type(old.type, column.type):
                changes.append(ColumnChange(column.name, old.type, column.type))
            self.columns[key] = column if column.type or old is None else old
        if not schema.partial:
            gone = [self.columns.pop(key) for key in list(self.columns) if key not in reported]
            changes += [ColumnChange(column.name, column.type, None) for column in gone if self.complete]
            self.complete = True
        return changes
