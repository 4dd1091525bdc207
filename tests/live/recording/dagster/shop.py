"""orders -> staging/orders -> revenue, with order_counts beside them. SHOP_FAULT says what goes wrong in a run."""

import os

import dagster as dg

FAULT = os.environ.get("SHOP_FAULT")
STAGED = dg.AssetKey(["staging", "orders"])
WARN = dg.AssetCheckSeverity.WARN


def table(source=None):
    """The integration sends no inputs, so column lineage in an asset's metadata is all that links it to its source."""
    columns = {"id": "integer", "amount": "numeric"}
    metadata = {"dagster/row_count": 20, "dagster/column_schema": dg.TableSchema.from_name_type_dict(columns)}
    if source:
        sources = {name: [dg.TableColumnDep(source, name)] for name in columns}
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(sources)
    return metadata


def nulls(fault, **options):
    count = 5 if fault == FAULT else 0
    return dg.AssetCheckResult(passed=not count, metadata={"column": "amount", "null_rows": count}, **options)


@dg.asset(check_specs=[dg.AssetCheckSpec(name, asset="orders") for name in ("has_rows", "id_is_unique")])
def orders():
    checks = [dg.AssetCheckResult(check_name=name, passed=True) for name in ("has_rows", "id_is_unique")]
    return dg.MaterializeResult(metadata={**table(), "uri": "s3://shop/orders"}, check_results=checks)


@dg.asset(key=STAGED, deps=[orders], retry_policy=dg.RetryPolicy(max_retries=1))
def staged_orders(context):
    if FAULT == "asset" or (FAULT == "first_try" and context.retry_number == 0):
        raise ConnectionError("The warehouse closed the connection")
    return dg.MaterializeResult(metadata=table(orders.key))


@dg.asset_check(asset=STAGED)
def amount_not_null():
    return nulls("check")


@dg.asset_check(asset=STAGED, blocking=True)
def id_is_unique():
    return dg.AssetCheckResult(passed=FAULT != "blocking_check")


@dg.asset_check(asset=STAGED)
def status_is_known():
    if FAULT == "check_raises":
        raise KeyError("status")
    return dg.AssetCheckResult(passed=True)


@dg.asset(deps=[STAGED])
def revenue():
    return dg.MaterializeResult(metadata=table(STAGED))


@dg.multi_asset_check(specs=[dg.AssetCheckSpec(name, asset=revenue) for name in ("near_forecast", "not_negative")])
def revenue_checks():
    yield dg.AssetCheckResult(check_name="near_forecast", passed=FAULT not in ("check", "warning"), severity=WARN)
    yield dg.AssetCheckResult(check_name="not_negative", passed=True)


@dg.asset(deps=[orders], output_required=False)
def order_counts():
    if FAULT != "nothing_to_do":
        yield dg.MaterializeResult()


@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))
def visits():
    if FAULT == "asset":
        raise FileNotFoundError("The day's file is missing")
    return dg.MaterializeResult()


@dg.observable_source_asset
def rates():
    return dg.ObserveResult(data_version=dg.DataVersion("1"), metadata=table())


CHAIN = dg.AssetSelection.assets(orders, staged_orders, revenue, order_counts)
definitions = dg.Definitions(
    assets=[orders, staged_orders, revenue, order_counts, visits, rates],
    asset_checks=[amount_not_null, id_is_unique, status_is_known, revenue_checks],
    jobs=[
        dg.define_asset_job("shop", CHAIN),
        dg.define_asset_job("shop_checks", dg.AssetSelection.checks_for_assets(staged_orders)),
        dg.define_asset_job("daily_visits", [visits]),
        dg.define_asset_job("observe_rates", dg.AssetSelection.assets(rates.key)),
    ],
    # Each step has its own process, as by default. One at a time keeps the order of the checks.
    executor=dg.multiprocess_executor.configured({"max_concurrent": 1, "start_method": {"forkserver": {}}}),
)
