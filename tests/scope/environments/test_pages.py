"""The pages and the API, with one failing table in production and one in dev."""

import re

import pytest
from django.utils.html import strip_tags

from observe.alerts.models import Route
from observe.incidents.models import Incident
from observe.pipeline.changes.environments import delete_environment, save_environment
from observe.scope.environments.models import Environment
from observe.scope.environments.specs import read_environment
from tests.scope.environments.support import DEV
from tests.support import derived
from tests.support.events import NAMESPACE, at, dataset, event
from tests.support.world import check, table

LIVE, TRIAL = "shop.marts.live_orders", "shop.dev.trial_orders"
PAGES = [
    "/incidents/?",
    "/datasets/?",
    "/jobs/?",
    "/checks/?",
    "/quality/?",
    "/quality/export/?by=table&",
    "/monitors/?",
    "/monitors/tables/?",
    "/slas/?",
    "/search/?q=orders&",
    "/lineage/?",
    "/lineage/?jobs=1&",
    "/lineage/find/?find=orders&",
]
LISTS = ["datasets", "checks", "incidents", "anomalies", "monitors", "slas"]


@pytest.fixture
def shop(world):
    world.jump(at(10, day=9))
    for name in (LIVE, TRIAL):
        loads = [
            event(f"load_{name}", at(day=day), outputs=[dataset(name, rows=3 if day == 9 else 1000 + day % 3)])
            for day in range(10)
        ]
        world.send(*loads, check(name, at(5, day=9), False))
        world.sla(name.rpartition(".")[2], dataset=table(name), freshness="2d")
    return world


def page(client, address):
    reply = client.get(address, follow=True)
    assert reply.status_code == 200, address
    return reply.getvalue().decode()


def words(html):
    return " ".join(strip_tags(html).split())


def test_every_list_filters_and_labels_but_only_once_an_environment_is_defined(shop, sign_in):
    client = sign_in()
    for address in ["/?", *PAGES]:
        assert "environment" not in page(client, address).lower(), address

    shop.apply(environments=[DEV])

    for address in PAGES:
        shown = {name: page(client, f"{address}environment={name}") for name in ("", "dev", "production")}
        found = {name: ("live_orders" in text, "trial_orders" in text) for name, text in shown.items()}
        assert found == {"": (True, True), "dev": (False, True), "production": (True, False)}, address
        if "export" not in address:
            assert "In the environment dev" in shown[""], address
            assert "In the environment" not in shown["production"], address


def test_the_page_of_something_outside_production_has_its_label(shop, sign_in):
    client = sign_in()
    shop.apply(environments=[DEV])
    for name in (LIVE, TRIAL):
        found = derived.table(name)
        own = found.checks.get()
        addresses = [
            f"/datasets/{found.id}/",
            f"/checks/{own.id}/",
            f"/jobs/{own.job_id}/",
            f"/lineage/panel/{found.id}/",
        ]
        addresses += [one.get_absolute_url() for one in Incident.objects.filter(dataset=found, state="open")]
        assert ["In the environment dev" in page(client, each) for each in addresses] == [name == TRIAL] * len(
            addresses
        )


def test_the_overview_counts_production_and_mentions_the_rest(world, sign_in):
    client = sign_in()
    world.apply(environments=[DEV])
    world.send(check(LIVE, 0, True), check(TRIAL, 0, False))

    html = page(client, "/")
    assert "No incident is open in production 1 of 1 check pass. Also open: 1 incident in dev." in words(html)
    assert "trial_orders" not in html
    assert 'href="/checks/?status=failed&amp;environment=production"' in html
    assert "1 incident is open in dev 0 of 1 check pass." in words(page(client, "/?environment=dev"))


def test_the_explorer_keeps_a_shared_job_and_the_table_that_it_is_centred_on(world, sign_in):
    world.apply(environments=[DEV])
    world.send(event("build", inputs=["source"], outputs=[LIVE]), event("build", 1, inputs=["source"], outputs=[TRIAL]))
    html = page(sign_in(), f"/lineage/?dataset={derived.table('source').id}&jobs=1&environment=dev")
    assert sorted(re.findall(r'class="face" href="[^"]+" title="([^:]+):', html)) == ["build", TRIAL, "source"]


