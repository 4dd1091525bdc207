import pytest
from playwright.sync_api import expect

from tests.web.browser import steps
from tests.web.crawl import crawl, one_of_each


def test_a_failed_check_leads_to_its_origin_which_is_then_acknowledged(visit):
    page = visit()

    steps.check_to_origin(page, "orders_match_payments")

    expect(page.get_by_role("heading", level=1)).to_contain_text("orders.amount")
    steps.unfold(page, "path")
    expect(page.locator(".node", has_text="Origin")).to_contain_text("amount")
    expect(steps.card(page, "shop.reports.payment_reconciliation")).to_contain_text("orders_match_payments")
    steps.acknowledge(page)
    page.goto("/")
    expect(page.locator(".incidents")).to_contain_text("Seen by demo")


def test_the_first_screen_of_every_open_incident_answers(visit):
    page = visit(permissions=["clipboard-read", "clipboard-write"])
    page.goto("/incidents/")
    addresses, copied = page.locator(".cover").evaluate_all("links => links.map(link => link.href)"), []

    for address in addresses:
        page.goto(address)
        steps.assert_first_screen(page)
        assert 1 <= page.locator("#why li").count() <= 4
        assert page.evaluate("document.documentElement.scrollHeight") < 1400
        for button in page.locator("#next [data-copy]:visible").all():
            button.click()
            expect(button).to_have_text("Copied")
            copied.append(page.evaluate("navigator.clipboard.readText()"))

    assert len(copied) >= 5
    assert all(command.startswith("airflow ") for command in copied)


def test_bad_rows_that_outlast_an_incident_are_on_its_first_screen(visit):
    page = visit()
    link = page.locator("section", has_text="Resolved, but bad rows remain").locator("a[href$='#repair']").first

    link.click()

    expect(page.locator("#repair li").first).to_be_in_viewport()
    page.goto(page.url.removesuffix("#repair"))
    steps.assert_first_screen(page)
    expect(page.locator("#answer .notice")).to_contain_text("sales_history")


@pytest.mark.parametrize("width", [1440, 390])
def test_the_menu_and_its_tabs_lead_to_each_section(visit, width):
    page = visit(viewport={"width": width, "height": 850})

    for entry, tab, heading in (
        ("Incidents", "Report", "Report"),
        ("Catalogue", "Jobs", "Jobs"),
        ("Quality", "Rules", "Rules"),
        ("SLAs", "Data products", "Data products"),
        ("Alerts", "Maintenance", "Maintenance"),
        ("Connect", "Assistants", "Assistants"),
        ("Settings", "Alert routes", "Alert routes"),
    ):
        if width < 800:
            page.get_by_role("button", name="Menu").click()
        expect(page.locator("#nav > a")).to_have_count(9)
        page.locator("#nav").get_by_role("link", name=entry).click()
        page.locator(".tabs").get_by_role("link", name=tab).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        expect(page.locator("#nav [aria-current=page]")).to_have_text(entry)
        expect(page.locator(".tabs [aria-current=page]")).to_be_in_viewport(ratio=0.9)


def test_the_anomalies_of_an_incident_are_one_row_that_stays_unfolded(visit):
    page = visit()
    page.goto("/monitors/")
    rows = page.locator(".groups > li")
    incidents = rows.locator("a.medium").evaluate_all("links => links.map(link => link.href)")
    row = rows.filter(has_text="storefront.orders.amount has nulls")

    assert len(set(incidents)) == len(incidents) > 4
    expect(row.get_by_role("img", name="of which 1 unusual")).to_be_visible()
    row.get_by_text("more anomalies of this incident").click()
    page.route("**/monitors/", lambda route: steps.answer_with(route, "Began", "Started"), times=1)
    steps.refresh(page)
    expect(row).to_contain_text("Started")
    expect(row.get_by_role("link", name="shop.marts.orders.amount had")).to_be_visible()
    page.get_by_label("Kind").select_option("schema")
    expect(rows).to_have_count(1)


def test_the_demo_is_not_led_through_the_first_steps(visit):
    page = visit()

    expect(page.get_by_role("heading", name="Open incidents")).to_be_visible()
    expect(page.locator(".steps")).to_have_count(0)


def test_a_hidden_table_leaves_the_heat_map_until_it_is_brought_back(visit):
    page = visit()
    page.goto("/quality/")
    link = page.locator(".heat").get_by_role("link", name="shop.marts.orders")

    link.click()
    page.get_by_role("button", name="Hide", exact=True).click()
    page.get_by_role("button", name="Bring back").wait_for()
    table = page.url
    page.goto("/quality/")
    expect(page.locator(".heat tbody tr").first).to_be_visible()
    expect(link).to_have_count(0)

    page.goto(table)
    page.get_by_role("button", name="Bring back").click()
    page.get_by_role("button", name="Hide", exact=True).wait_for()
    page.goto("/quality/")
    expect(link).to_be_visible()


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
    steps.unfold(page, "timeline")
    page.get_by_label("Comment").fill("Half a thou")
    other.goto(f"{page.url}#comment")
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
        page.locator(".fold").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
        steps.assert_usable(page)
