"""A table with a time column learns from its own past, and then from each day once it is whole."""

import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.ingest import log
from lineage.store.models import Alias, Observation
from observe.incidents.models import Incident
from observe.monitors.columns.cases import Case
from observe.monitors.models import Anomaly, Monitor
from observe.pipeline.changes.monitors import mark_anomalies
from observe.pipeline.retention.prune import prune
from observe.warehouses.models import Connection, MeasuredTable, Query
from tests.support.derived import facts, table
from tests.support.events import NAMESPACE, at, event
from tests.warehouses.orders import (
    HISTORY,
    check_history,
    check_wide_sample,
    found,
    in_york,
    insert,
    later,
    make_orders,
    measure,
    orders_of,
    run,
)
from tests.warehouses.support import incident, queries

DAYS = 10
NULLS = in_york(cents=None)
LOUD = {"name": "loud", "kinds": ["nulls"], "severity": "error"}  # A warning is not mailed by default.


def start(shop, faults=None, tables=(), **terms):
    make_orders(shop, DAYS, faults, count=60)
    shop.connect(**{"measure": True, "tables": [HISTORY, *tables]} | terms)
    return shop


def look(shop, day, hour=2):
    """A change is looked at twice, and an alert then waits a little."""
    for minute in (0, 6, 9):
        shop.world.jump(at(hour * 60 + minute, day))
        shop.world.tick()


def load(shop, day, fault=None):
    insert(shop, "orders", orders_of(day, 60, fault))
    look(shop, day + 1)


def days_read():
    return [
        (day - at().date()).days
        for day in Observation.objects.exclude(day=None).order_by("at").values_list("day", flat=True)
    ]


def endings():
    return {day: one.ending for day, one in found().items()}


@pytest.mark.slow
def test_each_kind_of_fault_is_one_anomaly_with_a_query_that_shows_it(any_shop):
    anomalies = check_history(any_shop)
    assert [anomalies[day].sentence_with_values or anomalies[day].sentence for day in (12, 28, 30, 38)] == [
        "`orders.cents` is null in 20% of the rows of Sunday 13 Sep, all with `store` = `York`; usually in none.",
        "`orders.method` has a new value, `Cash`, in 28% of the rows of Tuesday 29 Sep, and `cash` has gone.",
        "In `orders`, none of the rows of Thursday 1 Oct have `store` = `Hull`; usually 20% do.",
        "`orders.id` has no match in `order_items` for 50% of the rows of Friday 9 Oct; usually for none.",
    ]
    assert sum(" AS d" in sql for sql in queries()) == 7
    assert Monitor.objects.filter(subject=table("orders").id).exclude(column="").count() == 10


@pytest.mark.slow
def test_a_large_history_is_sampled(any_shop, monkeypatch):
    check_wide_sample(any_shop, monkeypatch)


@pytest.mark.slow
def test_an_old_anomaly_mails_nobody_and_a_new_one_does_without_its_values(shop, api):
    shop.world.apply(monitors=[LOUD])
    start(shop, {8: NULLS}, show_values=True)
    shop.world.wait()
    assert (endings(), shop.world.mail()) == ({8: "recovered"}, [])
    load(shop, DAYS, NULLS)
    assert "is null in 20% of the rows of Friday 11 Sep, all with one value of store" in " ".join(
        shop.world.text().replace("`", "").split()
    )
    assert "York" not in shop.world.text()
    assert (incident().origin.dataset.name, incident().origin.column) == ("orders", "cents")
    for scope, value in (("admin", "York"), ("read", None)):
        reply = api(scope).get("/api/v1/anomalies", {"namespace": NAMESPACE, "kind": "nulls", "open": True})
        assert [one["segment"] for one in reply.json()["items"]] == [{"column": "store", "value": value}]
    assert "York" not in reply.text

    shop.connect(measure=False, tables=[HISTORY])
    assert list(Anomaly.objects.values_list("segment_value", "sentence_with_values").distinct()) == [(None, "")]


@pytest.mark.slow
def test_a_fault_that_began_in_the_history_mails_nobody_when_it_goes_on(shop):
    shop.world.apply(monitors=[LOUD])
    start(shop, {9: NULLS})
    load(shop, DAYS, NULLS)
    look(shop, DAYS + 1, 5)
    assert (endings(), shop.world.mail()) == ({9: ""}, [])


@pytest.mark.slow
def test_an_open_anomaly_of_the_history_mails_nobody_when_the_command_runs_again(shop):
    shop.world.apply(monitors=[LOUD])
    start(shop, {9: NULLS}, measure=False)
    for _ in range(2):
        measure()
        shop.world.wait()
        shop.world.send(event("report", timezone.now(), inputs=["orders"], outputs=["totals"]))
        shop.world.wait()
    assert (endings(), shop.world.subjects()) == ({9: ""}, [])


def test_without_show_values_no_value_leaves_the_warehouse(shop):
    start(shop, {9: lambda row: {"method": "Cash"} if row["method"] == "cash" else None})
    stored = b"".join(log.stored_texts()).decode() + " ".join(queries()) + str(MeasuredTable.objects.get().days)
    assert not any(value in stored for value in ("York", "Cash", "cash", "AB-"))
    assert found()[9].sentence.endswith("and one of its usual values has gone.")
    assert {row[0] for row in run(shop, found()[9].sql)[:2]} == {"cash", "Cash"}


