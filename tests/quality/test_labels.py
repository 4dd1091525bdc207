"""Checks and jobs are shown by what they are."""

import html
import re

import pytest

from lineage.events.facts import Definition
from lineage.events.labels.checks import check_label
from lineage.events.labels.jobs import job_label
from lineage.store.models import Dataset
from observe.catalog import search
from observe.incidents.models import Failure, Incident
from observe.quality.models import Check, Override
from tests.support.artifacts import files, post
from tests.support.events import assertion, at, checked, event, job_type, recording, send


@pytest.mark.parametrize(
    ("kind", "column", "arguments", "label"),
    [
        ("not_null", "id", {"column_name": "id", "model": "{{ ref('t') }}"}, "`id` not null"),
        ("accepted_range", "x", {"min_value": 3, "max_value": 60}, "`x` between 3 and 60"),
        ("accepted_range", "x", {"min_value": -0.5, "inclusive": False}, "`x` above -0.5"),
        ("accepted_range", "x", {"max_value": 0, "inclusive": True}, "`x` at most 0"),
        ("accepted_range", "x", {"max_value": "current_date"}, "`x` at most `current_date`"),
        ("accepted_range", "x", {}, "`x` within its range"),
        ("accepted_values", "x", {"values": ["a`b", 2]}, "`x` one of `ab`, 2"),
        ("accepted_values", "x", {"values": list(range(7))}, "`x` one of 0, 1, 2, 3 and 3 more"),
        ("accepted_values", "x", {}, "`x` one of its accepted values"),
        ("relationships", "x", {"to": "ref('users')", "field": "id"}, "`x` found in `users.id`"),
        ("relationships", "x", {"to": "ref('users', v=2)", "field": "id"}, "`x` found in `users.v2.id`"),
        ("relationships", "x", {"to": 'source("raw", "users")', "field": "id"}, "`x` found in `raw.users.id`"),
        ("relationships", "x", {}, "`x` found in its parent table"),
        ("expression_is_true", "", {"expression": "paid <=\n billed"}, "`paid <= billed`"),
        ("unique_combination_of_columns", "", {"combination_of_columns": ["a", "b"]}, "`a`, `b` unique together"),
        ("equal_rowcount", "", {"compare_model": "ref('raw')"}, "as many rows as `raw`"),
        ("expect_column_mean_to_be_between", "x", {"min_value": 1, "strictly": True}, "mean of `x` above 1"),
        ("between", "x", {"low": 0, "high": 5}, "`between` of `x` (`high` 5; `low` 0)"),
    ],
)
def test_a_generic_dbt_test_says_only_the_arguments_that_are_known(kind, column, arguments, label):
    name = f"package_{kind}_orders_{column}__60__3"
    assert check_label("dbt", name, column, Definition(kind, arguments=arguments), "0") == label


def test_a_filter_is_said_and_a_persons_name_is_kept():
    filtered = Definition("not_null", where="state = 'paid'")
    assert check_label("dbt", "not_null_orders_x", "x", filtered, "0") == "`x` not null where `state = 'paid'`"
    assert check_label("dbt", "paid_orders_have_x", "x", filtered, "0") == "`paid_orders_have_x`"
    assert check_label("dbt", "assert_singular_x", "", Definition("singular"), "0") == "`assert_singular_x`"


