"""A project's database `wh` on a throwaway PostgreSQL, which can go back to the end of any healthy build."""

import subprocess
from contextlib import contextmanager

import psycopg

from tests.benchmarks.drills.faults import Fault, fails

HEALTHY_DAYS = 3


class Warehouse:
    """The newest source rows are held back, so that ordinary rows arrive before every build but the first."""

    def __init__(self, postgres, project):
        self.postgres, self.project, self.url = postgres, project, postgres.url("wh")
        for setting in ("fsync", "full_page_writes", "jit", "autovacuum"):
            postgres.execute(f"ALTER SYSTEM SET {setting} = off")
        postgres.execute("ALTER SYSTEM SET timezone = 'UTC'")
        postgres.execute("SELECT pg_reload_conf()")
        self._recreate("wh", "template1")
        psql = [postgres.bin / "psql", "-qX", "-v", "ON_ERROR_STOP=1", self.url]
        subprocess.run(psql, input=project.sources, text=True, check=True, stdout=subprocess.DEVNULL)
        with self.connect() as db:
            batches = self._hold_back(db, **project.arrivals)
            db.execute("ANALYZE")
        self.healthy = []
        for day, batch in enumerate([{}, *batches]):
            with self.connect() as db:
                _load(db, batch)
                if day == HEALTHY_DAYS:
                    db.execute(project.churn)
                with db.transaction(force_rollback=day == HEALTHY_DAYS):
                    outcomes = project.build(db, Fault(), day)
            assert not fails(outcomes), [item for item in outcomes.items() if item[1].status in ("fail", "error")]
            self.healthy.append(outcomes)
            self._recreate(f"{project.name}_{day}", "wh")
        del self.healthy[HEALTHY_DAYS:]

    def connect(self):
        # The planner expects one row from a filter on row_number(), and its nested loops then take seconds.
        options = "-c statement_timeout=20s -c enable_nestloop=off"
        return psycopg.connect(self.url, autocommit=True, prepare_threshold=None, options=options)

    def go_to(self, day):
        """After the healthy days comes the day of the fault: its rows have arrived, and nothing has been built."""
        self._recreate("wh", f"{self.project.name}_{day}")

    @contextmanager
    def today(self):
        self.go_to(HEALTHY_DAYS)
        with self.connect() as db:
            yield db

    def build(self, db, fault):
        if fault.sql:
            db.execute(fault.sql)
        return self.project.build(db, fault, HEALTHY_DAYS)

    def _recreate(self, name, template):
        self.postgres.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        self.postgres.execute(f"CREATE DATABASE {name} TEMPLATE {template}")

    def _hold_back(self, db, tables, cuts):
        batches = [
            {
                table: _unload(db, f"SELECT * FROM {table} t WHERE {when} >= '{first}' AND {when} < '{last}'")
                for table, when in tables.items()
            }
            for first, last in zip(cuts, [*cuts[1:], "9999-01-01"], strict=True)
        ]
        for table, when in tables.items():
            db.execute(f"DELETE FROM {table} t WHERE {when} >= '{cuts[0]}'")
        return batches


def _unload(db, query):
    with db.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
        return b"".join(map(bytes, copy))


def _load(db, batch):
    for table, rows in batch.items():
        with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(rows)
