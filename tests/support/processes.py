"""An installation of the product, as real processes."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

from tests.support.services import free_port, wait_for

OBSERVE = str(Path(sys.executable).with_name("observe"))


class Process:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command, env, log, **options):
        self.log = log
        with log.open("wb") as file:
            self.popen = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, process_group=0, **options
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_for_output(self, pattern):
        def find():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not ended, f"It ended before it printed {pattern}:\n{self.output}"
            return match

        return wait_for(find, pattern, seconds=180)[0]

    def interrupt(self):
        """Sends what Ctrl-C would, and returns the exit code."""
        os.killpg(self.popen.pid, signal.SIGINT)
        return self.popen.wait(60)

    def kill(self):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Installation:
    """One data folder and environment. After `serve()`, requests go to its port with an admin token."""

    def __init__(self, folder, command=OBSERVE, **env):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = command
        outside = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("OBSERVE_", "DJANGO_")) and name not in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL")
        }
        self.env = outside | {"OBSERVE_DATA_DIR": str(self.folder / "data")} | env
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes = []
        self.token = ""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log.name}\n{process.output[-4000:]}")  # pytest shows this when the test fails

    def run(self, *words, check=True):
        """Run an `observe` command to its end."""
        command = [self.command, *map(str, words)]
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=600)
        assert not (check and done.returncode), done.stderr
        return done

    def start(self, *words, **options):
        """Leave an `observe` command running, as in `start("worker")`."""
        log = self.folder / f"{len(self.processes)}-{words[0]}.log"
        self.processes.append(Process([self.command, *map(str, words)], self.env, log, cwd=self.folder, **options))
        return self.processes[-1]

    def serve(self, *words, **options):
        server = self.start("serve", "--port", self.port, *words, **options)
        self.wait_until_up(server)
        self.token = self.token or self.run("token", "create", "tests", "--scope", "admin").stdout.strip()
        return server

    def wait_until_up(self, server):
        def answers():
            assert server.popen.poll() is None, server.output
            return self.request("/healthz").status == 200

        wait_for(answers, "the server to start", ignore=(OSError, http.client.HTTPException))

    def request(self, path, body=None, headers=None):
        """Returns the reply, with its content in `.body`. A request with a body is a POST."""
        sent = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"} | (headers or {})
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request("GET" if body is None else "POST", path, body, sent)
            reply = connection.getresponse()
            reply.body = reply.read()
        return reply

    def get(self, route, **query):
        reply = self.request(f"/api/v1/{route}?{urlencode(query)}")
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    def post(self, event):
        return self.request("/api/v1/lineage", json.dumps(event).encode()).status

    def send(self, *events):
        """Post events one by one, and wait until they are processed."""
        for event in events:
            assert self.post(event) in (200, 201)
        self.settle()

    def settle(self):
        wait_for(lambda: not self.get("status")["pending"], "the backlog to clear", seconds=180)

    def create_admin(self, link):
        """Fill in the form behind the first-start link. Returns the Cookie header of the new session."""
        csrf = cookies_of(self.request(link))
        password = "correct horse battery"
        form = {"username": "admin", "password1": password, "password2": password}
        headers = {"Cookie": csrf, "X-CSRFToken": csrf.partition("=")[2]}
        reply = self.request(link, urlencode(form), headers | {"Content-Type": "application/x-www-form-urlencoded"})
        assert reply.status == 302, reply.body
        return cookies_of(reply)


def cookies_of(reply):
    return "; ".join(cookie.partition(";")[0].strip() for cookie in reply.headers.get_all("Set-Cookie"))
