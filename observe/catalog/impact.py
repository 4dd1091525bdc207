"""Lists everything that depends on a table or on some of its columns, for the page, the API and the client."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, get_args

from lineage.core.pairs import grouped, grouped_sets
from lineage.events.datasets import column_key
from lineage.events.labels.marks import words
from lineage.graph.columns import known_columns
from lineage.graph.dependents import Reached, Use, dependents
from lineage.store.bulk import exists, row_of, select, select_ids, select_links
from lineage.store.models import Dataset, Edge, Job
from observe.catalog.exposures.queries import reading
from observe.common.urls import page_path, page_url
from observe.quality.models import Check, CheckTable
from observe.scope.environments.assignments import AssignmentRow
from observe.scope.environments.models import PRODUCTION, Assignment
from observe.scope.hiding.queries import hidden_among
from observe.scope.products.models import products_by_dataset

Type = Literal["exposure", "product", "dataset", "job", "check"]
TYPES: tuple[Type, ...] = get_args(Type)
Tables = dict[int, Reached]
WORD = re.compile(r"[\w$]+")


class UnknownColumn(Exception):
    """No event has named the column. An empty list of dependents would wrongly suggest that it is safe to change."""


@row_of(Dataset)
class OwnedTableRow(NamedTuple):
    id: int
    namespace: str
    name: str
    owners: list[str]


@row_of(Job)
class OwnedJobRow(NamedTuple):
    id: int
    namespace: str
    name: str
    owners: list[str]
    label: str


@row_of(Check)
class CheckRow(NamedTuple):
    id: int
    name: str
    label: str
    column: str
    content: str
    dataset_id: int | None


@dataclass(slots=True)
class Dependent:
    type: Type
    id: int
    namespace: str  # This is empty for a data product. An exposure has its dbt project here, and a check its table.
    name: str
    owners: list[str]
    depth: int
    use: Use
    is_certain: bool
    columns: list[str] = field(default_factory=list)
    environment: str = PRODUCTION
    hidden: bool = False
    label: str = ""  # Only a job or a check has one.

    @property
    def path(self) -> str:
        return page_path(self.type, self.id)

    @property
    def url(self) -> str:
        return page_url(self.type, self.id)


def impact_of(dataset: Dataset, columns: Collection[str] = (), types: Collection[Type] = TYPES) -> list[Dependent]:
    """Lists the dependents by type, and then with the nearest first. Dropped tables are left out."""
    keys = set(map(column_key, columns))
    reached = dependents(dataset.id, keys)
    rows = {row.id: row for row in select(OwnedTableRow, "id", reached, "NOT dropped")}
    rows.setdefault(dataset.id, OwnedTableRow(dataset.id, dataset.namespace, dataset.name, dataset.owners))
    for name in sorted(keys - {column_key(column["name"]) for column in known_columns(dataset)} if keys else ()):
        # A column that has left the schema still counts while a reader uses it.
        readers = [one for one in (dependents(dataset.id, [name]) if keys != {name} else reached).values() if one.depth]
        if not any(one.is_certain or not dataset.complete_schema for one in readers):
            raise UnknownColumn(f"no event has named the column {name} of {dataset.name}")
    tables = {key: reached[key] for key in rows}
    finders = {
        "exposure": _exposures(tables),
        "product": _products(tables),
        "dataset": (_through(tables[key], "dataset", *row) for key, row in rows.items() if key != dataset.id),
        "job": _jobs(reached, tables),
        "check": _checks(tables, rows),
    }
    found = [one for type in TYPES if type in types for one in finders[type]]
    by_id = {one.id: one for one in found}
    for key, environment in select(AssignmentRow, "id", by_id if exists(Assignment) else ()):
        by_id[key].environment = environment
    for key in hidden_among(by_id):
        by_id[key].hidden = True
    return sorted(found, key=_order)


def owners_of(found: list[Dependent]) -> list[tuple[str, int]]:
    """Lists who should hear of the change, each with the number of things that they own among these."""
    counts = Counter(owner for one in found for owner in one.owners)
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _order(one: Dependent) -> tuple[object, ...]:
    return TYPES.index(one.type), one.hidden, one.environment != PRODUCTION, one.depth, one.name, one.id


def _through(table: Reached, type: Type, id: int, namespace: str, name: str, owners: list[str]) -> Dependent:
    return Dependent(type, id, namespace, name, owners, table.depth, table.use, table.is_certain, sorted(table.columns))


def _nearest(tables: Tables, ids: Collection[int]) -> Reached:
    return min((tables[key] for key in ids if key in tables), key=lambda one: (not one.is_certain, one.depth))


def _exposures(tables: Tables) -> Iterator[Dependent]:
    """No event says which columns an exposure uses, so it depends on every column of its tables."""
    for one in reading(tables):
        table = _nearest(tables, one.dataset_ids)
        yield Dependent(
            "exposure", one.id, one.project, one.name, one.owners, table.depth + 1, "table", table.is_certain
        )


def _products(tables: Tables) -> Iterator[Dependent]:
    held = grouped_sets((one, key) for key, own in products_by_dataset().items() if key in tables for one in own)
    for product, ids in held.items():
        table, owners = _nearest(tables, ids), [product.owner] if product.owner else []
        yield Dependent("product", product.id, "", product.name, owners, table.depth, "table", table.is_certain)


def _jobs(reached: Tables, tables: Tables) -> Iterator[Dependent]:
    """Lists the jobs that write an affected table, and those that read one and write nothing, such as exports."""
    nearest_last = sorted(reached.values(), key=lambda table: (table.is_certain, -table.depth))
    found = {job: table for table in nearest_last for job in table.job_ids}
    reads = select_links(Edge, "job_id", "dataset_id", tables, "NOT writes")
    others = {job for _, job in reads} - found.keys()
    others -= select_ids(Check, "job_id", "job_id", others)
    others -= select_ids(Edge, "job_id", "job_id", others, "writes")
    exports = [(tables[key], job) for key, job in reads if job in others]
    for table, job in sorted(exports, key=lambda read: (read[0].is_certain and not read[0].columns, -read[0].depth)):
        use: Use = "unknown" if table.columns else "table"
        found[job] = Reached(table.depth + 1, use, frozenset(), table.is_certain and not table.columns, frozenset())
    for row in select(OwnedJobRow, "id", found):
        yield replace(_through(found[row.id], "job", row.id, row.namespace, row.name, row.owners), label=words(row))


def _checks(tables: Tables, rows: dict[int, OwnedTableRow]) -> Iterator[Dependent]:
    links = select_links(CheckTable, "quality_check_id", "dataset_id", tables)
    tables_of = grouped((check, key) for key, check in sorted(links))
    for row in select(CheckRow, "id", tables_of, "status <> 'retired'"):
        uses = {key: use for key in tables_of[row.id] if (use := _use_by_check(row, key, tables[key].columns))}
        if uses:
            key = min(uses, key=lambda key: uses[key] == "unknown")
            table, is_certain = rows[key], tables[key].is_certain and uses[key] != "unknown"
            columns = [row.column] if row.column else []
            reach = tables[key].depth, uses[key], is_certain, columns
            yield Dependent("check", row.id, table.name, row.name, table.owners, *reach, label=words(row))


def _use_by_check(check: CheckRow, table: int, columns: frozenset[str]) -> Use | None:
    if not columns:
        return "table"
    is_own = bool(check.column) and check.dataset_id == table
    is_named = check.content and not columns.isdisjoint(WORD.findall(check.content.lower()))
    if is_named or (is_own and column_key(check.column) in columns):
        return "values"
    return None if is_own or check.content else "unknown"
