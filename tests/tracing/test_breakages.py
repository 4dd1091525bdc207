"""A model that stops is traced to the column that stopped it, and only else to its job or its SQL."""

import pytest

from observe.tracing.errors import complaints
from tests.support.derived import open_incidents
from tests.support.events import send
from tests.support.models import build

pytestmark = pytest.mark.django_db

MODELS = {
    "stg_sales": "select id, shop_id, amount, cast(day as date) as sold_on from db.raw.sales",
    "stg_shops": "select id as shop_id, staff as people, area from db.raw.shops",
    "rates": "with joined as (select * from db.m.stg_sales left join db.m.stg_shops using (shop_id))\n"
    "select id, sold_on, amount / people as each, amount / nullif(area, 0) as dense from joined",
}
RETYPED = """Database Error in model rates (models/rates.sql)
  operator does not exist: numeric / text
  LINE 2: select id, sold_on, amount / people as each, amount / nul...
                                     ^"""
ZERO = "Database Error in model rates (models/rates.sql)\n  division by zero"


def origins():
    return [(one.origin.dataset.name, one.origin.column, one.origin.cause) for one in open_incidents()]


@pytest.mark.parametrize(
    ("model", "error", "origin"),
    [
        ("rates", ZERO, ("db.raw.shops", "staff", "bad_data")),
        ("rates", RETYPED, ("db.raw.shops", "staff", "schema_change")),
        ("rates", 'invalid input syntax for type date: "n/a"', ("db.raw.sales", "day", "bad_data")),
        ("stg_shops", 'column "area" does not exist', ("db.raw.shops", "area", "schema_change")),
        ("stg_shops", "", ("db.raw.shops", None, "schema_change")),
        ("rates", "canceling statement due to statement timeout", ("db.m.rates", None, "job_failure")),
    ],
)
def test_the_error_says_which_column_stopped_an_unchanged_model(model, error, origin):
    send(*build(MODELS, 0), *build(MODELS, 1, errors={model: error}))
    assert origins() == [origin]
    assert (open_incidents()[0].origin.confidence == "high") == (origin[2] == "job_failure")


@pytest.mark.parametrize(
    ("old", "new", "origin"),
    [
        ("select id,", "select id, 1 as one,", ("db.raw.shops", "staff", "bad_data")),
        ("nullif(area, 0)", "area", ("db.m.rates", None, "code_change")),
        ("nullif(area, 0)", "0", ("db.m.rates", None, "code_change")),
    ],
)
def test_an_edit_is_blamed_for_a_zero_only_if_it_touched_a_divisor(old, new, origin):
    edited = MODELS | {"rates": MODELS["rates"].replace(old, new)}
    send(*build(MODELS, 0), *build(edited, 1, errors={"rates": ZERO}))
    assert origins() == [origin]


def test_an_edit_that_reads_a_column_which_was_never_there_is_sure():
    edited = MODELS | {"stg_shops": MODELS["stg_shops"].replace("area", "size as area")}
    send(*build(MODELS, 0), *build(edited, 1, errors={"stg_shops": 'column "size" does not exist'}))
    assert (origins(), open_incidents()[0].origin.confidence) == ([("db.m.stg_shops", None, "code_change")], "high")


def test_models_that_fail_without_an_error_agree_on_the_column_that_both_compute_with():
    models = {
        "stg_shops": MODELS["stg_shops"],
        "wages": "select shop_id, people * 100 as wage from db.m.stg_shops",
        "sizes": "select shop_id, people > 9 as is_large from db.m.stg_shops",
    }
    send(*build(models, 0), *build(models, 1, errors={"wages": "", "sizes": ""}))
    assert [(table, cause) for table, _, cause in origins()] == [("db.raw.shops", "schema_change")]
    assert open_incidents()[0].origin.confidence != "high"


def test_a_null_that_a_macro_puts_for_a_missing_column_is_no_edit():
    filled = MODELS | {"stg_sales": MODELS["stg_sales"].replace("amount", "cast(null as numeric) as amount")}
    tests = [("rates", "not_null", "each")]
    send(*build(MODELS, 0, tests), *build(filled, 1, tests, failing=tests))
    assert origins() == [("db.raw.sales", "amount", "schema_change")]
    assert "no longer reads `db.raw.sales.amount`" in open_incidents()[0].origin.evidence[0]


@pytest.mark.parametrize(
    ("error", "part", "names"),
    [
        ("column s.Total does not exist", "columns", ("total",)),
        ("SQL compilation error: error line 3 at position 4\ninvalid identifier 'S.TOTAL'", "columns", ("total",)),
        ("Unrecognized name: total; Did you mean totals? at [3:5]", "columns", ("total",)),
        ("A column or function parameter with name `s`.`total` cannot be resolved.", "columns", ("total",)),
        ('Binder Error: Referenced column "total" not found in FROM clause!', "columns", ("total",)),
        ("No matching signature for operator * for argument types: STRING, INT64", "numbers", ()),
        ("Numeric value 'n/a' is not recognized", "casts", ("number",)),
        ("[DIVIDE_BY_ZERO] Division by zero.", "divisors", ()),
    ],
)
def test_the_errors_of_other_databases(error, part, names):
    assert complaints(error)[0][:2] == (part, names)
