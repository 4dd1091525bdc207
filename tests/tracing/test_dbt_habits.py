"""Real dbt-ol runs with unit tests, relationships tests, microbatches and ephemeral models, in both modes."""

import random

import pytest

from lineage.events.producers.dbt_ephemeral import model_query
from lineage.events.producers.dbt_names import relation
from lineage.store.models import Output, Run
from observe.incidents.repair.plan import repair_plan
from observe.quality.models import Check
from observe.tracing.trace import trace_check
from tests.lineage.test_order import assert_order_is_irrelevant
from tests.support.dbt import checks, invocation
from tests.support.derived import open_incidents
from tests.support.events import assertion, checked, dataset, event, job_type, parent, send

pytestmark = pytest.mark.django_db
DEFAULT, STRUCTURED = "dbt-inn", "dbt-inn-structured"
in_both_modes = pytest.mark.parametrize("mode", [DEFAULT, STRUCTURED])


def play(mode, *steps, day=0, **options):
    send(*(one for index, step in enumerate(steps) for one in invocation(mode, step, day + index, **options)))


def origins():
    return [(one.origin.dataset and one.origin.dataset.name, one.origin.cause) for one in open_incidents()]


def candidates(check):
    found = trace_check(Check.objects.get(name__contains=check)).candidates
    return [(one.dataset.name, one.column, one.cause) for one in found]


def test_in_default_mode_a_failed_unit_test_is_one_incident_that_suspects_the_first_skipped_model():
    play(DEFAULT, "01_healthy", "02_unit_test_fails")
    (incident,) = open_incidents()
    assert (incident.title, checks("error")) == ("Project inn failed: probably a code change in inn.marts.spend", set())
    assert incident.origin.summary == "Most likely, the SQL of `inn.marts.spend` fails a unit test."
    play(DEFAULT, "01_healthy", day=2)
    assert open_incidents() == []


def test_a_warning_does_not_explain_why_a_build_failed():
    warned = checked("orders", assertion("not_null", "id", False, severity="warn"))
    send(event("tests", 1, inputs=[warned], parent=parent("build", "b")), event("build", 2, "FAIL", run="b"))
    assert "build failed" in [incident.title for incident in open_incidents()]


def test_with_structured_logs_a_unit_test_is_a_check_that_blames_its_model():
    play(STRUCTURED, "01_healthy", "02_unit_test_fails")
    assert (checks("failed"), origins()) == ({"sums_each_guest"}, [("inn.marts.spend", "code_change")])
    assert Check.objects.get(name="sums_each_guest").message.startswith("actual differs from expected")
    assert repair_plan(open_incidents()[0]).commands == ["dbt build -s spend+"]


@pytest.mark.parametrize(("mode", "reported_on"), [(DEFAULT, "inn.marts.rooms"), (STRUCTURED, "inn.marts.lodgings")])
def test_a_relationships_test_is_traced_on_both_sides(mode, reported_on):
    play(mode, "01_healthy", "04_orphans")
    assert Check.objects.get(name__contains="ref_rooms").dataset.name == reported_on
    for table, key in (("rooms", "room"), ("guests", "guest")):
        found = set(candidates(f"ref_{table}")[:2])
        assert found == {(f"inn.raw.{table}", None, "bad_data"), ("inn.raw.stays", key, "bad_data")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "tables"),
    [("04_orphans", {"inn.raw.stays"}), ("08_parents_lose_rows", {"inn.raw.guests", "inn.raw.rooms"})],
)
def test_the_parents_row_count_decides_between_the_sides(fault, tables):
    play(DEFAULT, *["01_healthy"] * 6, fault)
    assert {table for table, _ in origins()} == tables


@pytest.mark.parametrize(
    ("name", "arguments", "child", "parent"),
    [
        ("relationships_stg_a__b_id__id__ref_stg_a__c_", {}, "stg_a__b", "stg_a__c"),
        ("source_relationships_raw_order_lines_id__id__ref_orders_", {}, "order_lines", "orders"),
        ("relationships_orders_id__id__source_raw_web_users_", {}, "orders", "web_users"),
        ("dbt_utils_relationships_where_orders_id__id__ref_users___is_live", {}, "orders", "users"),
        ("has_a_user", {"to": "ref('shop', 'Users')"}, None, "users"),
    ],
)
def test_the_tables_of_a_relationships_test(name, arguments, child, parent):
    found = relation(name, "id", arguments)
    assert (child in (found.children or [None]), parent in found.parents, child in found.parents) == (True, True, False)


def test_a_failed_batch_is_mended_only_by_a_run_that_loads_its_period():
    play(DEFAULT, "01_healthy", day=-1)
    play(STRUCTURED, "03_batch_fails", "09_latest_batch_loads")
    assert origins() == [("inn.marts.teas", "job_failure")]
    (step,) = repair_plan(open_incidents()[0]).steps
    assert step.command.endswith("--event-time-start 2027-01-01T00:00:00 --event-time-end 2027-01-02T00:00:00")
    play(STRUCTURED, "09_latest_batch_loads", day=2)
    assert len(open_incidents()) == 1
    play(STRUCTURED, "10_failed_batch_loads", day=3)
    assert open_incidents() == []


