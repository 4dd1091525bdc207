"""Finds the query that selects a failure's rows, and the routes by which those rows lead into the tables."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from sqlglot import exp

from lineage.core.pairs import grouped
from lineage.events.datasets import column_key
from lineage.events.facts import Recipe
from lineage.events.producers import producer_named
from lineage.graph.sql_tables import SqlTable
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.flow import Analysis
from lineage.sql.rebuilt.queries import Rebuilt, rebuild
from lineage.sql.rebuilt.templates import fill, slot, slots
from lineage.sql.rebuilt.ties import Ties, ties_of
from observe.tracing.errors import ZERO
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.following.needs import EXTRA, LOST, Needs, Part, merged, of_inputs
from observe.tracing.following.routes import Route, into_inputs
from observe.tracing.following.selections import Match, Selection
from observe.tracing.hypotheses import ReadWindow
from observe.tracing.limits import failing_rows, possible_limits
from observe.tracing.rows import CheckRow, ResultRow
from observe.tracing.steps import Lead
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.lookups import checksum
from observe.warehouses.tables import ALL_ROWS

NUMBERED = 40  # This many failing rows are followed one by one. The rest are followed together, as number 0.
MOST_DIVISORS = 6
# These checks count rows, and still cannot fail because of these changes.
HARMLESS = {"uniqueness": [LOST], "accepted_values": [LOST, EXTRA]}


class Failing(NamedTuple):
    """What failed. Where no query selects the failing rows, the routes still say which columns matter."""

    starts: list[Route]
    query: Rebuilt = Rebuilt()
    ids: list[int] = []  # These datasets fill the slots of the query.
    rows: int = 0
    numbered: int = 1  # This many of the rows have a number of their own.
    selects_rows: bool = False  # Otherwise the query, if there is one, gives a verdict or a figure.

    def sql(self, inquiry: Inquiry) -> str:
        return fill(self.query.sql, lambda place: inquiry.source(self.ids[int(place)]))

    @property
    def seeks_matches(self) -> bool:
        return any(one.selection and one.selection.referrer for one in self.starts)

    def words(self, covered: int) -> str:
        """Says how many of the failing rows something accounts for."""
        if self.rows == 1:
            return "the failing row"
        if self.rows > self.numbered == NUMBERED:
            some = "all" if covered >= NUMBERED else f"{covered} of"
            return f"{some} {NUMBERED} failing rows picked from {self.rows:,}"
        if covered >= self.numbered:
            return f"all {self.rows:,} failing rows" if self.rows > 2 else "both failing rows"
        return f"{covered} of the {self.rows} failing rows" if self.rows == self.numbered else "some failing rows"


def of_check(
    check: CheckRow, result: ResultRow, content: str, reads: list[int], window: ReadWindow, inquiry: Inquiry
) -> Failing | None:
    """Gives None where the check says too little. If its table has been mended since, there are no routes."""
    is_own_query = selects_failing_rows(check.tool, content)
    for sql, reported in [(content, None)] if is_own_query else _equivalents(check, result, reads, inquiry):
        with suppress(NoAnswerError):
            failing = _of_query(sql, reads, window, inquiry)
            if failing.selects_rows and not failing.rows:
                if check.category in ("nulls", "uniqueness") or is_own_query:
                    return failing._replace(starts=[])
            elif reported in (None, failing.rows):  # A guess at a check's limits must find the rows that it found.
                for route, change in product(failing.starts, HARMLESS.get(check.category, ())):
                    route.needs.pop(change, None)
                return failing
    if is_own_query or not (content and reads):
        return None
    # The check's SQL sums its tables up, or is an expression over its one table.
    with suppress(NoAnswerError):
        table, setting = inquiry.source(reads[0]), inquiry.setting(reads)[0]
        if analyse(content).reads:
            return _of_query(content, reads, window, inquiry, rebuild(content, setting).counts_failures)
        expression, rows = f"SELECT {content}\nFROM {table}", f"SELECT * FROM {table} WHERE CASE WHEN {content}\n"
        if (query := rebuild(expression, setting)).sql and not query.is_summary:  # It must hold for every row.
            return _of_query(f"{rows} THEN 0 ELSE 1 END = 1", reads, window, inquiry)
        return _of_query(expression, reads, window, inquiry, selects_rows=False)
    return None


def selects_failing_rows(tool: str, content: str) -> bool:
    """Tells whether a check's SQL is a query whose rows are the failing ones, as that of a dbt test is."""
    return producer_named(tool).counts_failing_rows and bool(analyse(content).reads)


def of_job(lineage: WriteLineage, sql: str, starts: list[Lead], error: str, inquiry: Inquiry) -> Failing:
    """A job that divided by zero fails on the rows with that zero. Otherwise the trace's starts name the columns."""
    setting, ids = inquiry.setting(lineage.inputs, lineage.target.id)
    ties, window = ties_of(sql, setting) if ZERO.search(error.lower()) else Ties(), starts[0][0].table.window
    for read, term in ties.divisors[:MOST_DIVISORS]:
        table = ids[ties.reads[read].table]
        with suppress(NoAnswerError):
            zeros = f"SELECT * FROM {inquiry.source(table)} t WHERE ({inquiry.term(term, table)}) = 0"
            if (failing := _of_query(zeros, [table], window, inquiry)).rows:
                return failing
    likely = [sought for sought, step in starts if sought.column and not step]
    named = grouped((sought.table, sought.column) for sought in likely or (one for one, _ in starts) if sought.column)
    return Failing([Route(key, window, dict.fromkeys(own, Part.VALUE), None) for (key, window), own in named.items()])


