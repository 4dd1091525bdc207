"""Anomalies become incidents, one for each cause, and by themselves stop nobody's pipeline."""

from random import Random

import pytest
from django.core.management import call_command

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from observe.incidents.models import Incident
from observe.incidents.queries import datasets_with_status
from observe.monitors.clock import request_due
from observe.monitors.models import Anomaly, Feedback, Measurement, Monitor
from observe.pipeline import flow
from observe.pipeline.changes.monitors import mark_anomalies
from observe.pipeline.retention.prune import prune
from tests.monitors.support import COLUMNS, MART, RAW, STAGED, day_of, history, learn
from tests.support.derived import facts, open_incidents
from tests.support.events import NAMESPACE, assertion, at, checked, dataset, event, parent


def origins():
    return [(one.origin.dataset and one.origin.dataset.name, one.origin.cause) for one in open_incidents()]


def statuses():
    return set(datasets_with_status().values_list("status", "suspect"))


def test_a_thin_load_that_shows_in_three_tables_is_one_warning_that_changes_no_status(world, api):
    learn(world)
    world.send(*(runs := day_of(14, rows=60)))
    (incident,) = open_incidents()
    assert (origins(), incident.severity, incident.origin.run_id) == (
        [(RAW, "bad_data")],
        "warning",
        runs[0]["run"]["runId"],
    )
    assert statuses() == {("unchecked", False)}
    client = api("read")
    gate = client.get("/api/v1/quality", {"namespace": NAMESPACE, "name": MART}).json()
    assert (gate["status"], gate["suspect"], gate["anomalies"]) == ("unchecked", False, [])
    assert client.get("/api/v1/checks").json()["items"] == []
    (found,) = client.get("/api/v1/anomalies", {"namespace": NAMESPACE, "name": RAW, "kind": "volume"}).json()["items"]
    assert (found["actual"], found["at"], found["incident"]) == (60, "2026-09-15T00:00:00Z", str(incident.id))
    assert 100 < found["low"] < 200 < found["high"] < 400
    assert found["sentence"].startswith(f"`build {RAW}` wrote 60 rows to `{RAW}`; on a Tuesday it usually writes 1")
    assert incident.origin.evidence.count(found["sentence"]) == 1

    world.jump(at(30, 15))
    world.send(*day_of(15))
    assert (open_incidents(), set(Anomaly.objects.values_list("ending", flat=True))) == ([], {"recovered"})


def test_a_failed_check_joins_the_anomalies_and_makes_tables_suspect_only_while_it_fails(world):
    def rows(day, minute, passes):
        result = assertion("row_count", None, passes, expected=">=100", actual="200" if passes else "60")
        return event("check", at(minute, day), inputs=[checked(MART, result)])

    learn(world)
    world.send(rows(13, 25, True), *day_of(14, rows=60), rows(14, 25, False))
    (incident,) = open_incidents()
    assert (incident.severity, incident.failures.count(), origins()) == ("error", 4, [(RAW, "bad_data")])
    assert ("unchecked", True) in statuses()
    world.send(rows(14, 28, True))
    assert (open_incidents()[0].severity, statuses()) == ("warning", {("unchecked", False), ("valid", False)})


def test_a_retyped_column_is_traced_to_the_first_table_that_has_it(world):
    learn(world)
    world.send(*day_of(14, columns=COLUMNS | {"amount": "text"}))
    assert (origins(), open_incidents()[0].origin.column) == ([(RAW, "schema_change")], "amount")


def test_cents_that_become_dollars_show_in_a_check_that_still_passes(world):
    def total(day, value):
        result = assertion("sum", "amount", expected=">=1", actual=str(value))
        return event("check", at(25, day), inputs=[checked(MART, result)])

    learn(world)
    world.send(*(total(day, 50_000 + day) for day in range(14)), *day_of(14), total(14, 500))
    assert origins() == [(RAW, "bad_data")]
    assert (
        Anomaly.objects.get().sentence
        == f"`amount.sum` still passes on `{MART}`, but at 500; it is usually 50,000 to 50,013."
    )


