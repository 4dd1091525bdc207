from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from lineage.store.models import Dataset
from observe.checks import schedule
from observe.checks.changes import delete_rule
from observe.checks.models import CheckRule
from observe.incidents.failing_rows import failing_rows_of, fetch_sample
from observe.incidents.models import Failure, Incident
from observe.quality.models import Check, Result
from observe.warehouses.models import Connection
from tests.checks.support import COLUMNS, GOOD, ORDERS, add, load, open_shop, scans, statuses
from tests.support.events import at, event, job_type, send
from tests.support.world import ask_once, table, write
from tests.warehouses.support import LINES, incident, session, verdict

HAS_AMOUNT = {"column": "amount", "not_null": True}
EVERY_KIND = {
    "filled": HAS_AMOUNT,
    "key": {"column": "ID", "unique": True},
    "pair": {"columns": ["id", "line"], "unique": True},
    "known": {"column": "state", "one_of": ["open", "paid"]},
    "ranged": {"column": "amount", "min": 0, "max": 9},
    "found": {"column": "customer", "references": table("customers"), "references_column": "id"},
    "counted": {"min_rows": 1, "max_rows": 4},
    "fresh": {"column": "at", "max_age": "1h"},
}


def actuals():
    return dict(Check.objects.values_list("name", "actual"))


def test_every_kind_passes_and_fails_in_one_query(any_shop):
    add(open_shop(any_shop), **EVERY_KIND)
    assert (statuses(), scans()) == (dict.fromkeys(EVERY_KIND, "passed"), 1)

    load(
        any_shop,
        "INSERT INTO orders VALUES (1, 1, 3, 'lost', NULL, '2999-01-01'), (1, 2, 3, NULL, -1, NULL)",
        "INSERT INTO orders VALUES (NULL, 1, 1, 'open', 10, NULL)",
        "UPDATE orders SET at = '2026-08-31 20:01:00' WHERE id > 1",
    )

    assert (statuses(), scans()) == (dict.fromkeys(EVERY_KIND, "failed"), 2)
    failing = {"filled": 1, "key": 2, "pair": 1, "known": 1, "ranged": 2, "found": 2}
    assert actuals() == {name: f"{rows} unexpected of 7" for name, rows in failing.items()} | {
        "counted": "7",
        "fresh": "4 h",
    }
    assert dict(Check.objects.values_list("name", "category")) == dict(
        zip(
            EVERY_KIND,
            ["nulls", "uniqueness", "uniqueness", "accepted_values", "range", "referential", "volume", "freshness"],
            strict=True,
        )
    )
    for name, rows in (failing | {"key": 1}).items():  # The query of a unique check gives each repeated key once.
        with session() as open_session:
            assert len(open_session.fetch(Check.objects.get(name=name).content)) == rows


def test_a_tolerance_and_a_window_narrow_what_fails(any_shop):
    open_shop(any_shop).run("UPDATE orders SET amount = NULL WHERE id = 1")
    recent = {"window": "1d", "time_column": "at"}

    add(
        any_shop,
        at_the_limit=HAS_AMOUNT | {"tolerance": "25%"},
        past_it=HAS_AMOUNT | {"tolerance": "24.9%", "severity": "warning"},
        recent=HAS_AMOUNT | recent,
        recent_rows={"max_rows": 3} | recent,
        recent_keys=EVERY_KIND["found"] | recent,
    )

    assert [name for name, status in statuses().items() if status != "passed"] == ["past_it"]
    assert (actuals()["recent"], Dataset.objects.get(name="orders").quality.status) == ("0 unexpected of 3", "warning")


