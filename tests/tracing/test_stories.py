"""Recorded Airflow and dbt runs, step by step, against their known answers."""

import json

import pytest

from observe.quality.models import Check
from observe.tracing.trace import trace_check
from tests.support.derived import open_incidents
from tests.support.events import DATA, recording, send

STORIES = {story["name"]: story["steps"] for story in json.loads((DATA / "stories.json").read_text())}


@pytest.mark.django_db
@pytest.mark.parametrize("story", STORIES)
@pytest.mark.slow
def test_story(story):
    for step in STORIES[story]:
        send(*recording(step["events"].removesuffix(".jsonl.xz")))
        failed = {check.name: check for check in Check.objects.filter(status="failed")}
        wanted, allowed = {one["name"] for one in step["failed"]}, set(step.get("may_fail", ()))
        assert wanted <= failed.keys(), step["what"]
        assert "*" in allowed or failed.keys() <= wanted | allowed, step["what"]
        for one in (one for one in step["failed"] if "origin" in one):
            leading = trace_check(failed[one["name"]]).candidates[: one.get("rank", 1)]
            causes = {found.dataset.name: found.cause for found in leading}
            assert one["origin"] in causes, step["what"]
            assert causes[one["origin"]] == one.get("cause", causes[one["origin"]]), step["what"]
        for one in (one for one in step["failed"] if one.keys() & {"runs", "never_says"}):
            first = trace_check(failed[one["name"]]).candidates[0]
            assert first.run_id in one.get("runs", [first.run_id]), step["what"]
            assert not [words for words in one.get("never_says", ()) if words in repr(first)], step["what"]
        assert set(step.get("errored", ())) <= set(Check.objects.filter(status="error").values_list("name", flat=True))
        low, high = step.get("open_incidents", (0, 100))
        assert low <= len(open_incidents()) <= high, step["what"]


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("steps", "dataset", "cause"),
    [
        (["airflow-3.3/03_healthy", "airflow-3.3/04_a_null_amounts"], "raw.orders", "bad_data"),
        (
            ["airflow-3.3/09_c_recovery", "airflow-3.3/10_d_check_cannot_execute"],
            "marts.customer_value",
            "schema_change",
        ),
        (["dbt-run-test/07_recovered", "dbt-run-test/08_c_model_error"], "int_subscription_accounts", "code_change"),
        (
            ["dbt-structured-run-test/07_recovered", "dbt-structured-run-test/08_c_model_error"],
            "int_subscription_accounts",
            "code_change",
        ),
        (["dbt-run-test/09_recovered", "dbt-run-test/10_d_source_row_loss"], "raw.invoices", "bad_data"),
        (["dbt-build/11_recovered", "dbt-build/15_g_test_errors"], "fct_mrr_by_plan", "code_change"),
    ],
)
def test_one_fault_is_one_incident_with_its_cause(steps, dataset, cause):
    for step in steps:
        send(*recording(step))
    (incident,) = open_incidents()
    assert (incident.origin.dataset.name.endswith(dataset), incident.origin.cause) == (True, cause)


@pytest.mark.django_db
@pytest.mark.parametrize("fault", ["repeats_rows", "loses_rows"])
def test_a_pass_in_dbt_test_clears_the_source_that_dbt_run_read(fault):
    send(*recording("dbt-dimension/healthy"), *recording(f"dbt-dimension/{fault}"))
    assert [incident.origin.dataset.name for incident in open_incidents()] == ["billing.raw.fx_rates"]
