"""What dbt-ol's events show of a fault, although they hold no test's SQL, no seed and no unit test."""

import pytest

from tests.support.derived import open_incidents
from tests.support.events import send
from tests.support.models import build

pytestmark = pytest.mark.django_db

MODELS = {
    "stg_orders": "select id, plan_id, amount, tax from db.raw.orders",
    "stg_plans": "select id as plan_id, price, tier from db.raw.plans",
    "orders": "select o.id, o.amount / o.tax as ratio, o.amount, p.price as list_price, p.tier, k.label\n"
    "from db.m.stg_orders o left join db.m.stg_plans p on p.plan_id = o.plan_id\n"
    "left join db.seeds.kinds k on k.tier = p.tier",
}


def edited(old, new, model="orders"):
    assert old in MODELS[model]
    return MODELS | {model: MODELS[model].replace(old, new)}


def fails(*tests, models=MODELS):
    send(*build(MODELS, 0, tests), *build(models, 1, tests, failing=tests))
    return origin()


def origin():
    (incident,) = open_incidents()
    return incident.origin


def test_a_test_that_its_edit_renamed_is_an_edited_check():
    old, new = (
        [("orders", "accepted_range", "amount", f"accepted_range_orders_amount__{most}__0")] for most in (90, 9)
    )
    send(*build(MODELS, 0, old), *build(MODELS, 1, new, failing=new))
    assert (origin().dataset.name, origin().cause, origin().confidence) == ("db.m.orders", "check_change", "medium")


def test_a_test_that_now_accepts_more_values_does_not_fail_for_that():
    old, new = ([("orders", "accepted_values", "tier", f"accepted_values_orders_tier__{it}")] for it in ("a", "a__b"))
    send(*build(MODELS, 0, old), *build(MODELS, 1, new, failing=new))
    assert (origin().dataset.name, origin().cause) == ("db.raw.plans", "bad_data")


def test_rows_that_both_compared_tables_would_have_do_not_make_them_differ():
    test = ("stg_orders", "equal_rowcount", None, "dbt_utils_equal_rowcount_orders_ref_stg_orders_")
    assert fails(test).dataset.name == "db.raw.plans"


def test_a_moved_cast_can_put_a_ratio_out_of_range():
    test = ("orders", "accepted_range", "ratio")
    found = fails(test, models=edited("o.amount / o.tax", "cast(o.amount / o.tax as int)"))
    assert (found.dataset.name, found.cause, found.confidence != "high") == ("db.m.orders", "code_change", True)


@pytest.mark.parametrize("count", [1, 3])
def test_an_edit_that_may_only_coincide_is_not_sure_however_many_tests_fail(count):
    models = MODELS | {f"copy{n}": "select id, amount from db.m.orders" for n in range(count)}
    tests = [(f"copy{n}", "accepted_range", "amount") for n in range(count)]
    send(*build(models, 0, tests), *build(models | edited("o.amount,", "o.amount + 0 as amount,"), 1, tests, tests))
    assert (origin().dataset.name, origin().confidence) == ("db.m.orders", "medium")
    assert origin().evidence[-1] == "An edit can be harmless: it may instead have begun in `db.raw.orders`."


def test_a_table_that_had_never_shrunk_shows_which_input_lost_rows():
    models = {"plans": "select id as plan_id, price, tier from db.raw.plans"} | MODELS
    models |= {"stg_plans": "select * from db.m.plans"}
    tests = [("orders", "expression_is_true", None, "adds_up")]
    for day, count in enumerate([500, 500, 502, 499]):
        send(*build(models, day, tests, tests * (day == 3), rows={"plans": count}))
    assert (origin().dataset.name, origin().whole_rows) == ("db.raw.plans", True)


def test_skipped_models_show_the_seed_that_they_share():
    models = MODELS | {"labels": "select label from db.seeds.kinds"}
    tests = [("orders", "unique", "id"), ("labels", "unique", "label")]
    send(*build(models, 0, tests), *build(models, 1, tests, skipped=["orders", "labels"]))
    assert origin().summary.endswith("the seed `db.seeds.kinds` did not load, or fails a test.")


def test_only_the_facts_that_decide_lead():
    passing, failing = ("stg_orders", "not_null", "amount"), ("orders", "not_null", "amount")
    models = edited("o.amount,", "nullif(o.amount, 0) as amount,")
    send(*build(MODELS, 0, [passing, failing]), *build(models, 1, [passing, failing], [failing]))
    assert not any("passed" in sentence for sentence in origin().evidence) and len(origin().evidence) <= 3
    assert ['`amount` not null" passed on' in sentence for sentence in origin().background] == [True]
