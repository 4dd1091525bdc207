"""What a change would break: through the API, the page and its CSV file."""

import csv
import random

import pytest

from lineage.graph.columns import column_edges
from lineage.graph.dependents import dependents
from lineage.store.models import Dataset
from observe.catalog.impact import impact_of
from observe.operations.apply.sections import apply
from tests.support.derived import table
from tests.support.events import (
    NAMESPACE,
    assertion,
    checked,
    column_lineage,
    dataset,
    event,
    lifecycle,
    recording,
    send,
)

ORDERS = dataset("orders", columns=["id", "status", "amount", "shop", "note", "spare"])


def model(name, select, *inputs, when=1, **facets):
    return event(
        f"build {name}", when, inputs=inputs, outputs=[dataset(name, **facets)], sql=f"CREATE TABLE {name} AS {select}"
    )


def reach(column=None, type="dataset", name="orders"):
    found = impact_of(table(name), [column] if column else [], [type])
    return {one.name: (one.use, one.columns, one.is_certain) for one in found}


@pytest.fixture
def shop(db):
    send(
        event("load", outputs=[ORDERS, dataset("shops", columns=["shop", "city"])]),
        model("paid", "SELECT id, amount * 2 AS gross FROM orders WHERE status = 'paid'", "orders"),
        model("cities", "SELECT s.city FROM orders o JOIN shops s ON s.shop = o.shop", "orders", "shops"),
        model("notes", "SELECT COUNT(*) AS n FROM orders GROUP BY note", "orders"),
        model(
            "total",
            "SELECT SUM(gross) AS revenue, 1 AS one FROM paid",
            "paid",
            ownership={"owners": [{"name": "=cfo"}]},
        ),
        event("test", 2, inputs=[checked("total", assertion("not_null", "revenue"), assertion("not_null", "one"))]),
    )
    total = [{"namespace": NAMESPACE, "name": "total"}]
    board = {"name": "board", "type": "dashboard", "owners": "finance", "datasets": total}
    assert not apply({"exposures": board, "products": {"name": "books", "owner": "audit", "datasets": total}}).errors


def test_a_column_is_followed_through_values_joins_filters_and_grouping(shop):
    assert reach("amount") == {"paid": ("values", ["gross"], True), "total": ("values", ["revenue"], True)}
    assert reach("STATUS") == {"paid": ("filter", [], True), "total": ("table", [], True)}
    assert reach("shop") == {"cities": ("join", [], True)}
    assert reach("note") == {"notes": ("group", [], True)}
    assert reach("spare") == {}
    assert set(reach()) == {"paid", "cities", "notes", "total"}
    assert set(reach("amount", "check")) == {"revenue.not_null"}
    assert set(reach("status", "check")) == {"revenue.not_null", "one.not_null"}
    assert set(reach("amount", "job")) == {"build paid", "build total"}
    assert (set(reach("amount", "product")), set(reach("amount", "exposure"))) == ({"books"}, {"board"})
    assert reach("note", "exposure") == {}


def test_what_no_lineage_rules_out_is_listed_as_not_certain(shop):
    send(
        event("opaque", 1, inputs=["orders"], outputs=["blob"]),
        model("after_blob", "SELECT x FROM blob", "blob"),
        event("export", 1, inputs=["orders"]),
        event(
            "half",
            1,
            inputs=["orders"],
            outputs=[dataset("half", columns=["a", "b"], **column_lineage(a=[("orders", "id")]))],
        ),
        model("unused", "WITH o AS (SELECT id, spare FROM orders) SELECT id FROM o", "orders"),
        model("after_unused", "SELECT id FROM unused", "unused"),
    )
    assert reach("spare") == {
        "blob": ("unknown", [], False),
        "after_blob": ("table", [], False),
        "half": ("unknown", ["b"], False),
        "unused": ("unknown", [], False),
    }
    assert reach("spare", "job")["export"] == ("unknown", [], False)


def test_an_input_that_a_job_no_longer_reads_and_a_dropped_table_are_left_out(shop):
    send(
        model("notes", "SELECT city FROM shops", "shops", when=5),
        event("clean up", 5, outputs=[dataset("paid", **lifecycle("DROP"))]),
    )
    assert set(reach()) == {"cities", "total"}  # The walk still leads through the table that was dropped.


