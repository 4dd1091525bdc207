"""Every page and read route, the folding rate and memory, at a million events and at a tenth of that."""

import json
import random
import re
import subprocess
import time
from itertools import islice, product
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import psycopg

from tests.benchmarks.bursts import databases
from tests.benchmarks.company import EVENTS_A_DAY, company_events, deep_events, hourly_events
from tests.benchmarks.ingest import QuietInstallation

SIZES, PROBE, SAMPLES = (100_000, 1_000_000), 20_000, 40
SAMPLE_QUERIES = {
    "dataset": "SELECT id FROM lineage_dataset",
    "hub": "SELECT id FROM lineage_dataset WHERE reader_count = (SELECT max(reader_count) FROM lineage_dataset)",
    "check": "SELECT id FROM quality_check",
    "failed": "SELECT DISTINCT subject FROM incidents_failure WHERE kind = 'check'",
    "job": "SELECT id FROM lineage_job",
    "run": "SELECT last_run_id FROM lineage_job WHERE last_run_id IS NOT NULL",
    "sent": "SELECT sent_id FROM lineage_run WHERE id IN (SELECT last_run_id FROM lineage_job)",
    "incident": "SELECT id FROM incidents_incident WHERE state <> 'merged'",
    "monitor": "SELECT id FROM monitors_monitor",
    "sla": "SELECT id FROM slas_sla",
    "product": "SELECT id FROM products_product",
}
ROUTES = [
    "/",
    "/incidents/",
    "/incidents/{incident}/",
    "/datasets/",
    "/datasets/{dataset}/",
    "/checks/",
    "/checks/{check}/",
    "/checks/{failed}/",
    "/jobs/",
    "/jobs/{job}/",
    "/runs/{run}/",
    "/lineage/",
    "/lineage/?dataset={dataset}",
    "/lineage/?dataset={dataset}&group=dag",
    "/lineage/?dataset={hub}",
    "/lineage/?dataset={hub}&group=dag",
    "/datasets/{hub}/",
    "/lineage/?group=dag",
    "/lineage/?group=namespace",
    "/lineage/panel/{dataset}/",
    "/quality/",
    "/quality/?owner=team-{team}",
    "/incidents/?q=table_{number}",
    "/checks/?q=table_{number}",
    "/datasets/{dataset}/?tab=monitors",
    "/datasets/{dataset}/?tab=schema",
    "/jobs/{job}/?tab=sql",
    "/monitors/{monitor}/",
    "/monitors/",
    "/monitors/tables/",
    "/search/?q=table_{number}",
    "/connect/",
    "/connect/problems/",
    "/connect/twins/",
    "/slas/",
    "/slas/{sla}/",
    "/products/",
    "/products/{product}/",
    "/alerts/",
    "/report/",
    "/datasets/{dataset}/?tab=impact",
    "/datasets/{dataset}/?tab=checks",
    "/datasets/{dataset}/?tab=facets",
    "/datasets/{dataset}/impact/export/",
    "/datasets/exposures/",
    "/datasets/hidden/",
    "/lineage/?dataset={dataset}&edges=current",
    "/lineage/find/?find=table_{number}",
    "/incidents/?state=all",
    "/quality/export/",
    "/report/export/",
    "/runs/{run}/?tab=events",
    "/maintenance/",
    "/monitors/rules/",
    "/slas/new/",
    "/connect/dbt/",
    "/connect/warehouses/",
    "/settings/routes/",
    "/settings/environments/",
    "/api/v1/status",
    "/api/v1/datasets",
    "/api/v1/datasets?q=table_{number}",
    "/api/v1/runs/{sent}",
    "/api/v1/graph?{name}",
    "/api/v1/checks",
    "/api/v1/checks?status=failed",
    "/api/v1/checks?{namespace}",
    "/api/v1/checks/{check}/results",
    "/api/v1/checks/{failed}/trace",
    "/api/v1/incidents?state=open",
    "/api/v1/incidents/{incident}",
    "/api/v1/quality?{name}",
    "/api/v1/slas",
    "/api/v1/incidents/{incident}/repair",
    "/api/v1/anomalies",
    "/api/v1/monitors",
    "/api/v1/datasets/{dataset}",
    "/api/v1/jobs",
    "/api/v1/jobs/{job}/runs",
    "/api/v1/search?q=table_{number}",
    "/api/v1/column-lineage?{name}",
    "/api/v1/dataset?{name}",
    "/api/v1/impact?{name}",
    "/api/v1/exposures",
    "/api/v1/jobs/{job}",
    "/api/v1/checks/{check}",
    "/api/v1/check-rules",
    "/api/v1/incidents",
    "/api/v1/incidents/{incident}/timeline",
    "/api/v1/incidents/{incident}/prevention",
    "/api/v1/slas/{sla}",
    "/api/v1/slas/{sla}/periods",
    "/api/v1/products",
    "/api/v1/environments",
    "/api/v1/maintenance",
    "/api/v1/monitor-rules",
    "/metrics",
]
SIGN_IN = """
from django.test import Client
from observe.accounts.models import User
client = Client()
client.force_login(User.objects.get_or_create(username="benchmark", role="admin")[0])
print(*(f"{name}={cookie.value}" for name, cookie in client.cookies.items()))
"""


