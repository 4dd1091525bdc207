"""Reads the values of a table's categories, for a connection that has `show_values`."""

from collections.abc import Mapping

from sqlglot import exp

from lineage.core.pairs import grouped
from lineage.events.measurements import ColumnProfile
from observe.warehouses.days.dialects import DIALECTS
from observe.warehouses.days.queries import LEAST_ROWS, LONGEST_VALUE
from observe.warehouses.tables import Rows, Table

MOST_VALUES, MOST_COLUMNS = 50, 12


def read_values(table: Table, rows: Rows, total: int, columns: Mapping[str, ColumnProfile]) -> dict[str, list[str]]:
    """Takes one query. A rare value never leaves the warehouse, so a column that has one is left out."""
    keys = [
        key
        for key, column in columns.items()
        if table.has(key, ["text"])
        and 0 < (column.distinct or 0) <= min(MOST_VALUES, (total - column.nulls) / LEAST_ROWS)
    ][:MOST_COLUMNS]
    sql, parts = DIALECTS[table.session.engine.dialect], []
    for place, key in enumerate(keys):
        text = f"SUBSTRING({sql.text(sql.quote(table.column(key).name), 'text')}, 1, {LONGEST_VALUE})"
        values = table.select([exp.var(f"{text} AS v")], rows).sql(sql.name)
        common = f"WHERE v IS NOT NULL GROUP BY v HAVING COUNT(*) >= {LEAST_ROWS}"
        parts.append(f"SELECT {place} AS part, v, COUNT(*) AS n FROM ({values}) r {common}")
    found = grouped((keys[row[0]], row) for row in table.session.fetch(" UNION ALL ".join(parts))) if keys else {}
    return {
        key: sorted(row[1] for row in own)
        for key, own in found.items()
        if sum(row[2] for row in own) == total - columns[key].nulls
    }
