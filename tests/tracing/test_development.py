"""A failure in a developer's copy of a model is not blamed on what production uses too."""

import pytest

from observe.quality.models import Check
from observe.tracing.trace import trace_check
from tests.support.dbt import invocation, troubled
from tests.support.events import assertion, at, checked, event, send

pytestmark = pytest.mark.django_db

NULLS = "not_null_orders_amount"
WAREHOUSE = "postgres://127.0.0.1:55871"


def run(name, day=0, hour=0, **rename):
    return invocation("default", name, day, hour, rename=rename)


def nulls_with_no_edit(schema, day, hour=0):
    """Gives a run with the usual SQL in which only the test for nulls fails."""
    events = run("prod", day, hour, analytics=schema)
    for table in (table for one in events for table in one["inputs"]):
        for facets in (table["facets"], table.get("inputFacets", {})):
            for result in facets.get("dataQualityAssertions", {}).get("assertions", ()):
                result |= {"success": False, "actual": "3"} if result["name"] == NULLS else {}
    return events


def source_check(day, hour, success):
    table = checked("wh.raw.orders", assertion("not_null", "amount", success, severity="warn"), namespace=WAREHOUSE)
    return event("audit", at(hour * 60, day), inputs=[table])


def candidates(schema, name=NULLS):
    return trace_check(Check.objects.get(name=name, dataset__name__startswith=f"wh.{schema}.")).candidates


def blamed(schema, name=NULLS):
    return [candidate.dataset.name for candidate in candidates(schema, name)]


def test_a_source_is_not_blamed_while_the_same_test_passes_in_production():
    send(*run("prod"), *nulls_with_no_edit("dbt_one", 0, 9))
    assert set(blamed("dbt_one")) == {"wh.dbt_one.orders", "wh.dbt_one.stg_orders"}
    first = candidates("dbt_one")[0]
    assert first.confidence != "high"
    assert "The same check passes on `wh.analytics.orders`" in first.evidence[-1]


def test_it_is_blamed_in_both_once_production_fails_too():
    send(*run("prod"), *run("dev", 0, 9), *nulls_with_no_edit("dbt_one", 1, 9))
    send(*nulls_with_no_edit("analytics", 1, 11))
    assert blamed("dbt_one")[0] == blamed("analytics")[0] == "wh.raw.orders"


@pytest.mark.parametrize("developer", ["dbt_one", "dev"])
def test_a_developers_pass_does_not_clear_the_source_of_productions_failure(developer):
    for day in range(3):
        send(*run("prod", day, 1), *run("dev", day, 9 if developer == "dbt_one" else 0, dbt_one=developer))
    send(*nulls_with_no_edit("analytics", 3, 1), *run("dev", 3, 2, dbt_one=developer))
    assert blamed("analytics")[0] == "wh.raw.orders"


def test_production_is_the_steadier_copy_even_if_a_developer_came_first():
    send(*run("dev", 0), *[one for day in (1, 2, 3) for one in run("prod", day)], *nulls_with_no_edit("dbt_one", 3, 9))
    assert "wh.raw.orders" not in blamed("dbt_one")


@pytest.mark.parametrize(("name", "schema"), [("dev_values", "dbt_one"), ("deferred_values", "dbt_two")])
def test_a_new_model_with_new_tests_blames_nothing_in_production(name, schema):
    new = {"mill.orders": "mill.sales", f"{schema}.orders": f"{schema}.sales", "_orders_amount": "_sales_amount"}
    new["relationships_orders"] = "relationships_sales"
    send(*run("prod"), *run(name, 0, 9, **new))
    assert {table.split(".")[1] for table in [*blamed(schema, "not_null_sales_amount"), *troubled()]} == {schema}


@pytest.mark.parametrize(("passed_before", "is_blamed"), [(True, True), (False, False)])
def test_a_check_on_the_source_counts_only_if_it_began_to_fail_after_productions_pass(passed_before, is_blamed):
    send(source_check(0, 0, passed_before), *run("prod", 0, 1))
    send(source_check(0, 8, False), *nulls_with_no_edit("dbt_one", 0, 9))
    assert (blamed("dbt_one")[0] == "wh.raw.orders") == is_blamed


def test_a_source_that_grows_as_it_always_does_is_not_blamed():
    for day in range(9):
        table = {"namespace": WAREHOUSE, "name": "wh.raw.orders"}
        size = {"outputFacets": {"outputStatistics": {"rowCount": 1000 + 500 * day}}}
        send(event("load", at(0, day), outputs=[table | size]), *run("prod", day, 1))
        send(*run("dev", day, 9) if day == 0 else ())
    send(*run("dev_values", 8, 9))
    assert {table.split(".")[1] for table in troubled()} == {"dbt_one"}


def test_a_tenants_own_source_stays_a_suspect():
    events = nulls_with_no_edit("tenant", 0, 1)
    for one in events:
        sql = one["job"]["facets"].get("sql", {})
        sql["query"] = sql.get("query", "").replace('"raw"', '"tenant_raw"')
        for table in one["inputs"]:
            table["name"] = table["name"].replace("wh.raw.", "wh.tenant_raw.")
    send(*run("prod"), *events)
    assert blamed("tenant")[0] == "wh.tenant_raw.orders"


def test_a_schema_that_has_taken_the_place_of_another_is_production():
    send(*[one for day in range(8) for one in run("prod", day, analytics="old" if day < 5 else "analytics")])
    send(*nulls_with_no_edit("analytics", 8))
    assert blamed("analytics")[0] == "wh.raw.orders"
