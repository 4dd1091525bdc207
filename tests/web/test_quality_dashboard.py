import csv

import pytest

from observe.operations.apply.sections import apply
from observe.quality.totals import HEAT_ROWS, ResultCounts
from tests.support.events import assertion, at, checked, dataset, event, lifecycle, send

DAYS = {"from": "2026-09-01", "to": "2026-09-04"}


@pytest.fixture
def viewer(sign_in):
    def owned(name, owner, *assertions):
        return checked(name, *assertions, ownership={"owners": [{"name": owner}]})

    send(event("stage", inputs=["raw"], outputs=["staged"]), event("build", inputs=["staged"], outputs=["orders"]))
    for day in range(4):
        orders = owned("orders", "42", assertion("not_null", "id"), assertion("unique", "id", day % 2 == 0))
        other = owned("=cmd()", "@ops", assertion("not_null", "id"))
        send(event("check", at(5, day), inputs=[orders, other]))
    return sign_in()


def test_results_add_up_by_day_dimension_owner_and_table(viewer):
    shown = viewer.get("/quality/", DAYS).context

    shares = {facet: [(label, tally) for _, label, tally in rows] for facet, rows, _ in shown["breakdowns"]}
    assert shown["total"] == ResultCounts(10, 2)
    assert shares["dimension"] == [("Uniqueness", ResultCounts(2, 2)), ("Completeness", ResultCounts(8))]
    assert shares["owner"] == [("42", ResultCounts(6, 2)), ("@ops", ResultCounts(4))]
    assert shown["pass_rate"].series[0].y == pytest.approx([100, 66.67, 100, 66.67], abs=0.01)
    assert [(table.name, [tally.failed for _, tally in days]) for table, days in shown["heat"]] == [
        ("orders", [0, 1, 0, 1]),
        ("=cmd()", [0, 0, 0, 0]),
    ]
    assert [(table.name, dependants) for table, dependants in shown["unchecked"]] == [("raw", 2), ("staged", 1)]


def test_a_filter_narrows_every_part(viewer):
    flaky, steady = (viewer.get("/quality/", DAYS | {"owner": owner}).context for owner in ("42", "@ops"))

    assert [check.name for check in flaky["flaky"]] == [check.name for check in flaky["long_failing"]] == ["id.unique"]
    assert (steady["total"], list(steady["flaky"]), list(steady["long_failing"])) == (ResultCounts(4), [], [])
    assert [table.name for table, _ in steady["heat"]] == ["=cmd()"]


def test_the_heat_map_leaves_out_hidden_and_dropped_tables_as_the_count_of_tables_does(viewer):
    # There are enough failing tables to fill the map twice over, and each has more failures than `orders`.
    names = [f"scratch_{n}" for n in range(2 * HEAT_ROWS)]
    for day in range(4):
        failing = [checked(name, assertion("not_null", "id", False)) for name in (*names, "gone")]
        send(event("check others", at(5, day), inputs=failing))
    send(event("drop", at(9, 3), outputs=[dataset("gone", **lifecycle("DROP"))]))
    assert apply({"hidden": {"datasets": "scratch_*"}}).errors == []

    shown = viewer.get("/quality/", DAYS).context

    assert [table.name for table, _ in shown["heat"]] == ["orders", "=cmd()"]
    assert shown["checked"] == 2


def test_a_range_is_compared_with_the_one_before(viewer):
    assert viewer.get("/quality/", {"from": "2026-09-02", "to": "2026-09-02"}).context["change"] == -33.3


def test_exports_match_the_page_and_hold_no_formula(viewer):
    def export(**query):
        return list(
            csv.DictReader(viewer.get("/quality/export/", DAYS | query).getvalue().decode("utf-8-sig").splitlines())
        )

    assert sum(int(row["passed"]) for row in export()) == 10
    assert sum(int(row["failed"]) for row in export(by="table")) == 2
    assert {(row["table"], row["owner"]) for row in export(by="table", owner="@ops")} == {("'=cmd()", "'@ops")}
