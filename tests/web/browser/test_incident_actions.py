from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.world import check
from tests.web.browser.steps import assert_usable, create_admin, unfold

SESSIONS = {}


@pytest.fixture
def page(installation, open_page, request):
    """An admin's browser, on the page of an incident that this test has to itself."""
    if not SESSIONS:
        server, first = installation.serve(), open_page(installation)
        create_admin(first, server)
        SESSIONS["admin"] = first.context.storage_state()
    installation.send(check(request.node.name, datetime.now(UTC), False))
    [key] = [one["id"] for one in installation.get("incidents")["items"] if request.node.name in one["title"]]
    page = open_page(installation, storage_state=SESSIONS["admin"])
    page.goto(f"/incidents/{key}/")
    unfold(page, "timeline")
    return page


def test_a_draft_outlasts_other_actions_and_reloads_until_it_is_posted(page):
    box, draft = page.get_by_label("Comment"), "Asked the vendor.\nThey will resend it."
    box.fill(draft)
    for action, after in (("Acknowledge", "Acknowledged by admin"), ("Resolve", "dismissed by admin")):
        page.get_by_role("button", name=action).click()
        page.get_by_text(after).wait_for()
        expect(box).to_be_visible()
        expect(box).to_have_value(draft)
    page.reload()
    expect(box).to_have_value(draft)
    page.get_by_role("button", name="Comment").click()
    expect(page.locator("#timeline .said")).to_have_count(1)
    expect(box).to_have_value("")
    page.reload()
    expect(box).to_have_value("")


def test_a_draft_outlasts_the_pages_own_refresh(page, installation):
    page.get_by_label("Comment").fill("Half a thought")
    key = page.url.split("/")[-2]
    assert installation.request(f"/api/v1/incidents/{key}/acknowledge", b"").status == 200
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    page.get_by_text("Acknowledged by token").wait_for()
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")


def test_a_draft_outlasts_a_post_that_did_not_arrive(page):
    here = page.url
    page.get_by_label("Comment").fill("Keep me")
    page.route("**/comment/", lambda route: route.fulfill(content_type="text/html", body="Sign in again"))
    page.get_by_role("button", name="Comment").click()
    page.get_by_text("Sign in again").wait_for()
    page.goto(here)
    expect(page.get_by_label("Comment")).to_have_value("Keep me")


def test_a_double_click_sends_one_comment(page):
    sent = []

    def answer_without_leaving(route):
        sent.append(route.fetch(max_redirects=0).status)
        route.fulfill(status=204)  # The page stays, as it does while a slow server is thinking.

    page.route("**/comment/", answer_without_leaving)
    page.get_by_label("Comment").fill("Only once")
    with page.expect_response("**/comment/"):
        page.get_by_role("button", name="Comment").dblclick(delay=50)
    page.reload()
    expect(page.locator("#timeline .said")).to_have_count(1)
    assert sent == [302]


def test_an_incident_that_was_closed_by_hand_is_reopened_from_the_overview(page):
    here = page.url
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("#answer .pill")).to_have_text("Closed")
    assert_usable(page)
    page.goto("/")
    closed = page.locator("section", has_text="Closed by hand, and still failing")
    assert_usable(page)
    closed.locator(f"a[href='/incidents/{here.split('/')[-2]}/']").click()
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator("#answer .pill")).to_have_text("Error")
    expect(page.locator("#timeline li").first).to_contain_text("Reopened.")
    expect(page.get_by_role("button", name="Reopen")).to_have_count(0)
