"""Each test breaks one thing under load. No event may be lost, no answer may change, and every alert must arrive."""

import http.client
import json
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from tests.support.events import NAMESPACE, assertion, checked, event
from tests.support.processes import Installation
from tests.support.services import Postgres, wait_for
from tests.support.state import items, state


class Load:
    """Eight producers. Each tries an event until it is acknowledged and never again, so a lost one stays lost."""

    def __init__(self, app, events):
        self.app, self.events = app, events
        self.acknowledged, self.refusals = [], []
        self.stopped = threading.Event()

    def post(self, event):
        while not self.stopped.is_set():
            try:
                status = self.app.post(event)
            except (OSError, http.client.HTTPException):
                status = "no answer"
            if status in (200, 201):
                return self.acknowledged.append(event)
            self.refusals.append(status)
            time.sleep(0.1)
        return None

    @contextmanager
    def running(self):
        """The block starts with posts in flight. The last third is held back for `finish`."""
        self.pool = ThreadPoolExecutor(8)
        self.held = self.events[len(self.events) * 2 // 3 :]
        try:
            self.pool.map(self.post, self.events[: -len(self.held)])
            wait_for(lambda: len(self.acknowledged) >= 30, "the load to start")
            yield self
            self.finish()
        finally:
            self.stopped.set()
            self.pool.shutdown()

    def release(self):
        self.pool.map(self.post, self.held)
        self.held = []

    def finish(self):
        self.release()
        wait_for(lambda: len(self.acknowledged) == len(self.events), "every event to be acknowledged")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, shop_events):
    with Installation(tmp_path_factory.mktemp("undisturbed")) as app:
        app.serve()
        app.send(*shop_events)
        return state(app)


@pytest.fixture
def alerting(install, smtp):
    settings = {"EMAIL_URL": smtp.url, "OBSERVE_ALERT_EMAILS": "team@example.com", "OBSERVE_ALERT_DELAY": "1"}
    return lambda **env: install(**settings | env)


@pytest.fixture
def cluster(alerting, postgres, redis_server):
    def start(database=postgres, workers=2, **env):
        app = alerting(DATABASE_URL=database.database(), REDIS_URL=redis_server.url, **env)
        app.workers = [app.start("worker") for _ in range(workers)]
        app.start("beat")
        app.serve()
        for worker in app.workers:
            worker.wait_for_output("is running")
        return app

    return start


@pytest.fixture
def assert_unharmed(undisturbed, shop_events, smtp):
    def check(app, extra_events=0):
        wait_for(lambda: all(app.request("/readyz").status == 200 for _ in range(3)), "the server to be ready")
        app.settle()
        assert app.get("status")["events"] == len(shop_events) + extra_events
        assert state(app) == undisturbed
        for run in {each["run"]["runId"] for each in shop_events if each["eventType"] == "COMPLETE"}:
            assert app.get(f"runs/{run}")["state"] == "completed"
        wait_for_alerts(app, smtp)

    return check


def wait_for_alerts(app, smtp):
    due = [each["id"] for each in items(app, "incidents", state="open") if each["severity"] == "error"]
    assert len(due) >= 3

    def arrived():
        text = "".join(message.get_body(["plain"]).get_content() for message in smtp.messages)
        return all(f"/incidents/{number}/" in text for number in due)

    wait_for(arrived, "an alert for each open incident", seconds=180)


@contextmanager
def batches_stalled(app):
    """Locks a table that a batch writes after it has claimed its events. Yields a function that waits for a stall."""
    with psycopg.connect(app.env["DATABASE_URL"]) as connection:
        connection.execute("LOCK TABLE quality_result IN EXCLUSIVE MODE")
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'quality_result'::regclass"
        yield lambda: wait_for(lambda: connection.execute(waiting).fetchone(), "a worker to be in mid-batch")


def test_the_web_server_is_killed(alerting, shop_events, assert_unharmed):
    app = alerting()
    server = app.serve()

    with Load(app, shop_events).running() as load:
        server.kill()
        load.release()
        app.serve()

    assert set(load.refusals) == {"no answer"}
    assert_unharmed(app)


def test_workers_are_killed_in_mid_batch(cluster, shop_events, assert_unharmed):
    app = cluster()

    with Load(app, shop_events).running() as load, batches_stalled(app) as wait_for_worker:
        load.release()
        wait_for_worker()
        for worker in app.workers:
            worker.kill()
    app.start("worker")
    app.start("worker")

    assert load.refusals == []
    assert_unharmed(app)


