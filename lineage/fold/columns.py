"""Decides which columns a dataset has now.

The schema comes from the last completed write, or from a later dataset or job event. A reader's schema counts only if
there is neither. If no schema is whole, the dataset has every column that partial schemas, column lineage and the
query of a dbt model name.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from lineage.events.datasets import column_key
from lineage.events.facts import Column, Schema
from lineage.graph.write_lineage import WriteLineage
from lineage.store import documents
from lineage.store.bulk import latest, row_of
from lineage.store.models import Facet, Output

# Each of these derived facets holds the id of a schema document.
SCHEMA_FACETS = ("~stated_schema", "~read_schema", "~documented_columns", "~listed_columns")
WRITES_SCHEMA = "~writes_schema"  # Without this facet there is no write with a whole schema to look for.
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


def current_columns(
    facets: Mapping[int, Mapping[str, FacetRow]], writes: Mapping[int, list[WriteLineage]]
) -> dict[int, dict[str, object]]:
    """Gives the fields of each dataset that describe its columns. Both arguments are keyed by dataset id."""
    sought = [key for key in writes if WRITES_SCHEMA in facets[key]]
    written = latest(WrittenSchemaRow, "dataset_id", sought, 1, "written AND whole_schema")
    ids = {key: _schema_ids(facets[key], next(iter(written.get(key, ())), None)) for key in writes}
    schemas = documents.load(Schema, {key for own in ids.values() for key in own})
    return {
        key: _fields([schemas[schema] for schema in own if schema in schemas], writes[key]) for key, own in ids.items()
    }


def _schema_ids(facets: Mapping[str, FacetRow], write: WrittenSchemaRow | None) -> list[int]:
    """Lists the ids of a dataset's schemas, in order of precedence."""
    rows = [(facet.at, facet.value) for name in SCHEMA_FACETS if (facet := facets.get(name))]
    stated = facets.get("~stated_schema")
    if write:
        rows.insert(int(stated is not None and stated.at > write.at), (write.at, write.schema_id))
    deleted_at = stated.at if stated and stated.value is None else None
    return [key for at, key in rows if key and not (deleted_at and at <= deleted_at)]


def _fields(schemas: list[Schema], writes: list[WriteLineage]) -> dict[str, object]:
    whole = next((schema for schema in schemas if not schema.partial), None)
    known = [column for schema in schemas for column in schema.columns]
    descriptions = {column_key(column.name): column.description for column in reversed(known) if column.description}
    if whole is None:
        named = (name for write in writes for name in (*write.recipe.columns, *write.columns()))
        known += [Column(name) for name in named if not UNNAMED.fullmatch(name)]
    columns: dict[str, Column] = {}
    for column in known if whole is None else ():
        columns.setdefault(column_key(column.name), column)
    shown = [(column_key(column.name), column) for column in whole.columns] if whole else list(columns.items())
    return {
        "columns": [
            {"name": one.name, "type": one.type, "description": descriptions.get(key, "")} for key, one in shown
        ],
        "column_names": "\n".join(key.replace("\n", " ") for key, _ in shown),
        "complete_schema": whole is not None,
    }
