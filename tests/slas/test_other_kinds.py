import random
from datetime import timedelta

import pytest

from observe.incidents.models import Incident
from observe.slas.judging import judge
from observe.slas.models import Sla
from tests.support.events import START, at
from tests.support.world import REJUDGE_EVERY, check, hour, job, run, table, write


def state():
    return Sla.objects.get().state


def misses(sla):
    return list(sla.misses.order_by("started_at").values_list("started_at", "ended_at"))


def test_a_table_goes_stale_at_its_limit_and_a_write_refreshes_it(world):
    world.send(write("orders", hour("00:00")))
    sla = world.sla(freshness="6h")
    world.go(hour("05:59"))
    assert state() == "met"
    world.live(*run("orders", hour("06:30"), hour("07:00")))
    world.wait()
    assert misses(sla) == [(hour("06:00"), hour("07:00"))]
    assert (state(), world.labels()) == ("met", ["Error", "Resolved"])


def test_a_table_that_was_never_written_gets_one_period(world):
    world.sla(freshness="6h")
    world.go(hour("05:59"))
    assert state() == "pending"
    world.go(hour("06:00"))
    assert Sla.objects.get().reason == "No job has been seen to write `orders`."


def test_a_table_that_is_stale_already_is_missed_from_the_start(world):
    world.send(write("orders", hour("00:00", -3)))
    assert misses(world.sla(freshness="6h")) == [(START, None)]


def test_a_write_whose_checks_fail_makes_it_no_fresher(world):
    sla = world.sla(freshness="6h")
    world.live(write("orders", hour("00:00")), write("orders", hour("05:00")), check("orders", hour("05:10"), False))
    assert state() == "met"
    world.go(hour("06:30"))
    assert misses(sla) == [(hour("06:00"), None)]


def test_a_long_backfill_makes_it_no_fresher(world):
    def for_day(day, when):
        return write("orders", when, nominalTime={"nominalStartTime": at(day=day).isoformat()})

    sla = world.sla(freshness="6h")
    world.live(for_day(0, hour("00:10")), *(for_day(day - 20, at(240 + 20 * day)) for day in range(12)))
    world.go(hour("12:00"))
    assert misses(sla) == [(hour("06:10"), None)]


def test_a_late_event_that_only_moves_the_start_of_a_miss_alerts_no_more(world):
    sla = world.sla(freshness="2h")
    world.live(write("orders", hour("00:00")))
    world.go(hour("05:00"))
    world.send(write("orders", hour("01:00")))
    world.wait()
    assert (misses(sla), world.labels()) == ([(hour("03:00"), None)], ["Error"])


def test_editing_a_missed_sla_keeps_its_one_incident(world):
    world.send(write("orders", hour("00:00", -1)))
    world.sla(freshness="2h")
    world.wait()
    sla = world.sla(freshness="3h")
    world.wait()
    assert (misses(sla), world.labels()) == ([(START, None)], ["Error"])
    world.sla(freshness="3d")
    world.wait()
    assert world.labels() == ["Error", "Closed"]


def test_freshness_is_scored_by_the_day(world):
    world.sla(freshness="26h")
    world.live(*(write("orders", hour("01:00", day)) for day in (0, 1, 3)), write("orders", hour("23:00", 3)))
    world.go(hour("12:00", 4))
    assert Sla.objects.get().recent == "mmxxm"
    assert Sla.objects.get().hit_rate == 0.6


def test_a_run_that_died_after_its_start_is_caught(world):
    sla = world.sla(job=job("load_orders"), duration="30m")
    world.live(*run("orders", hour("01:00"), hour("01:20")), *run("orders", hour("02:00")))
    world.go(hour("02:29"))
    assert state() == "met"
    world.go(hour("02:30"))
    assert "did not end within 30m" in Sla.objects.get().reason
    world.wait()
    world.live(*run("orders", hour("03:00"), hour("03:10")))
    world.wait()
    assert (Sla.objects.get().recent, world.labels()) == ("mxm", ["Error", "Resolved"])
    assert misses(sla) == [(hour("02:30"), hour("03:10"))]


