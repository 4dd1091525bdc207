"""A small warehouse whose SQL and checks really run for eight days, with one fault on the last."""

import random
import sqlite3
from typing import NamedTuple

from tests.support.events import assertion, at, checked, dataset, event

DAYS = 8
MODELS = {
    "s.orders": "SELECT o.id AS order_id, o.customer_id, o.product_id, o.qty, o.amount, "
    "lower(o.status) AS status, o.day FROM r.orders o WHERE o.status <> 'test'",
    "s.customers": "SELECT id AS customer_id, upper(country) AS country, credit FROM r.customers",
    "s.products": "SELECT id AS product_id, price, coalesce(kind, 'other') AS kind FROM r.products",
    "s.payments": "SELECT DISTINCT id AS payment_id, order_id, cents / 100.0 AS paid FROM r.payments",
    "c.orders": "SELECT o.order_id, o.amount, o.status, o.day, c.country, p.kind, o.qty * p.price AS list_value "
    "FROM s.orders o LEFT JOIN s.customers c ON c.customer_id = o.customer_id "
    "JOIN s.products p ON p.product_id = o.product_id",
    "c.billing": "WITH due AS (SELECT * FROM c.orders) SELECT d.order_id, d.amount, d.day, p.paid "
    "FROM due d LEFT JOIN s.payments p ON p.order_id = d.order_id",
    "m.detail": "SELECT order_id, amount, status, day, country, kind, list_value FROM c.orders",
    "m.billing": "SELECT order_id, amount, paid, day FROM c.billing",
    "m.by_kind": "SELECT kind, sum(amount) AS revenue, count(*) AS orders FROM c.orders GROUP BY kind",
}
INPUTS = {
    name: [other for other in (*MODELS, "r.orders", "r.customers", "r.products", "r.payments") if f" {other}" in sql]
    for name, sql in MODELS.items()
}
MEASURES = {
    "not_null": "count(*) - count({})",
    "unique": "count({0}) - count(DISTINCT {0})",
    "min": "min({})",
    "max": "max({})",
    "accepted_values": "sum({} NOT IN ('new', 'paid', 'test'))",
    "row_count": "count(*)",
    "freshness": "max({})",
}
# Each is a type, a column and a bound. Every mart check runs; each of the others is there by chance.
CHECKS = {
    "r.orders": [("unique", "id", 0), ("max", "amount", 600), ("not_null", "customer_id", 0), ("row_count", None, 150)],
    "r.customers": [("unique", "id", 0), ("row_count", None, 30)],
    "r.products": [("min", "price", 0), ("row_count", None, 12)],
    "s.orders": [("unique", "order_id", 0), ("min", "amount", 1), ("freshness", "day", 0), ("row_count", None, 150)],
    "s.customers": [("unique", "customer_id", 0), ("not_null", "country", 0)],
    "s.payments": [("unique", "payment_id", 0), ("max", "paid", 600)],
    "c.orders": [
        ("unique", "order_id", 0),
        ("not_null", "country", 0),
        ("not_null", "kind", 0),
        ("row_count", None, 150),
    ],
    "m.detail": [
        *(("unique", "order_id", 0), ("not_null", "country", 0), ("not_null", "kind", 0), ("min", "amount", 1)),
        *(("max", "amount", 600), ("min", "list_value", 0), ("accepted_values", "status", 0), ("freshness", "day", 0)),
        ("row_count", None, 150),
    ],
    "m.billing": [("unique", "order_id", 0), ("max", "paid", 600), ("row_count", None, 150)],
    "m.by_kind": [("min", "revenue", 4000), ("max", "revenue", 22000)],
}


class Fault(NamedTuple):
    table: str
    cause: str
    statement: str = ""  # run on the source once it is loaded
    edit: tuple[str, str] | None = None  # of the table's SQL
    run: str = ""  # "fails", "absent" or "late"


