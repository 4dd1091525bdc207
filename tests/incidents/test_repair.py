"""The steps that mend an incident, and how they are ticked off."""

import html

import pytest
from django.core.management import call_command

from observe.incidents import actions
from observe.incidents.models import Impact, Incident
from observe.incidents.repair.plan import repair_plan
from observe.pipeline import flow
from observe.pipeline.rebuild import begin_rebuild
from observe.tracing import history
from tests.support.airflow import airflow_facets
from tests.support.chain import MART, MIDDLE, MIDDLE_SQL, REBUILT_MART_SQL, SOURCE, check, days, not_null
from tests.support.derived import open_incidents, table
from tests.support.events import DATA, NAMESPACE, at, checked, event, parent, recording, send
from tests.support.world import world  # noqa: F401

pytestmark = pytest.mark.django_db

GOOD = "DELETE FROM b.middle WHERE day = '{day}'; " + MIDDLE_SQL
BAD = GOOD.replace("amount * 2", "nullif(`amount`, 0)")


def task(name, when, period, inputs, outputs, sql=None, state="COMPLETE"):
    facets = airflow_facets(name, f"scheduled__{at(day=period).isoformat()}", at(day=period))
    sql = sql and sql.format(day=at(day=period).date())
    return event(
        f"shop.{name}", when, state, inputs, outputs, sql=sql, parent=parent("shop", f"run {period}"), **facets
    )


def middle(day, sql=GOOD, period=None, minute=10, state="COMPLETE"):
    return task("middle", at(minute, day), day if period is None else period, [SOURCE], [MIDDLE], sql, state)


def mart(day, minute=20):
    return task("mart", at(minute, day), day, [MIDDLE], [MART], REBUILT_MART_SQL)


def whole_day(day, sql=GOOD):
    return [task("load", at(0, day), day, [], [SOURCE]), middle(day, sql), mart(day)]


def reverted_deploy():
    """The bad SQL runs on days 3 and 4, and the check finds its rows on day 6."""
    builds = [one for day in range(7) for one in whole_day(day, BAD if day in (3, 4) else GOOD)]
    return [*builds, check(MART, 2, not_null()), check(MART, 6, not_null(success=False))]


def done():
    return [step.done for step in repair_plan(Incident.objects.get()).steps]


def test_the_api_gives_the_steps_in_order_with_their_periods_and_commands(api):
    send(*reverted_deploy())
    steps = api("read").get(f"/api/v1/incidents/{open_incidents()[0].id}/repair").json()["steps"]
    assert [(one["job"]["name"], one["dataset"]["name"], one["since"], one["keeps_bad_rows"]) for one in steps] == [
        ("shop.middle", MIDDLE, "2026-09-04T00:00:00Z", True),
        ("shop.mart", MART, "2026-09-04T00:00:00Z", False),
    ]
    assert [one["command"] for one in steps] == [
        "airflow tasks clear shop -t '^middle$' -s 2026-09-04T00:00:00+00:00 -e 2026-09-07T00:00:00+00:00",
        "airflow tasks clear shop -t '^mart$' -s 2026-09-07T00:00:00+00:00 -e 2026-09-07T00:00:00+00:00",
    ]


def test_steps_are_ticked_off_in_order_and_only_once_every_bad_period_has_run_again():
    send(*reverted_deploy())
    assert done() == [False, False]
    send(middle(6, period=3, minute=40), mart(6, 45))
    assert done() == [False, False]
    send(middle(6, period=4, minute=50))
    assert done() == [True, False]
    send(mart(6, 55))
    assert done() == [True, True]
    send(check(MART, 6, not_null(), minute=60))
    assert (done(), open_incidents()) == ([True, True], [])


def test_a_check_that_fails_again_takes_the_ticks_back():
    send(*reverted_deploy(), middle(6, period=3, minute=40), middle(6, period=4, minute=50), mart(6, 55))
    send(check(MART, 6, not_null(success=False), minute=60))
    assert done() == [False, False]


def test_an_old_period_that_was_backfilled_with_the_bad_code_must_run_again_too():
    send(*reverted_deploy(), middle(3, BAD, period=1, minute=40))
    first = repair_plan(Incident.objects.get()).steps[0]
    assert first.since == at(day=1)
    assert "-s 2026-09-02T00:00:00+00:00 -e 2026-09-07T00:00:00+00:00" in first.command


def test_running_the_bad_code_again_ticks_nothing():
    send(*reverted_deploy(), middle(6, BAD, period=3, minute=40), middle(6, BAD, period=4, minute=50))
    assert done() == [False, False]