def _equivalents(
    check: CheckRow, result: ResultRow, reads: list[int], inquiry: Inquiry
) -> Iterator[tuple[str, float | None]]:
    """Writes queries for the rows that a check of a known type fails on, each with the count that it must give."""
    key = column_key(check.column)
    if not (reads and (table := inquiry.tables[reads[0]]).entry.columns.get(key)):
        return
    with suppress(NoAnswerError):
        column, rows = table.reference(key), table.select([exp.Star()], ALL_ROWS)
        if check.category == "nulls":
            yield rows.where(column.is_(exp.null())).sql(inquiry.dialect), None
        elif check.category == "uniqueness":
            repeats = table.select([column], ALL_ROWS).where(column.is_(exp.null()).not_()).group_by(column)
            yield repeats.having("COUNT(*) > 1").sql(inquiry.dialect), None
        elif check.category in ("range", "accepted_values"):
            for allowed in possible_limits(check, result):
                if not allowed.bounds or table.has(key, ["number"]):
                    yield rows.where(table.outside(key, allowed)).sql(inquiry.dialect), failing_rows(check, result)


def _of_query(sql: str, reads: list[int], window: ReadWindow, inquiry: Inquiry, selects_rows: bool = True) -> Failing:
    setting, ids = inquiry.setting(reads)
    query, ties, needs = rebuild(sql, setting), ties_of(sql, setting), _needs(sql, ids, inquiry, selects_rows)
    failing, selection = Failing([], query, ids), None
    if query.sql and selects_rows and not query.is_summary:
        tables = [ids[read.table] for read in ties.reads]

        def holds(name: str, test: Callable[[int, str], bool]) -> bool:
            return any(
                all(test(tables[read], key) for key in slots(term)) for read, term in ties.columns.get(name.lower(), ())
            )

        keys = [name for name in query.columns if holds(name, inquiry.identifies)]
        keys = keys or [name for name in query.columns if holds(name, inquiry.is_scalar)]
        rows = inquiry.step(failing.sql(inquiry), "failing")
        selection = _numbered(rows, keys, inquiry) if keys else None
        shown = ["COUNT(*)", *([f"(SELECT MAX(f) FROM {selection.keys})"] if selection else [])]
        count, *numbered = inquiry.counts(shown, rows)
        failing = failing._replace(rows=count, numbered=max([*numbered, 1]), selects_rows=True)
    elif query.sql:
        failing = failing._replace(rows=1)
    return failing._replace(
        starts=list(into_inputs(selection, {}, needs, ties, ids, Route(0, window, {}, None), inquiry))
    )


def _numbered(rows: str, columns: list[str], inquiry: Inquiry) -> Selection:
    """Numbers the failing rows in the order of a checksum, which picks the same fair sample each time."""
    names = [f"k{n}" for n in range(len(columns))]
    shown = ", ".join(f"{inquiry.quoted(column)} AS {name}" for column, name in zip(columns, names, strict=True))
    text = inquiry.text(*names)
    order = f"{checksum(inquiry.dialect, exp.Var(this=text)).sql(inquiry.dialect)}, {text}"
    ranked = f"SELECT ROW_NUMBER() OVER (ORDER BY {order}) AS n, d.* FROM (SELECT DISTINCT {shown} FROM {rows}) d"
    keys = inquiry.step(
        f"SELECT CASE WHEN n <= {NUMBERED} THEN n ELSE 0 END AS f, {', '.join(names)} FROM ({ranked}) r"
    )
    return Selection(keys, tuple(Match(slot(one.lower()), name) for one, name in zip(columns, names, strict=True)))


def _needs(sql: str, ids: list[int], inquiry: Inquiry, selects_rows: bool) -> dict[int, Needs]:
    """A check looks at the columns of its conditions. One that gives a verdict or a figure also looks at its values."""
    flow = analyse(sql, inquiry.dialect).flows.get("")
    flows, tables = Analysis({"": flow} if flow else {}), inquiry.history.catalog.tables
    lineage = WriteLineage(Recipe(inputs=tuple(ids)), flows, SqlTable(0, [], []), tables)
    shown = [] if not flow or (selects_rows and lineage.keys) else [item.name for item in flow.items]
    needs = of_inputs(lineage, dict.fromkeys(shown, Part.VALUE))
    tested = [key for key in lineage.keys if key.use == "filter"] or lineage.keys
    for key in lineage.keys:
        needs[key.dataset_id] = merged(needs[key.dataset_id], {key.column: Part.VALUE if key in tested else Part.KEY})
    counts_rows = flow and (flow.grouping or any(item.value and item.value.over_rows for item in flow.items))
    for table, role in lineage.roles.items():
        changes = [LOST, EXTRA] if counts_rows else [LOST] if role in ("outer", "consulted") else []
        needs[table] = merged(needs[table], dict.fromkeys(changes, Part.KEY))
    return {key: own for key, own in needs.items() if own}
