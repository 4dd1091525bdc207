"""A three-table pipeline, a day at a time: a loader fills `source`, and SQL builds `middle` and then `mart`."""

from tests.support.events import assertion, at, checked, dataset, event

SOURCE, MIDDLE, MART = "db.a.source", "db.b.middle", "db.c.mart"
COLUMNS = {"id": "int", "amount": "numeric", "note": "text"}
MIDDLE_SQL = "INSERT INTO b.middle (id, total, note) SELECT id, amount * 2, note FROM a.source WHERE day = '{day}'"
MART_SQL = "INSERT INTO c.mart (id, total, note) SELECT id, total, note FROM b.middle"
# These two rebuild their tables, where the two above append.
REBUILT_MIDDLE_SQL = "CREATE TABLE b.middle AS SELECT id, amount * 2 AS total, note FROM a.source"
REBUILT_MART_SQL = "CREATE TABLE c.mart AS SELECT id, total, note FROM b.middle"


def not_null(column="total", success=True, **fields):
    return assertion("not_null", column, success, **{"expected": "0", "actual": "0" if success else "7"} | fields)


def load(day, minute=0, rows=None, columns=COLUMNS, state="COMPLETE", **facets):
    return event("load", at(minute, day), state, outputs=[dataset(SOURCE, columns=columns, rows=rows)], **facets)


def build_middle(day, minute=10, sql=MIDDLE_SQL, state="COMPLETE", **facets):
    sql = sql.format(day=at(day=day).date())
    return event("build_middle", at(minute, day), state, [SOURCE], [MIDDLE], sql=sql, **facets)


def build_mart(day, minute=20, sql=MART_SQL):
    return event("build_mart", at(minute, day), inputs=[MIDDLE], outputs=[MART], sql=sql)


def check(table, day, *assertions, minute=30, **facets):
    return event(f"check {table}", at(minute, day), inputs=[checked(table, *assertions)], **facets)


def builds(day):
    return [load(day), build_middle(day), build_mart(day)]


def days(*successes, first=0):
    """Whole days, each ending in a not-null check of the mart with this verdict."""
    return [
        one
        for day, success in enumerate(successes, first)
        for one in (*builds(day), check(MART, day, not_null(success=success)))
    ]
