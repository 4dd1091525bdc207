"""Runs checks on one table. Those that look at the same rows share one query, which gives only aggregates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from django.utils import timezone
from sqlglot import Dialect, exp

from lineage.core.names import DatasetName
from lineage.core.pairs import grouped
from lineage.events.datasets import column_key
from observe.checks.models import CheckRule, Kind
from observe.checks.wording import bounds
from observe.common.durations import span
from observe.warehouses.catalogue import TIME_KINDS, as_time
from observe.warehouses.errors import DENIED, TIMEOUT, NoAnswerError, UnavailableError
from observe.warehouses.quoting import literal
from observe.warehouses.tables import AHEAD, ALL_ROWS, Allowed, Rows, Table

MOST_IN_A_QUERY = 500  # PostgreSQL selects at most 1,664 expressions.
MOST_JOINS = 20  # MySQL and SQLite join about 60 tables at most.
FindTable = Callable[[DatasetName], Table]


class Verdict(NamedTuple):
    outcome: Literal["passed", "failed", "error"]
    actual: str = ""
    sql: str = ""  # This selects the failing rows. For a check of the whole table, it is the measure.
    problem: NoAnswerError | None = None
    failing: int = 0
    rows: int = 0  # This many were checked.


class Measure(NamedTuple):
    """One check's part of a query."""

    place: int  # This is the check's place among those that were asked.
    rule: CheckRule
    value: exp.Expr  # A check of each row has a value only in the rows that fail.
    sql: str
    join: exp.Join | None = None


def run_checks(rules: Sequence[CheckRule], find: FindTable) -> list[Verdict]:
    """Gives a verdict for each of these checks, which are all on one table. One that cannot run says why."""
    verdicts: dict[int, Verdict] = {}

    @contextmanager
    def trying(places: Sequence[int]) -> Iterator[None]:
        try:
            yield
        except NoAnswerError as error:
            verdicts.update({place: Verdict("error", problem=error) for place in places if place not in verdicts})

    with trying(range(len(rules))):
        table, now = find(rules[0].dataset), timezone.now()
        by_rows = grouped(((column_key(rule.time_column), rule.window), place) for place, rule in enumerate(rules))
        for (time_column, window), places in by_rows.items():
            with trying(places):
                rows, measures = _rows(table, time_column, window, now), []
                for place in places:
                    with trying([place]):
                        if rules[place].kind == Kind.SQL:
                            verdicts[place] = _run_own_sql(rules[place], table)
                        else:
                            measures.append(_measure(place, rules[place], table, rows, find, now))
                verdicts |= _scan(table, rows, measures, now)
    return [verdicts[place] for place in range(len(rules))]


def _rows(table: Table, time_column: str, window: timedelta | None, now: datetime) -> Rows:
    if not window:
        return ALL_ROWS
    if rows := table.recent(time_column, window, now):
        return rows
    raise NoAnswerError(f"it has no recent rows by `{time_column}`")


def _run_own_sql(rule: CheckRule, table: Table) -> Verdict:
    sql = rule.sql.rstrip("; \t\r\n")
    count = int(table.session.fetch(f"SELECT COUNT(*) FROM (\n{sql}\n) failing")[0][0])
    return Verdict("failed" if count else "passed", str(count), sql, failing=count)


