"""Loads, in bulk and once each, what it takes to wire writes up: recipes, schemas, analysed SQL and tables."""

from collections.abc import Iterable
from typing import Any

import msgspec
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.datasets import column_key
from lineage.events.facts import Recipe, Schema
from lineage.graph.write_lineage import SqlTable, WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.dates import without_dates
from lineage.sql.flow import Analysis
from lineage.store import documents
from lineage.store.bulk import select, upsert
from lineage.store.models import Dataset, Document, Name

DATASET_COLUMNS = "id namespace name column_names complete_schema is_view"


class Catalog:
    def __init__(self) -> None:
        self.recipes: dict[int, Recipe] = {}
        self.schemas: dict[int, Schema] = {}
        self.sql: dict[int, str] = {}
        self.datasets: dict[int, Any] = {}
        self.tables: dict[int, SqlTable] = {}  # by name id, which every dataset id also is
        self._analyses: dict[tuple[int | None, str], Analysis] = {}
        self._lineages: dict[tuple[int, int, int | None], WriteLineage] = {}

    def load_recipes(self, ids: Iterable[int | None]) -> None:
        recipes = documents.load(Recipe, set(ids) - self.recipes.keys())
        self.recipes |= recipes
        self.load_tables(key for recipe in recipes.values() for key in recipe.inputs)
        self._load_analyses(recipes.values())

    def load_schemas(self, ids: Iterable[int | None]) -> None:
        self.schemas |= documents.load(Schema, set(ids) - self.schemas.keys())

    def load_tables(self, name_ids: Iterable[int]) -> None:
        found = {row.dataset_id for row in select(Name, "dataset_id", "id", set(name_ids) - self.tables.keys())}
        for row in select(Dataset, DATASET_COLUMNS, "id", found):
            self.datasets[row.id] = row
            self.tables[row.id] = SqlTable(row.id, [], row.column_names.split("\n") if row.complete_schema else [])
        for row in sorted(select(Name, "id dataset_id name", "dataset_id", found)):
            if table := self.tables.get(row.dataset_id):
                table.names.append(row.name.replace('"', "").replace("`", ""))
                self.tables[row.id] = table

    def lineage(self, dataset_id: int, recipe_id: int, schema_id: int | None = None) -> WriteLineage:
        """Its dataset, recipe and schema must have been loaded."""
        key = (dataset_id, recipe_id, schema_id)
        if key not in self._lineages:
            recipe = self.recipes.get(recipe_id, Recipe())
            target = self.tables.get(dataset_id) or SqlTable(dataset_id, [], [])
            if schema_id and (schema := self.schemas.get(schema_id)) and not schema.partial:
                target = SqlTable(target.id, target.names, [column_key(column.name) for column in schema.columns])
            analysis = self._analyses.get((recipe.sql_id, recipe.dialect), Analysis())
            self._lineages[key] = WriteLineage(recipe, analysis, target, self.tables)
        return self._lineages[key]

    def _load_analyses(self, recipes: Iterable[Recipe]) -> None:
        wanted = {(recipe.sql_id, recipe.dialect) for recipe in recipes if recipe.sql_id} - self._analyses.keys()
        self.sql |= documents.load(str, {key for key, _ in wanted} - self.sql.keys())
        texts = {(key, dialect): without_dates(self.sql.get(key or 0, "")) for key, dialect in wanted}
        ids = {key: _analysis_id(text, key[1]) for key, text in texts.items()}
        stored = documents.load(Analysis, ids.values())
        self._analyses |= {key: stored.get(ids[key]) or analyse(text, key[1]) for key, text in texts.items()}


def store_analyses(recipe_ids: Iterable[int]) -> None:
    """Parses the SQL of current recipes ahead of time, so that a trace through hundreds of tables need not."""
    recipes = documents.load(Recipe, recipe_ids).values()
    sql = documents.load(str, (recipe.sql_id for recipe in recipes))
    scripts = {(without_dates(sql[recipe.sql_id]), recipe.dialect) for recipe in recipes if recipe.sql_id in sql}
    missing = {_analysis_id(*script): script for script in scripts}
    for row in select(Document, "id", "id", missing):
        del missing[row.id]
    rows = [
        {
            "id": key,
            "used_on": timezone.now().date(),
            "body": msgspec.json.encode(analyse(*script), order="deterministic").decode(),
        }
        for key, script in missing.items()
    ]
    upsert(Document, rows)


def _analysis_id(sql: str, dialect: str) -> int:
    # The number rises whenever `Analysis` or its derivation changes, so that stored ones are passed over.
    return make_id("analysis", 1, dialect, sql)
