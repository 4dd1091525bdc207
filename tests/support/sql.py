"""The column lineage of one SQL text, with no database."""

from lineage.events.facts import Recipe
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse


def lineage_of(sql, dialect, schemas, target=()):
    """`schemas` lists each input's columns, which are none where it has no schema. The SQL writes `out`."""
    tables = {key: SqlTable(key, [name], list(columns)) for key, (name, columns) in enumerate(schemas.items(), 1)}
    written = SqlTable(0, ["db.s.out"], list(target))
    return WriteLineage(Recipe(inputs=tuple(tables)), analyse(sql, dialect), written, tables)