def test_a_failure_alerts_and_the_next_good_write_resolves_it(shop):
    add(open_shop(shop), paid={"sql": "SELECT * FROM orders WHERE amount < 0; "})
    load(shop, "UPDATE orders SET amount = -1")
    shop.world.wait()
    assert (actuals(), incident().origin.dataset.name) == ({"paid": "4"}, "orders")

    load(shop, "UPDATE orders SET amount = 1")
    shop.world.wait()

    assert (Incident.objects.get().outcome, len(shop.world.mail())) == ("resolved", 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ({"not_null": True}, "NULL"),
        ({"min": 0}, "-2"),
        ({"one_of": [4]}, "3"),
        ({"not_null": True, "tolerance": "1%", "window": "1d", "time_column": "at"}, "NULL"),
    ],
)
def test_the_failing_rows_are_followed_to_the_source(typed_shop, check, fault):
    shop = typed_shop
    for name in ("items", "prices"):
        shop.fill(name, "id INT, n INT", [(id, 2) for id in range(1, 41)])
    shop.connect(measure=True, tables=["items", "prices"], show_values=True)
    for day in range(3):
        shop.world.jump(at(2, day))
        shop.run(f"UPDATE prices SET n = {fault} WHERE id <= 4") if day == 2 else None
        select = LINES.replace(" FROM", f", CAST('2026-09-0{day + 1}' AS TIMESTAMP) AS at FROM")
        shop.world.send(
            event("load", at(0, day), outputs=["items", "prices"]), shop.build("totals", select, at(1, day))
        )
        add(shop, "totals", right={"column": "total"} | check)

    assert verdict() == ("prices", True, "high")
    failure = Failure.objects.get(kind="check")
    assert failing_rows_of([failure])[failure.id].text.startswith("the check fails on 4 rows")
    assert len(fetch_sample(failure).rows) == 4


def test_a_reported_table_is_checked_after_writes_and_any_other_by_the_clock(shop):
    load(open_shop(shop))
    add(shop, filled=HAS_AMOUNT)
    add(shop, "customers", some={"min_rows": 1})

    shop.later(minutes=61)
    shop.later(minutes=61)
    load(shop)

    assert [Result.objects.filter(quality_check__name=name).count() for name in ("filled", "some")] == [2, 3]


def test_the_age_of_a_table_fails_when_its_writes_stop(shop):
    load(open_shop(shop))
    add(shop, fresh=EVERY_KIND["fresh"])
    assert statuses() == {"fresh": "passed"}

    shop.later(minutes=61)

    assert statuses() == {"fresh": "failed"}


def test_a_write_of_the_table_referred_to_runs_the_check(shop):
    add(open_shop(shop), found=EVERY_KIND["found"])

    load(shop, "DELETE FROM customers WHERE id = 1", name="customers")

    assert actuals() == {"found": "1 unexpected of 4"}


def test_the_clock_waits_for_a_running_write_and_a_stream_does_not_set_checks_off(shop):
    add(open_shop(shop), filled=HAS_AMOUNT)
    shop.world.send(event("load", timezone.now(), "START", outputs=["orders"], run="slow"))
    shop.later(minutes=61)
    assert scans() == 1

    for state in ("START", "RUNNING", "RUNNING"):
        shop.later(seconds=10)
        streaming = job_type("flink", processing="STREAMING")
        shop.world.send(event("feed", timezone.now(), state, outputs=["orders"], run="feed", job_facets=streaming))
    assert scans() == 1
    shop.later(minutes=5)
    assert scans() == 2


def test_a_gate_waits_for_the_checks_of_a_write_here_and_upstream(shop, api):
    add(open_shop(shop), filled=HAS_AMOUNT)
    reader = api("read")
    shop.world.jump(at(5))
    shop.run("UPDATE orders SET amount = NULL")
    send(write("orders", at(4)), write("mart", at(5), inputs=["orders"]), write("other", at(5)))

    def gate(name):
        return reader.get("/api/v1/quality", table(name) | {"timeout": 0})

    assert [gate(name).status_code for name in ("orders", "mart", "other")] == [503, 503, 200]
    ask_once()  # The result is now in the event log, and not yet in the table's status.
    assert gate("orders").status_code == 503
    shop.world.tick()
    assert (gate("orders").json()["status"], gate("mart").json()["suspect"]) == ("error", True)


