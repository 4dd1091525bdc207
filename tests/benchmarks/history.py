"""What it costs a warehouse to learn a table's history, beside one grouped scan that a person would write.

`HISTORY_ROWS` sets another size. The costs are the processor time of PostgreSQL's own processes, so a busy machine
changes them little.
"""

import json
import os
import time
from pathlib import Path

import psycopg

from tests.benchmarks.ingest import QuietInstallation
from tests.benchmarks.scale import sql
from tests.support.events import NAMESPACE

ROWS, DAYS, MOST = int(os.environ.get("HISTORY_ROWS", 5_000_000)), 90, 3
NUMBERS = {
    "id": "n",
    "customer_id": "(random() * 200000)::int",
    "product_id": "(random() * 5000)::int",
    "quantity": "1 + (random() ^ 3 * 12)::int",
    "price": "round((random() * 90 + 2)::numeric, 2)",
    "discount": "CASE WHEN random() < 0.3 THEN round((random() * 9)::numeric, 2) END",
    "tax": "round((random() * 15)::numeric, 2)",
    "weight": "random() * 20",
    "distance": "(random() * 900)::int",
    "score": "random() - 0.5",
}
TEXTS = {
    "store": "'store ' || (random() * 39)::int",
    "channel": "(ARRAY['web', 'app', 'shop'])[1 + (random() * 2)::int]",
    "status": "(ARRAY['paid', 'sent', 'returned', 'open'])[1 + (random() ^ 2 * 3)::int]",
    "country": "'C' || (random() ^ 3 * 24)::int",
    "sku": "'SKU-' || (random() * 5000)::int",
    "email": "'user' || (random() * 200000)::int || '@example.org'",
    "note": "CASE WHEN random() < 0.2 THEN md5(n::text) END",
}
OTHERS = {"paid_at": "made_at + random() * INTERVAL '1 hour'", "is_gift": "random() < 0.1"}
BY_HAND = ", ".join(
    [
        *(f"count({name}), min({name}), max({name}), avg({name})" for name in NUMBERS),
        *(f"count({name}), avg(length({name}))" for name in TEXTS),
        *(f"count({name})" for name in OTHERS),
    ]
)


def history(postgres, folder):
    url, own = postgres.database(), postgres.database()
    with psycopg.connect(url, autocommit=True) as shop:
        _add_days(shop, "CREATE TABLE sales AS", 1, ROWS)
        shop.execute("CREATE INDEX ON sales (made_at)")
        shop.execute("VACUUM ANALYZE sales")
    scan = f"SELECT made_at::date, count(*), {BY_HAND} FROM sales GROUP BY 1"
    by_hand = min(_cost(url, lambda: sql(url, scan)) for _ in range(2))

    with QuietInstallation(folder / "history", DATABASE_URL=own, SHOP_URL=url) as app:
        table = {"name": "sales", "time_column": "made_at", "history": f"{DAYS + 1}d"}
        terms = {"name": "main", "namespace": NAMESPACE, "url_from": "SHOP_URL", "timeout": "5m", "tables": [table]}
        (app.folder / "shop.yml").write_text(json.dumps({"connections": [terms]}))
        app.run("apply", app.folder / "shop.yml")
        began = time.perf_counter()
        learning = _cost(url, lambda: app.run("connection", "measure", "main"))
        took = time.perf_counter() - began
        assert sql(own, "SELECT count(day) FROM lineage_observation") == [(DAYS,)]
        queries = sql(own, "SELECT round(seconds::numeric, 1)::float FROM warehouses_query ORDER BY id")
        print(f"{ROWS:,} rows of 20 columns over {DAYS} days: one scan by hand costs {by_hand:.1f} s")
        print(f"learning costs {learning:.1f} s, or {learning / by_hand:.2f} scans (at most {MOST})", end=", ")
        print(f"and takes {took:.0f} s in all; its queries take {[seconds for (seconds,) in queries]} s")

        with psycopg.connect(url, autocommit=True) as shop:
            _add_days(shop, "INSERT INTO sales", ROWS + 1, ROWS + ROWS // DAYS)
        later = _cost(url, lambda: app.run("connection", "measure", "main"))
        [(days, anomalies)] = sql(
            own, "SELECT count(day), (SELECT count(*) FROM monitors_anomaly) FROM lineage_observation"
        )
        print(f"{days - DAYS} more day costs {later:.1f} s, or {later / by_hand:.2f} scans; {anomalies} anomalies")
        assert learning <= MOST * by_hand or ROWS < 5_000_000


def _add_days(shop, statement, first, last):
    start = f"date_trunc('day', now() AT TIME ZONE 'UTC') - INTERVAL '{DAYS + 1} days'"
    times = f"SELECT n, {start} + (n - 1)::float / {ROWS} * INTERVAL '{DAYS} days' AS made_at"
    shown = ", ".join(f"{value} AS {name}" for name, value in (NUMBERS | TEXTS | OTHERS).items())
    shop.execute(f"{statement} SELECT made_at, {shown} FROM ({times} FROM generate_series({first}, {last}) n) times")


def _cost(url, work):
    """Gives the processor time of the server's processes that end during the work.

    Those are the work's sessions and their parallel workers. Storing the profiles is a small part of the total.
    """
    [(pid,)] = sql(url, "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)")

    def spent():
        time.sleep(0.5)  # The server must first reap the sessions that have closed.
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]))

    before = spent()
    work()
    return (spent() - before) / os.sysconf("SC_CLK_TCK")
