"""Decides which columns a dataset has now.

A job may report only the columns that it uses, so what several jobs report adds up. Writers and dataset events are
asked first, and then readers. Partial schemas, column lineage and the writers' queries come last. Each of these is
asked only about the columns that the earlier ones have never reported, and none is asked after one that has defined
the whole table.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from lineage.events.datasets import column_key
from lineage.events.facts import Column, Schema
from lineage.events.schemas import Report
from lineage.graph.write_lineage import WriteLineage
from lineage.store import documents
from lineage.store.bulk import latest, row_of
from lineage.store.models import Facet, Output
from lineage.store.models.history import STATED, WAREHOUSE

# Each of these derived facets holds the id of a schema document.
PARTIAL_FACETS = ("~documented_columns", "~listed_columns")
SCHEMA_FACETS = ("~stated_schema", "~read_schema", *PARTIAL_FACETS)
REPORT_FACETS = "~schema %"  # This pattern matches a facet for each schema that a source has ever reported.
WRITES_SCHEMA = "~writes_schema"  # Without this facet there is no write with a whole schema to look for.
SILENT_AFTER = timedelta(days=35)  # Even a monthly job reports within this time.
UNNAMED = re.compile(r"_\d+")  # Column lineage numbers an expression that has no name.


@row_of(Facet)
class FacetRow(NamedTuple):
    subject: int
    name: str
    at: datetime
    tie: int
    value: Any


@row_of(Output)
class WrittenSchemaRow(NamedTuple):
    at: datetime
    schema_id: int | None
    job_id: int


def current_columns(
    facets: Mapping[int, Mapping[str, FacetRow]],
    writes: Mapping[int, list[WriteLineage]],
    defining: Collection[tuple[int, int]],
) -> dict[int, dict[str, object]]:
    """Gives the fields of each dataset that describe its columns. The mappings are keyed by dataset id.

    `defining` pairs each dataset with the jobs whose latest write defined the whole of it.
    """
    sought = [key for key in writes if WRITES_SCHEMA in facets[key]]
    written = latest(WrittenSchemaRow, "dataset_id", sought, 1, "written AND whole_schema")
    stored = {key: list(_stored(key, facets[key], next(iter(written.get(key, ())), None), defining)) for key in writes}
    schemas = documents.load(Schema, {one.schema_id for own in stored.values() for one in own})
    fields = {}
    for key, own in stored.items():
        stated = facets[key].get("~stated_schema")
        deleted_at = stated.at if stated and stated.value is None else None
        reports = [
            Report(one.at, schemas[one.schema_id], one.source, one.defines, one.by_reader)
            for one in sorted(own, reverse=True)
            if one.schema_id in schemas and not (deleted_at and one.at <= deleted_at)
        ]
        fields[key] = _fields(reports, writes[key])
    return fields


class _Stored(NamedTuple):
    """A `Report` whose schema is not yet loaded. The later of two is the greater."""

    at: datetime
    tie: int
    schema_id: int
    source: int
    defines: bool = False
    by_reader: bool = False


def _stored(
    dataset_id: int,
    facets: Mapping[str, FacetRow],
    write: WrittenSchemaRow | None,
    defining: Collection[tuple[int, int]],
) -> Iterator[_Stored]:
    is_write_listed = False
    for name, (_, _, at, tie, value) in facets.items():
        if name == "~stated_schema" and value:
            yield _Stored(at, -1, value, STATED, defines=True)
        elif name == "~read_schema":
            yield _Stored(at, tie, value, WAREHOUSE, defines=True, by_reader=True)
        elif name in PARTIAL_FACETS or name.startswith("~schema used"):
            yield _Stored(at, tie, value, STATED)
        elif name.startswith("~schema read"):
            yield _Stored(at, tie, value[0], value[1], by_reader=True)
        elif write is None or at > write.at:
            continue  # A later event has shown that this write failed.
        elif name == "~schema defined":
            yield _Stored(at, tie, value[0], value[1], defines=True)
        elif name.startswith("~schema written"):
            schema_id, source, job_id = value
            is_write_listed |= (at, schema_id) == (write.at, write.schema_id)
            yield _Stored(at, tie, schema_id, source, (dataset_id, job_id) in defining)
    if write and write.schema_id and not is_write_listed:  # A stream's progress events leave no facet.
        yield _Stored(write.at, 0, write.schema_id, write.job_id, (dataset_id, write.job_id) in defining)


def _fields(reports: list[Report], writes: list[WriteLineage]) -> dict[str, object]:
    """Takes the reports newest first."""
    whole = [one for one in reports if not one.schema.partial]
    by_writers, by_readers = ([one for one in whole if one.by_reader is side] for side in (False, True))
    partial = [one.schema for one in reports if one.schema.partial]
    partial.sort(key=lambda schema: not any(column.description for column in schema.columns))
    listed = [column for schema in partial for column in schema.columns]
    known = [column for one in by_writers + by_readers for column in one.schema.columns] + listed
    descriptions = {column_key(column.name): column.description for column in reversed(known) if column.description}

    # Silence alone does not show that a column has gone, but the warehouse knows better than a writer of long ago.
    if measured := next((one for one in by_readers if one.defines), None):
        by_writers = [one for one in by_writers if measured.at - one.at <= SILENT_AFTER]
    columns: dict[str, Column | None] = {}
    is_complete = bool(whole)
    for own in (by_writers, by_readers):
        columns |= {key: column for key, column in _combined(own).items() if key not in columns}
        if any(one.defines for one in own):
            break
    else:
        named = (name for write in writes for name in (*write.recipe.columns, *write.columns()))
        for column in (*listed, *(Column(name) for name in named if not UNNAMED.fullmatch(name))):
            if (key := column_key(column.name)) not in columns:
                columns[key], is_complete = column, False
    shown = {key: column for key, column in columns.items() if column}
    return {
        "columns": [
            {"name": one.name, "type": one.type, "description": descriptions.get(key, "")} for key, one in shown.items()
        ],
        "column_names": "\n".join(key.replace("\n", " ") for key in shown),
        "complete_schema": is_complete,
    }


def _combined(reports: list[Report]) -> dict[str, Column | None]:
    """Gives each column that these reports name, or None if it is gone. The reports must be newest first.

    A column is gone once a later report has defined the table without it, or once a source has stopped reporting it.
    A source may only have stopped using it, so the last job to report it has the say, unless that job has gone silent.
    """
    columns: dict[str, Column | None] = {}
    last_seen: dict[str, Report] = {}
    current: dict[int, Report] = {}
    is_defined = False
    for report in reports:
        newest = current.get(report.source, report) if is_defined else current.setdefault(report.source, report)
        kept = {column_key(column.name) for column in newest.schema.columns}
        for column in report.schema.columns:
            key = column_key(column.name)
            last = last_seen.setdefault(key, report)
            columns.setdefault(key, column if newest is report and not is_defined else None)
            if key not in kept and newest.at > last.at + (timedelta() if last.source == STATED else SILENT_AFTER):
                columns[key] = None
        is_defined |= report.defines
    # The order of the columns matters to an INSERT without a column list, and the widest schema knows it best.
    widest_first = sorted((one.schema for one in current.values()), key=lambda schema: -len(schema.columns))
    return {column_key(column.name): None for schema in widest_first for column in schema.columns} | columns
