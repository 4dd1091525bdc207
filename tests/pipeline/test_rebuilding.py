"""A rebuild works in place: what was derived goes on answering, and in the end only what the events give is left."""

import io
import random
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models import F

from lineage.fold import fold, queue
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.counts import REBUILD, rebuilding
from lineage.store.models import Dataset, Edge, Event, Facet, Job, LogCount, Name, Observation, Output, Run
from observe.incidents.backlog import measure_backlog
from observe.operations import backup
from observe.operations.restore import restore
from observe.pipeline import flow, rebuild
from observe.pipeline.models import HistoryState
from observe.pipeline.rebuild import begin_rebuild, progress
from observe.quality.models import Check, CheckTable, Result, TableQuality
from tests.support.chain import MART, MIDDLE, SOURCE, check, days, not_null
from tests.support.derived import facts, open_incidents, table
from tests.support.events import DATA, NAMESPACE, at, dataset, event, send


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(queue, "BATCH", 5)
    monkeypatch.setattr(rebuild, "EVENTS_A_REFRESH", 1)


def stated(name, minute, **columns):
    return {"eventTime": at(minute).isoformat(), "dataset": dataset(name, columns=columns)}


def steps():
    """Takes one round of work at a time, until the rebuild has ended."""
    while rebuilding():
        flow.process()
        yield
    flow.drain()


def gate(client, name):
    reply = client.get("/api/v1/quality", {"namespace": NAMESPACE, "name": name, "timeout": 0})
    assert reply.status_code == 200
    return reply.json()["status"]


@pytest.mark.slow
def test_gates_and_incidents_answer_alike_at_every_step(world, api, small_steps):
    world.jump(at(40, 5))
    world.send(*days(True, True, False, True, True, False), stated(SOURCE, 1, id="int"))
    before, incidents = facts(), open_incidents()
    begin_rebuild()
    shown, client = [], api()
    for _ in steps():
        assert (gate(client, MART), gate(client, SOURCE), open_incidents()) == ("error", "unchecked", incidents)
        assert (Result.objects.count(), Observation.objects.count()) == (6, 1)
        shown += [progress().percent] if rebuilding() else []
    assert shown == sorted(shown)
    assert len(set(shown)) > 8
    assert facts() == before
    assert not [name for name in connection.introspection.table_names() if name.startswith("draft_")]


@pytest.mark.parametrize("steps_before", [0, 2, 6, 9])
def test_a_new_failure_alerts_once_and_before_the_rebuild_ends(world, api, small_steps, steps_before):
    world.jump(at(40, 5))
    world.send(*days(True, False, True, True, True, True))
    world.wait()
    told = len(world.mailbox.messages)
    begin_rebuild()
    for _ in range(steps_before):
        flow.process()

    log.append([accept(check(MIDDLE, 5, not_null(success=False), minute=39))])
    flow.process()
    assert gate(api(), MIDDLE) == "error"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flow, "drain", lambda: None)
        world.wait()
    assert rebuilding()
    assert len(world.mailbox.messages) == told + 1

    world.wait()
    assert not rebuilding()
    assert len(world.mailbox.messages) == told + 1


@pytest.mark.django_db
def test_what_the_events_do_not_give_is_gone_afterwards(small_steps):
    send(*days(True, False), stated(SOURCE, 1, id="int"))
    before = facts()
    send(event("ghost", 50, inputs=[MART], outputs=["db.x.ghost"]), check("db.x.ghost", 0, not_null(success=False)))
    Event.objects.filter(id__gt=Event.objects.order_by("id")[8].id).delete()
    # An earlier release can have left any value, also one that would win against the right one.
    later = timedelta(days=9)
    Name.objects.update(first_seen=F("first_seen") - later, last_seen=F("last_seen") + later)
    Edge.objects.update(stamp=2**62, recipe_id=1, delivers=True)
    Facet.objects.update(at=F("at") + later, value=None)
    Check.objects.update(passes_silently=True, column="other")
    Output.objects.update(row_count=7)
    Run.objects.update(error="wrong")
    Dataset.objects.filter(id=table(MIDDLE).id).delete()

    call_command("rebuild")

    assert facts() == before
    assert not Job.objects.filter(name="ghost").exists()


