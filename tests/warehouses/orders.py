"""Weeks of generated orders, with faults on single days, in any engine."""

import io
import random
from contextlib import closing
from datetime import datetime, timedelta

from django.core.management import call_command

from observe.monitors.models import Anomaly
from observe.monitors.profiles import latest_day
from observe.warehouses.models import Query
from tests.support.derived import table
from tests.support.events import START, at

COLUMNS = (
    "id INT, made_at TIMESTAMP, store VARCHAR(20), method VARCHAR(20), code VARCHAR(20), cents INT,"
    " weight DOUBLE PRECISION, is_gift BOOLEAN, paid_at TIMESTAMP, due_on DATE"
)
STORES = ["Leeds", "Leeds", "York", "Bath", "Hull"]
HISTORY = {"name": "orders", "time_column": "made_at", "history": "90d"}


def orders_of(day, count=100, fault=None):
    """A fault takes a row, and returns the fields to change, or a list of the rows that stand in its place."""
    chance, rows = random.Random(day), []
    for number in range(count):
        made = at(480 + 720 * number // count, day).replace(tzinfo=None)
        row = {
            "id": 1000 * day + number,
            "made_at": made,
            "store": STORES[number % 5],
            "method": chance.choice(["card", "card", "cash"]),
            "code": f"AB-{chance.randrange(10_000, 99_999)}",
            "cents": chance.randrange(500, 3000),
            "weight": round(chance.uniform(1, 3), 3),
            "is_gift": chance.random() < 0.3,
            "paid_at": made + timedelta(minutes=chance.randrange(30)),
            "due_on": made.date() + timedelta(days=30),
        }
        changed = fault(row) if fault else None
        rows += changed if isinstance(changed, list) else [row | (changed or {})]
    return rows


def insert(shop, table, rows):
    def literal(value):
        if hasattr(value, "year") and shop.engine != "sqlite":
            return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value}'"
        return "NULL" if value is None else repr(value) if isinstance(value, int | float) else f"'{value}'"

    for start in range(0, len(rows), 500):
        values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows[start : start + 500])
        run(shop, f"INSERT INTO {table} VALUES {values}")


def run(shop, sql):
    """Runs SQL that is already in the engine's own dialect."""
    with closing(shop._open()) as connection:
        cursor = connection.cursor()
        cursor.execute(sql)
        return list(cursor.fetchall()) if sql.startswith("SELECT") or shop.engine == "trino" else None


def make_orders(shop, days, faults=None, count=100):
    """Loads this many days, and moves the clock to the morning after the last."""
    shop.run(f"CREATE TABLE orders ({COLUMNS})" if shop.engine != "sqlite" else "SELECT 1")
    if shop.engine == "sqlite":  # A translation would turn the types of times into text.
        run(shop, f"CREATE TABLE orders ({COLUMNS})")
    insert(shop, "orders", [row for day in range(days) for row in orders_of(day, count, (faults or {}).get(day))])
    shop.world.jump(at(120, days))


def measure():
    out = io.StringIO()
    call_command("connection", "measure", "main", stdout=out)
    return out.getvalue()


def found():
    """Gives each anomaly of a column by the number of its day."""
    return {(one.at - START).days: one for one in Anomaly.objects.exclude(figure="")}


def in_york(**fields):
    return lambda row: fields if row["store"] == "York" else None


def later(column, **time):
    return lambda row: {column: row[column] + timedelta(**time)}


