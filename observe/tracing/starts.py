"""Finds where a trace begins: the tables and columns that a failed check, or a query that broke, is about."""

import re
from itertools import product

from lineage.events.datasets import column_key
from lineage.events.facts import Definition, Recipe
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.flow import Analysis
from observe.quality.values import reports_ratio
from observe.tracing.defects import compares_tables
from observe.tracing.errors import WORD
from observe.tracing.history import History
from observe.tracing.hypotheses import Defect, Hypothesis, TableRead
from observe.tracing.orphans import Sides, sides_of, with_other_table
from observe.tracing.rows import CheckRow
from observe.tracing.steps import Lead, Step, row_defects

SHORTEST_NAME = 4  # A shorter name of a column is too likely to be in the name of a check by chance.


def check_starts(
    check: CheckRow, definition: Definition, defects: tuple[Defect, ...], reads: list[TableRead], history: History
) -> list[Lead]:
    if compares_tables(check):
        sought = product(with_other_table(definition, reads, history), defects)
        if check.category == "volume" or not definition.content:
            return [(Hypothesis(table, None, defect), ("compared",)) for table, defect in sought]
    columns = [column_key(name) for name in ([check.column] if check.column else definition.columns)]
    is_referential = check.category == "referential"
    sides = sides_of(check, definition, reads, history) if is_referential else Sides(reads, [])
    starts: list[Lead] = []
    for defect in defects:
        if defect in ("lost", "extra"):
            starts += [(Hypothesis(table, None, defect), ()) for table in reads]
        elif columns:
            tables = _having(columns, sides.children, history)
            starts += [(Hypothesis(table, column, defect), ()) for table in tables for column in columns]
        else:
            named = _from_content(definition.content, defect, reads, history) or _from_name(
                check, defect, reads, history
            )
            starts += named or [(Hypothesis(table, None, defect), ()) for table in reads]
    if is_referential:
        # An orphan comes from a wrong key in the child or, more often, from a row that the parent has lost.
        starts = [(sought, (*step, "wrong_key")) for sought, step in starts]
        starts += [(Hypothesis(table, None, "lost"), ()) for table in sides.parents]
        starts = [(sought, (*step, "one_side_only")) for sought, step in starts] if sides.is_partial else starts
    measure = f"{check.kind} {definition.content[:20]}".lower()
    if reports_ratio(check.name) or (check.category == "range" and re.search(r"sum|count", measure)):
        starts += [
            (Hypothesis(table, None, one), ("aggregated",)) for table in reads for one in row_defects(defects[0])
        ]
    return starts


def _having(columns: list[str], reads: list[TableRead], history: History) -> list[TableRead]:
    tables = history.catalog.tables
    return [table for table in reads if set(columns) & set(tables[table.dataset_id].columns)] or reads


def _from_name(check: CheckRow, defect: Defect, reads: list[TableRead], history: History) -> list[Lead]:
    """The name that a tool gives a check often holds the columns of its arguments."""
    name, starts = "_" + re.sub(r"\W+", "_", check.name[:500].lower()) + "_", list[Lead]()
    for table in reads:
        name = name.replace(f"_{history.dataset(table.dataset_id).name.lower().rpartition('.')[2]}_", "_", 1)
    for table in reads:
        columns = history.catalog.tables[table.dataset_id].some_columns
        found = [column for column in columns if len(column) >= SHORTEST_NAME and f"_{column}_" in name]
        whole = [column for column in found if not any(column != other and column in other for other in found)]
        starts += [(Hypothesis(table, column, defect), ()) for column in whole]
    return starts and starts + [(Hypothesis(table, None, defect), ("side_table",)) for table in reads]


def _from_content(content: str, defect: Defect, reads: list[TableRead], history: History) -> list[Lead]:
    """A table-level check's own SQL names its columns."""
    by_id = {table.dataset_id: table for table in reads}
    lineage = _lineage_of(content, reads, history)
    if lineage is None or lineage.flow is None:
        words, tables = set(WORD.findall(content[:20_000].lower())), history.catalog.tables
        named = [(table, column) for table in reads for column in tables[table.dataset_id].columns if column in words]
        starts: list[Lead] = [(Hypothesis(table, column, defect), ()) for table, column in named]
        return starts + [(Hypothesis(table, None, "unknown"), ("whole_table",)) for table in reads if named]

    values = [item for item in lineage.flow.items if item.value]
    measured = [feed for item in values for feed in lineage.feeds(item.name) or ()]
    starts = [(Hypothesis(by_id[feed.dataset_id], feed.column, defect), ()) for feed in measured]
    if defect in ("low", "out_of_range", "values"):
        hiding = [feed for feed in measured if feed.use in ("guarded", "summed")]
        starts += [(Hypothesis(by_id[feed.dataset_id], feed.column, "nulls"), ("hidden_nulls",)) for feed in hiding]
    # A query that counts offending rows names the checked column in its WHERE clause.
    for key in lineage.keys:
        sought = Hypothesis(by_id[key.dataset_id], key.column, "unknown" if measured else defect)
        starts.append((sought, ("through_key" if measured else "computed",)))
    if defect != "nulls" and (len(reads) > 1 or any(item.value and item.value.over_rows for item in values)):
        counts_offenders = not measured and bool(lineage.keys)
        for table in reads:
            is_looked_up = lineage.roles.get(table.dataset_id) in ("outer", "consulted")
            for one in row_defects("unknown" if counts_offenders else defect):
                step: Step = () if is_looked_up and one == "lost" else ("sidetrack",)
                starts.append((Hypothesis(table, None, one), step if counts_offenders else ("aggregated",)))
    return starts


def _lineage_of(content: str, reads: list[TableRead], history: History) -> WriteLineage | None:
    if not content.strip() or not reads:
        return None
    tables = history.catalog.tables
    analysis = analyse(content)
    if not analysis.reads:  # This is a bare expression over the check's table.
        alone = SqlTable(reads[0].dataset_id, ["checked"], tables[reads[0].dataset_id].columns)
        analysis, tables = analyse(f"SELECT {content}\nFROM checked"), {alone.id: alone}
    flows = Analysis({"": flow} if (flow := analysis.flows.get("")) else {})
    return WriteLineage(Recipe(inputs=tuple(table.dataset_id for table in reads)), flows, SqlTable(0, [], []), tables)
