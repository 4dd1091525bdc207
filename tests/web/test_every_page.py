"""What must hold on every page, those of SLAs, alerts and settings included."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve
from django.utils import timezone

from observe.accounts import tokens
from observe.alerts.compose import compose
from observe.checks.models import CheckRule
from observe.incidents import actions
from observe.incidents.models import Incident
from observe.operations.apply.sections import apply
from observe.pipeline import flow
from observe.slas.forecasting.risk import forecast_due
from observe.slas.judging.due import judge_due
from observe.slas.models import Sla
from observe.web import urls as web_urls
from tests.support.events import send
from tests.support.world import ask_once
from tests.web.crawl import crawl, shape
from tests.web.warehouse import HOSTILE, Warehouse

NOT_PAGES = ("login/", "unsent/", "assets/", "/preview/", "/names/")


@pytest.fixture
def admin(sign_in):
    return sign_in("admin")


@pytest.fixture
def fill(admin, api, make_user, time_machine):
    def grow(warehouse, size):
        assert apply(warehouse.settings(size)).errors == []
        send(*warehouse.events(size))
        since = timezone.now() - timedelta(days=size)
        Sla.objects.update(since=since, judged_until=since)
        ask_once()
        judge_due()
        forecast_due()
        flow.drain()
        time_machine.move_to(timezone.now() + timedelta(minutes=6))
        ask_once()  # A check's page traces a second failure afresh, so the connection's checks fail twice at any size.
        flow.drain()
        compose()
        for n in range(size):
            user = make_user("editor", f"user-{size}-{n}")
            tokens.create(warehouse.text("token")[:100], "read")
            assert (
                api().post("/api/v1/lineage", {"eventTime": warehouse.text("soon")}, "application/json").status_code
                == 400
            )
            for incident in Incident.objects.filter(state="open"):
                actions.comment(incident, warehouse.text("Looking"), str(user))
                actions.assign(incident, user, str(user))

    return grow


def tab_of_checks():
    """Only one table has checks through a connection, and a crawl may not come to it."""
    return f"/datasets/{CheckRule.objects.first().name_id}/?tab=checks"


def text_at(client, address):
    reply = client.get(address, follow=True)
    assert reply.status_code == 200, address
    text = reply.getvalue().decode()
    return text if "html" in reply["Content-Type"] else ""


@pytest.mark.slow
def test_no_page_makes_more_queries_as_the_data_grows(admin, fill, time_machine):
    def visit(address, counts):
        cache.clear()
        with CaptureQueriesContext(connection) as made:
            text = text_at(admin, address)
        counts[address] = len(made)
        return text

    # Ids follow from times, and their order decides which of a page's loads find their rows cached.
    time_machine.move_to(datetime(2026, 3, 4, 16, tzinfo=UTC), tick=False)
    warehouse, before, after = Warehouse(), {}, {}
    fill(warehouse, 3)
    pages = crawl(lambda address: visit(address, before), each=3, first=[tab_of_checks()])

    fill(warehouse, 9)

    for address in pages:
        visit(address, after)
    # A list that was empty may now need its one query. A query for each row would add at least five.
    assert {address: (before[address], count) for address, count in after.items() if count > before[address] + 1} == {}
    visited = {resolve(address.partition("?")[0]).route for address in pages}
    routes = {str(url.pattern) for url in web_urls.urlpatterns}
    for route in routes - visited:
        if not any(part in route for part in NOT_PAGES):
            example = "/" + "/".join("1" if part.startswith("<") else part for part in route.split("/"))
            assert admin.get(example).status_code == 405, f"No test reaches {route}"


@pytest.mark.slow
def test_markup_from_events_and_people_stays_text_on_every_page(admin, fill):
    fill(Warehouse(HOSTILE), 2)

    pages = crawl(lambda address: text_at(admin, address), each=6, first=[tab_of_checks()])

    assert [address for address, text in pages.items() if "<img src=x" in text or "<script>alert" in text] == []
    showing = {shape(address)[0].split("/")[1] for address, text in pages.items() if "&lt;img src=x" in text}
    assert showing >= {"", "incidents", "lineage", "quality", "datasets", "checks", "jobs", "runs", "search", "connect",
                       "slas", "products", "alerts", "settings", "monitors", "report", "maintenance"}  # fmt: skip


def test_every_page_opens_before_there_is_any_data(admin):
    pages = crawl(lambda address: text_at(admin, address), each=1)

    for address in ("/", "/lineage/", "/datasets/", "/checks/", "/jobs/"):
        assert "Connect a pipeline" in pages[address]


@pytest.mark.parametrize("junk", ["\x00", "-1", "9" * 30, "²", "9999-12-31", "0001-01-01T00:00", "1:\x00"])
def test_a_mangled_address_never_breaks_a_page(admin, junk):
    send(*Warehouse().events(1))
    keys = "q page sort state status severity namespace owner tool dimension from to at depth column open more find tab"

    for path in (
        "incidents",
        "lineage",
        "lineage/find",
        "quality",
        "quality/export",
        "datasets",
        "checks",
        "jobs",
        "monitors",
        "monitors/tables",
        "search",
        "report",
        "report/export",
        "maintenance",
        "datasets/exposures",
    ):
        text_at(admin, f"/{path}/?{urlencode(dict.fromkeys(keys.split(), junk))}")
    for folder in ("incidents", "datasets", "checks", "jobs", "runs", "events", "monitors", "lineage/panel"):
        assert admin.get(f"/{folder}/{quote(junk)}/").status_code == 404
