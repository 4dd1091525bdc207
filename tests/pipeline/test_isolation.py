"""One subject whose work raises is set aside, shown and tried again, and the other subjects go on."""

import random
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from lineage.store.models import Dataset, SetAside
from lineage.store.work import forget_finished, isolate
from observe.alerts import compose, sender
from observe.alerts.models import Message
from observe.catalog.trust import judge_trust
from observe.incidents import impact, review
from observe.incidents.backlog import pending
from observe.incidents.models import Incident
from observe.pipeline import flow
from observe.quality.models import Check
from observe.slas.judging import due
from observe.slas.models import Sla
from tests.support.dbt import invocation
from tests.support.events import NAMESPACE, at
from tests.support.world import check, table, write


def is_poison(name):
    return "poison" in str(name)


def names_of(model, ids):
    return list(model.objects.filter(id__in=ids))


# For each step: a function that it calls, and how to tell from the arguments that `poison` is among the subjects.
STEPS = {
    "refresh": (flow, "refresh_checks", lambda changed, *_: any(map(is_poison, names_of(Dataset, changed)))),
    "review": (review, "key_of", lambda failure: is_poison(failure.dataset)),
    "impact": (impact, "_work_out", lambda incident, _: is_poison(incident)),
    "alert": (compose, "plan_incidents", lambda _, ids, __: any(map(is_poison, names_of(Incident, ids)))),
    "send": (sender, "_parts_to_drop", lambda message, _: is_poison(message)),
    "judge": (due, "judge", lambda sla, *_: is_poison(sla)),
}


@pytest.fixture
def broken(caplog):
    @contextmanager
    def breaking(step):
        module, name, applies = STEPS[step]
        real = getattr(module, name)

        def call(*arguments):
            if applies(*arguments):
                raise KeyError("https://hooks.example.org/secret")
            return real(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, name, call)
            yield
        caplog.clear()

    return breaking


def told(world):
    return sorted(name for subject in world.subjects() for name in ("poison", "fine", "later") if name in subject)


def gate(api, name):
    return api("read").get("/api/v1/quality", {"namespace": NAMESPACE, "name": name, "timeout": 0})


@pytest.mark.parametrize("step", ["refresh", "review", "alert", "send"])
def test_other_incidents_are_mailed_and_the_one_set_aside_follows_once_it_works(step, world, broken, sign_in):
    viewer = sign_in()
    with broken(step):
        world.send(check("poison", 0, False), check("fine", 0, False))
        world.wait()
        world.send(check("later", 1, False))
        world.wait()
        forget_finished()

        assert (told(world), pending()) == (["fine", "later"], 0)
        assert viewer.get("/readyz").json().items() >= {"status": "degraded", "set_aside_work": 1}.items()
        assert "failed on 1 item" in viewer.get("/").text
        page = viewer.get("/connect/problems/").text
        assert SetAside.objects.get().queue == step and "KeyError in call" in page and "secret" not in page

    world.wait(300)
    world.wait()
    assert (told(world), SetAside.objects.count()) == (["fine", "later", "poison"], 0)


@pytest.mark.parametrize("step", ["refresh", "review", "impact"])
def test_no_gate_is_green_over_work_that_failed(step, world, broken, api):
    world.send(write("poison", 0), write("mart", 1, ["poison"]), write("fine", 0), check("poison", 1, True))
    world.jump(at(5))
    with broken(step):
        world.send(write("poison", 2), check("poison", 3, False), write("mart", 4, ["poison"]))

        assert [gate(api, name).status_code for name in ("poison", "mart", "fine")] == [503, 503, 200]
        assert "failed, and will be tried again" in gate(api, "mart").text
        assert "unprocessed" in [reason.kind for reason in judge_trust(Dataset.objects.get(name="mart")).reasons]

    world.wait(300)
    assert (gate(api, "poison").json()["status"], gate(api, "mart").json()["suspect"]) == ("error", True)


@pytest.mark.parametrize("step", ["refresh", "review"])
def test_no_gate_is_green_over_a_check_that_it_shares_with_a_table_whose_work_failed(step, world, broken, api):
    rename = {"analytics.orders": "analytics.poison"}
    world.send(*invocation("default", "prod", rename=rename))
    shared = Check.objects.get(name="assert_orders_have_customers")
    other = shared.datasets.exclude(id=shared.dataset_id).get()
    assert is_poison(shared.dataset) and other.name == "wh.analytics.customers"
    with broken(step):
        world.send(*invocation("default", "prod_values", hour=1, rename=rename))

        reply = api("read").get("/api/v1/quality", {"namespace": other.namespace, "name": other.name, "timeout": 0})
        assert reply.status_code == 503 and "failed, and will be tried again" in reply.text


def test_a_table_that_is_set_aside_holds_up_no_sla_and_keeps_no_worker_busy(world, broken):
    world.jump(at(day=9))
    world.load(*(write("poison", at(hour * 60)) for hour in range(9 * 24 + 1)), write("orders", at(day=9)))
    sla = world.sla(freshness="3h")
    with broken("refresh"):
        world.jump(at(4 * 60, day=9))  # The monitor of `poison` is now overdue, and asks for a refresh in every round.
        world.tick()

        assert not flow.process()
        assert Sla.objects.get(id=sla.id).state == "missed"


def test_the_waits_grow_and_an_sla_loses_no_change_meanwhile(world, broken):
    world.send(write("poison", 0), write("orders", 0))
    world.sla("poison-sla", dataset=table("poison"), freshness="1h")
    world.sla(freshness="1h")
    with broken("judge"):
        world.jump(at(70))
        world.send(write("poison", 50))
        waits = []
        for _ in range(8):
            waits.append((retry_at := SetAside.objects.get().retry_at) - timezone.now())
            world.jump(retry_at)
            world.tick()

    assert [wait.seconds for wait in waits] == [5, 10, 20, 40, 80, 160, 300, 300]
    world.jump(timezone.now() + timedelta(minutes=5))
    world.tick()
    assert dict(Sla.objects.values_list("name", "state")) == {"poison-sla": "met", "orders-sla": "missed"}


def test_work_that_is_no_longer_wanted_is_no_longer_shown(world, broken):
    with broken("send"):
        world.send(check("poison", 0, False))
        world.wait()
    forget_finished()
    assert SetAside.objects.count() == 1
    Message.objects.all().delete()
    forget_finished()
    assert SetAside.objects.count() == 0


@pytest.mark.parametrize("seed", range(20))
def test_each_good_item_is_done_once_and_each_bad_one_is_blamed(seed):
    draw = random.Random(seed)
    items = list(range(draw.randrange(40)))
    bad, done, blamed = set(draw.sample(items, draw.randrange(len(items) + 1))), [], []

    def work(batch):
        done.extend(batch if bad.isdisjoint(batch) else 1 / 0)

    isolate(items, work, lambda item, _: blamed.append(item))

    assert (done, blamed) == ([item for item in items if item not in bad], sorted(bad))


def test_a_statement_past_a_limit_is_blamed_on_its_item_and_an_outage_on_none(db):
    @transaction.atomic
    def too_wide(_):
        connection.cursor().execute("SELECT " + ", ".join(["1"] * 40_000))

    def outage(_):
        raise OperationalError("the connection is closed")

    blamed = []
    isolate([1], too_wide, lambda item, error: blamed.append((item, type(error))))
    with pytest.raises(OperationalError):
        isolate([2], outage, lambda item, error: blamed.append(item))

    assert blamed == [(1, OperationalError)]
