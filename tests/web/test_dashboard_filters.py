"""The dashboard's figures, where one database has several spellings and one table several owners."""

import csv
from datetime import date

import pytest

from observe.pipeline import flow
from observe.pipeline.rebuild import begin_rebuild
from observe.pipeline.retention.prune import prune
from observe.quality.days import TableDayRow, replace_days
from observe.quality.models import TableDay
from observe.quality.totals import ResultCounts
from tests.support.events import NAMESPACE, assertion, at, checked, event, send

DAYS = {"from": "2026-09-01", "to": "2026-09-04"}
RESPELLED = "postgresql://DB"


def owned(*owners):
    return {"ownership": {"owners": [{"name": owner} for owner in owners]}}


def check_orders(day, *owners):
    return event("check", at(5, day), inputs=[checked("orders", assertion("unique", "id", False), **owned(*owners))])


@pytest.fixture
def viewer(sign_in):
    return sign_in()


@pytest.fixture
def shop(viewer):
    users = checked("users", assertion("not_null", "id"), namespace=RESPELLED, **owned("ann"))
    send(event("stage", inputs=["raw"], outputs=["orders"]), check_orders(0, "ann", "zoë"))
    send(event("check_users", 6, inputs=[users]))
    send(event("check_files", 7, inputs=[checked("files", assertion("not_null", "id"), namespace="s3://lake")]))
    return viewer


def show(client, **query):
    return client.get("/quality/", DAYS | query).context


def breakdown(shown, wanted):
    return {label: counts for name, rows, _ in shown["breakdowns"] if name == wanted for _, label, counts in rows}


def export(client, **query):
    lines = client.get("/quality/export/", DAYS | query).getvalue().decode("utf-8-sig").splitlines()
    return list(csv.DictReader(lines))


def test_the_spellings_of_one_database_are_one_namespace(shop):
    assert breakdown(show(shop), "namespace") == {NAMESPACE: ResultCounts(1, 1), "s3://lake": ResultCounts(1)}
    assert {row["namespace"] for row in export(shop) + export(shop, by="table")} == {NAMESPACE, "s3://lake"}
    for spelling in (NAMESPACE, RESPELLED, "postgresql://db:5432"):
        shown = show(shop, namespace=spelling)
        assert shown["total"] == ResultCounts(1, 1)
        assert [check.name for check in shown["long_failing"]] == ["id.unique"]
        assert [table.name for table, _ in shown["heat"]] == ["orders", "users"]
        assert [table.name for table, _ in shown["unchecked"]] == ["raw"]
        assert f'<option value="{NAMESPACE}" selected>' in shop.get("/quality/", DAYS | {"namespace": spelling}).text


def test_a_result_counts_for_each_owner_and_once_in_the_total(shop):
    everything, second = show(shop), show(shop, owner="zoë")

    assert everything["total"] == ResultCounts(2, 1)
    assert breakdown(everything, "owner") == {"zoë": ResultCounts(0, 1), "ann": ResultCounts(1, 1), "": ResultCounts(1)}
    assert (second["total"], [check.name for check in second["long_failing"]]) == (ResultCounts(0, 1), ["id.unique"])
    assert [(row["owner"], row["failed"]) for row in export(shop, owner="zoë")] == [("ann, zoë", "1")]
    assert (show(shop, owner="an")["total"], show(shop, owner="an")["tables"]) == (ResultCounts(), 0)


def test_days_that_a_rebuild_keeps_gain_their_second_owner(viewer):
    send(*(check_orders(day, "ann", "zoë") for day in range(4)))
    rows = [TableDayRow(*row) for row in TableDay.objects.values_list(*TableDayRow._fields)]
    replace_days(rows, [row._replace(owner="ann") for row in rows])  # An earlier release stored only the first.
    prune(at(60, 1))

    begin_rebuild()
    flow.drain()

    assert breakdown(show(viewer), "owner") == {"ann": ResultCounts(0, 3), "zoë": ResultCounts(0, 3)}


def test_a_new_owner_takes_over_the_earlier_days(viewer):
    send(check_orders(0, "ann"))
    send(check_orders(1, "bob", "zoë"))

    assert breakdown(show(viewer), "owner") == {"bob": ResultCounts(0, 2), "zoë": ResultCounts(0, 2)}


@pytest.mark.parametrize("chosen", [{"namespace": "tests"}, {"owner": "ops"}, {"owner": "ann", "namespace": "tests"}])
def test_a_check_with_no_table_goes_by_its_job(viewer, chosen):
    tests = {"tests": [{"name": "ledger_balances", "status": "fail"}]}
    send(event("audit", job_facets=owned("ann", "ops"), test=tests))

    shown = show(viewer, **chosen)

    assert (shown["total"].failed, [check.name for check in shown["long_failing"]]) == (1, ["ledger_balances"])
    assert "No check within these filters is failing" in viewer.get("/quality/", {"owner": "bob"}).text


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({}, (3, 4)),
        ({"namespace": RESPELLED}, (2, 3)),
        ({"owner": "ann"}, (2, 2)),
        ({"dimension": "uniqueness"}, (1, 4)),
        ({"tool": "monitor"}, (0, 4)),
    ],
)
def test_tables_with_checks_follows_the_filters(shop, chosen, expected):
    shown = show(shop, **chosen)
    assert (shown["checked"], shown["tables"]) == expected


def test_a_long_range_names_its_years_and_any_days_left_out(shop, read):
    assert "3 check results passed from 1 Aug 2026 to 1 Dec 2027" in read(
        "/quality/", **{"from": "2026-08-01", "to": "2027-12-01"}
    )

    decade = {"from": "2026-01-01", "to": "2036-01-01"}
    assert show(shop, **decade)["selection"].first == date(2030, 12, 29)
    assert "leaves out the days from 1 Jan 2026 until 29 Dec 2030" in read("/quality/", **decade)
    assert len(export(shop, **decade)) == 3


def test_an_export_begins_with_a_byte_order_mark(shop):
    assert shop.get("/quality/export/", DAYS).getvalue().startswith(b"\xef\xbb\xbfday,")
