"""What only a real server shows: stalled clients, bodies in pieces, and the embedded worker's own process."""

import gzip
import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest

from tests.support.events import event
from tests.support.services import wait_for

pytestmark = pytest.mark.one_database


def post(app, pieces, path="/api/v1/lineage", **headers):
    connection = HTTPConnection("127.0.0.1", app.port, timeout=60)
    connection.request("POST", path, pieces, {"Authorization": f"Bearer {app.token}"} | headers)
    return connection.getresponse().status


def test_stalled_clients_hold_nobody_up_and_every_kind_of_body_is_read(install):
    app = install()
    app.serve()
    with ExitStack() as stack:
        for path in ("/api/v1/lineage", "/api/v1/lineage/batch", "/login/", "/api/v1/slas"):
            for length in [5000, 5_000_000] * 6:
                head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {app.token}\r\n"
                stalled = stack.enter_context(socket.create_connection(("127.0.0.1", app.port)))
                stalled.sendall(f"{head}Content-Length: {length}\r\n\r\n{{".encode())
        small, large = (json.dumps(event("job", note={"text": "x" * size})).encode() for size in (10, 5_000_000))
        for body in (small, large):
            assert post(app, iter([body[:20], body[20:]])) == 201
            assert post(app, body) == post(app, gzip.compress(body), **{"Content-Encoding": "gzip"}) == 200
        assert post(app, b"{") == 400
        assert post(app, small, Authorization="Bearer wrong") == 401
        assert app.request("/login/").status == 200
    app.settle()
    assert app.get("status") == {"events": 2, "pending": 0, "rejected": 1, "set_aside": 0}


def test_the_embedded_worker_comes_back_when_it_is_killed_and_ends_with_the_server(install):
    def workers():
        command = ["pgrep", "-g", str(server.popen.pid), "-f", "operations.embedded"]
        return list(map(int, subprocess.run(command, capture_output=True, check=False).stdout.split()))

    app = install()
    server = app.serve()
    os.kill(*wait_for(workers), signal.SIGKILL)
    app.send(event("load", outputs=["orders"]))
    assert [one["name"] for one in app.get("datasets")["items"]] == ["orders"]
    server.popen.kill()
    wait_for(lambda: not workers(), "the worker to end")
