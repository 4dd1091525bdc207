"""A failure that moves to another incident, or to another table, takes its alerts with it."""

import pytest

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.store.models import Dataset
from observe.incidents import actions
from observe.incidents.models import Failure
from observe.slas.changes import set_paused
from tests.support.derived import open_incidents
from tests.support.events import NAMESPACE
from tests.support.world import check, hour, run, table, write

OWNER = "owner@example.org"


def merge(world):
    alias = aliases.confirm(DatasetName(NAMESPACE, "orders"), DatasetName(NAMESPACE, "twin"), "admin")
    world.tick()
    return alias


def part(world, alias):
    aliases.undo(alias)
    world.tick()
    world.wait()


def test_a_miss_that_the_undoing_of_a_merge_reveals_is_sent(world):
    world.live(write("twin", hour("00:10")), write("orders", hour("00:20")))
    alias = merge(world)
    world.sla(dataset=table("twin"), freshness="1h")
    world.live(write("orders", hour("01:00")))
    world.go(hour("01:30"))
    assert world.labels() == []
    part(world, alias)
    assert world.labels() == ["Error"]


def test_whoever_heard_of_a_miss_hears_that_a_merge_has_ended_it(world):
    world.live(write("twin", hour("00:10")))
    world.sla(dataset=table("twin"), freshness="1h")
    world.live(write("orders", hour("01:00")))
    world.go(hour("01:30"))
    merge(world)
    world.wait()
    assert world.labels() == ["Error", "Closed"]


def test_an_incident_that_parts_from_another_is_sent(world):
    world.live(*(check(name, hour("00:10"), True) for name in ("orders", "twin")))
    alias = merge(world)
    world.live(*(check(name, hour("01:00"), False) for name in ("orders", "twin")))
    world.wait()
    assert world.labels() == ["Error"]
    part(world, alias)
    world.live(check("orders", hour("02:00"), True), check("twin", hour("03:00"), True))
    world.wait()
    assert world.labels() == ["Error", "Error", "Resolved", "Resolved"]


def test_a_miss_stops_blaming_the_twin_when_the_merge_is_undone(world):
    world.live(write("twin", hour("00:10")), write("orders", hour("00:20")))
    alias = merge(world)
    world.sla(dataset=table("twin"), freshness="1h")
    world.live(*run("orders", hour("00:30"), hour("00:40"), "FAIL"))
    world.go(hour("01:30"))
    assert len(open_incidents()) == 1
    part(world, alias)
    assert sorted(one.origin.job.name for one in open_incidents()) == ["load_orders", "load_twin"]


def test_an_incident_follows_its_miss_into_that_of_a_failed_job(world):
    sla = world.sla(duration="10m", owner=OWNER)
    start, failure = run("orders", hour("01:00"), hour("02:00"), "FAIL")
    world.live(*run("orders", hour("00:10"), hour("00:12"), "FAIL"), write("orders", hour("00:20")), start)
    world.go(hour("01:30"))
    for paused in (True, False):
        set_paused(sla.id, paused)
        world.wait(5)
    world.live(failure)
    world.wait()
    assert (len(open_incidents()), world.labels(OWNER)) == (1, ["Error"])
    world.live(write("orders", hour("03:00")))
    world.wait()
    assert (open_incidents(), world.labels(OWNER)) == ([], ["Error", "Resolved"])


def test_a_second_miss_that_joins_a_failed_check_is_not_called_resolved(world):
    world.live(write("orders", hour("00:10")))
    world.sla(freshness="1h", owner=OWNER)
    world.live(write("orders", hour("01:30")))
    world.go(hour("02:40"))
    assert world.labels(OWNER) == ["Error", "Resolved", "Error"]
    world.send(write("orders", hour("02:39")), check("orders", hour("02:40"), False))
    world.wait()
    assert (len(open_incidents()), world.labels(OWNER)) == (1, ["Error", "Resolved", "Error"])


def test_an_sla_that_is_moved_to_production_takes_no_old_incident_along(world):
    world.apply(environments=[{"name": "dev", "datasets": ["twin"]}])
    world.live(write("twin", hour("00:10")), *run("twin", hour("00:20"), hour("00:30"), "FAIL"))
    world.sla(dataset=table("twin"), freshness="1h")
    world.go(hour("01:30"))
    world.send(write("orders", hour("01:30")))
    world.sla(freshness="1h")
    world.wait()
    assert (len(open_incidents()), world.labels()) == (1, [])


def test_what_was_closed_by_hand_stays_closed_through_a_merge_and_its_undoing(world):
    world.live(*(one for name in ("orders", "twin") for one in (write(name, 1), check(name, 2, True))))
    world.live(*run("orders", hour("00:20"), hour("00:30"), "FAIL"))
    world.live(check("orders", hour("03:00"), False, "note"), check("orders", hour("03:01"), True, "note"))
    world.live(check("twin", hour("03:30"), False))
    world.wait()
    failed_job, closed = open_incidents()
    actions.resolve(closed, "ann")
    world.wait()
    sent = world.labels()
    part(world, merge(world))
    closed.refresh_from_db()
    assert (open_incidents(), closed.ending, closed.state, world.labels()) == (
        [failed_job],
        "by_hand",
        "resolved",
        sent,
    )


def test_what_was_reopened_after_it_parted_stays_open_through_another_merge(world):
    world.live(*run("orders", hour("00:20"), hour("00:30"), "FAIL"))
    world.live(check("twin", hour("01:00"), False))
    alias = merge(world)
    world.wait()
    [merged] = open_incidents()
    actions.resolve(merged, "ann")
    part(world, alias)
    actions.reopen(Failure.objects.get(kind="check").incident, "ann")
    world.wait()
    sent = world.labels()
    merge(world)
    world.wait()
    assert (open_incidents(), world.labels()) == ([merged], sent)


@pytest.mark.parametrize("promised", ["orders", "twin"])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_miss_follows_its_table_into_a_merge(world, promised, is_known):
    both = [check(name, hour("00:10"), True) for name in ("orders", "twin")]
    world.live(*both * is_known)
    world.sla(dataset=table(promised), deadline="02:00")
    world.go(hour("03:00"))
    world.live(*both)
    merge(world)
    world.wait()
    [incident] = open_incidents()
    assert (incident.dataset_id, world.labels()) == (Dataset.objects.get().id, ["Error"])


def test_a_miss_that_was_merged_in_is_not_closed_when_it_moves_on(world):
    world.live(write("orders", hour("00:10")), write("twin", hour("00:11")))
    sla = world.sla(freshness="30m", owner=OWNER)
    for time, paused in (("01:00", True), ("01:10", False)):
        world.go(hour(time))
        set_paused(sla.id, paused)
    start, failure = run("twin", hour("01:20"), hour("01:30"), "FAIL")
    world.live(start)
    alias = merge(world)
    world.live(failure)
    world.wait()
    part(world, alias)
    heard = world.labels(OWNER)
    merge(world)
    world.wait()
    assert (len(open_incidents()), world.labels(OWNER)) == (1, heard)


def test_an_incident_stays_with_its_failed_check_and_not_with_an_ended_miss(world):
    world.live(write("orders", hour("00:10")), write("twin", hour("00:11")))
    alias = merge(world)
    sla = world.sla(quality="100%")
    world.live(check("twin", hour("01:00"), False))
    world.wait()
    set_paused(sla.id, True)
    (incident,) = open_incidents()
    part(world, alias)
    assert (open_incidents(), world.labels()) == ([incident], ["Error"])
