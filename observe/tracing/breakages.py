"""Finds where to look when a query would not run, since what it reads may have changed under it."""

from collections.abc import Iterator
from typing import NamedTuple

from lineage.events.datasets import column_key
from lineage.events.facts import Recipe
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import Feed, WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.flow import Analysis
from lineage.sql.operands import operands
from observe.tracing.errors import WORD, Complaint, complaints, quoted_sql, refused_null, refuses_rows
from observe.tracing.history import History
from observe.tracing.hypotheses import Hypothesis, TableRead
from observe.tracing.steps import Lead, Step, steps

MAX_LEADS = 400
MOST_VIEWS = 30
# Where a tool sends no error, these are the ways in which SQL that used to run can stop.
GUESSES: dict[Complaint, Step] = {
    Complaint("divisors", (), "low"): (),
    Complaint("casts", (), "values"): ("unexplained",),
    Complaint("numbers", (), "altered"): ("unexplained",),
}


class Query(NamedTuple):
    sql: str
    dialect: str
    reads: list[TableRead]


def missing_columns(error: str, query: Query, columns: list[str]) -> list[Lead]:
    """Seeks an event which shows that an input lost a column that the query uses."""
    said = set(WORD.findall("\n".join(error[:2000].lower().splitlines()[:3])))
    flows, reads = analyse(query.sql, query.dialect).flows.values(), query.reads
    used = {found.column for flow in flows for item in flow.items if item.value for found in item.value.inputs}
    used |= {key.column for flow in flows for key in flow.keys} | set(map(column_key, columns))
    # A column that the error does not name is less likely to be the reason.
    doubted = sorted((bool(error) and column not in said, column) for column in used or said)
    starts: list[Lead] = [
        (Hypothesis(table, column, "broken"), ("sidetrack",) if is_doubted else ())
        for table in reads
        for is_doubted, column in doubted[: MAX_LEADS // len(reads)]
    ]
    return starts + [(Hypothesis(table, None, "broken"), ("sidetrack",) if used else ()) for table in reads]


def named_by(error: str, query: Query, history: History) -> list[Lead]:
    """Starts at the columns that the error complains of. There are none for an error that blames no input."""
    starts: list[Lead] = []
    for complaint in complaints(error):
        starts += _starts(complaint, ("sidetrack",) if starts else (), query, history)
    if column := refused_null(error):
        by_id = {table.dataset_id: table for table in query.reads}
        for lineage in _lineages(analyse(query.sql, query.dialect), query, history):
            found = steps(lineage, column, "nulls", lambda *_: False) if lineage.value(column) else ()
            starts += [(Hypothesis(by_id[key], name, defect), step) for key, name, defect, step in found]
    if refuses_rows(error):
        step: Step = ("refused_rows", "sidetrack") if starts else ("refused_rows",)
        starts += [(Hypothesis(table, None, "unknown"), step) for table in query.reads]
    return starts[:MAX_LEADS]


def guessed(query: Query, reads_rows: bool, history: History) -> list[Lead]:
    """Starts at whatever can have stopped a query whose error is not known. The making of a view reads no rows."""
    starts: list[Lead] = [(Hypothesis(table, None, "altered"), ()) for table in query.reads]
    for complaint, step in GUESSES.items():
        starts += _starts(complaint, step, query, history) if reads_rows or complaint.defect == "altered" else []
    if reads_rows:
        starts += [(Hypothesis(table, None, "unknown"), ("unexplained", "sidetrack")) for table in query.reads]
    return starts[:MAX_LEADS]


def is_beside(error: str, before: str, query: Query) -> bool:
    """Tells whether an edit left alone the part of the query that failed, or else all that the query means."""
    found = complaints(error)
    old, new = ([_shapes(one, sql, query.dialect) for one in found] for sql in (before, query.sql))
    if any(new):
        return old == new and quoted_sql(error) in " ".join(before.lower().split())
    meaning = analyse(before, query.dialect)
    return (not error or refuses_rows(error)) and bool(meaning.flows) and meaning == analyse(query.sql, query.dialect)


def _shapes(complaint: Complaint, sql: str, dialect: str) -> set[str]:
    flows = operands(sql, dialect, complaint.part, complaint.names).flows.values()
    return {shape for flow in flows for shape in flow.filters | flow.outer_joins}


def _starts(complaint: Complaint, step: Step, query: Query, history: History) -> list[Lead]:
    # A view's expressions run when it is read, so a bad value stops its reader.
    queries = [query] if complaint.defect == "altered" else [query, *_views(query.reads, history)]
    return [
        (Hypothesis(table, feed.column, complaint.defect), step)
        for one in queries
        for feed in _feeds(complaint, one, history)
        for table in one.reads
        if table.dataset_id == feed.dataset_id
    ]


def _feeds(complaint: Complaint, query: Query, history: History) -> list[Feed]:
    analysis = operands(query.sql, query.dialect, complaint.part, complaint.names)
    return [key for lineage in _lineages(analysis, query, history) for key in lineage.keys if key.use == "filter"]


def _lineages(analysis: Analysis, query: Query, history: History) -> Iterator[WriteLineage]:
    recipe = Recipe(inputs=tuple(table.dataset_id for table in query.reads))
    for flow in analysis.flows.values():
        yield WriteLineage(recipe, Analysis({"": flow}), SqlTable(0, [], []), history.catalog.tables)


def _views(reads: list[TableRead], history: History) -> list[Query]:
    """Lists the queries of the views that run when these tables are read, nearest first."""
    found: dict[int, Query] = {}
    while reads and len(found) < MOST_VIEWS:
        history.load_states(reads)
        views, reads = [history.states[table] for table in reads], []
        for state in views:
            if state.live and state.write and state.dataset_id not in found:
                lineage = state.log.lineage(state.write)
                inputs = [TableRead(key, state.window) for key in lineage.inputs]
                found[state.dataset_id] = Query(state.log.sql(state.write), lineage.recipe.dialect, inputs)
                reads += inputs
    return list(found.values())[:MOST_VIEWS]
