"""Matches the tables that SQL names with the datasets that its write lists."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from django.utils.functional import cached_property

from lineage.core.pairs import grouped
from lineage.core.partitions import ANY, split_bigquery_table
from lineage.sql.binding import Columns
from lineage.sql.dates import without_dates
from lineage.sql.flow import same_table


@dataclass
class SqlTable:
    """A dataset's names and columns, against which the names in SQL are resolved."""

    id: int
    names: list[str]
    columns: list[str]  # These are in order and in lower case. The list is empty unless all are known.
    some_columns: Collection[str] = ()  # A table that has no whole schema is known to have at least these.

    @cached_property
    def top_columns(self) -> Columns:
        names = [name.partition(".")[0] for name in self.columns or self.some_columns]
        return Columns(dict.fromkeys(names), bool(self.columns))


def spellings(names: list[str]) -> list[str]:
    """Lists the ways in which analysed SQL can spell a table. SQL names a sharded table by one of its shards."""
    return [*map(_undated, names), *names]


@lru_cache(maxsize=16384)
def _undated(name: str) -> str:
    return without_dates(name.replace(ANY, "20000101"))


class SqlTables:
    def __init__(self, inputs: Collection[SqlTable], target: SqlTable, written: Collection[str]) -> None:
        """`written` has the SQL's own names for the tables that it writes."""
        self._inputs, self._target, self._written = inputs, target, written
        self._matches = {name.lower(): [table] for table in reversed([*inputs]) for name in table.names}

    def inputs_named(self, name: str) -> list[SqlTable]:
        """Lists the inputs that a name can mean. BigQuery's wildcard means each table that it matches."""
        if name not in self._matches:
            found = self._matches.get(name.lower()) or self._search(name.lower())
            self._matches[name] = list({table.id: table for table in found}.values())
        return self._matches[name]

    def columns_of(self, name: str) -> Columns:
        tables = self.inputs_named(name) or ([self._target] if _can_mean(name, self._target) else [])
        return tables[0].top_columns if len(tables) == 1 or (tables and name.endswith(ANY)) else Columns()

    def _search(self, name: str) -> list[SqlTable]:
        if name in self._written and _can_mean(name, self._target):
            return []
        for spelling in (name, split_bigquery_table(name)[0]):
            alike = self._by_last_part.get(spelling.rpartition(".")[2], ())
            if fits := [table for table in alike if _can_mean(spelling, table)]:
                return fits
        if not name.endswith(ANY):
            return []
        return [table for table in self._inputs if any(_begins_with(one, name[:-1]) for one in table.names)]

    @cached_property
    def _by_last_part(self) -> dict[str, list[SqlTable]]:
        names = ((name, table) for table in self._inputs for name in set(spellings(table.names)))
        return grouped((name.lower().rpartition(".")[2], table) for name, table in names)


def _can_mean(name: str, table: SqlTable) -> bool:
    return name in table.names or any(same_table(name, one) for one in spellings(table.names))


def _begins_with(name: str, prefix: str) -> bool:
    schema, dot, table = name.rpartition(".")
    return same_table(prefix, schema + dot + table[: len(prefix.rpartition(".")[2])])
