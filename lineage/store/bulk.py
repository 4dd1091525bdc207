"""Bulk statements for SQLite and PostgreSQL. The ORM spends more on building a row than the database on storing it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from django.db import connection

from lineage.store.encoding import (
    Model,
    Row,
    among_ids,
    as_array,
    as_json,
    as_parameters,
    as_values,
    decoded_rows,
    field_of,
    loader_of,
    select_from_json,
    selected_columns,
    sqlite_time,
)
from lineage.store.models import Lock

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
        copy.set_types([field_of(model, name).cast_db_type(connection) for name in names])
        for row in rows:
            copy.write_row(row)


def insert_json(model: Model, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Inserts rows into PostgreSQL whose values are as JSON has them, with times as text and bytes in base64."""
    listed = ", ".join(f'"{name}"' for name in names)
    statement = f"INSERT INTO {model._meta.db_table} ({listed}) {select_from_json(model, names)}"
    execute(statement, [as_json([dict(zip(names, row, strict=True)) for row in rows])])


def insert_new(model: Model, rows: Sequence[Row], key: str) -> set[Any]:
    """Inserts the rows whose unique `key` is not yet there, and returns those keys."""
    found = _write(model, rows, f"ON CONFLICT ({key}) DO NOTHING RETURNING {key}", returns=True)
    load = loader_of(field_of(model, key), connection.vendor)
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
    table: str = "",
) -> None:
    """Inserts rows with distinct keys, and merges each into the stored row if its key exists.

    A stored row takes the `take` columns if the SQL condition `when` holds of `old` and `new`. It keeps the smaller
    value of each `least` column and the larger of each `greatest` column. Rows are written in order of key, so that two
    workers cannot deadlock. `table` names another table with the model's columns, to write to in place of its own.
    """
    changes = dict.fromkeys(take, when or "TRUE")
    for names, sign in ((least, "<"), (greatest, ">")):
        changes |= {name: f'new."{name}" {sign} old."{name}" OR old."{name}" IS NULL' for name in names}
    action = "NOTHING"
    if changes:
        assignments = ", ".join(
            f'"{name}" = CASE WHEN {test} THEN new."{name}" ELSE old."{name}" END' for name, test in changes.items()
        )
        tests = " OR ".join(dict.fromkeys(f"({test})" for test in changes.values()))
        action = f"UPDATE SET {assignments} WHERE {tests}".replace("new.", "excluded.")
    _write(model, sorted(rows, key=itemgetter(key)), f"ON CONFLICT ({key}) DO {action}", table=table)


def save(model: Model, rows: Iterable[Row], key: str = "id") -> None:
    """Inserts rows, or overwrites the given columns of those that are there."""
    if rows := list(rows):
        upsert(model, rows, take=[name for name in rows[0] if name != key], key=key)


def update(model: Model, rows: Sequence[Row]) -> None:
    """Overwrites the given columns of stored rows, which are found by id."""
    if not rows:
        return
    names, table = [name for name in rows[0] if name != "id"], model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            changes = ", ".join(f'"{name}" = r."{name}"' for name in names)
            source = f"({select_from_json(model, list(rows[0]))}) r"
            cursor.execute(f"UPDATE {table} t SET {changes} FROM {source} WHERE t.id = r.id", [as_json(rows)])
        else:
            changes = ", ".join(f'"{name}" = %s' for name in names)
            cursor.executemany(f"UPDATE {table} SET {changes} WHERE id = %s", as_values(model, rows, [*names, "id"]))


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
        execute(f"INSERT INTO {Lock._meta.db_table} SELECT unnest(%s::bigint[])", [as_array(keys)])
        delete(Lock, "id", keys)


def advisory_lock(key: int, *, shared: bool) -> None:
    """Holds a key until the transaction ends, either alone or together with other `shared` holders."""
    if connection.vendor != "sqlite":
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        _fetch(f"SELECT {function}(%s::bigint)", [key])


def delete(model: Model, column: str, ids: Collection[int], where: str = "TRUE", *params: object) -> None:
    if ids:
        among, listed = among_ids(model, column, ids)
        execute(f'DELETE FROM {model._meta.db_table} WHERE "{column}" {among} AND {where}', [listed, *params])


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


