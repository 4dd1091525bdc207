"""The events of a large company: 10,000 tables with ten checks each, written and checked once a day."""

import random
from datetime import UTC, datetime, timedelta
from itertools import count, islice

from tests.support.events import assertion, checked, dataset, event, parent

PIPELINES, TABLES, LAYER = 20, 500, 100
EVENTS_A_DAY = PIPELINES * TABLES * 4
LAYERS, CHECKED = TABLES // LAYER, 70
EVENTS_AN_HOUR = 2 * (TABLES + CHECKED)
COLUMNS = {"id": "bigint", "parent_id": "bigint", "amount": "numeric", "status": "text", "day": "date"}
CHECKS = [("unique", "id"), *(("not_null", column) for column in COLUMNS), ("min", "amount"), ("max", "amount")]
CHECKS += [("accepted_values", "status"), ("row_count", None)]


def namespace(pipeline):
    return f"postgres://warehouse-{pipeline}:5432"


def name(table):
    return f"db.layer_{table // LAYER}.table_{table}"


def inputs(pipeline, table):
    """Returns the tables that this one is built from. The first table of the first pipeline has 1,000 consumers."""
    if table < LAYER:
        return []
    pick = random.Random(f"{pipeline} {table}")
    joined = (0, 0) if table < LAYER + 50 else (pipeline, pick.randrange(table // LAYER * LAYER))
    return list(dict.fromkeys([(pipeline, table - LAYER), joined]))


def select(sources):
    joins = "".join(f" LEFT JOIN {source} j{n} ON j{n}.id = a.parent_id" for n, source in enumerate(sources[1:]))
    return f"SELECT {', '.join(f'a.{column}' for column in COLUMNS)} FROM {sources[0]} a{joins}"


def company_events(days):
    """Yields events without end, in time order within each pipeline.

    The runs of the first `days` days end just before now, so that no table is overdue, whatever the time of day.
    """
    first = datetime.now(UTC).replace(microsecond=0) - timedelta(days=days - 1, seconds=20 * TABLES)
    for day in count():
        for pipeline in range(PIPELINES):
            spoiled = random.Random(f"{day} {pipeline}").randrange(LAYER * 2)  # one pipeline in two has nulls today
            for table in range(TABLES):
                start = first + timedelta(days=day, seconds=20 * table)
                yield from _table_day(pipeline, table, day, start, day > 0 and table % LAYER == spoiled)


def hourly_pipeline(hours):
    """Yields the events of 500 tables that are written every hour up to now, of which 70 are also checked.

    About every ten hours, one source has nulls for an hour, and so do the checked tables that are built from it.
    """
    first = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=hours)
    for hour in range(hours):
        spoiled = random.Random(hour).randrange(CHECKED * 10 // LAYERS) if hour else None
        for table in range(TABLES):
            events = _table_day(
                0, table, hour, first + timedelta(hours=hour, seconds=6 * table), table % LAYER == spoiled
            )
            yield from islice(events, 4 if table % LAYER < CHECKED // LAYERS else 2)


def _table_day(pipeline, table, day, start, spoiled):
    sources, rows = inputs(pipeline, table), 1000 + (day * 7 + table) % 50
    sql = f"INSERT INTO {name(table)} {select([name(source) for _, source in sources])}" if sources else None
    results = [
        assertion(kind, column, not (bad := spoiled and (kind, column) == ("not_null", "amount")), expected="0")
        | {"actual": str(rows if kind == "row_count" else 12 * bad)}
        for kind, column in CHECKS
    ]
    read = [dataset(name(source), namespace(home)) for home, source in sources]
    written = dataset(name(table), namespace(pipeline), COLUMNS, rows)
    tasks = {
        "build": {"inputs": read, "outputs": [written], "sql": sql},
        "check": {"inputs": [checked(name(table), *results, namespace=namespace(pipeline))]},
    }
    shared = {
        "parent": parent(f"pipeline_{pipeline}", f"{day}-{pipeline}"),
        "job_facets": {"ownership": {"owners": [{"name": f"team-{pipeline % 7}"}]}},
    }
    for step, (task, sides) in enumerate(tasks.items()):
        job, run = f"pipeline_{pipeline}.{task}_{table}", f"{day}-{pipeline}-{task}-{table}"
        yield event(job, start + timedelta(seconds=10 * step), "START", run=run, **shared)
        yield event(job, start + timedelta(seconds=10 * step + 8), run=run, **sides, **shared)


def deep_events(tables=501, days=365, branches=3):
    """A tree of tables that all feed the first, whose row count falls on the last day with no sign upstream."""
    first = datetime(2025, 1, 1, tzinfo=UTC)
    for day in range(days):
        for table in reversed(range(tables)):
            first_child = branches * table + 1
            sources = [f"db.tree.table_{child}" for child in range(first_child, min(first_child + branches, tables))]
            target, last = f"db.tree.table_{table}", day == days - 1 and table == 0
            sql = f"INSERT INTO {target} {select(sources).replace('LEFT JOIN', 'JOIN')}" if sources else None
            results = [assertion("not_null", "amount", expected="0", actual="0")]
            if table == 0:
                results.append(assertion("row_count", None, not last, expected=">=500", actual="10" if last else "900"))
            written = checked(target, *results, namespace="postgres://deep:5432", columns=COLUMNS)
            read = [dataset(source, "postgres://deep:5432") for source in sources]
            when = first + timedelta(days=day, seconds=10 * (tables - table))
            yield event(f"tree.build_{table}", when, "COMPLETE", read, [written], f"tree-{day}-{table}", sql)


def hourly_events(tables=10, weeks=4):
    """A chain of tables that are appended to every hour. A weekly check on the last finds nulls in the last week."""
    first = datetime(2025, 1, 6, tzinfo=UTC)
    for hour in range(weeks * 168):
        for table in range(tables):
            target, sources = f"db.hourly.table_{table}", [f"db.hourly.table_{table - 1}"][: table or 0]
            sql = f"INSERT INTO {target} {select(sources)} WHERE a.id > {1000 * hour}" if sources else None
            written = dataset(target, columns=COLUMNS, rows=1000 + hour % 24)
            when = first + timedelta(hours=hour, minutes=table)
            yield event(f"hourly.append_{table}", when, "COMPLETE", sources, [written], f"hourly-{hour}-{table}", sql)
        if hour % 168 == 167:
            result = assertion("not_null", "amount", hour < weeks * 168 - 1)
            yield event("hourly.check", when + timedelta(minutes=20), inputs=[checked(target, result)])
