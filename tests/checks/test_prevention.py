import html
import re

import pytest
import yaml
from django.core.management import call_command

from lineage.store.models import Dataset
from observe.checks.models import CheckRule
from observe.checks.prevention.exports import exports_of
from observe.checks.prevention.offers import offer_of
from observe.checks.specs import read_rule
from observe.checks.wording import describe
from observe.incidents import actions
from observe.incidents.models import Incident
from tests.checks.support import ORDERS, statuses
from tests.support.events import assertion, at, checked, dataset, event, send
from tests.support.world import table, try_offers
from tests.warehouses.orders import HISTORY, insert, make_orders, orders_of
from tests.warehouses.support import incident

MODEL = (
    "SELECT i.id, i.n * p.n AS total, CASE WHEN i.kind = 'food' THEN 1 WHEN i.kind = 'beverage' THEN 2 END AS aisle"
    " FROM items i LEFT JOIN prices p ON p.id = i.price_id"
)
TESTS = {
    "total": "SELECT * FROM totals WHERE total IS NULL OR total > 50",
    "aisle": "SELECT * FROM totals WHERE aisle IS NULL",
    "id": "SELECT id FROM totals GROUP BY id HAVING COUNT(*) > 1",
}
RENAMED = "UPDATE items SET kind = 'drink' WHERE kind = 'beverage'"


def play(shop, fault):
    """Each load comes with its checks, so a failure is verified before the load's measurement is folded."""
    items = [(id, id % 10, 1 + id % 3, ("food", "beverage")[id % 2]) for id in range(40)]
    shop.fill("items", "id INT, price_id INT, n INT, kind VARCHAR(9)", items)
    shop.fill("prices", "id INT, n INT", [(id, 2 + id % 4) for id in range(10)])
    shop.connect(measure=True, tables=["items", "prices"], show_values=True)
    for day in range(3):
        shop.world.jump(at(3, day))
        shop.run(fault) if day == 2 else None
        loads = [event("load", at(0, day), outputs=["items", "prices"]), shop.build("totals", MODEL, at(1, day))]
        results = [
            assertion("singular", None, not shop.run(sql), name=key, content=sql, params={"tool": "dbt"})
            for key, sql in TESTS.items()
        ]
        shop.world.send(*loads, event("check", at(2, day), inputs=[checked("totals", *results)]))
    try_offers()


def offered(with_values=True):
    offer = offer_of(incident(), with_values)
    return offer and (offer.dataset.name, describe(offer.rule), offer.actual)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "wanted"),
    [
        (RENAMED, ("items", "`kind` one of `beverage`, `food`", "20 unexpected of 40")),
        ("UPDATE prices SET n = n * 100 WHERE id < 2", ("prices", "`n` at most 10", "2 unexpected of 10")),
        ("UPDATE items SET n = NULL WHERE id < 3", ("items", "`n` not null", "3 unexpected of 40")),
        ("INSERT INTO prices VALUES (1, 3)", ("prices", "`id` unique", "1 unexpected of 11")),
        ("DELETE FROM prices WHERE id = 4", ("prices", "row count at least 10", "9")),
        (
            "UPDATE items SET price_id = 77 WHERE id = 5",
            ("items", "`price_id` found in `prices.id`", "1 unexpected of 40"),
        ),
    ],
)
def test_the_offered_check_is_at_the_origin_and_fits_the_defect(typed_shop, fault, wanted):
    play(typed_shop, fault)

    assert offered() == wanted


@pytest.mark.slow
def test_a_table_with_a_history_gets_its_limit_from_the_good_days(shop):
    make_orders(shop, 20)
    shop.connect(measure=True, tables=[HISTORY])
    insert(shop, "orders", orders_of(20, fault=lambda row: {"cents": row["cents"] * 100}))
    for minute in (120, 126, 129):  # A change is looked at twice.
        shop.world.jump(at(minute, 21))
        shop.world.tick()
    try_offers()

    assert offered() == ("orders", "`cents` at most 6000, in the newest 24h by `made_at`", "100 unexpected of 100")


