"""The report's figures, its filters and files, and its weekly email."""

import csv
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from observe.alerts.reports.incidents import Durations
from observe.alerts.reports.models import Subscription
from observe.alerts.reports.report import Report
from observe.alerts.reports.weekly import send_due, subscribe
from observe.incidents import actions
from observe.pipeline.changes.environments import delete_environment, save_environment
from observe.scope.environments.models import Environment
from observe.scope.environments.specs import read_environment
from tests.support.derived import open_incidents, table
from tests.support.events import at, dataset, event
from tests.support.world import check, run, write

HOUR = 60
WEEK = (date(2026, 8, 31), date(2026, 9, 6))


def load(when):
    return event("load_orders", when, outputs=[dataset("orders", ownership={"owners": [{"name": "team:sales"}]})])


@pytest.fixture
def week(world):
    """Orders break for an hour, and again for three, which reopens the incident. Then they miss their SLA.

    A job fails and stays so, and a person corrects the origin of a third table's failure.
    """
    world.sla(deadline="06:00")
    for day, hours in enumerate([1, 3]):
        world.live(load(at(HOUR, day)), check("orders", at(HOUR + 10, day), False))
        world.go(at(HOUR + 15, day))
        actions.acknowledge(open_incidents()[0], "on-call")
        world.live(load(at(HOUR + 20, day)), check("orders", at(HOUR + 10 + hours * HOUR, day), True))
    world.live(*run("stock", at(600, 1), at(601, 1), "FAIL"), write("fx", at(610, 1)), check("fx", at(612, 1), False))
    stock, fx = open_incidents()
    actions.state_origin(stock, table("stock"), "job_failure", "", "on-call")  # This only confirms the trace.
    actions.state_origin(fx, table("fx"), "code_change", "", "on-call")
    world.go(at(7 * HOUR, 2))
    return world


@pytest.mark.slow
def test_the_figures_are_those_of_the_week(week):
    report = Report(*WEEK, UTC)
    assert (report.count, report.still_open, report.corrected, report.before.count) == (4, 3, 1, 0)
    assert {group.key for group in report.by_cause} == {"bad_data", "code_change", "job_failure", "stale"}
    assert {group.key: group.incidents for group in report.by_owner} == {"team:sales": 2, None: 2}
    assert [(origin.name, cause, times) for origin, cause, times in report.repeats] == [("orders", "bad_data", 2)]
    assert report.times["resolve"][:2] == (1, timedelta(hours=4))
    assert report.times["acknowledge"][:2] == (1, timedelta(minutes=5))
    assert report.records[2].to_detect == timedelta(minutes=2)
    assert report.records[0].to_detect == timedelta(minutes=10)  # This incident reopened.
    assert ([rate[1:] for rate in report.hit_rates], report.coverage) == ([(2, 3)], (2, 0, 1))

    sales = Report(*WEEK, UTC, owner="Sales")
    assert (sales.count, len(sales.records), len(sales.hit_rates), sales.coverage) == (2, 2, 1, (1, 0, 0))
    week.apply(environments={"name": "dev", "datasets": "orders"})
    assert [len(Report(*WEEK, UTC, name).hit_rates) for name in ("dev", "production")] == [1, 0]
    assert Report(*WEEK, UTC, "dev").count == 2
    first = date(2026, 9, 1)
    assert [len(Report(first, first, ZoneInfo(zone)).records) for zone in ("UTC", "America/Lima")] == [1, 0]


def test_the_slow_figure_is_that_of_nine_in_ten():
    assert Durations.of([None, *(timedelta(n) for n in range(1, 21))]) == (20, timedelta(10.5), timedelta(18))


@pytest.mark.slow
def test_the_files_hold_what_the_page_shows(week, sign_in):
    client = sign_in()

    def rows(name):
        body = client.get("/report/export/", {"table": name, "days": 7, "owner": "team:sales"}).getvalue()
        return list(csv.DictReader(body.decode("utf-8-sig").splitlines()))

    assert "2 incidents opened from 28 Aug 2026 to 3 Sep 2026" in client.get("/report/?days=7&owner=team:sales").text
    assert [(row["ending"], row["seconds_to_resolve"]) for row in rows("incidents")] == [
        ("recovered", "14400"),
        ("open", ""),
    ]
    assert [(row["met"], row["periods"]) for row in rows("slas")] == [("2", "3")]
    assert {"figure": "median_seconds_to_resolve", "of": "", "value": "14400"} in rows("totals")


@pytest.mark.slow
def test_a_subscriber_gets_one_email_each_monday_until_they_stop(week, sign_in):
    client = sign_in(email="lead@example.org", time_zone="Asia/Tokyo")
    for _ in range(2):
        assert "on Monday 7 September" in client.post("/report/subscription/?owner=sales", follow=True).text
    monday = datetime(2026, 9, 6, 23, tzinfo=UTC)

    def at_time(moment):
        week.jump(moment)
        for _ in range(2):
            send_due()
        week.tick()
        return week.subjects("lead@example.org")

    assert at_time(monday - timedelta(minutes=1)) == []
    assert at_time(monday) == ["[Weekly report] 2 incidents for sales in the week to 6 Sep 2026"]
    text = week.mail("lead@example.org")[0].get_body(["plain"]).get_content()
    assert all(words in text for words in ("Time to resolve: 4 h (median of 1)", "orders: Bad data", "to=2026-09-06"))
    assert at_time(monday + timedelta(days=23))[1:] == [
        "[Weekly report] 0 incidents for sales in the week to 27 Sep 2026"
    ]
    client.force_login(client.user)
    stop = {"stop": Subscription.objects.get().id}
    sign_in("admin").post("/report/subscription/", stop)
    assert Subscription.objects.exists()
    client.post("/report/subscription/", stop)
    assert len(at_time(monday + timedelta(days=28))) == 2


def test_a_deactivated_subscriber_gets_nothing(world, make_user):
    world.jump(subscribe(make_user(email="gone@example.org", is_active=False), "", "").due_at)
    send_due()
    world.tick()
    assert world.mailbox.messages == []


@pytest.mark.slow
def test_a_subscription_follows_its_environment_and_ends_with_it(week, make_user):
    week.apply(environments={"name": "dev", "datasets": "orders"})
    user = make_user(email="lead@example.org")
    due_at = subscribe(user, "dev", "").due_at
    renamed = read_environment({"name": "trial", "datasets": "orders"})
    save_environment(renamed, Environment.objects.get().id)
    week.jump(due_at)
    send_due()
    week.tick()
    assert week.subjects("lead@example.org") == ["[Weekly report] 2 incidents in the week to 6 Sep 2026"]
    subscribe(user, "production", "")
    delete_environment(renamed)
    assert Subscription.objects.get().environment == "production"
