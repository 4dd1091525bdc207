"""Throwaway PostgreSQL, PgBouncer, MariaDB, Redis and SMTP servers on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from email import message_from_bytes, policy
from pathlib import Path

import psycopg
import pymysql
import pytest
import redis
from aiosmtpd.controller import Controller


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", seconds=90, ignore=()):
    """Poll until `condition()` is true, and return its value. The limit is generous because machines get busy."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except ignore:
            pass
        time.sleep(0.05)
    raise AssertionError(f"Waited {seconds} s for {what}.")


def program(name, package, also=()):
    found = shutil.which(name) or next(iter(also), None)
    if not found:
        pytest.skip(f"Needs {name}: install {package}.")
    return Path(found)


def unprivileged_folder(prefix):
    """Gives a new folder, and the options that run a process as its owner. Database servers refuse to run as root."""
    folder = tempfile.mkdtemp(prefix=prefix)
    if os.geteuid() != 0:
        return folder, {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return folder, {"user": nobody.pw_uid, "group": nobody.pw_gid}


class Postgres:
    """A cluster in a temporary folder. `database()` gives the URL of a new, empty database."""

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        initdb = program("initdb", "PostgreSQL (apt install postgresql, or brew install postgresql)", debian)
        self.bin = initdb.resolve().parent
        self.port = free_port()

    def __enter__(self):
        self.folder, self.account = unprivileged_folder("observe-postgres-")
        initdb = [self.bin / "initdb", "-D", "data", "-U", "observe", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        command = [self.bin / "postgres", "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        with Path(self.folder, "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log, **self.account)
        wait_for(lambda: self.execute("SELECT 1"), "PostgreSQL to start", ignore=psycopg.OperationalError)

    def stop(self):
        """Stops with no checkpoint, so that the next start has to recover as it would after a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, name="postgres"):
        return f"postgresql://observe@127.0.0.1:{self.port}/{name}"

    def execute(self, sql):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            return connection.execute(sql).statusmessage

    def database(self):
        name = f"observe_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PgBouncer:
    """Pools a server's connections in transaction mode. `database()` gives the URL of a new database behind it.

    It resets a connection after every transaction, so whatever relies on a session fails each time and not by chance.
    """

    def __init__(self, postgres, pool_size=4):
        debian = Path("/usr/sbin").glob("pgbouncer")
        self.program = program("pgbouncer", "PgBouncer (apt install pgbouncer, or brew install pgbouncer)", debian)
        self.postgres, self.pool_size, self.port = postgres, pool_size, free_port()

    def __enter__(self):
        self.folder, account = unprivileged_folder("observe-pgbouncer-")
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={self.postgres.port} user=observe",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            f"default_pool_size = {self.pool_size}",
            "server_reset_query_always = 1",
            "server_round_robin = 1",
        ]
        Path(self.folder, "pgbouncer.ini").write_text("\n".join(lines))
        self.process = subprocess.Popen([self.program, "-q", "pgbouncer.ini"], cwd=self.folder, **account)
        address = ("127.0.0.1", self.port)
        wait_for(lambda: socket.create_connection(address), "PgBouncer to start", ignore=OSError).close()
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def database(self):
        return self.postgres.database().replace(f":{self.postgres.port}/", f":{self.port}/")


class Redis:
    """Keeps nothing on disk, so a restart loses every message."""

    def __init__(self):
        self.program = program("redis-server", "Redis (apt install redis-server, or brew install redis)")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(host="127.0.0.1", port=self.port)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(self.client.ping, "Redis to start", ignore=redis.ConnectionError)

    def stop(self):
        self.process.kill()
        self.process.wait()


class Mailbox:
    """An SMTP server. Set `refusal` to a reply such as "451 Try later" to make it refuse messages."""

    def __init__(self):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self.recipients = []
        self.refusal = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        self.controller = Controller(self, "127.0.0.1", self.port, ready_timeout=60, server_hostname="localhost")
        self.controller.start()

    def stop(self):
        if self.controller:
            self.controller.stop()
        self.controller = None

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        self.recipients.append(envelope.rcpt_tos)
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


class MariaDb:
    """A server in a temporary folder, which lets anybody in."""

    def __init__(self):
        package = "MariaDB (apt install mariadb-server, or brew install mariadb)"
        self.program = program("mariadbd", package, Path("/usr/sbin").glob("mariadbd"))
        self.port = free_port()

    def __enter__(self):
        self.folder, account = unprivileged_folder("observe-mariadb-")
        options = [f"--datadir={self.folder}", f"--port={self.port}", f"--socket={self.folder}/socket"]
        # Without the tables of accounts, it starts in an empty folder.
        options += ["--bind-address=127.0.0.1", "--skip-grant-tables", "--innodb-log-file-size=4M"]
        command = [self.program, "--no-defaults", *options]
        self.process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL, **account)
        wait_for(lambda: self.execute("SELECT 1"), "MariaDB to start", ignore=pymysql.OperationalError)
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def execute(self, sql):
        with pymysql.connect(host="127.0.0.1", port=self.port, user="observe") as connection:
            return connection.cursor().execute(sql)
