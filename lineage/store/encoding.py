"""How ids, times and JSON are written into bulk statements and read from them, on each database."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any
from uuid import UUID

import msgspec
from django.db import connection, models

from lineage.store.models.copied import CopiedText

Row = Mapping[str, Any]
Model = type[models.Model]
Convert = Callable[[Any], Any]


def among_ids(model: Model, column: str, ids: Collection[int]) -> tuple[str, str]:
    if connection.vendor == "sqlite":
        return "IN (SELECT value FROM json_each(%s))", as_json(list(ids))
    # PostgreSQL's planner takes longer to estimate a thousand ids than to read their rows, so a subquery hides the ids.
    # Hidden ids cannot be hashed, so they are hidden only where the column has an index.
    hidden = len(ids) >= 10 and _is_indexed(model, column)
    return "= ANY((SELECT %s::bigint[])::bigint[])" if hidden else "= ANY(%s::bigint[])", as_array(ids)


@cache
def _is_indexed(model: Model, column: str) -> bool:
    field = field_of(model, column)
    leading = {index.fields[0] for index in model._meta.indexes if not index.condition}
    return bool(field.primary_key or field.db_index or field.name in leading)


def as_array(values: Iterable[object]) -> str:
    return "{" + ",".join(map(str, values)) + "}"


@cache
def selected_columns(model: Model, names: tuple[str, ...], vendor: str) -> str:
    # Times come as text, which Python reads ten times as fast as Django's converters do.
    zone = " || 'Z'" if vendor == "sqlite" else ""
    return ", ".join(
        f'CAST(t."{name}" AS text){zone}' if type(field_of(model, name)) is models.DateTimeField else f't."{name}"'
        for name in names
    )


def as_parameters(params: Sequence[Any]) -> list[Any]:
    return [sqlite_time(p) if type(p) is datetime and connection.vendor == "sqlite" else p for p in params]


def decoded_rows(model: Model, names: tuple[str, ...], rows: list[tuple[Any, ...]]) -> Iterable[tuple[Any, ...]]:
    loaders = _loaders(model, names, connection.vendor, CopiedText.may_be_unscrubbed())
    if not rows or not loaders:
        return rows
    table: list[Sequence[Any]] = list(zip(*rows, strict=True))
    for index, load in loaders:
        table[index] = [None if value is None else load(value) for value in table[index]]
    return zip(*table, strict=True)


@cache
def _loaders(model: Model, names: tuple[str, ...], vendor: str, redacts: bool) -> list[tuple[int, Convert]]:
    fields = [field_of(model, name) for name in names]
    loaders = [one.redacted if redacts and isinstance(one, CopiedText) else loader_of(one, vendor) for one in fields]
    return [(index, load) for index, load in enumerate(loaders) if load]


def select_from_json(model: Model, names: Sequence[str]) -> str:
    binary = {name for name in names if type(field_of(model, name)) is models.BinaryField}
    types = (
        f'"{name}" {"text" if name in binary else field_of(model, name).cast_db_type(connection)}' for name in names
    )
    shown = (f"decode(\"{name}\", 'base64')" if name in binary else f'"{name}"' for name in names)
    return f"SELECT {', '.join(shown)} FROM json_to_recordset(%s) r({', '.join(types)})"


def as_values(model: Model, rows: Sequence[Row], names: Sequence[str]) -> list[tuple[Any, ...]]:
    table = []
    for name in names:
        dump, values = _dumper(field_of(model, name), connection.vendor), [row[name] for row in rows]
        table.append([None if value is None else dump(value) for value in values] if dump else values)
    return list(zip(*table, strict=True))


@cache
def field_of(model: Model, column: str) -> Any:
    return next(field for field in model._meta.concrete_fields if field.column == column)


def _dumper(field: Any, vendor: str) -> Convert | None:
    if isinstance(field, models.JSONField):
        return as_json
    dumpers: dict[type, Convert] = {models.DateTimeField: sqlite_time, models.DateField: str, models.UUIDField: _hex}
    return dumpers.get(type(field)) if vendor == "sqlite" else None


def loader_of(field: Any, vendor: str) -> Convert | None:
    if isinstance(field, models.JSONField):
        return msgspec.json.decode
    if isinstance(field, models.DateTimeField):
        return datetime.fromisoformat
    return UUID if isinstance(field, models.UUIDField) and vendor == "sqlite" else None


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _hex(value: UUID) -> str:
    return value.hex


def sqlite_time(value: datetime) -> str:
    return (value if value.tzinfo is UTC else value.astimezone(UTC)).isoformat(" ")[:-6]
