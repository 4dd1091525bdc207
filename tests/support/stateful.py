"""A small warehouse that keeps state for three weeks. Its SQL and checks really run, with one fault in the last week.

The seed chooses how the source is loaded, how the fact table is written, how often checks run and what events report.
"""

import random
import sqlite3
from datetime import timedelta
from typing import NamedTuple

from tests.support.events import assertion, at, checked, dataset, event

DAYS = 22
ORDERS, STORES, STAGED, FACTS, MART = "raw.orders", "raw.stores", "stg.orders", "core.orders", "marts.orders"
STAGING_SQL = "SELECT id AS order_id, store_id, amount, day FROM raw.orders"
FACT_SQL = (
    "SELECT o.order_id, o.amount, o.day, s.region, s.rate FROM stg.orders o "
    "LEFT JOIN raw.stores s ON s.id = o.store_id WHERE {new_rows}"
)
MART_SQL = "SELECT order_id, amount, day, region, rate FROM core.orders"
CHECKS = {  # Each has its type, its column, its SQL, what it expects and its upper bound.
    "order_id.unique": ("unique", "order_id", "count(*) - count(DISTINCT order_id)", "0", 0),
    "amount.not_null": ("not_null", "amount", "count(*) - count(amount)", "0", 0),
    "region.not_null": ("not_null", "region", "count(*) - count(region)", "0", 0),
    "amount.max": ("accepted_range", "amount", "max(amount)", "<=500", 500),
    "rate.max": ("accepted_range", "rate", "max(rate)", "<=5", 5),
    "day.no_gaps": ("no_gaps", "day", "julianday(max(day)) - julianday(min(day)) + 1 - count(DISTINCT day)", "0", 0),
}


class Fault(NamedTuple):
    table: str
    cause: str
    writes: tuple[str, ...] = ("append", "replace_day", "watermark")  # The fault shows with these ways of writing.


BY_DAY = ("append", "replace_day")
FAULTS = {
    "null batch": Fault(ORDERS, "bad_data"),
    "batch loaded twice": Fault(ORDERS, "bad_data"),
    "load failed": Fault(ORDERS, "job_failure"),
    "load came late": Fault(ORDERS, "stale", BY_DAY),
    "model ran before its input": Fault(ORDERS, "stale", BY_DAY),
    "model skipped a day": Fault(FACTS, "stale", BY_DAY),
    "model failed": Fault(FACTS, "job_failure", BY_DAY),
    "model ran twice": Fault(FACTS, "bad_data", ("append",)),
    "old day appended again": Fault(FACTS, "bad_data", ("append",)),
    "lookup repeated a key for a day": Fault(STORES, "bad_data"),
    "lookup lost rows for a day": Fault(STORES, "bad_data"),
    "lookup had wrong values for a day": Fault(STORES, "bad_data"),
    "lookup stopped for three days": Fault(STORES, "stale"),
    "factor deployed and reverted": Fault(STAGED, "code_change"),
    "nullif deployed and reverted": Fault(STAGED, "code_change"),
    "filter deployed and reverted": Fault(FACTS, "code_change", BY_DAY),
    "join deployed and reverted": Fault(FACTS, "code_change"),
    "update by hand": Fault(FACTS, "bad_data"),
}
EDITS = {
    "factor deployed and reverted": (" amount,", " amount * 100 AS amount,"),
    "nullif deployed and reverted": (" amount,", " nullif(amount, 7) AS amount,"),
    "filter deployed and reverted": ("WHERE", "WHERE o.amount < 0 AND"),
    "join deployed and reverted": ("s.id = o.store_id", "s.id / 2 = o.store_id / 2"),
}


