"""Reads from a write's SQL whether the write replaced its table."""

import re

from django.utils.functional import cached_property

from lineage.graph.catalog import Catalog
from observe.monitors.series import Point

MAY_REPLACE = re.compile(r"\b(truncate|delete|drop|create|replace|overwrite)\b", re.IGNORECASE)


class Reloads:
    """The recipes of some writes. All are loaded together, when a count first calls for one of them."""

    def __init__(self, writes: list[list[Point]]) -> None:
        self._writes = writes

    @cached_property
    def _catalog(self) -> Catalog:
        catalog = Catalog()
        catalog.load_recipes({write.detail for own in self._writes for write in own})
        catalog.load_tables({write.source for own in self._writes for write in own})
        return catalog

    def replaces(self, write: Point) -> bool | None:
        """Gives None if the write's recipe is no longer known."""
        catalog = self._catalog
        if not (recipe := catalog.recipes.get(write.detail)) or not (table := catalog.tables.get(write.source)):
            return None
        if not MAY_REPLACE.search(catalog.sql_of(write.detail)):  # The SQL of an imported write may be unparsed.
            return recipe.mode == "replace"
        return catalog.mode(write.detail, table.names) == "replace"
