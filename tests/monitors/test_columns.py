"""The rules by which a day's profile is judged, on profiles that are written down here."""

import random
from datetime import timedelta

from lineage.events.measurements import Counts, Day, Layout, Part, Profile
from observe.monitors.columns.figures import Reading
from observe.monitors.columns.stretches import Judge
from tests.support.events import at

LAYOUT = Layout(columns={"a": ("a", "other"), "store": ("store", "other")})


def unusual(days):
    """Each day is its rows, the nulls of `a`, and the rows of each store. Gives each anomaly's day and figure."""
    readings = []
    for number, (rows, nulls, stores) in enumerate(days):
        stores = {"store": Counts(sum(stores.values()), {key: n for key, n in stores.items() if n})} if stores else {}
        day = Day(at().date() + timedelta(number), rows, Part(rows, {"a": {"nulls": nulls}}), LAYOUT, categories=stores)
        readings.append(Reading(at(120, number + 1), 1, Profile(time_column="at", day=day)))
    judge = Judge({"nulls": 1, "value": 1})
    judge.run(readings)
    return [((one.first.at - at()).days, one.finding.name) for one in judge.stretches]


def test_the_same_share_is_a_fault_in_a_steady_column_and_not_in_a_wild_one():
    steady, wild = ([(5000, nulls, None) for nulls in week * 4] for week in ([50] * 7, [5, 50, 20, 250, 10, 90, 30]))
    assert (unusual([*steady, (5000, 500, None)]), unusual([*wild, (5000, 500, None)])) == ([(28, "nulls")], [])
    assert unusual([*wild, (5000, 4500, None)]) == [(28, "nulls")]


def test_small_days_stay_quiet_on_chance_alone():
    chance = random.Random(1)
    days = [(40, sum(chance.random() < 0.05 for _ in range(40)), None) for _ in range(300)]
    assert unusual([*days, (40, 22, None)]) == [(300, "nulls")]


def test_a_shop_that_closes_on_sundays_is_missed_on_another_day():
    days = [(1000, 0, {"main": 800, "small": 0 if number % 7 == 5 else 200}) for number in range(30)]
    assert unusual([*days, (800, 0, {"main": 800})]) == [(30, "mix small")]


def test_one_large_order_from_a_rare_country_is_no_fault_where_rows_come_in_clumps():
    chance = random.Random(2)

    def day(clump, **more):
        counts = {
            f"c{number}": clump * sum(chance.random() < 0.01 for _ in range(2000 // clump)) for number in range(8)
        }
        return 2000, 0, {"home": 1800} | counts | more

    assert unusual([*(day(25) for _ in range(40)), day(25, c0=160)]) == []
    assert unusual([*(day(1) for _ in range(40)), day(1, c0=160)]) == [(40, "mix c0")]
