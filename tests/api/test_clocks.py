"""An event cannot have happened after it arrived."""

import json
import random
from datetime import timedelta

import pytest
from django.core.management import call_command

from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.models import Event, IngestWarning, Run
from observe.pipeline import flow
from observe.pipeline.importing import import_events
from tests.support.derived import facts, statuses
from tests.support.events import at, event
from tests.support.world import check, run

NOW = at(day=10)


def ahead(**length):
    return NOW + timedelta(**length)


@pytest.fixture
def post(api, time_machine, django_capture_on_commit_callbacks):
    """Posts an event or a list of them, at NOW or so many seconds later."""
    client = api("ingest")

    def send(body, seconds=0):
        time_machine.move_to(ahead(seconds=seconds), tick=False)
        route = "lineage/batch" if type(body) is list else "lineage"
        with django_capture_on_commit_callbacks(execute=True):
            status = client.post(f"/api/v1/{route}", json.dumps(body), "application/json").status_code
        flow.drain()
        return status

    return send


def runs():
    return list(Run.objects.order_by("at").values_list("state", "started_at", "ended_at"))


@pytest.mark.parametrize("skew", [2, 7200, 30 * 86400])
def test_a_pass_dated_ahead_hides_no_failure_that_follows(post, skew):
    post(check("orders", ahead(seconds=skew), True))
    post(check("orders", ahead(seconds=1), False), 1)
    assert statuses() == {"id.not_null": "failed"}


def test_a_pass_dated_ahead_hides_no_failure_that_follows_it_in_a_batch(post):
    post([check("orders", ahead(hours=2), True), check("orders", ahead(seconds=-1), False)])
    assert statuses() == {"id.not_null": "failed"}


def test_a_reader_dated_next_month_retires_no_check(post):
    post([check("orders", ahead(hours=-hours), True) for hours in range(1, 9)])
    post(event("notebook", ahead(days=30), "START", inputs=["orders"]))
    assert statuses() == {"id.not_null": "passed"}


def test_a_batch_keeps_the_order_and_the_lengths_of_its_runs(post):
    events = run("a", ahead(minutes=60), ahead(minutes=70)) + run("b", ahead(minutes=100), ahead(minutes=105))
    post(events[::-1])
    first_end = ahead(minutes=-5, microseconds=-1)
    assert runs() == [
        ("completed", first_end - timedelta(minutes=10), first_end),
        ("completed", ahead(minutes=-5), NOW),
    ]


def test_a_start_that_arrives_after_its_end_is_moved_back_as_far(post):
    start, end = run("a", ahead(minutes=115), ahead(minutes=120))
    post(end)
    post(start, 60)
    assert runs() == [("completed", ahead(minutes=-5), NOW)]


def test_a_later_batch_is_not_moved_back_past_an_earlier_one(post):
    post([check("orders", ahead(minutes=60), True)])
    post([check("orders", ahead(minutes=61), False), *run("a", ahead(minutes=62), ahead(minutes=120))], 1)
    assert statuses() == {"id.not_null": "failed"}


@pytest.mark.parametrize("seed", range(5))
def test_one_clock_keeps_its_order_however_its_events_are_batched(post, seed):
    chance = random.Random(seed)
    times = sorted(chance.sample(range(-20, chance.choice([20, 5000])), 24))
    events = [event("job", ahead(seconds=time), "RUNNING", run=str(chance.randrange(4))) for time in times]
    for number in range(4):
        post(chance.sample(events[number * 6 : number * 6 + 6], 6), number + 0.5)
    stored = sorted((row.sent_at or row.at, row.at, row.received_at) for row in Event.objects.all())
    assert [time for _, time, _ in stored] == sorted({time for _, time, _ in stored})
    assert all(time <= arrived for _, time, arrived in stored)


def test_a_repeat_a_rebuild_and_an_export_all_keep_the_corrected_times(post):
    events = [*run("orders", ahead(minutes=60), ahead(minutes=70)), check("orders", ahead(minutes=80), False)]
    post(events)
    before, exported = facts(), list(log.stored_texts())
    assert json.loads(exported[0])["sentEventTime"] == events[0]["eventTime"]

    # The second repeat arrives when its time is no longer in the future.
    assert [post(events[0], 5), post(events[0], 86400), post(json.loads(exported[0]), 86400)] == [200] * 3
    call_command("rebuild")
    assert facts() == before

    Event.objects.all().delete()
    assert import_events(accept(json.loads(text)) for text in exported) == (3, 0)
    call_command("rebuild")
    assert facts() == before
    assert post(events[0], 86400) == 200


def test_connect_names_the_producer_whose_clock_is_ahead(post, sign_in):
    post(event("nearly_right", ahead(seconds=1)))
    assert not IngestWarning.objects.exists()
    one = event("nightly", ahead(hours=2))
    for body in (event("nightly", ahead(hours=3)), one, one):
        post(body)
    client = sign_in()
    page = client.get("/connect/problems/").text
    assert "2 events dated in the future, the latest by <b>2 h</b>" in page
    assert "<code>nightly</code> in <code>tests</code>, sent by <code>https://example.org/tests</code>" in page
    assert "clock is ahead</a> by 2 h" in client.get("/connect/").text
