"""The server, beat and workers as real processes, on the real clock."""

import asyncio
import json
import time
from datetime import UTC, datetime

import pytest

from tests.support.services import wait_for
from tests.support.world import ON_CALL, check, table, write


def now():
    return datetime.now(UTC)


@pytest.fixture
def start(install, smtp, request):
    def with_workers(count):
        """With no workers, Celery runs inside the server."""
        broker = {"REDIS_URL": request.getfixturevalue("redis_server").url} if count else {}
        app = install(EMAIL_URL=smtp.url, OBSERVE_ALERT_EMAILS=ON_CALL, OBSERVE_ALERT_DELAY="1", **broker)
        app.serve()
        app.workers = [app.start("worker") for _ in range(count)]
        if count:
            app.start("beat")
        return app

    return with_workers


@pytest.mark.parametrize("workers", [0, 2], ids=["embedded", "redis with two workers"])
def test_a_miss_and_its_end_are_each_mailed_once_through_an_outage(start, smtp, workers):
    app = start(workers)
    app.send(write("orders", now()))
    smtp.refusal = "451 Try later"
    terms = {"name": "orders-fresh", "dataset": table("orders"), "freshness": "2s", "warn_early": False}
    assert app.request("/api/v1/slas", json.dumps(terms).encode()).status == 201
    wait_for(lambda: app.get("slas")["items"][0]["state"] == "missed", "the miss")
    time.sleep(4)
    smtp.refusal = None
    wait_for(lambda: smtp.messages, "the alert")

    url = f"/api/v1/slas/{app.get('slas')['items'][0]['id']}"
    assert app.request(f"{url}/pause", b"{}").status == 200
    wait_for(lambda: len(smtp.messages) > 1, "the end")
    time.sleep(3)  # long enough for a duplicate to arrive
    first, second = smtp.messages
    assert "orders-fresh" in first["subject"] and second["subject"].startswith("[Closed]")
    assert second["References"] == first["Message-ID"]
    assert not any("Traceback" in process.output for process in app.processes)


def test_a_worker_killed_while_sending_loses_nothing(start, smtp):
    attempts = []

    async def stall_the_first(server, session, envelope, address, options):
        attempts.append(address)
        await asyncio.sleep(600 if len(attempts) == 1 else 0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    smtp.handle_RCPT = stall_the_first
    app = start(1)
    app.send(check("orders", now(), False))
    wait_for(lambda: attempts, "the worker to begin sending")
    app.workers[0].kill()
    app.start("worker")
    [mail] = wait_for(lambda: smtp.messages, "the next worker to send it")
    assert "orders" in mail["subject"]