def test_a_rise_in_nulls_is_traced_by_its_column(world):
    def measured(day, nulls):
        metrics = {"rowCount": 200, "columnMetrics": {"amount": {"nullCount": nulls}}}
        return event(
            "profile", at(25, day), inputs=[dataset(STAGED) | {"inputFacets": {"dataQualityMetrics": metrics}}]
        )

    learn(world)
    world.send(*(measured(day, 0) for day in range(14)), *day_of(14), measured(14, 50))
    assert Anomaly.objects.get().sentence == f"`{STAGED}.amount` had 25% nulls; it usually has 0%."
    assert (origins(), open_incidents()[0].origin.column) == ([(RAW, "bad_data")], "amount")


def test_a_slow_task_is_one_incident_and_its_dag_is_not_another(world):
    def runs(day, minutes):
        return [
            event(job, at(minute, day), state, run=f"{job} {day}", **facets)
            for job, facets in (("dag", {}), ("dag.task", {"parent": parent("dag", f"dag {day}")}))
            for minute, state in ((0, "START"), (minutes, "COMPLETE"))
        ]

    world.jump(at(120, 14))
    world.send(*(one for day in range(14) for one in runs(day, 10)), *runs(14, 90))
    (incident,) = open_incidents()
    assert incident.title == "duration anomaly: dag.task ran far longer than usual"
    assert incident.origin.evidence == ["`dag.task` took 1 h 30 min; it usually takes 10 min."]


def test_when_a_chain_stops_its_first_table_is_the_origin_until_it_runs_again(world):
    learn(world)
    world.go(at(5 * 60, 14))
    assert open_incidents() == []
    world.go(at(7 * 60, 14))
    assert (origins(), open_incidents()[0].failures.count(), statuses()) == (
        [(RAW, "stale")],
        3,
        {("unchecked", False)},
    )
    world.jump(at(30, 15))
    world.send(*day_of(15))
    assert open_incidents() == []


def test_a_failed_job_and_the_tables_that_it_leaves_overdue_are_one_incident(world):
    learn(world)
    world.send(event(f"build {RAW}", at(0, 14), "FAIL", outputs=[RAW]))
    world.go(at(7 * 60, 14))
    assert (origins(), open_incidents()[0].failures.count()) == ([(RAW, "job_failure")], 4)


def test_the_schedule_of_its_dag_says_when_a_table_is_not_due(world):
    timetable = {"airflow": {"dag": {"timetable": {"expression": "0 0 1-14 * *", "timezone": "UTC"}}}}
    dags = [event("dag", at(0, day), run=f"dag {day}", **timetable) for day in range(14)]
    tasks = [event("dag.load", at(5, day), outputs=[RAW], parent=parent("dag", f"dag {day}")) for day in range(14)]
    world.jump(at(day=16))
    world.load(*dags, *tasks)
    assert (Anomaly.objects.count(), Monitor.objects.get().due_at) == (0, at(6 * 60 + 5, 30))


def test_a_write_that_waits_in_the_queue_is_not_overdue(world):
    learn(world)
    log.append([accept(one) for one in day_of(14)])
    world.jump(at(7 * 60, 14))
    assert not request_due()
    flow.drain()
    assert not Anomaly.objects.exists()


def test_a_late_event_withdraws_the_anomaly_that_it_disproves(world):
    learn(world)
    world.go(at(7 * 60, 14))
    world.send(*day_of(14))
    assert (Anomaly.objects.count(), Incident.objects.count()) == (0, 0)


def test_when_all_events_stop_there_is_one_incident_about_the_producer(world):
    learn(world)
    world.load(*(event("stock", at(300, day), outputs=["db.raw.stock"]) for day in range(14)))
    world.go(at(7 * 60, 14))
    assert origins() == [(RAW, "stale")]
    world.go(at(12 * 60, 14))
    (incident,) = open_incidents()
    assert (incident.origin.producer, incident.failures.count()) == ("tests", 4)
    assert incident.title == "freshness anomaly: no events are arriving from any job in the namespace tests"
    call_command("rebuild")
    assert open_incidents() == [incident]


def test_two_tables_that_stop_while_others_go_on_are_two_incidents_unless_they_share_a_dag(world):
    def loads(name, dag=None):
        return [
            event(
                name, at(0, day), outputs=[f"db.raw.{name}"], **({"parent": parent(dag, f"{dag} {day}")} if dag else {})
            )
            for day in range(14)
        ]

    world.jump(at(7 * 60, 14))
    world.load(*loads("a"), *loads("b"), *loads("c", "nightly"), *loads("d", "nightly"), event("other", at(6 * 60, 14)))
    assert sorted(one.origin.job.name for one in open_incidents()) == ["a", "b", "nightly"]


