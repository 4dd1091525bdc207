import pytest

from observe.incidents.models import Incident
from observe.incidents.queries import find
from tests.support.chain import MART, MIDDLE, SOURCE, build_mart, build_middle, builds, check, days, load, not_null
from tests.support.derived import open_incidents
from tests.support.events import assertion, at, event, parent, recording, send

pytestmark = pytest.mark.django_db


def airflow(try_number=1, retries=0, map_index=None, **task):
    return {"task": {"retries": retries} | task, "taskInstance": {"try_number": try_number, "map_index": map_index}}


def on_every_table(day, success):
    return [
        check(table, day, not_null(column, success))
        for table, column in ((SOURCE, "amount"), (MIDDLE, "total"), (MART, "total"))
    ]


def test_three_checks_with_one_cause_are_one_incident_that_resolves_by_itself():
    send(*builds(0), *on_every_table(0, True), *builds(1), *on_every_table(1, False))
    (incident,) = open_incidents()
    assert (incident.title, incident.opened_at) == (f"3 checks failed: bad data in {SOURCE}.amount", at(30, 1))
    send(*builds(2), *on_every_table(2, True))
    incident.refresh_from_db()
    assert (incident.state, incident.resolved_at) == ("resolved", at(30, 2))
    assert [entry.kind for entry in incident.entries.order_by("at", "id")] == [
        "opened",
        *["failed"] * 3,
        *["recovered"] * 3,
        "resolved",
    ]


def test_a_check_that_has_always_failed_does_not_swallow_a_new_failure():
    send(*days(True, True, True, False), *(check(SOURCE, day, not_null("amount", False), minute=5) for day in range(4)))
    assert [incident.opened_at.day for incident in open_incidents()] == [1, 4]


def test_a_flapping_check_reopens_its_incident():
    for day, success in enumerate([True, False, True, False, True, False]):
        send(*days(success, first=day))
    (incident,) = Incident.objects.all()
    assert (incident.state, incident.entries.filter(kind="reopened").count()) == ("open", 2)


def test_a_failure_long_after_a_recovery_is_a_new_incident():
    send(*days(True, False, *[True] * 5, False))
    assert sorted(Incident.objects.values_list("state", flat=True)) == ["open", "resolved"]


def test_later_evidence_moves_the_origin_and_keeps_the_incident():
    send(*days(True), load(1), build_mart(1), check(MART, 1, not_null(success=False)))
    (before,) = open_incidents()
    send(build_middle(1, sql="INSERT INTO b.middle (total) SELECT NULL FROM a.source"))
    (after,) = open_incidents()
    assert (after.id, after.origin.cause, after.entries.filter(kind="origin").count()) == (before.id, "code_change", 1)


def test_incidents_merge_when_their_link_arrives_and_the_old_link_still_leads_there():
    send(*builds(0), *on_every_table(0, True), load(1), *on_every_table(1, False)[::2])
    earlier = open_incidents()
    assert len(earlier) == 2
    send(*builds(1)[1:])
    assert {find(incident.id) for incident in earlier} == set(open_incidents())
    assert len(open_incidents()) == 1


def test_a_try_that_will_be_retried_opens_nothing_and_the_last_one_does():
    send(load(0, state="FAIL", airflow=airflow(1, retries=1)))
    assert not Incident.objects.exists()
    send(load(0, 5, state="FAIL", airflow=airflow(2, retries=1)))
    assert [incident.title for incident in open_incidents()] == ["load failed"]
    send(load(1))
    assert not open_incidents()


def test_a_task_that_the_scheduler_gave_up_on_is_final_even_with_tries_left():
    send(event("dag.task", 1, "FAIL", airflow=airflow(1, retries=3), parent=parent("dag", "d")))
    send(event("dag", 2, "FAIL", run="d", airflowState={"tasksState": {"task": "failed"}}))
    assert [incident.title for incident in open_incidents()] == ["dag.task failed"]


def test_a_failed_parent_opens_one_only_until_a_child_explains_it():
    send(event("dag", 2, "FAIL", run="d"))
    assert [incident.title for incident in open_incidents()] == ["dag failed"]
    send(event("dag.task", 1, "FAIL", parent=parent("dag", "d")))
    assert [incident.title for incident in Incident.objects.all()] == ["dag.task failed"]


def test_a_dbt_parse_error_opens_one():
    send(*recording("dbt-extras/parse_error_structured"))
    assert [incident.title for incident in open_incidents()] == ["Project subscriptions failed"]


def test_one_mapped_task_does_not_mend_another():
    for index, state in enumerate(["FAIL", "COMPLETE"]):
        send(event("dag.task", index, state, airflow=airflow(map_index=index), parent=parent("dag", "d")))
    assert len(open_incidents()) == 1


def test_a_closed_gate_is_no_incident_of_its_own():
    gate = airflow(operator_class="QualityGateOperator")
    send(
        *days(True, False),
        event("gate", at(40, 1), "FAIL", [MART], airflow=gate, errorMessage={"message": "The gate is closed."}),
    )
    assert len(open_incidents()) == 1


def test_a_failed_job_and_the_check_that_it_starved_are_one_incident():
    def fresh(day):
        return check(MART, day, assertion("freshness", None, day < 2))

    send(*builds(0), fresh(0), *builds(1), fresh(1), load(2, state="FAIL"), fresh(2))
    assert [incident.title for incident in open_incidents()] == ["load failed, freshness failed"]


def test_impact_tells_tables_that_have_read_the_bad_data_from_those_that_will():
    notes = event("notes", 40, inputs=[SOURCE], outputs=["db.d.notes"], sql="SELECT note FROM a.source")
    send(
        *builds(0),
        notes,
        check(SOURCE, 0, not_null("amount")),
        load(1),
        build_middle(1),
        check(SOURCE, 1, not_null("amount", False)),
    )

    def impact():
        return {
            row.dataset.name: (row.columns, row.has_read) for row in open_incidents()[0].impacts.filter(depth__gt=0)
        }

    assert impact() == {MIDDLE: (["total"], True), MART: (["total"], False)}
    send(build_mart(1, 50))
    assert (impact()[MART][1], open_incidents()[0].impact_count) == (True, 2)
