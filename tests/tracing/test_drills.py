"""The benchmark of random faults still builds its projects, and reports them as the real tools do."""

import pytest

from tests.benchmarks.drills.cases import Cases
from tests.benchmarks.drills.faults import Edit, Fault
from tests.benchmarks.drills.replay import replayed
from tests.benchmarks.drills.warehouse import HEALTHY_DAYS
from tests.support.events import recording

pytestmark = pytest.mark.slow


def build(name, fault):
    with Cases(name) as cases, cases.warehouse.today() as db:
        outcomes = cases.warehouse.build(db, fault)
        return outcomes, cases.project.report(fault, outcomes, HEALTHY_DAYS)


def test_a_drawn_fault_opens_an_incident_and_is_the_same_from_the_cache(db, tmp_path):
    def play(way):
        return [(one.case.fault, len(one.incidents)) for one in replayed([0], ["parcels"], [way], tmp_path)]

    [(fault, connected)], [(cached, alone)] = play("all"), play("events")

    assert (fault.kind, fault.cause) == ("nulls", "bad_data")
    assert cached == fault
    assert connected and alone


def test_an_edit_reaches_dbts_reports_and_a_failed_test_skips_what_follows():
    key, table = "model.billing.stg_billing__invoices", "wh.analytics_staging.stg_billing__invoices"
    edit = Edit(key, "upper(currency) as currency_code", "'XXX' as currency_code")

    outcomes, report = build("billing", Fault(datasets=[table], edits=[edit]))

    node = report["artifacts"]["manifest"]["nodes"][key]
    assert edit.new in node["raw_code"] and edit.new in node["compiled_code"]
    ended = {event["job"]["facets"].get("dbt_node", {}).get("unique_id"): event for event in report["events"]}
    assert ended[None]["eventType"] == "FAIL"
    assert outcomes["model.billing.rpt_revenue_monthly"].status == "skipped"
    assert outcomes["model.billing.fct_usage_events"].status == "success"


def shape(value, path=""):
    """The path of every field, without those that are named after columns, checks or tasks."""
    if isinstance(value, list):
        return {found for item in value for found in shape(item, path)}
    if not isinstance(value, dict) or path.endswith(("columnLineage.fields", "column_mapping", "params")):
        return {path}
    return {found for name, item in value.items() for found in shape(item, f"{path}.{name}")}


def test_airflows_task_events_have_only_fields_that_real_airflow_sends():
    sql = "UPDATE raw.tariffs SET base_pence = NULL WHERE service = 'express'"
    real = shape(recording("airflow-3.3/04_a_null_amounts") + recording("airflow-3.3/21_eight_checks_fail"))

    outcomes, report = build("parcels", Fault(sql=sql))

    assert shape([event for event in report["events"] if event["job"]["name"] != "parcels"]) - real == set()
    assert [key for key, outcome in outcomes.items() if outcome.status == "fail"] == ["check_charges"]
    assert (
        report["events"][-1]["run"]["facets"]["airflowState"]["tasksState"]["build_shipper_scores"] == "upstream_failed"
    )
