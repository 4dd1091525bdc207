"""The three Great Expectations 1.x operators."""

import os
import tempfile
from functools import partial

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from airflow.sdk import DAG, Asset
from great_expectations_provider.operators.validate_batch import GXValidateBatchOperator
from great_expectations_provider.operators.validate_checkpoint import GXValidateCheckpointOperator
from great_expectations_provider.operators.validate_dataframe import GXValidateDataFrameOperator

from lineage_observe_client.gx.action import OpenLineageAction


def table(context, name="orders"):
    source = context.data_sources.add_postgres("shop", connection_string=os.environ["SHOP_URL"])
    return source.add_table_asset(name, schema_name="raw")


def batch(context, name="orders"):
    return table(context, name).add_batch_definition_whole_table("all")


def suite(context):
    expectations = [
        gxe.ExpectColumnValuesToNotBeNull(column="amount", severity="warning"),
        gxe.ExpectColumnValuesToBeUnique(column="note"),
        gxe.ExpectColumnValuesToBeUnique(column="gone"),
    ]
    return gx.ExpectationSuite("suite", expectations=expectations)


def has_ids(context):
    return gxe.ExpectColumnValuesToNotBeNull(column="id")


def definition(context, name, data):
    stored = context.suites.add(gx.ExpectationSuite(name, expectations=[has_ids(context)]))
    return context.validation_definitions.add(gx.ValidationDefinition(name=name, data=data, suite=stored))


def checkpoint(context, with_join=False):
    definitions = [definition(context, "orders", batch(context))]
    if with_join:
        join = context.data_sources.get("shop").add_query_asset(
            "join", "SELECT id FROM raw.orders JOIN products USING (id)"
        )
        definitions.append(definition(context, "join", join.add_batch_definition_whole_table("all")))
    actions = [OpenLineageAction()]
    return context.checkpoints.add(gx.Checkpoint(name="nightly", validation_definitions=definitions, actions=actions))


def temporary_project():
    with tempfile.TemporaryDirectory() as folder:
        yield gx.get_context(mode="file", project_root_dir=folder)


def frame(*ids):
    return pd.DataFrame({"id": ids})


def asset(name):
    return Asset(f"{os.environ['SHOP_NAMESPACE']}/shop/raw/{name}")


with DAG("stock"):
    GXValidateBatchOperator(task_id="batch", configure_batch_definition=batch, configure_expectations=suite)
    GXValidateBatchOperator(
        task_id="empty_day",
        configure_batch_definition=lambda context: table(context).add_batch_definition_daily("daily", column="day"),
        configure_expectations=has_ids,
        batch_parameters={"year": 2020, "month": 1, "day": 1},
    )
    GXValidateBatchOperator.partial(task_id="tables", configure_expectations=has_ids).expand(
        configure_batch_definition=[partial(batch, name="orders"), partial(batch, name="customers")]
    )
    GXValidateCheckpointOperator(
        task_id="checkpoint",
        configure_checkpoint=checkpoint,
        context_type="file",
        configure_file_data_context=temporary_project,
        outlets=[asset("approved")],
    )
    GXValidateCheckpointOperator(task_id="mixed", configure_checkpoint=partial(checkpoint, with_join=True))
    GXValidateDataFrameOperator(
        task_id="frame", configure_dataframe=partial(frame, 1), configure_expectations=has_ids, inlets=[asset("orders")]
    )
    GXValidateDataFrameOperator.partial(task_id="frames", configure_expectations=has_ids).expand(
        configure_dataframe=[partial(frame, 1), partial(frame, None)]
    )