def test_a_later_day_reads_only_its_own_rows(shop):
    start(shop)
    Query.objects.all().delete()
    load(shop, DAYS)
    grouped = [sql for sql in queries() if "GROUP BY" in sql]
    assert [sql.count(">= '2026-09-11 00:00:00' AND") for sql in grouped] == [0, 1, 1, 1, 1]
    assert ">= '2026-09-10 00:00:00'" in grouped[0]  # The day before is counted again, in case it has gained rows.
    assert days_read() == list(range(DAYS + 1))


@pytest.mark.slow
def test_a_day_that_is_still_loading_waits(shop):
    start(shop)
    rows = orders_of(DAYS, 60)
    insert(shop, "orders", rows[:25])
    for day, hour in ((DAYS, 14), (DAYS + 1, 2), (DAYS + 1, 9)):
        look(shop, day, hour)
    measure()
    insert(shop, "orders", [row for row in rows[25:] if row["store"] != "Leeds"])
    look(shop, DAYS + 1, 10)
    assert days_read() == list(range(DAYS))
    insert(shop, "orders", [row for row in rows[25:] if row["store"] == "Leeds"])
    look(shop, DAYS + 1, 12)
    assert (days_read(), found()) == (list(range(DAYS + 1)), {})


@pytest.mark.slow
def test_a_store_that_stays_missing_is_noticed_and_recovers_when_its_rows_come(shop):
    start(shop)
    load(shop, DAYS, lambda row: [] if row["store"] == "Leeds" else None)
    assert found() == {}
    look(shop, DAYS + 1, 6)
    assert (found()[DAYS].segment_column, endings()) == ("store", {DAYS: ""})
    insert(shop, "orders", [row for row in orders_of(DAYS, 60) if row["store"] == "Leeds"])
    look(shop, DAYS + 1, 8)
    assert endings() == {DAYS: "recovered"}


@pytest.mark.slow
def test_a_repair_ends_the_anomaly_and_a_rerun_that_is_as_bad_does_not(shop):
    start(shop)
    load(shop, DAYS, NULLS)
    run(shop, "UPDATE orders SET weight = weight + 0.001")
    look(shop, DAYS + 1, 4)
    assert endings() == {DAYS: ""}
    run(shop, "UPDATE orders SET cents = 1000 + id - 10000 WHERE cents IS NULL")
    look(shop, DAYS + 1, 6)
    assert (endings(), Incident.objects.get().state) == ({DAYS: "recovered"}, "resolved")
    before = facts()
    call_command("rebuild")
    assert facts() == before


@pytest.mark.slow
def test_children_get_time_to_come_and_are_then_the_origin(shop):
    shop.run("CREATE TABLE order_items (order_id INT)")
    insert(shop, "order_items", [{"id": row["id"]} for day in range(DAYS) for row in orders_of(day, 60)])
    start(shop, tables=["order_items"])
    load(shop, DAYS)
    assert found() == {}
    look(shop, DAYS + 1, 6)
    assert (found()[DAYS].figure, incident().origin.dataset.name) == ("childless", "order_items")
    insert(shop, "order_items", [{"id": row["id"]} for row in orders_of(DAYS, 60)])
    look(shop, DAYS + 1, 8)
    assert endings() == {DAYS: "recovered"}


@pytest.mark.slow
def test_rows_that_are_dated_in_the_future_are_noticed(shop):
    start(shop)
    load(shop, DAYS, later("made_at", days=400))
    assert [(one.column, one.figure, one.actual) for one in found().values()] == [("made_at", "future", 0.5)]
    assert {row[0][:10] for row in run(shop, found()[DAYS - 1].sql)} == {"2027-10-16"}


@pytest.mark.slow
def test_a_change_that_lasts_becomes_normal_and_a_second_fault_is_still_seen(shop):
    start(shop)
    for day in range(DAYS, DAYS + 9):
        load(shop, day, lambda row: {"cents": row["cents"] * 100} | ({"code": ""} if day == DAYS + 2 else {}))  # noqa: B023
    assert endings() == {DAYS: "new_normal", DAYS + 2: "recovered"}
    before = facts()
    call_command("rebuild")
    assert facts() == before


@pytest.mark.slow
def test_a_mark_can_be_taken_back_and_a_rule_for_nulls_still_applies(shop):
    start(shop)
    load(shop, DAYS, NULLS)
    mark_anomalies(list(found().values()), "new_normal", "ana")
    load(shop, DAYS + 1, NULLS)
    assert endings() == {DAYS: "new_normal"}
    mark_anomalies(list(found().values()), None, "ana")
    assert (endings(), found()[DAYS].last_at) == ({DAYS: ""}, at(720, DAYS + 1))

    shop.world.apply(monitors=[{"name": "strict", "kinds": ["nulls"], "severity": "error"}])
    assert (found()[DAYS].severity, table("orders").quality.status) == ("error", "error")
    shop.world.apply(monitors=[{"name": "strict", "kinds": ["nulls"], "enabled": False}])
    load(shop, DAYS + 2, lambda row: {"cents": None, "weight": row["weight"] * 1000})
    assert [(one.column, one.ending) for _, one in sorted(found().items())] == [
        ("cents", "switched_off"),
        ("weight", ""),
    ]


