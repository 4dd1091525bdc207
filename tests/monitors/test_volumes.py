"""What the volume monitor makes of reruns, steady tables, monthly peaks, first loads and changes of the clocks."""

from datetime import UTC, datetime, timedelta
from math import exp, pi, sin
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import pytest

from observe.monitors.replay import Replay
from observe.monitors.series import Judging, Point
from tests.support.series import FIRST, counts, judged, points_of, sizes, starts


def loads(days, rows=450, noise=0.03):
    random = Random(days)
    return [round(rows * exp(random.gauss(0, noise))) for _ in range(days)]


def with_reruns(values, reruns, reported=list, **options):
    """Judges three weeks of usual loads, then `values` a day apart, and then `reruns` an hour apart."""
    daily = [*loads(21), *values]
    hours = [*range(0, 24 * len(daily), 24), *(24 * len(daily) - 23 + hour for hour in range(len(reruns)))]
    rows = reported([*daily, *reruns])
    points = [Point(FIRST + timedelta(hours=hour), count, 1) for hour, count in zip(hours, rows, strict=True)]
    return [one.ending for one in judged("volume", points, **options)]


@pytest.mark.parametrize("reported", [list, sizes])
@pytest.mark.parametrize(
    ("load", "reruns", "ending"),
    [
        (130, [130], ""),
        (130, [130] * 9, ""),
        (250, [250], ""),
        (130, [0], ""),
        (130, [20], ""),
        (0, [0], ""),
        (1400, [0], ""),
        (130, [320], "recovered"),
        (250, [200], "recovered"),
        (130, [130, 450], "recovered"),
    ],
)
def test_only_a_rerun_that_brings_the_missing_rows_is_a_recovery(reported, load, reruns, ending):
    assert with_reruns([load], reruns, reported) == [ending]


def test_the_removal_of_a_doubled_load_an_hour_later_is_a_recovery():
    assert with_reruns([900], [-450], sizes) == ["recovered"]


@pytest.mark.parametrize(("before", "found"), [(5, []), (20, [21])])
def test_the_clean_up_of_a_fan_out_that_lasted_some_days_is_no_anomaly(before, found):
    assert starts("volume", sizes([1200, *[6] * before, 93, 11, -86, 6])) == found


def test_a_loss_far_beyond_the_extra_rows_is_no_clean_up():
    assert starts("volume", sizes([1200, *[6] * 20, 93, 6, -150, 6])) == [21, 23]


def test_a_rerun_that_replaces_the_table_must_be_whole_by_itself():
    assert with_reruns([250], [200], replaces=lambda point: True) == [""]
    assert with_reruns([450], [130], replaces=lambda point: True) == [""]
    assert with_reruns([450], [130], replaces=lambda point: False) == []


