"""How often the check that an incident offers fails on a random fault in source data, and passes without that fault.

uv run python -m tests.benchmarks.drills.prevention [--seeds A B] [--projects airline,billing] [--cache FOLDER]
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from tests.benchmarks.origins import set_up

OUTCOMES = ("right", "no offer", "fails on healthy rows", "passes on faulty rows")


def main():
    set_up()
    from tests.benchmarks.drills import damage
    from tests.benchmarks.drills.__main__ import some_of
    from tests.benchmarks.drills.cases import KINDS, PROJECTS, kind_of
    from tests.benchmarks.drills.replay import replayed

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, len(KINDS)], metavar=("A", "B"))
    parser.add_argument("--projects", type=some_of(PROJECTS), default=list(PROJECTS))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the cases for the next run")
    options = parser.parse_args()

    seeds = [seed for seed in range(*options.seeds) if kind_of(seed) in damage.KINDS]
    groups = defaultdict(Counter)
    for one in replayed(seeds, options.projects, ["all"], options.cache):
        case, fault = one.case, one.case.fault
        if fault.cause == "bad_data":
            outcome, offers = judge(one)
            for group in ((0, "every fault"), (1, case.project), (2, fault.kind)):
                groups[group][outcome] += 1
            print(f"{outcome}: {case.project}:{case.seed} {fault.what[:160]}; offered {offers}", flush=True)
    print(f"\n{'':<16}faults", *OUTCOMES, sep="  ")
    for (_, name), counts in sorted(groups.items()):
        shown = (f"{counts[outcome]:>{len(outcome)}}" for outcome in OUTCOMES)
        print(f"{name:<16}{counts.total():>6}", *shown, f"{counts['right'] / counts.total():.0%}", sep="  ")


def judge(one):
    """Every offer must be right. Healthy rows are those of the day of the fault, which no profile has seen."""
    from observe.checks.prevention.offers import offer_of
    from observe.checks.schedule import try_rule
    from observe.checks.wording import describe
    from tests.benchmarks.drills.warehouse import HEALTHY_DAYS
    from tests.support.world import try_offers

    try_offers()
    rules = [offer.rule for incident in one.incidents if (offer := offer_of(incident, with_values=True))]
    on_faulty = {try_rule(rule).outcome for rule in rules}
    one.cases.warehouse.go_to(HEALTHY_DAYS)
    on_healthy = {try_rule(rule).outcome for rule in rules}
    misses = [not rules, on_healthy != {"passed"}, on_faulty != {"failed"}]
    outcome = OUTCOMES[misses.index(True) + 1 if any(misses) else 0]
    return outcome, [f"{rule.table}: {describe(rule)}" for rule in rules]


if __name__ == "__main__":
    main()
