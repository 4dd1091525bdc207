"""What only a browser shows: pages that refresh in place, Back, and an address that passes between time zones."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.events import event, parent
from tests.web.browser.steps import card, create_admin, refresh


def test_the_explorer_and_the_overview_keep_up(installation, open_page):
    server, page = installation.serve(), open_page(installation, timezone_id="Asia/Tokyo")
    create_admin(page, server)
    began = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=2)

    page.goto("/lineage/")
    expect(page.get_by_text("No lineage yet")).to_be_visible()
    installation.send(event("load", began, inputs=["raw"], outputs=["orders"], parent=parent("nightly", "first")))
    refresh(page)
    expect(card(page, "orders")).to_be_in_viewport()
    expect(page.get_by_text("No lineage yet")).to_have_count(0)

    page.get_by_label("Grouping").select_option("dag")
    page.locator(".node.group button").click()
    expect(card(page, "orders")).to_be_visible()
    page.get_by_role("button", name="Close nightly").click()
    expect(card(page, "orders")).to_have_count(0)

    page.goto("/lineage/")
    page.get_by_label("Jobs", exact=True).select_option("1")
    expect(card(page, "load")).to_be_visible()
    page.go_back()
    expect(card(page, "load")).to_have_count(0)
    expect(page.get_by_label("Jobs", exact=True)).to_have_value("0")

    then = began + timedelta(minutes=30)
    page.locator("#controls summary").click()
    page.get_by_label("Show it as it was at").fill(f"{then + timedelta(hours=9):%Y-%m-%dT%H:%M}")
    page.get_by_role("button", name="Go to that time").click()
    page.wait_for_url(f"**at={then:%Y-%m-%dT%H:%M}:00Z*")

    page.goto("/")
    link = page.get_by_role("link", name="All datasets")
    link.focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    installation.send(event("load", then, "FAIL", outputs=["orders"]))
    refresh(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("1 incident is open")
    expect(link).to_be_focused()
