"""A file of orders becomes a report, past checks by Airflow, Great Expectations, Soda and dbt, and the gate."""

import csv
import os
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.sql.operators import sql
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, task
from great_expectations_provider.operators.validate_batch import GXValidateBatchOperator
from great_expectations_provider.operators.validate_checkpoint import GXValidateCheckpointOperator
from great_expectations_provider.operators.validate_dataframe import GXValidateDataFrameOperator
from lineage_observe_client.airflow.gate import QualityGateOperator

PIPELINE = Path(__file__).parents[1]
NAMESPACE = f"postgres://127.0.0.1:{os.environ['SHOP_PORT']}"
RAW_ORDERS = Asset(f"{NAMESPACE}/shop/raw/orders")


def tool(task_id, environment, folder, command):
    """Runs a command from that tool's own environment, as a child of this task."""
    settings = {
        "PATH": f"{os.environ['SHOP_TOOLS']}/{environment}/bin:{os.environ['PATH']}",
        "OPENLINEAGE_PARENT_ID": "{{ macros.OpenLineageProviderPlugin.lineage_parent_id(task_instance) }}",
    }
    return BashOperator(
        task_id=task_id, bash_command=command, cwd=str(PIPELINE / folder), env=settings, append_env=True
    )


def batch_of(context, table):
    source = context.data_sources.add_postgres("shop", connection_string=os.environ["SHOP_URL"])
    return source.add_table_asset(table, schema_name="analytics").add_batch_definition_whole_table("all")


def has_amounts(context):
    import great_expectations.expectations as gxe

    return gxe.ExpectColumnValuesToNotBeNull(column="gross_amount")


def has_plausible_ids(context):
    import great_expectations.expectations as gxe

    return gxe.ExpectColumnValuesToBeBetween(column="order_id", min_value=0)


def revenue_checkpoint(context):
    import great_expectations as gx

    unique = gx.expectations.ExpectColumnValuesToBeUnique(column="order_id")
    suite = context.suites.add(gx.ExpectationSuite("revenue", expectations=[unique]))
    definition = gx.ValidationDefinition(name="revenue", suite=suite, data=batch_of(context, "order_revenue"))
    definitions = [context.validation_definitions.add(definition)]
    return context.checkpoints.add(gx.Checkpoint(name="revenue", validation_definitions=definitions))


def delivered_ids():
    import pandas as pd

    return pd.read_csv(PIPELINE / "orders.csv", usecols=[0], names=["order_id"])


@task(outlets=[RAW_ORDERS])
def load_orders():
    with (PIPELINE / "orders.csv").open() as file:
        rows = [[value or None for value in row] for row in csv.reader(file)]
    hook = PostgresHook("shop")
    hook.run("TRUNCATE raw.orders")
    hook.insert_rows("raw.orders", rows, ["order_id", "amount", "ordered_on", "loaded_at"])


with DAG("shop"):
    on_table = {"conn_id": "shop", "table": "raw.orders"}
    raw_checks = [
        sql.SQLColumnCheckOperator(
            task_id="check_amounts", column_mapping={"amount": {"null_check": {"equal_to": 0}}}, **on_table
        ),
        sql.SQLTableCheckOperator(
            task_id="check_size", checks={"enough_rows": {"check_statement": "COUNT(*) >= 10"}}, **on_table
        ),
        sql.SQLIntervalCheckOperator(
            task_id="check_volume",
            date_filter_column="ordered_on",
            days_back=-1,
            metrics_thresholds={"COUNT(*)": 1.5},
            **on_table,
        ),
        sql.SQLCheckOperator(task_id="check_any_order", conn_id="shop", sql="SELECT COUNT(*) FROM raw.orders"),
        sql.SQLValueCheckOperator(
            task_id="check_order_count", conn_id="shop", sql="SELECT COUNT(order_id) FROM raw.orders", pass_value=60
        ),
        sql.SQLThresholdCheckOperator(
            task_id="check_largest_id",
            conn_id="shop",
            sql="SELECT MAX(order_id) FROM raw.orders",
            min_threshold=1,
            max_threshold=100,
        ),
        GXValidateDataFrameOperator(
            task_id="gx_delivery",
            configure_dataframe=delivered_ids,
            configure_expectations=has_plausible_ids,
            inlets=[RAW_ORDERS],
        ),
        tool(
            "soda3_scan",
            "soda3",
            "soda",
            "soda scan -d shop -c configuration.yml -srf results.json checks.yml; status=$?; "
            "observe-client soda results.json -c configuration.yml --checks checks.yml; exit $status",
        ),
    ]
    model_checks = [
        tool("dbt_test", "dbt", "dbt", "dbt-ol test"),
        GXValidateBatchOperator(
            task_id="gx_staging",
            configure_batch_definition=lambda context: batch_of(context, "stg_orders"),
            configure_expectations=has_amounts,
        ),
        GXValidateCheckpointOperator(task_id="gx_revenue", configure_checkpoint=revenue_checkpoint),
        tool("soda4_contract", "soda4", "soda", "python verify.py"),
    ]
    freshness = tool("dbt_freshness", "dbt", "dbt", "dbt source freshness; observe-client dbt-freshness")
    gate = QualityGateOperator(
        task_id="gate",
        namespace=NAMESPACE,
        table="shop.analytics.order_revenue",
        refuse_suspect=True,
        max_age=timedelta(hours=1),
        trigger_rule="all_done",
    )
    publish = sql.SQLExecuteQueryOperator(
        task_id="publish", conn_id="shop", sql="INSERT INTO report SELECT SUM(revenue) FROM analytics.order_revenue"
    )

    loaded = load_orders()
    loaded >> raw_checks >> gate
    loaded >> freshness >> tool("dbt_run", "dbt", "dbt", "dbt-ol run") >> model_checks >> gate >> publish
