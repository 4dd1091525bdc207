"""An edit to a macro changes the SQL of several models at once, and is one incident."""

import uuid

import pytest
from django.core.management import call_command

from observe.incidents.past import PastIncidents
from observe.incidents.queries import suspects
from observe.incidents.repair.plan import repair_plan
from tests.support.derived import open_incidents, table
from tests.support.events import assertion, at, checked, event, parent, send

pytestmark = pytest.mark.django_db
GOOD, BAD = "COALESCE({}, 0)", "NULLIF({}, 0)"


def build(day, orders, refunds, one_run=True):
    """Builds two staging views with these expressions, and a checked table on each."""
    run, events = str(uuid.uuid4()), []
    for start, name, column, macro in ((0, "orders", "price", orders), (10, "refunds", "back", refunds)):
        step = {"parent": parent("dbt", run if one_run else str(uuid.uuid4()))}
        view = f"CREATE VIEW stg_{name} AS SELECT {macro.format(column)} AS amount FROM {name}"
        mart = f"CREATE TABLE fct_{name} AS SELECT amount FROM stg_{name}"
        result = checked(f"fct_{name}", assertion("not_null", "amount", macro == GOOD))
        events += [
            event(f"stg_{name}", at(start, day), inputs=[name], outputs=[f"stg_{name}"], sql=view, **step),
            event(f"fct_{name}", at(start + 1, day), inputs=[f"stg_{name}"], outputs=[f"fct_{name}"], sql=mart, **step),
            event(f"test_{name}", at(start + 2, day), inputs=[result], **step),
        ]
    return events


@pytest.fixture(autouse=True)
def two_good_days(db):
    send(*build(0, GOOD, GOOD), *build(1, GOOD, GOOD))


@pytest.mark.parametrize("together", [True, False])
def test_one_edit_in_two_models_is_one_incident_that_reaches_and_repairs_both(together):
    events = build(2, BAD, BAD)
    for batch in [events] if together else [events[:3], events[3:]]:
        send(*batch)
    (incident,) = open_incidents()
    (other,) = {"stg_orders", "stg_refunds"} - {incident.origin.dataset.name}
    assert f"In the same run, the SQL of `{other}` changed in the same way." in incident.origin.evidence
    assert {one.dataset.name for one in suspects()} == {other, "fct_orders", "fct_refunds"}
    marts = [table("fct_orders").id, table("fct_refunds").id]
    assert PastIncidents(at(30, 2)).suspects(marts) == {key: {incident.id} for key in marts}

    steps = {step.dataset.name: step for step in repair_plan(incident).steps}
    for name in ("orders", "refunds"):
        assert steps[f"stg_{name}"].action.startswith(f"Undo or correct the change to `stg_{name}`.")
        assert list(steps).index(f"stg_{name}") < list(steps).index(f"fct_{name}")
    assert not any(step.done for step in steps.values())

    call_command("rebuild")
    assert [one.id for one in open_incidents()] == [incident.id]
    send(*build(3, GOOD, GOOD))
    incident.refresh_from_db()
    assert (incident.state, [step.done for step in repair_plan(incident).steps]) == ("resolved", [True] * 4)


@pytest.mark.parametrize(("refunds", "one_run"), [("NULLIF({}, 1) * 2", True), (BAD, False)])
def test_another_edit_or_another_run_is_another_incident(refunds, one_run):
    send(*build(2, BAD, refunds, one_run))
    assert sorted(one.origin.dataset.name for one in open_incidents()) == ["stg_orders", "stg_refunds"]
