"""What each kind of monitor finds in a series, with no database."""

from datetime import timedelta
from itertools import accumulate
from math import isfinite
from random import Random

import pytest
from msgspec.structs import replace

from lineage.events.facts import Column, Schema
from lineage.events.values import EARLIEST, LATEST
from observe.monitors.replay import Replay
from observe.monitors.schedules import next_write
from observe.monitors.series import Judging, Point
from tests.support.series import FIRST, RHYTHMS, SHAPES, counts, judged, points_of, sizes, starts, writes


def steady(days, level=200):
    return [round(level * (1 + (day * 37 % 11 - 5) / 100)) for day in range(days)]


def endings(kind, values, **options):
    return [one.ending for one in judged(kind, points_of(values), **options)]


@pytest.mark.parametrize("shape", ["steady", "quiet weekends", "empty weekends", "growing 1% a day", "hourly"])
@pytest.mark.parametrize("reported", [list, sizes])
def test_a_thin_load_is_the_only_anomaly_whatever_the_shape(shape, reported):
    hours = SHAPES[shape][0]
    loads, thin = counts(shape, Random(1), 56), 44 * 24 // hours
    assert starts("volume", reported(loads), hours) == []
    loads[thin] //= 5
    assert starts("volume", reported(loads), hours) == [thin]


def test_a_monitor_needs_seven_days_and_seven_values():
    assert starts("volume", [*steady(6), 0]) == []
    assert starts("volume", [*steady(7), 0]) == [7]
    assert starts("volume", [*steady(100), 0], hours=1) == []
    assert starts("volume", [*steady(6), 0], hours=24 * 7) == []


def test_a_peak_at_the_end_of_each_month_is_unusual_only_the_first_time():
    assert starts("volume", counts("peak at month end", Random(1), 150)) == [26]


def test_an_empty_load_at_the_end_of_one_month_does_not_excuse_the_next():
    loads = steady(60)
    loads[26] = loads[54] = 0
    assert starts("volume", loads) == [26, 54]


def test_a_holiday_that_looks_like_a_sunday_passes_but_not_for_three_days():
    loads = [load * (4 if day % 7 < 5 else 2) for day, load in enumerate(steady(50))]
    assert starts("volume", [*loads[:42], 400, *loads[43:]]) == []
    assert starts("volume", [*loads[:42], 400, 400, 400, *loads[45:]]) == [44]


def test_small_counts_are_allowed_their_chance():
    random = Random(3)
    assert starts("volume", [sum(random.random() < 0.04 for _ in range(100)) for _ in range(120)]) == []


def test_an_anomaly_does_not_train_the_baseline():
    (first, second) = judged("volume", points_of([*steady(21), 60, 60, 60, *steady(4), 60]))
    assert (first.count, first.ending, second.ending) == (3, "recovered", "")
    assert second.band.low > 120


def test_a_lasting_change_becomes_the_new_normal_but_empty_loads_never_do():
    assert endings("volume", [*steady(21), *steady(30, 600)]) == ["new_normal"]
    assert endings("volume", [*steady(21), *[0] * 25]) == [""]


def test_a_weekday_that_changes_for_good_is_learned_after_three_weeks():
    loads = [0 if day > 21 and day % 7 == 6 else load for day, load in enumerate(steady(70))]
    assert starts("volume", loads) == [27, 34, 41]


def test_a_growing_table_that_lost_its_rows_stays_unusual_until_they_are_back():
    grown = sizes(steady(30))
    (anomaly,) = judged("volume", points_of([*grown[:20], 200, 400, 600, *grown[23:]]))
    assert (anomaly.count, anomaly.value < -10_000, anomaly.ending) == (3, True, "recovered")


def test_the_clean_up_of_a_doubled_load_is_no_new_anomaly():
    loads = steady(30)
    loads[20], loads[23] = 2 * loads[20], loads[23] - loads[20]
    assert starts("volume", sizes(loads)) == [20]


def test_a_small_table_may_lose_the_rows_that_it_has_just_gained_but_not_others():
    grown = list(range(40, 70))
    assert starts("volume", [*grown[:20], grown[20] + 20, *grown[21:]]) == []
    assert starts("volume", [*grown[:20], grown[20] - 20, *grown[21:]]) == [20]


def test_a_rerun_that_finds_nothing_new_and_a_run_that_catches_up_are_usual():
    points = points_of(steady(30))
    rerun = replace(points[20], at=points[20].at + timedelta(hours=1), value=0)
    assert judged("volume", [*points[:21], rerun, *points[21:25], replace(points[27], value=600)]) == []


def test_a_backfill_of_an_old_period_is_not_judged():
    points = [replace(point, period=point.at - timedelta(days=1)) for point in points_of(steady(20))]
    backfill = replace(points[-1], at=points[-1].at + timedelta(hours=20), value=9000, period=FIRST)
    assert judged("volume", [*points, backfill]) == []


@pytest.mark.parametrize(("factor", "found"), [(100, [20]), (0.01, [20]), (-1, [20]), (2, [])])
def test_a_value_must_move_far(factor, found):
    assert starts("value", [*steady(20), 200 * factor]) == found


