"""Finds the tables that events name in a warehouse's catalogue. Queries then use the catalogue's own spellings."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, date, datetime, time
from typing import Any, Literal, NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.names import QUOTES
from lineage.events.datasets import column_key
from lineage.events.values import moment
from lineage.sql.flow import same_table
from lineage.sql.rebuilt.allowed import is_quotable
from observe.warehouses.engines import SHARD_CENTURY, SHARD_REST
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.quoting import identifier, literal
from observe.warehouses.session import Session

Kind = Literal["number", "date", "timestamp", "timestamptz", "text", "other"]
TIME_KINDS = ("date", "timestamp", "timestamptz")
LONGEST_NAME = 1000
SHARD = re.compile(SHARD_CENTURY + SHARD_REST)
WILDCARDS = set("*?[,")
BY_NAME = re.compile(r"LOWER\([\w.]+\) IN \(\{names\}\)")
# These are the tables that an engine keeps of itself.
OWN_TABLES = re.compile(r"(?i)(^|\.)(information_schema|pg_catalog|performance_schema)\.|^(mysql\.|sys\.|sqlite_)")
Type = exp.DataType.Type
KINDS: list[tuple[Kind, Collection[object]]] = [
    ("number", exp.DataType.NUMERIC_TYPES - {Type.BIT, Type.MONEY}),
    ("date", {Type.DATE}),
    ("timestamptz", {Type.TIMESTAMPTZ, Type.TIMESTAMPLTZ}),
    ("timestamp", {Type.TIMESTAMP, Type.TIMESTAMPNTZ, Type.DATETIME}),
    ("text", exp.DataType.TEXT_TYPES | {Type.UUID, Type.ENUM}),
]


class Column(NamedTuple):
    name: str
    type: str
    kind: Kind


class Entry(NamedTuple):
    """What the catalogue says of one table."""

    parts: tuple[str, ...]
    is_view: bool
    rows: int | None
    generation: str  # This changes when the table is replaced.
    counter: float  # This rises when the table is changed. It is 0 where the catalogue does not say.
    changed_at: datetime | None
    columns: dict[str, Column]  # The keys are as `column_key` gives them.
    required_filter: str = ""  # The warehouse refuses a query that has no condition on the column with this key.
    shards: tuple[str, ...] = ()  # These are the tables behind a name that ends in `*`, oldest first.


def look_up(session: Session, names: Collection[str]) -> dict[str, Entry | NoAnswerError]:
    """Finds each name's entry, with two queries for each catalogue. A name that no catalogue lists is left out."""
    places = defaultdict(list)
    for name in names:
        if len(name) <= LONGEST_NAME:
            places[session.engine.place(name.translate(QUOTES).split("."))].append(name)
    found: dict[str, Entry | NoAnswerError] = {}
    for place, own in places.items():
        try:
            entries = _read(session, place, own)
        except UnavailableError:
            raise
        except NoAnswerError as error:
            found |= dict.fromkeys(own, NoAnswerError(f"the catalogue could not be read: {error}"))
            continue
        found |= {name: entry for name in own if (entry := _match(name, entries))}
    return found


def list_tables(session: Session, pattern: str) -> list[str]:
    """Names every table of the catalogue that could list a pattern's tables. It takes one query."""
    engine, place = session.engine, session.engine.place(pattern.translate(QUOTES).split("."))
    if any(set(part) & WILDCARDS for part in place):
        return []
    prefix = "".join(f"{identifier(part).sql(engine.dialect)}." for part in place)
    sql = BY_NAME.sub(engine.listable, engine.tables).format(names="''", place=prefix, shard=SHARD.pattern)
    entries = [_entry(*row) for row in session.fetch(sql)]
    entries = _with_shards_joined(entries) if engine.shards else entries
    return [name for entry in entries if not OWN_TABLES.search(name := ".".join(entry.parts))]