def test_a_microbatch_model_runs_until_its_last_batch_has_ended():
    events = [one for one in invocation(STRUCTURED, "01_healthy") if one["job"]["name"] == "model.inn.teas"]
    send(*events[:-1])
    assert (Run.objects.get().state, Output.objects.get().written) == ("running", False)
    send(events[-1])
    assert (Run.objects.get().state, Output.objects.get().written) == ("completed", True)


def test_a_failed_model_is_mended_by_a_build_under_another_job_name():
    play(STRUCTURED, "03_batch_fails")
    play(DEFAULT, "01_healthy", day=1, rename={"marts": "dbt_dev"})
    assert len(open_incidents()) == 1
    play(DEFAULT, "01_healthy", day=2)
    assert open_incidents() == []


@in_both_modes
def test_a_test_of_an_ephemeral_model_is_traced_to_its_source(mode):
    play(mode, "01_healthy", "05_ephemeral_tests_fail")
    (incident,) = open_incidents()
    assert candidates("unique_eph_stays")[0] == ("inn.raw.stays", "id", "bad_data")
    assert [step.dataset.name for step in repair_plan(incident).steps][:2] == ["inn.raw.stays", "inn.marts.lodgings"]
    assert not Run.objects.filter(state="running").exists()


def test_an_unseen_edit_to_an_ephemeral_model_keeps_its_source_in_doubt():
    play(DEFAULT, "01_healthy", "07_ephemeral_edited")
    assert candidates("not_null_eph_priced") == [
        ("inn.raw.stays", "price", "bad_data"),
        ("inn.marts.eph_priced", "gross", "code_change"),
    ]
    assert open_incidents()[0].origin.confidence == "medium"


def test_an_edited_ephemeral_model_is_a_code_change_with_no_table_to_repair():
    play(STRUCTURED, "01_healthy", "07_ephemeral_edited")
    (incident,) = open_incidents()
    assert origins() == [("inn.marts.eph_priced", "code_change")]
    assert "+ select stay_id, guest_id, room_id, nullif(price, 10)" in incident.origin.sql_diff
    plan = repair_plan(incident)
    assert (plan.steps[0].dataset, incident.impacts.count()) == (None, 0)
    assert plan.commands == ["dbt build -s lodgings+ not_null_eph_priced_gross"]


def model(sql, when, **output):
    return event(
        "shop.final", when, outputs=[dataset("d.s.final", **output)], sql=sql, job_facets=job_type("DBT", "MODEL")
    )


def result_on(table, when, passes):
    result = checked(table, assertion("not_null", "id", passes, actual="0" if passes else "1"))
    return event(f"{table}.test", when, inputs=[result], job_facets=job_type("DBT", "TEST"))


INLINED = "with __dbt__cte__tidy as (select {} as id from d.raw.{}) select * from __dbt__cte__tidy"


def test_an_edit_that_was_built_into_a_table_is_blamed_there():
    send(model(INLINED.format("id", "feed"), 1), result_on("d.s.tidy", 2, True))
    send(model(INLINED.format("nullif(id, 0)", "feed"), 3), result_on("d.s.tidy", 4, False))
    assert origins() == [("d.s.final", "code_change")]


def test_a_source_with_the_name_of_an_ephemeral_model_stays_a_table():
    send(model(INLINED.format("id", "tidy"), 1), result_on("d.raw.tidy", 2, False))
    assert "ephemeral" not in repr(open_incidents()[0].origin)


def test_an_inlined_model_ends_at_its_own_bracket():
    sql = "with __dbt__cte__a as (select 1), __dbt__cte__b as (select ')' -- it's )\n from (t)), c as (x) select 1"
    assert (
        model_query(sql, "b") == "with __dbt__cte__b as (select ')' -- it's )\n from (t))\nselect * from __dbt__cte__b"
    )
    assert model_query(sql[:60], "b") == ""


def test_an_empty_build_delivers_no_data():
    send(model('select id from (select * from "d"."raw"."feed" where false limit 0)', 1))
    assert (Output.objects.get().written, Output.objects.get().delivered) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["02_unit_test_fails", "05_ephemeral_tests_fail"])
def test_the_order_of_events_is_irrelevant(fault):
    assert_order_is_irrelevant(
        [*invocation(DEFAULT, "01_healthy"), *invocation(DEFAULT, fault, 1)], random.Random(1), 7
    )


def test_a_relationships_test_finds_a_child_whose_table_has_an_alias():
    play(DEFAULT, "01_healthy", "04_orphans", rename={'"inn.marts.lodgings"': '"inn.marts.nights"'})
    assert ("inn.raw.stays", "room", "bad_data") in candidates("ref_rooms")[:2]


def test_a_relationships_test_whose_other_table_is_unknown_is_never_sure():
    result = checked("d.raw.rooms", assertion("relationships", "room_id", False, name="has_a_room", actual="1"))
    send(event("rooms.test", inputs=[result], job_facets=job_type("DBT", "TEST")))
    origin = open_incidents()[0].origin
    assert (origin.confidence, "was not searched" in origin.evidence[-1]) == ("medium", True)
