"""How often the trace finds the origin of random faults in whole projects.

uv run python -m tests.benchmarks.drills [--seeds A B] [--projects airline,billing] [--ways events,all] [--cache FOLDER]
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean

from tests.benchmarks.origins import set_up

LEVELS = ("high", "medium", "low")


def main():
    set_up()
    from tests.benchmarks.drills.cases import KINDS, PROJECTS
    from tests.benchmarks.drills.replay import WAYS, replayed, table_of

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--seeds", nargs=2, type=int, default=[0, len(KINDS)], metavar=("A", "B"), help="from A up to B - 1"
    )
    parser.add_argument("--projects", type=some_of(PROJECTS), default=list(PROJECTS))
    parser.add_argument("--ways", type=some_of(WAYS), default=WAYS)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the cases for the next run")
    options = parser.parse_args()

    groups = defaultdict(lambda: defaultdict(list))
    for one in replayed(range(*options.seeds), options.projects, options.ways, options.cache):
        case, scores, origins = one.case, one.scores(), [incident.origin for incident in one.incidents]
        verdicts = [(origin.confidence, one.is_right(origin)) for origin in origins]
        for group in ((0, "every fault"), (1, case.project), (2, case.fault.kind)):
            groups[one.way][group].append((scores, verdicts))
        if scores["column"] < 1 or not scores["one incident"]:
            said = [f"{table_of(o)}.{o.column or '*'} {o.cause} {o.confidence}" for o in origins]
            label, beside = "SURE" if scores["wrong at high"] else "MISS", " (beside a refactor)"
            what = case.fault.what + beside * bool(case.fault.harmless)
            print(f"{label} {one.way} {case.project}:{case.seed} {case.fault.kind}: {what}; said {said}", flush=True)
    for way, rows in groups.items():
        print(f"\n{way:<18}faults  origin  column  one incident  wrong at high", *(f"right at {n:<6}" for n in LEVELS))
        for (_, name), results in sorted(rows.items()):
            print(f"  {name:<16}{totals(results)}")


def some_of(known):
    def names(text):
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))} is not one of {', '.join(known)}")
        return text.split(",")

    return names


def totals(results):
    scores = {name: [one[name] for one, _ in results] for name in results[0][0]}
    line = f"{len(results):>6}{mean(scores['origin']):>8.0%}{mean(scores['column']):>8.0%}"
    line += f"{mean(scores['one incident']):>14.0%}{sum(scores['wrong at high']):>15}"
    for level in LEVELS:
        hits = [right for _, verdicts in results for confidence, right in verdicts if confidence == level]
        line += f" {f'{mean(hits):.0%} of {len(hits)}' if hits else '-':>15}"
    return line


if __name__ == "__main__":
    main()
