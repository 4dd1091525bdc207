"""Finds which columns and how many rows of a small table have changed, from checksums that the warehouse works out."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache, reduce

import msgspec
from django.utils import timezone
from sqlglot import exp, parse_one

from lineage.events.row_changes import RowChanges
from observe.warehouses.catalogue import TIME_KINDS, Type, type_of
from observe.warehouses.models import MeasuredTable, TableVersion
from observe.warehouses.quoting import literal
from observe.warehouses.specs import TableSettings
from observe.warehouses.tables import ALL_ROWS, Table

MOST_ROWS = 10_000
MOST_NAMED = 200  # An event identifies this many rows of each kind of change.
UNIQUE = 0.9  # A key must tell this share of the rows apart, so a table with a few repeats keeps its natural key.
LONGEST_KEY = 3
KEY_NAME = re.compile(r"(^|_)(id|key|code)$")
CELL_RANGE = 2**16  # One changed cell in this many goes unseen.
# Each gives a number below 2**24 for the text `t`.
CHECKSUMS = {
    "postgres": "CAST(CAST('x' || LEFT(MD5(t), 6) AS BIT(24)) AS INT)",
    "redshift": "STRTOL(LEFT(MD5(t), 6), 16)",
    "mysql": "CRC32(t) & 16777215",
    "sqlite": "CRC32(t) & 16777215",  # `observe.warehouses.driver` defines this function.
    "duckdb": "CAST('0x' || LEFT(MD5(t), 6) AS INT)",
    "snowflake": "BITAND(HASH(t), 16777215)",
    "bigquery": "FARM_FINGERPRINT(t) & 16777215",
    "databricks": "CRC32(CAST(t AS BINARY)) & 16777215",
    "trino": "BITWISE_AND(CRC32(TO_UTF8(t)), 16777215)",
}
CASTS_ANYTHING = ("postgres", "mysql", "sqlite", "duckdb")  # Other engines refuse to cast some nested types to text.


class Checksums(msgspec.Struct):
    """One version of a table."""

    key: tuple[str, ...]
    types: dict[str, str]  # These are the columns that were read. Without a key, none is summed.
    groups: dict[int, list[int]]  # Each checksum of a key has its number of rows, and then a sum for each column.
    totals: dict[str, int] = {}  # Each column that tells the rows apart has the sum of its checksums.
    compared_since: datetime | None = None  # Every change from this time on has been recorded.
    last_change: tuple[datetime, RowChanges] | None = None  # The event that records it may still wait to be folded.


def is_lookup(table: Table, settings: TableSettings, rows: int | None) -> bool:
    """Tells whether a table of this size has its rows compared. A table with a time column is watched by its days."""
    most = min(MOST_ROWS, table.session.connection.most_rows)
    is_listed = table.session.connection.thorough and settings.profile and not settings.time_column
    return is_listed and not table.entry.is_view and rows is not None and rows <= most


def look_for_changes(
    state: MeasuredTable, table: Table, columns: Sequence[str]
) -> tuple[TableVersion, RowChanges | None]:
    """Returns the table's present version unsaved, and how it differs from the stored one, if it does."""
    now, stored = timezone.now(), TableVersion.objects.filter(table=state).first()
    last = msgspec.msgpack.decode(stored.checksums, type=Checksums) if stored else None
    present = take_checksums(table, columns, last)
    changes = compare(last, present, stored.seen_at) if stored and last else None
    is_comparable = last and _key_types(last) == _key_types(present)
    if changes and len(present.groups) < UNIQUE * sum(group[0] for group in present.groups.values()):
        present = take_checksums(table, columns, None)  # The key that fitted the first few rows no longer does.
    present.compared_since = last.compared_since if last and is_comparable else now
    present.last_change = (now, changes) if changes else last.last_change if last else None
    return TableVersion(table=state, seen_at=now, checksums=msgspec.msgpack.encode(present)), changes


def compound_key(version: TableVersion) -> tuple[str, ...]:
    """Gives the table's key, if that has several columns and no row repeats it."""
    found = msgspec.msgpack.decode(version.checksums, type=Checksums)
    return found.key if found.key[1:] and all(group[0] == 1 for group in found.groups.values()) else ()


def take_checksums(table: Table, columns: Sequence[str], last: Checksums | None) -> Checksums:
    """Takes one query. It takes a second to find a key, unless the last version's key can be used again."""
    known = table.entry.columns
    types = {key: known[key].type for key in columns if _can_be_text(table, key)}
    if not types:
        return Checksums((), {}, {})
    if last and last.groups and all(types.get(key) == last.types[key] for key in last.key or last.types):
        key = last.key or (() if types == last.types else _find_key(table, list(types)))
    else:
        key = _find_key(table, list(types))
    whole_key, dialect = _joined(table, key or list(types)), table.session.engine.dialect
    # A cell is summed together with its key, so that equal values have no equal checksums.
    sums = [exp.Sum(this=checksum(dialect, _concat(whole_key, _text(table, name)))) for name in types if key]
    parts = [exp.Sum(this=checksum(dialect, _joined(table, [name]))) for name in key or types]
    shown = [checksum(dialect, whole_key), exp.Count(this=exp.Star()), *sums, *parts]
    rows = table.session.fetch(table.select(shown, ALL_ROWS).group_by(literal(1)).limit(2 * MOST_ROWS).sql(dialect))
    groups = {int(row[0]): [int(row[1]), *(int(one or 0) % CELL_RANGE for one in row[2 : -len(parts)])] for row in rows}
    totals = {name: sum(int(row[place]) for row in rows) for place, name in enumerate(key or types, 2 + len(sums))}
    table.session.forget()  # A batch would otherwise keep this large answer for each of its tables.
    return Checksums(key, types, dict(sorted(groups.items())), totals)