def test_the_gap_of_a_failed_run_stays_to_be_filled_after_the_job_has_recovered():
    send(*whole_day(0), *whole_day(1), whole_day(2)[0], middle(2, state="FAIL"), *whole_day(3))
    first = repair_plan(Incident.objects.get()).steps[0]
    assert (first.keeps_bad_rows, first.since, first.done) == (True, at(day=2), False)
    assert first.command.endswith("-s 2026-09-03T00:00:00+00:00 -e 2026-09-03T00:00:00+00:00")
    send(middle(3, period=2, minute=40), mart(3, 50))
    assert done() == [True, True]


def test_every_period_that_failed_must_run_again():
    send(*whole_day(0), *whole_day(1), middle(2, state="FAIL"), middle(3, state="FAIL"), *whole_day(4))
    send(middle(4, period=2, minute=40))
    assert not done()[0]
    send(middle(4, period=3, minute=50))
    assert done()[0]


def appended_mart(day, period, minute):
    sql = "DELETE FROM c.mart WHERE day = '{day}'; INSERT INTO c.mart (id, total) SELECT id, total FROM b.middle"
    return task("mart", at(minute, day), period, [MIDDLE], [MART], sql)


@pytest.mark.parametrize("fault", [{"sql": BAD}, {"state": "FAIL"}])
@pytest.mark.parametrize("periods", [(3,), (2, 3)])
def test_a_backfill_that_goes_period_by_period_mends_the_table_downstream_once_it_has_them_all(fault, periods):
    send(*(one for day in (0, 1) for one in (middle(day), appended_mart(day, day, 20), check(MART, day, not_null()))))
    send(*(middle(day, **fault) for day in (2, 3)))
    if "sql" in fault:
        send(appended_mart(2, 2, 20), appended_mart(3, 3, 20), check(MART, 3, not_null(success=False)))
    send(*(middle(3, period=period, minute=period * 20) for period in (2, 3)))
    send(*(appended_mart(3, period, period * 20 + 5) for period in periods))
    assert done() == [True, len(periods) == 2]


def test_a_stretch_of_missed_periods_is_ticked_only_once_all_have_run(world):  # noqa: F811
    world.jump(at(60, 2))
    world.send(*(middle(day) for day in range(3)))
    world.apply(slas=[{"name": "fresh", "dataset": {"namespace": NAMESPACE, "name": MIDDLE}, "freshness": "26h"}])
    world.jump(at(600, 5))
    world.wait()
    for count, period in enumerate((3, 5, 4)):
        assert done() == [False]
        world.send(middle(5, period=period, minute=500 + count))
    assert done() == [True]


def test_one_line_clears_the_tasks_of_a_dag_and_then_its_check():
    def run(day, sql, passes):
        tested = task("test", at(30, day), day, [checked(MART, not_null(success=passes))], [])
        return [task("middle", at(10, day), day, [SOURCE], [MIDDLE], sql), mart(day), tested]

    send(*run(0, GOOD, True), *run(1, GOOD, True), *run(2, BAD, False))
    day = at(day=2).isoformat()
    assert repair_plan(Incident.objects.get()).commands == [
        f"airflow tasks clear shop -t '^(middle|mart|test)$' -s {day} -e {day}"
    ]


def test_the_origin_and_the_impact_stay_put_while_the_incident_recovers():
    def checks(day, in_middle, in_mart):
        return [check(MIDDLE, day, not_null(success=in_middle), minute=25), check(MART, day, not_null(success=in_mart))]

    send(*whole_day(0), *checks(0, True, True), *whole_day(1, BAD), *checks(1, False, False))
    before = Incident.objects.get()
    send(check(MART, 1, not_null(), minute=40))
    now = Incident.objects.get()
    assert (now.state, now.answer, now.impact_count) == ("open", before.answer, 1)


def test_a_job_that_names_no_period_is_not_said_to_lack_rows_once_it_has_run_again():
    def run(day, minute=0, state="COMPLETE"):
        return event("middle", at(minute, day), state, [SOURCE], [MIDDLE], sql=MIDDLE_SQL)

    send(run(0), run(1), run(2, state="FAIL"))
    (step,) = repair_plan(Incident.objects.get()).steps
    assert (step.keeps_bad_rows, "may lack rows" in step.action, step.done) == (None, True, False)
    send(run(2, 30))
    assert done() == [True]


