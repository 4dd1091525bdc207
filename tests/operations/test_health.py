from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from lineage.fold.queue import fold_next
from observe.alerts.models import Destination, Message
from observe.operations.consumer.models import PartitionLag
from observe.operations.health import record_beat
from observe.pipeline import flow
from tests.support.events import event

pytestmark = pytest.mark.django_db


def gauges(client):
    lines = client.get("/metrics").text.splitlines()
    return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}


def test_metrics_need_a_token_that_may_read(client, api):
    assert [each.get("/metrics").status_code for each in (client, api("ingest"), api("read"))] == [401, 403, 200]


def test_readiness_and_metrics_show_what_is_waiting(client, api):
    admin, start = api(), timezone.now()
    with time_machine.travel(start, tick=False):
        admin.post("/api/v1/lineage", event("load", state="START"), "application/json")
        admin.post("/api/v1/lineage", {"not": "an event"}, "application/json")
        destination = Destination.objects.create(id=1, channel="email", address="team@example.org")
        Message.objects.create(key="a", destination=destination, state=Message.State.WAITING, created_at=start)
        record_beat()

    with time_machine.travel(start + timedelta(seconds=30), tick=False):
        assert gauges(admin) == {
            "observe_worker_running": 1,
            "observe_worker_stuck": 0,
            "observe_last_beat_timestamp_seconds": start.timestamp(),
            "observe_events": 1,
            "observe_backlog": 1,
            "observe_backlog_age_seconds": 30,
            "observe_rejected_events": 1,
            "observe_set_aside_events": 0,
            "observe_set_aside_work": 0,
            "observe_unsent_alerts": 1,
            "observe_unsent_alerts_age_seconds": 30,
            "observe_failed_alerts": 0,
        }
        assert client.get("/readyz").json().items() >= {"status": "ok", "backlog": 1}.items()
        flow.drain()
        assert client.get("/readyz").json().items() >= {"backlog": 0, "backlog_age_seconds": 0}.items()


def test_with_no_worker_the_pages_warn_and_the_server_stays_ready(sign_in):
    viewer = sign_in()
    record_beat()

    assert "No worker is running" not in viewer.get("/settings/profile/").text
    with time_machine.travel(timezone.now() + timedelta(minutes=2)):
        assert "No worker is running" in viewer.get("/settings/profile/").text
        reply = viewer.get("/readyz")
    assert (reply.status_code, reply.json()["status"]) == (200, "degraded")


def test_the_pages_give_a_worker_time_to_start(sign_in, monkeypatch, time_machine):
    viewer = sign_in()
    monkeypatch.setattr("observe.operations.health._started_at", timezone.now())

    assert "No worker is running" not in viewer.get("/settings/profile/").text
    time_machine.move_to(timezone.now() + timedelta(seconds=31))
    assert "No worker is running" in viewer.get("/settings/profile/").text


@pytest.mark.parametrize("step", ["fold", "refresh"])
def test_a_worker_that_beats_while_events_stand_still_is_stuck(step, sign_in, api, time_machine):
    viewer, admin = sign_in(), api()

    def beat_for(seconds, between=lambda: None):
        for _ in range(seconds // 10):
            admin.post("/api/v1/lineage", event("load", timezone.now(), outputs=["orders"]), "application/json")
            between()
            record_beat()
            time_machine.shift(10)
        return viewer.get("/readyz").json()["status"], gauges(admin)["observe_worker_stuck"]

    time_machine.move_to(timezone.now(), tick=False)
    fold_only = (lambda: fold_next(flow.fold)) if step == "refresh" else lambda: None
    assert beat_for(110, fold_only) == ("ok", 0)
    assert beat_for(30, fold_only) == ("degraded", 1)
    assert "The worker is stuck" in viewer.get("/settings/profile/").text
    assert beat_for(150, flow.drain) == ("ok", 0)


def test_each_kafka_partition_has_its_own_gauges(api):
    at = timezone.now()
    PartitionLag.objects.bulk_create(PartitionLag(id=n, topic="ol", partition=n, messages=7 * n, at=at) for n in (1, 2))

    found = gauges(api())

    assert [found[f'observe_kafka_lag{{topic="ol",partition="{n}"}}'] for n in (1, 2)] == [7, 14]
    assert found['observe_kafka_seen_timestamp_seconds{topic="ol",partition="1"}'] == at.timestamp()
