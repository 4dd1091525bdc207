"""How often an incident names the right origin and run, in warehouses that keep state.

uv run python -m tests.benchmarks.stateful [--misses] [--seeds FIRST LAST]
"""

import argparse
import json
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from statistics import mean

from tests.benchmarks.origins import set_up

MONTHS = Path(__file__).parent / "months"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="show each wrong answer")
    parser.add_argument("--seeds", nargs=2, type=int, default=[1, 8], help="of the small warehouses")
    parser.add_argument("--small-only", action="store_true", help="leave out the four-week warehouses")
    options = parser.parse_args()
    set_up()
    if not options.small_only:
        report("Four-week warehouses", months(), options.misses)
    report("Small warehouses", small(range(options.seeds[0], options.seeds[1] + 1)), options.misses)


def months():
    from django.core.management import call_command

    call_command("import", MONTHS / "events.jsonl.xz")
    truths = json.loads((MONTHS / "truth.json").read_text())
    # Where nothing in the events singles the run out, naming none is right.
    return [truth | {"runs": truth["runs"] and truth["runs"] + [None] * (not truth["run_shows"])} for truth in truths]


def small(seeds):
    from lineage.ingest.acceptance import accept
    from observe.pipeline import flow
    from observe.pipeline.importing import import_events
    from tests.support.stateful import FAULTS, StatefulWarehouse

    warehouses = [StatefulWarehouse(name, seed) for name in FAULTS for seed in seeds]
    import_events(accept(event) for warehouse in warehouses for event in warehouse.events)
    flow.drain()
    return [
        {"namespace": one.namespace, "fault": one.name, "dataset": one.fault.table, "cause": one.fault.cause}
        | {"runs": [*one.fault_runs, None]}
        for one in warehouses
    ]


def origins(namespace):
    """Lists the origin of each incident, apart from failed tries that a retry mended within minutes."""
    from observe.incidents.queries import incidents_in_namespace

    return [
        incident.origin
        for incident in incidents_in_namespace(namespace)
        if any(
            not one.ended_at or one.ended_at - one.started_at > timedelta(minutes=10) for one in incident.failures.all()
        )
    ]


def report(title, truths, misses):
    scores = defaultdict(list)
    for truth in truths:
        found = origins(truth["namespace"])
        right = [one.dataset.name == truth["dataset"] and truth["cause"] in (None, one.cause) for one in found]
        runs = [one.run_id in truth["runs"] for one in found] if truth["runs"] else [True]
        scores["origin and cause"].append(mean(right or [0]))
        scores["run, or none where none shows"] += [mean(runs or [0])] * bool(truth["runs"])
        scores["one incident"].append(len(found) == 1)
        scores["confidence is high"] += [one.confidence == "high" for one in found]
        scores["high is right"] += [hit for hit, one in zip(right, found, strict=True) if one.confidence == "high"]
        if misses and (right != [True] or not all(runs)):
            print(truth["namespace"], truth["fault"])
            for one in found:
                print(
                    f"    {one.confidence} {one.share:.2f} {one.summary} ({one.run_id})",
                    *one.evidence,
                    sep="\n        ",
                )
    print(f"\n{title}: {len(truths)}")
    for name, values in scores.items():
        print(f"  {name:<32}{mean(values):.3f} of {len(values)}")


if __name__ == "__main__":
    main()
