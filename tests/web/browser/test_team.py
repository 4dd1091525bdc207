"""A data team's week in the demo: exposures, impact, maintenance, hiding and the report."""

import pytest
from playwright.sync_api import expect

from tests.web.browser.steps import assert_usable, card


def open_dataset(page, name):
    page.goto(f"/datasets/?q={name}")
    page.locator("tbody .ref").first.click()


def test_an_incident_leads_to_its_dashboard_and_back_up_the_graph(visit):
    page = visit()
    page.goto("/incidents/?q=transit_days")
    page.locator(".incidents a").first.click()
    page.locator("#reach").get_by_role("link", name="carrier_scorecard").click()
    expect(page.locator("#status")).to_contain_text("Affected")
    assert_usable(page)

    page.locator("#status").get_by_role("link", name="Lineage").click()
    expect(card(page, "shop.raw.shipments")).to_be_visible()
    page.locator(".node.exposure .face").click()
    expect(page.locator("#details")).to_contain_text("logistics")


def test_the_impact_of_a_column_is_chosen_shared_and_downloaded(visit):
    page = visit()
    open_dataset(page, "shop.raw.orders")
    page.get_by_role("link", name="Impact", exact=True).click()
    page.get_by_label("Column", exact=True).select_option("channel")
    page.wait_for_url("**column=channel*")
    page.reload()
    expect(page.locator("#datasets li").first).to_contain_text("Filters on it")
    expect(page.locator("#exposures")).to_contain_text("board_pack")
    assert_usable(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert "exposure,,board_pack" in download.value.path().read_text("utf-8-sig")


def test_a_window_is_opened_shows_on_its_table_and_is_ended(visit):
    page = visit()
    page.locator("#nav").get_by_role("link", name="Alerts").click()
    page.get_by_role("link", name="Maintenance").click()
    page.get_by_role("link", name="New window").click()
    page.get_by_label("Name", exact=True).fill("New stock feed")
    page.get_by_label("Dataset patterns").fill("shop.raw.stock")
    page.get_by_role("button", name="Save window").click()
    expect(page.get_by_role("alert")).to_contain_text("exactly one of end and duration")
    page.get_by_label("Duration").fill("2h")
    assert_usable(page)
    page.get_by_role("button", name="Save window").click()
    expect(page.locator("#summary")).to_contain_text("1 window is open")
    assert_usable(page)

    open_dataset(page, "shop.raw.stock")
    page.get_by_role("link", name="New stock feed").click()
    page.get_by_role("button", name="End New stock feed now").click()
    expect(page.locator("#summary")).to_contain_text("No window is open")


def test_a_table_is_hidden_and_brought_back(visit):
    page = visit()
    open_dataset(page, "shop.raw.products")
    page.get_by_role("button", name="Hide").click()
    page.goto("/lineage/")
    page.get_by_label("Lineage shown").select_option("current")
    page.wait_for_url("**edges=current*")
    expect(card(page, "storefront.products")).to_be_visible()
    expect(card(page, "shop.raw.products")).to_have_count(0)

    page.goto("/datasets/")
    page.get_by_role("link", name="Hidden").click()
    assert_usable(page)
    page.get_by_role("button", name="Bring back shop.raw.products").click()
    page.goto("/lineage/")
    expect(card(page, "shop.raw.products")).to_be_visible()


@pytest.mark.parametrize("width", [1440, 390])
def test_the_report_is_narrowed_to_an_owner_and_subscribed_to(visit, width):
    page = visit(viewport={"width": width, "height": 900})
    page.goto("/report/")
    expect(page.locator("#repeats")).to_contain_text("parcels")
    assert_usable(page)
    page.locator("#by-owner").get_by_role("link", name="logistics").click()
    expect(page.get_by_label("Owner")).to_have_value("logistics")
    page.get_by_role("button", name="Subscribe").click()
    expect(page.locator("#weekly")).to_contain_text("You get it for logistics")
    page.get_by_role("button", name="Unsubscribe").click()
    expect(page.get_by_role("button", name="Subscribe", exact=True)).to_be_visible()
