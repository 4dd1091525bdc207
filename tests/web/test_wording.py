from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from lineage.events.facts import Column, Schema
from observe.common import durations
from observe.tracing.answer import ColumnChange
from observe.web import plots
from observe.web.changes import schema_changes, sql_changes
from observe.web.common import wording
from observe.web.common.charts import Chart, Series
from observe.web.templatetags.ui import ago, prose

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "leaf"),
    [
        ("shop.raw.orders", "orders"),
        ("in/2026/orders.csv", "orders.csv"),
        ("in/orders/", "orders/"),
        ("orders", "orders"),
        ("shop.marts.orders.build.run", "orders.build.run"),
        ("dag.load.query.2", "load.query.2"),
    ],
)
def test_a_name_keeps_its_table_part(name, leaf):
    assert wording.split_name(name) == (name.removesuffix(leaf), leaf)


def test_a_share_never_rounds_a_failure_away():
    assert [wording.percent(share) for share in (1, 0.99999, 0.5, 0.00001, 0)] == [
        "100%",
        "99.9%",
        "50.0%",
        "0.1%",
        "0%",
    ]


def test_spans_use_their_two_largest_units():
    assert [durations.span(seconds) for seconds in (0, 0.25, 59, 5400, 90061)] == [
        "0 s",
        "250 ms",
        "59 s",
        "1 h 30 min",
        "1 d 1 h",
    ]


def test_times_and_charts_follow_the_readers_zone(time_machine):
    time_machine.move_to(NOON + timedelta(hours=3))
    with timezone.override("Asia/Tokyo"):
        assert 'title="Sun 1 Mar 2026, 21:00:00 JST">3 h ago<' in ago(NOON)
        assert Chart("", [Series("", [NOON], [1])]).figure()["data"][0]["x"] == ["2026-03-01T21:00:00.000"]


def test_names_in_a_sentence_are_set_apart_and_stay_text():
    assert prose("`<a>` feeds `b`, 5` <b>", {"b": "/b/"}) == (
        '<code>&lt;a&gt;</code> feeds <a href="/b/"><code>b</code></a>, 5` &lt;b&gt;'
    )


@pytest.mark.parametrize(
    ("text", "number"),
    [("20", 20), ("(20,)", 20), ("(Decimal('1.50'),)", 1.5), ("-3e2", -300), ("(False,)", None), ("None", None),
     ("1e999", None), ("2026-03-01", None), ("(1, 2)", None), ("3 unexpected of 90", 3), ("id.null_check: 1", 1)],
)  # fmt: skip
def test_actual_values_are_read_as_producers_write_them(text, number):
    assert plots.as_number(text) == number


@pytest.mark.parametrize(
    ("text", "lines"),
    [("0", [0]), (">=10", [10]), (">= 90.0, <= 110.0", [90, 110]), ("between 1 and 5", [1, 5]), ("all truthy", []),
     ("0 to 7", [0, 7]), ("at least 5", [5]),
     (">= 2026-03-01", []), ("[1, 2, 3]", []), ("col2 is set", [])],
)  # fmt: skip
def test_expected_values_give_the_lines_of_a_chart(text, lines):
    assert plots.bounds(text) == lines


def test_limits_on_values_are_not_drawn_against_a_count_of_rows():
    assert plots.bounds("max_value=100, min_value=1", "40") == [1, 100]
    assert plots.bounds("max_value=100, min_value=1", "3 unexpected of 90") == []


def schema(*columns, partial=False):
    return Schema(tuple(Column(*column.split()) for column in columns), partial)


def test_schema_changes_are_added_dropped_and_retyped_columns():
    (change,) = schema_changes(
        [(NOON, schema("id int", "total int", "old text")), (NOON, schema("ID INT", "total text", "new date"))]
    )
    assert change.columns == [
        ColumnChange("total", "int", "text"),
        ColumnChange("new", None, "date"),
        ColumnChange("old", "text", None),
    ]


def test_a_partial_schema_is_no_change():
    versions = [
        schema("id", partial=True),
        schema("id int", "total int"),
        schema("id", partial=True),
        schema("id int", "total int"),
    ]
    assert schema_changes((NOON, version) for version in versions) == []


def test_a_templated_date_is_no_change_to_sql():
    texts = [
        "select a from t where d = '2026-03-01'",
        "SELECT a\nFROM t WHERE d = '2026-03-02'",
        "select b from t where d = '2026-03-03'",
    ]
    assert [change.run_id for change in sql_changes((NOON, run, text) for run, text in enumerate(texts))] == [2]
