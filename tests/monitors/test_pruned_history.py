"""After a prune, monitors answer as they would have with the whole history, whatever makes them look back."""

from importlib import import_module
from random import Random

import msgspec
import pytest
from django.apps import apps
from django.db import transaction

from lineage.core.names import DatasetName
from lineage.events.measurements import ColumnProfile, Profile, measurement_event
from lineage.fold import aliases
from lineage.store.models import Alias, Event
from observe.incidents.models import Failure
from observe.monitors.models import Anomaly, Feedback, Memory, Monitor
from observe.monitors.terms import MonitorKind
from observe.pipeline.changes.checks import set_severity
from observe.pipeline.changes.monitors import mark_anomalies
from observe.pipeline.rebuild import begin_rebuild
from observe.pipeline.retention.prune import prune
from observe.quality.models import Check, TableQuality
from tests.monitors.support import COLUMNS, RAW, day_of
from tests.support.events import NAMESPACE, assertion, at, checked, dataset
from tests.support.events import event as any_event

keep_checkpoints = import_module("observe.monitors.migrations.0002_memories").keep_checkpoints
DAYS = 42
TWINS = [DatasetName(NAMESPACE, name) for name in ("db.s.orders", "db.s.copy")]


def event(job, when, *state, **parts):
    """Gives a run the same id each time that a history is played."""
    return any_event(job, when, *state, **{"run": f"{job} {when}"} | parts)


def orders_on(day, faults=()):
    """Gives a value to each kind of monitor. `faults` names the kinds whose values are unusual."""
    if "freshness" in faults:
        return []
    columns = {"id": "integer"} if "schema" in faults else COLUMNS
    written = dataset("db.s.orders", columns=columns, rows=20 if "volume" in faults else 1000 + day * 37 % 11)
    total = assertion("sum_between", "amount", expected="> 0", actual=str(5 if "value" in faults else 900 + day))
    audited = checked("db.s.orders", total, assertion("not_null", "id"))
    nulls = {"amount": {"nullCount": 400 if "nulls" in faults else 0}}
    audited["inputFacets"]["dataQualityMetrics"] = {"rowCount": 5000 + 100 * day, "columnMetrics": nulls}
    run = {"run": f"load {day}", "outputs": [written]}
    return [
        event("load", at(-60 if "duration" in faults else -5, day), "START", **run),
        event("load", at(0, day), **run),
        event("audit", at(10, day), inputs=[audited]),
        event("audit", at(-600, day + 1), inputs=[audited]),  # A second look at the same rows is no growth of zero.
    ]


def others_on(day, faulty):
    profile = Profile(changed=True, tracks_changes=True, rows=100, columns={"id": ColumnProfile(60 * faulty)})
    measured = measurement_event(NAMESPACE, "db.s.measured", at(5, day), 100, [("id", "text")], profile)
    copy = event("copy", at(-120, day), outputs=[dataset("db.s.copy", rows=3 if faulty else 500)])
    return [measured, copy]


def last_checkpoint(monitor):
    return None if monitor.kind == MonitorKind.COLUMN else msgspec.msgpack.decode(monitor.checkpoints)[-1]


def observed(world, since):
    shown = "id subject monitor_id job_id at last_at ended_at ending severity sentence"
    anomalies = Anomaly.objects.exclude(ended_at__lt=since)
    return {
        "anomalies": sorted(anomalies.values_list(*shown.split())),
        "failures": sorted(
            Failure.objects.filter(anomaly__in=anomalies).values_list("anomaly", "retracted", "incident__state")
        ),
        "monitors": {
            (one.id, one.name): (one.state, one.values, one.due_at, last_checkpoint(one))
            for one in Monitor.objects.all()
        },
        "statuses": sorted(TableQuality.objects.values_list("dataset_id", "status")),
        "mail": sorted(subject.split("]")[0] for subject in world.subjects()),
    }


def as_an_earlier_release_left_it():
    Memory.objects.all().delete()
    Anomaly.objects.update(memory_id=None)
    columns = list(Monitor.objects.filter(kind=MonitorKind.COLUMN))  # That release had no such monitors.
    Monitor.objects.filter(kind=MonitorKind.COLUMN).delete()
    keep_checkpoints(apps, None)
    Monitor.objects.bulk_create(columns)


