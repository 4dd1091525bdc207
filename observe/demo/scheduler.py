"""Runs the shop's DAGs day by day on a simulated clock, as Airflow would."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from random import Random

from observe.demo.calendar import DAYS
from observe.demo.plan import Build, Dag, SqlCheck, Suite
from observe.demo.shop import faults, sources
from observe.demo.shop.checks import suites
from observe.demo.shop.dags import dags
from observe.demo.warehouse import TableProfile, Warehouse, tables_read

QUEUEING = timedelta(seconds=8)
RETRY_DELAY = timedelta(minutes=5)
STOCK_FILE = "source.stock_counts"


@dataclass
class TaskRun:
    """One try of a build, or one run of the suite that checks its table."""

    name: str
    build: Build
    start: datetime
    end: datetime
    inputs: list[TableProfile]
    try_number: int = 1
    output: TableProfile | None = None
    rows_written: int = 0
    suite: Suite | None = None
    results: list[tuple[SqlCheck, float | None]] = field(default_factory=list)
    error: str = ""


@dataclass
class DagRun:
    dag: Dag
    start: datetime
    day: str
    tasks: list[TaskRun] = field(default_factory=list)
    states: dict[str, str] = field(default_factory=dict)

    @property
    def end(self) -> datetime:
        return max(task.end for task in self.tasks) + QUEUEING


def history(last_start: datetime, warehouse: Warehouse) -> Iterator[DagRun]:
    """Yields every DAG run of the last `DAYS` days, oldest first."""
    for ago in reversed(range(DAYS)):
        yield from SimulatedDay(warehouse, last_start - timedelta(days=ago), ago).run()


class SimulatedDay:
    def __init__(self, warehouse: Warehouse, start: datetime, ago: int) -> None:
        self.warehouse, self.start, self.ago = warehouse, start, ago
        self.date = (start - timedelta(days=1)).date()
        self.random = Random(ago)
        self.sources = sources.generate(self.date, ago)
        self.suites = suites(ago)

    def run(self) -> Iterator[DagRun]:
        for table, rows in self.sources.items():
            self.warehouse.load(table, rows)
        if self.ago in faults.STOCK_FILE_MISSING | faults.STOCK_FILE_LATE:
            self.warehouse.drop(STOCK_FILE)
        return map(self.run_dag, dags(self.ago))

    def run_dag(self, dag: Dag) -> DagRun:
        """Starts each task once the tables that it reads are built. A failed check does not stop later tasks."""
        run = DagRun(dag, self.start + timedelta(minutes=dag.starts_after), self.date.isoformat())
        built: dict[str, datetime] = {}
        broken: set[str] = set()
        for build in dag.builds:
            reads = set(tables_read(build.sql).values())
            ready = max((built[table] for table in reads & built.keys()), default=run.start)
            tries = [] if reads & broken else self.run_build(build, ready + QUEUEING)
            self.record(run, build.name, tries)
            if tries and not tries[-1].error:
                built[build.table] = tries[-1].end
            else:
                broken.add(build.table)
            if suite := self.suites.get(build.table):
                name = f"check_{build.table.partition('.')[2]}"
                checks = [] if build.table in broken else [self.run_suite(name, build, suite, run, built[build.table])]
                self.record(run, name, checks)
        return run

    def record(self, run: DagRun, name: str, tries: list[TaskRun]) -> None:
        run.tasks += tries
        run.states[name] = "upstream_failed" if not tries else "failed" if tries[-1].error else "success"

    def run_build(self, build: Build, start: datetime) -> list[TaskRun]:
        tries = []
        for number in range(1, build.retries + 2):
            profiles = self.warehouse.profiles
            inputs = [profiles.get(table, TableProfile(table, {}, {}, 0)) for table in tables_read(build.sql).values()]
            task = TaskRun(build.name, build, start, start + self.jittered(build.minutes), inputs, number)
            tries.append(task)
            try:
                if build.incremental_by:
                    task.rows_written = self.warehouse.extend(build, self.date.isoformat())
                else:
                    self.warehouse.build(build.table, build.sql)
                    task.rows_written = profiles[build.table].rows
            except sqlite3.Error as error:
                task.error, task.end = str(error), start + self.jittered(0.3)
                if STOCK_FILE in task.error:
                    task.error = f"FileNotFoundError: s3://shop-landing/depots/stock_counts/{self.date}.csv"
            else:
                task.output = profiles[build.table]
                break
            start = task.end + RETRY_DELAY
            if self.ago in faults.STOCK_FILE_LATE:
                self.warehouse.load(STOCK_FILE, self.sources[STOCK_FILE])
        return tries

    def run_suite(self, name: str, build: Build, suite: Suite, run: DagRun, built: datetime) -> TaskRun:
        start = built + QUEUEING
        task = TaskRun(
            name, build, start, start + self.jittered(0.7), [self.warehouse.profiles[build.table]], suite=suite
        )
        for check in suite.checks:
            task.results.append((check, self.warehouse.value(build.table, check.expression.format(day=run.day))))
        failed = [check.name for check, value in task.results if check.severity == "error" and not check.accepts(value)]
        task.error = f"Checks failed on {build.table}: {', '.join(dict.fromkeys(failed))}" if failed else ""
        return task

    def jittered(self, minutes: float) -> timedelta:
        return timedelta(seconds=round(minutes * 60 * self.random.uniform(0.9, 1.1)))
