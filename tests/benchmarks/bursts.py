"""What the whole path from a post to an incident sustains, and how it takes a burst and a long run."""

import json
import lzma
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from itertools import islice
from statistics import median

from tests.benchmarks.ingest import QuietInstallation, install_peer, peer_rate
from tests.benchmarks.origins import SCENARIOS
from tests.support.events import NAMESPACE, assertion, checked, event, parent
from tests.support.services import wait_for

EVENTS, PEER_EVENTS, CONNECTIONS = 15_000, 1_500, 4
MOST_WAITING, CHUNK = 1_000, 200


def databases(postgres):
    return {"SQLite": dict, "PostgreSQL": lambda: {"DATABASE_URL": postgres.database()}}.items()


def sustained(postgres, folder):
    """Posts one event at a time, and holds back whenever many wait, so that the backlog cannot grow."""
    install_peer()
    theirs = peer_rate(postgres, SCENARIOS / "events.jsonl.xz", 1, PEER_EVENTS)
    with lzma.open(SCENARIOS / "events.jsonl.xz") as file:
        bodies = list(islice(file, EVENTS))
    for title, env in databases(postgres):
        with QuietInstallation(folder / f"sustained-{title}", **env()) as app, ThreadPoolExecutor(CONNECTIONS) as pool:
            app.serve()
            connections = [HTTPConnection("127.0.0.1", app.port) for _ in range(CONNECTIONS)]
            began = time.perf_counter()
            for start in range(0, EVENTS, CHUNK):
                shares = [bodies[start + index : start + CHUNK : CONNECTIONS] for index in range(CONNECTIONS)]
                list(pool.map(_post_each, [app] * CONNECTIONS, connections, shares))
                wait_for(lambda: app.get("status")["pending"] < MOST_WAITING)
            app.settle()
            rate = EVENTS / (time.perf_counter() - began)
            print(f"{title}: {rate:.0f} posts/s through to incidents, Data.Rentgen {theirs}: {rate / theirs:.1f}x")


def _post_each(app, connection, bodies):
    for body in bodies:
        connection.request("POST", "/api/v1/lineage", body, {"Authorization": f"Bearer {app.token}"})
        reply = connection.getresponse()
        assert (reply.read(), reply.status) == (b"", 201)


def burst(postgres, folder):
    for title, env in databases(postgres):
        for count, depth in ((500, 1), (2000, 1), (4000, 1), (2000, 10)):
            with QuietInstallation(folder / f"burst-{title}-{count}-{depth}", **env()) as app:
                app.serve()
                _post_batch(app, _hub_day(count, depth, 1470, True))
                app.settle()
                _post_batch(app, _hub_day(count, depth, 30, False))
                began = time.perf_counter()
                app.post(event("unrelated", _ago(0), inputs=[checked("unrelated", assertion("unique", "id", False))]))
                assert app.get("quality", namespace=NAMESPACE, name="unrelated", timeout=60)["failed_checks"]
                gate = time.perf_counter() - began
                app.settle()
                assert len(app.get("incidents", state="open")["items"]) == 2
                print(f"{title}: {count:,} checks fail behind a chain of {depth}. An unrelated gate answers", end=" ")
                print(f"with its incident in {gate:.1f} s, and all is settled in {time.perf_counter() - began:.1f} s")


def _hub_day(count, depth, minutes, passed):
    """The hub is at the end of a chain of tables, which every trace has to go through."""
    chain = [f"db.s.step_{number}" for number in range(depth)]
    events = [
        event(f"load_{number}", _ago(minutes + 20 - number), inputs=chain[:number][-1:], outputs=[table])
        for number, table in enumerate(chain)
    ]
    for number in range(count):
        table = f"db.m.table_{number}"
        events.append(event(f"build_{number}", _ago(minutes - 2), inputs=chain[-1:], outputs=[table]))
        result = checked(table, assertion("not_null", "id", passed))
        events.append(event(f"check_{number}", _ago(minutes - 5), inputs=[result]))
    return events


def long_run(postgres, folder):
    for title, shape in {"A task's steps": _step, "A run's new datasets": _progress}.items():
        with QuietInstallation(folder / f"long-{shape.__name__}") as app:
            app.serve()
            costs = []
            for count in (100, 1000):
                events = [one for number in range(1, count + 11) for one in shape(f"task_{count}", number)]
                _post_batch(app, [event(f"task_{count}", _ago(3000), "START", run=f"task_{count}"), *events[:-10]])
                app.settle()
                costs.append(median(_seconds(app.send, one) for one in events[-10:]))
            print(f"{title}: one more event takes {costs[0]:.3f} s after 100, {costs[1]:.3f} s after 1,000", end=": ")
            print(f"{costs[1] / costs[0]:.2f}x")


def _step(task, number):
    table = f"db.s.{task}_{number}"
    made = {"outputs": [table], "sql": f"INSERT INTO {table} SELECT id FROM db.s.source", "parent": parent(task, task)}
    return [
        event(f"{task}.query.{number}", _ago(3000 - number - end / 2), state, run=f"{task}-{number}", **made)
        for end, state in enumerate(("START", "COMPLETE"))
    ]


def _progress(task, number):
    return [event(task, _ago(3000 - number), "RUNNING", outputs=[f"db.s.{task}_{number}"], run=task)]


def _seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _post_batch(app, events):
    assert app.request("/api/v1/lineage/batch", json.dumps(events).encode()).status == 204


def _ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)