@pytest.mark.parametrize(
    ("kind", "column", "expected", "label"),
    [
        ("expect_column_values_to_not_be_null", "x", "0 unexpected", "`x` not null"),
        ("expect_column_values_to_not_be_null", "x", "mostly=0.95", "`x` not null (`mostly` 0.95)"),
        ("expect_column_values_to_be_in_set", "x", 'value_set=["a, b=c", "d"]', "`x` one of `a, b=c`, `d`"),
        ("expect_column_max_to_be_between", "x", "max_value=9, strict_max=true", "maximum of `x` below 9"),
        ("expect_column_values_to_match_regex", "x", "regex=^[A-Z]{2}$", "`x` matches `^[A-Z]{2}$`"),
        ("expect_table_row_count_to_be_between", "", "max_value=9, min_value=1", "row count between 1 and 9"),
        ("expect_table_row_count_to_be_between", "", "", "row count within its range"),
        ("expect_column_values_to_be_of_type", "x", "type_=INT", "`x` must be of type `INT`"),
        ("expect_column_values_to_not_match_like_pattern", "x", "", "`x` must not match like pattern"),
        ("expect_column_most_common_value_to_be_in_set", "x", "", "most common value of `x` must be in set"),
        (
            "expect_column_value_z_scores_to_be_less_than",
            "x",
            "threshold=3",
            "value z scores of `x` must be less than 3",
        ),
        ("expect_table_column_count_to_be_between", "", "min_value=3", "table column count at least 3"),
        ("expect_column_values_to_not_be_null", "", "", "column values must not be null"),
        ("unexpected_rows_expectation", "", "0 unexpected", "no unexpected rows"),
    ],
)
def test_an_expectation(kind, column, expected, label):
    assert check_label("great_expectations", kind, column, Definition(kind), expected) == label


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("x.expect_column_values_to_not_be_null", "`x` not null"),
        ("today: expect_column_values_to_not_be_null(x)", "`x` not null in `today`"),
        ("x.is_filled", "`x.is_filled`"),
    ],
)
def test_an_expectation_whose_name_says_more_than_its_type(name, label):
    assert check_label("great_expectations", name, "x", Definition("expect_column_values_to_not_be_null"), "") == label


@pytest.mark.parametrize(
    ("name", "kind", "column", "expected", "label"),
    [
        ("missing_count(x)", "not_null", "x", "missing_count(x) = 0", "`x` not null"),
        ("missing_percent(x)", "not_null", "x", "missing_percent(x) < 5%", "nulls in `x` below 5%"),
        ("row_count [today]", "row_count", "", "row_count between 1 and 9", "row count between 1 and 9 [`today`]"),
        ("avg(x)", "avg", "x", "warn when > 5, fail when > 9", "mean of `x` within its limits"),
        ("max_length(x)", "max_length", "x", "max_length(x) <= 2", "maximum length of `x` at most 2"),
        ("freshness(x)", "freshness", "x", "freshness(x) < 1d", "age of `x` below 1d"),
        ("No duplicate values", "unique", "x", "must be 0", "`x` unique"),
        ("No missing values", "not_null", "x", "must be less than 1 percent (warn)", "nulls in `x` below 1 percent"),
        ("Every order has one", "not_null", "x", "must be 0", "`Every order has one`"),
    ],
)
def test_a_soda_check(name, kind, column, expected, label):
    assert check_label("soda", name, column, Definition(kind), expected) == label


@pytest.mark.parametrize(
    ("name", "kind", "label"),
    [
        ("wh.marts.shop.orders.build.run", "model", "model `orders`"),
        ("wh.marts.shop.run", "model", "model `run`"),
        ("model.shop.fleet.v2", "model", "model `fleet.v2`"),
        ("wh.marts.shop.fleet.v2.build.test", "test", "tests of `fleet.v2`"),
        ("wh.raw.source.shop.stripe.payments.build.test", "test", "tests of source `stripe.payments`"),
        ("wh.raw.source.shop.stripe.payments.test", "test", "tests of source `stripe.payments`"),
        ("wh.marts.shop.history.build.snapshot", "snapshot", "snapshot `history`"),
        ("seed.shop.plans", "seed", "seed `plans`"),
        ("test.shop.assert_paid", "test", "test `assert_paid`"),
        ("unit_test.shop.orders.adds_tax", "", "unit test `adds_tax` of `orders`"),
        ("dbt-run-shop", "job", "project `shop`"),
        ("nightly", "job", "`nightly`"),
    ],
)
def test_a_dbt_job(name, kind, label):
    assert job_label(name, "dbt", kind) == label


def labels():
    return sorted(Check.objects.values_list("label", flat=True))