def test_a_reverted_dbt_macro_needs_a_full_refresh_of_each_incremental_model_that_it_reached():
    def replay(*numbers):
        for path in sorted((DATA / "dbt-incremental").iterdir()):
            if int(path.name[:2]) in numbers:
                send(*recording(f"dbt-incremental/{path.name.removesuffix('.jsonl.xz')}"))

    replay(10, 12, 13, 14)
    (incident,) = open_incidents()
    steps = [(step.command, step.keeps_bad_rows, step.done) for step in repair_plan(incident).steps]
    assert steps == [
        ("dbt build -s file:stg_payments.sql,package:shop,resource_type:model", False, True),
        ("dbt build -s file:fct_payments.sql,package:shop,resource_type:model --full-refresh", True, False),
        ("dbt build -s file:fct_orders.sql,package:shop,resource_type:model --full-refresh", True, False),
        ("dbt build -s file:rpt_daily_revenue.sql,package:shop,resource_type:model", False, False),
    ]
    replay(15)
    assert all(step.done for step in repair_plan(Incident.objects.get(id=incident.id)).steps)


def test_an_edited_check_is_mended_in_the_check():
    def rows(day, floor):
        result = {"assertion": "row_count", "name": "rows", "success": floor < 500, "expected": f">={floor}"}
        return check(MART, day, result | {"actual": "500"})

    send(*whole_day(0), rows(0, 400), *whole_day(1), rows(1, 900))
    (step,) = repair_plan(open_incidents()[0]).steps
    assert (step.action.startswith("Undo the edit to the check"), step.done) == (True, False)


def plan_of(incident):
    return [(step.dataset.name, step.job and step.job.name) for step in repair_plan(incident).steps]


def reached(incident):
    return list(incident.impacts.order_by("depth").values_list("dataset__name", "active"))


@pytest.mark.parametrize("ending", ["recovered", "by_hand"])
def test_another_origin_on_a_closed_incident_has_its_own_impact_and_plan_until_it_is_withdrawn(ending):
    send(*days(True, False))
    (incident,) = open_incidents()
    send(*days(True, first=2)) if ending == "recovered" else actions.resolve(incident, "editor")
    actions.state_origin(incident, table(MIDDLE), "code_change", "", "editor")
    send()
    assert (incident.ending, reached(incident)) == (ending, [(MIDDLE, False), (MART, False)])
    assert plan_of(incident) == [(MIDDLE, "build_middle"), (MART, "build_mart")]

    actions.state_origin(incident, None, "", "", "editor")
    assert reached(incident) == [(SOURCE, False), (MIDDLE, False), (MART, False)]
    assert plan_of(incident) == [(SOURCE, "load"), (MIDDLE, "build_middle"), (MART, "build_mart")]


def test_an_incident_that_is_reopened_keeps_the_origin_that_was_named_while_it_was_closed():
    send(*days(True, False))
    (incident,) = open_incidents()
    actions.resolve(incident, "editor")
    actions.state_origin(incident, table(MIDDLE), "check_change", "", "editor")
    assert reached(incident) == []
    actions.state_origin(incident, table(MIDDLE), "bad_data", "", "editor")
    actions.reopen(incident, "editor")
    assert reached(incident) == [(MIDDLE, True), (MART, True)]


def test_a_rebuild_replaces_an_impact_that_starts_from_a_former_origin():
    send(*days(True, False, True))
    incident = Incident.objects.get()
    former = list(incident.impacts.all())
    actions.state_origin(incident, table(MIDDLE), "bad_data", "", "editor")
    send()
    incident.impacts.all().delete()
    Impact.objects.bulk_create(former)
    assert [name for name, _ in plan_of(incident)] == [MIDDLE, MART]
    begin_rebuild()
    send()
    assert reached(incident) == [(MIDDLE, False), (MART, False)]


@pytest.mark.parametrize("cause", ["bad_data", "job_failure"])
def test_a_job_that_never_writes_the_origin_is_not_told_to_mend_it(cause):
    send(*[one for one in days(True, False) if one["job"]["name"] != "load"])
    (incident,) = open_incidents()
    actions.state_origin(incident, table(SOURCE), cause, "", "editor")
    incident.stated_origin["job"] = incident.answer["path"][-1]["job"]
    assert incident.origin.job.name == "build_mart"
    first = repair_plan(incident).steps[0]
    assert (first.job, first.command, "None" in first.action) == (None, None, False)
    assert first.action.endswith(f"No job is known to write `{SOURCE}`, so mend it where it is loaded.")


def test_the_page_and_the_command_show_the_repair(sign_in, capsys):
    send(*reverted_deploy())
    page = sign_in().get(open_incidents()[0].get_absolute_url()).text
    call_command("trace", MART)
    for text in (page, capsys.readouterr().out):
        assert "keeps the bad rows that it got for the periods from 4 Sep 2026" in text
        assert "airflow tasks clear shop -t '^middle$'" in html.unescape(text)


