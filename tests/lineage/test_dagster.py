"""Real Dagster runs, as its sensor reports them."""

import random

import pytest

from lineage.store.models import Job, Run
from observe.quality.models import Check
from tests.lineage.test_order import assert_order_is_irrelevant
from tests.support.derived import open_incidents, table, upstream
from tests.support.events import recording, send

pytestmark = pytest.mark.django_db


def play(*steps, folder="dagster"):
    for step in steps:
        send(*recording(f"{folder}/{step}"))


def not_passing():
    return {
        (check.dataset.name, check.name, check.status, check.severity)
        for check in Check.objects.exclude(status="passed")
    }


def origins():
    return [(incident.origin.dataset.name, incident.origin.cause) for incident in open_incidents()]


@pytest.mark.parametrize("folder", ["dagster", "dagster-storage"])
def test_each_check_is_kept_with_its_severity(folder):
    play("01_healthy", folder=folder)
    assert (Check.objects.filter(tool="dagster", status="passed").count(), open_incidents()) == (7, [])
    assert upstream("revenue", "shop") == {"orders", "staging/orders"}
    play("02_check_fails", folder=folder)
    assert not_passing() == {
        ("staging/orders", "amount_not_null", "failed", "error"),
        ("revenue", "near_forecast", "failed", "warning"),
    }


def test_an_asset_that_raises_is_one_incident_and_those_behind_it_are_skipped():
    play("01_healthy")
    written = table("revenue", "shop").last_written_at
    play("04_asset_fails")
    states = dict(Job.objects.values_list("name", "last_state"))
    assert origins() == [("staging/orders", "job_failure")]
    assert [states[name] for name in ("shop", "staging/orders", "revenue", "orders")] == [
        "failed",
        "failed",
        "aborted",
        "completed",
    ]
    assert table("revenue", "shop").last_written_at == written
    assert not Run.objects.filter(state="running").exists()
    play("05_passes_on_retry")
    assert open_incidents() == []


def test_a_check_that_raises_could_not_run_until_its_step_succeeds():
    play("01_healthy", "06_check_raises")
    assert (table("staging/orders", "shop").quality.status, len(open_incidents())) == ("execution_error", 1)
    play("07_blocking_check_fails")
    assert not_passing() == {("staging/orders", "id_is_unique", "failed", "error")}
    assert [failure.kind for incident in open_incidents() for failure in incident.failures.all()] == ["check"]


def test_with_steps_alone_a_failed_step_is_one_incident():
    play("01_healthy", "04_asset_fails", folder="dagster-steps")
    assert [incident.title for incident in open_incidents()] == ["shop.staging__orders failed"]


def test_the_order_of_events_is_irrelevant():
    events = [one for step in ("01_healthy", "04_asset_fails") for one in recording(f"dagster/{step}")]
    assert_order_is_irrelevant(events, random.Random(1), 15)
