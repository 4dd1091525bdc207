"""The figures of docs/performance.md: `make bench`, or `make bench ARGS="imports posts"` for some of them."""

import argparse
import os
import tempfile
from pathlib import Path

import django


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.benchmarks import (
        artifacts,
        bursts,
        features,
        history,
        impact,
        ingest,
        kafka,
        marquez,
        monitor_cost,
        scale,
        warehouses,
        years,
    )
    from tests.support.services import Postgres

    listed = [ingest.imports, ingest.posts, ingest.idle, bursts.sustained, bursts.burst, bursts.long_run]
    listed += [warehouses.warehouse, warehouses.checks, history.history, impact.impact, kafka.kafka, marquez.marquez]
    listed += [artifacts.artifacts]
    parts = {
        part.__name__: part
        for part in (*listed, monitor_cost.monitors, features.features, scale.deep, scale.scale, years.years)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in chosen:
        with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
            print(f"\n{name}", flush=True)
            parts[name](postgres, Path(folder))


if __name__ == "__main__":
    main()
