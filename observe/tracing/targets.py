"""Tells a developer's tables from production's.

An admin's environments say so outright. Otherwise production is the copy of a model that is built most steadily, and
all the models in one schema are taken to be in one target.
"""

import re
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils.functional import cached_property

from lineage.store.bulk import exists, latest, row_of, select
from lineage.store.models import Name, Output
from observe.quality.models import ModelTable
from observe.scope.environments.assignments import stored_environments
from observe.scope.environments.models import PRODUCTION, Assignment

DAYS = 35  # A table's steadiness is the number of these days on which it was built.
MODELS = 50  # Up to this many of a schema's models are looked for in other schemas.
COMPARED = 8  # Two schemas are compared by this many of their oldest tables.
NEW_FOR_DAYS = 3  # A schema that was built on this many days, while its rival was not, has replaced the rival.
DEVELOPMENT_NAME = re.compile(r"(?<![a-z])(dev|development|sandbox)(?![a-z]).*\.", re.IGNORECASE)


@row_of(ModelTable)
class ModelTableRow(NamedTuple):
    name_id: int
    model_id: int
    schema_id: int
    deferred: bool


@row_of(Name)
class TableNameRow(NamedTuple):
    first_seen: datetime
    id: int
    dataset_id: int
    name: str


@row_of(Output)
class AttemptRow(NamedTuple):
    at: datetime


class Schema(NamedTuple):
    tables: list[TableNameRow]
    copies: list[TableNameRow]  # These are the tables of the same models in other schemas.
    deferred: bool


class Standing(NamedTuple):
    """How much a table looks like production's. Of two copies, the greater standing is taken to be production's."""

    plain_name: bool  # Its schema and database are not called "dev" or the like.
    days: int
    age: timedelta
    last_built: datetime


class Targets:
    """This is also a cache, so traces that share it reuse each other's loads."""

    def __init__(self) -> None:
        self._models: dict[int, list[ModelTableRow]] = {}  # The keys are dataset ids.
        self._schemas: dict[int, Schema] = {}
        self._verdicts: dict[tuple[int, datetime], bool] = {}
        self._environments: dict[int, str] = {}

    @cached_property
    def _has_environments(self) -> bool:
        return exists(Assignment)

    def outside_production(self, ids: Collection[int]) -> dict[int, str]:
        """Gives the environment of each of these tables or jobs that an admin has set apart from production."""
        if not self._has_environments:
            return {}
        self._environments |= stored_environments(set(ids) - self._environments.keys())
        return {key: self._environments[key] for key in ids if self._environments[key] != PRODUCTION}

    def models(self, dataset_ids: Collection[int]) -> dict[int, list[ModelTableRow]]:
        """Maps each of these tables that is built as a model to its rows."""
        wanted = set(dataset_ids) - self._models.keys()
        dataset_of = {row.id: row.dataset_id for row in select(TableNameRow, "dataset_id", wanted)}
        self._models |= {key: [] for key in wanted}
        for row in select(ModelTableRow, "name_id", dataset_of):
            self._models[dataset_of[row.name_id]].append(row)
        return {key: self._models[key] for key in dataset_ids if self._models[key]}

    def in_development(self, dataset_ids: Collection[int], at: datetime) -> set[int]:
        """Picks the tables that were a developer's at that time."""
        return {
            key
            for key, rows in self.models(dataset_ids).items()
            if all(self._is_development(row.schema_id, at) for row in rows)
        }

    def copies(self, dataset_ids: Collection[int]) -> set[int]:
        """Finds the other tables that the same models are built as."""
        models = {row.model_id for rows in self.models(dataset_ids).values() for row in rows}
        return {row.dataset_id for row in _named(select(ModelTableRow, "model_id", models))} - set(dataset_ids)

    def _is_development(self, schema_id: int, at: datetime) -> bool:
        if schema_id not in self._schemas:
            self._schemas[schema_id] = _load_schema(schema_id)
        if (schema_id, at) not in self._verdicts:
            self._verdicts[schema_id, at] = _is_outranked(self._schemas[schema_id], at)
        return self._verdicts[schema_id, at]


def _load_schema(schema_id: int) -> Schema:
    rows = sorted(select(ModelTableRow, "schema_id", [schema_id]))
    copies = select(ModelTableRow, "model_id", {row.model_id for row in rows[:MODELS]}, "schema_id <> %s", schema_id)
    return Schema(_named(rows if copies else []), _named(copies), any(row.deferred for row in rows))


def _named(rows: list[ModelTableRow]) -> list[TableNameRow]:
    return sorted(select(TableNameRow, "id", {row.name_id for row in rows}))


def _is_outranked(schema: Schema, at: datetime) -> bool:
    if not (rivals := _standings(schema.copies, at)):
        return schema.deferred  # Production does not build on another target's tables.
    own = max(_standings(schema.tables, at), default=None)
    if own is None:
        return True
    return any(
        rival[:3] > own[:3] and (own.days < NEW_FOR_DAYS or rival.last_built > at - own.age or not own.plain_name)
        for rival in rivals
    )


def _standings(tables: list[TableNameRow], at: datetime) -> list[Standing]:
    """Rates the oldest of these tables that have been built lately. `tables` must be oldest first."""
    last = latest(AttemptRow, "dataset_id", {(table.dataset_id, at) for table in tables})
    since = at - timedelta(days=DAYS)
    recent = [table for table in tables if any(row.at > since for row in last[table.dataset_id, at])]
    chosen = sorted(recent, key=lambda table: not _has_plain_name(table))[:COMPARED]
    moments = [at - timedelta(days=day) for day in range(DAYS)]
    found = latest(AttemptRow, "dataset_id", {(table.dataset_id, moment) for table in chosen for moment in moments})
    return [
        Standing(
            plain_name=_has_plain_name(table),
            days=len({row.at for moment in moments for row in found[table.dataset_id, moment] if row.at > since}),
            age=at - table.first_seen,
            last_built=last[table.dataset_id, at][0].at,
        )
        for table in chosen
    ]


def _has_plain_name(table: TableNameRow) -> bool:
    return not DEVELOPMENT_NAME.search(table.name[:300])
