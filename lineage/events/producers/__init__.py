"""A module for each producer whose events need more than the standard to be read rightly."""

from collections.abc import Callable
from typing import NamedTuple

from lineage.events.attempts import Attempt
from lineage.events.event import ParsedEvent
from lineage.events.facts import RunFact
from lineage.events.producers import airflow, cosmos, dagster, dbt, debezium, flink, great_expectations, spark, trino
from lineage.events.producers.reruns import Rerun


class Producer(NamedTuple):
    # This sees every event on its own, whoever sent it, before the events of a run are put together.
    prepare: Callable[[ParsedEvent], None] | None = None
    # If a producer recognises an attempt, it adjusts the facts that the standard facets gave.
    recognises: Callable[[Attempt, RunFact], bool] = lambda attempt, run: False
    adjust: Callable[[Attempt, RunFact], None] = lambda attempt, run: None
    # This sees the facts of all the attempts that were folded together, if the first is this producer's.
    relate: Callable[[list[RunFact]], None] = lambda runs: None
    rerun_command: Callable[[Rerun], str | None] = lambda rerun: None


# The keys are the names that jobs have in `integration`. The producers are applied in this order.
PRODUCERS = {
    "airflow": Producer(None, airflow.recognises, airflow.adjust, rerun_command=airflow.rerun_command),
    "dagster": Producer(dagster.prepare, dagster.recognises, dagster.adjust, dagster.relate),
    "dbt": Producer(dbt.drop_phantoms, dbt.recognises, dbt.adjust, rerun_command=dbt.rerun_command),
    "cosmos": Producer(cosmos.prepare, cosmos.recognises, cosmos.adjust),
    "debezium": Producer(debezium.prepare, debezium.recognises, debezium.adjust),
    "flink": Producer(flink.prepare),
    "great_expectations": Producer(
        great_expectations.prepare, great_expectations.recognises, great_expectations.adjust
    ),
    "spark": Producer(spark.prepare, spark.recognises, spark.adjust),
    "trino": Producer(trino.prepare, trino.recognises, trino.adjust),
}
# A check belongs to one of these tools, or else to "other".
CHECK_TOOLS = ("airflow", "dagster", "dbt", "great_expectations", "soda")
