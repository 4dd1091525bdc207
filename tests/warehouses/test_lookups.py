"""A change to a small table is kept, raises no alarm, and is evidence where a failure depends on it."""

import pytest
from django.core.management import call_command

from lineage.events.values import LATEST
from lineage.ingest import log
from observe.incidents.models import Incident
from observe.monitors.lookups import changes_before, describe
from observe.monitors.models import Anomaly
from observe.warehouses import lookups
from observe.warehouses.finder import find_tables
from observe.warehouses.models import Connection, MeasuredTable, Query, TableVersion
from tests.support.derived import facts, table
from tests.support.events import assertion, at, checked, event
from tests.warehouses.support import evidence, incident, queries, session

PLANS = "name VARCHAR(20), plan_id INT, cents DECIMAL(9, 2), yearly BOOLEAN, since DATE"


def plans(count=20):
    return [(f"secret {n % 7}", n, 100 * n, n % 2 == 0, None) for n in range(count)]


def look(shop, day):
    """A change is looked at again, several times if rows are gone."""
    shop.world.go(at(0, day))
    settle(shop)


def settle(shop):
    while MeasuredTable.objects.filter(waits__gt=0).exists():
        shop.later(minutes=5)


def seen(name="plans"):
    key = (table(name).id, LATEST)
    return [one.changes for one in reversed(changes_before([key])[key])]


def compares_rows(shop):
    """Runs on every engine. The table is made anew, since not every engine can update a row."""
    shop.fill("plans", PLANS, plans())
    shop.connect(measure=True, tables=["plans"])
    rows = plans()
    rows[1], rows[2] = (rows[2][0], *rows[1][1:]), (rows[1][0], *rows[2][1:])  # No figure of a profile shows a swap.
    shop.fill("plans", PLANS, rows)
    look(shop, 1)
    rows[3], rows[4] = (None, 3, 300.01, True, None), ("", *rows[4][1:])
    shop.fill("plans", PLANS, [*rows[:17], rows[0], ("secret", 50, 1, True, None)])
    look(shop, 2)
    look(shop, 3)
    assert not Query.objects.exclude(error="").exists(), Query.objects.exclude(error="").values()
    assert list(map(describe, seen())) == [
        "`name` changed in 2 rows",
        "`name` changed in 2 rows; `cents` changed in 1 row; `yearly` changed in 1 row; 3 rows were removed; "
        "2 rows were added, 1 of them with the same `plan_id` as another row",
    ]
    assert b"secret" not in b"".join(log.stored_texts()) + TableVersion.objects.get().checksums
    with session() as own:
        found, last = find_tables(own, ["plans"])["plans"], seen()[-1]
        changed = lookups.key_checksum(found, last.key).isin(*last.rows["changed"])
        sql = found.select([found.reference("plan_id")], lookups.ALL_ROWS).where(changed).sql(own.engine.dialect)
        assert sorted(own.fetch(sql)) == [(3,), (4,)]


@pytest.mark.slow
def test_the_columns_and_rows_that_changed_are_kept_and_no_value_is(any_shop):
    compares_rows(any_shop)
    assert (Anomaly.objects.count(), Incident.objects.count()) == (0, 0)


@pytest.mark.slow
def test_the_changes_outlive_a_rebuild(shop):
    compares_rows(shop)
    before = facts()
    call_command("rebuild")
    assert facts() == before