@pytest.mark.django_db
def test_airflows_column_checks_are_put_into_words_and_found_by_either_name():
    send(*recording("airflow-3.3/20_eight_checks_pass"))
    by_name = dict(Check.objects.values_list("name", "label"))
    assert by_name["MY_TEXT_COL.null_check"] == "`MY_TEXT_COL` not null"
    assert by_name["MY_TEXT_COL.distinct_check"] == "distinct values of `MY_TEXT_COL` at least 10"
    assert by_name["MY_NUM_COL.max"] == "maximum of `MY_NUM_COL` between 90 and 110"
    assert by_name["enough_rows"] == "`enough_rows`"
    for words in ("MY_NUM_COL.max", "maximum between 90"):
        assert [check.name for check in search.checks(words, 5, "")] == ["MY_NUM_COL.max"]


@pytest.mark.django_db
def test_two_checks_of_one_table_never_share_a_label():
    bare = assertion("not_null", "id", name="not_null")
    send(event("load", inputs=[checked("shop.orders", bare)]), event("other", inputs=[checked("shop.users", bare)]))
    assert labels() == ["`id` not null"] * 2
    send(event("audit", 1, inputs=[checked("shop.orders", bare)]))
    assert labels() == ["`id` not null", "`id` not null (`audit`)", "`id` not null (`load`)"]
    Override.objects.create(
        id=Check.objects.get(job__name="audit").id, retired=True, retired_at=at(2), changed_at=at(2)
    )
    send(event("load", 3, inputs=[checked("shop.orders", bare)]))
    assert labels() == ["`id` not null", "`id` not null", "`id` not null (retired)"]
    send(event("twice", inputs=[checked("shop.items", bare, bare)]))
    assert {"`id` not null (1 of 2)", "`id` not null (2 of 2)"} < set(labels())


@pytest.mark.django_db
def test_pages_show_no_generated_name(sign_in):
    for number in (3, 4, 7):
        post(files(number))
    client = sign_in()
    texts = [client.get(f"/incidents/{one.id}/").text for one in Incident.objects.all()]
    texts += [client.get(page).text for page in ("/", "/incidents/?state=all", "/checks/")]
    shown = re.sub(r"<[^>]*>", "", "".join(texts))
    assert '"member_id found in stg_members.member_id" failed on shop.analytics.loans' in html.unescape(shown)
    assert "relationships_" not in shown
    assert search.jobs("relationships_loans", 5, "")[0].label == (
        'test "`member_id` found in `stg_members.member_id`" of `loans`'
    )


@pytest.mark.django_db
def test_a_failure_keeps_the_limit_that_it_broke(sign_in):
    def result(minute, limit, success):
        kind = "expect_column_values_to_be_between"
        found = assertion(kind, "fine", success, name=kind, expected=f"max_value={limit}")
        return event("check", minute, inputs=[checked("shop.loans", found)])

    send(result(0, 3, False), result(1, 9, True))
    assert (labels(), Failure.objects.get().label) == (["`fine` at most 9"], "`fine` at most 3")
    assert Incident.objects.get().title.startswith('"fine at most 3" failed: ')
    listed = html.unescape(re.sub(r"<[^>]*>", "", sign_in().get("/incidents/?state=all").text))
    assert '"fine at most 3" failed on loans' in listed


@pytest.mark.django_db
def test_a_list_shows_the_names_of_jobs_that_share_a_label(sign_in):
    def shown():
        pages = (f"/datasets/{Dataset.objects.get().id}/", "/search/?q=orders")
        return [re.sub(r"<[^>]*>", "", client.get(page).text).count("wh.marts.shop.orders.build.run") for page in pages]

    client, model = sign_in(), job_type("DBT", "MODEL")
    send(event("wh.marts.shop.orders.build.run", outputs=["wh.marts.orders"], job_facets=model))
    assert shown() == [0, 0]
    send(event("wh.marts.shop.orders", 1, outputs=["wh.marts.orders"], job_facets=model))
    assert shown() == [1, 1]


@pytest.mark.django_db
@pytest.mark.parametrize("integration", ["SPARK", "AIRFLOW", "DBT"])
def test_an_assertion_without_a_name_is_labelled_with_its_column(integration):
    def unnamed(table, column):
        return checked(table, {"assertion": "is_positive", "column": column, "success": True})

    inputs = [unnamed("shop.orders", "total"), unnamed("shop.users", "age")]
    send(event("audit", inputs=inputs, job_facets=job_type(integration)))
    assert labels() == ["`is_positive` of `age`", "`is_positive` of `total`"]