def test_a_write_during_a_run_gets_a_run_of_its_own(shop, monkeypatch):
    add(open_shop(shop), filled=HAS_AMOUNT)
    store = schedule._store

    def write_meanwhile(*arguments):
        monkeypatch.setattr(schedule, "_store", store)
        shop.run("UPDATE orders SET amount = NULL")
        send(write("orders", timezone.now() + timedelta(seconds=2)))
        store(*arguments)

    monkeypatch.setattr(schedule, "_store", write_meanwhile)
    load(shop)

    assert statuses() == {"filled": "failed"}


def test_a_check_that_cannot_run_says_why_and_does_not_stop_the_others(typed_shop):
    add(
        open_shop(typed_shop, exclude=["secrets"]),
        filled=HAS_AMOUNT,
        absent={"column": "price", "not_null": True},
        textual={"column": "state", "min": 0},
        mismatched={"column": "state", "references": table("customers"), "references_column": "id"},
        hidden={"column": "id", "references": table("secrets")},
        broken={"sql": "SELECT nothing FROM orders"},
    )

    messages = dict(Check.objects.filter(status="error").values_list("name", "message"))
    assert (statuses()["filled"], set(messages)) == ("passed", {"absent", "textual", "mismatched", "hidden", "broken"})
    assert messages["absent"] == "It has no column `price`."
    assert messages["hidden"] == "The table that it refers to cannot be read: no connection covers it."
    assert Dataset.objects.get(name="orders").quality.status == "execution_error"


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ({"daily_queries": 4}, "has used up the checks' share of its budget of 4 queries a day"),
        ({"most_rows": 3}, "has more than 3 rows"),
        ({"url_from": "UNSET_URL"}, "the variable UNSET_URL is not set"),
        (None, "No connection covers it"),
    ],
)
def test_a_check_that_passed_is_not_green_once_it_is_left_out(shop, terms, reason):
    add(open_shop(shop), filled=HAS_AMOUNT)
    shop.connect(**terms) if terms else Connection.objects.all().delete()

    load(shop)
    assert statuses() == {"filled": "error"}
    assert reason in Check.objects.get().message

    shop.connect()
    shop.later(minutes=61)
    assert statuses() == {"filled": "passed"}


def test_a_warehouse_that_is_away_makes_one_incident(shop):
    open_shop(shop, url_from="UNSET_URL")

    for name in ("orders", "customers"):
        add(shop, name, some={"min_rows": 1}, key={"column": "id", "unique": True})

    assert incident().failures.count() == 4


def test_a_removed_check_stays_retired_through_a_rebuild_and_can_come_back(shop):
    add(open_shop(shop), filled=HAS_AMOUNT, key=EVERY_KIND["key"])
    load(shop, "UPDATE orders SET amount = NULL")

    delete_rule(CheckRule.objects.get(name="filled").id)
    shop.world.wait()
    call_command("rebuild")
    shop.world.tick()

    assert (statuses(), scans()) == ({"filled": "retired", "key": "passed"}, 2)
    assert Incident.objects.get().outcome == "closed"
    add(shop, filled=HAS_AMOUNT)
    assert Check.objects.get(name="filled").recent == "pff"


def test_a_check_that_is_removed_while_it_runs_does_not_come_back(shop, monkeypatch):
    add(open_shop(shop), filled=HAS_AMOUNT)
    store = schedule._store
    monkeypatch.setattr(schedule, "_store", lambda rules, *rest: (delete_rule(rules[0].id), store(rules, *rest)))

    load(shop)

    assert (statuses(), Result.objects.count()) == ({"filled": "retired"}, 1)


def test_its_runs_are_no_sign_that_a_pipeline_is_alive(shop):
    load(open_shop(shop))
    written_at = timezone.now()
    shop.later(hours=2)

    add(shop, filled=HAS_AMOUNT)

    assert Dataset.objects.get(name="orders").last_seen == written_at


def test_a_check_follows_its_table_through_a_merge(shop):
    shop.fill("orders", COLUMNS, GOOD)
    shop.connect()
    add(shop, filled=HAS_AMOUNT)
    shop.world.apply(aliases=[{"dataset": ORDERS, "same_as": table("lake.orders")}])

    load(shop, "UPDATE orders SET amount = NULL", name="lake.orders")

    assert statuses() == {"filled": "failed"}