def _measure(place: int, rule: CheckRule, table: Table, rows: Rows, find: FindTable, now: datetime) -> Measure:
    dialect, columns = table.session.engine.dialect, [table.reference(key) for key in rule.keys]
    if rule.kind == Kind.ROWS:
        return Measure(place, rule, literal(1), "COUNT(*)")
    key, column, join = rule.keys[0], columns[0], None
    if rule.kind == Kind.AGE:  # A time far in the future is a placeholder, and must not hide that no new row has come.
        return Measure(place, rule, table.time_until(key, now + AHEAD), exp.Max(this=column).sql(dialect))
    filled = exp.or_(*(one.is_(exp.null()).not_() for one in columns))
    failing = table.any_size([exp.Star()], rows)
    if rule.kind == Kind.UNIQUE:
        order = exp.Order(expressions=[exp.Ordered(this=column.copy(), nulls_first=_nulls_come_first(dialect))])
        number = exp.Window(this=exp.RowNumber(), partition_by=[one.copy() for one in columns], order=order)
        fails: exp.Expr = exp.and_(filled, number > 1)
        failing = table.any_size(columns, rows).where(filled).group_by(*columns).having("COUNT(*) > 1")
    elif rule.parent:
        parent, parent_key = _parent(rule.parent, table, find), column_key(rule.references_column or rule.column)
        found, keys = exp.column(f"found_key_{place}"), parent.reference(parent_key)
        known = parent.select([keys.as_(found.name)], ALL_ROWS).distinct().subquery(f"parent_{place}")
        join = exp.Join(this=known, on=found.eq(column), side="LEFT")
        fails = exp.and_(filled, found.is_(exp.null()))
        failing = table.any_size([exp.Column(this=exp.Star(), table=exp.to_identifier("t"))], rows, "t")
        failing = failing.join(join.copy()).where(fails)
    else:
        if rule.kind == Kind.RANGE and table.has(key, ["text", *TIME_KINDS]):
            raise NoAnswerError(f"its column `{key}` holds no numbers")
        allowed = Allowed(bounds(rule), tuple(rule.one_of))
        fails = column.is_(exp.null()) if rule.kind == Kind.NOT_NULL else table.outside(key, allowed)
        failing = failing.where(fails)
    return Measure(place, rule, exp.case().when(fails, literal(1)), failing.sql(dialect), join)


def _nulls_come_first(dialect: str) -> bool:
    """Any order will do, and the engine's own needs no further words in the query."""
    return Dialect.get_or_raise(dialect).NULL_ORDERING == "nulls_are_small"


def _parent(name: DatasetName, table: Table, find: FindTable) -> Table:
    try:
        parent = find(name)
    except UnavailableError:
        raise
    except NoAnswerError as error:
        raise NoAnswerError(f"the table that it refers to cannot be read: {error}") from None
    if parent.session is not table.session:
        raise NoAnswerError("the two tables are behind different connections")
    return parent


def _scan(table: Table, rows: Rows, measures: list[Measure], now: datetime) -> dict[int, Verdict]:
    """If the warehouse refuses the query, each half is tried, so that one bad check does not stop the others."""
    if not measures:
        return {}
    if len(measures) <= MOST_IN_A_QUERY and sum(one.join is not None for one in measures) <= MOST_JOINS:
        query = _query(table, rows, measures)
        try:
            total, *answers = table.ask(query)
        except NoAnswerError as error:
            if len(measures) == 1 or isinstance(error, UnavailableError) or str(error) in (TIMEOUT, DENIED):
                return {one.place: Verdict("error", problem=error) for one in measures}
        else:
            if not rows.is_part and table.entry.rows is None and total > table.session.connection.most_rows:
                raise table.too_large()
            return {one.place: _judge(one, own, int(total), now) for one, own in zip(measures, answers, strict=True)}
    half = len(measures) // 2
    return _scan(table, rows, measures[:half], now) | _scan(table, rows, measures[half:], now)


def _query(table: Table, rows: Rows, measures: list[Measure]) -> exp.Select:
    keys = dict.fromkeys(key for one in measures for key in one.rule.keys)
    source = table.bounded([table.reference(key) for key in keys] or [literal(1).as_("one")], rows)
    marked = exp.select(*(one.value.as_(f"c{one.place}") for one in measures)).from_(source.subquery("t"))
    marked.set("joins", [one.join.copy() for one in measures if one.join])
    sums = [(exp.Max if one.rule.kind == Kind.AGE else exp.Count)(this=exp.column(f"c{one.place}")) for one in measures]
    return exp.select(exp.Count(this=exp.Star()), *sums).from_(marked.subquery("checked"))


def _judge(measure: Measure, answer: Any, total: int, now: datetime) -> Verdict:
    rule, failing = measure.rule, 0
    if rule.max_age:
        newest = as_time(answer)
        holds = newest is not None and now - newest <= rule.max_age
        actual = span(max((now - newest).total_seconds(), 0)) if newest else "no row has a time"
    elif rule.kind == Kind.ROWS:
        holds, actual = all(bound.holds(total) for bound in bounds(rule)), str(total)
    else:
        failing = int(answer)
        holds, actual = (
            failing * 10**6 <= round((rule.tolerance or 0) * 10**4) * total,
            f"{failing} unexpected of {total}",
        )
    return Verdict("passed" if holds else "failed", actual, measure.sql, failing=failing, rows=total)