FAULTS = {
    "source changes units": Fault("r.orders", "bad_data", "UPDATE r.orders SET amount = amount * 100"),
    "new status value": Fault("r.orders", "bad_data", "UPDATE r.orders SET status = 'held' WHERE id % 9 = 0"),
    "null join keys": Fault("r.orders", "bad_data", "UPDATE r.orders SET customer_id = NULL WHERE id % 7 = 0"),
    "empty load": Fault("r.orders", "bad_data", "DELETE FROM r.orders"),
    "loaded twice": Fault("r.orders", "bad_data", "INSERT INTO r.orders SELECT * FROM r.orders"),
    "old file loaded": Fault("r.orders", "bad_data", "UPDATE r.orders SET day = '2026-08-01'"),
    "dimension repeats keys": Fault(
        "r.customers", "bad_data", "INSERT INTO r.customers SELECT * FROM r.customers WHERE id < 20"
    ),
    "outer-joined dimension loses rows": Fault("r.customers", "bad_data", "DELETE FROM r.customers WHERE id > 15"),
    "inner-joined dimension loses rows": Fault("r.products", "bad_data", "DELETE FROM r.products WHERE id > 6"),
    "negative prices": Fault("r.products", "bad_data", "UPDATE r.products SET price = -price WHERE id < 5"),
    "column changes type": Fault("r.orders", "schema_change", "UPDATE r.orders SET amount = 0 WHERE id % 2 = 0"),
    "column renamed": Fault("r.customers", "schema_change", "UPDATE r.customers SET country = NULL"),
    "conversion dropped": Fault("s.payments", "code_change", edit=("cents / 100.0", "cents")),
    "distinct dropped": Fault("s.payments", "code_change", edit=("DISTINCT ", "")),
    "default dropped": Fault("s.products", "code_change", edit=("coalesce(kind, 'other')", "kind")),
    "filter dropped": Fault("s.orders", "code_change", edit=(" WHERE o.status <> 'test'", "")),
    "limit left in": Fault("s.orders", "code_change", edit=("'test'", "'test' LIMIT 50")),
    "wrong column": Fault("c.orders", "code_change", edit=("o.amount,", "c.credit AS amount,")),
    "wrong join key": Fault("c.orders", "code_change", edit=("= o.customer_id", "= o.order_id")),
    "outer join made inner": Fault("c.billing", "code_change", edit=("LEFT JOIN", "JOIN")),
    "loader fails": Fault("r.orders", "job_failure", run="fails"),
    "loader never runs": Fault("r.orders", "stale", run="absent"),
    "loader runs after its readers": Fault("r.orders", "stale", run="late"),
    "model fails": Fault("c.orders", "job_failure", run="fails"),
}
# Made on the last day too, and harmless.
HARMLESS = [
    ("s.customers", ("SELECT id", "SELECT /* keys */ id")),
    ("s.orders", ("o.qty,", "o.qty, o.qty * 2 AS double_qty,")),
    ("m.detail", ("FROM c.orders", "FROM c.orders AS x")),
    ("s.customers", ("credit FROM", "credit + 0 AS credit FROM")),
]
REPORTS = ["sql", "sql rows", "sql rows nulls"]


