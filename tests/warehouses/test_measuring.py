"""A connection gives monitors figures where events carry none, and raises no false alarm."""

import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from lineage.ingest import log
from lineage.store.models import Observation
from observe.incidents.backlog import measure_backlog
from observe.incidents.models import Incident
from observe.monitors.models import Anomaly, Monitor
from observe.pipeline.retention.prune import prune
from observe.warehouses.models import MeasuredTable
from tests.support.derived import facts, statuses, table
from tests.support.events import assertion, at, checked, event
from tests.warehouses.support import evidence, incident, queries, verdict

COLUMNS = "id INT, cents INT, method VARCHAR(9), paid_on DATE"
PAID = "SELECT id, cents / 100.0 AS amount, paid_on FROM payments"


def deliver(shop, day, unit=100):
    rows = [(20 * day + n, (5 + n + day % 3) * unit, "card", str(at(day=day - 1).date())) for n in range(20)]
    shop.fill("payments", None if day else COLUMNS, rows)


def look(shop, day, hour=1):
    """A change is looked at twice."""
    for minute in (0, 6):
        shop.world.jump(at(hour * 60 + minute, day))
        shop.world.tick()


@pytest.fixture
def source(shop):
    """A source that no job reports has had rows added every night for nine days."""
    shop.world.send(event("read", -60, inputs=["payments"]))
    deliver(shop, 0)
    shop.connect(measure=True)
    for day in range(1, 10):
        deliver(shop, day)
        look(shop, day)
    return shop


def anomalies():
    return list(Anomaly.objects.order_by("kind").values_list("kind", "ending"))


def test_a_table_is_measured_after_each_write_and_only_aggregates_leave(any_shop, sign_in):
    deliver(any_shop, 0)
    any_shop.run("INSERT INTO payments VALUES (99, NULL, 'secret', '2026-09-01')")
    any_shop.world.live(event("load", at(0, 1), outputs=["payments"]))
    any_shop.connect(measure=True, tables=[{"name": "payments", "time_column": "paid_on", "window": "2d"}])
    asked = len(queries())
    any_shop.later(hours=5)
    assert len(queries()) == asked

    seen = Observation.objects.latest()
    assert (seen.row_count, seen.profile["rows"]) == (21, 21)
    assert seen.profile["columns"]["cents"] == {"nulls": 1, "distinct": 20, "min": 500, "max": 2400, "mean": 1450}
    assert seen.profile["columns"]["method"] == {"nulls": 0, "distinct": 2}
    assert [column["name"] for column in table("payments").columns] == ["id", "cents", "method", "paid_on"]
    assert b"secret" not in b"".join(log.stored_texts())
    assert Monitor.objects.get(column="cents").kind == "column"
    assert "1,450" in sign_in().get(f"/datasets/{table('payments').id}/?tab=monitors").text


def test_a_change_that_no_job_reports_is_seen(any_shop):
    deliver(any_shop, 0)
    any_shop.connect(measure=True, tables=["payments"])
    look(any_shop, 1)
    any_shop.run("UPDATE payments SET cents = 1")
    look(any_shop, 2)
    assert [row.profile.get("changed") for row in Observation.objects.order_by("at")] == [True, None, True]


def test_a_source_that_falls_silent_is_noticed_and_recovers(source):
    look(source, 10)
    look(source, 10, 12)
    assert anomalies() == [("freshness", "")]
    assert (verdict()[0], incident().origin.cause) == ("payments", "stale")
    assert "`payments` has not changed in the warehouse since 10 Sep 2026, 01:06 UTC" in evidence()
    deliver(source, 10)
    look(source, 10, 14)
    assert anomalies() == [("freshness", "recovered")]


def test_a_warehouse_that_is_away_for_days_opens_no_incident(source, monkeypatch):
    monkeypatch.setenv("SHOP_URL", f"{source.url}.gone")
    for day in range(10, 13):
        deliver(source, day)
        look(source, day)
    monkeypatch.setenv("SHOP_URL", source.url)
    look(source, 12, 9)
    deliver(source, 13)
    look(source, 13)
    assert (anomalies(), Incident.objects.count(), Observation.objects.latest().row_count) == ([], 0, 280)


