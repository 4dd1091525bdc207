"""Incidents with many failures of one check or job."""

import random
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from lineage.store.bulk import latest
from lineage.store.models import Dataset
from observe.incidents import review
from observe.incidents.models import Failure, Incident
from observe.incidents.traces import LATER_FAILURES
from observe.pipeline import flow
from observe.pipeline.rebuild import begin_rebuild
from observe.tracing.history import _latest_overlapping
from observe.tracing.rows import Write
from tests.support.events import assertion, at, checked, dataset, event, send

pytestmark = pytest.mark.django_db
LAKE = "s3://lake"


def audit(table, day, when, passed):
    result = checked(f"{table}/dt={at(day=-day).date()}", assertion("not_null", "id", passed), namespace=LAKE)
    return event(f"audit {table}", when, inputs=[result])


def partition(day, when, passed):
    raw, sales = (dataset(f"{table}/dt={at(day=-day).date()}", LAKE) for table in ("raw", "sales"))
    return [
        event("load", when, outputs=[raw]),
        event("build", when + timedelta(seconds=10), inputs=[raw], outputs=[sales]),
        audit("sales", day, when + timedelta(seconds=20), passed),
    ]


def flaky_check(day, when, passed):
    return [audit("sales", 0, when, True), audit("sales", 0, when + timedelta(seconds=10), passed)]


def flaky_job(day, when, passed):
    state = "COMPLETE" if passed else "FAIL"
    return [event("load", when, outputs=["t"]), event("load", when + timedelta(seconds=10), state, outputs=["t"])]


def healthy(step):
    return [one for day in (3, 2, 1) for one in step(day, at(day=-day), True)]


def failing(step, numbers):
    return [one for number in numbers for one in step(100 + number, at(number), False)]


@pytest.fixture
def cost(monkeypatch):
    """`cost(events)` sends the events, and counts the traces and the statements that they took."""
    traces, real = [], review.answer
    monkeypatch.setattr(review, "answer", lambda *asked: traces.append(asked) or real(*asked))

    def measure(events):
        traces.clear()
        with CaptureQueriesContext(connection) as statements:
            send(*events)
        return len(traces), len(statements)

    return measure


@pytest.mark.parametrize("step", [partition, flaky_check, flaky_job])
def test_one_more_failure_takes_the_same_work_however_many_came_before(cost, step):
    send(*healthy(step), *failing(step, range(15)))
    traces, statements = cost(failing(step, [15]))
    send(*failing(step, range(16, 40)))
    later_traces, later_statements = cost(failing(step, [40]))
    assert traces == later_traces == LATER_FAILURES + 1
    assert later_statements <= statements + 10  # A longer span of rows takes another read.
    assert Incident.objects.get().failures.count() == 41


def test_repairing_a_partition_traces_only_the_last_failures_again(cost):
    send(*healthy(partition), *failing(partition, range(20)))
    assert cost(partition(100, at(30), True))[0] == LATER_FAILURES
    assert Incident.objects.get(state="open").failures.filter(ended_at=None).count() == 19
    send(*(one for number in range(1, 20) for one in partition(100 + number, at(30 + number), True)))
    assert Incident.objects.get().ending == "recovered"


def test_an_incident_gives_the_end_of_a_long_timeline_and_a_route_pages_all_of_it(api):
    send(*healthy(flaky_job), *failing(flaky_job, range(60)))
    client, url = api("admin"), f"/api/v1/incidents/{Incident.objects.get().id}"
    reply = client.post(f"{url}/comments", {"text": "Looking."}, "application/json").json()
    first = client.get(f"{url}/timeline").json()
    last = client.get(first["next"]).json()
    whole = first["items"] + last["items"]
    assert (len(first["items"]), last["next"], len(whole), reply["timeline_count"]) == (200, None, 239, 239)
    assert (whole[0]["kind"], whole[-1]["text"]) == ("opened", "Looking.")
    assert reply["timeline"] == whole[-200:]
    assert client.get(f"{url}/timeline", {"after": 2**63 - 1}).json() == {"items": [], "next": None}
    assert client.get("/api/v1/incidents/1/timeline").status_code == 404


def test_a_repair_plan_lists_a_check_once_however_many_of_its_partitions_fail(api):
    send(*healthy(partition), *failing(partition, range(3)))
    plan = api("read").get(f"/api/v1/incidents/{Incident.objects.get().id}/repair").json()
    assert [check["name"] for check in plan["checks"]] == ["id.not_null"]


def answers():
    failures = Failure.objects.order_by("started_at", "subject").values_list("started_at", "ended_at", "answer", "key")
    return list(failures), sorted(Incident.objects.exclude(state="merged").values_list("title", "state", "opened_at"))


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_backfill_has_the_same_traces_in_any_order_and_after_a_rebuild(seed):
    # The table beside `sales` is checked late, so its verdict is evidence for the last failures only.
    def beside(day, when, passed):
        raw, copy = (dataset(f"{table}/dt={at(day=-day).date()}", LAKE) for table in ("raw", "copy"))
        return [event("copy", when + timedelta(seconds=15), inputs=[raw], outputs=[copy])]

    earlier = [*healthy(partition), *healthy(beside), audit("copy", 1, at(5, -1), True)]
    events = [*failing(partition, range(9)), *failing(beside, [0]), audit("copy", 100, at(20), False)]
    with transaction.atomic():
        send(*earlier, *events)
        expected = answers()
        transaction.set_rollback(True)
    cited = ["copy" in str(answer["candidates"]) for _, _, answer, _ in expected[0][:9]]
    assert cited == [False] * (9 - LATER_FAILURES) + [True] * LATER_FAILURES

    send(*earlier)
    if seed:
        random.Random(seed).shuffle(events)
    for one in events:
        send(one)
    assert answers() == expected
    begin_rebuild()
    flow.drain()
    assert answers() == expected


def test_spans_that_share_a_read_get_the_rows_that_each_would_alone():
    send(*(event("load", minute // 2, outputs=["t"]) for minute in range(40)))
    keys = {(Dataset.objects.get().id, at(minute)) for minute in range(-1, 22)}
    for count in (1, 5, 20, 50):
        asked = (Write, "dataset_id", keys, count, "written")
        assert _latest_overlapping(*asked) == latest(*asked)