# Each fault has its column, its figure and its segment, and something that its query must give first.
FAULTS = [
    (in_york(cents=None), "cents", "nulls", "York", "York"),
    (in_york(code=""), "code", "blanks", "York", "York"),
    (lambda row: {"code": "N/A"} if row["id"] % 4 == 0 else None, "code", "placeholders", None, "N/A"),
    (in_york(cents=9999), "cents", "placeholders", "York", "York"),
    (lambda row: {"cents": row["cents"] * 100} if row["store"] == "Bath" else None, "cents", "size", "Bath", "Bath"),
    (lambda row: {"weight": -row["weight"]}, "weight", "negatives", None, None),
    (lambda row: {"code": row["code"][:4]} if row["store"] == "Hull" else None, "code", "length", "Hull", "Hull"),
    (lambda row: {"code": row["code"].lower()}, "code", "lower", None, None),
    (lambda row: {"method": "Cash"} if row["method"] == "cash" else None, "method", "new", None, None),
    (lambda row: [] if row["store"] == "Hull" else None, "store", "mix", "Hull", "Hull"),
    (lambda row: [row, row] if row["id"] % 10 == 3 else None, "id", "repeats", None, None),
    (lambda row: later("made_at", hours=-5)(row) | later("paid_at", hours=-5)(row), "made_at", "hour", None, None),
    (later("paid_at", days=365), "paid_at", "future", None, None),
]
FIRST_FAULT = 12


def check_history(shop):
    """Puts each fault on a day of its own, and expects just those days to be found, each with a query that runs."""
    days = {FIRST_FAULT + 2 * place: fault for place, fault in enumerate(FAULTS)}
    last = max(days) + 2
    make_orders(shop, last + 2, {day: fault[0] for day, fault in days.items()})
    shop.run("CREATE TABLE order_items (order_id INT, n INT)")
    parents = [row["id"] for day in range(last + 2) for row in orders_of(day) if day != last or row["id"] % 2]
    insert(shop, "order_items", [{"order_id": id, "n": 1} for id in parents])
    shop.connect(timeout="5m", show_values=True, tables=[HISTORY, "order_items"])
    measure()

    assert not (failed := list(Query.objects.exclude(error="").values_list("error", "sql"))), failed
    anomalies, expected = found(), {day: fault[1:4] for day, fault in days.items()} | {last: ("id", "childless", None)}
    said = {day: (one.column, one.figure, one.segment_value) for day, one in anomalies.items()}
    assert said == expected, said.items() ^ expected.items()
    for day, anomaly in anomalies.items():
        rows, first = run(shop, anomaly.sql), days[day][4] if day in days else None
        assert rows, anomaly.sql
        assert first in (None, rows[0][0]), anomaly.sql
    return anomalies


def check_wide_sample(shop, monkeypatch):
    """Reads a third of the rows of 50 columns, by a time with a zone. Each row is an hour before midnight in UTC."""
    monkeypatch.setattr("observe.warehouses.days.profiling.SUMMED_CELLS", 50 * 300)
    kind = {"sqlite": "TIMESTAMP", "mysql": "TIMESTAMP", "mariadb": "TIMESTAMP"}.get(shop.engine, "TIMESTAMPTZ")
    when = "'2026-09-01 23:00:00'" if kind == "TIMESTAMP" else "CAST('2026-09-02 01:00:00+02:00' AS TIMESTAMPTZ)"
    names = [f"c{place}" for place in range(49)]
    types = [f"{name} {'INT' if place % 2 else 'VARCHAR(9)'}" for place, name in enumerate(names)]
    values = ["n" if place % 2 else "'same'" for place in range(len(names))]
    shop.fill("numbers", "n INT", [(n,) for n in range(1, 901)])
    (run if shop.engine == "sqlite" else type(shop).run)(shop, f"CREATE TABLE wide (seen {kind}, {', '.join(types)})")
    shop.run(f"INSERT INTO wide SELECT {when}, {', '.join(values)} FROM numbers")
    shop.world.jump(at(120, 1))
    shop.connect(timeout="5m", tables=[{"name": "wide", "time_column": "seen", "history": "3d"}])
    said = measure()
    day = latest_day(table("wide").id)
    assert day, said
    assert (day.date, day.rows, len(day.layout.columns)) == (START.date(), 900, 50)
    assert 200 < day.whole.rows < 400, day.whole.rows
    assert day.whole.sums["c0"]["lower"] == day.whole.rows
