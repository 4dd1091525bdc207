"""Events from a Kafka topic through to incidents, beside an import of the same events."""

import json
import lzma
import time
from itertools import islice

from tests.benchmarks.bursts import databases
from tests.benchmarks.ingest import EVENTS, QuietInstallation
from tests.benchmarks.origins import SCENARIOS
from tests.benchmarks.scale import run_import
from tests.support.kafka import TOPIC, Cluster
from tests.support.services import wait_for


def kafka(postgres, folder):
    with lzma.open(SCENARIOS / "events.jsonl.xz") as source:
        lines = list(islice(source, EVENTS))
    for title, env in databases(postgres):
        with QuietInstallation(folder / f"import-{title}", **env()) as app:
            app.run("migrate")
            imported = EVENTS / run_import(app, map(json.loads, lines))[0]
        cluster = Cluster()
        cluster.send(*lines)
        settings = {"OBSERVE_KAFKA_BOOTSTRAP_SERVERS": cluster.address, "OBSERVE_KAFKA_TOPIC": TOPIC}
        with QuietInstallation(folder / f"kafka-{title}", **env(), **settings) as app:
            app.serve()
            app.start("consume").wait_for_output("Reading")
            began = time.perf_counter()
            wait_for(lambda: cluster.committed() == EVENTS, "the commits", 300)  # noqa: B023
            durable = EVENTS / (time.perf_counter() - began)
            app.settle()
            whole = EVENTS / (time.perf_counter() - began)
        print(f"{title}: durable at {durable:.0f} events/s, and through to incidents at {whole:.0f}", end="; ")
        print(f"import {imported:.0f}: {whole / imported:.2f}x")
