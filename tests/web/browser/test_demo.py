import pytest
from playwright.sync_api import expect

from tests.web.browser import steps
from tests.web.crawl import crawl, one_of_each


def test_a_failed_check_leads_to_its_origin_which_is_then_acknowledged(visit):
    page = visit()

    steps.check_to_origin(page, "orders_match_payments")

    expect(page.get_by_role("heading", level=1)).to_contain_text("orders.amount")
    expect(page.locator(".node", has_text="Origin")).to_contain_text("amount")
    expect(steps.card(page, "shop.reports.payment_reconciliation")).to_contain_text("orders_match_payments")
    steps.acknowledge(page)
    page.goto("/")
    expect(page.locator(".incidents")).to_contain_text("Seen by demo")


def test_a_column_is_followed_and_the_address_shares_the_view(visit):
    page = visit()

    steps.follow_column(page, "shop.marts.orders", "amount")

    for _ in range(2):
        expect(steps.card(page, "shop.raw.orders").locator(".lit")).to_contain_text("amount")
        expect(steps.card(page, "shop.marts.daily_revenue").locator(".lit")).to_contain_text("revenue")
        expect(steps.card(page, "shop.raw.stock")).to_contain_class("dim")
        expect(page.locator("#details h2")).to_have_text("shop.marts.orders")
        page.reload()
    page.get_by_label("Jobs", exact=True).select_option("1")
    expect(page.locator(".node.job:not(.dim)").first).to_be_attached()
    expect(page.locator(".wire.lit").first).to_be_attached()


def test_the_graph_pans_zooms_and_fits(visit):
    page = visit()
    page.goto("/lineage/")
    table, fit = steps.card(page, "shop.marts.orders"), page.get_by_role("button", name="Fit to the window")
    fit.click()
    start = table.bounding_box()

    page.mouse.move(start["x"] + 40, start["y"] + 20)
    page.mouse.down()
    page.mouse.move(start["x"] + 140, start["y"] + 20, steps=4)
    page.mouse.up()
    assert table.bounding_box()["x"] == pytest.approx(start["x"] + 100, abs=2)
    expect(page.locator("#panel")).to_be_hidden()
    page.locator("#viewport").press("+")
    assert table.bounding_box()["width"] == pytest.approx(start["width"] * 1.25, abs=1)
    fit.click()
    assert table.bounding_box() == pytest.approx(start, abs=1)


def test_an_sla_is_created_from_its_dataset(visit):
    page = visit()

    steps.create_sla(page, "shop.marts.daily_revenue", "revenue-fresh")

    page.get_by_role("link", name="shop.marts.daily_revenue").first.click()
    expect(page.locator("section", has_text="Add an SLA")).to_contain_text("revenue-fresh")


def test_an_open_page_refreshes_itself_and_keeps_what_was_typed(visit):
    page, other = visit(), visit()
    page.clock.install()
    page.locator(".cover").last.click()
    page.get_by_label("Comment").fill("Half a thou")
    other.goto(page.url)
    other.get_by_label("Comment").fill("I am on it")
    other.get_by_role("button", name="Comment").click()
    expect(other.locator("#timeline")).to_contain_text("I am on it")

    page.clock.fast_forward(16_000)

    expect(page.locator("#timeline")).to_contain_text("I am on it")
    expect(page.get_by_label("Comment")).to_have_value("Half a thou")


@pytest.mark.parametrize(("width", "scheme"), [(1440, "light"), (390, "dark")])
def test_every_page_is_accessible_and_fits_the_screen(visit, width, scheme):
    page = visit(viewport={"width": width, "height": 850}, color_scheme=scheme)
    addresses = one_of_each(crawl(lambda address: page.request.get(address).text(), each=1))

    assert len(addresses) > 30
    for address in addresses:
        page.goto(address)
        steps.assert_usable(page)
