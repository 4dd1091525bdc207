"""Finds where to look when a key has no match: in the child table's keys, and in the parent table's rows."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from lineage.events.datasets import column_key
from lineage.events.facts import Definition
from lineage.events.producers import producer_named
from lineage.graph.lookup import in_namespace
from lineage.sql.analysis import analyse
from lineage.sql.flow import same_table
from lineage.store.models import Dataset
from observe.tracing.history import History
from observe.tracing.hypotheses import TableRead
from observe.tracing.rows import CheckRow

Sides = tuple[list[TableRead], list[TableRead]]


def children_and_parents(check: CheckRow, definition: Definition, reads: list[TableRead], history: History) -> Sides:
    """Divides a referential check's tables, and adds the one that its tool left out.

    A table is on both sides if it refers to itself, or if nothing says which side it is on.
    """
    if not reads:
        return [], []
    relation = producer_named(check.tool).relation(check.name, check.column, definition.arguments)

    def leaning(table: TableRead) -> int:
        """Gives a positive number for a table that is named as the parent, and a negative one for the child."""
        name = column_key(history.dataset(table.dataset_id).name.rpartition(".")[2])
        return len(name) * ((name in relation.parents) - (name in relation.children))

    own, tables = reads[0], list(reads)
    in_sql = [] if len(reads) > 1 else analyse(definition.content).reads
    if len(reads) == 1:
        sought = relation.children if leaning(own) > 0 else relation.parents
        named = _tables_named(sought, own, history)[:1] or _tables_named(in_sql, own, history)
        tables += [table for table in named if table != own]
    low, high = min(map(leaning, tables)), max(map(leaning, tables))
    if low < high:
        return [one for one in tables if leaning(one) == low], [one for one in tables if leaning(one) > low]
    if in_sql and tables[1:]:  # The tool lists the table that holds the key.
        return reads, tables[1:]
    return tables, tables if tables[1:] or relation.parents or check.kind == "relationships" else []


def _tables_named(names: Sequence[str], own: TableRead, history: History) -> list[TableRead]:
    ref, found = history.dataset(own.dataset_id), []
    for name in names:
        alike = Dataset.objects.filter(id__in=in_namespace(ref.namespace), name__iendswith=name.rpartition(".")[2])
        # Where a development and a production schema both have it, the table with the more similar name is taken.
        nearest = sorted(alike, key=lambda row: (-likeness(row.name, ref.name), row.id))
        found += [own._replace(dataset_id=row.id) for row in nearest if same_table(name, row.name)][:1]
    return found


def likeness(name: str, other: str) -> float:
    """Rates how alike the schemas of two tables are named, from 0 to 1."""
    return SequenceMatcher(None, name.rpartition(".")[0][:200], other.rpartition(".")[0][:200]).ratio()