def _read(session: Session, place: tuple[str, ...], names: list[str]) -> list[Entry]:
    engine = session.engine

    def fetch(template: str, tables: set[str]) -> list[tuple[Any, ...]]:
        listed = ", ".join(literal(table).sql(engine.dialect) for table in sorted(tables) if is_quotable(table))
        prefix = "".join(f"{identifier(part).sql(engine.dialect)}." for part in place)
        return session.fetch(template.format(names=listed, place=prefix, shard=SHARD.pattern)) if listed else []

    endings = {ending for name in names for ending in _endings(name)}
    entries = [_entry(*row) for row in fetch(engine.tables, endings)]
    if engine.shards:
        entries = _with_shards_joined(entries)
    # A sharded table has the columns of its newest shard, just as in a wildcard query.
    described = [(*entry.parts[:-1], (entry.shards or entry.parts)[-1]) for entry in entries]
    endings |= {entry.shards[-1].lower() for entry in entries if entry.shards}
    columns: dict[tuple[str, ...], dict[str, Column]] = defaultdict(dict)
    filters = {}
    for database, schema, table, name, kind, *is_required in fetch(engine.columns, endings if entries else set()):
        own = tuple(filter(None, (database, schema, table)))
        columns[own].setdefault(column_key(name), Column(name, kind, _kind(kind, engine.dialect)))
        if any(is_required):
            filters[own] = column_key(name)
    return [
        entry._replace(columns=columns[own], required_filter=filters.get(own, ""))
        for entry, own in zip(entries, described, strict=True)
    ]


def _entry(database: str, schema: str, name: str, is_view: bool, rows: Any, generation: Any, marker: Any) -> Entry:
    parts = tuple(filter(None, (database, schema, name)))
    if is_view:
        return Entry(parts, True, None, "", 0.0, None, {})
    changed_at = as_time(marker)
    counter = changed_at.timestamp() if changed_at else float(marker or 0)
    return Entry(parts, False, None if rows is None else int(rows), str(generation or ""), counter, changed_at, {})


def _with_shards_joined(entries: list[Entry]) -> list[Entry]:
    """Makes one entry, `hits_*`, of the tables `hits_20260901` and `hits_20260902`."""
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.parts):
        groups[*entry.parts[:-1], SHARD.sub("*", entry.parts[-1])].append(entry)
    return [
        max(own, key=lambda shard: shard.counter)._replace(
            parts=parts, rows=sum(shard.rows or 0 for shard in own), shards=tuple(shard.parts[-1] for shard in own)
        )
        if parts != own[0].parts
        else own[0]
        for parts, own in groups.items()
    ]


def _endings(name: str) -> set[str]:
    """Lists every ending of a qualified name, because the table's own name may hold dots or quotes."""
    spellings = [spelling.lower().split(".") for spelling in (name, name.translate(QUOTES), name.replace("`", ""))]
    return {".".join(parts[start:]) for parts in spellings for start in range(len(parts))}


def _match(name: str, entries: list[Entry]) -> Entry | NoAnswerError | None:
    bare = name.translate(QUOTES)
    fits = [(full, entry) for entry in entries if same_table(bare, full := ".".join(entry.parts).translate(QUOTES))]
    exact = [entry for full, entry in fits if full.endswith(bare) or bare.endswith(full)]
    best = exact or [entry for _, entry in fits]
    return NoAnswerError("several tables have that name") if len(best) > 1 else next(iter(best), None)


def type_of(text: str, dialect: str) -> object:
    try:
        return exp.DataType.build(text, dialect=dialect).this
    except (SqlglotError, ValueError):
        return Type.UNKNOWN


def _kind(text: str, dialect: str) -> Kind:
    built = type_of(text, dialect)
    return next((kind for kind, types in KINDS if built in types), "other")


def as_time(value: object) -> datetime | None:
    """Reads a date or a time as a driver gives it. A time with no zone is taken to be in UTC."""
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time(), UTC) if isinstance(value, date) else moment(value)
