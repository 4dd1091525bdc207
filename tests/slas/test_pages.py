import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from lineage.core.names import name_id
from observe.alerts.models import Message, Route
from observe.scope.products.models import Product
from observe.slas.models import Sla
from tests.support.events import NAMESPACE, dataset, event
from tests.support.world import check, hour, job, run, table, write

MARKUP = "<script>alert(1)</script><img src=x>"
FORM = {
    "name": "by-six",
    "on": "dataset",
    "dataset": "orders",
    "kind": "deadline",
    "deadline": "6:00",
    "timezone": "UTC",
}


def fill(world, name, days=1):
    world.send(
        *(each for day in range(-7, 0) for each in run(name, hour("01:00", day), hour("02:00", day), inputs=["raw"]))
    )
    world.apply(
        products=[{"name": name, "owner": name, "description": name, "datasets": [table(name), table("unseen")]}],
        routes=[{"name": name, "tags": [name], "products": [name], "emails": ["a@example.org"]}],
    )
    world.sla(name, product=name, deadline="06:00", description=name, warn_early=True)
    world.sla(f"{name}-runs", job=job(f"load_{name}"), duration="2h")
    world.send(check(name, hour("03:00", -1), False, column=name, actual=name))
    world.go(hour("07:00", days))


def pages():
    sla, product, route, alert = (model.objects.order_by("id")[0].id for model in (Sla, Product, Route, Message))
    return [
        *("/slas/", f"/slas/{sla}/", f"/slas/{sla + 1}/", f"/slas/{sla}/edit/", "/slas/names/?dataset="),
        *("/products/", f"/products/{product}/", f"/products/{product}/edit/"),
        *("/alerts/", f"/alerts/{alert}/", "/settings/routes/", f"/settings/routes/{route}/"),
    ]


def test_names_made_of_markup_stay_text(world, sign_in):
    fill(world, MARKUP)
    client = sign_in("admin")
    for path in pages():
        page = client.get(path).text
        assert "&lt;script&gt;" in page, path
        assert "<script>alert" not in page and "<img src=x" not in page, path


def test_no_page_makes_more_queries_with_more_data(world, sign_in):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            return [(path, client.get(path).status_code, len(captured)) for path in pages()]

    client = sign_in("admin")
    fill(world, "first")
    fill(world, "second", days=3)  # With two silent jobs there is an outage, whose reach takes a few queries.
    before = queries()
    fill(world, "third", days=5)
    assert queries() == before


def test_an_editor_creates_an_sla_by_the_name_of_a_table(world, sign_in):
    world.send(write("Orders", hour("00:00")))
    client = sign_in("editor")
    page = client.post("/slas/new/", FORM | {"freshness": "left over"}, follow=True).text
    assert "Delivered by 06:00 daily (UTC)" in page
    assert Sla.objects.get().subject == name_id(NAMESPACE, "orders")
    assert "Another SLA is named" in client.post("/slas/new/", FORM).text


def test_saving_the_form_unchanged_keeps_the_terms(world, sign_in):
    sla, client = world.sla(quality="99.5%", window="36h", timezone="Asia/Tokyo"), sign_in("editor")
    form = client.get(f"/slas/{sla.id}/edit/").context["form"]
    client.post(f"/slas/{sla.id}/edit/", {field.name: field.value() for field in form if field.value()})
    assert Sla.objects.get().revision == sla.revision
    assert client.post(f"/slas/{sla.id}/pause/", {"paused": "1"}, follow=True).context["sla"].state == "paused"


@pytest.mark.parametrize(
    ("change", "field", "said"),
    [
        ({"dataset": "twice"}, "dataset", "Several have this name"),
        ({"dataset": "order"}, "dataset", "No event has named"),
        ({"deadline": "25:00"}, "deadline", "not a time of day"),
        ({"kind": "freshness"}, "freshness", "missing"),
        ({"on": "product"}, "product", "missing"),
    ],
)
def test_an_input_error_shows_beside_its_field(world, sign_in, change, field, said):
    world.send(event("load", outputs=["orders", "twice", dataset("twice", "postgres://other:5432")]))
    assert said in sign_in("editor").post("/slas/new/", FORM | change).context["form"].errors[field][0]
    assert not Sla.objects.exists()


def test_the_preview_gives_deadlines_a_record_and_suggestions(world, sign_in):
    world.send(*(write("orders", hour("07:00" if day == -3 else "05:00", day)) for day in range(-11, 0)))
    client = sign_in("editor")
    page = client.get("/slas/preview/", FORM).text
    assert "Tue 1 Sep 2026, 06:00 UTC" in page
    assert "met 10 of the last 11 periods" in page
    assert "Delivered by 05:30 daily" in page
    assert "missed at once" in client.get("/slas/preview/", FORM | {"kind": "freshness", "freshness": "1h"}).text
    assert "see its next deadlines" in client.get("/slas/preview/").text


def test_each_role_is_held_to_its_part(world, sign_in):
    fill(world, "orders", days=0)
    sla, product, route = (model.objects.first().id for model in (Sla, Product, Route))
    editing = ["/slas/new/", "/slas/preview/", "/slas/names/", "/products/new/", "/products/preview/", "/alerts/test/"]
    editing += [f"/slas/{sla}/{act}/" for act in ("edit", "pause", "delete")]
    editing += [f"/products/{product}/{act}/" for act in ("edit", "delete")]
    routing = [f"/settings/routes/{rest}" for rest in ("", "new/", f"{route}/", f"{route}/delete/")]
    viewer, editor = sign_in("viewer"), sign_in("editor")
    assert {viewer.post(path).status_code for path in editing + routing} == {403}
    assert {method(path).status_code for path in routing[:3] for method in (editor.get, editor.post)} == {403}
    assert editor.post("/alerts/test/", {"to": route}).status_code == 403
    assert {viewer.get(path).status_code for path in ("/slas/", f"/slas/{sla}/", "/products/", "/alerts/")} == {200}


def test_a_garbled_address_breaks_no_page(world, sign_in):
    sla, client = world.sla(freshness="1h"), sign_in("editor")
    query = dict.fromkeys(
        ["q", "state", "kind", "day", "page", "sort", "dataset", "job", "incident"], "9" * 30 + "\x00"
    )
    paths = ["/slas/", f"/slas/{sla.id}/", "/slas/new/", "/slas/preview/", "/slas/names/", "/products/", "/alerts/"]
    assert {client.get(path, query).status_code for path in paths} == {200}
    assert client.get(f"/slas/{10**30}/").status_code == 404
