"""Differences between the schemas of one table. Pages and traces both find them here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from lineage.events.datasets import column_key
from lineage.events.facts import Column, Schema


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


def schema_changes(versions: Iterable[tuple[datetime, Schema]]) -> list[SchemaChange]:
    """Takes the versions oldest first, and returns the changes newest first."""
    known = _KnownColumns()
    return [SchemaChange(at, changes) for at, schema in versions if (changes := known.update(schema))][::-1]


def compare(before: Schema, after: Schema) -> list[ColumnChange]:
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
