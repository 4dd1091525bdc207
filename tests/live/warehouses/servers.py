"""Throwaway MySQL, Trino and fakesnow servers on loopback, from the programs that `run` installs.

`database(name)` makes a new database and returns its URL. `open(name)` gives a connection that can write to it.
"""

import getpass
import re
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pymysql
import snowflake.connector
import trino

from tests.support.services import free_port, wait_for

TOOLS = Path(__file__).parents[3] / ".tools"


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()

    def __enter__(self):
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_for(lambda: self.process.poll() or self.is_ready(), "the server to start", 300, ignore=Exception)
            assert self.process.poll() is None, (self.folder / "log").read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def is_ready(self):
        return self.execute("SELECT 1")

    def execute(self, sql):
        with closing(self.open(None)) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchall()


class MySql(Server):
    def command(self):
        start = [TOOLS / "mysql-server/bin/mysqld", "--no-defaults", f"--user={getpass.getuser()}"]
        start += [f"--datadir={self.folder}/data"]
        subprocess.run([*start, "--initialize-insecure"], check=True, capture_output=True)
        return [*start, f"--port={self.port}", "--bind-address=127.0.0.1", "--socket=socket", "--mysqlx=OFF"]

    def open(self, name):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", database=name, autocommit=True)

    def database(self, name):
        self.execute(f"CREATE DATABASE {name}")
        self.execute("CREATE USER IF NOT EXISTS reader IDENTIFIED BY 'Hunter22x'")
        self.execute("GRANT ALL ON *.* TO reader")
        return f"mysql://reader:Hunter22x@127.0.0.1:{self.port}/{name}"

    def drop(self, name):
        self.execute(f"DROP DATABASE {name}")


class Trino(Server):
    """With only the `memory` plugin, it starts in a small heap."""

    def command(self):
        home = TOOLS / "trino-server/opt/trino-server"
        (self.folder / "etc/catalog").mkdir(parents=True)
        (self.folder / "etc/catalog/memory.properties").write_text("connector.name=memory")
        (self.folder / "plugin").mkdir()
        (self.folder / "plugin/memory").symlink_to(home / "plugin/memory")
        settings = {
            "node.environment": "test",
            "node.internal-address": "127.0.0.1",
            "node.bind-ip": "127.0.0.1",
            "http-server.http.port": self.port,
            "discovery.uri": f"http://127.0.0.1:{self.port}",
        }
        (self.folder / "etc/config.properties").write_text("\n".join(f"{k}={v}" for k, v in settings.items()))
        options = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-Dconfig=etc/config.properties", "-cp", f"{home}/lib/*"]
        return [TOOLS / "trino-server/bin/java", *options, "io.trino.server.TrinoServer"]

    def is_ready(self):
        """For a few seconds it takes writes, and has no node for a read."""
        self.execute("CREATE TABLE IF NOT EXISTS memory.default.ready AS SELECT 1 AS n")
        return self.execute("SELECT COUNT(*) FROM (SELECT n FROM memory.default.ready LIMIT 2)")

    def open(self, name):
        return trino.dbapi.connect("127.0.0.1", self.port, "loader", catalog="memory", schema=name)

    def database(self, name):
        self.execute(f"CREATE SCHEMA {name}")
        return f"trino://reader@127.0.0.1:{self.port}/memory/{name}"

    def drop(self, name):
        for (table,) in self.execute(f"SHOW TABLES FROM {name}"):
            self.execute(f"DROP TABLE {name}.{table}")


class FakeSnow(Server):
    def command(self):
        return [TOOLS / "fakesnow/bin/python", Path(__file__).with_name("fakesnow_server.py"), str(self.port)]

    def open(self, name):
        place = {
            "host": "127.0.0.1",
            "port": self.port,
            "protocol": "http",
            "database": name or "shop",
            "schema": "raw",
        }
        quiet = {"session_parameters": {"CLIENT_TELEMETRY_ENABLED": False}, "login_timeout": 5}
        quiet["enable_server_session_keep_alive_auto_detection"] = False
        return snowflake.connector.connect(account="acme", user="loader", password="Hunter22x", **place, **quiet)

    def database(self, name):
        """fakesnow makes a database when a session names it."""
        return f"snowflake://reader:Hunter22x@127.0.0.1:{self.port}/{name}/raw?account=acme&protocol=http"

    def drop(self, name):
        """Each database has a catalogue of its own, so no other test sees its tables."""


class RedshiftRelay(socketserver.ThreadingTCPServer):
    """Lets Redshift's driver talk to PostgreSQL, by taking the options that only Redshift knows out of its greeting."""

    daemon_threads = True

    def __init__(self, postgres):
        super().__init__(("127.0.0.1", 0), None)
        self.postgres, self.port = postgres, self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, address):
        greeting = client.recv(int.from_bytes(client.recv(4, socket.MSG_WAITALL)) - 4, socket.MSG_WAITALL)
        words = greeting[4:].split(b"\0")
        kept = [b"%s\0%s\0" % (key, words[words.index(key) + 1]) for key in (b"user", b"database")]
        greeting = greeting[:4] + b"".join(kept) + b"\0"
        with socket.create_connection(("127.0.0.1", self.postgres.port)) as server:
            server.sendall((len(greeting) + 4).to_bytes(4) + greeting)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                # The driver cannot read the name of a distribution after the server's version, so blanks replace it.
                data = re.sub(rb"(server_version\0[\d.]+)[^\0]*", lambda found: found[1].ljust(len(found[0])), data)
                (server if source is client else client).sendall(data)
