"""How many faults the volume and freshness monitors find, and how many false alarms they raise.

uv run python -m tests.benchmarks.monitors [--series FILE]
"""

import argparse
import json
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import mean, median

from tests.benchmarks.origins import set_up

SEEDS = range(20)
DAYS, SCORED_FROM = 140, 35


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=Path, help="counts of your own, as docs/monitors.md describes")
    path = parser.parse_args().series
    set_up()
    from tests.support.series import RHYTHMS, SHAPES

    if path:
        report_volume(path.name, json.loads(path.read_text()))
        return
    for shape in SHAPES:
        report_volume(shape, [table for seed in SEEDS for table in made_up(shape, seed)])
    for rhythm in RHYTHMS:
        report_freshness(rhythm)


def made_up(shape, seed):
    """Gives a history as it is, and again with an empty, a partial, a doubled and a lasting fault on weekdays."""
    from tests.support.series import SHAPES, counts

    random, hours = Random(f"{shape} {seed}"), SHAPES[shape][0]
    rows, per_day = counts(shape, random, DAYS), 24 // hours
    clean = {
        "hours": hours,
        "style": ("written", "total")[seed % 2],
        "learn": SCORED_FROM * per_day,
        "rows": rows,
        "faults": [],
    }
    faulty = clean | {"rows": list(rows), "faults": []}
    factors = [[0], [random.uniform(0.2, 0.6)], [2], [0.6] * 4]
    for week, own in zip((6, 10, 14, 18), random.sample(factors, 4), strict=True):
        first = (week * 7 + random.randint(0, 1)) * per_day + random.randrange(per_day)
        for index, factor in enumerate(own, first):
            faulty["rows"][index] = round(rows[index] * factor)
        faulty["faults"].append({"first": first, "last": first + len(own) - 1})
    return clean, faulty


def report_volume(name, tables):
    from tests.support.series import sizes, starts

    found, alarms, loads = [], 0, 0
    for table in tables:
        began = starts("volume", table["rows"] if table["style"] == "written" else sizes(table["rows"]), table["hours"])
        found += [any(fault["first"] <= index <= fault["last"] for index in began) for fault in table["faults"]]
        if not table["faults"]:
            alarms += sum(index >= table["learn"] for index in began)
            loads += len(table["rows"]) - table["learn"]
    print(f"volume, {name}: {mean(found):.1%} of {len(found)} faults found", end=", ")
    print(f"{1000 * alarms / loads:.1f} false alarms in 1,000 loads")


def report_freshness(rhythm):
    from tests.support.series import RHYTHMS, judged, writes

    alarms, count, delays = 0, 0, []
    for seed in SEEDS:
        random = Random(f"{rhythm} {seed}")
        days = 730 if rhythm in ("monthly", "first Monday") else 365
        times = RHYTHMS[rhythm](
            random, days, ("UTC", "Europe/Berlin", "America/New_York", "Australia/Sydney")[seed % 4]
        )
        alarms, count = alarms + len(judged("freshness", writes(times))), count + len(times)
        stop = random.randrange(len(times) // 2, len(times))
        silence = judged("freshness", writes([*times[:stop], times[stop] + timedelta(days=400)]))[-1]
        delays.append((silence.at - times[stop]) / timedelta(hours=1))
    print(f"freshness, {rhythm}: {alarms} false alarms in {count:,} writes", end=", ")
    print(f"a stop is noticed after {median(delays):.1f} h")


if __name__ == "__main__":
    main()