def test_an_overrun_that_is_reported_only_afterwards_still_alerts(world):
    world.sla(duration="30m")
    world.go(hour("02:00"))
    world.send(*run("orders", hour("01:00"), hour("01:59")))
    world.wait()
    assert (state(), world.labels()) == ("missed", ["Error"])


def test_a_late_end_event_clears_a_run(world):
    sla = world.sla(job=job("load_orders"), duration="30m")
    start, end = run("orders", hour("01:00"), hour("01:20"))
    world.live(start)
    world.go(hour("04:00"))
    world.send(end)
    assert (Sla.objects.get().recent, misses(sla)) == ("m", [])


def test_quality_is_the_share_of_passing_results_in_the_window(world):
    sla = world.sla(quality="75%", window="6h")
    assert state() == "pending"
    world.live(*(check("orders", at(60 * number), number != 4) for number in range(1, 5)))
    assert Sla.objects.get().reason == "75% of checks pass."
    world.live(check("orders", hour("05:00"), False))
    assert Incident.objects.get().failures.filter(kind="sla").exists()
    world.live(*(check("orders", at(60 * number), True) for number in range(6, 12)))
    assert misses(sla) == [(hour("05:00"), hour("10:00"))]


def test_quality_falls_by_the_clock_as_passes_leave_the_window(world):
    sla = world.sla(quality="50%", window="2h")
    world.live(check("orders", hour("01:00"), True), check("orders", hour("02:00"), False))
    world.go(hour("05:00"))
    assert misses(sla) == [(hour("03:00"), hour("04:00"))]


def test_judging_again_every_hour_repeats_no_miss_period_or_alert(world, monkeypatch):
    monkeypatch.setattr(judge, "REJUDGE_EVERY", REJUDGE_EVERY)
    terms = [{"deadline": "02:00"}, {"freshness": "2h"}, {"duration": "2h"}, {"quality": "50%"}]
    slas = [world.sla(f"sla{n}", dataset=table(f"t{n}"), **each) for n, each in enumerate(terms)]
    world.send(*run("t2", hour("00:00")), check("t3", hour("00:00"), False))
    world.go(hour("02:10"))
    sent = world.subjects()
    world.go(hour("05:30"))
    assert [misses(sla) for sla in slas] == [[(hour("02:00"), None)]] * 3 + [[(START, None)]]
    assert set(Sla.objects.values_list("recent", "judged_until")) == {("x", hour("05:00"))}
    assert world.subjects() == sent
    assert len(sent) == 4


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_the_record_is_the_same_however_late_the_events_arrive(world, seed):
    rng = random.Random(seed)
    terms = [{"deadline": "0 */3 * * *"}, {"freshness": "2h"}, {"duration": "25m"}, {"quality": "70%", "window": "4h"}]
    slas = {
        name: [world.sla(f"{name}{n}", dataset=table(name), **each) for n, each in enumerate(terms)] for name in "ab"
    }
    arrivals, start = [], START
    while (start := start + timedelta(minutes=rng.randint(50, 200))) < hour("16:00"):
        end, passes = start + timedelta(minutes=rng.randint(5, 35)), rng.random() < 0.7
        for name in "ab":
            for each in [*run(name, start, end), check(name, end + timedelta(minutes=9), passes)]:
                lateness = timedelta(minutes=rng.choice([0, 0, 20, 150]) * (name == "b"))
                arrivals.append((START.fromisoformat(each["eventTime"]) + lateness, each))
    for moment, each in sorted(arrivals, key=lambda arrival: arrival[0]):
        world.jump(moment)
        world.send(each)
    world.jump(hour("20:00"))
    world.tick()
    for prompt, late in zip(*slas.values(), strict=True):
        periods = [list(sla.periods.order_by("at").values_list("at", "met", "delivered_at")) for sla in (prompt, late)]
        assert periods[0] == periods[1] != []
        assert misses(prompt) == misses(late)
