"""A table that does not change finishes learning, and is watched."""

import pytest
from django.core.management import call_command

from observe.monitors.models import Anomaly, Monitor
from observe.monitors.queries import reason
from observe.pipeline.changes.monitors import mark_anomalies
from tests.support.derived import facts
from tests.support.events import at, event
from tests.warehouses.test_lookups import look


@pytest.fixture
def countries(shop):
    shop.fill("countries", "id INT, name TEXT", [(n, f"country {n}") for n in range(40)])
    shop.run("CREATE TABLE kept AS SELECT * FROM countries")
    shop.connect(measure=True, tables=["countries"])
    return shop


def states():
    return set(Monitor.objects.filter(kind__in=["freshness", "volume", "schema"]).values_list("kind", "state"))


def anomalies(kind="volume"):
    return list(Anomaly.objects.filter(kind=kind).order_by("at").values_list("sentence", "ending"))


def change(shop, day, *statements):
    shop.world.jump(at(-1, day))
    shop.run(*statements)
    look(shop, day)


@pytest.mark.slow
def test_it_is_watched_after_a_week_and_a_corrected_or_added_row_is_no_alarm(countries):
    look(countries, 6)
    assert {state for _, state in states()} == {"learning"}
    look(countries, 8)
    assert states() == {("freshness", "dormant"), ("volume", "watching"), ("schema", "watching")}
    assert reason(Monitor.objects.get(kind="freshness"), None).startswith("The table seldom changes")
    change(countries, 9, "UPDATE countries SET name = 'x' WHERE id = 1", "INSERT INTO countries VALUES (40, 'y')")
    change(countries, 10, "DELETE FROM countries WHERE id < 2")
    assert (Anomaly.objects.count(), ("volume", "watching") in states()) == (0, True)


@pytest.mark.slow
def test_lost_rows_are_noticed_each_time_and_a_rebuild_finds_the_same(countries):
    for day in (9, 11):
        change(countries, day, "DELETE FROM countries WHERE id >= 30")
        change(countries, day + 1, "INSERT INTO countries SELECT * FROM kept WHERE id >= 30")
    assert anomalies() == [("`countries` had 30 rows; it usually has 40.", "recovered")] * 2
    before = facts()
    call_command("rebuild")
    assert facts() == before


def test_a_second_load_and_a_dropped_column_are_noticed_and_can_be_the_new_normal(countries):
    change(countries, 9, "INSERT INTO countries SELECT * FROM kept", "ALTER TABLE countries DROP COLUMN name")
    assert anomalies("schema") == [("In `countries`, the column `name` is gone.", "")]
    mark_anomalies(list(Anomaly.objects.all()), "new_normal", "ana")
    change(countries, 10, "INSERT INTO countries VALUES (99)")
    assert anomalies() == [("`countries` had 80 rows; it usually has 40.", "new_normal")]


def test_the_monitors_of_a_job_that_ran_once_do_not_learn_for_ever(world):
    world.send(event("seed", outputs=["countries"]))
    world.go(at(day=29))
    assert states() == {("freshness", "learning")}
    world.go(at(day=31))
    assert states() == {("freshness", "dormant")}
