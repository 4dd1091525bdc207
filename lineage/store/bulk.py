"""Bulk statements for SQLite and PostgreSQL. The ORM spends more on building a row than the database on storing it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import connection, models

from lineage.store.models import Lock

Row = Mapping[str, Any]
Model = type[models.Model]
Convert = Callable[[Any], Any]
R = TypeVar("R", bound=tuple[Any, ...])
K = TypeVar("K", bound=int | tuple[int, datetime])

MOST_PARAMETERS = 999  # Some builds of SQLite take no more in one statement.
ROW_MODELS: dict[type, Model] = {}


def insert(model: Model, rows: Sequence[Row]) -> None:
    _write(model, rows, "")


def insert_rows(rows: Sequence[R]) -> None:
    """Inserts `row_of` rows whose columns are plain values. PostgreSQL takes them by COPY, which is much faster."""
    if not rows:
        return
    model, names = _columns(type(rows[0]))
    if connection.vendor == "sqlite":
        insert(model, [dict(zip(names, row, strict=True)) for row in rows])
        return
    listed = ", ".join(f'"{name}"' for name in names)
    statement = f"COPY {model._meta.db_table} ({listed}) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types([_field(model, name).cast_db_type(connection) for name in names])
        for row in rows:
            copy.write_row(row)


def insert_new(model: Model, rows: Sequence[Row], key: str) -> set[Any]:
    """Inserts the rows whose unique `key` is not yet there, and returns those keys."""
    found = _write(model, rows, f"ON CONFLICT ({key}) DO NOTHING RETURNING {key}", returns=True)
    load = _loader(_field(model, key), connection.vendor)
    return {load(value) if load else value for (value,) in found}


def upsert(
    model: Model,
    rows: Iterable[Row],
    *,
    take: Sequence[str] = (),
    when: str = "",
    least: Sequence[str] = (),
    greatest: Sequence[str] = (),
    key: str = "id",
) -> None:
    """Inserts rows with distinct keys. An existing row takes the `take` columns `when` a condition over `old` and `new`
    holds, and keeps the least or the greatest of others.

    Rows go in key order, so that two workers never wait on each other.
    """
    changes = [(name, f'new."{name}"', when or "TRUE") for name in take]
    for names, sign in ((least, "<"), (greatest, ">")):
        changes += [
            (name, f'new."{name}"', f'new."{name}" {sign} old."{name}" OR old."{name}" IS NULL') for name in names
        ]
    action = "NOTHING"
    if changes:
        assignments = ", ".join(
            f'"{name}" = CASE WHEN {test} THEN {value} ELSE old."{name}" END' for name, value, test in changes
        )
        tests = " OR ".join(dict.fromkeys(f"({test})" for _, _, test in changes))
        action = f"UPDATE SET {assignments} WHERE {tests}".replace("new.", "excluded.")
    _write(model, sorted(rows, key=itemgetter(key)), f"ON CONFLICT ({key}) DO {action}")


def save(model: Model, rows: Iterable[Row], key: str = "id") -> None:
    """Inserts rows, or overwrites the given columns of those that are there."""
    if rows := list(rows):
        upsert(model, rows, take=[name for name in rows[0] if name != key], key=key)


def update(model: Model, rows: Sequence[Row]) -> None:
    """Overwrites the given columns of rows that are there, each of which is found by its id."""
    if not rows:
        return
    names, table = [name for name in rows[0] if name != "id"], model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            types = ", ".join(f'"{name}" {_field(model, name).cast_db_type(connection)}' for name in rows[0])
            changes = ", ".join(f'"{name}" = r."{name}"' for name in names)
            source = f"json_to_recordset(%s) r({types})"
            cursor.execute(f"UPDATE {table} t SET {changes} FROM {source} WHERE t.id = r.id", [_json(rows)])
        else:
            changes = ", ".join(f'"{name}" = %s' for name in names)
            cursor.executemany(f"UPDATE {table} SET {changes} WHERE id = %s", _values(model, rows, [*names, "id"]))


def add(model: Model, rows: Iterable[Row], columns: Sequence[str]) -> None:
    """Inserts rows, or adds their `columns` to those that are there."""
    sums = ", ".join(f'"{name}" = old."{name}" + excluded."{name}"' for name in columns)
    _write(model, sorted(rows, key=itemgetter("id")), f"ON CONFLICT (id) DO UPDATE SET {sums}")


def lock(ids: Iterable[int]) -> None:
    """Waits for other transactions that hold any of these ids, and then holds them until this one ends.

    It inserts and deletes a row for each id, since an uncommitted row blocks another with its key even once it is
    deleted. PostgreSQL's advisory locks would run out in a large batch.
    """
    if connection.vendor != "sqlite" and (keys := sorted(set(ids))):  # SQLite has one writer at a time
        with connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {Lock._meta.db_table} SELECT unnest(%s::bigint[])", [_array(keys)])
        delete(Lock, "id", keys)


def delete(model: Model, column: str, ids: Collection[int], where: str = "TRUE", *params: object) -> None:
    if ids:
        among, listed = _among(model, column, ids)
        with connection.cursor() as cursor:
            cursor.execute(
                f'DELETE FROM {model._meta.db_table} WHERE "{column}" {among} AND {where}', _bound([listed, *params])
            )


def row_of(model: Model) -> Callable[[type[R]], type[R]]:
    """Declares a named tuple as a row of this model. Its fields name the columns that are read into it."""

    def register(row: type[R]) -> type[R]:
        ROW_MODELS[row] = model
        return row

    return register


def select(row: type[R], column: str, ids: Collection[int], where: str = "TRUE", *params: object) -> list[R]:
    """Reads the rows whose `column` is among any number of ids."""
    model, names = _columns(row)
    return list(map(partial(tuple.__new__, row), _select(model, names, column, ids, where, params)))


def exists(model: Model, where: str = "TRUE", *params: object, beyond: int = 0) -> bool:
    """Tells whether more than `beyond` rows meet a condition. It is for polling, which the ORM makes slow."""
    return bool(_fetch(f"SELECT 1 FROM {model._meta.db_table} WHERE {where} LIMIT 1 OFFSET {beyond:d}", params))


def select_ids(
    model: Model, wanted: str, column: str, ids: Collection[int], where: str = "TRUE", *params: object
) -> set[int]:
    """As `select`, for the distinct values of the one id column `wanted`. Nulls are left out."""
    return {key for (key,) in _select(model, (wanted,), column, ids, where, params) if key is not None}


def select_links(
    model: Model, wanted: str, column: str, ids: Collection[int], where: str = "TRUE", *params: object
) -> list[tuple[int, int]]:
    """As `select`, for pairs of `column` and the id column `wanted`. Pairs with a null are left out."""
    pairs = _select(model, (column, wanted), column, ids, where, params)
    return [(key, other) for key, other in pairs if other is not None]


def latest(row: type[R], column: str, keys: Collection[K], count: int = 1, where: str = "TRUE") -> dict[K, list[R]]:
    """For each id, or each pair of an id and a time, reads the last `count` rows up to that time, newest first.

    It needs an index on `column` and the model's `get_latest_by`, and then costs the same however long the history.
    """
    return _from_time(row, column, keys, count, where, "DESC")


def onward(row: type[R], column: str, keys: Collection[K], count: int = 2**31, where: str = "TRUE") -> dict[K, list[R]]:
    """For each pair of an id and a time, reads the rows from that time on, oldest first."""
    return _from_time(row, column, keys, count, where, "ASC")


def _select(
    model: Model, names: tuple[str, ...], column: str, ids: Collection[int], where: str, params: Sequence[object]
) -> Iterable[tuple[Any, ...]]:
    if not ids:
        return ()
    among, listed = _among(model, column, ids)
    shown = _listed(model, names, connection.vendor)
    query = f'SELECT {shown} FROM {model._meta.db_table} t WHERE t."{column}" {among} AND {where}'
    return _decoded(model, names, _fetch(query, [listed, *params]))


def _from_time(
    row: type[R], column: str, keys: Collection[K], count: int, where: str, direction: str
) -> dict[K, list[R]]:
    if not keys:
        return {}
    model, names = _columns(row)
    listed = list(keys)
    pairs = [key if isinstance(key, tuple) else (key, datetime.max.replace(tzinfo=UTC)) for key in listed]
    table = model._meta.db_table
    order = [f"{name} {direction}" for name in model._meta.get_latest_by or ()]
    bound = f"{order[0].split()[0]} {'<=' if direction == 'DESC' else '>='} k.edge"
    rows = (
        f'FROM {table} WHERE "{column}" = k.wanted AND {bound} AND {where} ORDER BY {", ".join(order)} LIMIT {count:d}'
    )
    if connection.vendor == "sqlite":
        params = [_json([(key, _sqlite_time(edge)) for key, edge in pairs])]
        source = (
            "(SELECT key AS n, json_extract(value, '$[0]') AS wanted, json_extract(value, '$[1]') AS edge "
            f"FROM json_each(%s)) k CROSS JOIN {table} t ON t.id IN (SELECT id {rows})"
        )
    else:
        params = [_array(range(len(pairs))), _array(key for key, _ in pairs), _array(f'"{edge}"' for _, edge in pairs)]
        source = (
            "unnest(%s::int[], %s::bigint[], %s::timestamptz[]) k(n, wanted, edge) "
            f"CROSS JOIN LATERAL (SELECT * {rows}) t"
        )
    query = f"SELECT {_listed(model, names, connection.vendor)}, k.n FROM {source} ORDER BY t.{', t.'.join(order)}"
    found: list[list[R]] = [[] for _ in listed]
    for values in _decoded(model, names, _fetch(query, params)):
        found[values[-1]].append(tuple.__new__(row, values[:-1]))
    return dict(zip(listed, found, strict=True))


def _columns(row: Any) -> tuple[Model, tuple[str, ...]]:
    return ROW_MODELS[row], row._fields


def _among(model: Model, column: str, ids: Collection[int]) -> tuple[str, str]:
    if connection.vendor == "sqlite":
        return "IN (SELECT value FROM json_each(%s))", _json(list(ids))
    # Behind a subquery, the planner does not estimate each id, which for a thousand takes longer than to read them.
    # It then cannot hash them either, so that needs an index.
    hidden = len(ids) >= 50 and _is_indexed(model, column)
    return "= ANY((SELECT %s::bigint[])::bigint[])" if hidden else "= ANY(%s::bigint[])", _array(ids)


@cache
def _is_indexed(model: Model, column: str) -> bool:
    field = _field(model, column)
    leading = {index.fields[0] for index in model._meta.indexes if not index.condition}
    return bool(field.primary_key or field.db_index or field.name in leading)


def _array(values: Iterable[object]) -> str:
    return "{" + ",".join(map(str, values)) + "}"


@cache
def _listed(model: Model, names: tuple[str, ...], vendor: str) -> str:
    # Times come as text, which Python reads ten times as fast as Django's converters do.
    zone = " || 'Z'" if vendor == "sqlite" else ""
    return ", ".join(
        f'CAST(t."{name}" AS text){zone}' if type(_field(model, name)) is models.DateTimeField else f't."{name}"'
        for name in names
    )


def _fetch(query: str, params: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, _bound(params))
        return list(cursor.fetchall())


def _bound(params: Sequence[Any]) -> list[Any]:
    return [_sqlite_time(p) if type(p) is datetime and connection.vendor == "sqlite" else p for p in params]


def _decoded(model: Model, names: tuple[str, ...], rows: list[tuple[Any, ...]]) -> Iterable[tuple[Any, ...]]:
    loaders = _loaders(model, names, connection.vendor)
    if not rows or not loaders:
        return rows
    table: list[Sequence[Any]] = list(zip(*rows, strict=True))
    for index, load in loaders:
        table[index] = [None if value is None else load(value) for value in table[index]]
    return zip(*table, strict=True)


@cache
def _loaders(model: Model, names: tuple[str, ...], vendor: str) -> list[tuple[int, Convert]]:
    return [(index, load) for index, name in enumerate(names) if (load := _loader(_field(model, name), vendor))]


def _write(model: Model, rows: Sequence[Row], conflict: str, returns: bool = False) -> list[Any]:
    if not rows:
        return []
    vendor, names = connection.vendor, tuple(rows[0])
    listed = ", ".join(f'"{name}"' for name in names)
    into = f"INSERT INTO {model._meta.db_table} AS old ({listed})"
    with connection.cursor() as cursor:
        if vendor == "postgresql" and len(rows) > 1:
            # One JSON parameter is made far faster than an array for each column.
            types = ", ".join(f'"{name}" {_field(model, name).cast_db_type(connection)}' for name in names)
            for name in (name for name in names if type(_field(model, name)) is models.BinaryField):
                types = types.replace(f'"{name}" bytea', f'"{name}" text')
                listed = listed.replace(f'"{name}"', f"decode(\"{name}\", 'base64')")
            cursor.execute(f"{into} SELECT {listed} FROM json_to_recordset(%s) r({types}) {conflict}", [_json(rows)])
            return list(cursor.fetchall()) if returns else []

        values, places = _values(model, rows, names), f"({', '.join(['%s'] * len(names))})"
        if not returns:
            cursor.executemany(f"{into} VALUES {places} {conflict}", values)
            return []
        found: list[Any] = []
        step = MOST_PARAMETERS // len(names)
        for part in (values[start : start + step] for start in range(0, len(values), step)):
            cursor.execute(f"{into} VALUES {', '.join([places] * len(part))} {conflict}", list(chain(*part)))
            found += cursor.fetchall()
        return found


def _values(model: Model, rows: Sequence[Row], names: Sequence[str]) -> list[tuple[Any, ...]]:
    table = []
    for name in names:
        dump, values = _dumper(_field(model, name), connection.vendor), [row[name] for row in rows]
        table.append([None if value is None else dump(value) for value in values] if dump else values)
    return list(zip(*table, strict=True))


@cache
def _field(model: Model, column: str) -> Any:
    return next(field for field in model._meta.concrete_fields if field.column == column)


def _dumper(field: Any, vendor: str) -> Convert | None:
    if isinstance(field, models.JSONField):
        return _json
    dumpers: dict[type, Convert] = {models.DateTimeField: _sqlite_time, models.DateField: str, models.UUIDField: _hex}
    return dumpers.get(type(field)) if vendor == "sqlite" else None


def _loader(field: Any, vendor: str) -> Convert | None:
    if isinstance(field, models.JSONField):
        return msgspec.json.decode
    if isinstance(field, models.DateTimeField):
        return datetime.fromisoformat
    return UUID if isinstance(field, models.UUIDField) and vendor == "sqlite" else None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _hex(value: UUID) -> str:
    return value.hex


def _sqlite_time(value: datetime) -> str:
    return (value if value.tzinfo is UTC else value.astimezone(UTC)).isoformat(" ")[:-6]
