"""A prune deletes the evidence of an open incident's old failures, which then stay as they were."""

import pytest

from lineage.store.models import Dataset, Event
from lineage.store.refresh_queue import request_whole_refresh
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.pipeline.changes.checks import set_severity
from observe.pipeline.rebuild import begin_rebuild
from observe.pipeline.retention.prune import prune
from observe.quality.models import Check
from tests.support.chain import MART, SOURCE, check, days, not_null
from tests.support.events import at, dataset, event, symlink

DAYS = 50
HISTORY = {
    Failure: "id started_at traced_at last_at ended_at label incident_id key edit answer",
    Incident: "id state title opened_at resolved_at answer impact_count",
    TimelineEntry: "id text",
}


def history():
    return {model: sorted(map(repr, model.objects.values_list(*names.split()))) for model, names in HISTORY.items()}


def flaky_check(day, passed):
    return days(passed, first=day)


def flaky_job(day, passed):
    return [event("load", at(0, day), "COMPLETE" if passed else "FAIL", outputs=[SOURCE])]


def flap(world, step, count=DAYS):
    """Every second day fails, so the incident is open after an even number of days."""
    world.jump(at(60, count - 1))
    world.send(*(one for day in range(count) for one in step(day, day % 2 == 0)))
    world.wait()
    assert Incident.objects.get().failures.count() == count // 2


def rebuild(world):
    begin_rebuild()
    world.wait()


def refresh_everything(world):
    request_whole_refresh([*Dataset.objects.values_list("id", flat=True), Failure.objects.first().subject])
    world.wait()


@pytest.mark.parametrize("step", [flaky_check, flaky_job])
@pytest.mark.parametrize("derive", [rebuild, refresh_everything])
def test_the_old_events_of_a_flaky_incident_go_and_its_failures_stay(world, step, derive):
    flap(world, step)
    before, mailed, events = history(), len(world.mail()), Event.objects.count()
    assert prune(at(25, DAYS - 4)) > events / 2
    derive(world)
    assert history() == before
    assert len(world.mail()) == mailed == 1


def test_an_incident_that_was_resolved_during_the_prune_keeps_its_traces_when_it_opens_again(world):
    flap(world, flaky_check, 21)
    assert prune(at(25, 19))
    world.live(*flaky_check(21, False))
    world.wait()
    before = history()
    rebuild(world)
    assert history() == before
    assert Incident.objects.get().state == "open"


def test_a_new_severity_reaches_a_failure_from_before_the_cutoff_and_spares_the_pruned_ones(world):
    flap(world, flaky_check, 30)
    world.jump(at(day=32))
    assert prune(at(day=31))
    set_severity(Check.objects.get(), "warning", "editor")
    world.wait()
    failures = Failure.objects.filter(kind="check").order_by("started_at")
    assert [one.severity for one in failures] == ["error"] * 14 + ["warning"]


@pytest.mark.parametrize("other", ["a.a.a", "z.z.z"])
def test_pruned_failures_stay_in_their_incident_when_its_origin_gains_a_name(world, other):
    flap(world, flaky_check, 30)
    key = Incident.objects.get().id
    assert prune(at(25, 28))
    world.send(event("declare", at(50, 29), inputs=[dataset(SOURCE, **symlink(other))]))
    world.wait()
    assert Incident.objects.get(id=key, state="open").failures.count() == Failure.objects.count() == 15
    assert len(world.mail()) == 1


def test_late_evidence_still_counts_for_a_failure_that_has_just_recovered(world):
    world.jump(at(60, 30))
    world.send(*days(*[True] * 30, False), check(MART, 30, not_null(), minute=40))
    assert prune(at(day=25))
    world.send(*(check(SOURCE, day, not_null("amount", day < 30), minute=5) for day in (29, 30)))
    assert "has begun to fail" in str(Failure.objects.get(dataset__name=MART).origin.evidence)