def test_a_table_that_was_long_overdue_when_it_was_imported_is_dormant(world):
    world.jump(at(day=23))
    world.load(*history(14))
    assert not Anomaly.objects.exists()
    assert set(Monitor.objects.filter(kind="freshness").values_list("state", "due_at")) == {("dormant", None)}


def test_a_table_that_stays_silent_ends_up_dormant_and_learns_again_when_it_returns(world):
    learn(world)
    world.go(at(day=15))
    world.go(at(day=30))
    call_command("rebuild")
    assert origins() == [(RAW, "stale")]
    world.go(at(day=45))
    assert (open_incidents(), set(Anomaly.objects.values_list("ending", flat=True))) == ([], {"dormant"})
    assert Incident.objects.get().entries.filter(text__contains="nothing more was reported").count() == 1
    world.jump(at(30, 50))
    world.send(*day_of(50))
    assert set(Monitor.objects.filter(kind="freshness").values_list("state", flat=True)) == {"learning"}


def test_a_view_and_a_dropped_table_are_never_overdue(world):
    view = [event("view", at(0, day), outputs=["db.s.v"], sql="CREATE VIEW db.s.v AS SELECT 1") for day in range(14)]
    loads = [event("load", at(0, day), outputs=["db.s.t"]) for day in range(14)]
    drop = event("drop", at(60, 13), outputs=[dataset("db.s.t", lifecycleStateChange={"lifecycleStateChange": "DROP"})])
    world.jump(at(day=16))
    world.load(*view, *loads, drop)
    assert not Anomaly.objects.exists()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_any_order_of_arrival_gives_what_a_rebuild_gives(world, seed):
    random = Random(seed)
    days = [day_of(day, rows={9: 60, 10: 55, 16: 0}.get(day), tables=(RAW, STAGED)) for day in range(18) if day != 13]
    events = [one for own in days for one in own]
    # Most events come nearly in order, and some a week late.
    events.sort(key=lambda one, order=list(events): order.index(one) + random.choice([0, 0, 0, 3, 14]))
    world.jump(at(30, 17))
    for start in range(0, len(events), 3):
        world.send(*events[start : start + 3], events[0])
    found = facts()
    assert len(found["Anomaly"]) == 6
    call_command("rebuild")
    assert facts() == found


def test_one_more_value_judges_no_earlier_one_again(world):
    learn(world, 40)
    before = set(Measurement.objects.values_list("id", flat=True))
    world.send(*day_of(40))
    after = set(Measurement.objects.values_list("id", flat=True))
    assert (before <= after, len(after - before)) == (True, 6)


def test_a_mark_survives_a_rebuild_a_merge_and_its_undoing(world):
    learn(world, tables=(RAW,))
    world.send(*day_of(14, rows=60, tables=(RAW,)))
    mark_anomalies([anomaly := Anomaly.objects.get()], "expected", "ana")
    incident, own = Incident.objects.get(), DatasetName(NAMESPACE, RAW)
    lower = next(name for number in range(999) if (name := DatasetName(NAMESPACE, f"db.x.t{number}")).id < own.id)
    for change in (
        lambda: call_command("rebuild"),
        lambda: aliases.confirm(own, lower, "ana"),
        lambda: aliases.undo(aliases.Alias.objects.get()),
    ):
        change()
        flow.drain()
        assert list(Anomaly.objects.values_list("id", "ending")) == [(anomaly.id, "expected")]
        assert list(Incident.objects.values_list("id", "state")) == [(incident.id, "resolved")]


def test_a_prune_takes_old_anomalies_and_a_rebuild_keeps_those_that_it_cannot_find_again(world):
    world.jump(at(30, 39))
    world.load(*(one for day in range(40) for one in day_of(day, rows={10: 60, 22: 60}.get(day), tables=(RAW,))))
    mark_anomalies([Anomaly.objects.earliest("at")], "expected", "ana")
    flow.drain()
    prune(at(day=20))
    call_command("rebuild")
    assert list(Anomaly.objects.values_list("at", flat=True)) == [at(day=22)]
    assert (
        Incident.objects.count(),
        Feedback.objects.count(),
        Measurement.objects.filter(at__lt=at(day=20)).count(),
    ) == (1, 0, 0)