def test_a_load_that_is_caught_half_done_is_no_anomaly(source):
    source.run("CREATE TABLE kept AS SELECT * FROM payments", "DELETE FROM payments")
    look(source, 10)
    source.run("INSERT INTO payments SELECT * FROM kept")
    deliver(source, 10)
    source.later(minutes=6)
    assert (anomalies(), Observation.objects.latest().row_count) == ([], 220)


def test_a_dropped_column_is_noticed_and_a_rebuild_finds_the_same(source):
    source.run("ALTER TABLE payments DROP COLUMN method")
    look(source, 9, 5)
    assert Anomaly.objects.get().sentence == "In `payments`, the column `method` is gone."
    before = facts()
    call_command("rebuild")
    assert facts() == before
    source.world.jump(at(day=400))
    assert prune(at(day=5)) + len(list(log.stored_texts())) == len(before["Observation"]) + 1


@pytest.mark.slow
def test_cents_that_turn_into_dollars_are_noticed_downstream_and_verified_in_the_source(typed_shop):
    typed_shop.connect(measure=True, tables=[{"name": "paid", "columns": "amount", "time_column": "paid_on"}])
    for day in range(10):
        deliver(typed_shop, day, 100 if day < 9 else 1)
        typed_shop.world.jump(at(60, day))
        typed_shop.world.send(typed_shop.build("paid", PAID, timezone.now()))
    assert verdict() == ("payments", True, "high")
    assert "Verified: the mean of `payments.cents` in its recent rows is 14.5, against 1,550 before" in evidence()
    assert {one.name for one in Anomaly.objects.all()} == {"amount.mean"}


def test_measurements_keep_no_check_from_staying_and_hide_no_silent_producer(shop):
    deliver(shop, 0)
    passes = [checked("payments", assertion("not_null", "id"))]
    shop.world.send(*(event("check", at(day=-day), inputs=passes) for day in range(1, 9)))
    heard_at = measure_backlog().last_received_at
    shop.connect(measure=True, tables=["payments"])
    look(shop, 90)
    assert Observation.objects.latest().at > at(day=90)
    assert (statuses(), measure_backlog().last_received_at) == ({"id.not_null": "passed"}, heard_at)


def test_a_table_waits_while_it_is_written_and_a_busy_one_is_not_measured_each_time(shop):
    deliver(shop, 0)
    shop.world.send(event("load", 0, "START", outputs=["payments"], run="r"))
    shop.connect(measure=True)
    assert queries() == []
    shop.world.live(event("load", 2, outputs=["payments"], run="r"))
    shop.world.live(*(event("load", minute, outputs=["payments"]) for minute in range(3, 30, 3)))
    assert [row.at for row in Observation.objects.order_by("at")] == [at(6), at(21)]


def test_what_cannot_be_measured_is_listed_with_its_reason(shop, sign_in):
    deliver(shop, 0)
    shop.world.send(event("read", 0, inputs=["gone", "payments"]))
    shop.connect(measure=True, tables=[{"name": "payments", "time_column": "method"}])
    page = sign_in().get(MeasuredTable.objects.first().connection.get_absolute_url()).text
    assert "The catalogue does not list it." in page
    assert "Its column <code>method</code> holds no dates or times." in page
    assert (Observation.objects.get().row_count, Incident.objects.count()) == (20, 0)


@pytest.mark.parametrize("facet", [{"rows": "many"}, {"rows": 10**30, "columns": {"a": {"nulls": -5, "min": 1e300}}}])
@pytest.mark.slow
def test_a_malformed_measurement_costs_only_itself(source, facet):
    sent = json.loads(list(log.stored_texts())[-1]) | {"eventTime": (timezone.now() + timedelta(seconds=1)).isoformat()}
    sent["dataset"]["facets"] = {"warehouseMeasurement": facet}
    source.world.live(sent)
    assert (Monitor.objects.count(), anomalies()) == (3, [])
