"""Who hears of an anomaly, and when."""

import pytest

from observe.alerts.watching import set_watching
from observe.monitors.models import Anomaly
from observe.pipeline.changes.monitors import mark_anomalies
from tests.monitors.support import MART, RAW, day_of, history, learn
from tests.support import derived
from tests.support.events import at, dataset, event
from tests.support.world import table

TEAM = "team@example.org"


def thin_load(world):
    world.send(*day_of(14, rows=60))
    world.wait()


def test_the_default_recipients_get_one_summary_a_day(world):
    learn(world)
    thin_load(world)
    assert world.subjects() == []
    world.send(*day_of(14, rows=50, minute=25))
    world.go(at(9 * 60, 14))
    assert world.subjects() == ["[Summary] Monitors found 1 incident in the last day"]
    assert f"bad data in {RAW}" in world.text()
    world.jump(at(30, 15))
    world.send(*day_of(15))
    world.go(at(9 * 60, 15))
    assert world.labels() == ["Summary"]


@pytest.mark.parametrize(("recovers", "labels"), [(False, ["Summary"]), (True, [])])
def test_the_summary_waits_for_a_window_that_was_opened_after_the_anomaly(world, recovers, labels):
    learn(world)
    thin_load(world)
    window = {"name": "move", "datasets": ["*"], "start": at(7 * 60, 14).isoformat(), "duration": "20h"}
    world.apply(maintenance=[window])
    world.go(at(9 * 60, 14))
    assert world.labels() == []
    world.jump(at(30, 15))
    world.send(*(day_of(15) if recovers else day_of(15, rows=60)))
    world.go(at(9 * 60, 15))
    assert world.labels() == labels


@pytest.mark.parametrize(
    "promise",
    [
        {"products": [{"name": "Sales", "datasets": [table(MART)]}]},
        {"slas": [{"name": "fresh", "dataset": table(MART), "freshness": "3d", "warn_early": False}]},
    ],
)
def test_they_hear_at_once_where_a_product_or_an_sla_is_downstream(world, promise):
    learn(world)
    world.apply(**promise)
    thin_load(world)
    assert "wrote 60 rows to db.raw.orders; on a Tuesday it usually writes" in world.text()
    world.go(at(9 * 60, 14))
    world.jump(at(30, 15))
    world.send(*day_of(15))
    world.wait()
    assert world.labels() == ["Warning", "Resolved"]
    assert "How it ended" not in world.text()


def test_a_route_for_anomalies_hears_at_once_and_takes_them_out_of_the_summary(world):
    learn(world)
    world.apply(
        routes=[
            {"name": "monitors", "kinds": ["anomaly"], "emails": [TEAM]},
            {"name": "rest", "emails": ["x@example.org"]},
        ]
    )
    thin_load(world)
    world.go(at(9 * 60, 14))
    assert (world.labels(TEAM), world.labels("x@example.org"), world.labels()) == (["Warning"], [], [])


def test_a_watcher_of_a_table_downstream_hears_at_once(world, make_user):
    learn(world)
    set_watching(make_user("viewer", email=TEAM), derived.table(MART), True)
    thin_load(world)
    assert (world.labels(TEAM), world.labels()) == (["Warning"], [])


def test_the_last_message_says_that_a_person_ended_it(world):
    learn(world, tables=(RAW,))
    world.apply(products=[{"name": "Sales", "datasets": [table(RAW)]}])
    world.send(*day_of(14, rows=60, tables=(RAW,)))
    world.wait()
    mark_anomalies([Anomaly.objects.get()], "new_normal", "ana")
    world.tick()
    world.wait()
    assert f"The rows written anomaly on {RAW} was marked as the new normal by ana." in world.text()


def test_the_last_message_says_when_a_table_that_appends_still_lacks_its_rows(world):
    def load(day, rows):
        return event("load", at(0, day), outputs=[dataset(RAW, rows=rows)], sql=f"INSERT INTO {RAW} SELECT 1")

    world.apply(products=[{"name": "Sales", "datasets": [table(RAW)]}])
    for day in range(10):
        world.jump(at(30, day))
        world.send(load(day, 60 if day == 8 else 200))
        world.wait()
    assert world.labels() == ["Warning", "Resolved"]
    assert "Still to repair" in world.text()


def test_an_import_tells_nobody_but_a_table_that_becomes_overdue_after_it_does(world):
    world.apply(products=[{"name": "Sales", "datasets": [table(MART)]}])
    world.jump(at(30, 14))
    world.load(*history(14), *day_of(14, rows=60))
    world.go(at(9 * 60, 14))
    assert (len(derived.open_incidents()), world.labels()) == (1, [])
    world.go(at(7 * 60, 15))
    world.wait()
    assert world.subjects() == [f"[Warning] freshness anomaly: no new data in {RAW}"]
