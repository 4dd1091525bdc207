import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import pytest

from events import DUCKDB_ORDERS, assertions, by_check, datasets, facets_of
from lineage_observe_client.gx.action import OpenLineageAction

NOT_NULL = "expect_column_values_to_not_be_null"


@pytest.fixture
def context():
    return gx.get_context(mode="ephemeral")


@pytest.fixture
def source(context, postgres):
    return context.data_sources.add_postgres("shop", connection_string=postgres.url)


def orders(source):
    return source.add_table_asset("orders", table_name="orders", schema_name="raw")


def checkpoint_of(context, batch, *expectations):
    suite = context.suites.add(gx.ExpectationSuite("suite", expectations=expectations))
    definition = context.validation_definitions.add(gx.ValidationDefinition(name="daily", data=batch, suite=suite))
    checkpoint = gx.Checkpoint(name="shop", validation_definitions=[definition], actions=[OpenLineageAction()])
    return context.checkpoints.add(checkpoint)


def check(context, asset, *expectations):
    return checkpoint_of(context, asset.add_batch_definition_whole_table("all"), *expectations).run()


def test_reports_column_values_and_severity(context, source, postgres, events):
    check(
        context,
        orders(source),
        gxe.ExpectColumnValuesToNotBeNull(column="amount", description="Has an amount"),
        gxe.ExpectColumnMaxToBeBetween(column="amount", max_value=100, severity="warning"),
        gxe.ExpectTableRowCountToBeBetween(min_value=1, severity="info"),
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["id", "day"]),
    )
    event = events.last("shop.daily")
    assert (event["eventType"], datasets(event)) == ("COMPLETE", [(postgres.namespace, "shop.raw.orders")])
    found = assertions(event)
    assert [(a.get("column"), a["status"], a["severity"], a["expected"], a["actual"]) for a in found] == [
        ("amount", "fail", "error", "0 unexpected", "2 unexpected of 20"),
        ("amount", "fail", "warn", "max_value=100", "200"),
        (None, "pass", "info", "min_value=1", "20"),
        (None, "pass", "error", "0 unexpected", "0 unexpected of 20"),
    ]
    assert (found[0]["assertion"], found[0]["description"]) == (NOT_NULL, "Has an amount")
    assert found[3]["params"] == {"tool": "great_expectations", "columns": ["id", "day"]}
    metrics = facets_of(event, "shop.raw.orders")["dataQualityMetrics"]
    assert (metrics["rowCount"], metrics["columnMetrics"]) == (20, {"amount": {"nullCount": 2}})


def test_an_exception_is_could_not_run_and_keeps_its_position(context, source, events):
    check(
        context,
        orders(source),
        gxe.ExpectColumnValuesToNotBeNull(column="id"),
        gxe.ExpectColumnValuesToNotBeNull(column="gone"),
    )
    passed, broken = assertions(events.last())
    assert (passed["status"], broken["status"], broken["success"]) == ("pass", "error", False)
    assert '"gone"' in broken["params"]["error"]


def test_identity_survives_a_rebuilt_suite_and_an_edited_threshold(postgres, events):
    for mostly in (0.95, 0.5):
        context = gx.get_context(mode="ephemeral")
        source = context.data_sources.add_postgres("shop", connection_string=postgres.url)
        check(context, orders(source), gxe.ExpectColumnValuesToNotBeNull(column="amount", mostly=mostly))
    before, after = (by_check(event)[NOT_NULL, "amount"] for event in events.closing("shop.daily"))
    assert (before["status"], before["expected"]) == ("fail", "mostly=0.95")
    assert (after["status"], after["expected"]) == ("pass", "mostly=0.5")


def test_sends_no_value_from_the_rows(context, source, events):
    result = check(
        context,
        orders(source),
        gxe.ExpectColumnValuesToBeInSet(column="note", value_set=["a"]),
        gxe.ExpectColumnDistinctValuesToBeInSet(column="note", value_set=["a"]),
        gxe.ExpectColumnMostCommonValueToBeInSet(column="note", value_set=["a"]),
        gxe.ExpectColumnMaxToBeBetween(column="note", max_value=1),
        gxe.UnexpectedRowsExpectation(unexpected_rows_query="SELECT * FROM {batch}", description="Is empty"),
        gxe.UnexpectedRowsExpectation(unexpected_rows_query="SELECT note::int FROM {batch}"),
    )
    assert "private" in result.describe()
    assert [each["success"] for each in assertions(events.last())] == [False] * 6
    assert by_check(events.last())["Is empty", None]["content"] == "SELECT * FROM {batch}"
    events.assert_nothing_private()


