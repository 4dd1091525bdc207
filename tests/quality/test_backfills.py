"""A check that reads one period says nothing of another."""

import random

import pytest

from tests.lineage.test_order import assert_order_is_irrelevant
from tests.support.derived import open_incidents, statuses
from tests.support.events import assertion, at, checked, event, send

pytestmark = pytest.mark.django_db


def check(minute, day, passes, dated=True):
    sql = "SELECT count(*) > 0 FROM t" + f" WHERE day = '{at(day=day):%Y-%m-%d}'" * dated
    period = {"nominalStartTime": at(day=day).isoformat(), "nominalEndTime": at(day=day + 1).isoformat()}
    result = checked("t", assertion("has_rows", success=passes))
    return event("audit", at(minute, day=50), inputs=[result], sql=sql, nominalTime=period)


def test_a_pass_for_an_old_period_leaves_todays_failure_until_today_passes():
    for one in (check(0, 48, False), check(1, 3, True), check(2, 4, True)):
        send(one)
    assert (statuses(), len(open_incidents())) == ({"has_rows": "failed"}, 1)
    send(check(3, 48, True))
    assert (statuses(), open_incidents()) == ({"has_rows": "passed"}, [])


def test_a_check_of_the_whole_table_counts_in_a_backfill_too():
    send(check(0, 48, False, dated=False), check(1, 3, True, dated=False))
    assert statuses() == {"has_rows": "passed"}


def test_the_order_of_events_is_irrelevant():
    pick = random.Random(3)
    assert_order_is_irrelevant([check(minute, pick.randrange(5), pick.random() < 0.6) for minute in range(14)], pick, 2)
