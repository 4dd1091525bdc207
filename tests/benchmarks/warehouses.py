"""What a connection takes: to measure tables, to run checks, and from a failed check to its verified origin."""

import json
import time
from datetime import UTC, datetime, timedelta
from statistics import median

import psycopg

from tests.benchmarks.ingest import QuietInstallation
from tests.benchmarks.scale import run_import, sql
from tests.support.events import NAMESPACE, assertion, checked, event
from tests.support.services import wait_for

FAULTS = 5
CHECKED_TABLES, CHECKED_ROWS = 100, 20_000
CHECKS = [
    *({"column": column, "not_null": True} for column in ("id", "customer", "state", "amount")),
    {"column": "id", "unique": True},
    {"column": "state", "one_of": ["s0", "s1", "s2"]},
    {"column": "amount", "min": 0, "max": 100},
    {"column": "customer", "references": {"namespace": NAMESPACE, "name": "customers"}, "references_column": "id"},
    {"min_rows": 1},
    {"column": "at", "max_age": "1d"},
]


def warehouse(postgres, folder):
    for tables, rows in ((100, 10_000), (1000, 2_000_000)):
        url, own, now = postgres.database(), postgres.database(), datetime.now(UTC)
        with psycopg.connect(url, autocommit=True) as shop:
            for number in range(tables):
                shop.execute(f"CREATE TABLE t{number} AS SELECT generate_series(1, 1000) AS id")
            shop.execute(f"CREATE TABLE items AS SELECT id, 2 AS n FROM generate_series(1, {rows}) id")
            shop.execute("CREATE TABLE prices AS SELECT id, NULLIF(id % 50, 0) AS n FROM items; ANALYZE items, prices")
        with QuietInstallation(folder / f"warehouse-{tables}", DATABASE_URL=own, SHOP_URL=url) as app:
            run_import(app, (event(f"load_{n}", now, outputs=[f"t{n}"]) for n in range(tables)))
            terms = {"name": "main", "namespace": NAMESPACE, "url_from": "SHOP_URL"}
            (app.folder / "shop.yml").write_text(json.dumps({"connections": [terms]}))
            app.run("apply", app.folder / "shop.yml")
            app.serve()
            measured = "SELECT count(*) FROM lineage_observation WHERE profile IS NOT NULL"
            wait_for(lambda: sql(own, measured)[0][0] >= tables, "the measurements", 600)  # noqa: B023
            [(queries, took, own_time)] = sql(
                own, "SELECT count(*), max(at) - min(at), sum(seconds) FROM warehouses_query"
            )
            print(f"{tables:,} tables: {queries:,} queries in {took.total_seconds():.1f} s", end=", ")
            print(f"{own_time:.1f} s of it in the warehouse", end="; ")
            seconds = median(_verified_after(app, number) for number in range(FAULTS))
            print(f"from a failed check to its verified origin among {rows:,} rows: {seconds:.1f} s")


def checks(postgres, folder):
    url, own, names = postgres.database(), postgres.database(), [f"t{number}" for number in range(CHECKED_TABLES)]
    rows = "id, id % 500 AS customer, 's' || id % 3 AS state, id % 100 AS amount, now() AS at"
    with psycopg.connect(url, autocommit=True) as shop:
        for name in names:
            shop.execute(f"CREATE TABLE {name} AS SELECT {rows} FROM generate_series(1, {CHECKED_ROWS}) id")
        shop.execute("CREATE TABLE customers AS SELECT generate_series(0, 499) AS id; ANALYZE")
    stated = [
        {"name": f"c{number}", "dataset": {"namespace": NAMESPACE, "name": name}} | terms
        for name in names
        for number, terms in enumerate(CHECKS)
    ]

    def wait_for_results(times):
        passed = f"SELECT count(*) FROM quality_check WHERE recent = '{'p' * times}'"
        wait_for(lambda: sql(own, passed)[0][0] == len(stated), "the results", 600)
        return sql(own, "SELECT count(*), sum(seconds) FROM warehouses_query WHERE purpose = 'check'")[0]

    with QuietInstallation(folder / "checks", DATABASE_URL=own, SHOP_URL=url) as app:
        terms = {"name": "main", "namespace": NAMESPACE, "url_from": "SHOP_URL", "measure": False}
        (app.folder / "shop.yml").write_text(json.dumps({"connections": [terms], "checks": stated}))
        began = time.perf_counter()
        app.run("apply", app.folder / "shop.yml")
        print(f"{len(stated):,} checks on {len(names)} tables are applied in {time.perf_counter() - began:.1f} s")
        app.serve()
        before, began = wait_for_results(1), time.perf_counter()
        app.send(event("load", datetime.now(UTC), outputs=names))
        queries, seconds = (after - earlier for after, earlier in zip(wait_for_results(2), before, strict=True))
        print(f"From one write of every table to every status: {time.perf_counter() - began:.1f} s", end=", ")
        print(f"{seconds:.1f} s of it in the warehouse; {queries} queries, or {queries / len(names):.2f} a table")


def _verified_after(app, number):
    mart, now = f"mart_{number}", datetime.now(UTC)
    select = f"CREATE TABLE {mart} AS SELECT i.n * p.n AS total FROM items i JOIN prices p ON p.id = i.id"
    app.send(event(mart, now - timedelta(seconds=1), inputs=["items", "prices"], outputs=[mart], sql=select))
    began = time.perf_counter()
    app.send(event("check", now, inputs=[checked(mart, assertion("not_null", "total", False))]))
    (check,) = [one for one in app.get("checks", status="failed")["items"] if one["dataset"]["name"] == mart]
    wait_for(lambda: app.get(f"checks/{check['id']}/trace")["candidates"][0]["verified"], "the verification")
    return time.perf_counter() - began
