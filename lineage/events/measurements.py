"""The dataset event in which a warehouse connection says what it measured."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from lineage.events.event import ParsedEvent
from lineage.events.row_changes import RowChanges
from lineage.events.values import Json

PRODUCER = "urn:lineage-observe:connection"
MEASUREMENT = "warehouseMeasurement"
SCHEMA_URL = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"


class ColumnProfile(Struct, frozen=True, omit_defaults=True):
    nulls: int
    distinct: float | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None


Count = Annotated[int, Meta(ge=0, le=2**62)]


class Part(Struct, omit_defaults=True):
    """Sums over the rows of a day, or of one segment of a day. A large day is sampled."""

    rows: Count
    sums: dict[str, dict[str, float]] = {}  # The keys are a column and a name from `days.sums`. No sum is zero.


class Counts(Struct, omit_defaults=True):
    """How often each common value of a column occurs. A value is known by a digest that cannot be reversed."""

    rows: Count  # This many of the sampled rows have a value.
    values: dict[str, Count] = {}


class Link(Struct, frozen=True):
    """A table whose rows are children of a profiled table's rows."""

    key: str  # This is the parent's column.
    name: str  # This is the name under which the children's table is measured.
    table: tuple[str, ...]
    column: str


class Layout(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """What is needed to write a query of the table for a person to run."""

    dialect: str = ""
    table: tuple[str, ...] = ()
    columns: dict[str, tuple[str, str]] = {}  # Each profiled column has the catalogue's name for it, and a kind.
    keys: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()


class Day(Struct, omit_defaults=True):
    """The profile of the rows whose time column lies in one day, in UTC."""

    date: date
    rows: Count
    whole: Part
    layout: Layout = Layout()
    past: bool = False  # The day was read as part of the table's history, so its anomalies are no news.
    segments: dict[str, dict[str, Part]] = {}  # The keys are a column and the digest of a value.
    categories: dict[str, Counts] = {}
    shares: dict[str, dict[str, tuple[Count, Count]]] = {}  # A column's figure is so many rows of so many.
    childless: dict[str, tuple[Count, Count]] = {}  # So many rows of so many have no child in the table of this name.
    salt: str = ""  # Digests can be compared only between days that have the same salt.
    labels: dict[str, str] = {}  # With `show_values`, this gives the value behind each digest.


class Profile(Struct, omit_defaults=True, rename="camel"):
    """What a measurement says besides the table's size and schema."""

    changed: bool = False  # The table has changed since it was last measured.
    tracks_changes: bool = False  # No job reports the table's writes, so a measured change counts as a write.
    rows: int = 0  # The columns' figures are of this many rows.
    time_column: str = ""  # If this is set, those rows are the most recent by it.
    columns: dict[str, ColumnProfile] = {}
    values: dict[str, list[str]] = {}  # With `show_values`, these are all the values of each column that has few.
    key: tuple[str, ...] = ()  # No column of a small table tells its rows apart, and these do so together.
    changes: RowChanges | None = None  # The rows of a small table differ in this way from those last measured.
    day: Day | None = None  # A measurement with a day's profile says nothing else, but for its time column.


def measurement_event(
    namespace: str, name: str, at: datetime, rows: int | None, columns: Iterable[tuple[str, str]], profile: Profile
) -> Json:
    """`columns` are names and types."""
    fields = [{"name": column, "type": kind} for column, kind in columns]
    facets = {MEASUREMENT: msgspec.to_builtins(profile)} | ({"schema": {"fields": fields}} if fields else {})
    facets |= {} if rows is None else {"dataQualityMetrics": {"rowCount": rows, "columnMetrics": {}}}
    common = {"_producer": PRODUCER, "_schemaURL": f"{SCHEMA_URL}DatasetFacet"}
    return {
        "eventTime": at.isoformat(),
        "producer": PRODUCER,
        "schemaURL": f"{SCHEMA_URL}DatasetEvent",
        "dataset": {"namespace": namespace, "name": name, "facets": {key: common | own for key, own in facets.items()}},
    }


def is_own(event: ParsedEvent) -> bool:
    """Tells whether a connection made the event, which is then no sign of life from any pipeline."""
    return event.producer == PRODUCER


def is_measurement(event: ParsedEvent) -> bool:
    return is_own(event) and event.dataset is not None


def day_of(profile: Profile, at: datetime) -> date | None:
    """Gives the day that the figures of a profile's columns are of, if it has any."""
    if profile.day:  # No connection reads a day that has not begun, or one of long ago.
        return profile.day.date if timedelta() <= at.date() - profile.day.date < timedelta(days=3650) else None
    return at.date() if profile.columns and 0 < profile.rows < 2**62 else None


def read_profile(facet: Json) -> Profile:
    try:
        return msgspec.convert(facet, Profile)
    except msgspec.ValidationError:
        return Profile()
