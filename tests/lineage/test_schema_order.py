"""A table has the same columns and the same changes of schema, in whatever order its reports arrive."""

import os
import random

import pytest
from django.db import transaction

from lineage.events.measurements import Profile, measurement_event
from lineage.events.schemas import schema_changes
from lineage.graph.versions import schema_versions
from tests.support.derived import table
from tests.support.events import NAMESPACE, at, dataset, event, job_type, send

pytestmark = pytest.mark.django_db

NAMES = ["id", "email", "country", "phone"]
STATEMENTS = [None, None, "insert into t select * from s", "create or replace table t as select * from s"]


def reports(pick):
    """Draws runs that read or write some columns, dataset events and measurements. Some share their time."""

    def seen(kinds=("text", "text", "int")):
        return {name: pick.choice(kinds) for name in pick.sample(NAMES, pick.randint(1, len(NAMES)))}

    events = [event("first", 0, outputs=["t"])]
    for number in range(6):
        day, job, kind = pick.choice([1, 1, 2, 3, 50]), pick.choice("abc"), pick.choice("rrwwwwsmt")
        if kind == "s":
            events.append({"eventTime": at(1, day).isoformat(), "dataset": dataset("t", columns=seen())})
        elif kind == "m":
            events.append(measurement_event(NAMESPACE, "t", at(1, day), None, seen().items(), Profile()))
        else:
            shared = {"run": f"run-{number}", "sql": pick.choice(STATEMENTS) if kind == "w" else None}
            shared |= {"job_facets": job_type("TRINO"), "outputs": ["other"]} if kind == "t" else {}
            states = pick.choice([["COMPLETE"], ["START", "COMPLETE"], ["START", "FAIL"], ["COMPLETE", "FAIL"]])
            for minute, state in enumerate(states):
                columns = seen([""]) if kind == "t" else seen()
                mention = dataset("t", columns=columns if pick.random() < 0.8 else None)
                side = {"outputs" if kind == "w" else "inputs": [mention]}
                events.append(event(job, at(minute, day), state, **shared, **side))
    return events


def schema_after(batches):
    with transaction.atomic():
        for batch in batches:
            send(*batch)
        found = table("t")
        changes = schema_changes(schema_versions(found, 50))
        transaction.set_rollback(True)
    return found.columns, found.complete_schema, changes


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
def test_shuffled_reports_give_the_same_schema(seed):
    pick = random.Random(seed)
    events = reports(pick)
    assert schema_after([one] for one in pick.sample(events, len(events))) == schema_after([events])
