"""Real Cosmos runs, whose failed tasks leave out what they failed on."""

import random

import pytest

from lineage.store.models import Dataset, Job
from observe.quality.models import Check
from tests.lineage.test_order import assert_order_is_irrelevant
from tests.support.derived import open_incidents, upstream
from tests.support.events import recording, send

pytestmark = pytest.mark.django_db


def play(*steps):
    for step in steps:
        send(*recording(f"cosmos/{step}"))


def not_passing():
    checks = Check.objects.exclude(status="passed")
    return {(check.dataset.name.rpartition(".")[2], check.name, check.status, check.actual) for check in checks}


def model(name):
    return Dataset.objects.get(name=f"shop.analytics.{name}")


@pytest.mark.parametrize("step", ["01_healthy", "10_build_healthy"])
def test_each_model_has_its_own_inputs_and_each_test_is_one_check(step):
    play(step)
    namespace = model("revenue").namespace
    assert upstream("shop.analytics.stg_customers", namespace) == {"shop.raw.customers"}
    assert upstream("shop.analytics.revenue", namespace) == {
        "shop.raw.orders",
        "shop.analytics.stg_orders",
        "shop.analytics.countries",
    }
    assert (Check.objects.count(), not_passing(), {job.integration for job in Job.objects.all()}) == (
        5,
        set(),
        {"airflow"},
    )


@pytest.mark.parametrize(
    ("healthy", "broken", "recovered", "name", "actual"),
    [
        ("01_healthy", "02_test_fails", "05_recovered", "each_model.stg_orders.test", ""),
        ("10_build_healthy", "11_build_test_fails", "13_build_recovered", "one_build.build", ""),
        (
            "30_in_process_healthy",
            "31_in_process_test_fails",
            "33_in_process_recovered",
            "not_null_stg_orders_amount",
            "5",
        ),
    ],
)
def test_a_table_whose_test_failed_its_task_is_not_green(healthy, broken, recovered, name, actual):
    play(healthy, broken)
    assert not_passing() == {("stg_orders", name, "failed", actual)}
    assert [incident.origin.dataset.name for incident in open_incidents()] == ["shop.raw.orders"]
    play(recovered)
    assert (not_passing(), open_incidents()) == (set(), [])


@pytest.mark.parametrize("steps", [("01_healthy", "03_model_fails"), ("10_build_healthy", "12_build_model_fails")])
def test_a_model_that_fails_is_one_incident_and_the_models_before_it_were_written(steps):
    play(steps[0])
    before = {name: model(name).last_written_at for name in ("stg_orders", "revenue")}
    play(steps[1])
    origins = [(incident.origin.dataset.name, incident.origin.cause) for incident in open_incidents()]
    assert (origins, not_passing()) == ([("shop.analytics.revenue", "job_failure")], set())
    assert [model(name).last_written_at > at for name, at in before.items()] == [True, False]


def test_the_order_of_events_is_irrelevant():
    events = [one for step in ("01_healthy", "02_test_fails") for one in recording(f"cosmos/{step}")]
    assert_order_is_irrelevant(events, random.Random(2), 6)