class Warehouse:
    def __init__(self, fault_name, seed):
        self.name, self.fault = fault_name, FAULTS[fault_name]
        self.random = random.Random(f"{fault_name} {seed}")
        self.namespace = f"postgres://warehouse-{list(FAULTS).index(fault_name)}-{seed}:5432"
        self.reports, self.sweep = REPORTS[seed % len(REPORTS)], self.random.random() < 0.5
        self.checks = {
            table: [check for check in checks if table.startswith("m.") or self.random.random() < 0.3]
            for table, checks in CHECKS.items()
        }
        self.db = sqlite3.connect(":memory:")
        for schema in "rscm":
            self.db.execute(f"ATTACH ':memory:' AS {schema}")
        self.events = []
        for self.day in range(DAYS):
            self._run_day(self.fault if self.day == DAYS - 1 else Fault("", ""))
        self.db.close()

    def _run_day(self, fault):
        self.minute = self.random.uniform(0, 10)
        models = dict(MODELS)
        for table, edit in [*self.random.sample(HARMLESS, 2), (fault.table, fault.edit)] if fault.table else []:
            if edit:
                models[table] = models[table].replace(*edit)
        tables = ["r.orders", "r.customers", "r.products", "r.payments", *MODELS]
        for table in tables:
            if table != fault.table or not fault.run:
                self._build(table, models.get(table), fault)
            elif fault.run == "fails":
                self._emit(table, "FAIL", [], [self._dataset(table)], errorMessage={"message": "connection reset"})
            if not self.sweep:
                self._check(table)
        if fault.run == "late":
            self._build(fault.table, None, fault)
        for table in self.random.sample(tables, len(tables)) if self.sweep else ():
            self._check(table)

    def _build(self, table, sql, fault):
        self.db.execute(f"DROP TABLE IF EXISTS {table}")
        if sql:
            self.db.execute(f"CREATE TABLE {table} AS {sql}")
        else:
            self._load(table)
        if table == fault.table and fault.statement:
            self.db.execute(fault.statement)
        rows = self._one(f"SELECT count(*) FROM {table}") if "rows" in self.reports else None
        inputs = [self._dataset(name) for name in INPUTS.get(table, ())]
        self._emit(
            table, "COMPLETE", inputs, [self._dataset(table, rows=rows)], sql=sql and f"CREATE TABLE {table} AS {sql}"
        )

    def _load(self, table):
        pick, today = self.random, at(day=self.day).date().isoformat()
        rows = {
            "r.orders": lambda: [
                {"id": n, "customer_id": pick.randrange(40), "product_id": n % 16, "qty": pick.randint(1, 4)}
                | {
                    "amount": pick.randint(20, 300) if n % 20 else -5,
                    "status": pick.choice(["new", "paid"]) if n % 20 else "test",
                }
                | {"day": today}
                for n in range(pick.randint(220, 280))
            ],
            "r.customers": lambda: [
                {"id": n, "country": pick.choice("abc"), "credit": 5000 + n} for n in range(40 + self.day)
            ],
            "r.products": lambda: [{"id": n, "price": 5 + n, "kind": ["x", "y", "z", None][n % 4]} for n in range(16)],
            "r.payments": lambda: [{"id": n, "order_id": n * 2, "cents": 2000 + n} for n in (*range(100), *range(10))],
        }[table]()
        self.db.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
        self.db.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in rows[0])})", rows)

    def _check(self, table):
        results = []
        for kind, column, bound in self.checks.get(table, ()):
            value = self._one(f"SELECT {MEASURES[kind].format(column)} FROM {table}")
            expected = at(day=self.day).date().isoformat() if kind == "freshness" else bound
            sign = {"min": ">=", "row_count": ">=", "max": "<="}.get(kind, "")
            success = value is None or {">=": value >= expected, "<=": value <= expected, "": value == expected}[sign]
            results.append(assertion(kind, column, success, expected=f"{sign}{expected}", actual=str(value)))
        if results:
            subject = checked(table, *results, namespace=self.namespace)
            if "nulls" in self.reports:
                nulls = {
                    name: {"nullCount": self._one(f"SELECT count(*) - count({name}) FROM {table}")}
                    for name in self._columns(table)
                }
                subject["inputFacets"]["dataQualityMetrics"] = {"columnMetrics": nulls}
            self._emit(f"check {table}", "COMPLETE", [subject], [])

    def _dataset(self, table, rows=None):
        columns = dict.fromkeys(self._columns(table), "numeric")
        if self.day == DAYS - 1 and table == self.fault.table and self.fault.cause == "schema_change":
            changed = columns | {"amount": "text"} if "amount" in columns else columns | {"country_code": "numeric"}
            columns = {name: kind for name, kind in changed.items() if name != "country"}
        return dataset(table, self.namespace, columns, rows)

    def _emit(self, job, state, inputs, outputs, **facets):
        run = f"{self.namespace} {self.day} {job}"
        for kind in ("START", state):
            self.minute += self.random.uniform(0.2, 1)
            sent = event(
                job, at(self.minute, self.day), kind, inputs * (kind == state), outputs * (kind == state), run, **facets
            )
            sent["job"]["namespace"] = self.namespace
            self.events.append(sent)

    def _columns(self, table):
        return [column[0] for column in self.db.execute(f"SELECT * FROM {table} LIMIT 0").description]

    def _one(self, query):
        return self.db.execute(query).fetchone()[0]
