"""The list of anomalies has one row for each incident."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from observe.incidents.models import Failure, Incident
from observe.monitors.models import Anomaly, Monitor
from observe.monitors.queries import count_by_state
from observe.pipeline.changes.monitors import mark_anomalies
from observe.web.monitors import groups
from tests.monitors.support import MART, RAW, STAGED, day_of, history
from tests.support.events import at

ALONE = [(f"db.raw.feed_{n}",) for n in range(3)]


@pytest.fixture
def listed(world, sign_in):
    """A thin load reaches three tables, and so do three unrelated loads of one table each."""
    chains = [(RAW, STAGED, MART), *ALONE]
    world.jump(at(30, 14))
    world.load(*(one for tables in chains for one in history(14, tables=tables)))
    world.send(*(one for tables in chains for one in day_of(14, rows=60, tables=tables)))
    viewer = sign_in("viewer")
    return lambda **query: viewer.get("/monitors/", query)


def tables(reply):
    return [[one.anomaly.dataset.name for one in (group.lead, *group.others)] for group in reply.context["groups"]]


def test_an_incident_is_one_row_that_the_anomaly_nearest_its_origin_leads(listed):
    reply = listed()

    assert sorted(tables(reply)) == [*map(list, ALONE), [RAW, MART, STAGED]]
    assert "2 more anomalies of this incident, 3 tables in all" in reply.text
    assert re.findall(r'class="spark".*?of which (\d+) unusual', reply.text) == ["1"] * 4
    assert all(reply.text.count(f'href="{one.get_absolute_url()}"') == 1 for one in Incident.objects.all())


def test_anomalies_in_no_incident_stand_alone(listed):
    Failure.objects.update(incident=None, effect_of=None)

    assert [len(names) for names in tables(listed())] == [1] * 6


def test_a_filter_keeps_only_the_anomalies_that_match_even_if_their_lead_does_not(listed):
    assert tables(listed(q=MART)) == [[MART]]
    assert "more anomal" not in listed(q=MART).text
    assert tables(listed(kind="schema")) == tables(listed(state="ended")) == []


def test_a_marked_anomaly_gives_up_the_lead_and_a_marked_incident_goes_last(listed, world):
    mark_anomalies(list(Anomaly.objects.filter(dataset__name__in=[RAW, *ALONE[0]])), "expected", "ada")
    world.tick()

    reply = listed()

    assert (tables(reply)[0][-1], tables(reply)[-1]) == (RAW, list(ALONE[0]))
    assert reply.text.count("Marked by ada") == 2
    assert "1 still going on" in reply.text
    assert sorted(tables(listed(state="ended"))) == [list(ALONE[0]), [RAW]]


def test_pages_never_split_an_incident_and_a_long_one_says_what_it_leaves_out(listed, monkeypatch):
    monkeypatch.setattr(groups, "GROUPS", 3)
    monkeypatch.setattr(groups, "MOST_LISTED", 2)

    first, second = listed(), listed(page=2)

    assert "1 to 3 of 4" in first.text
    assert sorted(tables(first) + tables(second)) == [*map(list, ALONE), [RAW, MART]]
    assert "And 1 more." in first.text


def test_more_rows_take_no_more_queries(listed):
    def count(**query):
        with CaptureQueriesContext(connection) as made:
            listed(**query)
        return len(made)

    assert count() == count(q="feed_0")


def test_the_chart_of_an_overdue_table_ends_in_the_wait_so_far(listed, world):
    world.send(*day_of(15, tables=ALONE[0]))
    world.go(at(day=16, minute=-60))

    charts = [group.chart for group in listed(kind="freshness").context["groups"]]

    assert charts
    assert all(re.search(r'class="odd" d="M300 0\.0h0"', chart) for chart in charts)


def test_a_column_that_is_profiled_and_has_its_nulls_reported_counts_once(listed):
    states = [("column", "amount", "learning"), ("nulls", "amount", "watching"), ("column", "id", "learning")]
    ids = list(Monitor.objects.values_list("id", flat=True)[:4])
    for id, (kind, column, state) in zip(ids, [*states, ("nulls", "note", "unusual")], strict=True):
        Monitor.objects.filter(id=id).update(subject=1, kind=kind, column=column, state=state)

    assert +count_by_state(Monitor.objects.filter(id__in=ids)) == {"watching": 1, "learning": 1, "unusual": 1}