def test_the_email_has_the_repair_and_the_diff_as_it_was_written(world):  # noqa: F811
    world.jump(at(day=7))
    world.send(*reverted_deploy())
    world.wait()
    assert "\n    airflow tasks clear shop -t '^middle$' -s 2026-09-04" in world.text()
    assert "nullif(`amount`, 0)" in world.text().partition("What changed")[2]
    assert "nullif(`amount`, 0)" in world.mail()[-1].get_body(["html"]).get_content()


def test_the_plan_of_a_mended_incident_reads_none_of_the_runs_that_came_long_after(monkeypatch):
    def hour(number, passes=True):
        build = event("build", 60 * number + 1, inputs=[SOURCE], outputs=[MART], sql=REBUILT_MART_SQL)
        audit = check(MART, 0, not_null(success=passes), minute=60 * number + 2)
        return [event("load", 60 * number, outputs=[SOURCE]), build, audit]

    send(*(one for number in range(60) for one in hour(number, number != 3)))
    loaded, real = [], history._both_ends
    monkeypatch.setattr(history, "_both_ends", lambda *asked: loaded.append(real(*asked)) or loaded[-1])
    plan = repair_plan(Incident.objects.get())
    assert (bool(plan.steps), plan.left) == (True, [])
    assert max(write.at for found in loaded for writes in found.values() for write in writes) == at(7 * 60 + 1)


def test_a_table_keeps_its_bad_rows_after_more_appends_than_a_plan_weighs(monkeypatch):
    monkeypatch.setattr(history, "LONGEST_WINDOW", 20)

    def hour(number, passes=True):
        minute, sql = 60 * number, "INSERT INTO d.ledger SELECT id, amount FROM a.source"
        return [
            event("load", minute, outputs=[SOURCE], sql="CREATE TABLE a.source AS SELECT 1 AS id, 2 AS amount"),
            event("append", minute + 1, inputs=[SOURCE], outputs=["db.d.ledger"], sql=sql),
            check(SOURCE, 0, not_null("amount", passes), minute=minute + 2),
        ]

    send(*(one for number in range(5) for one in hour(number, number != 3)))
    assert Incident.objects.get().unmended_count == 1
    send(*(one for number in range(5, 40) for one in hour(number)))
    (step,) = repair_plan(Incident.objects.get()).left
    assert (Incident.objects.get().unmended_count, step.dataset.name, step.since) == (1, "db.d.ledger", at(181))

    send(event("append", 3000, inputs=[SOURCE], outputs=["db.d.ledger"], sql="CREATE TABLE d.ledger AS TABLE a.source"))
    assert Incident.objects.get().unmended_count == 0


def test_a_refreshed_table_stays_mended_after_more_appends_than_a_plan_weighs(monkeypatch):
    monkeypatch.setattr(history, "LONGEST_WINDOW", 20)

    def write(name, minute, verb="INSERT INTO {}"):
        sql = f"{verb.format(f'd.{name}')} SELECT id, amount FROM a.source"
        return event(f"fill_{name}", minute, inputs=[SOURCE], outputs=[f"db.d.{name}"], sql=sql)

    def hour(number, passes=True):
        minute, sql = 60 * number, "CREATE TABLE a.source AS SELECT 1 AS id, 2 AS amount"
        audit = check(SOURCE, 0, not_null("amount", passes), minute=minute + 2)
        return [event("load", minute, outputs=[SOURCE], sql=sql), write("a", minute + 1), write("b", minute + 1), audit]

    send(*(one for number in range(15) for one in hour(number, number != 3)))
    assert Incident.objects.get().unmended_count == 2
    send(write("a", 15 * 60 - 30, "CREATE TABLE {} AS"))
    send(*(one for number in range(15, 50) for one in hour(number)))
    assert [step.dataset.name for step in repair_plan(Incident.objects.get()).left] == ["db.d.b"]
    assert [one.dataset.name for one in Impact.objects.filter(unmended=True)] == ["db.d.b"]


def test_an_impact_that_changes_while_it_is_worked_out_is_not_stored(monkeypatch):
    def overtaken(ids):
        outcomes = real(ids)
        monkeypatch.undo()
        actions.state_origin(Incident.objects.get(), table(MIDDLE), "bad_data", "", "editor")
        return outcomes

    real = flow.work_out_impacts
    monkeypatch.setattr(flow, "work_out_impacts", overtaken)
    send(*days(True, False))
    assert [name for name, _ in reached(Incident.objects.get())] == [MIDDLE, MART]
