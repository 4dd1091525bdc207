"""What people entered follows a dataset, check or job whose id changes in an upgrade."""

from contextlib import contextmanager

import pytest
from django.urls import reverse

from lineage.core import names
from lineage.events import event as events
from lineage.events.producers import PRODUCERS
from lineage.store.models import Dataset
from observe.accounts.models import User
from observe.alerts.watching import set_watching, watched_datasets
from observe.incidents.models import Incident
from observe.monitors.models import Anomaly, Monitor
from observe.pipeline import flow, rebuild
from observe.pipeline.changes import monitors as monitor_changes
from observe.pipeline.changes.checks import set_retired, set_severity
from observe.pipeline.models import HistoryState
from observe.pipeline.retention.prune import prune
from observe.quality.models import Check, Override
from observe.scope.products.models import Product
from observe.slas.queries import for_dataset
from tests.support.derived import open_incidents, table
from tests.support.events import assertion, at, checked, dataset, event, job_type, send

LAKE = "s3://lake"


@contextmanager
def earlier_release():
    """It takes every path and job name as it is sent."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (names, events):
            patch.setattr(module, "split_partition", lambda *name: (names.DatasetName(*name), ""))
        patch.delitem(PRODUCERS, "trino")
        names.name_id.cache_clear()
        try:
            yield
        finally:
            names.name_id.cache_clear()
    HistoryState.objects.update_or_create(id=1, defaults={"derivation_version": 1})


def upgrade():
    assert rebuild.rebuild_if_outdated()
    send()


def check(name, minute, passes):
    return event("audit", minute, inputs=[checked(name, assertion("not_null", "id", passes), namespace=LAKE)])


def override(**fields):
    Override.objects.create(id=Check.objects.get(status="failed").id, changed_by="editor", changed_at=at(), **fields)


def test_a_respelled_dataset_keeps_its_incident_override_watch_sla_product_and_alias(world):
    user, named = User.objects.create(username="editor"), {"namespace": LAKE, "name": "orders/"}
    with earlier_release():
        world.send(event("load", 0, outputs=[dataset("orders/", LAKE)]), check("orders/", 0, False))
        world.apply(
            products=[{"name": "Sales", "datasets": [named]}],
            aliases=[{"dataset": named, "same_as": {"namespace": LAKE, "name": "twin"}}],
        )
        sla, before = world.sla(dataset=named, freshness="1d"), open_incidents()
        set_watching(user, table("orders/", LAKE), True)
        override(severity="fatal")
    upgrade()
    orders = table("orders", LAKE)
    assert (open_incidents(), orders.quality.status, table("twin", LAKE)) == (before, "fatal", orders)
    assert (list(watched_datasets(user)), list(for_dataset(orders.id))) == ([orders], [sla])
    assert list(Product.objects.get().dataset_names()) == [names.name_id(LAKE, "orders")]


def gate(client, name):
    return client.get("/api/v1/quality", {"namespace": LAKE, "name": name, "timeout": 0})


def test_a_failing_partition_keeps_its_incident_and_its_gate_is_never_open(world, api):
    world.jump(at(5))
    with earlier_release():
        world.send(check("sales/day=1", 0, False), check("sales/day=2", 1, True))
        before = open_incidents()
    assert rebuild.rebuild_if_outdated()
    client, answers = api(), []
    while flow.process():
        answers.append(gate(client, "sales").json().get("status"))
    assert set(answers) == {None, "error"}  # It waits only while the table takes its new id.
    assert (Dataset.objects.get().name, Check.objects.get().status, open_incidents()) == ("sales", "failed", before)


def test_a_retired_partition_stays_retired_until_it_is_restored_and_does_not_retire_the_others(world, api, sign_in):
    world.jump(at(5))
    with earlier_release():
        world.send(check("sales/day=2", 0, True), check("sales/day=1", 1, False))
        set_retired(Check.objects.get(status="failed"), True, "editor")
        world.tick()
        closed = Incident.objects.values_list("id", "ending", "ended_by").get()
    upgrade()
    world.jump(at(9))
    world.send(check("sales/day=1", 8, False))
    client = api()
    assert (Check.objects.get().status, gate(client, "sales").json()["status"]) == ("passed", "valid")
    assert Incident.objects.values_list("id", "ending", "ended_by").get() == closed

    world.send(check("sales/day=3", 9, False))
    assert (gate(client, "sales").json()["status"], len(open_incidents())) == ("error", 1)
    world.jump(at(12))
    world.send(check("sales/day=3", 10, True))
    editor, page = sign_in("editor"), f"/checks/{Check.objects.get().id}/"
    assert "It is retired on 1 partition, whose results do not count: <code>day=1</code>." in editor.get(page).text
    editor.post(reverse("check-action", args=[Check.objects.get().id, "restore"]))
    world.tick()
    assert (Check.objects.get().partition, gate(client, "sales").json()["status"]) == ("day=1", "error")
    assert "It is retired" not in editor.get(page).text


def test_a_check_whose_only_partition_was_retired_is_retired_until_another_comes(world):
    world.jump(at(5))
    with earlier_release():
        world.send(check("sales/day=1", 1, False))
        set_retired(Check.objects.get(), True, "editor")
    upgrade()
    assert (Check.objects.get().status, open_incidents()) == ("retired", [])
    world.send(check("sales/day=2", 5, True))
    assert Check.objects.get().status == "passed"


def test_the_severity_of_one_partition_stays_with_that_partition(world):
    with earlier_release():
        world.send(check("sales/day=1", 0, False), check("sales/day=2", 1, True))
        set_severity(Check.objects.get(status="failed"), "warning", "editor")
        world.tick()
        before = open_incidents()
    upgrade()
    assert (table("sales", LAKE).quality.status, open_incidents()) == ("warning", before)
    world.send(check("sales/day=3", 2, False))
    assert table("sales", LAKE).quality.status == "error"


def test_an_anomaly_that_was_marked_as_expected_stays_so(world):
    world.jump(at(day=14))
    with earlier_release():
        loads = [dataset("orders/", LAKE, rows=5 if day == 14 else 200 + day % 3) for day in range(15)]
        world.send(*(event("load", at(day=day), outputs=[load]) for day, load in enumerate(loads)))
        monitor_changes.mark_anomalies([Anomaly.objects.get()], "expected", "editor")
        world.tick()
        incident = Incident.objects.get()
    upgrade()
    assert (Anomaly.objects.get().ending, Incident.objects.get()) == ("expected", incident)


def test_a_failed_job_that_gets_another_name_keeps_its_incident(world):
    with earlier_release():
        world.send(event("20260901_080100_00001_abcde", 0, "FAIL", outputs=["c.s.t"], job_facets=job_type("TRINO")))
        before = open_incidents()
    upgrade()
    assert (open_incidents(), open_incidents()[0].title) == (before, "write c.s.t failed")


def test_a_respelled_dataset_keeps_what_its_monitors_learned_from_pruned_history(world):
    world.jump(at(day=20))
    with earlier_release():
        loads = [dataset("orders/", LAKE, rows=5 if day > 18 else 200 + day % 3) for day in range(21)]
        world.send(*(event("load", at(day=day), outputs=[load]) for day, load in enumerate(loads)))
        prune(at(day=18))
        before = open_incidents()
    upgrade()
    assert (Anomaly.objects.get(ended_at=None).dataset.name, open_incidents()) == ("orders", before)
    assert set(Monitor.objects.values_list("values", flat=True)) == {21}
