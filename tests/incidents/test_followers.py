"""An anomaly whose own trace is unsure joins a surer fault that could have caused it."""

import pytest
from django.core.management import call_command

from tests.support.derived import open_incidents
from tests.support.events import assertion, at, checked, dataset, event

TOTALS = "CREATE TABLE totals AS SELECT i.id, i.n * p.n AS total FROM items i JOIN prices p ON p.id = i.id"


def day(number, largest=100):
    result = assertion("max", "total", expected="<=1000000", actual=str(largest))
    return [
        event("load", at(0, number), outputs=["items", "prices"]),
        event("build", at(1, number), inputs=["items", "prices"], outputs=["totals"], sql=TOTALS),
        event("check", at(2, number), inputs=[checked("totals", result)]),
    ]


@pytest.mark.parametrize(
    ("column", "hours", "origins"),
    [("n", 10, ["prices"]), ("name", 10, ["items", "prices"]), ("n", 26, ["prices"]), ("n", 31, ["items", "prices"])],
)
def test_it_joins_a_fault_in_a_column_that_it_depends_on_which_shows_soon_after(world, column, hours, origins):
    def tested(when, passes):
        return event("test", when, inputs=[checked("prices", assertion("not_null", column, passes))])

    world.jump(at(3, 9))
    world.send(*(one for number in range(9) for one in day(number)), tested(at(3, 8), True), *day(9, 10_000))
    assert [(one.origin.dataset.name, one.origin.confidence) for one in open_incidents()] == [("items", "low")]
    world.jump(at(60 * hours, 9))
    world.send(tested(at(60 * hours, 9), False))
    for _ in range(2):
        # After 30 hours the daily load is overdue as well, which is an incident of its own.
        assert sorted(one.origin.dataset.name for one in open_incidents() if one.origin.cause != "stale") == origins
        call_command("rebuild")


@pytest.mark.slow
def test_missing_rows_do_not_join_an_edit_that_only_changes_a_columns_values(world):
    def run(number, rows=450, days="hours / 24"):
        sql = f"CREATE TABLE staged AS SELECT id, {days} AS days FROM parcels"
        result = assertion("max", "days", days != "hours", expected="<=7", actual="90" if days == "hours" else "4")
        return [
            event("load", at(0, number), inputs=["feed"], outputs=[dataset("parcels", rows=rows)]),
            event("stage", at(1, number), inputs=["parcels"], outputs=[dataset("staged", rows=rows)], sql=sql),
            event("check", at(2, number), inputs=[checked("staged", result)]),
        ]

    world.jump(at(3, 9))
    world.send(*(one for number in range(9) for one in run(number)), *run(9, 130, "hours"))
    found = {
        one.origin.dataset.name: sorted((failure.name, bool(failure.effect_of_id)) for failure in one.failures.all())
        for one in open_incidents()
    }
    assert found == {"feed": [("rows written", False), ("rows written", True)], "staged": [("days.max", False)]}