def select_sharing(row: type[R], shared: str, column: str, ids: Collection[int], theirs: str, where: str) -> list[R]:
    """Finds the rows whose `column` is among these ids and that meet the condition `theirs`.

    Then reads the rows that meet `where` and have the same value in the column `shared` as any of those.
    """
    model, names = _columns(row)
    among, listed = among_ids(model, column, ids)
    values = f'SELECT "{shared}" FROM {model._meta.db_table} WHERE "{column}" {among} AND {theirs}'
    # PostgreSQL would otherwise be free to scan the whole table for a join.
    matches = f"IN ({values})" if connection.vendor == "sqlite" else f"= ANY(ARRAY({values}))"
    return list(map(partial(tuple.__new__, row), _read(model, names, f't."{shared}" {matches} AND {where}', [listed])))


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


def onward(
    row: type[R],
    column: str,
    keys: Collection[K],
    count: int = 2**31,
    where: str = "TRUE",
    params: Sequence[object] = (),
) -> dict[K, list[R]]:
    """For each pair of an id and a time, reads the rows from that time on, oldest first."""
    return _from_time(row, column, keys, count, where, "ASC", params)


def _select(
    model: Model, names: tuple[str, ...], column: str, ids: Collection[int], where: str, params: Sequence[object]
) -> Iterable[tuple[Any, ...]]:
    if not ids:
        return ()
    among, listed = among_ids(model, column, ids)
    return _read(model, names, f't."{column}" {among} AND {where}', [listed, *params])


def _read(model: Model, names: tuple[str, ...], where: str, params: Sequence[object]) -> Iterable[tuple[Any, ...]]:
    shown = selected_columns(model, names, connection.vendor)
    return decoded_rows(model, names, _fetch(f"SELECT {shown} FROM {model._meta.db_table} t WHERE {where}", params))


def _from_time(
    row: type[R], column: str, keys: Collection[K], count: int, where: str, direction: str, more: Sequence[object] = ()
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
        params = [as_json([(key, sqlite_time(edge)) for key, edge in pairs])]
        source = (
            "(SELECT key AS n, json_extract(value, '$[0]') AS wanted, json_extract(value, '$[1]') AS edge "
            f"FROM json_each(%s)) k CROSS JOIN {table} t ON t.id IN (SELECT id {rows})"
        )
    else:
        params = [
            as_array(range(len(pairs))),
            as_array(key for key, _ in pairs),
            as_array(f'"{edge}"' for _, edge in pairs),
        ]
        source = (
            "unnest(%s::int[], %s::bigint[], %s::timestamptz[]) k(n, wanted, edge) "
            f"CROSS JOIN LATERAL (SELECT * {rows}) t"
        )
    query = (
        f"SELECT {selected_columns(model, names, connection.vendor)}, k.n FROM {source} ORDER BY t.{', t.'.join(order)}"
    )
    found: list[list[R]] = [[] for _ in listed]
    for values in decoded_rows(model, names, _fetch(query, [*params, *more])):
        found[values[-1]].append(tuple.__new__(row, values[:-1]))
    return dict(zip(listed, found, strict=True))


def _columns(row: Any) -> tuple[Model, tuple[str, ...]]:
    return ROW_MODELS[row], row._fields


def execute(statement: str, params: Sequence[Any] = ()) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement, as_parameters(params))


def _fetch(query: str, params: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, as_parameters(params))
        return list(cursor.fetchall())


def _write(model: Model, rows: Sequence[Row], conflict: str, returns: bool = False, table: str = "") -> list[Any]:
    if not rows:
        return []
    vendor, names = connection.vendor, tuple(rows[0])
    listed = ", ".join(f'"{name}"' for name in names)
    into = f"INSERT INTO {table or model._meta.db_table} AS old ({listed})"
    with connection.cursor() as cursor:
        if vendor == "postgresql" and len(rows) > 1:
            # One JSON parameter is made far faster than an array for each column.
            cursor.execute(f"{into} {select_from_json(model, names)} {conflict}", [as_json(rows)])
            return list(cursor.fetchall()) if returns else []

        values, places = as_values(model, rows, names), f"({', '.join(['%s'] * len(names))})"
        if not returns:
            cursor.executemany(f"{into} VALUES {places} {conflict}", values)
            return []
        found: list[Any] = []
        step = MOST_PARAMETERS // len(names)
        for part in (values[start : start + step] for start in range(0, len(values), step)):
            cursor.execute(f"{into} VALUES {', '.join([places] * len(part))} {conflict}", list(chain(*part)))
            found += cursor.fetchall()
        return found
