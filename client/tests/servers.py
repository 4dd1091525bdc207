"""Real servers on loopback, for the client's tests and the live proof."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PASSWORD = "made-up-db-password"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """A throwaway cluster with the database `shop`. Its password is never checked: tests only look for leaks of it."""

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = shutil.which("initdb") or (debian and debian[-1])
        if not initdb:
            raise RuntimeError("These tests need PostgreSQL's server programs: put initdb on PATH")
        self.programs = Path(initdb).resolve().parent
        self.port = free_port()
        self.namespace = f"postgres://127.0.0.1:{self.port}"
        self.url = f"postgresql+psycopg2://shop:{PASSWORD}@127.0.0.1:{self.port}/shop"
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = tempfile.mkdtemp(prefix="observe-postgres-")
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-D", "data", "-U", "shop", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
        self.sql("CREATE DATABASE shop", "postgres")
        return self

    def __exit__(self, *exception):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
        shutil.rmtree(self.folder)

    def sql(self, text, database="shop"):
        address = f"postgresql://shop@127.0.0.1:{self.port}/{database}"
        return self._run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", address, input=text)

    def airflow_connection(self):
        place = {"host": "127.0.0.1", "port": self.port, "schema": "shop"}
        return json.dumps({"conn_type": "postgres", "login": "shop", "password": PASSWORD, **place})

    def _run(self, program, *arguments, input=None):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, user=self.user, cwd=self.folder, input=input, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@contextlib.contextmanager
def serving(answer):
    """Yields the address of an HTTP server. `answer(request, body)` gives a status and a JSON value, or bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, reply = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