@pytest.mark.slow
@pytest.mark.django_db
@pytest.mark.parametrize("seed", range(4))
def test_events_and_restarts_in_the_middle_give_what_they_give_without_a_rebuild(seed, small_steps, time_machine):
    time_machine.move_to(at(day=7), tick=False)
    chance = random.Random(seed)
    events = [*days(True, False, False, True, False), *(stated(SOURCE, minute, id="int") for minute in (1, 2, 3))]
    events += [
        event("slow", minute, kind, [MART], ["db.d.copy"], run="r") for minute, kind in ((1, "START"), (9, "FAIL"))
    ]
    chance.shuffle(events)
    send(*events[:15])
    log.append([accept(one) for one in events[15:18]])  # These are still waiting when it begins.
    begin_rebuild()
    for one in events[18:]:
        log.append([accept(one)])
        for _ in range(chance.randrange(4)):
            flow.process()
        if chance.random() < 0.15:
            begin_rebuild()
    flow.drain()
    mixed = facts()
    assert (measure_backlog().events, Observation.objects.count()) == (len(events), 3)
    call_command("rebuild")
    assert facts() == mixed


@pytest.mark.django_db
def test_an_event_that_breaks_the_fold_is_set_aside_alone_and_comes_back(monkeypatch, caplog):
    send(event("load", 0, "START", outputs=["t"], run="r"), event("load", 1, "FAIL", outputs=["t"], run="r"))
    before, interpret = facts(), fold.interpret

    def breaking(attempts, reports):
        return [1 / 0 if run.state == "failed" else run for run in interpret(attempts, reports)]

    with monkeypatch.context() as patch:
        patch.setattr(fold, "interpret", breaking)
        call_command("rebuild", stderr=io.StringIO())
    caplog.clear()
    assert (Run.objects.get().state, measure_backlog()[:4]) == ("running", (2, 0, 0, 1))
    call_command("rebuild")
    assert (facts(), measure_backlog()[:4]) == (before, (2, 0, 0, 0))


@pytest.mark.django_db
def test_it_ends_although_a_live_event_comes_before_every_round(small_steps):
    send(*days(True, False))
    begin_rebuild()
    for minute in range(60):
        log.append([accept(event("busy", at(minute, 2), outputs=["db.x.busy"]))])
        flow.process()
    assert not rebuilding()


@pytest.mark.django_db
def test_gates_wait_where_an_earlier_release_had_emptied_the_tables_for_its_own_rebuild(api):
    send(*days(True, False))
    before = facts()
    for model in (Dataset, Edge, Facet, Job, Name, Output, Run, Check, CheckTable, Result, TableQuality):
        model.objects.all().delete()
    Event.objects.update(state=Event.State.REPLAY)
    LogCount.objects.all().delete()
    LogCount.objects.create(id=REBUILD, name="rebuild", count=1)
    HistoryState.objects.update_or_create(id=1, defaults={"derivation_version": 1})

    assert rebuild.rebuild_if_outdated()

    client = api()
    assert client.get("/api/v1/quality", {"namespace": NAMESPACE, "name": MART, "timeout": 0}).status_code == 503
    flow.drain()
    assert (gate(client, MART), facts()) == ("error", before)


@pytest.mark.slow
def test_a_backup_from_the_middle_of_a_rebuild_restores_and_finishes_it(transactional_db, small_steps):
    send(*days(True, False, True))
    before, file = facts(), io.BytesIO()
    begin_rebuild()
    flow.process()
    backup.write(file)
    flow.drain()
    call_command("flush", interactive=False)

    restore(io.BytesIO(file.getvalue()))

    assert rebuilding()
    flow.drain()
    assert facts() == before


@pytest.mark.django_db
def test_every_page_shows_the_progress_until_the_end(sign_in, small_steps):
    send(*days(True, True))
    client = sign_in("viewer")
    begin_rebuild()
    flow.process()
    assert 10 < (percent := progress().percent) < 80
    assert f"History is being rebuilt: {percent}% done, and now reading old events again." in client.get("/").text
    assert 0 < measure_backlog().pending < 8
    flow.drain()
    assert "being rebuilt" not in client.get("/").text


@pytest.mark.slow
@pytest.mark.django_db
@pytest.mark.parametrize("folder", ["airflow-3.3", "airflow-2.6", "dbt-build"])
def test_real_events_give_the_same_facts_in_small_steps(folder, monkeypatch):
    call_command("import", *sorted((DATA / folder).glob("0[1-3]*.jsonl.xz")))
    before = facts()
    assert before["Result"]
    monkeypatch.setattr(queue, "BATCH", 7)
    monkeypatch.setattr(rebuild, "EVENTS_A_REFRESH", 20)
    call_command("rebuild")
    assert facts() == before
