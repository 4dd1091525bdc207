"""An import from a stand-in for Marquez, beside an import of the same events from a file."""

import json
import lzma
import time
from itertools import islice

from tests.benchmarks.bursts import databases
from tests.benchmarks.ingest import EVENTS, QuietInstallation
from tests.benchmarks.origins import SCENARIOS
from tests.benchmarks.scale import run_import
from tests.support.marquez import running_marquez


def marquez(postgres, folder):
    with lzma.open(SCENARIOS / "events.jsonl.xz") as source:
        events = list(map(json.loads, islice(source, EVENTS)))
    events.sort(key=lambda one: one["eventTime"])
    for title, env in databases(postgres):
        with QuietInstallation(folder / f"import-{title}", **env()) as app:
            app.run("migrate")
            imported = EVENTS / run_import(app, events)[0]
        with running_marquez() as server, QuietInstallation(folder / title, **env(), no_proxy="127.0.0.1") as app:
            server.events = events
            app.run("migrate")
            began = time.perf_counter()
            assert f"Imported {EVENTS:,} events" in app.run("import", "--marquez", server.url).stdout
            paged = EVENTS / (time.perf_counter() - began)
        print(f"{title}: {paged:.0f} events/s from Marquez, and {imported:.0f} from a file: {paged / imported:.2f}x")