@pytest.mark.parametrize(
    ("suffix", "table", "name"),
    [("", "products", "shop.public.products"), ("?options=-csearch_path%3Draw", "orders", "shop.raw.orders")],
)
def test_a_bare_table_is_in_the_default_schema(context, postgres, events, suffix, table, name):
    source = context.data_sources.add_postgres("shop", connection_string=postgres.url + suffix)
    check(context, source.add_table_asset(table), gxe.ExpectColumnValuesToBeUnique(column="id"))
    assert datasets(events.last()) == [(postgres.namespace, name)]


def test_a_daily_batch_is_a_partition(context, source, events):
    batch = orders(source).add_batch_definition_daily("by day", column="day")
    checkpoint = checkpoint_of(context, batch, gxe.ExpectTableRowCountToEqual(value=10))
    checkpoint.run(batch_parameters={"year": 2026, "month": 3, "day": 2})
    facets = facets_of(events.last(), "shop.raw.orders")
    assert facets["subset"]["inputCondition"]["partitions"] == [{"dimensions": {"day": "2026-03-02"}}]
    assert "dataQualityMetrics" not in facets


def test_a_query_of_one_table_is_checked_on_it_without_its_counts(context, source, events):
    asset = source.add_query_asset("large", query="SELECT * FROM raw.orders WHERE amount > 100")
    check(context, asset, gxe.ExpectColumnValuesToNotBeNull(column="amount"))
    assert list(by_check(events.last())) == [(f"large: {NOT_NULL}(amount)", "amount")]
    assert "dataQualityMetrics" not in facets_of(events.last(), "shop.raw.orders")


def test_a_join_is_one_check_over_its_tables(context, source, events):
    query = "SELECT o.amount FROM raw.orders o JOIN raw.customers c ON c.id = o.customer_id"
    check(context, source.add_query_asset("joined", query=query), gxe.ExpectColumnValuesToNotBeNull(column="amount"))
    assert [name for _, name in datasets(events.last())] == ["shop.raw.customers", "shop.raw.orders"]
    assert [test["status"] for test in events.last()["run"]["facets"]["test"]["tests"]] == ["fail"]


def check_prices(context, **asset_options):
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("prices", **asset_options)
    batch = asset.add_batch_definition_whole_dataframe("all")
    checkpoint = checkpoint_of(context, batch, gxe.ExpectColumnValuesToNotBeNull(column="price"))
    return checkpoint.run(batch_parameters={"dataframe": pd.DataFrame({"price": [1, 2]})})


def test_a_dataframe_is_reported_on_the_run(context, events):
    check_prices(context)
    (test,) = events.last()["run"]["facets"]["test"]["tests"]
    assert (test["name"], test["type"], test["status"]) == (f"prices: {NOT_NULL}(price)", NOT_NULL, "pass")


def test_a_dataframe_can_name_its_dataset(context, events):
    check_prices(context, batch_metadata={"openlineage_dataset": {"namespace": "s3://lake", "name": "prices"}})
    assert datasets(events.last()) == [("s3://lake", "prices")]


@pytest.mark.parametrize("in_folder", [True, False])
def test_a_file_is_its_own_dataset(context, events, tmp_path, in_folder):
    path = tmp_path / "prices.csv"
    path.write_text("price\n1\n")
    if in_folder:
        asset = context.data_sources.add_pandas_filesystem("files", base_directory=tmp_path).add_csv_asset("prices")
        batch = asset.add_batch_definition_path("all", path=path.name)
    else:
        asset = context.data_sources.add_pandas("files").add_csv_asset("prices", filepath_or_buffer=path)
        batch = asset.add_batch_definition_whole_dataframe("all")
    checkpoint_of(context, batch, gxe.ExpectColumnValuesToNotBeNull(column="price")).run()
    assert datasets(events.last()) == [("file", str(path))]


def test_a_saved_checkpoint_with_a_secret_in_a_variable_reports(postgres, events, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_URL", postgres.url)
    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    asset = orders(context.data_sources.add_postgres("shop", connection_string="${SHOP_URL}"))
    checkpoint_of(context, asset.add_batch_definition_whole_table("all"), gxe.ExpectTableRowCountToEqual(value=20))
    gx.get_context(mode="file", project_root_dir=tmp_path).checkpoints.get("shop").run()
    assert datasets(events.last()) == [(postgres.namespace, "shop.raw.orders")]


def test_a_refused_event_does_not_fail_the_checkpoint(context, events, caplog):
    events.status = 401
    assert check_prices(context).success
    assert "Check results were not reported" in caplog.text


def test_a_duckdb_table_is_named_as_dbt_names_it(context, events, duckdb_file):
    source = context.data_sources.add_sql("shop", connection_string=f"duckdb:///{duckdb_file}")
    check(context, source.add_table_asset("orders", table_name="orders"), gxe.ExpectTableRowCountToEqual(value=1))
    assert datasets(events.last()) == [DUCKDB_ORDERS]
