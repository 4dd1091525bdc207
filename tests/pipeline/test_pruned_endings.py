"""A failure that ended without a pass goes on when its ending is undone, even if a prune came in between."""

import pytest
from django.utils import timezone

from observe.incidents.models import Failure, Incident
from observe.pipeline.changes.checks import set_retired, set_severity
from observe.pipeline.rebuild import begin_rebuild
from observe.pipeline.retention.prune import prune
from observe.quality.models import Check
from observe.quality.retirement import request_dropped
from tests.support.events import dataset, event, lifecycle
from tests.support.world import check, hour, write


def the_check():
    return Check.objects.get(column="amount")


def retire(world, undo):
    set_retired(the_check(), not undo, "editor")


def lower(world, undo):
    set_severity(the_check(), "" if undo else "info", "editor")


def drop(world, undo):
    if undo:
        world.send(write("orders", timezone.now()))
    else:
        world.send(event("drop", timezone.now(), outputs=[dataset("orders", **lifecycle("DROP"))]))


def rebuild(world):
    begin_rebuild()
    world.wait()


def failures():
    return sorted(Failure.objects.values_list("id", "started_at", "ended_at", "ending", "retracted"))


def end_and_prune(world, end, beside_another):
    world.live(
        write("orders", hour("00:30")),
        *(check("orders", hour(f"0{n}:00"), False, column="amount") for n in range(1, 6)),
        *([check("orders", hour("05:30"), False)] if beside_another else []),
    )
    world.go(hour("06:00"))
    end(world, undo=False)
    world.tick()
    world.go(hour("07:00", 1))
    request_dropped()
    world.wait()
    world.go(hour("07:00", 6))
    prune(hour("00:00", 5))
    assert Incident.objects.count() == beside_another


CASES = [(retire, True), (retire, False), (lower, True), (lower, False), (drop, False)]


@pytest.mark.parametrize(("end", "beside_another"), CASES)
@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.slow
def test_a_check_that_still_fails_is_in_an_open_incident_once_it_counts_again(world, end, beside_another, rebuilt):
    end_and_prune(world, end, beside_another)
    mailed = len(world.mail())
    if rebuilt:
        before = failures()
        rebuild(world)
        assert failures() == before and len(world.mail()) == mailed
    end(world, undo=True)
    world.tick()
    world.wait(3600)
    assert the_check().status == "failed"
    going_on = Failure.objects.get(subject=the_check().id, retracted=False)
    assert (going_on.ended_at, going_on.incident.state) == (None, "open")
    assert beside_another or world.labels()[mailed:] == ["Error"]

    world.live(*(check("orders", timezone.now(), True, **own) for own in ({"column": "amount"}, {})))
    world.wait(3600)
    assert Incident.objects.get().ending == "recovered" and world.labels()[-1] == "Resolved"
