"""A prune and a rebuild after it change nothing in the present."""

import random

import pytest
from django.core.management import call_command

from lineage.store.models import Dataset, Job, Run
from observe.incidents import actions
from observe.pipeline.retention.prune import prune
from observe.quality.models import Check, TableQuality
from tests.support.derived import open_incidents, statuses
from tests.support.events import assertion, at, checked, dataset, event, send

pytestmark = pytest.mark.django_db

PRESENT = {
    Check: "id status severity checked_at failing_since partition dataset_id job_id",
    TableQuality: "dataset_id status passed failed errored checked_at",
    Dataset: "id name first_seen last_seen last_written_at row_count dropped owners columns",
    Job: "id last_run_id last_state parent_id",
}


def present():
    found = {model: sorted(map(repr, model.objects.values_list(*names.split()))) for model, names in PRESENT.items()}
    return found | {"incidents": [(one.id, one.opened_at) for one in open_incidents()]}


def suite(day, table="t", **passes):
    checks = [assertion("not_null", column, success) for column, success in passes.items()]
    return event(f"suite_{table}", at(day=day), inputs=[checked(table, *checks)])


def declared(table, day):
    return {"eventTime": at(day=day).isoformat(), "dataset": dataset(table)}


def assert_the_present_stays(cutoff):
    before = present()
    assert prune(cutoff) > 0
    call_command("rebuild")
    assert present() == before


def test_a_retired_check_stays_retired():
    send(*(suite(day, a=True, **({"b": day < 28} if day <= 30 else {})) for day in range(40)))
    assert statuses() == {"a.not_null": "passed", "b.not_null": "retired"}
    assert_the_present_stays(at(day=60))


def test_a_check_stays_retired_that_only_a_dataset_event_shows_to_be_abandoned():
    send(*(suite(day, a=True) for day in range(25)), declared("t", 45))
    assert statuses() == {"a.not_null": "retired"}
    assert_the_present_stays(at(day=60))


def test_a_weekly_check_is_not_retired_for_want_of_its_history():
    send(*(suite(day, a=True, **({} if day % 7 else {"b": True})) for day in range(29)))
    assert_the_present_stays(at(day=27))
    send(*(suite(day, a=True) for day in range(29, 34)))
    assert statuses() == {"a.not_null": "passed", "b.not_null": "passed"}


@pytest.mark.parametrize("seed", range(4))
def test_any_history_keeps_its_present(seed):
    chance, events = random.Random(seed), []
    for table in "tu":
        plans = {f"{table}{n}": [chance.choice([1, 3, 9]), *chance.choices(range(10, 55), k=2)] for n in range(3)}
        for day in range(chance.randrange(30, 45)):
            due = {name: day < bad for name, (every, last, bad) in plans.items() if day % every == 0 and day <= last}
            state = chance.choice(["COMPLETE", "COMPLETE", "FAIL", "ABORT"])
            events.append(event(f"load_{table}", at(-5, day), state, outputs=[dataset(table, rows=100)]))
            events += [suite(day, table, **due)] if due else []
    send(*events)
    for incident in open_incidents()[::2]:
        actions.resolve(incident, "editor")
    assert_the_present_stays(at(day=chance.choice([28, 40, 60])))


def test_runs_that_share_an_id_are_kept_and_deleted_together():
    for day in range(5):
        start = at(day=day)
        send(*(event(name, start, outputs=[name], run=f"run {day}") for name in ("ab" if day != 1 else "abc")))
    assert_the_present_stays(at(day=9))
    assert set(Run.objects.values_list("sent_id", flat=True)) == {"run 0", "run 1", "run 4"}


def test_the_last_delivery_and_the_last_written_schema_outlive_later_upkeep():
    send(*(event("load", at(minute), outputs=["t"]) for minute in range(3)))
    send(event("load", at(day=1), outputs=[dataset("t", columns=["id"])]))
    send(event("load", at(day=2), outputs=["t"]), event("load", at(day=3), "FAIL", outputs=[dataset("t", columns="x")]))
    send(event("load", at(day=4), outputs=["t"], sql="TRUNCATE t"))
    assert_the_present_stays(at(day=9))