def test_an_admin_defines_edits_and_deletes_an_environment(shop, sign_in):
    admin, editor = sign_in("admin"), sign_in("editor")
    form = {"name": "Dev", "datasets": "shop.dev.* in postgresql://db\r\n\r\ntmp.*"}
    assert editor.post("/settings/environments/new/", form).status_code == 403
    assert "looks like a namespace" in admin.post("/settings/environments/new/", form | {"jobs": NAMESPACE}).text
    assert "dev holds 1 dataset and 2 jobs" in words(admin.post("/settings/environments/new/", form, follow=True).text)
    assert "Another environment is named" in admin.post("/settings/environments/new/", form).text
    assert "production holds 1 dataset and 2 jobs" in words(page(editor, "/settings/environments/"))

    route = {"name": "developers", "emails": "dev@example.org", "severity": "error", "environments": ["dev"]}
    admin.post("/settings/routes/new/", route)
    address = f"/settings/environments/{Environment.objects.get().id}/"
    assert "shop.dev.* in postgresql://db\ntmp.*" in page(admin, address)
    assert "No dataset is left in production" in admin.post(address, form | {"datasets": "*"}, follow=True).text

    assert editor.post(f"{address}delete/").status_code == 403
    assert "The route developers still names dev" in admin.post(f"{address}delete/", follow=True).text
    assert "There is no environment named" in admin.post(f"/settings/routes/{Route.objects.get().id}/", route).text


def test_the_api_manages_environments_and_filters_its_lists(shop, api):
    admin, reader = api(), api("read")
    body = {"name": "dev", "datasets": [{"name": "shop.dev.*"}]}
    assert reader.post("/api/v1/environments", body, "application/json").status_code == 403
    made = admin.post("/api/v1/environments", body, "application/json").json()
    patterns = {"datasets": [{"namespace": "*", "name": "shop.dev.*"}], "jobs": []}
    found = {"matches": [{"key": "datasets", "pattern": "shop.dev.*", "count": 1}]}
    assert made == {"id": made["id"], "name": "dev", "dataset_count": 1, "job_count": 2} | patterns | found
    assert reader.get("/api/v1/environments").json()["items"] == [made]

    for route in LISTS:
        everything = reader.get(f"/api/v1/{route}").json()["items"]
        for name, table_name in (("dev", TRIAL), ("production", LIVE)):
            items = reader.get(f"/api/v1/{route}", {"environment": name}).json()["items"]
            assert items == [item for item in everything if item["environment"] == name] != [], route
            assert all(table_name in str(item) for item in items), route
        refused = reader.get(f"/api/v1/{route}", {"environment": "prod"})
        assert (refused.status_code, "Choose from: production, dev" in refused.text) == (400, True)

    address = f"/api/v1/environments/{made['id']}"
    assert admin.put(address, body | {"datasets": [{}]}, "application/json").status_code == 400
    assert (
        admin.put(address, body | {"datasets": [{"name": "shop.*"}]}, "application/json").json()["dataset_count"] == 2
    )
    assert [admin.delete(address).status_code for _ in range(2)] == [204, 404]


def test_the_daily_totals_are_exported_as_one_row_across_environments(world, sign_in):
    world.apply(environments=[DEV])
    world.send(check(LIVE, 0, True), check(TRIAL, 0, False))
    rows = page(sign_in(), "/quality/export/").splitlines()[1:]
    assert [row.split(",")[-3:] for row in rows] == [["1", "1", "0"]]


def test_a_link_follows_a_renamed_environment_until_its_name_is_taken_or_it_is_deleted(shop, sign_in, api):
    def rename(name):
        save_environment(read_environment(DEV | {"name": name}), Environment.objects.order_by("id")[0].id)

    def shown(name, address="/datasets/?"):
        text = page(client, f"{address}environment={name}")
        return "live_orders" in text, "trial_orders" in text

    client = sign_in()
    shop.apply(environments=[DEV])
    for name in ("sandbox", "trials", "dev", "trials"):
        rename(name)
    shop.tick()
    for address in PAGES:
        assert shown("dev", address) == shown("sandbox", address) == (False, True), address
    assert [one["name"] for one in api().get("/api/v1/datasets?environment=dev").json()["items"]] == [TRIAL]
    assert '<option value="trials" selected' in page(client, "/datasets/?environment=dev")
    other, _ = save_environment(read_environment({"name": "dev", "datasets": ["other.*"]}))
    assert (shown("dev"), shown("sandbox")) == ((False, False), (False, True))
    delete_environment(other)
    assert client.get("/datasets/?environment=dev").status_code == 404
