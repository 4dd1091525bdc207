"""A module for each producer whose events need more than the standard to be read rightly."""

from collections.abc import Callable
from typing import NamedTuple

from lineage.events.attempts import Attempt
from lineage.events.event import ParsedEvent
from lineage.events.facts import Relation, RunFact
from lineage.events.producers import (
    airflow,
    connection,
    cosmos,
    dagster,
    dbt,
    dbt_names,
    dbt_reports,
    dbt_reruns,
    debezium,
    dlt,
    flink,
    great_expectations,
    prefect,
    spark,
    sqlmesh,
    trino,
)
from lineage.events.producers.reruns import Advice, Rerun
from lineage.events.values import Json


class Producer(NamedTuple):
    # This sees every event on its own, whoever sent it, before the events of a run are put together.
    prepare: Callable[[ParsedEvent], None] | None = None
    # This sees every attempt. If the attempt is this producer's, it corrects the facts that the standard facets gave.
    adjust: Callable[[Attempt, RunFact], None] = lambda attempt, run: None
    # This sees the facts of all the attempts that were folded together, if the first is this producer's.
    relate: Callable[[list[RunFact]], None] = lambda runs: None
    parses_sql: bool = False  # `adjust` parses a run's SQL, which can take seconds.
    advise: Callable[[Rerun], Advice] = lambda rerun: Advice()  # This says how to run a job again.
    unreported: str = ""  # This sentence says what can fail a whole run, and leave no error and no failed child.
    loads_tables_apart: bool = False  # A run may load only some of its job's tables, and mends only those.
    # The rest describes the tool's checks.
    counts_failing_rows: bool = False  # A check that expects 0 reports a count of failing rows.
    shares_source_checks: bool = False  # Every developer's runs report the same checks on a source.
    names_checks_by_arguments: bool = False  # An edit to a check's arguments gives it another name.
    # This finds the two tables of a referential check, given its name, column and arguments.
    relation: Callable[[str, str, Json], Relation] = lambda name, column, arguments: Relation()
    # This finds a check's arguments in its name, given its column. They may have lost signs and punctuation.
    arguments_in_name: Callable[[str, str], list[str]] = lambda name, column: []


NO_HABITS = Producer()
# The keys are the names that jobs have in `integration`. The producers are applied in this order.
PRODUCERS = {
    # A task that Cosmos made is an Airflow job, so the advice for Airflow goes through Cosmos.
    "airflow": Producer(None, airflow.adjust, advise=cosmos.advise),
    "dagster": Producer(dagster.prepare, dagster.adjust, dagster.relate),
    "dbt": Producer(
        dbt.prepare,
        dbt.adjust,
        parses_sql=True,
        advise=dbt_reruns.advise,
        unreported="No model or test that it reported failed. Without `--consume-structured-logs`, dbt-ol does not "
        "report a failed unit test, seed or hook, or a project that does not compile: dbt's own log says which it was.",
        counts_failing_rows=True,
        shares_source_checks=True,
        names_checks_by_arguments=True,
        relation=dbt_names.relation,
        arguments_in_name=dbt_names.arguments,
    ),
    connection.TOOL: Producer(None, connection.adjust, counts_failing_rows=True),
    "cosmos": Producer(cosmos.prepare, cosmos.adjust),
    "dbt_artifacts": Producer(dbt_reports.prepare, dbt_reports.adjust),
    "debezium": Producer(debezium.prepare, debezium.adjust),
    "dlt": Producer(dlt.prepare, dlt.adjust, loads_tables_apart=True),
    "flink": Producer(flink.prepare),
    "great_expectations": Producer(great_expectations.prepare, great_expectations.adjust),
    "prefect": Producer(None, prefect.adjust),
    "spark": Producer(spark.prepare, spark.adjust),
    "sqlmesh": Producer(sqlmesh.prepare, sqlmesh.adjust),
    "trino": Producer(trino.prepare, trino.adjust),
}
# A check belongs to one of these tools, or else to "other".
CHECK_TOOLS = ("airflow", connection.TOOL, "dagster", "dbt", "great_expectations", "soda", "sqlmesh")


def producer_named(name: str) -> Producer:
    """Finds the producer of a job's integration or a check's tool. One that is not known has no habits."""
    return PRODUCERS.get(name, NO_HABITS)
