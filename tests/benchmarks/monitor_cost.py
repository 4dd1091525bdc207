"""What monitors add to an import, and what an idle sweep costs."""

import lzma
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import islice
from statistics import median

from tests.benchmarks.origins import SCENARIOS
from tests.benchmarks.stateful import MONTHS

EVENTS = 20_000
TABLES = (100, 10_000)


def monitors(postgres, folder):
    def run(url, *words):
        env = os.environ | {
            "DATABASE_URL": url,
            "OBSERVE_DATA_DIR": str(folder),
            "DJANGO_SETTINGS_MODULE": "observe.settings",
        }
        command = [sys.executable, "-m", "tests.benchmarks.monitor_cost", *map(str, words)]
        return float(subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.split()[-1])

    for name, source in {"ten days": SCENARIOS, "four weeks": MONTHS}.items():
        sample = folder / "sample.jsonl"
        with lzma.open(source / "events.jsonl.xz") as file:
            sample.write_bytes(b"".join(islice(file, EVENTS)))
        times = {"on": [], "off": []}
        # Each goes first as often as the other, since one import's writes can slow the next.
        for state in ("off", "on", "on", "off") * 2:
            times[state].append(round(run(postgres.database(), "import", sample, state), 2))
        on, off = median(times["on"]), median(times["off"])
        print(f"Import of {name}: {on:.1f} s with monitors, {off:.1f} s without: {on / off:.2f}x {times}")
    for count in TABLES:
        print(f"An idle sweep over {count:,} tables: {run(postgres.database(), 'sweep', count):.2f} ms")


def _import(path, state):
    from django.core.management import call_command

    from observe.monitors.anomalies import AnomalyChanges
    from observe.pipeline import flow

    if state == "off":  # A rule would not do, because a monitor that is off still learns.
        flow.refresh_monitors = lambda *_: AnomalyChanges()
    began = time.perf_counter()
    call_command("import", path)
    return time.perf_counter() - began


def _sweep(count):
    from django.db import connection

    from lineage.ingest.acceptance import accept
    from observe.monitors.clock import request_due
    from observe.monitors.models import Monitor
    from observe.pipeline import flow
    from observe.pipeline.importing import import_events
    from tests.support.events import event

    days = [datetime.now(UTC) - timedelta(days=ago) for ago in range(8)]
    tables = [f"db.s.table_{number}" for number in range(int(count))]
    import_events(
        accept(event(f"load_{first}", at, outputs=tables[first : first + 100]))
        for at in days
        for first in range(0, len(tables), 100)
    )
    flow.drain()
    connection.cursor().execute("ANALYZE")
    assert Monitor.objects.exclude(due_at=None).count() == len(tables)
    times = []
    for _ in range(200):
        began = time.perf_counter()
        assert not request_due()
        times.append(time.perf_counter() - began)
    return 1000 * median(times)


if __name__ == "__main__":
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    print({"import": _import, "sweep": _sweep}[sys.argv[1]](*sys.argv[2:]))
