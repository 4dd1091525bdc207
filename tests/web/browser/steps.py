from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.conftest import PASSWORD


def create_admin(page, server):
    page.goto(server.wait_for_output(r"/login/\w+/"))
    page.get_by_label("Username").fill("admin")
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()
    page.wait_for_url("/connect/")


def refresh(page):
    """A page refreshes at once when it becomes visible, so there is no need to wait for its timer."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def answer_with(route, old, new):
    """Answers a request with the server's own reply, in which some words are changed."""
    reply = route.fetch()
    route.fulfill(response=reply, body=reply.text().replace(old, new))


def wait_for_charts(page):
    page.wait_for_load_state()
    for chart in page.locator("[data-chart]").all():
        chart.locator("svg").first.wait_for(state="attached")


def assert_usable(page):
    """Asserts that axe finds nothing serious, and that the page does not scroll sideways."""
    wait_for_charts(page)
    violations = Axe().run(page).response["violations"]
    serious = [(v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] in ("serious", "critical")]
    assert serious == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def unfold(page, id):
    page.locator(f"#{id} > summary").click()
    expect(page.locator(f"#{id}")).to_have_attribute("open", "")


def assert_first_screen(page):
    """Asserts that an incident's answer, facts, reach, people and repair are in view, whole, without scrolling."""
    for selector in ("h1", ".confidence", "#why", "#reach", "#handling", "#next"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


def acknowledge(page):
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_text("Acknowledged by").wait_for()
    assert_usable(page)


def check_to_origin(page, name):
    """Finds the check with the keyboard alone, and then follows the link to its incident."""
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.insert_text(name)
    page.locator("#palette a[href^='/checks/']").first.wait_for()
    for _ in range(20):
        page.keyboard.press("ArrowDown")
        if page.locator("a:focus[href^='/checks/']").count():
            break
    assert_usable(page)
    page.keyboard.press("Enter")
    page.wait_for_url("/checks/*/")
    expect(page.locator("dl.facts")).to_contain_text(name)
    assert_usable(page)
    page.get_by_role("link", name="See the evidence").click()
    page.wait_for_url("/incidents/*/")
    assert_usable(page)


def card(page, name):
    return page.locator(".node", has=page.locator(f"a.face[title^='{name}:']"))


def find(page, name):
    page.get_by_label("Find a table or job").fill(name)
    page.keyboard.press("Enter")


def follow_column(page, table, column):
    page.goto("/lineage/")
    find(page, table)
    page.locator("#details h2", has_text=table).wait_for()
    page.get_by_role("button", name=f"Columns of {table}", exact=True).click()
    card(page, table).locator(f"button[value$=':{column}']").click()
    page.get_by_text(f"Following {column} both ways").wait_for()
    assert_usable(page)


def create_sla(page, table, name):
    page.goto("/datasets/")
    page.get_by_label("Filter by name").fill(table)
    page.keyboard.press("Enter")
    page.wait_for_url("/datasets/?q=*")
    page.get_by_role("link", name=table).first.click()
    page.get_by_role("link", name="Add an SLA").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Kind").select_option("freshness")
    page.get_by_label("Never older than").fill("6h")
    assert_usable(page)
    page.get_by_role("button", name="Save SLA").click()
    page.get_by_role("heading", name=name).wait_for()
    assert_usable(page)
