"""Loads and caches the recipes, SQL, schemas and tables from which the lineage of a write is worked out."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.datasets import column_key
from lineage.events.facts import Recipe, Schema
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import WriteLineage, mode_of
from lineage.sql.analysis import analyse
from lineage.sql.dates import without_dates
from lineage.sql.flow import ANALYSIS_VERSION, Analysis, WriteMode
from lineage.store import documents
from lineage.store.bulk import row_of, select, upsert
from lineage.store.models import Dataset, Document, Name
from lineage.store.rows import datasets_of


@row_of(Dataset)
class TableRow(NamedTuple):
    id: int
    namespace: str
    name: str
    column_names: str
    complete_schema: bool


@row_of(Name)
class SpellingRow(NamedTuple):
    id: int
    dataset_id: int
    name: str


class Catalog:
    def __init__(self) -> None:
        self.recipes: dict[int, Recipe] = {}
        self.schemas: dict[int, Schema] = {}
        self.sql: dict[int, str] = {}
        self.datasets: dict[int, TableRow] = {}
        self.tables: dict[int, SqlTable] = {}  # The keys are name ids. Every dataset id is also a name id.
        self._scripts: dict[tuple[int | None, str], tuple[int, str]] = {}  # Each is an analysis id and its SQL.
        self._analyses: dict[int, Analysis] = {}
        self._lineages: dict[tuple[int, int | None, int | None], WriteLineage] = {}

    def load_recipes(self, ids: Iterable[int | None]) -> None:
        """Loads recipes with their SQL and any stored analysis of it. Other SQL is parsed when it is first needed."""
        recipes = documents.load(Recipe, set(ids) - self.recipes.keys())
        self.recipes |= recipes
        wanted = {(recipe.sql_id, recipe.dialect) for recipe in recipes.values() if recipe.sql_id}
        wanted -= self._scripts.keys()
        self.sql |= documents.load(str, {key for key, _ in wanted} - self.sql.keys())
        for key, dialect in wanted:
            text = without_dates(self.sql.get(key, ""))
            self._scripts[key, dialect] = (make_id("analysis", ANALYSIS_VERSION, dialect, text), text)
        self._analyses |= documents.load(Analysis, {self._scripts[key][0] for key in wanted} - self._analyses.keys())

    def load_writes(self, dataset_ids: Iterable[int], recipe_ids: Iterable[int | None]) -> None:
        """Loads all that `lineage` needs for these datasets and recipes, apart from schemas."""
        self.load_recipes(ids := set(recipe_ids))
        self.load_tables({*dataset_ids, *(name for key in ids for name in self.recipe(key).inputs)})

    def load_schemas(self, ids: Iterable[int | None]) -> None:
        self.schemas |= documents.load(Schema, set(ids) - self.schemas.keys())

    def load_tables(self, name_ids: Iterable[int]) -> None:
        found = set(datasets_of(set(name_ids) - self.tables.keys()).values())
        for row in select(TableRow, "id", found):
            self.datasets[row.id] = row
            columns = row.column_names.split("\n") if row.column_names else []
            self.tables[row.id] = SqlTable(row.id, [], columns if row.complete_schema else [], columns)
        for spelling in sorted(select(SpellingRow, "dataset_id", found)):
            if table := self.tables.get(spelling.dataset_id):
                table.names.append(_unquoted(spelling.name))
                self.tables[spelling.id] = table

    def recipe(self, recipe_id: int | None) -> Recipe:
        return self.recipes.get(recipe_id or 0) or Recipe()

    def sql_of(self, recipe_id: int | None) -> str:
        return self.sql.get(self.recipe(recipe_id).sql_id or 0, "")

    def past_budget(self, recipe_id: int | None) -> bool:
        return self._analysis(self.recipe(recipe_id)).past_budget

    def mode(self, recipe_id: int | None, names: list[str]) -> WriteMode:
        recipe = self.recipe(recipe_id)
        return mode_of(recipe, self._analysis(recipe), list(map(_unquoted, names)))

    def lineage(self, dataset_id: int, recipe_id: int | None, schema_id: int | None = None) -> WriteLineage:
        key = (dataset_id, recipe_id, schema_id)
        if key not in self._lineages:
            recipe = self.recipe(recipe_id)
            target = self.tables.get(dataset_id) or SqlTable(dataset_id, [], [])
            if schema_id and (schema := self.schemas.get(schema_id)) and not schema.partial:
                target = SqlTable(target.id, target.names, [column_key(column.name) for column in schema.columns])
            self._lineages[key] = WriteLineage(recipe, self._analysis(recipe), target, self.tables)
        return self._lineages[key]

    def store_analyses(self) -> None:
        """Parses and stores the loaded SQL that has no analysis yet, so that a later trace need not parse it."""
        rows = []
        for (_, dialect), (key, text) in self._scripts.items():
            if key not in self._analyses:
                self._analyses[key] = analyse(text, dialect)
                body = msgspec.json.encode(self._analyses[key], order="deterministic").decode()
                rows.append({"id": key, "used_on": timezone.now().date(), "body": body})
        upsert(Document, rows)

    def _analysis(self, recipe: Recipe) -> Analysis:
        key, text = self._scripts.get((recipe.sql_id, recipe.dialect), (0, ""))
        return self._analyses.get(key) or analyse(text, recipe.dialect)


def _unquoted(name: str) -> str:
    return name.replace('"', "").replace("`", "")