@pytest.mark.parametrize(
    ("columns", "row", "edit", "said"),
    [
        ("day INT, unit TEXT, n INT", lambda n: (n // 3, "abc"[n % 3], 1), "SET n = 2", "`n` changed in 30 rows"),
        ("n INT, m INT", lambda n: (n % 2, 1), "SET m = 2 WHERE n = 0", "15 rows were removed; 15 rows were added"),
    ],
)
def test_rows_are_matched_by_several_columns_or_else_as_a_whole(shop, columns, row, edit, said):
    shop.fill("plans", columns, map(row, range(30)))
    shop.connect(measure=True, tables=["plans"])
    shop.run(f"UPDATE plans {edit}")
    look(shop, 1)
    assert [describe(one).partition(",")[0] for one in seen()] == [said]


def test_a_new_column_hides_no_change_and_a_table_that_began_with_one_row_gets_a_better_key(shop):
    shop.fill("plans", "tier INT, name TEXT, n INT", [(1, "plan 0", 0)])
    shop.connect(measure=True, tables=["plans"])
    shop.fill("plans", None, [(1, f"plan {n}", 0) for n in range(1, 20)])
    look(shop, 1)
    shop.run("ALTER TABLE plans ADD COLUMN note TEXT", "UPDATE plans SET n = 1 WHERE name > 'plan 6'")
    look(shop, 2)
    assert [(one.added, one.columns) for one in seen()] == [(19, {}), (0, {"n": 3})]


@pytest.mark.slow
def test_the_counts_are_exact_in_the_largest_table_that_is_compared(shop):
    shop.fill("digits", "n INT", [(n,) for n in range(100)])
    shop.run("CREATE TABLE plans AS SELECT a.n * 100 + b.n AS id, 1 AS n FROM digits a, digits b")
    shop.connect(measure=True, tables=["plans"])
    shop.run("UPDATE plans SET n = 2")
    look(shop, 1)
    assert [(one.columns, len(one.rows["changed"])) for one in seen()] == [({"n": 10_000}, lookups.MOST_NAMED)]


@pytest.mark.parametrize("reason", ["upgraded", "unlisted", "time column", "large"])
def test_no_checksum_is_taken(shop, monkeypatch, reason):
    shop.fill("plans", PLANS, plans())
    monkeypatch.setattr(lookups, "MOST_ROWS", 19 if reason == "large" else 20)
    listed = {"unlisted": [], "time column": [{"name": "plans", "time_column": "since"}]}.get(reason, ["plans"])
    shop.connect(tables=listed)
    Connection.objects.update(measure=True, thorough=reason != "upgraded")
    shop.world.send(event("read", inputs=["plans"]))
    assert MeasuredTable.objects.get().seen["rows"] == 20
    assert "CRC32" not in "".join(queries())


def test_an_edit_by_hand_is_seen_in_a_table_that_a_job_wrote_once(shop):
    shop.fill("plans", PLANS, plans())
    shop.world.send(event("seed", -1, outputs=["plans"]))
    shop.connect(measure=True, tables=["plans"])
    shop.run("UPDATE plans SET name = 'other' WHERE plan_id = 1")
    look(shop, 2)
    assert list(map(describe, seen())) == ["`name` changed in 1 row"]


TOTALS = "SELECT i.id, i.n * p.n AS total FROM items i JOIN prices p ON p.id = i.id"
CHURN = "UPDATE items SET name = 'other' WHERE id = 9"


def play(shop, check, *days, loaded=()):
    """Each day has its statements, and the check fails on the last. Queries of a verification settle nothing here."""
    for name in ("items", "prices"):
        shop.fill(name, "id INT, n INT, name TEXT", [(id, 2, "first") for id in range(40)])
    shop.connect(measure=True, tables=["items", "prices"], measure_every="1d")
    for day, statements in enumerate([[], *days]):
        shop.run("SELECT 1", *statements)
        result = checked("totals", check | {"success": day < len(days)})
        events = [event("load", at(-2, day + 1), outputs=loaded)] if loaded else []
        events += [shop.build("totals", TOTALS, at(-1, day + 1)), event("check", at(0, day + 1), inputs=[result])]
        shop.world.jump(at(0.5, day + 1))
        shop.world.send(*events)
        settle(shop)
        MeasuredTable.objects.filter(name__in=["items", "prices"]).update(next_at=at(0, day + 2))


@pytest.mark.parametrize(("bad", "good", "loaded"), [("prices", "items", ()), ("items", "prices", ("items", "prices"))])
def test_the_table_whose_column_changed_is_blamed_and_not_the_one_with_a_corrected_name(shop, bad, good, loaded):
    fault = [f"UPDATE {bad} SET n = 3 WHERE id < 2", f"UPDATE {good} SET name = 'other' WHERE id < 9"]
    play(shop, assertion("reconciles", "total"), fault, loaded=loaded)
    origin = incident().origin
    assert (origin.dataset.name, origin.column, origin.cause, origin.confidence) == (bad, "n", "bad_data", "high")
    assert f"In `{bad}`, `n` changed in 2 rows between 2 Sep 2026" in evidence()
    assert "`name`" not in evidence()


@pytest.mark.slow
def test_rows_that_went_are_blamed_for_lost_rows(shop):
    check = assertion("row_count", expected=">=40", actual="39")
    play(shop, check, ["DELETE FROM prices WHERE id = 3", CHURN])
    assert incident().origin.dataset.name == "prices"
    assert "In `prices`, 1 row was removed" in evidence()


@pytest.mark.slow
def test_a_column_that_changes_every_day_is_no_evidence(shop):
    days = [[f"UPDATE items SET n = 5 WHERE id = {day}"] for day in range(3)]
    play(shop, assertion("reconciles", "total"), *days[:2], [*days[2], "UPDATE prices SET n = 3 WHERE id = 1"])
    assert (incident().origin.dataset.name, incident().origin.confidence) == ("prices", "high")