def test_a_value_that_has_always_been_zero_has_no_band():
    assert starts("value", [*[0] * 20, 3]) == []


@pytest.mark.parametrize(
    ("usual", "now", "found"), [(0, 2, False), (0, 75, True), (100, 130, False), (100, 400, True), (100, 0, False)]
)
def test_nulls_are_unusual_when_their_share_rises_well_past_its_range(usual, now, found):
    points = [replace(point, detail=1000) for point in points_of([*[usual] * 20, now])]
    assert bool(judged("nulls", points)) == found


@pytest.mark.parametrize(
    ("usual", "now", "found"), [(600, 1200, False), (600, 3000, True), (5, 120, False), (600, 5, False)]
)
def test_a_run_must_take_far_longer_and_by_minutes(usual, now, found):
    assert bool(starts("duration", [*steady(20, usual), now])) == found


@pytest.mark.parametrize("kind", ["volume", "value", "nulls", "duration", "freshness"])
def test_no_values_or_times_break_a_monitor_or_give_a_band_that_cannot_be_stored(kind):
    for seed in range(60):
        random = Random(seed)
        values = random.sample([0, 1, 7, 200, 2**62, 1e99, 1e-300, *([-5, -1e99] * (kind in ("volume", "value")))], 3)
        gaps = random.sample([0, 0.001, 60, 3600, 86_400, 86_400, 7 * 86_400, 400 * 86_400], 3)
        times = accumulate((timedelta(seconds=random.choice(gaps)) for _ in range(120)), initial=FIRST)
        points = [Point(at, random.choice(values), 1) for at in times]
        judging = Judging((kind, ""), random.choice([0.7, 1.6]), {}, {}, lambda point: None)
        replay = Replay(None, EARLIEST)
        replay.run(points, judging)
        assert all(isfinite(number) for _, value, band, _ in judging.measurements for number in (value, *band))
        assert Replay(replay.stored(), LATEST).series == replay.series


def test_sensitivity_scales_the_band():
    assert [bool(starts("volume", [*steady(30), 145], tolerance=one)) for one in (0.7, 1)] == [True, False]
    assert [bool(starts("volume", [*steady(30), 120], tolerance=one)) for one in (1, 1.6)] == [True, False]


def test_a_dropped_or_retyped_column_is_unusual_and_an_added_or_respelled_one_is_not():
    shapes = [{"id": "int4"}, {"id": "integer", "tax": "numeric"}, {"id": "integer", "tax": "text"}, {"id": "integer"}]
    schemas = {key: Schema(tuple(Column(*item) for item in shape.items())) for key, shape in enumerate(shapes, 1)}
    ids = [*[1] * 10, 2, 3, 2, 4]
    found = judged(
        "schema", [replace(point, detail=key) for point, key in zip(points_of(ids), ids, strict=True)], schemas=schemas
    )
    assert [([(one.name, one.after) for one in each.columns], each.ending) for each in found] == [
        ([("tax", "text")], "recovered"),
        ([("tax", None)], ""),
    ]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_no_rhythm_raises_a_false_alarm_and_every_one_shows_a_stop(rhythm, zone):
    times = RHYTHMS[rhythm](Random(zone), 400 if rhythm in ("monthly", "first Monday") else 100, zone)
    (anomaly,) = judged("freshness", writes([*times, times[-1] + timedelta(days=100)]))
    assert anomaly.good_at == times[-1]


def test_a_daily_table_is_overdue_six_hours_after_its_time():
    (anomaly,) = judged("freshness", [*points_of([0] * 20), *points_of([0], first=FIRST + timedelta(days=22))])
    assert (anomaly.at, anomaly.ended_at) == (FIRST + timedelta(days=20, hours=6), FIRST + timedelta(days=22))


def test_a_job_that_stops_working_at_weekends_is_learned_after_two():
    times = [FIRST + timedelta(days=day) for day in range(70) if day < 21 or day % 7 < 5]
    assert len(judged("freshness", writes(times))) == 2


def test_a_schedule_excuses_a_silence_that_the_history_has_never_shown():
    times = [FIRST + timedelta(days=day) for day in range(70) if (FIRST + timedelta(days=day)).month != 2]
    schedule = {"crons": ["30 5 * 1,3 *"], "zone": "UTC"}
    assert len(judged("freshness", writes(times))) == 1
    assert judged("freshness", writes(times), schedule=lambda point: next_write(schedule, point.at)) == []


@pytest.mark.parametrize(
    "schedule",
    [{"crons": ["soon"]}, {"crons": []}, {"crons": [5]}, {"crons": ["0 0 * * *"], "zone": "../x"}, {"seconds": 1e30}],
)
def test_a_schedule_that_cannot_be_read_gives_no_time(schedule):
    assert next_write(schedule, FIRST) is None


@pytest.mark.parametrize("kind", ["volume", "value", "freshness"])
def test_the_state_is_no_larger_after_a_year_than_after_two_months(kind):
    def stored(days):
        replay = Replay(None, EARLIEST)
        replay.run(points_of(steady(days)), Judging((kind, ""), 1, {}, {}, lambda point: None))
        return len(replay.stored())

    assert stored(365) < 1.1 * stored(60) < 6000
