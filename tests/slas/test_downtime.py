"""Events that were due while this server was down may have been lost, so their absence blames no producer."""

import pytest
from django.core.management import call_command

from observe.monitors.models import Downtime
from observe.operations.health import note_absence, record_beat
from observe.slas.models import Sla
from tests.support.derived import open_incidents
from tests.support.world import hour, run, table, write

DAY = 14
DOWN = "This server was down from"


def learn(world, names="ab"):
    world.jump(hour("12:00", DAY - 1))
    world.load(*(write(name, hour("01:00", day)) for name in names for day in range(DAY)))


def down(world, start, end):
    world.go(start)
    record_beat()
    world.jump(end)
    note_absence()
    record_beat()


def test_a_gap_is_recorded_once_and_from_the_last_sign_of_life(world):
    record_beat()
    world.live(write("a", hour("00:30")))
    world.jump(hour("02:00"))
    note_absence()
    for _ in range(3):
        world.wait(15)
        record_beat()
    assert list(Downtime.objects.values_list("started_at", "ended_at")) == [(hour("00:30"), hour("02:00"))]


@pytest.mark.parametrize(
    ("start", "end", "is_ours"), [("00:30", "02:30", True), ("00:30", "01:30", True), ("01:50", "02:30", False)]
)
def test_a_miss_blames_a_job_only_if_the_server_was_up_at_its_turn(world, start, end, is_ours):
    learn(world)
    for name in "ab":
        world.sla(name, dataset=table(name), deadline="02:00")
    down(world, hour(start, DAY), hour(end, DAY))
    world.go(hour("02:31", DAY))
    world.wait()
    assert {(DOWN in sla.reason, "never started" in sla.reason) for sla in Sla.objects.all()} == {
        (is_ours, not is_ours)
    }
    assert {one.origin.confidence for one in open_incidents()} == {"low" if is_ours else "high"}
    assert (DOWN in world.text()) == is_ours


def test_a_job_that_misses_its_next_turn_too_is_blamed(world):
    learn(world, "a")
    world.sla(dataset=table("a"), deadline="02:00")
    down(world, hour("00:30", DAY), hour("01:30", DAY))
    world.go(hour("03:00", DAY + 1))
    assert Sla.objects.get().reason == "`load_a` never started, so `a` is late."
    (incident,) = open_incidents()
    assert not any(one.origin.after_downtime for one in incident.failures.filter(kind="sla"))


def test_a_run_whose_end_may_have_been_lost_is_not_called_slow(world):
    world.sla(duration="30m")
    world.live(*run("orders", hour("01:00")))
    down(world, hour("01:05"), hour("01:25"))
    world.go(hour("02:00"))
    assert DOWN in world.text() and "slow run" not in world.subjects()[0]


@pytest.mark.parametrize("names", ["a", "ab"])
def test_the_alert_of_overdue_tables_names_our_downtime(world, names):
    learn(world, names)
    world.apply(routes={"name": "all", "kinds": ["anomaly"], "emails": "all@example.org"})
    down(world, hour("00:30", DAY), hour("11:00", DAY))
    world.tick()
    world.wait()
    (mail,) = world.mail("all@example.org")
    text = mail.get_body(["plain"]).get_content()
    assert mail["subject"].startswith("[Warning] After this server's downtime: ")
    assert DOWN in text and "(low confidence)" in text


def blame():
    (incident,) = open_incidents()
    return incident.origin.confidence, DOWN in incident.origin.summary, "downtime" in incident.title


@pytest.mark.parametrize("names", ["a", "ab"])
def test_the_incident_of_overdue_tables_names_our_downtime_until_the_next_turn_is_missed(world, api, names):
    learn(world, names)
    down(world, hour("00:30", DAY), hour("11:00", DAY))
    world.tick()
    assert blame() == ("low", True, True)
    (shown,) = api("read").get("/api/v1/incidents?state=open").json()["items"]
    assert shown["origin"]["confidence"] == "low"
    call_command("rebuild")
    world.go(hour("00:50", DAY + 1))
    assert blame() == ("low", True, True)
    world.go(hour("02:00", DAY + 1))
    assert blame() == ("high", False, False)


@pytest.mark.parametrize("names", ["a", "ab"])
def test_the_daily_summary_names_our_downtime(world, names):
    learn(world, names)
    down(world, hour("00:30", DAY), hour("07:30", DAY))
    world.tick()
    world.go(hour("08:05", DAY))
    assert world.labels() == ["Summary"]
    assert DOWN in world.text() and "No events are arriving" not in world.text()


def test_downtime_that_is_recorded_after_the_monitors_have_looked_still_counts(world):
    learn(world)
    world.go(hour("00:30", DAY))
    record_beat()
    world.jump(hour("11:00", DAY))
    world.tick()
    assert blame() == ("high", False, False)
    record_beat()
    world.tick()
    assert blame() == ("low", True, True)
