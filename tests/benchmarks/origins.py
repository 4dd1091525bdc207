"""How often the trace finds the origin on the synthetic scenarios, beside two simple rules.

uv run python -m tests.benchmarks.origins [--misses]
"""

import argparse
import json
import os
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

SCENARIOS = Path(__file__).parent / "scenarios"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="show each wrong answer")
    misses = parser.parse_args().misses
    set_up()
    from django.core.management import call_command

    call_command("import", SCENARIOS / "events.jsonl.xz")
    report("Scenarios", json.loads((SCENARIOS / "truth.json").read_text()), misses)
    report("Other kinds of fault", other_faults(), misses)


def other_faults(seeds=6):
    from lineage.graph.lookup import in_namespace
    from lineage.ingest.acceptance import accept
    from observe.pipeline import flow
    from observe.pipeline.importing import import_events
    from observe.quality.models import Check
    from tests.support.warehouse import FAULTS, Warehouse

    warehouses = [Warehouse(name, seed) for name in FAULTS for seed in range(seeds)]
    import_events(accept(event) for warehouse in warehouses for event in warehouse.events)
    flow.drain()
    return [
        {
            "namespace": one.namespace,
            "telemetry": one.reports,
            "origins": [{"fault": one.name, "dataset": one.fault.table, "cause": one.fault.cause}],
            "failed_checks": [
                {"dataset": check.dataset.name, "name": check.name, "origins": [0]}
                for check in Check.objects.filter(dataset__in=in_namespace(one.namespace), status="failed")
            ],
        }
        for one in warehouses
    ]


def set_up():
    """Django, on an empty database in a temporary folder."""
    import django
    from django.core.management import call_command

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    call_command("migrate", verbosity=0)


def report(title, truths, misses):
    scores, by_fault, levels, right_at = defaultdict(list), defaultdict(list), Counter(), Counter()
    for truth in truths:
        hits = score(truth, misses)
        for confidence, right in zip(hits.pop("confidence"), hits["top-1"], strict=True):
            levels[confidence] += 1
            right_at[confidence] += right
        for name, values in hits.items():
            scores[name].append(mean(values))
        by_fault[truth["origins"][0]["fault"]].append(scores["top-1"][-1])

    print(f"\n{title}: means over {len(truths)} warehouses")
    for name, values in scores.items():
        print(f"  {name:<36}{mean(values):.3f}")
    print("Top-1 by the first fault")
    for fault, values in sorted(by_fault.items()):
        print(f"  {fault:<36}{mean(values):.3f}")
    print(f"Confidence of the top candidate, over {levels.total()} failed checks")
    for level in ("high", "medium", "low"):
        share, accuracy = levels[level] / levels.total(), right_at[level] / max(levels[level], 1)
        print(f"  {level:<8}{levels[level]:>4} checks, {share:.1%} of all, {accuracy:.1%} right")


def score(truth, misses):
    from lineage.graph.lookup import in_namespace
    from lineage.graph.walk import walk
    from observe.incidents.models import Incident
    from observe.quality.models import Check
    from observe.tracing.trace import trace_check

    failed = Check.objects.filter(dataset__in=in_namespace(truth["namespace"]), status="failed").select_related(
        "dataset"
    )
    checks = {(check.dataset.name, check.name): check for check in failed}
    failing_tables = {check.dataset_id: check.dataset.name for check in failed}
    hits = defaultdict(list)
    for wanted in truth["failed_checks"]:
        check = checks[wanted["dataset"], wanted["name"]]
        causes = {truth["origins"][index]["dataset"]: truth["origins"][index]["cause"] for index in wanted["origins"]}
        ranked = trace_check(check).candidates
        top = ranked[0]
        hits["top-1"].append(top.dataset.name in causes)
        hits["top-3"].append(any(found.dataset.name in causes for found in ranked[:3]))
        hits["cause"].append(causes.get(top.dataset.name) == top.cause)
        hits["confidence"].append(top.confidence)

        depths = walk([check.dataset_id], "upstream", 50).datasets
        furthest = max((depths[key], name) for key, name in failing_tables.items() if key in depths)[1]
        hits["rule: the checked table"].append(wanted["dataset"] in causes)
        hits["rule: furthest failed check"].append(furthest in causes)
        if misses and not hits["cause"][-1]:
            print(truth["namespace"], truth["telemetry"], wanted["dataset"], wanted["name"], "wanted", truth["origins"])
            for found in ranked[:3]:
                print(f"    {found.share:.2f} {found.cause} {found.summary}", *found.evidence, sep="\n          ")

    ids = [checks[wanted["dataset"], wanted["name"]].id for wanted in truth["failed_checks"]]
    incidents = Incident.objects.filter(state="open", failures__subject__in=ids).distinct()
    hits["grouping"].append(len(incidents) == len(truth["origins"]))
    if misses and not hits["grouping"][0]:
        print(truth["namespace"], "grouped as", [incident.title for incident in incidents], "wanted", truth["origins"])
    return hits


if __name__ == "__main__":
    main()