class StatefulWarehouse:
    def __init__(self, name, seed):
        self.name, self.fault = name, FAULTS[name]
        self.random = choose = random.Random(f"{name} {seed}")
        self.namespace = f"postgres://stateful-{list(FAULTS).index(name)}-{seed}:5432"
        self.write = choose.choice(self.fault.writes)
        self.check_every = choose.choice([1, 7])
        self.staging_is_view, self.row_counts, self.source_checked = (choose.random() < 0.5 for _ in range(3))
        self.source_keeps_history = choose.random() < 0.5
        self.periods = choose.random() < 0.5 or name in ("model ran before its input", "old day appended again")
        self.fault_day, self.rounded_from = choose.randint(15, 18), choose.randint(13, 20)
        self.events, self.fault_runs, self.next_id, self.stores = [], [], 0, 40
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        for schema in ("raw", "stg", "core", "marts"):
            self.db.execute(f"ATTACH ':memory:' AS {schema}")
        self.db.execute("CREATE TABLE raw.orders (id, store_id, amount, day)")
        self.db.execute("CREATE TABLE raw.stores (id, region, rate)")
        self.db.execute("CREATE TABLE core.orders (order_id, amount, day, region, rate)")
        for self.day in range(DAYS):
            self._run_day()
        self.db.close()

    def _has(self, *names):
        return self.name in names and self.day == self.fault_day

    def _run_day(self):
        self.stores += 1
        if not (self.name == "lookup stopped for three days" and 0 <= self.day - self.fault_day < 3):
            self._load_stores()
        if self._has("model ran before its input"):
            self._build(20)
        if self._has("load failed"):
            self._report("load_orders", 60, [], ORDERS, state="FAIL", is_fault=True)
        elif not self._has("load came late"):
            self._load_orders(60)
        if not self._has("model ran before its input"):
            self._build(300)
        if self.day % self.check_every == 0:
            self._check(MART, CHECKS)
            if self.source_checked:
                self._check(STAGED, ["order_id.unique", "amount.not_null", "amount.max"])
        if self._has("load came late"):
            self._load_orders(900)

    def _load_stores(self):
        rows = [(key, f"region {key % 4}", 1 + key % 3) for key in range(self.stores)]
        if self._has("lookup repeated a key for a day"):
            rows += rows[:20]
        if self._has("lookup lost rows for a day"):
            rows = rows[20:]
        if self._has("lookup had wrong values for a day"):
            rows = [(key, region, rate * 100) for key, region, rate in rows]
        self.db.execute("DELETE FROM raw.stores")
        self.db.executemany("INSERT INTO raw.stores VALUES (?, ?, ?)", rows)
        self._report("load_stores", 5, [], STORES, len(rows), replaces=True, is_fault=self.name.startswith("lookup"))

    def _load_orders(self, minute):
        count = self.random.randint(90, 130) - 30 * (at(day=self.day).weekday() >= 5)
        rows = [
            (self.next_id + n, self.stores - 1 - n % self.stores, 7 + (n * 13) % 90, self._date()) for n in range(count)
        ]
        self.next_id += count
        if self._has("null batch"):
            rows = [(key, store, None if key % 5 else amount, day) for key, store, amount, day in rows]
        if replaces := not self.source_keeps_history:
            self.db.execute("DELETE FROM raw.orders")
        for again in range(1 + self._has("batch loaded twice")):
            self.db.executemany("INSERT INTO raw.orders VALUES (?, ?, ?, ?)", rows)
            is_fault = self.name in ("null batch", "batch loaded twice")
            self._report(
                "load_orders", minute + 3 * again, [], ORDERS, count, replaces=replaces and not again, is_fault=is_fault
            )

    def _build(self, minute):
        self._rebuild("stage_orders", minute, STAGED, self._edited(STAGING_SQL, STAGED), [ORDERS], self.staging_is_view)
        if self.random.random() < 0.1:  # This try fails harmlessly, and the retry succeeds.
            self._report("build_orders", minute + 3, [STAGED, STORES], FACTS, state="FAIL")
        if self._has("model failed"):
            self._report("build_orders", minute + 6, [STAGED, STORES], FACTS, state="FAIL", is_fault=True)
        elif not self._has("model skipped a day"):
            self._extend(minute + 6, self.day)
        if self._has("model ran twice"):
            self._extend(minute + 9, self.day)
        if self._has("old day appended again"):
            self._extend(minute + 200, self.day - 1, from_history=True)
        if self._has("update by hand"):
            sql = "UPDATE core.orders SET amount = NULL WHERE order_id % 50 = 0"
            self._report("console", minute + 12, [], FACTS, self.db.execute(sql).rowcount, sql, is_fault=True)
        # The rounding is a harmless edit, and comes close to the fault.
        sql = (
            MART_SQL.replace(" amount,", " round(amount, 1) AS amount,") if self.day >= self.rounded_from else MART_SQL
        )
        self._rebuild("build_mart", minute + 220, MART, sql, [FACTS])

    def _extend(self, minute, day, from_history=False):
        date = self._date(day)
        watermark = self.db.execute("SELECT coalesce(max(order_id), -1) FROM core.orders").fetchone()[0]
        query = FACT_SQL.format(
            new_rows=f"o.order_id > {watermark}" if self.write == "watermark" else f"o.day = '{date}'"
        )
        script = [f"DELETE FROM core.orders WHERE day = '{date}'"] * (self.write == "replace_day")
        script.append(f"INSERT INTO core.orders (order_id, amount, day, region, rate) {self._edited(query, FACTS)}")
        if from_history and not self.source_keeps_history:  # The source has that day again, for this run alone.
            self.db.execute("INSERT INTO core.orders SELECT * FROM core.orders WHERE day = ?", [date])
        rows = [self.db.execute(statement).rowcount for statement in script][-1]
        is_fault = self.fault.table == FACTS and self.name != "update by hand"
        self._report(
            "build_orders", minute, [STAGED, STORES], FACTS, rows, ";\n".join(script), period=day, is_fault=is_fault
        )

    def _rebuild(self, job, minute, table, query, inputs, view=False):
        # SQLite allows no view over another schema. A table that is built just before each read holds the same rows.
        self.db.executescript(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS {query}")
        rows = None if view else self.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
        sql = f"CREATE OR REPLACE {'VIEW' if view else 'TABLE'} {table} AS {query}"
        self._report(job, minute, inputs, table, rows, sql, is_fault=self.fault.table == table)

    def _edited(self, sql, table):
        return sql.replace(*EDITS[self.name]) if self.fault.table == table and self._has(*EDITS) else sql

    def _check(self, table, names):
        results = []
        for name in names:
            kind, column, sql, expected, most = CHECKS[name]
            value = self.db.execute(f"SELECT {sql} FROM {table}").fetchone()[0]
            results.append(assertion(kind, column, value <= most, name=name, expected=expected, actual=str(value)))
        self._add(
            event(f"check {table}", at(600, self.day), inputs=[checked(table, *results, namespace=self.namespace)])
        )

    def _report(
        self,
        job,
        minute,
        inputs,
        table,
        rows=None,
        sql=None,
        *,
        state="COMPLETE",
        replaces=False,
        period=None,
        is_fault=False,
    ):
        facets = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}} if replaces else {}
        output = dataset(table, self.namespace, rows=rows if self.row_counts else None, **facets)
        start = at(day=self.day if period is None else period)
        run_facets = {"nominalTime": {"nominalStartTime": start.isoformat()}} if self.periods else {}
        when = at(minute, self.day) + timedelta(seconds=self.random.randint(0, 60))
        found = event(
            job, when, state, [dataset(name, self.namespace) for name in inputs], [output], sql=sql, **run_facets
        )
        self._add(found)
        if is_fault and self.day == self.fault_day:
            self.fault_runs.append(found["run"]["runId"])

    def _add(self, found):
        found["job"]["namespace"] = self.namespace
        found["run"]["runId"] = f"{self.namespace} {len(self.events)}"
        self.events.append(found)

    def _date(self, day=None):
        return at(day=self.day if day is None else day).date().isoformat()
