"""The folds of an incident's page, on an incident that is too wide to be drawn up front."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.web.browser.steps import assert_first_screen, assert_usable, create_admin, refresh, unfold
from tests.web.incidents import wide_fault

SHARED = {}


@pytest.fixture
def page(installation, open_page):
    if not SHARED:
        server, first = installation.serve(), open_page(installation)
        create_admin(first, server)
        installation.send(*wide_fault(70, start=datetime.now(UTC) - timedelta(hours=25)))
        [incident] = installation.get("incidents")["items"]
        SHARED.update(session=first.context.storage_state(), id=incident["id"])
    page = open_page(installation, storage_state=SHARED["session"])
    page.goto(f"/incidents/{SHARED['id']}/")
    return page


def test_a_heavy_fold_loads_when_it_is_opened_and_its_pages_lead_back_to_it(page):
    assert_first_screen(page)
    expect(page.locator("#repair li")).to_have_count(0)

    unfold(page, "repair")

    expect(page.locator("#repair li")).to_have_count(50)
    expect(page.locator("#repair > summary")).to_be_focused()
    expect(page.locator("#affected li")).to_have_count(0)
    assert_usable(page)
    page.locator("#repair").get_by_role("link", name="Next").click()
    expect(page.locator("#repair")).to_contain_text("51 to 71 of 71")
    expect(page.locator("#repair li").first).to_be_in_viewport()


def test_a_link_opens_its_fold_each_time_and_so_does_an_address(page):
    for _ in range(2):
        page.get_by_role("link", name="More evidence").click()
        expect(page.locator("#origin")).to_be_in_viewport()
        page.locator("#evidence > summary").click()
        expect(page.locator("#origin")).to_be_hidden()
    page.get_by_role("link", name="Write a comment").click()
    expect(page.get_by_label("Comment")).to_be_focused()

    page.goto("/")
    page.goto(f"/incidents/{SHARED['id']}/#affected")

    expect(page.locator("#affected li").first).to_contain_text("mart_000")
    expect(page.locator("#affected li").first).to_be_in_viewport()
    expect(page.locator(".fold[open]")).to_have_count(1)


def test_open_folds_stay_open_and_keep_up_through_a_refresh(page, open_page, installation):
    other = open_page(installation, storage_state=SHARED["session"])
    for fold in ("repair", "timeline", "evidence"):
        unfold(page, fold)
    page.locator("#evidence > summary").click()
    expect(page.locator("#repair li")).to_have_count(50)

    other.goto(f"{page.url}#repair")
    other.get_by_role("button", name="Mark as mended").first.click()
    expect(other.get_by_role("button", name="Undo the mark", exact=True)).to_be_visible()
    refresh(page)

    expect(page.get_by_role("button", name="Undo the mark", exact=True)).to_be_visible()
    expect(page.locator("#timeline li").first).to_contain_text("as mended")
    assert page.locator(".fold[open]").evaluate_all("folds => folds.map(fold => fold.id)") == ["repair", "timeline"]
