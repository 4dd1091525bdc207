"""A long history of one hourly pipeline: import, disk, pages, backup, an upgrade beside live work, and a prune.

`BENCH_EVENTS` sets the size. A year is ten million events.
"""

import json
import os
import subprocess
import time
from datetime import UTC, datetime
from itertools import count, islice

from tests.benchmarks.company import EVENTS_AN_HOUR, hourly_pipeline
from tests.benchmarks.ingest import QuietInstallation
from tests.benchmarks.scale import p95, read_times, run_import, sql
from tests.support.events import NAMESPACE, assertion, checked, event
from tests.support.services import wait_for

PARTS = 10
LISTED_MS = 75
SCRUB = "from django.apps import apps; from observe.pipeline.scrubbing.scrub import scrub; scrub(apps, None)"


def years(postgres, folder):
    size, url = int(os.environ.get("BENCH_EVENTS", 1_000_000)), postgres.database()
    with QuietInstallation(folder / "years", DATABASE_URL=url) as app:
        load(app, url, size)
        pages(app, url)
        seconds = timed_command(app, "backup", folder / "backup.gz")
        print(f"Backup: {seconds:.0f} s, {(folder / 'backup.gz').stat().st_size / 2**20:.0f} MB")
        (folder / "backup.gz").unlink()
        upgrade(app)
        days = max(size // EVENTS_AN_HOUR // 24 * 9 // 10, 1)
        seconds = timed_command(app, "prune", "--days", days)
        print(f"Prune of the oldest tenth: {seconds:.0f} s, which left {app.get('status')['events']:,} events")


def load(app, url, size):
    app.run("migrate")
    events, path = hourly_pipeline(size // EVENTS_AN_HOUR), app.folder / "part.jsonl"
    for part in range(1, PARTS + 1):
        with path.open("w") as file:
            written = sum(bool(file.write(json.dumps(one) + "\n")) for one in islice(events, size // PARTS))
        seconds, memory = run_import(app, path=path)
        sql(url, "VACUUM ANALYZE")  # as autovacuum would have over the days that this part stands for
        print(f"Import up to {part * size // PARTS:,}: {written / seconds:.0f} events/s in {memory:.0f} MB", flush=True)
    disk, log = sql(url, "SELECT pg_database_size(current_database()), pg_total_relation_size('lineage_event')")[0]
    print(f"Disk: {disk / size:.0f} bytes an event, {log / size:.0f} of them in the log")


def pages(app, url):
    times = read_times(app, url)
    print(f"Of {len(times)} pages and routes, those with a p95 over {LISTED_MS} ms:")
    for route, (first, most) in sorted(times.items(), key=lambda item: -item[1][1]):
        if most > LISTED_MS:
            print(f"{route:<44}{most:>6.0f} ms, first load {first:.0f} ms", flush=True)


def timed_command(app, *words):
    began = time.perf_counter()
    subprocess.run([app.command, *map(str, words)], env=app.env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def upgrade(app):
    """Runs the longest kind of upgrade, which redacts everything again, and fails a new check every few seconds."""
    for process in app.processes:
        process.kill()
    migration, began = timed_command(app, "shell", "-v0", "-c", SCRUB), time.perf_counter()
    app.serve()
    print(f"Upgrade: the migration that redacts took {migration:.1f} s", end="; ")
    print(f"the server then listened after {time.perf_counter() - began:.1f} s", flush=True)
    posts, gates = [], []
    for number in count():
        if not app.get("status")["pending"]:
            break
        name, asked = f"db.live.table_{number}", time.perf_counter()
        failed = checked(name, assertion("not_null", "id", False))
        assert app.post(event(f"live_{number}", datetime.now(UTC), inputs=[failed])) == 201
        posts.append(time.perf_counter() - asked)
        answer = wait_for(lambda name=name: app.get("quality", namespace=NAMESPACE, name=name), ignore=AssertionError)
        assert answer["failed_checks"][0]["incident"], answer
        gates.append(time.perf_counter() - asked)
        time.sleep(5)
    print(f"The rebuild took {time.perf_counter() - began:.0f} s. Of {len(posts)} new failures meanwhile,", end=" ")
    print(f"a post took {1000 * p95(posts):.0f} ms (p95) and {1000 * max(posts):.0f} ms at worst;", end=" ")
    print(f"its gate gave its incident after {p95(gates):.1f} s (p95) and {max(gates):.1f} s at worst", flush=True)
