"""A table's page shows each column's profile, and only editors see values."""

import re
from datetime import date, timedelta
from html import unescape

import pytest
import yaml
from django.db import connection
from django.test.utils import CaptureQueriesContext

from observe.demo.shop import sources
from observe.incidents.models import Incident
from observe.monitors.models import Anomaly, Monitor
from observe.monitors.queries import coverage
from observe.web.monitors.sparklines import sparkline
from tests.support.derived import table
from tests.support.events import at, dataset, event
from tests.support.world import world  # noqa: F401
from tests.warehouses.conftest import make_shop, shop  # noqa: F401

BY_DAY = {"name": "visits", "time_column": "began_at", "history": "12d"}


@pytest.fixture
def visits(shop):  # noqa: F811
    """These are the demo's visits, with its fault on the last two days, and markup in the name of the device."""
    rows = [row for ago in range(11) for row in sources.visits(date(2026, 8, 31) - timedelta(days=ago), ago)[::3]]
    shop.fill("visits", sources.VISITS, rows)
    shop.run("UPDATE visits SET device = '<i>droid' WHERE device = 'android'")
    shop.world.jump(at(600))
    return shop


def page_of(client):
    return client.get(f"/datasets/{table('visits').id}/?tab=monitors").text


def snippet(text):
    return unescape(re.search(r'<div class="snippet"><pre[^>]*>(.*?)</pre>', text, re.DOTALL)[1])


@pytest.mark.slow
@pytest.mark.parametrize("show_values", [True, False])
def test_values_show_only_to_editors_and_the_sql_to_everyone(visits, sign_in, api, show_values):
    visits.connect(measure=True, show_values=show_values, tables=[BY_DAY])
    anomaly, incident = Anomaly.objects.get(), Incident.objects.get()
    tab, monitor = f"/datasets/{table('visits').id}/", anomaly.monitor.get_absolute_url()
    for role in ("viewer", "editor"):
        client = sign_in(role)
        for path in (tab, f"{tab}?tab=monitors", "/monitors/", monitor, incident.get_absolute_url()):
            text = client.get(path).text
            assert ("&lt;i&gt;droid" in text, "<i>droid" in text) == (show_values and role == "editor", False), path
        assert snippet(client.get(monitor).text) == anomaly.sql
    assert "<i>droid" in repr(visits.run(anomaly.sql))
    for scope in ("read", "admin"):
        (found,) = api(scope).get("/api/v1/anomalies").json()["items"]
        value = "<i>droid" if show_values and scope == "admin" else None
        assert (found["column"], found["segment"]) == ("seconds", {"column": "device", "value": value})


def test_each_column_has_one_line_and_one_chart_which_marks_its_unusual_days(visits, sign_in):
    visits.connect(measure=True, tables=[BY_DAY])
    client = sign_in()
    with CaptureQueriesContext(connection) as asked:
        text = page_of(client)
    assert len([one for one in asked if "monitors_measurement" in one["sql"]]) < 7
    lines = text.partition('id="columns"')[2].partition("</ul>")[0].split("<li>")[1:]
    names = [re.search(r'medium clip">(\w+)', line)[1] for line in lines]
    assert names == [column.split()[0] for column in sources.VISITS.split(", ")]
    marks = {
        name: re.search(r'class="odd" d="(.*?)"', line)[1].count("M") for name, line in zip(names, lines, strict=True)
    }
    assert marks == dict.fromkeys(names, 0) | {"seconds": 2}

    address = Monitor.objects.get(column="campaign").get_absolute_url()
    assert "<h2>Typical length</h2>" in client.get(address).text
    text = client.get(address, {"figure": "nulls"}).text
    assert ("<h2>Nulls</h2>" in text, "e+30" in text) == (True, False)
    assert client.get(address, {"figure": "x' OR 1"}).status_code == 200


@pytest.mark.slow
def test_the_suggested_time_column_can_be_pasted_into_the_connection(visits, sign_in):
    visits.connect(measure=True, tables=["visits"])
    client = sign_in()
    visits.connect(measure=True, tables=[*yaml.safe_load(snippet(page_of(client))), "visits"])
    assert Anomaly.objects.get().column == "seconds"
    assert "looks like its time column" not in page_of(client)


def test_the_changes_to_a_small_table_are_listed(shop, sign_in):  # noqa: F811
    shop.fill("visits", "id INT, name TEXT", [(1, "a"), (2, "b")])
    shop.connect(measure=True, tables=["visits"])
    shop.run("UPDATE visits SET name = 'c' WHERE id = 2")
    shop.later(hours=1)
    shop.later(minutes=6)
    assert "<code>name</code> changed in 1 row" in page_of(sign_in())


@pytest.mark.parametrize(
    ("values", "line"),
    [([0], "M300 40.0"), ([0, 0], "M0 40.0 300 40.0"), ([-4, 4], "M0 40.0 300 0.0"), ([99, 101], "M0 21.6 300 18.4")],
)
def test_a_small_chart_stays_inside_its_box_and_does_not_magnify_noise(values, line):
    assert f'<path d="{line}"/>' in sparkline([(at(day=day), value) for day, value in enumerate(values)], (), "", "")


@pytest.mark.slow
def test_a_column_whose_nulls_events_report_too_is_listed_once(visits, sign_in):
    visits.connect(measure=True, show_values=True, tables=[BY_DAY])
    metrics = {"dataQualityMetrics": {"rowCount": 9, "columnMetrics": {"campaign": {"nullCount": 5}}}}
    visits.world.send(event("check", 600, inputs=[dataset("visits") | {"inputFacets": metrics}]))
    reported, client = Monitor.objects.get(kind="nulls").get_absolute_url(), sign_in("editor")

    columns, _, others = page_of(client).partition("Other monitors")
    assert (columns.count(reported), others.count(reported)) == (1, 0)
    assert columns.count("Where not null:") == 1
    (kinds,) = coverage([table("visits")]).values()
    assert [one.kind for kind in kinds for one in kind.monitors if one.column == "campaign"] == ["column"]


@pytest.mark.slow
def test_a_table_is_not_called_good_on_a_day_of_its_history_that_was_bad(visits):
    visits.connect(measure=True, tables=[BY_DAY])
    assert (Anomaly.objects.get().at, Incident.objects.get().origin.good_at) == (at(720, -2), at(0, -2))