def key_checksum(table: Table, key: Sequence[str]) -> exp.Expr:
    """Gives the expression whose values `RowChanges.rows` lists."""
    return checksum(table.session.engine.dialect, _joined(table, key))


def changes_since_measured(dataset_id: int, table: Table) -> tuple[Checksums, RowChanges] | None:
    """Compares a small table with its last measurement, and stores nothing. Gives None if they cannot be compared."""
    versions = TableVersion.objects.filter(table__connection=table.session.connection, table__dataset=dataset_id)
    if not (stored := versions.first()) or table.size is None or table.size > 2 * MOST_ROWS:
        return None
    last = msgspec.msgpack.decode(stored.checksums, type=Checksums)
    present = take_checksums(table, [key for key in last.types if key in table.entry.columns], last)
    if _key_types(present) != _key_types(last):
        return None
    present.compared_since, present.last_change = last.compared_since, last.last_change
    return present, compare(last, present, stored.seen_at, 2 * MOST_ROWS) or RowChanges(stored.seen_at, present.key)


def _key_types(version: Checksums) -> list[tuple[str, str]]:
    return [(name, version.types[name]) for name in version.key or version.types]


def compare(before: Checksums, after: Checksums, since: datetime, most_named: int = MOST_NAMED) -> RowChanges | None:
    """Compares the columns that kept their type. Gives None if they are the same, or the rows cannot be matched."""
    if _key_types(before) != _key_types(after):
        return None
    summed = before.types if before.key else {}
    places = {name: place for place, name in enumerate(summed, 1) if summed[name] == after.types.get(name)}
    shared = [(name, places[name], place) for place, name in enumerate(after.types, 1) if name in places]
    counts, cells, rows = Counter[str](), defaultdict(list), defaultdict(list)
    for group in sorted(before.groups.keys() | after.groups.keys()):
        old, new = before.groups.get(group, [0]), after.groups.get(group, [0])
        if old[0] != new[0]:
            kind = "added" if new[0] > old[0] else "removed"
            counts[kind] += abs(new[0] - old[0])
            counts["repeated"] += max(new[0] - max(old[0], 1), 0)
        elif differing := [name for name, old_place, new_place in shared if old[old_place] != new[new_place]]:
            kind = "changed"
            counts[kind] += 1
            for name in differing:
                cells[name].append(group)
        else:
            continue
        rows[kind].append(group)
    named = {kind: own[:most_named] for kind, own in rows.items()}
    columns = {name: len(own) for name, own in cells.items()}
    by_column = {name: own[:most_named] for name, own in cells.items() if len(own) < counts["changed"]}
    is_swap = counts["added"] == counts["removed"]
    replaced = tuple(
        name for name, total in after.totals.items() if is_swap and before.totals.get(name, total) != total
    )
    found = RowChanges(since, after.key, **counts, columns=columns, replaced=replaced, rows=named, cells=by_column)
    return found if rows else None


def _find_key(table: Table, columns: list[str]) -> tuple[str, ...]:
    """Tries the columns that are named like a key, the first columns together, a key with a time, and each text."""
    choices: list[tuple[str, ...]] = [(name,) for name in columns if KEY_NAME.search(name)]
    times = [name for name in reversed(columns) if table.has(name, TIME_KINDS)][:LONGEST_KEY]
    versioned = [
        (*choice, time) for choice in (*choices[:1], tuple(columns[:1])) for time in times
    ]  # A loader may keep each version of a row.
    choices += [tuple(columns[:length]) for length in range(1, LONGEST_KEY + 1)]
    choices = list(dict.fromkeys([*choices, *versioned, *((name,) for name in columns if table.has(name, ["text"]))]))
    counts = [exp.Count(this=exp.Distinct(expressions=[_joined(table, choice)])) for choice in choices]
    total, *distinct = table.ask(table.select([exp.Count(this=exp.Star()), *counts], ALL_ROWS))
    return next((choice for choice, count in zip(choices, distinct, strict=True) if count >= UNIQUE * total), ())


def _can_be_text(table: Table, key: str) -> bool:
    column, dialect = table.column(key), table.session.engine.dialect
    return column.kind != "other" or dialect in CASTS_ANYTHING or type_of(column.type, dialect) == Type.BOOLEAN


def _text(table: Table, key: str) -> exp.Expr:
    cell: exp.Expr = table.reference(key)
    if table.session.engine.dialect == "redshift" and type_of(table.column(key).type, "redshift") == Type.BOOLEAN:
        cell = exp.cast(cell, "int")  # Redshift casts no boolean to text.
    return exp.Cast(this=cell, to=exp.DataType.build("varchar"))


def _joined(table: Table, keys: Sequence[str]) -> exp.Expr:
    parts: list[exp.Expr] = [exp.Coalesce(this=_text(table, key), expressions=[literal("(null)")]) for key in keys]
    return reduce(_concat, parts)


def _concat(first: exp.Expr, second: exp.Expr) -> exp.Expr:
    return exp.DPipe(this=exp.DPipe(this=first.copy(), expression=literal("|")), expression=second)


def checksum(dialect: str, text: exp.Expr) -> exp.Expr:
    return _template(dialect).transform(lambda node: text.copy() if isinstance(node, exp.Column) else node)


@cache
def _template(dialect: str) -> exp.Expr:
    return parse_one(CHECKSUMS[dialect], dialect)
