"""Draws one fault for each seed, and keeps what its build did in a folder."""

import random
from contextlib import ExitStack
from functools import cached_property

import msgspec
import psycopg

from tests.benchmarks.drills import damage, edits
from tests.benchmarks.drills.airflow import AirflowProject
from tests.benchmarks.drills.dbt import DbtProject
from tests.benchmarks.drills.faults import Fault, Outcome, fails
from tests.benchmarks.drills.warehouse import Warehouse
from tests.support.services import Postgres

PROJECTS = {"airline": DbtProject, "billing": DbtProject, "parcels": AirflowProject}
KINDS = [*damage.KINDS, *edits.HARMFUL, "tightened_check"]
TRIES_OF_A_KIND, SHARE_WITH_REFACTOR = 8, 0.3


def kind_of(seed):
    return KINDS[seed * 7 % len(KINDS)]


class Case(msgspec.Struct):
    project: str
    seed: int
    fault: Fault
    outcomes: dict[str, Outcome]


class Cases(ExitStack):
    """The cases of one project. PostgreSQL starts only when something asks for the warehouse."""

    def __init__(self, name, folder=None):
        super().__init__()
        self.project, self.folder = PROJECTS[name](name), folder

    @cached_property
    def warehouse(self):
        return Warehouse(self.enter_context(Postgres()), self.project)

    def healthy(self):
        return self._cached("healthy", list[dict[str, Outcome]], lambda: self.warehouse.healthy)

    def case(self, seed):
        return self._cached(seed, Case, lambda: self._draw(seed))

    def _cached(self, name, shape, make):
        if not self.folder:
            return make()
        path = self.folder / f"{self.project.name}-{name}.json"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(make()))
        return msgspec.json.decode(path.read_bytes(), type=shape)

    @cached_property
    def _code(self):
        return self.project.code()

    @cached_property
    def _tables(self):
        with self.warehouse.connect() as db:
            return damage.survey(db, self.project)

    def _draw(self, seed):
        """Seeds take the kinds in turn. A kind that fails nothing in several tries gives way to a random one."""
        rng, kind = random.Random(f"{self.project.name} {seed}"), kind_of(seed)
        with self.warehouse.today() as db:
            while True:
                for _ in range(TRIES_OF_A_KIND):
                    if (fault := self._fault(rng, db, kind)) and (outcomes := self._try(db, fault)):
                        return Case(self.project.name, seed, fault, outcomes)
                kind = rng.choice(KINDS)

    def _fault(self, rng, db, kind):
        if kind in damage.KINDS:
            fault = getattr(damage.Damage(rng, db, self._tables, self.project.seed_files()), kind)()
        elif kind in edits.HARMFUL:
            fault = edits.harmful(rng, kind, self._code)
        else:
            fault = edits.tightened(rng, self.project.limits())
        if fault:
            fault.kind = kind
            fault.recompiled = self.project.recompiled(fault)
            if rng.random() < SHARE_WITH_REFACTOR:
                fault.harmless = edits.harmless(rng, self._code, fault)
        return fault

    def _try(self, db, fault):
        """Gives nothing for damage that the table refuses, a build that runs away, or one that fails nothing."""
        try:
            with db.transaction(force_rollback=True):
                outcomes = self.warehouse.build(db, fault)
        except (psycopg.DataError, psycopg.errors.QueryCanceled):
            return None
        return outcomes if fails(outcomes) else None
