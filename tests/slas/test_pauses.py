"""What happens during a pause is never judged, and an edit leaves each past run with its one period."""

import pytest

from observe.slas import changes
from observe.slas.models import Sla
from tests.support.events import at
from tests.support.world import check, hour, run, write


def pause(world, sla, start, end, *events):
    world.go(start)
    changes.set_paused(sla.id, True)
    world.live(*events)
    world.go(end)
    changes.set_paused(sla.id, False)
    world.wait()


def outcome(world):
    return Sla.objects.get().state, world.labels()


def verdicts(sla):
    return list(sla.periods.order_by("at").values_list("met", flat=True))


def test_failed_checks_in_pauses_never_count_and_a_later_one_does(world):
    sla = world.sla(quality="99%")
    world.live(check("orders", hour("01:00"), True))
    pause(world, sla, hour("02:00"), hour("03:00"), check("orders", hour("02:30"), False, severity="info"))
    pause(world, sla, hour("04:00"), hour("05:00"), check("orders", hour("04:30"), False, severity="info"))
    world.sla(quality="98%")
    world.send(check("orders", hour("02:40"), False, severity="info"))
    world.wait()
    assert outcome(world) == ("met", [])
    world.live(check("orders", hour("06:00"), False, severity="info"))
    world.wait()
    assert outcome(world) == ("missed", ["Error"])


@pytest.mark.parametrize(("passes", "state"), [(0, "missed"), (3, "met")])
def test_a_quality_miss_comes_back_unless_it_was_repaired_in_the_pause(world, passes, state):
    sla = world.sla(quality="70%")
    world.live(check("orders", hour("01:00"), False, severity="info"))
    pause(world, sla, hour("02:00"), hour("03:00"), *(check("orders", at(130 + n), True) for n in range(passes)))
    assert outcome(world) == (state, ["Error", "Closed"] + ["Error"] * (not passes))


@pytest.mark.parametrize("ending", [(None,), (hour("03:55"),), (hour("04:30"),)])
def test_a_run_that_overran_in_a_pause_has_no_verdict(world, ending):
    sla = world.sla(duration="30m")
    start, *rest = run("orders", hour("02:30"), *ending)
    pause(world, sla, hour("02:00"), hour("04:00"), start)
    world.live(*rest)
    world.wait()
    assert (outcome(world), verdicts(sla)) == (("pending", []), [])


def test_an_overrun_that_was_made_good_in_a_pause_is_not_revived_by_another_in_it(world):
    sla = world.sla(duration="30m")
    world.live(*run("orders", hour("00:10"), hour("01:00")))
    runs = [*run("orders", hour("02:10"), hour("02:20")), *run("orders", hour("02:30"), hour("03:30"))]
    pause(world, sla, hour("02:00"), hour("04:00"), *runs)
    assert (world.labels(), verdicts(sla)) == (["Error", "Closed"], [False])


@pytest.mark.parametrize("delivered", [True, False])
def test_a_deadline_in_a_pause_is_owed_only_if_nothing_came_since_the_miss(world, delivered):
    sla = world.sla(deadline="02:00")
    pause(world, sla, hour("03:00"), hour("03:00", 2), *[write("orders", hour("01:00", 1))] * delivered)
    assert world.labels() == ["Error", "Closed"] + ["Error"] * (not delivered)


@pytest.mark.parametrize("limits", [["5h"], ["5m"], ["5m", "5h", "30m"]])
def test_a_new_limit_leaves_past_periods_as_they_are(world, limits):
    sla = world.sla(duration="30m")
    world.live(*run("orders", hour("01:00"), hour("01:40")), *run("orders", hour("02:00"), hour("02:10")))
    world.live(*run("orders", hour("02:11"), hour("02:12"), "FAIL"))
    before = set(sla.periods.values_list("at", "met", "run_id"))
    for limit in limits:
        world.wait(60)
        world.sla(duration=limit)
    world.live(*run("orders", hour("02:20"), hour("02:22")))
    after = set(sla.periods.values_list("at", "met", "run_id"))
    assert (len(before), len(after), before < after) == (3, 4, True)


@pytest.mark.parametrize(("old", "new", "met"), [("30m", "5h", False), ("5h", "30m", False), ("4h", "5h", True)])
def test_a_run_that_is_under_way_at_an_edit_gets_one_period(world, old, new, met):
    sla = world.sla(duration=old)
    start, end = run("orders", hour("01:00"), hour("03:00"))
    world.live(start)
    world.go(hour("02:00"))
    world.sla(duration=new)
    world.live(end)
    assert verdicts(sla) == [met]