def scale(postgres, folder):
    url = postgres.database()
    events, stored, times = company_events(SIZES[-1] // EVENTS_A_DAY), 0, []
    for size in SIZES:
        with QuietInstallation(folder / "scale", DATABASE_URL=url) as app:
            _, whole_memory = run_import(app, islice(events, size - PROBE - stored))
            sql(url, "VACUUM ANALYZE")  # as autovacuum would have over the days that this history stands for
            probe = folder / "probe.jsonl"
            probe.write_text("".join(json.dumps(one) + "\n" for one in islice(events, PROBE)))
            seconds, memory = run_import(app, path=probe)
            disk = sql(url, "SELECT pg_database_size(current_database()), pg_total_relation_size('lineage_event')")[0]
            print(f"At {size:,} events: folds {PROBE / seconds:.0f} events/s in {memory:.0f} MB", end="; ")
            print(f"the whole import took {whole_memory:.0f} MB; {disk[0] / size:.0f} bytes an event on disk", end=", ")
            print(f"{disk[1] / size:.0f} of them in the log")
            times.append(read_times(app, url))
            stored = size
    print(f"{'p95 in ms':<40}{SIZES[0]:>10,}{SIZES[1]:>11,}  ratio  first load")
    for route in ROUTES:
        (_, small), (first, large) = times[0][route], times[1][route]
        print(f"{route:<40}{small:>10.0f}{large:>11.0f}{large / small:>7.2f}{first:>12.0f}")


def run_import(app, events=(), path="/dev/stdin"):
    """Returns the seconds that the import took, and its peak memory in MB."""
    began, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [app.command, "import", path], env=app.env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    with process.stdin as feed:
        feed.writelines(json.dumps(one).encode() + b"\n" for one in events)
    while process.poll() is None:
        # This reads /proc because getrusage would report this process's peak, which a child inherits.
        found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) if found else peak
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 1024


def read_times(app, url):
    _add_slas(app, url)
    app.serve()
    cookie = app.run("shell", "-v0", "-c", SIGN_IN).stdout.strip()
    pick = random.Random(1)
    pools = {key: [row[0] for row in sql(url, f"{query} ORDER BY 1")] for key, query in SAMPLE_QUERIES.items()}
    names = sql(url, "SELECT namespace, name FROM lineage_dataset ORDER BY id")
    pools["name"] = [urlencode({"namespace": namespace, "name": name}) for namespace, name in names]
    pools["namespace"] = [urlencode({"namespace": namespace}) for namespace, _ in names]
    pools |= {"number": range(500), "team": range(7)}
    app.settle()

    def fetch(route):
        path = route.format(**{key: pick.choice(pool) for key, pool in pools.items()})
        return timed(app, path, {"Cookie": cookie})

    times = {route: [fetch(route) for _ in range(SAMPLES)] for route in ROUTES}
    return {route: (own[0], p95(own)) for route, own in times.items()}


def _add_slas(app, url):
    rows = sql(url, "SELECT namespace, name FROM lineage_dataset WHERE name LIKE 'db.layer_4.%' ORDER BY id LIMIT 100")
    tables = [{"namespace": namespace, "name": name} for namespace, name in rows]
    slas = [{"name": f"fresh-{number}", "dataset": table, "freshness": "90d"} for number, table in enumerate(tables)]
    products = [{"name": f"product-{number}", "datasets": tables[number::10]} for number in range(10)]
    (app.folder / "slas.yml").write_text(json.dumps({"slas": slas, "products": products}))
    app.run("apply", app.folder / "slas.yml")


TRACE_AFRESH = f"""
from timeit import repeat
from observe.tracing.trace import trace_check
check = Check.objects.get(status="failed")
print([1000 * one for one in repeat(lambda: trace_check(check), "import gc; gc.enable()", number=1, repeat={SAMPLES})])
"""
SHAPES = {
    "A tree of 500 tables with a year of history": deep_events,
    "A chain of 100 tables with 60 days of history": lambda: deep_events(101, 60, 1),
    "A weekly check behind 10 tables of hourly appends": hourly_events,
}


def deep(postgres, folder):
    for (title, env), (shape, events) in product(databases(postgres), SHAPES.items()):
        with QuietInstallation(folder / f"deep-{title}-{shape}", **env()) as app:
            run_import(app, events())
            if "DATABASE_URL" in app.env:
                sql(app.env["DATABASE_URL"], "VACUUM ANALYZE")
            app.serve()
            (check,) = app.get("checks", status="failed")["items"]
            app.settle()
            times = [timed(app, f"/api/v1/checks/{check['id']}/trace") for _ in range(SAMPLES + 1)]
            afresh = json.loads(app.run("shell", "-v0", "-c", TRACE_AFRESH).stdout)
            print(f"{title}. {shape}: through the API, p95 {p95(times[1:]):.0f} ms", end="; ")
            print(f"traced afresh, median {median(afresh):.0f} ms, p95 {p95(afresh):.0f} ms")


def timed(app, path, headers=None):
    began = time.perf_counter()
    reply = app.request(path, headers=headers)
    assert reply.status == 200, (path, reply.status)
    return (time.perf_counter() - began) * 1000


def p95(times):
    return sorted(times)[round(len(times) * 0.95) - 1]


def sql(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else []
