"""Tells the product of each case in this process, and judges its incidents. Django must be set up first."""

import io
import os
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

import time_machine
from django.core.management import call_command
from django.db import transaction

from observe.incidents.models import Incident
from tests.benchmarks.drills.cases import PROJECTS, Case, Cases
from tests.benchmarks.drills.faults import Fault
from tests.benchmarks.drills.warehouse import HEALTHY_DAYS
from tests.support.artifacts import post
from tests.support.events import NAMESPACE, START
from tests.support.world import World

WAYS = ("events", "artifacts", "all")
URL_VARIABLE = "DRILL_WAREHOUSE_URL"


class Replayed(NamedTuple):
    """`case.fault` holds the right answer."""

    way: str
    case: Case
    incidents: list[Incident]
    cases: Cases

    def is_right(self, origin, column=False):
        """Takes an incident's origin, or any candidate of a trace."""
        fault = self.case.fault
        if column and fault.columns and (origin.column or "").lower() not in fault.columns:
            return False
        return table_of(origin) in fault.datasets and origin.cause == fault.cause

    def scores(self):
        """With several incidents, `origin` and `column` are the shares of them that are right."""
        origins = [incident.origin for incident in self.incidents]
        sure = [origin for origin in origins if origin.confidence == "high"]
        return {
            "origin": sum(map(self.is_right, origins)) / max(len(origins), 1),
            "column": sum(self.is_right(origin, column=True) for origin in origins) / max(len(origins), 1),
            "one incident": len(origins) == 1,
            "wrong at high": any(table_of(origin) not in self.case.fault.datasets for origin in sure),
        }


def table_of(origin):
    return origin.dataset.name.lower() if origin.dataset else ""


def replayed(seeds, projects=PROJECTS, ways=WAYS, cache=None):
    """Yields each case in each way. The product's database holds that case alone until the next is asked for."""
    for name in projects:
        with Cases(name, cache) as cases:
            drawn = [cases.case(seed) for seed in seeds]
            for way in ways:
                if way in cases.project.ways:
                    yield from _replay(cases, drawn, way)


def _replay(cases, drawn, way):
    project, connected = cases.project, way == "all"
    with time_machine.travel(START, tick=False) as traveller, _undone():
        world = World(traveller, mailbox=None, folder=None)
        for day, outcomes in enumerate(cases.healthy()):
            if connected:
                cases.warehouse.go_to(day)
            if connected and not day:
                os.environ[URL_VARIABLE] = cases.warehouse.url
                terms = {"namespace": NAMESPACE, "url_from": URL_VARIABLE, "tables": ["wh.*"], "show_values": True}
                world.apply(connections=[{"name": "main"} | terms])
            _tell(world, way, project.report(Fault(), outcomes, day))
            if connected:
                call_command("connection", "measure", "main", stdout=io.StringIO())
        assert not Incident.objects.filter(state="open"), "Healthy builds opened an incident."
        for case in drawn:
            if connected:
                with cases.warehouse.today() as db:
                    cases.warehouse.build(db, case.fault)
            with _undone():
                _tell(world, way, project.report(case.fault, case.outcomes, HEALTHY_DAYS))
                yield Replayed(way, case, list(Incident.objects.filter(state="open")), cases)


@contextmanager
def _undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def _tell(world, way, build):
    world.jump(max(datetime.fromisoformat(event["eventTime"]) for event in build["events"]) + timedelta(seconds=1))
    if way != "artifacts":
        world.send(*build["events"])
    if way != "events" and "artifacts" in build:
        post(build["artifacts"], NAMESPACE)
    world.tick()
