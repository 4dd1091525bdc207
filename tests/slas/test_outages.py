"""SLAs that are missed because a producer is silent share one incident, and our own downtime blames no producer."""

import pytest
from django.core.management import call_command

from lineage.store.models import Job
from observe.incidents.models import Incident
from observe.incidents.queries import downstream_of, suspects
from tests.support.derived import open_incidents
from tests.support.events import event, parent
from tests.support.world import hour, table, write

DAY = 14


def learn(world, names="ab", days=DAY):
    world.jump(hour("12:00", DAY - 1))
    world.load(*(write(name, hour("01:00", day)) for name in names for day in range(DAY - days, DAY)))


def promise(world, names, deadline="01:10"):
    for name in names:
        world.sla(f"sla-{name}", dataset=table(name), deadline=deadline)


def deliver(world, names, time="13:00"):
    world.live(*(write(name, hour(time, DAY)) for name in names))
    world.wait()


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("deadline", ["01:10", "11:00"])
def test_misses_join_the_outage_that_monitors_find_before_or_after_them(world, names, deadline):
    learn(world)
    promise(world, names, deadline)
    for time in ("10:00", "11:30"):
        world.go(hour(time, DAY))
        world.wait()
    (incident,) = open_incidents()
    assert (incident.origin.producer, incident.failures.count()) == ("tests", 2 + len(names))
    call_command("rebuild")
    deliver(world, "a")
    assert open_incidents() == [incident]
    deliver(world, "b", "14:00")
    assert (open_incidents(), world.labels()[-1], world.labels().count("Resolved")) == ([], "Resolved", 1)
    assert Incident.objects.exclude(state="merged").count() == 1


def test_misses_alone_show_an_outage(world):
    learn(world, "abc", days=2)
    promise(world, "ab")
    promise(world, "c", "03:00")
    world.go(hour("04:00", DAY))
    (incident,) = open_incidents()
    assert incident.origin.summary == "No events are arriving from any job in the namespace `tests`."
    deliver(world, "abc")
    assert world.labels() == ["Error", "Resolved"]


@pytest.mark.parametrize(("dag", "origins"), [(None, ["load_a", "load_b"]), ("nightly", ["nightly"])])
def test_while_other_jobs_report_only_misses_of_one_dag_share_an_incident(world, dag, origins):
    facets = {"parent": parent(dag, dag)} if dag else {}
    world.live(*(write(name, hour("01:00"), **facets) for name in "ab"))
    promise(world, "ab")
    world.live(event("other", hour("01:00", 1)))
    world.go(hour("02:00", 1))
    assert sorted(one.origin.job.name for one in open_incidents()) == origins


def test_a_job_that_stopped_before_the_outage_keeps_its_own_incident(world):
    learn(world)
    world.load(write("c", hour("01:00", 5)))
    world.sla(dataset=table("c"), freshness="2d")
    world.live(event("other", hour("12:30", DAY - 1)))
    world.go(hour("11:00", DAY))
    assert sorted(one.origin.producer or one.origin.job.name for one in open_incidents()) == ["load_c", "tests"]


def test_an_outage_still_reaches_the_owners_of_its_jobs_and_of_products_downstream(world):
    learn(world, days=2)
    world.load(write("mart", hour("02:00", DAY - 1), inputs=["b"]))
    Job.objects.filter(name="load_b").update(owners=["finance"])
    world.apply(
        routes={"name": "finance", "owners": ["finance"], "emails": "finance@example.org"},
        products=[{"name": "sales", "datasets": [table("mart")], "owner": "sales@example.org"}],
    )
    promise(world, "ab")
    world.go(hour("02:00", DAY))
    assert (len(open_incidents()), world.labels("finance@example.org")) == (1, ["Error"])
    assert world.labels("sales@example.org") == ["Error"]


def test_the_title_of_an_outage_that_misses_show_names_the_silence(world):
    learn(world, "abc", days=2)
    promise(world, "abc")
    world.go(hour("02:00", DAY))
    assert world.subjects() == ["[Error] 3 SLAs missed: no events are arriving from any job in the namespace tests"]


@pytest.mark.parametrize("promised", ["ab", ""])
def test_an_outage_lists_its_late_tables_and_those_below_and_makes_none_suspect(world, promised):
    learn(world, days=2 if promised else DAY)
    world.load(write("mart", hour("02:00", DAY - 1), inputs=["b"]))
    promise(world, promised)
    world.go(hour("11:00", DAY))
    (incident,) = open_incidents()

    def listed():
        return dict(downstream_of(incident).values_list("dataset__name", "depth"))

    assert (listed(), incident.impact_count, suspects().count()) == ({"a": 1, "b": 1, "mart": 2}, 2, 0)
    deliver(world, "a")
    assert listed() == {"b": 1, "mart": 2}
    deliver(world, "b", "14:00")
    assert (open_incidents(), set(listed())) == ([], {"a", "b", "mart"})
