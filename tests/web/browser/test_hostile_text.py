import json
import re

from playwright.sync_api import expect

from tests.support.events import assertion, checked, event
from tests.support.services import wait_for
from tests.web.browser.steps import create_admin, wait_for_charts
from tests.web.crawl import crawl, one_of_each
from tests.web.warehouse import HOSTILE, Warehouse

MARKUP = "img.hostile, a.hostile, [href^=javascript], .chart a, script:not([src])"


def test_markup_shows_as_text_on_every_page_and_chart(installation, open_page, tmp_path):
    installation.env["OBSERVE_ALERT_DELAY"] = "0"
    warehouse, page = Warehouse(HOSTILE), open_page(installation, viewport={"width": 900, "height": 900})
    create_admin(page, installation.serve())
    (tmp_path / "slas.yaml").write_text(json.dumps(warehouse.settings(1)))
    installation.run("apply", tmp_path / "slas.yaml")
    # Plotly has a markup of its own, with links and bold text.
    styled = '<a href="/x">link</a><b>%{x}</b>'
    result = assertion("range", "id", False, name="styled", actual="7", expected=styled)
    installation.send(*warehouse.events(1), event("styled", warehouse.today, inputs=[checked("other", result)]))

    wait_for(lambda: re.search(r'href="/alerts/\d', page.request.get("/alerts/").text()), "an alert")

    pages = crawl(lambda address: page.request.get(address).text(), each=1)
    for address in one_of_each(pages):
        page.goto(address)
        wait_for_charts(page)
        assert page.locator(MARKUP).count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address

    page.goto("/lineage/?jobs=1")
    page.get_by_label("Find a table or job").fill("nightly.side")
    page.locator("#found a").first.click()
    expect(page.locator("#details pre")).to_have_text(f"It broke{HOSTILE}")
    page.keyboard.press("Control+k")
    page.keyboard.type("shop.hub")
    expect(page.locator("#palette-results")).to_contain_text(f"shop.hub{HOSTILE}")
    assert page.locator(MARKUP).count() == 0

    page.goto("/checks/?q=styled")
    page.get_by_role("link", name="styled").click()
    page.wait_for_url("/checks/*/")
    page.locator(".chart .point").last.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(styled)
    assert page.locator(MARKUP).count() == 0
