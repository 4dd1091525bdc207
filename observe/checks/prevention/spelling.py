"""Spells a table, its columns and their values as another tool needs them, from what events have said of it."""

import math
import re
from contextlib import suppress

from sqlglot import Dialect, exp

from lineage.core.names import QUOTES
from lineage.events.datasets import column_key
from lineage.events.producers.dbt_nodes import UNIQUE_ID, Node
from lineage.events.values import mapping, string
from lineage.sql.parsing import dialect_name
from lineage.store.models import Dataset, Facet
from observe.checks.specs import LARGEST, plain_number
from observe.warehouses.catalogue import Type, type_of
from observe.warehouses.tables import TRUTHS

Value = str | bool | int | float
BARE = re.compile(r"[a-z_][a-z0-9_]*")
MOST_JOBS = 200


class Spelling:
    def __init__(self, dataset: Dataset) -> None:
        self.dialect = dialect_name(dataset.namespace.partition(":")[0].lower())
        self.parts = dataset.name.translate(QUOTES).split(".")
        self.node = _node_of(dataset)
        self._columns = {column_key(column["name"]): column for column in dataset.columns}

    @property
    def table(self) -> str:
        return ".".join(map(self.quoted, self.parts))

    def column(self, name: str) -> str:
        return string(self._columns.get(column_key(name), {}).get("name")) or name

    def reference(self, name: str) -> str:
        return self.quoted(self.column(name))

    def quoted(self, name: str) -> str:
        """Quotes a name only if it needs it, since events do not always keep the letter case of the warehouse."""
        folded = name.lower() if self.dialect == "snowflake" and name.isupper() else name
        reserved = Dialect.get_or_raise("redshift").generator_class.RESERVED_KEYWORDS  # Its list covers the usual ones.
        is_bare = BARE.fullmatch(folded) and folded not in reserved
        return exp.Identifier(this=name, quoted=not is_bare).sql(self.dialect)

    def values(self, name: str, texts: list[str]) -> list[Value]:
        """Gives values of the column's own type, because some tools compare no other type with text."""
        found = type_of(string(self._columns.get(column_key(name), {}).get("type")), self.dialect)
        with suppress(KeyError, ValueError):
            if found == Type.BOOLEAN:
                return [TRUTHS[text.lower()] for text in texts]
            if found in exp.DataType.NUMERIC_TYPES and all(math.fabs(float(text)) <= LARGEST for text in texts):
                return [plain_number(float(text)) for text in texts]
        return [*texts]

    def literal(self, value: Value) -> str:
        return exp.convert(value).sql(self.dialect)


def _node_of(dataset: Dataset) -> Node:
    """Finds the node of a dbt project that builds the table, or else the source that a test of it was on."""
    for writes, kinds in ((True, ("model", "seed", "snapshot")), (False, ("source",))):
        jobs = list(
            dataset.edges.filter(writes=writes).order_by("-last_seen").values_list("job", flat=True)[:MOST_JOBS]
        )
        facets = Facet.objects.filter(name="dbt_node", subject__in=jobs).order_by("subject")
        for facet in facets.values_list("value", flat=True):
            found = UNIQUE_ID.fullmatch(string(mapping(facet).get("unique_id")))
            # The tests of a source can also read another table.
            if (
                found
                and found[1] in kinds
                and (writes or dataset.name.lower().endswith(found[2].lower().split(".")[-1]))
            ):
                return Node(found[1], found[2])
    return Node()
