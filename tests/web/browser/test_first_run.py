import json
import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.support.events import event
from tests.web.browser.steps import assert_usable, card, create_admin, find


def test_from_a_new_server_to_its_first_event(installation, open_page):
    server, page = installation.serve(), open_page(installation)
    create_admin(page, server)
    page.goto("/")
    assert_usable(page)
    page.get_by_role("link", name="Connect a pipeline").click()
    page.get_by_role("button", name="Create token").click()
    token = page.locator("#token pre").inner_text()
    expect(page.locator("#guide-airflow")).to_contain_text(json.dumps({"type": "api_key", "apiKey": token}))
    page.get_by_role("radio", name="Python").check()
    expect(page.locator("#arrivals")).to_contain_text("Listening")
    assert_usable(page)

    pasted = page.locator("#guide-python pre").last.inner_text()
    subprocess.run([sys.executable, "-c", pasted], check=True, env=os.environ | {"NO_PROXY": "127.0.0.1"})

    expect(page.locator("#arrivals")).to_contain_text("COMPLETE of copy_orders")
    expect(page.locator("#token")).to_contain_text(token)
    installation.settle()
    page.get_by_role("link", name="See the lineage").click()
    expect(page.locator(".node")).to_have_count(2)
    page.goto("/connect/")
    assert token not in page.content()

    # The table then gains a thousand consumers.
    events = [event(f"job_{n}", inputs=["example.marts.orders"], outputs=[f"table_{n:03}"]) for n in range(1000)]
    assert installation.request("/api/v1/lineage/batch", json.dumps(events).encode()).status == 204
    installation.settle()
    page.goto("/lineage/")
    page.get_by_role("button", name="+988 more").press("Enter")
    expect(page.get_by_role("button", name="+938 more")).to_be_attached()
    find(page, "table_999")
    expect(card(page, "table_999")).to_be_in_viewport()
