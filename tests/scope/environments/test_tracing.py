"""A failure outside production stays there, unless production shows the fault too."""

import pytest

from observe.incidents.queries import all_incidents, datasets_with_status
from observe.pipeline.changes.environments import delete_environment
from observe.scope.environments.models import Environment
from tests.scope.environments.support import COPY, DEV, ORDERS, RAW, incident_environments
from tests.support.events import at
from tests.support.world import check, write


def build(name, when):
    return write(name, when, inputs=[RAW], sql=f"create table {name} as select id, email from {RAW}")


def origins():
    return sorted(incident.origin.dataset.name for incident in all_incidents())


def suspects():
    return {one.name for one in datasets_with_status() if one.suspect}


def try_a_new_check(world):
    world.live(build(COPY, at(-10)), check(COPY, at(0), False, "email"))
    world.wait()


@pytest.fixture(autouse=True)
def shop(world):
    for day in (-2, -1, 0):
        world.send(write(RAW, at(-60, day)), build(ORDERS, at(-50, day)), check(ORDERS, at(-40, day), True))


def test_a_new_check_that_fails_only_in_development_leaves_production_alone(world):
    world.apply(environments=[DEV])
    try_a_new_check(world)
    assert (incident_environments(), origins(), world.labels()) == (["dev"], [COPY], [])
    assert suspects() <= {COPY}


def test_a_source_that_only_development_reads_is_not_guessed_at(world):
    world.apply(environments=[DEV])
    world.send(write("shop.raw.leads", at(-30)), write("shop.dev.leads", at(-20), inputs=["shop.raw.leads"]))
    world.live(check("shop.dev.leads", at(0), False))
    world.wait()
    assert (incident_environments(), world.labels()) == (["dev"], [])


@pytest.mark.parametrize("witness", [RAW, ORDERS])
def test_it_joins_the_incident_of_production_once_that_shows_the_fault(world, witness):
    world.apply(environments=[DEV])
    world.send(check(witness, at(-40, -1), True, "email"))
    try_a_new_check(world)
    world.live(check(witness, at(20), False, "email"))
    world.wait()
    assert (incident_environments(), origins(), world.labels()) == (["production"], [RAW], ["Error"])


def test_the_origin_follows_an_environment_that_is_added_or_deleted_later_and_nobody_is_mailed(world):
    try_a_new_check(world)
    assert (origins(), world.labels()) == ([RAW], ["Error"])
    world.apply(environments=[DEV])
    world.tick()
    world.wait()
    assert (incident_environments(), origins(), ORDERS in suspects()) == (["dev"], [COPY], False)
    delete_environment(Environment.objects.get())
    world.tick()
    world.wait()
    assert (incident_environments(), origins(), world.labels()) == (["production"], [RAW], ["Error"])
