"""When a table's schema or a job's SQL changed. Pure functions over versions, oldest first."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from lineage.events.facts import Schema
from lineage.sql.diff import sql_diff
from observe.tracing.answer import ColumnChange


@dataclass(frozen=True)
class SchemaChange:
    at: datetime
    columns: list[ColumnChange]


@dataclass(frozen=True)
class SqlChange:
    at: datetime
    run_id: int
    diff: str


def schema_changes(versions: Iterable[tuple[datetime, Schema]]) -> list[SchemaChange]:
    """Newest first. A partial schema says nothing of the columns that it leaves out."""
    known: dict[str, tuple[str, str]] = {}
    whole, changes = False, []
    for at, schema in versions:
        columns = {column.name.lower(): (column.name, column.type) for column in schema.columns}
        found = []
        for key, (name, kind) in columns.items():
            if key not in known:
                found += [ColumnChange(name, None, kind)] if whole else []
            elif kind and known[key][1] and kind.lower() != known[key][1].lower():
                found.append(ColumnChange(name, known[key][1], kind))
            known[key] = (name, kind or known.get(key, ("", ""))[1])
        if not schema.partial:
            gone = [known.pop(key) for key in list(known) if key not in columns]
            found += [ColumnChange(name, kind, None) for name, kind in gone if whole]
            whole = True
        if found:
            changes.append(SchemaChange(at, found))
    return changes[::-1]


def sql_changes(versions: Iterable[tuple[datetime, int, str]]) -> list[SqlChange]:
    """Newest first. Layout and templated dates are no change."""
    changes = [
        SqlChange(at, run_id, diff)
        for (_, _, before), (at, run_id, after) in pairwise(versions)
        if before != after and (diff := sql_diff(before, after))
    ]
    return changes[::-1]