@pytest.mark.slow
def test_one_click_adds_it_and_its_failure_joins_the_incident(typed_shop, sign_in, api):
    play(typed_shop, RENAMED)
    editor, page, route = (
        sign_in("editor"),
        incident().get_absolute_url(),
        f"/api/v1/incidents/{incident().id}/prevention",
    )
    reply = api().get(route).json()
    assert (reply["check"]["one_of"], reply["added"], len(reply["exports"])) == (["beverage", "food"], False, 4)
    assert api().post("/api/v1/check-rules/try", reply["check"], "application/json").json()["status"] == "failed"
    assert (api("read").get(route).json()["check"], "How to catch" in sign_in().get(page).text) == (None, False)

    action, entry = re.search(r'action="([^"]*checks/add/)".*?value="(\{[^"]*)"', editor.get(page).text).groups()
    for _ in range(2):
        editor.post(action, {"entry": html.unescape(entry)})
    typed_shop.later(minutes=1)
    try_offers()

    assert (CheckRule.objects.count(), statuses()) == (1, {"kind-known": "failed"})
    assert (incident().origin.dataset.name, "Added as kind-known" in editor.get(page).text) == ("items", True)
    call_command("rebuild")
    typed_shop.world.tick()
    assert offered()[1] == "`kind` one of `beverage`, `food`"


@pytest.mark.slow
def test_the_offer_goes_with_the_origin_that_a_person_states(typed_shop):
    play(typed_shop, RENAMED)

    actions.state_origin(incident(), Dataset.objects.get(name="prices"), "bad_data", "", "editor")
    assert offered() is None
    try_offers()
    assert offered() is None

    actions.state_origin(incident(), None, "", "", "editor")
    try_offers()
    assert offered()[0] == "items"


@pytest.mark.parametrize(("select", "wanted"), [("n", ("items", "`n` not null", "")), ("NULLIF(n, 0) + 1 AS n", None)])
def test_without_a_connection_only_a_check_of_a_copied_column_moves_upstream(db, select, wanted):
    sql = f"CREATE TABLE totals AS SELECT {select} FROM items"
    for day in range(2):
        send(
            event("load", at(0, day), outputs=["items"]),
            event("build", at(1, day), inputs=["items"], outputs=["totals"], sql=sql),
            event("check", at(2, day), inputs=[checked("totals", assertion("not_null", "n", not day))]),
        )

    assert (Incident.objects.get().origin.dataset.name, offered()) == ("items", wanted)


def exported(**terms):
    return dict(exports_of(read_rule({"dataset": ORDERS} | terms), Dataset.objects.get(name="orders")))


def test_the_dbt_form_names_the_nodes_that_events_have_named(db):
    def node(key):
        return {"dbt_node": {"unique_id": key}}

    send(
        event("test", at(0), inputs=[dataset("orders", columns=["UserId"])], job_facets=node("source.shop.erp.orders")),
        event("build", at(0), outputs=["users"], job_facets=node("model.shop.dim_users")),
    )

    form = yaml.safe_load(exported(column="userid", references=table("users"), references_column="id")["dbt"])

    tests = [{"relationships": {"arguments": {"to": "ref('dim_users')", "field": "id"}}}]
    columns = [{"name": "UserId", "quote": True, "data_tests": tests}]
    assert form == {"sources": [{"name": "erp", "tables": [{"name": "orders", "columns": columns}]}]}


def test_a_value_stays_text_in_every_form_or_there_is_none(db):
    send(event("load", at(0), outputs=["orders"]))

    forms = exported(column="state", one_of=["x') OR ('1"])

    assert [tool for tool, text in forms.items() if "x'') OR (''1" in text] == ["dbt", "airflow", "soda"]
    assert exported(column="state", one_of=["{{ env_var('KEY') }}"]) == exported(column="{% a %}", not_null=True) == {}