def test_a_table_that_is_replaced_with_only_the_newest_rows_twice_a_morning_is_usual():
    points = [
        Point(FIRST + timedelta(days=day, hours=hour), rows // share, 1)
        for day, rows in enumerate(loads(30))
        for hour, share in [(0, 1), (3, 7)]
    ]
    assert judged("volume", points[1:], replaces=lambda point: True) == []


def test_reruns_do_not_make_a_thin_load_the_new_normal():
    assert with_reruns([130] * 4, [130] * 8) == [""]


def test_an_empty_weekend_does_not_end_the_anomaly_of_a_thin_friday():
    values = [rows * (day % 7 < 5) for day, rows in enumerate(loads(29))]
    values[25] = 130
    (anomaly,) = judged("volume", points_of(values))
    assert anomaly.ended_at == FIRST + timedelta(days=28)


@pytest.mark.parametrize("hours", [1, 24])
@pytest.mark.parametrize(
    ("rows", "factor", "found"),
    [
        (40000, 0.75, True),
        (40000, 0.93, True),
        (40000, 0.98, False),
        (40000, 1.2, True),
        (200, 0.75, True),
        (40, 0.75, True),
        (40, 0.95, False),
        (40, 1.3, False),
        (5, 0.8, False),
    ],
)
def test_a_steady_table_has_a_narrow_band(hours, rows, factor, found):
    values = loads(10 * 24 // hours, rows, 0.0004)
    assert starts("volume", [*values, round(rows * factor)], hours) == [len(values)] * found


def test_a_table_that_is_measured_hourly_may_change_as_much_as_it_does_each_day():
    assert starts("volume", [rows for rows in loads(60, 40_000, 0.05) for _ in range(24)], hours=1) == []


def test_a_table_with_very_uneven_growth_may_not_lose_a_quarter_of_its_rows():
    random = Random(2)
    grown = sizes([5000, *(random.choice([0, 1, 40, 3000]) for _ in range(40))])
    assert starts("volume", [*grown, grown[-1] * 3 // 4])[-1:] == [41]


@pytest.mark.parametrize(
    ("noise", "rate", "days"), [(0.0004, 0.08, 1), (0.0004, 0.02, 6), (0.02, 0.08, 7), (0.05, 0.08, 10)]
)
@pytest.mark.parametrize("before", [14, 42])
def test_a_table_that_keeps_shrinking_is_noticed_within_days(noise, rate, days, before):
    values = loads(before + days, 40_000, noise)
    values[before:] = [round(rows * (1 - rate) ** day) for day, rows in enumerate(values[before:], 1)]
    (anomaly,) = judged("volume", points_of(values))
    assert anomaly.at >= FIRST + timedelta(days=before) and not anomaly.ending
    assert anomaly.value < anomaly.band.low <= anomaly.band.usual_low


def test_hourly_counts_that_shrink_by_8_percent_a_day_are_noticed_within_a_week():
    values = [rows * 0.92 ** max(0, hour / 24 - 28) for hour, rows in enumerate(loads(35 * 24, 40_000))]
    assert min(starts("volume", values, hours=1)) > 28 * 24


def test_the_day_after_a_holiday_may_be_half_a_holiday():
    values = [rows // (5 if day % 7 > 4 else 1) for day, rows in enumerate(loads(40, 5000))]
    values[28:30] = 1000, 2500
    values[37] = 2500
    assert starts("volume", values) == [37]


def test_a_load_far_below_all_recent_ones_is_unusual_however_noisy_they_were():
    random = Random(1)
    assert starts("volume", [*(random.choice([800, 1000, 1250]) for _ in range(60)), 440]) == [60]


@pytest.mark.parametrize(("noise", "rate"), [(0.0004, 0.002), (0.03, 0.01)])
def test_a_slow_decline_is_a_trend(noise, rate):
    assert starts("volume", [rows * (1 - rate) ** day for day, rows in enumerate(loads(120, 40_000, noise))]) == []


def test_loads_that_rose_by_chance_in_their_first_week_are_not_taken_for_growth_for_good():
    last = judged("volume", points_of([*sorted(loads(7)), *loads(40), 900]))[-1]
    assert (last.value, last.unit) == (900, "rows")


def is_payday(at):
    """This is the 20th, or the Friday before it."""
    return (at.day == 20 and at.weekday() < 5) or (at.day in (18, 19) and at.weekday() == 4)


@pytest.mark.parametrize("hours", [1, 24])
@pytest.mark.parametrize(
    "is_peak",
    [lambda at: at.day == 15, lambda at: at.day == 27, is_payday, lambda at: at.weekday() == 3 and 14 < at.day < 22],
)
def test_a_peak_on_any_day_of_the_month_is_unusual_only_twice(hours, is_peak):
    points = points_of(loads(250 * 24 // hours, 1000), hours)
    for point in points:
        point.value *= (5 if is_peak(point.at) else 1) * (0.5 if point.at.weekday() > 4 else 1)
    stray = next(point for point in points if (point.at.month, point.at.day) == (9, 9))
    stray.value *= 5
    assert [one.at.month for one in judged("volume", points)] == [1, 2, 9]


def test_a_day_of_the_month_that_has_stopped_peaking_is_judged_as_any_other():
    points = points_of(loads(170))
    for point in points:
        point.value *= 5 if point.at.day == 15 and point.at.month != 5 else 1
    assert [one.at.month for one in judged("volume", points)] == [1, 2, 6]


@pytest.mark.parametrize("reported", [list, lambda values: sizes([0, *values])])
@pytest.mark.parametrize("day", [7, 14, 21])
@pytest.mark.parametrize("first", [[5_000_000], [0, 5_000_000], [3_000_000, 2_000_000]])
def test_a_first_load_of_all_history_sets_no_weekday(reported, first, day):
    values = [*first, *loads(28, 1000)[len(first) :]]
    assert starts("volume", reported(values)) == []
    values[day] = 20_000
    rows = reported(values)
    assert starts("volume", rows) == [day + len(rows) - len(values)]


def test_history_that_is_loaded_in_many_runs_sets_no_rhythm():
    backfill = points_of(loads(100), hours=0.05, first=FIRST - timedelta(days=1))
    values = [rows // (2 if day % 7 > 4 else 1) for day, rows in enumerate(loads(30))]
    (anomaly,) = judged("volume", backfill + points_of([*values, 1400]))
    assert (anomaly.value, anomaly.when) == (1400, "on a Wednesday")


def test_a_backfill_in_the_first_week_is_forgotten_once_its_weekday_has_been_usual():
    values = loads(20)
    values[3], values[17] = 900_000, 9000
    assert starts("volume", values) == [17]


DAYS = {
    "office hours": lambda at: 5000 if at.weekday() < 5 and 9 <= at.hour < 17 else 200,
    "one nightly batch": lambda at: 9000 if at.hour == 4 else 200,
    "a wave": lambda at: 2000 * (1.1 + sin(at.hour * pi / 12)),
}


def by_the_clock(shape, zone, change, every=1):
    """Gives three weeks of loads before a change of the clocks, and three after it."""
    start = datetime.fromisoformat(change).replace(tzinfo=UTC) - timedelta(days=21)
    points = points_of(loads(42 * 24, 1000), 1, start)
    for point in points:
        point.value = round(point.value * DAYS[shape](point.at.astimezone(ZoneInfo(zone))) / 1000)
    return [point for point in points if point.at.astimezone(ZoneInfo(zone)).hour % every == 0]


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("shape", DAYS)
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/New_York", "2026-03-08"),
        ("America/New_York", "2026-11-01"),
        ("Europe/Berlin", "2026-03-29"),
        ("Europe/Berlin", "2026-10-25"),
        ("Australia/Sydney", "2026-04-05"),
        ("Pacific/Auckland", "2026-09-27"),
        ("America/Santiago", "2025-09-07"),
        ("Africa/Cairo", "2025-04-25"),
        ("Asia/Tokyo", "2026-10-25"),
    ],
)
def test_a_change_of_the_clocks_is_no_anomaly_and_hides_none(shape, zone, change, every):
    points = by_the_clock(shape, zone, change, every)
    thin = max(points[24 * 24 // every :][: 24 // every], key=lambda point: point.value)
    thin.value = 3
    assert [one.at for one in judged("volume", points)] == [thin.at]


@pytest.mark.parametrize(("days_before", "hours"), [(2, 1), (4, 1), (6, 1), (3, 0.25), (9, 0.25)])
@pytest.mark.parametrize(("zone", "change"), [("America/New_York", "2026-11-01"), ("Europe/London", "2026-03-29")])
def test_the_clocks_may_change_while_a_monitor_learns_and_between_quarter_hours(zone, change, days_before, hours):
    start = datetime.fromisoformat(change).replace(tzinfo=UTC) - timedelta(days=days_before)
    points = points_of(loads(int(17 * 24 / hours), 1000), hours, start)
    for point in points:
        point.value *= DAYS["office hours"](point.at.astimezone(ZoneInfo(zone))) / 1000
    assert judged("volume", points) == []


@pytest.mark.parametrize("day", ["2026-07-08", "2026-11-04"])
def test_a_first_hour_that_is_as_quiet_as_the_night_is_unusual_where_the_clocks_have_not_changed(day):
    points = by_the_clock("office hours", "UTC", day)
    thin = points[21 * 24 + 9]
    thin.value = 200
    assert [one.at for one in judged("volume", points)] == [thin.at]


def test_a_baseline_that_the_first_release_stored_goes_on_judging():
    """The checkpoint has learned the first 54 days of this history, and the 55th is the last of February."""
    stored = (Path(__file__).parents[1] / "data/first_volume_checkpoint.msgpack").read_bytes()
    values = counts("peak at month end", Random(1), 60)
    values[57] //= 3
    judging = Judging(("volume", "job"), 1, {}, {}, lambda point: None)
    Replay(stored).run(points_of(values), judging)
    assert (len(judging.measurements), [one.value for one in judging.stretches.values()]) == (6, [values[57]])