@pytest.mark.slow
def test_what_was_learned_outlives_a_prune_and_a_rebuild(shop):
    start(shop)
    look(shop, DAYS + 5)
    prune(timezone.now() - timedelta(days=2))
    call_command("rebuild")
    load(shop, DAYS + 5, NULLS)
    assert endings() == {DAYS + 5: ""}


@pytest.mark.slow
def test_a_large_table_is_read_in_parts_and_goes_on_when_the_budget_allows(shop):
    start(shop, {9: NULLS}, measure=False, most_rows=200, daily_queries=40)
    with pytest.raises(CommandError, match="budget"):
        measure()
    assert 0 < len(days_read()) < DAYS
    shop.world.jump(at(120, DAYS + 1))
    measure()
    assert (sorted(days_read()), list(found())) == (list(range(DAYS)), [9])


@pytest.mark.slow
def test_a_history_is_judged_once_and_outside_the_transaction(shop, monkeypatch):
    depths, judge = [], Case.judge
    monkeypatch.setattr(Case, "judge", lambda *both: depths.append(len(connection.atomic_blocks)) or judge(*both))
    start(shop, {9: NULLS})
    assert (depths, list(found())) == ([len(connection.atomic_blocks)], [9])


@pytest.mark.slow
def test_a_merge_and_its_undoing_keep_a_columns_anomaly(shop):
    shop.world.send(event("load", at(day=-1), outputs=["older_name"]))
    start(shop, {9: NULLS})
    anomaly = found()[9]
    aliases.confirm(DatasetName(NAMESPACE, "older_name"), DatasetName(NAMESPACE, "orders"), "ana")
    shop.world.wait()
    assert [(one.id, one.subject) for one in found().values()] == [(anomaly.id, table("orders").id)]
    aliases.undo(Alias.objects.get())
    shop.world.wait()
    assert [(one.id, one.subject, one.ended_at) for one in found().values()] == [(anomaly.id, anomaly.subject, None)]
    assert set(Monitor.objects.filter(kind="column").values_list("subject", flat=True)) == {anomaly.subject}


def test_the_command_finds_tables_by_pattern_and_suggests_a_time_column(shop, sign_in):
    make_orders(shop, DAYS, count=60)
    shop.connect(tables=["*"], exclude=["created"])
    said = measure()
    assert "Measured 1 of 1 tables" in said
    assert "by <code>made_at</code>" in sign_in().get(Connection.objects.get().get_absolute_url()).text
    shop.connect(tables=[json.loads(said.splitlines()[0].partition("`tables`: ")[2]), "*"], exclude=["created"])
    assert "could learn" not in measure()
    assert Monitor.objects.get(column="cents").state == "watching"


def test_a_connection_from_an_earlier_release_asks_nothing_more_until_it_is_told_to(shop):
    make_orders(shop, 2)
    shop.run("CREATE TABLE other_orders (id INT)")
    shop.world.send(event("read", 0, inputs=["orders"]))
    shop.connect(tables=[{"name": "*orders", "time_column": "made_at"}])
    Connection.objects.update(measure=True, thorough=False)
    shop.world.tick()
    assert (len(queries()), MeasuredTable.objects.count()) == (5, 1)
    shop.connect(measure=True, tables=[HISTORY | {"name": "*orders"}])
    assert (sorted(days_read()), MeasuredTable.objects.count()) == ([0, 1, 2], 2)


@pytest.mark.parametrize(
    "day",
    [
        {"date": "9999-12-31", "rows": 5, "whole": {"rows": 5}},
        {"date": "0001-01-01", "rows": 5, "whole": {"rows": 5}},
        {"date": "2026-09-11", "rows": -1, "whole": {"rows": 0}, "segments": {"a": {"b": {"rows": 9}}}},
        {
            "date": "2026-09-11",
            "rows": 10**400,
            "whole": {"rows": 10**400},
            "layout": {"columns": {"cents": ["a", "number"]}},
        },
        {
            "date": "2026-09-11",
            "rows": 60,
            "whole": {"rows": 60, "sums": {"weight": {"size": 1e308, "size2": 1e308}, "code": {"length": -1e308}}},
            "layout": {"dialect": "x", "columns": {"weight": ["`", "number"], "code": ["", "text"]}},
        },
    ],
)
@pytest.mark.slow
def test_a_malformed_day_stops_nothing(shop, day):
    start(shop)
    sent = json.loads(list(log.stored_texts())[-1]) | {"eventTime": (timezone.now() + timedelta(seconds=1)).isoformat()}
    sent["dataset"]["facets"] = {"warehouseMeasurement": {"timeColumn": "made_at", "day": day}}
    shop.world.live(sent)
    load(shop, DAYS)
    load(shop, DAYS + 1, NULLS)
    assert endings()[DAYS + 1] == ""
