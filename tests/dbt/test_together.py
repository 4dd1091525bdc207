"""One invocation is one set of runs, checks and alerts, whoever else reports it and in whatever order."""

import random
from datetime import datetime, timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from lineage.store.models import Edge, Event, Job, Output, Run
from observe.incidents.models import Failure
from observe.pipeline import flow
from observe.pipeline.rebuild import begin_rebuild
from observe.pipeline.retention.prune import prune
from observe.quality.models import Check, Result
from tests.support.artifacts import files, post, step
from tests.support.derived import open_incidents, statuses
from tests.support.events import send

pytestmark = pytest.mark.django_db

MODES = ["dbt-artifacts", "dbt-artifacts-structured"]


def play(numbers, folder, artifacts_first=False):
    for number in numbers:
        invocations, events = step(number, folder)
        namespace = next((one["namespace"] for event in events for one in event.get("inputs", ())), None)
        send(*[] if artifacts_first else events)
        for artifacts in invocations:
            post(artifacts, namespace or Edge.objects.first().dataset.namespace)
        send(*events if artifacts_first else [])


def state():
    results = Result.objects.values_list("quality_check", "run", "root_id", "at", "outcome", "actual", "definition_id")
    return {
        "jobs": sorted(Job.objects.values_list("name", "last_state")),
        "edges": sorted(Edge.objects.values_list("job__name", "dataset__name", "writes")),
        "runs": sorted(Run.objects.values_list("id", "job", "state", "root_id", "at", "error", "child_failed")),
        "outputs": sorted(Output.objects.values_list("run", "dataset", "written", "recipe_id")),
        "results": sorted(results),
        "checks": sorted(Check.objects.values_list("id", "name", "status", "dataset", "job")),
        "failures": sorted(Failure.objects.filter(retracted=False).values_list("subject", "started_at")),
        "incidents": sorted(one.title for one in open_incidents()),
    }


def state_after(action):
    with transaction.atomic():
        action()
        found = state()
        transaction.set_rollback(True)
    return found


@pytest.mark.parametrize("folder", MODES)
@pytest.mark.parametrize("artifacts_first", [False, True])
def test_each_node_has_one_run_and_each_test_one_result(folder, artifacts_first):
    play([1, 4], folder, artifacts_first)
    results = [one for one in files(4, folder)["run_results"]["results"] if "test." in one["unique_id"]]
    assert (Check.objects.count(), Result.objects.count()) == (len(results), 2 * len(results))
    assert Output.objects.count() == 2 * 5
    assert Run.objects.filter(parent=None).count() == len(set(Run.objects.values_list("root_id"))) == 2
    written = Edge.objects.filter(writes=True).values_list("dataset", flat=True)
    assert len(written) == len(set(written)) == 5
    orphans = Check.objects.get(kind="relationships")
    assert (orphans.status, [table.name for table in orphans.datasets.all()]) == ("failed", ["shop.analytics.loans"])


@pytest.mark.parametrize("folder", MODES)
def test_the_checks_that_dbt_ol_made_keep_their_ids_and_history(folder):
    send(*step(1, folder)[1])
    before = set(Check.objects.values_list("id", flat=True))
    play([9], folder)
    assert set(Check.objects.filter(recent="pp").values_list("id", flat=True)) == before


def test_dbt_ols_failed_run_gains_the_error_text_that_it_lacks():
    play([1, 5], "dbt-artifacts")
    run = Run.objects.get(state="failed", job__name="shop.analytics.library.loans.build.run")
    assert "division by zero" in run.error
    assert run.sent_id in {event["run"]["runId"] for event in step(5)[1]}


@pytest.mark.parametrize("folder", MODES)
@pytest.mark.parametrize("artifacts_first", [False, True])
@pytest.mark.parametrize("number", [5, 6, 7])
@pytest.mark.slow
def test_a_fault_is_one_incident_that_recovers(folder, artifacts_first, number):
    play([1, number], folder, artifacts_first)
    assert len(open_incidents()) == 1
    play([9], folder, artifacts_first)
    assert (open_incidents(), set(statuses().values()), Check.objects.count()) == ([], {"passed"}, 9)


@pytest.mark.parametrize(
    ("folder", "numbers"),
    [*((folder, [1, 4, 5, 6, 7]) for folder in MODES), ("cosmos", [41, 44]), ("cosmos", [42, 43])],
)
@pytest.mark.slow
def test_any_order_and_a_rebuild_give_the_same_state(folder, numbers):
    def shuffled():
        play(numbers, folder)
        events = [event.content for event in Event.objects.all()]
        transaction.savepoint_rollback(start)
        random.Random(folder).shuffle(events)
        for first in range(0, len(events), 20):
            send(*events[first : first + 20])

    def rebuilt():
        play(numbers, folder)
        begin_rebuild()
        flow.drain()

    expected = state_after(lambda: play(numbers, folder))
    assert state_after(lambda: play(numbers, folder, artifacts_first=True)) == expected
    assert state_after(rebuilt) == expected
    start = transaction.savepoint()
    shuffled()
    assert state() == expected


@pytest.mark.parametrize("artifacts_first", [False, True])
@pytest.mark.parametrize(
    ("number", "failed"),
    [(41, {"not_null_stg_orders_amount"}), (42, set()), (43, {"not_null_stg_orders_amount"})],
)
@pytest.mark.slow
def test_a_cosmos_task_becomes_the_parent_of_the_nodes_that_it_ran(artifacts_first, number, failed):
    play([40, number], "cosmos", artifacts_first)
    assert {name for name, status in statuses().items() if status != "passed"} == failed
    assert len(open_incidents()) == Failure.objects.filter(retracted=False).count() == 1
    builds = Run.objects.filter(id__in=Output.objects.values("run"))
    assert {run.parent.job.integration for run in builds} == {"airflow"}
    assert not Edge.objects.filter(job__integration="airflow").exists()
    play([44], "cosmos", artifacts_first)
    assert not open_incidents()


@pytest.mark.parametrize("artifacts_first", [False, True])
@pytest.mark.parametrize("number", [5, 6, 7])
@pytest.mark.slow
def test_a_second_account_that_comes_after_the_alert_sends_no_other(world, artifacts_first, number):
    def tell(number, of_artifacts):
        (artifacts,), events = step(number)
        ended = datetime.fromisoformat(artifacts["run_results"]["metadata"]["generated_at"])
        world.jump(max(timezone.now(), ended + timedelta(seconds=30)))
        post(artifacts) if of_artifacts else send(*events)
        world.tick()
        world.wait()

    for one in (1, number):
        tell(one, artifacts_first)
        tell(one, not artifacts_first)
    assert (len(world.subjects()), len(open_incidents())) == (1, 1), world.subjects()


@pytest.mark.slow
def test_a_prune_and_a_rebuild_keep_a_renamed_check_retired(time_machine):
    play([1, 7], "dbt-artifacts")
    post({"manifest": files(8)["manifest"]})
    before = state()
    time_machine.move_to(Event.objects.latest("at").at + timedelta(days=100))
    assert prune(timezone.now() - timedelta(days=1))
    begin_rebuild()
    flow.drain()
    assert [state()[part] for part in ("checks", "edges")] == [before["checks"], before["edges"]]
    assert statuses()["accepted_range_loans_fine__3__0"] == "retired"
