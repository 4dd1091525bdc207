import sqlite3

import pytest
from playwright.sync_api import expect

from tests.support.events import NAMESPACE, event
from tests.support.services import Mailbox
from tests.web.browser.steps import assert_usable, create_admin, refresh


@pytest.fixture
def mailbox():
    with Mailbox() as found:
        yield found


def test_a_new_installation_is_led_through_its_three_steps(installation, open_page, mailbox, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").close()
    settings = tmp_path / "observe.yml"
    settings.write_text(f"connections: [{{name: main, namespace: '{NAMESPACE}', url_from: SHOP_URL}}]")
    installation.env |= {
        "EMAIL_URL": mailbox.url,
        "OBSERVE_ALERT_EMAILS": "team@example.com",
        "SHOP_URL": f"sqlite:///{tmp_path}/shop.db",
    }
    server, page = installation.serve(), open_page(installation)
    create_admin(page, server)
    done = page.locator(".steps .done h3")

    expect(page.locator("#progress")).to_contain_text("0 of 3 done")
    installation.send(event("load", outputs=["orders"]))
    expect(page.locator("#progress")).to_contain_text("1 of 3 done")
    page.get_by_role("link", name="send a test alert").click()
    expect(done).to_contain_text("Send events")
    assert_usable(page)

    page.get_by_role("button", name="Send a test to").click()
    page.wait_for_url("/alerts/*/")
    expect(page.locator("#progress")).to_contain_text("2 of 3 done")
    assert len(mailbox.messages) == 1
    page.get_by_role("link", name="First steps").click()
    expect(page.get_by_role("button", name="Finish without a warehouse")).to_be_visible()

    installation.run("apply", settings)
    installation.run("connection", "test", "main")
    refresh(page)
    expect(done).to_have_count(3)
    page.get_by_role("button", name="Finish", exact=True).click()
    expect(page.locator(".steps")).to_have_count(0)

    page.goto("/connect/")
    page.get_by_role("button", name="Show the first steps").click()
    expect(done).to_have_count(3)