@pytest.mark.parametrize("seed", range(4))
def test_a_graph_with_cycles_gives_what_a_plain_search_gives(db, seed):
    pick, names = random.Random(seed), [f"t{n}" for n in range(9)]
    sources = {name: pick.sample([other for other in names if other != name], 2) for name in names}
    carried = {name: pick.choice(own) for name, own in sources.items()}
    events = [
        model(name, f"SELECT {carried[name]}.v, {a}.id FROM {a} JOIN {b} ON {a}.id = {b}.id", a, b, columns=["v", "id"])
        for name, (a, b) in sources.items()
    ]
    send(*pick.sample(events, len(events)))
    expected = {"t0"}
    for _ in names:
        expected |= {name for name in names if carried[name] in expected}
    assert set(reach("v", name="t0")) == expected - {"t0"}


def test_the_route_pages_and_refuses_what_it_does_not_know(shop, api):
    client, query = api("read"), {"namespace": NAMESPACE, "name": "orders"}
    first = client.get("/api/v1/impact", query | {"column": ["amount", "note"], "limit": 3}).json()
    items = first["items"] + client.get(first["next"]).json()["items"]
    assert [(one["type"], one["name"], one["columns"], one["owners"]) for one in items] == [
        ("exposure", "board", [], ["finance"]),
        ("dataset", "notes", [], []),
        ("dataset", "paid", ["gross"], []),
        ("dataset", "total", ["revenue"], ["=cfo"]),
    ]
    assert {
        one["type"] for one in client.get("/api/v1/impact", query | {"type": ["job", "check"]}).json()["items"]
    } == {"job", "check"}
    assert client.get("/api/v1/impact", query | {"limit": 50_000}).json()["next"] is None  # The client asks for this.
    for wrong in ({"column": "amuont"}, {"name": "odrers"}):
        reply = client.get("/api/v1/impact", query | wrong)
        assert (reply.status_code, "no event has named" in reply.json()["error"]) == (404, True)


def test_the_page_and_its_file_say_who_to_tell(shop, sign_in):
    client, address = sign_in(), f"/datasets/{table('orders').id}/"
    page = client.get(address, {"tab": "impact", "column": "status"}).text
    assert all(words in page for words in ("Filters on it", "1 exposure", "1 data product", "2 checks", "audit"))
    assert "No event has named the column" in client.get(address, {"tab": "impact", "column": "nope"}).text
    rows = csv.DictReader(
        client.get(f"{address}impact/export/?column=amount").getvalue().decode("utf-8-sig").splitlines()
    )
    assert [(row["name"], row["owners"]) for row in rows if row["type"] == "dataset"] == [
        ("paid", ""),
        ("total", "'=cfo"),
    ]


def test_the_recorded_dbt_project_leads_to_its_dashboard(db):
    send(*recording("dbt-incremental/01_baseline1"))
    orders = Dataset.objects.get(name="wh.raw.orders")
    assert "cfo_revenue_dashboard" in {one.name for one in impact_of(orders, ["status"])}
    assert "cfo_revenue_dashboard" not in {one.name for one in impact_of(orders, ["quantity"])}


def test_a_name_in_sql_means_the_input_with_that_whole_name_before_one_that_only_ends_so(db):
    select = "SELECT a.amount AS old, b.amount AS new FROM raw.orders a JOIN archive.raw.orders b ON a.id = b.id"
    send(model("both", select, "raw.orders", "archive.raw.orders"))
    assert reach("amount", name="raw.orders") == {"both": ("values", ["old"], True)}
    assert reach("amount", name="archive.raw.orders") == {"both": ("values", ["new"], True)}


def test_a_guess_is_no_edge_and_no_certain_impact_until_a_schema_settles_it(db):
    send(
        event("load orders", outputs=[dataset("orders")]),
        model(
            "labels", "SELECT town AS label FROM orders JOIN shops USING (shop)", dataset("orders"), dataset("shops")
        ),
    )
    assert column_edges([table("labels").id]) == []
    assert dependents(table("shops").id, ["town"])[table("labels").id][1:4] == ("unknown", {"label"}, False)

    send(event("load shops", 2, outputs=[dataset("shops", columns=["shop", "town"])]))
    assert [edge[:2] for edge in column_edges([table("labels").id])] == [(table("shops").id, "town")]
    assert reach("town", name="shops") == {"labels": ("values", ["label"], True)}


def test_a_column_that_is_not_understood_may_come_from_any_column(db):
    send(
        event("load", outputs=[ORDERS]),
        model("totals", "SELECT amount AS n FROM orders UNION ALL SELECT COLUMNS('s.*') FROM orders", ORDERS),
    )
    assert reach("spare") == {"totals": ("unknown", ["n"], False)}


def test_a_field_of_a_struct_reaches_the_readers_of_the_struct(db):
    hits = dataset("hits", columns=["id", "device", "device.os"])
    send(event("load", outputs=[hits]), model("systems", "SELECT id, device.os AS system FROM hits", hits))
    assert reach("device.os", name="hits") == {"systems": ("values", ["system"], True)}