def play(world, seed, pruning):
    """Plays one history, and returns what a user can see after each step. Only the prunes depend on `pruning`."""
    chance, seen = Random(seed), []
    every, earlier = chance.choice([1, 1, 3, 7]), seed % 3 == 2
    today = DAYS * min(every, 3)
    kept_days = chance.choice([2, 5, 12])
    begins = {kind: today - every * chance.choice([0, 1, 2, 4]) for kind in chance.sample(MonitorKind.values, 3)}
    blips = {every * chance.randrange(10, today // every): chance.choice(MonitorKind.values) for _ in range(3)}
    odd_day = chance.randrange(10, today)

    def runs(day):
        faults = [kind for kind, first in begins.items() if day >= first] + [blips.get(day)]
        return (orders_on(day, faults) if day % every == 0 else []) + others_on(day, day == odd_day or day >= today - 1)

    def next_day():
        nonlocal last
        last += 1
        world.jump(at(900, last))
        world.send(*runs(last))

    def prune_again():
        if pruning:
            prune(at(200, last - kept_days))

    def mark():
        found = list(Anomaly.objects.filter(ended_at=None).order_by("id"))
        ending = chance.choice(["expected", "new_normal"])
        mark_anomalies(chance.sample(found, min(2, len(found))), ending, "ana")

    def unmark():
        marked = Anomaly.objects.filter(id__in=Feedback.objects.values("id"))
        mark_anomalies(list(marked.filter(ended_at__gte=at(200, last - kept_days))), None, "ana")

    def merge_and_undo():
        aliases.confirm(*TWINS, "ana")
        aliases.undo(Alias.objects.get())

    def window():
        # A window cannot change what was learned from pruned values, so it lies before any fault or after the cutoff.
        day = chance.randrange(today)
        start = at(400, day if day > last - kept_days else day % 9)
        world.apply(maintenance={"name": "work", "start": start.isoformat(), "duration": "1m", "datasets": "db.s.*"})

    steps = [
        next_day, next_day, prune_again, prune_again, mark, unmark, merge_and_undo, window, begin_rebuild,
        lambda: world.send(event("report", at(0, chance.randrange(today)), inputs=["db.s.orders", "db.s.measured"])),
        lambda: world.send(event("load", at(500, chance.randrange(today)), "ABORT")),
        lambda: set_severity(Check.objects.get(name="id.not_null"), chance.choice(["fatal", "warning"]), "ana"),
        lambda: world.apply(monitors=[{"name": "all", "severity": chance.choice(["error", "fatal"])}]),
    ]  # fmt: skip
    last = today - 1
    world.jump(at(900, last))
    world.apply(monitors=[{"name": "all", "severity": "error"}])
    if seed % 3 == 1:  # The two names are one dataset until a step undoes that.
        aliases.confirm(*TWINS, "ana")
    world.load(*(one for day in range(today) for one in runs(day)))
    next_day()
    assert {*Monitor.objects.values_list("kind", flat=True)} == {*MonitorKind.values}
    assert Anomaly.objects.filter(ended_at=None).exists()
    world.wait()
    stored = Event.objects.count()
    prune_again()
    if pruning:
        assert Event.objects.count() < stored * 0.8
        if earlier:
            as_an_earlier_release_left_it()
    for step in [*chance.sample(steps, len(steps)), begin_rebuild]:
        step()
        world.wait()
        seen.append((step.__name__, observed(world, at(200, last - kept_days))))
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_nothing_that_looks_back_can_tell_that_history_was_pruned(world, seed):
    with transaction.atomic():
        whole = play(world, seed, pruning=False)
        transaction.set_rollback(True)
    world.mailbox.messages.clear()
    for (step, expected), (_, found) in zip(whole, play(world, seed, pruning=True), strict=True):
        for name in expected:
            assert found[name] == expected[name], f"{name} after {step}"


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("names", [TWINS, TWINS[::-1]])
def test_a_merge_after_a_prune_and_its_undoing_keep_every_anomaly(world, names, earlier):
    def anomalies():
        world.wait()
        assert not Failure.objects.filter(retracted=True).exists()
        return [
            (one.id, one.ending, one.monitor.dataset_id == one.dataset_id) for one in Anomaly.objects.order_by("at")
        ]

    world.jump(at(900, 29))
    faults = {22: ["volume"], 29: ["volume"]}
    world.load(
        *(one for day in range(30) for one in orders_on(day, faults.get(day, ()))[:2] + others_on(day, False)[1:])
    )
    before = anomalies()
    assert [ending for _, ending, _ in before] == ["recovered", ""]
    prune(at(day=21))
    if earlier:
        as_an_earlier_release_left_it()
    alias = aliases.confirm(*names, "ana")
    assert anomalies() == before
    assert set(Monitor.objects.values_list("state", flat=True)) == {"watching", "unusual"}
    aliases.undo(alias)
    assert anomalies() == before


@pytest.mark.parametrize("earlier", [False, True])
def test_an_anomaly_that_is_older_than_the_cutoff_can_be_marked_and_the_mark_taken_back(world, earlier):
    world.jump(at(day=7 * 12 + 5))
    world.load(*(one for week in range(13) for one in day_of(7 * week, 9 if week == 12 else 200, tables=(RAW,))))
    prune(at(day=7 * 12 + 3))
    if earlier:
        as_an_earlier_release_left_it()
    for ending in ("new_normal", None, "expected", None):
        mark_anomalies([Anomaly.objects.get()], ending, "ana")
        prune(at(day=7 * 12 + 4))
        begin_rebuild()
        world.wait()
        assert Anomaly.objects.get().ending == (ending or "")


def test_a_dropped_column_is_still_known_once_the_old_schema_is_past_the_cutoff(world):
    world.jump(at(30, 9))
    world.load(*(one for day in range(10) for one in day_of(day, tables=(RAW,))))
    world.jump(at(30, 40))
    prune(at(day=35))
    world.send(*day_of(40, columns={"id": "integer"}, tables=(RAW,)))
    prune(at(day=39))
    begin_rebuild()
    world.wait()
    assert Anomaly.objects.get(kind="schema", ended_at=None).sentence == f"In `{RAW}`, the column `amount` is gone."
