"""Failures of one time agree on a suspect that they share, and two faults stay two."""

import pytest
from django.core.management import call_command

from observe.incidents.models import Failure
from tests.support.derived import open_incidents
from tests.support.events import assertion, at, checked, event, send

pytestmark = pytest.mark.django_db

# Each mart suspects its own source a little more than the prices that both use.
MARTS = {
    "sales": "CREATE TABLE sales AS SELECT o.n * p.price AS total FROM orders o JOIN prices p ON p.id = o.id",
    "stock": "CREATE TABLE stock AS SELECT i.n * p.{} AS total FROM items i JOIN prices p ON p.id = i.id",
}


def builds(column="price"):
    return [
        event(name, at(1, day), inputs=[source, "prices"], outputs=[name], sql=MARTS[name].format(column))
        for day in range(2)
        for name, source in (("sales", "orders"), ("stock", "items"))
    ]


def fails(table, minute=5, column="total", kind="is_sensible"):
    return [
        event(f"check {table}", at(minute, day), inputs=[checked(table, assertion(kind, column, not day))])
        for day in range(2)
    ]


def origins():
    return sorted(one.origin.dataset.name for one in open_incidents())


@pytest.mark.parametrize("tables", [("sales", "stock"), ("stock", "sales")])
def test_unsure_failures_agree_on_the_column_that_they_share_in_any_order(tables):
    send(*builds(), *fails(tables[0]))
    assert origins() in (["orders"], ["items"])
    send(*fails(tables[1]))
    assert origins() == ["prices"]
    answers = list(Failure.objects.order_by("id").values_list("answer", flat=True))
    call_command("rebuild")
    assert (origins(), list(Failure.objects.order_by("id").values_list("answer", flat=True))) == (["prices"], answers)


@pytest.mark.parametrize(("column", "minute"), [("cost", 5), ("price", 600)])
def test_failures_that_share_no_column_or_no_time_stay_apart(column, minute):
    send(*builds(column), *fails("sales"), *fails("stock", minute))
    assert origins() == ["items", "orders"]


def test_they_part_again_when_one_becomes_sure_of_another_origin():
    send(*builds(), *fails("sales"), *fails("stock"))
    send(*fails("items", 2, "n"))
    assert origins() == ["items", "orders"]
    assert not any("Other failures" in line for one in open_incidents() for line in one.origin.evidence)


@pytest.mark.parametrize(("column", "expected"), [("price", ["prices"]), ("name", ["orders", "prices"])])
def test_a_failure_follows_a_sure_fault_of_another_sort_in_a_column_that_it_suspects(column, expected):
    send(*builds(), *fails("sales"))
    send(*fails("prices", 300, column, "not_null"))
    assert origins() == expected
