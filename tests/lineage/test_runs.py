"""How the events of each producer become runs, and which runs count as failures."""

import random

import pytest

from lineage.core.ids import run_key
from lineage.graph.queries import shared_state
from lineage.store.models import Dataset, Job, Run
from observe.incidents.models import Incident
from tests.lineage.test_order import assert_order_is_irrelevant
from tests.support.derived import open_incidents, statuses, table, upstream
from tests.support.events import assertion, at, checked, dataset, event, job_type, parent, send, symlink

pytestmark = pytest.mark.django_db

SPARK, APPLICATION, TASK = job_type("SPARK", "SQL_JOB"), job_type("SPARK", "APPLICATION"), job_type("AIRFLOW", "TASK")
FLINK, DEBEZIUM = job_type("FLINK", processing="STREAMING"), job_type("DEBEZIUM", "TASK", "STREAMING")


def state(run):
    return shared_state(Run.objects.get(id=run_key(run)))


def titles():
    return [incident.title for incident in open_incidents()]


def period(day):
    return {"nominalStartTime": at(day=day - 1).isoformat(), "nominalEndTime": at(day=day).isoformat()}


def spark_write(minute, state="FAIL", name="t", application="app"):
    return event(
        f"app.insert.{name}", minute, state, outputs=[name], job_facets=SPARK, parent=parent("app", application)
    )


def trino(minute, state, sql, outputs=("c.s.b",)):
    name, shared = f"20260901_08{minute:02}00_00001_abcde", {"sql": sql, "job_facets": job_type("TRINO", "QUERY")}
    return [
        event(name, minute, "START", run=name, **shared),
        event(name, minute + 0.5, state, ["c.s.a"], outputs, name, **shared),
    ]


@pytest.mark.parametrize("later", ["COMPLETE", "START"])
def test_a_failed_spark_run_stays_failed(later):
    steps = ((1, "START"), (2, "FAIL"), (30, later), (31, "COMPLETE"))
    send(*(event("insert", minute, kind, outputs=["t"], run="r", job_facets=SPARK) for minute, kind in steps))
    assert (state("r"), table("t").last_written_at, titles()) == ("failed", None, ["insert failed"])


def test_a_spark_application_fails_with_its_write_unless_it_made_up_for_it():
    send(event("app", 5, run="app", job_facets=APPLICATION))
    send(spark_write(2), spark_write(3, "COMPLETE", "other"))
    assert (state("app"), titles()) == ("failed", ["app.insert.t failed"])
    send(spark_write(4, "COMPLETE"))
    assert (state("app"), titles()) == ("completed", [])


@pytest.mark.parametrize("facets", [APPLICATION, None])
@pytest.mark.parametrize("last", range(3))
def test_a_spark_failure_under_a_task_is_one_incident_whichever_event_comes_last(facets, last):
    events = [
        spark_write(3),
        event("app", 4, run="app", job_facets=facets, parent=parent("dag.submit", "task")),
        event("dag.submit", 5, "FAIL", run="task", job_facets=TASK),
    ]
    late = events.pop(last)
    send(*events)
    send(late)
    assert titles() == ["app.insert.t failed"]


def test_a_task_that_fails_after_its_child_recovered_has_an_incident_of_its_own():
    send(spark_write(1), spark_write(2, "COMPLETE"), event("app", 3, "FAIL", run="app"))
    assert titles() == ["app failed"]


def test_jobs_that_share_a_run_id_each_have_their_own_run():
    send(
        event("broken", 1, "START", outputs=["a"], run="r"),
        event("sound", 2, "START", outputs=["b"], run="r"),
        event("sound", 3, outputs=["b"], run="r"),
        event("checks", 4, inputs=[checked("b", assertion("unique", "id"))], run="r"),
        event("broken", 5, "FAIL", outputs=["a"], run="r"),
    )
    assert dict(Job.objects.values_list("name", "last_state")) == {
        "broken": "failed",
        "sound": "completed",
        "checks": "completed",
    }
    assert (state("r"), table("a").last_written_at, titles()) == ("failed", None, ["broken failed"])


def test_a_pipeline_that_shares_its_run_id_is_the_parent_of_its_jobs():
    assets = [event(name, 2, "FAIL", outputs=[name], run="r") for name in ("a", "b")]
    send(event("pipeline", 1, "START", run="r"), *assets, event("pipeline", 3, "FAIL", run="r"))
    assert (Job.objects.get(name="a").parent.name, sorted(titles())) == ("pipeline", ["a failed", "b failed"])


def test_checks_that_come_one_to_an_event_are_all_kept():
    verdicts = {"no_gaps": False, "has_rows": True}
    for second, (name, passes) in enumerate(verdicts.items()):
        send(event("checks", second / 60, inputs=[checked("t", assertion(name, success=passes))], run="r"))
    assert (statuses(), Run.objects.count()) == ({"no_gaps": "failed", "has_rows": "passed"}, 1)


def test_tries_under_one_run_id_each_count():
    for minute, end in ((1, "FAIL"), (3, "FAIL"), (5, "COMPLETE")):
        send(event("job", minute, "START", run="r"), event("job", minute + 1, end, run="r"))
    assert list(Run.objects.order_by("at").values_list("state", flat=True)) == ["failed", "failed", "completed"]
    assert (state("r"), Incident.objects.get().resolved_at) == ("completed", at(6))


def test_a_dag_that_is_run_again_under_its_id_adds_no_incident_for_its_first_failure():
    for minute, end in ((1, "FAIL"), (11, "COMPLETE")):
        task = event("dag.task", minute + 1, end, parent=parent("dag", "d"))
        send(event("dag", minute, "START", run="d"), task, event("dag", minute + 2, end, run="d"))
    assert [incident.title for incident in Incident.objects.all()] == ["dag.task failed"]


