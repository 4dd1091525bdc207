"""Finds where to look when a key has no match: in the child table's keys, and in the parent table's rows."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from lineage.core.ids import make_id
from lineage.core.names import normalise_namespace
from lineage.events.datasets import column_key
from lineage.events.facts import Definition
from lineage.events.producers import producer_named
from lineage.graph.lookup import in_namespace
from lineage.sql.analysis import analyse
from lineage.sql.flow import same_table
from lineage.store.bulk import select_links
from lineage.store.models import Dataset
from lineage.store.rows import datasets_of
from observe.quality.models import ModelTable
from observe.tracing.history import History
from observe.tracing.hypotheses import TableRead
from observe.tracing.rows import CheckRow


class Sides(NamedTuple):
    """A table is on both sides if it refers to itself, or if nothing says which side it is on."""

    children: list[TableRead]
    parents: list[TableRead]
    is_partial: bool = False  # The check also reads a table that could not be found.


def sides_of(check: CheckRow, definition: Definition, reads: list[TableRead], history: History) -> Sides:
    """Divides a referential check's tables, and adds the one that its tool left out."""
    if not reads:
        return Sides([], [])
    relation = producer_named(check.tool).relation(check.name, check.column, definition.arguments)

    def name_of(table: TableRead) -> str:
        return column_key(history.dataset(table.dataset_id).name.rpartition(".")[2])

    def leaning(table: TableRead) -> int:
        """Gives a positive number for a table that is named as the parent, and a negative one for the child."""
        name = name_of(table)
        return len(name) * ((name in relation.parents) - (name in relation.children))

    own, tables = reads[0], list(reads)
    in_sql = analyse(definition.content).reads if len(reads) == 1 else ()
    if len(reads) == 1:
        names = _tables_of_models(definition.other_model or (), own, history)
        names += relation.children if leaning(own) > 0 else relation.parents
        named = _tables_named(names, own, history)[:1] or _tables_named(in_sql, own, history)
        tables += [table for table in named if table != own]
    low, high = min(map(leaning, tables)), max(map(leaning, tables))
    if low < high:
        return Sides([one for one in tables if leaning(one) == low], [one for one in tables if leaning(one) > low])
    if tables[1:]:  # A tool that lists only one of the tables of its SQL lists the table that holds the key.
        return Sides(reads, tables[1:]) if in_sql else Sides(tables, tables)
    if "relationships" not in check.kind:
        return Sides(tables, [])
    refers_to_itself = len(in_sql) == 1 or (low == 0 and name_of(own) in relation.parents)
    return Sides(tables if low <= 0 else [], tables if low >= 0 else [], is_partial=not refers_to_itself)


def with_other_table(definition: Definition, reads: list[TableRead], history: History) -> list[TableRead]:
    """Adds the table that a comparison of two tables reads, where its tool reported it on one."""
    if len(reads) != 1:
        return reads
    named = _tables_named(_tables_of_models(definition.other_model or (), reads[0], history), reads[0], history)[:1]
    return list(
        dict.fromkeys([*reads, *(named or _tables_named(analyse(definition.content).reads, reads[0], history))])
    )


def _tables_of_models(models: Sequence[str], own: TableRead, history: History) -> list[str]:
    """Gives the names of these models' tables, without their schemas. An alias makes one differ from its model's."""
    namespace = normalise_namespace(history.dataset(own.dataset_id).namespace)
    ids = [make_id("model", namespace, model) for model in models]
    links = sorted(select_links(ModelTable, "name_id", "model_id", ids), key=lambda link: (ids.index(link[0]), link[1]))
    return [history.dataset(key).name.rpartition(".")[2] for _, name in links for key in datasets_of([name]).values()]


def _tables_named(names: Sequence[str], own: TableRead, history: History) -> list[TableRead]:
    ref, found = history.dataset(own.dataset_id), []
    for name in dict.fromkeys(names):
        alike = Dataset.objects.filter(id__in=in_namespace(ref.namespace), name__iendswith=name.rpartition(".")[2])
        # Where a development and a production schema both have it, the table with the more similar name is taken.
        nearest = sorted(alike, key=lambda row: (-likeness(row.name, ref.name), row.id))
        found += [own._replace(dataset_id=row.id) for row in nearest if same_table(name, row.name)][:1]
    return found


def likeness(name: str, other: str) -> float:
    """Rates how alike the schemas of two tables are named, from 0 to 1."""
    return SequenceMatcher(None, name.rpartition(".")[0][:200], other.rpartition(".")[0][:200]).ratio()
