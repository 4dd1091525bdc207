"""Finds the tables that events name in a warehouse's catalogue. Queries then use the catalogue's own spellings."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, date, datetime, time
from typing import Literal, NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.names import QUOTES
from lineage.events.datasets import column_key
from lineage.events.values import moment
from lineage.sql.flow import same_table
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.quoting import identifier, is_quotable, literal
from observe.warehouses.session import Session

Kind = Literal["number", "date", "timestamp", "timestamptz", "text", "other"]
TIME_KINDS = ("date", "timestamp", "timestamptz")
LONGEST_NAME = 1000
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


def look_up(session: Session, names: Collection[str]) -> dict[str, Entry | NoAnswerError]:
    """Takes two queries for each database or schema that has a catalogue of its own. Leaves out what is not there."""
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


def _read(session: Session, place: tuple[str, ...], names: list[str]) -> list[Entry]:
    engine = session.engine
    endings = sorted({ending for name in names for ending in _endings(name) if is_quotable(ending)})
    if not endings:
        return []
    blanks = {
        "names": ", ".join(literal(ending).sql(engine.dialect) for ending in endings),
        "place": "".join(f"{identifier(part).sql(engine.dialect)}." for part in place),
    }
    tables = session.fetch(engine.tables.format_map(blanks))
    columns: dict[tuple[str, ...], dict[str, Column]] = defaultdict(dict)
    for *parts, name, kind in session.fetch(engine.columns.format_map(blanks)) if tables else ():
        columns[tuple(parts)].setdefault(column_key(name), Column(name, kind, _kind(kind, engine.dialect)))
    entries = []
    for *parts, is_view, rows, generation, change in tables:
        changed_at = as_time(change)
        counter = changed_at.timestamp() if changed_at else float(change or 0)
        version = ("", 0.0, None) if is_view else (str(generation or ""), counter, changed_at)
        size = None if rows is None or is_view else int(rows)
        entries.append(Entry(tuple(filter(None, parts)), bool(is_view), size, *version, columns[tuple(parts)]))
    return entries


def _endings(name: str) -> set[str]:
    """A table's own name may hold dots or quotes, so each ending of the whole name could be it."""
    spellings = [spelling.lower().split(".") for spelling in (name, name.translate(QUOTES), name.replace("`", ""))]
    return {".".join(parts[start:]) for parts in spellings for start in range(len(parts))}


def _match(name: str, entries: list[Entry]) -> Entry | NoAnswerError | None:
    bare = name.translate(QUOTES)
    fits = [(full, entry) for entry in entries if same_table(bare, full := ".".join(entry.parts).translate(QUOTES))]
    exact = [entry for full, entry in fits if full.endswith(bare) or bare.endswith(full)]
    best = exact or [entry for _, entry in fits]
    return NoAnswerError("several tables have that name") if len(best) > 1 else next(iter(best), None)


def _kind(text: str, dialect: str) -> Kind:
    try:
        built = exp.DataType.build(text, dialect=dialect).this
    except (SqlglotError, ValueError):
        return "other"
    return next((kind for kind, types in KINDS if built in types), "other")


def as_time(value: object) -> datetime | None:
    """Reads a date or a time as a driver gives it. One with no zone is taken to be in UTC."""
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time(), UTC) if isinstance(value, date) else moment(value)