def test_ingest_goes_on_while_redis_is_stopped(cluster, redis_server, shop_events, assert_unharmed):
    app = cluster()

    with Load(app, shop_events).running() as load:
        redis_server.stop()
    assert load.refusals == []
    assert app.get("status")["pending"]
    redis_server.start()

    assert_unharmed(app)


def test_redis_is_flushed(cluster, redis_server, shop_events, assert_unharmed):
    app = cluster()

    with Load(app, shop_events).running() as load:
        load.release()
        wait_for(lambda: redis_server.client.flushall() and len(load.acknowledged) == len(shop_events))
    redis_server.client.flushall()

    assert load.refusals == []
    assert_unharmed(app)


def test_postgresql_is_restarted(cluster, shop_events, assert_unharmed):
    with Postgres() as database:
        app = cluster(database)

        with Load(app, shop_events).running() as load:
            database.stop()
            load.release()
            wait_for(lambda: load.refusals, "a refusal")
            assert (app.request("/healthz").status, app.request("/readyz").status) == (200, 503)
            wait_for(lambda: len(load.refusals) > 300, "refusals past the time for which a token is cached")
            database.start()

        assert set(load.refusals) == {503}
        assert_unharmed(app)
        assert 0 < sum(process.output.count(" ERROR ") for process in app.processes) < 50


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Needs Linux.")
@pytest.mark.one_database
def test_the_disk_fills_up(alerting, shop_events, assert_unharmed):
    """A limit of one byte on the size of files makes every write fail, and needs no root."""
    app = alerting(DATABASE_URL="")
    parent = app.serve().popen.pid
    children = map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split())
    limits = {child: resource.prlimit(child, resource.RLIMIT_FSIZE) for child in children}

    with Load(app, shop_events).running() as load:
        for child, (_, hard) in limits.items():
            resource.prlimit(child, resource.RLIMIT_FSIZE, (1, hard))
        load.release()
        wait_for(lambda: len(load.refusals) > 100, "refusals")
        for child, limit in limits.items():
            resource.prlimit(child, resource.RLIMIT_FSIZE, limit)

    assert set(load.refusals) == {503}
    assert_unharmed(app)


def test_an_event_that_breaks_the_fold_is_set_aside(cluster, shop_events, assert_unharmed):
    app = cluster(workers=0)
    assert app.post(shop_events[0] | {"job": {"namespace": "other", "name": "broken"}}) == 201
    with psycopg.connect(app.env["DATABASE_URL"]) as connection:
        connection.execute("UPDATE lineage_event SET body = 'unreadable'")

    with Load(app, shop_events).running():
        app.start("worker")
        app.start("worker")

    assert_unharmed(app, extra_events=1)
    assert b"observe_set_aside_events 1.0" in app.request("/metrics").body


def test_alerts_do_not_wait_behind_a_backlog(cluster, shop_events, smtp):
    app = cluster(workers=1)
    smtp.refusal = "451 Try later"
    app.send(*shop_events)

    with batches_stalled(app) as wait_for_worker:
        for each in shop_events[:40]:
            app.post(each | {"producer": "urn:again"})
        wait_for_worker()
        smtp.refusal = None

        wait_for_alerts(app, smtp)
        assert app.get("status")["pending"]


def test_a_worker_of_one_queue_does_only_its_own_work(cluster, postgres):
    app = cluster(workers=0, SHOP_URL=postgres.database())
    terms = {"name": "main", "namespace": NAMESPACE, "url_from": "SHOP_URL", "measure": False}
    (app.folder / "shop.yml").write_text(json.dumps({"connections": [terms]}))
    app.run("apply", app.folder / "shop.yml")
    app.start("worker", "--queue", "main")
    app.send(event("check", datetime.now(UTC), inputs=[checked("orders", assertion("not_null", "id", False))]))
    wait_for(lambda: app.get("incidents")["items"], "the incident")
    with psycopg.connect(app.env["DATABASE_URL"], autocommit=True) as database:
        waiting = "SELECT due_at IS NOT NULL FROM incidents_verification"
        time.sleep(2)  # Beat asks each second for a verification that is due.
        assert database.execute(waiting).fetchall() == [(True,)]
        app.start("worker", "--queue", "warehouse")
        wait_for(lambda: database.execute(waiting).fetchall() == [(False,)], "the verification")
