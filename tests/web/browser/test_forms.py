"""Forms on pages that refresh themselves, and long names on a phone."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.events import NAMESPACE, event
from tests.support.world import check
from tests.web.browser.steps import answer_with, assert_usable, create_admin, refresh

LONG = "customer_lifetime_value_by_acquisition_channel_and_first_order_month_for_the_board"


@pytest.fixture(scope="module")
def session(installation, browser):
    server = installation.serve()
    with browser.new_context(base_url=installation.url) as context:
        create_admin(context.new_page(), server)
        return context.storage_state()


def ago(hours):
    return datetime.now(UTC) - timedelta(hours=hours)


def test_a_changed_select_outlasts_a_refresh_and_is_saved(installation, session, open_page):
    page = open_page(installation, storage_state=session)
    installation.send(*(event("load", ago(hours), outputs=["orders"]) for hours in (9, 8, 7)))
    page.goto(f"/monitors/{installation.get('monitors')['items'][0]['id']}/")
    address, facts = page.url, page.locator("#monitor dl.facts").last

    def refresh_with(text):
        """Refreshes the page with a change to the region, and returns once the reply has been dealt with."""
        page.route(address, lambda route: answer_with(route, "Learned from", text), times=1)
        page.evaluate("document.getElementById('offline').hidden = false")
        refresh(page)
        expect(page.locator("#offline")).to_be_hidden()

    refresh_with("First change")
    expect(facts).to_contain_text("First change")
    page.get_by_label("Sensitivity").select_option("low")
    page.get_by_role("heading", level=1).click()
    refresh_with("Second change")
    assert page.get_by_label("Sensitivity").input_value() == "low"
    page.get_by_role("button", name="Save settings").click()
    expect(facts).to_contain_text("Low")
    refresh_with("Third change")
    expect(facts).to_contain_text("Third change")


def test_long_names_fit_the_pages_of_a_product_on_a_phone(installation, session, open_page):
    page = open_page(installation, storage_state=session, viewport={"width": 390, "height": 844})
    for day in range(6, 0, -1):
        run = {"run": f"8f2a5c1e-0000-4000-8000-00000000000{day}", "inputs": [f"raw.{LONG}"], "outputs": [LONG]}
        installation.send(event(LONG, ago(24 * day - 2), "START", **run), event(LONG, ago(24 * day - 3), **run))
    installation.send(check(LONG, ago(1), False, LONG))
    tables = [{"namespace": NAMESPACE, "name": name} for name in (LONG, f"{LONG}_to_come")]
    product = {"name": LONG, "owner": f"{LONG}@example.org", "description": LONG, "datasets": tables}
    sla = {"name": LONG, "product": LONG, "deadline": f"{ago(-4):%H:%M}"}
    (path := installation.folder / "long.yaml").write_text(json.dumps({"products": [product], "slas": [sla]}))
    installation.run("apply", str(path))
    page.goto("/products/")
    assert_usable(page)
    page.locator("#products a[href^='/products/']").first.click()
    expect(page.get_by_role("heading", name="Critical path")).to_be_visible()
    assert_usable(page)
    page.get_by_role("heading", name="Critical path").get_by_role("link").click()
    page.wait_for_url("/slas/*/")
    assert_usable(page)