def test_a_job_that_is_renamed_while_it_runs_has_one_run():
    send(event("before", 1, "START", outputs=["t"], run="r"), event("after", 2, run="r"))
    assert (Run.objects.get().job.name, table("t").last_written_at) == ("after", at(2))


def test_an_end_that_is_stamped_hours_before_its_start_counts_from_the_start():
    send(event("job", 240, outputs=["t"]), event("job", 1, "FAIL", run="r"))
    send(event("job", 300, "START", outputs=["t"], run="r"))
    assert (state("r"), [incident.opened_at for incident in Incident.objects.all()]) == ("failed", [at(300)])
    assert titles() == ["job failed"]


@pytest.mark.parametrize(("end", "written"), [("ABORT", 9), ("FAIL", 5)])
def test_a_stream_that_stops_keeps_what_it_wrote(end, written):
    send(
        event("stream", 1, "START", outputs=["out"], run="r", job_facets=FLINK), event("stream", 5, "RUNNING", run="r")
    )
    send(event("stream", 9, end, run="r"))
    assert table("out").last_written_at == at(written)


def test_debezium_recovers_when_it_runs_again():
    steps = [(1, "START"), (2, "RUNNING"), (3, "FAIL")]
    send(*(event("cdc", minute, kind, outputs=["t"], run="r", job_facets=DEBEZIUM) for minute, kind in steps))
    assert titles() == ["cdc failed"]
    send(*(event("cdc", minute, "RUNNING", run="r", job_facets=DEBEZIUM) for minute in (3.05, 50)))
    assert (state("r"), table("t").last_written_at, Incident.objects.get().resolved_at) == ("running", at(50), at(3.05))


def test_a_stream_has_recovered_once_its_next_run_makes_progress():
    send(event("stream", 1, "FAIL", job_facets=FLINK), event("stream", 2, "START", run="r", job_facets=FLINK))
    assert titles() == ["stream failed"]
    send(event("stream", 3, "RUNNING", run="r"))
    assert titles() == []


def test_flink_jobs_that_use_one_local_name_share_no_topic():
    for minute, topic in enumerate(("clicks", "payments")):
        source = dataset(topic, "kafka://broker", **symlink("default_catalog.default_database.src", "kafka://broker"))
        send(event(f"sum {topic}", minute, "START", [source], job_facets=FLINK))
    assert sorted(Dataset.objects.values_list("name", flat=True)) == ["clicks", "payments"]


def test_trino_queries_are_runs_of_one_job_for_each_table_that_they_write():
    send(*trino(1, "FAIL", "-- nightly\nINSERT INTO c.s.b SELECT * FROM c.s.a", outputs=()))
    send(*trino(2, "COMPLETE", "DELETE FROM c.s.b WHERE day = 1"), *trino(3, "FAIL", "SELEC 1", outputs=()))
    assert titles() == ["write c.s.b failed"]
    send(*trino(4, "COMPLETE", "INSERT INTO c.s.b SELECT * FROM c.s.a"))
    assert (titles(), upstream("c.s.b")) == ([], {"c.s.a"})
    assert sorted(Job.objects.values_list("name", flat=True)) == ["maintain c.s.b", "other queries", "write c.s.b"]


def test_the_older_facet_tells_mapped_tasks_apart():
    for index, end in enumerate(["FAIL", "COMPLETE"]):
        send(event("fan.copy", index, end, parent=parent("fan", "d"), airflow_mappedTask={"mapIndex": str(index)}))
    assert titles() == ["fan.copy failed"]


def test_a_manual_query_is_a_step_of_its_task():
    send(event("dag.task.manual_query.1", 1, inputs=["a"], outputs=["b"], parent=parent("dag.task", "r")))
    send(event("dag.task", 2, run="r"))
    assert ([job.name for job in Job.objects.all()], upstream("b")) == (["dag.task"], {"a"})


@pytest.mark.parametrize(("day", "mends"), [(3, False), (40, True), (41, True), (None, True)])
def test_only_a_run_for_the_failed_period_or_a_later_one_mends_a_failure(day, mends):
    send(event("daily", at(day=41), "FAIL", nominalTime=period(40)))
    send(event("daily", at(1, day=41), nominalTime=period(2)))
    send(event("daily", at(2, day=41), **({"nominalTime": period(day)} if day else {})))
    assert titles() == ([] if mends else ["daily failed"])


@pytest.mark.parametrize("kind", [" complete ", "Complete"])
def test_an_event_type_is_read_in_any_letter_case(kind):
    send(event("job", 1, kind, outputs=["t"], run="r"))
    assert state("r") == "completed"


def test_a_dataset_without_a_name_costs_only_itself():
    send(event("job", inputs=["a", {"name": "no namespace"}], outputs=[dataset(""), "z"]))
    assert (upstream("z"), Dataset.objects.count()) == ({"a"}, 2)


@pytest.mark.parametrize("seed", range(2))
def test_shared_and_reused_run_ids_give_the_same_facts_in_any_order(seed):
    pick, events = random.Random(seed), []
    for number in range(12):
        job, minute, run = pick.choice("abc"), 10 * number, f"run {pick.randrange(3)}"
        shared = {"outputs": [job], "run": run, "nominalTime": period(-pick.randrange(3))}
        events += [
            event(job, minute, "START", **shared),
            event(job, minute + 1, pick.choice(["COMPLETE", "FAIL"]), **shared),
        ]
    assert_order_is_irrelevant(events, pick, 5)
