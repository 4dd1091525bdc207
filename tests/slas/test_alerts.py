"""An SLA's alerts reach its present owner, under its present name, and name all that is late."""

import pytest

from observe.incidents.models import Incident
from tests.support.world import check, hour, table, write

OLD, NEW = "old@example.org", "new@example.org"


def owned(world, by, owner):
    product = {"name": "sales", "datasets": [table("orders"), table("refunds")]}
    world.apply(products=[product | ({"owner": owner} if by == "product" else {})])
    return world.sla(product="sales", deadline="02:00", **({"owner": owner} if by == "sla" else {}))


def deliver(world, time="04:00"):
    world.live(write("orders", hour(time)), write("refunds", hour(time)))
    world.wait()


@pytest.mark.parametrize("by", ["sla", "product"])
@pytest.mark.parametrize(("changed_at", "heard"), [("03:00", ["Error", "Resolved"]), ("04:00", ["Resolved"])])
def test_a_new_owner_hears_of_the_miss_and_of_its_recovery(world, by, changed_at, heard):
    owned(world, by, OLD)
    world.go(hour(changed_at))
    owned(world, by, NEW)
    deliver(world)
    assert (world.labels(OLD), world.labels(NEW), world.labels()) == (["Error"], heard, ["Error", "Resolved"])


@pytest.mark.parametrize("by", ["sla", "product"])
@pytest.mark.parametrize(("is_alerted", "heard"), [(True, ["Error", "Closed"]), (False, ["Closed"])])
def test_only_the_last_owner_hears_that_a_deletion_ended_the_miss(world, api, by, is_alerted, heard):
    owned(world, by, OLD)
    world.go(hour("03:00"))
    sla = owned(world, by, NEW)
    if is_alerted:
        world.wait()
    for path in (f"slas/{sla.id}", f"products/{sla.product_id}"):
        assert api().delete(f"/api/v1/{path}").status_code == 204
    world.wait()
    assert (world.labels(OLD), world.labels(NEW)) == (["Error"], heard)


def test_a_products_new_owner_hears_of_its_open_incidents_but_not_of_imported_ones(world):
    owned(world, "product", OLD)
    world.load(check("refunds", hour("00:00"), False))
    world.live(check("orders", hour("00:10"), False))
    world.wait()
    owned(world, "product", NEW)
    world.wait()
    assert (Incident.objects.count(), world.labels(NEW), world.labels()) == (2, ["Error"], ["Error"])


@pytest.mark.parametrize("renamed_at", ["02:00", "03:00", "04:00"])
def test_mail_after_a_rename_has_the_new_name(world, api, renamed_at):
    sla = world.sla("old-name", deadline="02:00")
    world.live(*[write("orders", hour("04:00"))] * (renamed_at == "04:00"))
    world.go(hour(renamed_at))
    sent, body = len(world.mail()), {"name": "new-name", "dataset": table("orders"), "deadline": "02:00"}
    assert api().put(f"/api/v1/slas/{sla.id}", body, "application/json").status_code == 200
    deliver(world, "04:30")
    assert world.labels() == ["Error", "Resolved"]
    for index in range(sent, 2):
        assert "new-name" in world.subjects()[index] and "old-name" not in world.text(index)


def test_a_products_mail_names_each_late_table_and_links_to_the_sla_and_the_product(world):
    sla = owned(world, "sla", OLD)
    deliver(world)
    assert world.labels() == ["Error", "Resolved"]
    for mail in world.mail():
        for body in (mail.get_body([kind]).get_content() for kind in ("plain", "html")):
            assert all(
                each in body for each in ("orders", "refunds", f"/slas/{sla.id}/", f"/products/{sla.product_id}/")
            )


def test_a_table_that_has_arrived_is_no_longer_named_as_late(world):
    sla = owned(world, "sla", OLD)
    world.live(write("refunds", hour("03:00")))
    sla.refresh_from_db()
    assert sla.reason == "No job has been seen to write `orders`."
