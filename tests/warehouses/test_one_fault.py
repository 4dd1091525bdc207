"""One fault that shows in many columns and tables is one anomaly, in one incident."""

import re
import uuid

import pytest

from observe.incidents.models import Incident
from observe.monitors.models import Anomaly
from tests.support.events import NAMESPACE, at, parent
from tests.support.world import ON_CALL

pytestmark = pytest.mark.slow

SOURCES = {
    "orders": "id INT, customer INT, cents INT, tax_cents INT",
    "payments": "id INT, order_id INT, cents INT, method VARCHAR(9)",
    "refunds": "id INT, order_id INT, cents INT",
}


def models(dollars):
    """`dollars` is a macro that three staging models call."""
    return {
        "stg_orders": f"SELECT id, customer, {dollars('cents')} AS price, {dollars('tax_cents')} AS tax FROM orders",
        "stg_payments": f"SELECT id, order_id, method, {dollars('cents')} AS paid FROM payments",
        "stg_refunds": f"SELECT id, order_id, {dollars('cents')} AS refunded FROM refunds",
        "fct_orders": (
            "SELECT o.id, o.customer, o.price + o.tax AS total, p.paid, p.paid - COALESCE(r.refunded, 0) AS net"
            " FROM stg_orders o JOIN stg_payments p ON p.order_id = o.id LEFT JOIN stg_refunds r ON r.order_id = o.id"
        ),
        "customers": "SELECT customer, AVG(total) AS basket, MAX(net) AS largest FROM fct_orders GROUP BY customer",
        "methods": "SELECT method, AVG(paid) AS typical FROM stg_payments GROUP BY method",
        "large_refunds": "SELECT id, refunded FROM stg_refunds WHERE id % 2 = 0",
        "scorecard": "SELECT customer, basket / 2 + largest / 2 AS score FROM customers",
    }


def in_dollars(column):
    return f"{column} / 100.0"


def in_cents(column):
    return f"{column} / 1.0"


def build(shop, day, hour, selects):
    """Reports each model as a step of one invocation, as dbt does."""
    shop.world.jump(at(hour * 60, day))
    invocation = parent("dbt", str(uuid.uuid4()))
    events = [shop.build(*model, at(hour * 60 + minute, day)) for minute, model in enumerate(selects.items(), 1)]
    for each in events:
        each["run"]["facets"]["parent"] = invocation
    shop.world.jump(at(hour * 60 + 20, day))
    shop.world.send(*events)
    shop.later(minutes=10)


def load(shop, day):
    ids = range(40 * day, 40 * day + 40)
    rows = {
        "orders": [(id, id % 30, 2000 + id * 37 % 900, 200 + id % 50) for id in ids],
        "payments": [(id, id, 2200 + id * 37 % 900, ("card", "bank")[id % 2]) for id in ids],
        "refunds": [(id, id, 500 + id % 90) for id in ids],
    }
    for name, columns in SOURCES.items():
        shop.fill(name, None if day else columns, rows[name])


@pytest.fixture
def project(typed_shop):
    for day in range(9):
        load(typed_shop, day)
        typed_shop.connect(measure=True, tables=["*"], measure_every="12h") if not day else None
        build(typed_shop, day, 1, models(in_dollars))
    assert not Anomaly.objects.exists()
    load(typed_shop, 9)
    return typed_shop


def test_a_macro_edit_is_one_anomaly_in_one_incident_and_one_mail(project, api, sign_in):
    world, client, browser = project.world, api("admin"), sign_in()
    world.apply(routes=[{"name": "anomalies", "kinds": ["anomaly"], "emails": [ON_CALL]}])
    for hour in (1, 5):
        build(project, 9, hour, models(in_cents))

    def listed(**query):
        return client.get("/api/v1/anomalies", query | {"limit": 200}).json()["items"]

    (lead,), found = listed(), Incident.objects.exclude(state="merged").get()
    assert {one["dataset"]["name"] for one in listed(effects=True)} == set(models(in_cents))
    assert {one["effect_of"] for one in listed(namespace=NAMESPACE, name="scorecard")} == {lead["id"]}
    assert lead["dataset"]["name"] == found.origin.dataset.name
    assert re.fullmatch(r"\S+ anomaly: a code change in stg_\w+", found.title)
    assert len(world.mail()) == 1
    assert "It also shows in 7 other tables." in " ".join(world.text().split())
    assert found.entries.filter(kind="failed").count() == 1
    for path, words in (("/monitors/", "more anomalies"), (found.get_absolute_url(), "effects of the same fault")):
        assert browser.get(path).text.count(f"{Anomaly.objects.count() - 1} {words}") == 1

    for ending, state, ongoing in (("expected", "resolved", 0), (None, "open", 1)):
        client.post(f"/api/v1/anomalies/{lead['id']}/mark", {"ending": ending}, content_type="application/json")
        world.tick()
        assert (Incident.objects.get(id=found.id).state, len(listed(open=True))) == (state, ongoing)

    # The table that leads is mended first. The others are still unusual, and the list must say so.
    mended = {lead["dataset"]["name"]: models(in_dollars)[lead["dataset"]["name"]]}
    build(project, 9, 7, mended)
    assert sorted(one["ended_at"] is None for one in listed()) == [False, True]
    build(project, 9, 9, models(in_dollars))
    assert [one["ending"] for one in listed()] == ["recovered"]
    assert Incident.objects.get(id=found.id).state == "resolved"
