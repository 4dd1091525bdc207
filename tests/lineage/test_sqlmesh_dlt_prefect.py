"""Real runs of SQLMesh, dlt and Prefect."""

import random

import pytest

from lineage.store.models import Dataset, Job, Output, Run
from observe.incidents.repair.plan import repair_plan
from observe.quality.models import Check
from tests.lineage.test_order import assert_order_is_irrelevant
from tests.support.dbt import invocation
from tests.support.derived import open_incidents, table, upstream
from tests.support.events import event, send

pytestmark = pytest.mark.django_db


def play(tool, *steps, day=0):
    for index, step in enumerate(steps):
        send(*invocation(tool, step, day + index))


def origins():
    return [(incident.origin.dataset.name, incident.origin.cause) for incident in open_incidents()]


def test_sqlmesh_models_form_one_graph_under_plain_names():
    play("sqlmesh", "01_plan_prod")
    assert upstream("wh.mart.best", "bakery") == {"wh.mart.takings", "wh.stage.sales", "wh.raw.sales"}
    assert set(Job.objects.values_list("name", flat=True)) == {"wh.mart.best", "wh.mart.takings", "wh.stage.sales"}
    assert (Dataset.objects.count(), Check.objects.count(), open_incidents()) == (4, 0, [])


def test_a_failed_audit_is_a_check_that_passes_when_its_model_next_does():
    play("sqlmesh", "01_plan_prod", "02_nonblocking_audit_fails")
    check, model = Check.objects.get(), table("wh.mart.takings", "bakery")
    assert (check.dataset, check.status, check.severity, check.tool) == (model, "failed", "warning", "sqlmesh")
    assert (origins(), model.outputs.filter(delivered=True).count()) == ([("wh.raw.sales", "bad_data")], 2)
    play("sqlmesh", "01_plan_prod", day=2)
    assert (Check.objects.get().status, open_incidents()) == ("passed", [])


def test_a_model_that_a_blocking_audit_stopped_has_failed():
    play("sqlmesh", "01_plan_prod", "03_blocking_audit_fails")
    assert origins() == [("wh.stage.sales", "job_failure")]
    assert table("wh.stage.sales", "bakery").outputs.filter(written=True).count() == 1


def test_a_dlt_pipeline_has_only_the_tables_that_it_loaded():
    play("dlt", "01_good")
    nothing_new = event("garden", 60, outputs=[{"namespace": "tests", "name": "beds"}])
    send(nothing_new | {"producer": "https://github.com/sidequery/dlt-openlineage"})
    assert set(Dataset.objects.values_list("name", flat=True)) == {"raw.beds", "raw.plants", "raw.plants__tags"}


@pytest.mark.parametrize("fault", ["05_load_fails_then_packages_dropped", "06_load_job_fails_without_raising"])
def test_a_failed_load_job_is_an_incident_until_its_table_is_loaded(fault):
    play("dlt", "01_good", fault)
    assert origins() == [("raw.plants", "job_failure")]
    written = Output.objects.filter(written=True).values_list("dataset__name", flat=True)
    assert (written.filter(dataset__name="raw.beds").count(), written.filter(dataset__name="raw.plants").count()) == (
        2,
        1,
    )
    play("dlt", "04_empty", day=2)
    assert origins() == [("raw.plants", "job_failure")]
    play("dlt", "02_onlyplants", day=3)
    assert open_incidents() == []


def test_a_failed_extract_names_its_table_and_its_reason():
    play("dlt", "01_good", "03_extract")
    assert origins() == [("raw.plants", "job_failure")]
    assert open_incidents()[0].origin.evidence[0].endswith("the source is away.")


def test_a_failed_prefect_task_is_one_incident_and_lacks_no_period():
    play("prefect", "01_fails_false", "02_fails_true")
    (incident,) = open_incidents()
    assert (origins(), Run.objects.exclude(nominal_start=None).count()) == ([("juice", "job_failure")], 0)
    play("prefect", "03_fails_false", day=2)
    assert (open_incidents(), [step.done for step in repair_plan(incident).steps]) == ([], [True])


def test_another_call_of_a_prefect_task_does_not_mend_the_one_that_failed():
    play("prefect", "04_one_of_three_calls_fails")
    assert [incident.origin.job.name for incident in open_incidents()] == ["press"]


@pytest.mark.slow
def test_the_order_of_events_is_irrelevant():
    steps = [("sqlmesh", "01_plan_prod"), ("sqlmesh", "02_nonblocking_audit_fails"), ("dlt", "01_good")]
    steps += [("dlt", "06_load_job_fails_without_raising"), ("dlt", "04_empty"), ("sqlmesh", "01_plan_prod")]
    events = [one for day, step in enumerate(steps) for one in invocation(*step, day)]
    assert_order_is_irrelevant(events, random.Random(1), 3)
