"""What to paste into each tool so that it sends its events here."""

import json
import shlex
from typing import NamedTuple

SPARK_LISTENER = "io.openlineage:openlineage-spark_2.12:1.40.1"
EXTRACTOR = "lineage_observe_client.airflow.extractor.GreatExpectationsExtractor"

PYTHON = """\
from datetime import datetime, timezone

from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.uuid import generate_new_uuid

client = OpenLineageClient(config={{"transport": {transport}}})
run = Run(str(generate_new_uuid()))

for state in (RunState.START, RunState.COMPLETE):
    client.emit(RunEvent(
        eventType=state,
        eventTime=datetime.now(timezone.utc).isoformat(),
        run=run,
        job=Job("python", "copy_orders"),
        inputs=[InputDataset("postgres://db:5432", "example.raw.orders")],
        outputs=[OutputDataset("postgres://db:5432", "example.marts.orders")],
    ))"""


class GuideStep(NamedTuple):
    words: str  # Text between backticks is shown as code.
    text: str = ""


class Guide(NamedTuple):
    key: str
    label: str
    steps: list[GuideStep]


def guides(url: str, token: str) -> list[Guide]:
    transport = json.dumps({"type": "http", "url": url, "auth": {"type": "api_key", "apiKey": token}})
    exports = f"export OPENLINEAGE_URL={shlex.quote(url)}\nexport OPENLINEAGE_API_KEY={token}"
    spark = {
        "extraListeners": "io.openlineage.spark.agent.OpenLineageSparkListener",
        "openlineage.namespace": "spark",
        "openlineage.transport.type": "http",
        "openlineage.transport.url": url,
        "openlineage.transport.auth.type": "api_key",
        "openlineage.transport.auth.apiKey": token,
    }
    settings = "".join(f"  --conf {shlex.quote(f'spark.{key}={value}')} \\\n" for key, value in spark.items())
    airflow = [
        GuideStep(
            "Install the provider beside Airflow 2.11 or 3. SQL checks report their results from common-sql 2.0 on.",
            'pip install apache-airflow-providers-openlineage "apache-airflow-providers-common-sql>=2"',
        ),
        GuideStep(
            "Set these for the scheduler and every worker, then restart them.",
            "export AIRFLOW__OPENLINEAGE__NAMESPACE=airflow\n"
            f"export AIRFLOW__OPENLINEAGE__TRANSPORT={shlex.quote(transport)}",
        ),
    ]
    submit = GuideStep(
        "Add the listener to your job. For a Spark built on Scala 2.13, write `_2.13`.",
        f"spark-submit --packages {SPARK_LISTENER} \\\n{settings}  your_job.py",
    )
    python = [
        GuideStep("Install the OpenLineage client.", "pip install openlineage-python"),
        GuideStep(
            "Report the start and end of a run, with what it reads and writes.", PYTHON.format(transport=transport)
        ),
    ]
    return [
        Guide("airflow", "Airflow", airflow),
        Guide("dbt", "dbt", _dbt(exports)),
        Guide("spark", "Spark", [submit]),
        Guide("python", "Python", python),
        Guide("checks", "Great Expectations and Soda", _checks(exports)),
    ]


def _dbt(exports: str) -> list[GuideStep]:
    return [
        GuideStep("Install our client beside dbt, from a clone of Lineage Observe.", 'pip install "./client[dbt]"'),
        GuideStep(
            "In the dbt project, send what dbt wrote after every run, also after one that failed.",
            f"{exports}\ndbt build\nobserve-client dbt",
        ),
        GuideStep(
            "Where you cannot install the client, `curl` does the same. Give it the warehouse's namespace, "
            "such as `postgres://HOST:PORT`, `snowflake://ACCOUNT` or `bigquery`.",
            'curl --fail-with-body -H "Authorization: Bearer $OPENLINEAGE_API_KEY" \\\n'
            "  -F manifest=@target/manifest.json -F run_results=@target/run_results.json \\\n"
            '  "$OPENLINEAGE_URL/api/v1/dbt/artifacts?namespace=postgres://db:5432"',
        ),
    ]


def _checks(exports: str) -> list[GuideStep]:
    return [
        GuideStep(
            "Great Expectations and Soda report through our client (Airflow's SQL checks do not need it). "
            "Install it from a clone of Lineage Observe, with the extra `airflow`, `gx`, `soda3` or `soda4`.",
            'pip install "./client[airflow]"',
        ),
        GuideStep(
            "In Airflow, this one setting makes the Great Expectations operators report every expectation.",
            f"export AIRFLOW__OPENLINEAGE__EXTRACTORS={EXTRACTOR}",
        ),
        GuideStep("Outside Airflow, say where the results go.", exports),
        GuideStep(
            "Then add the action to a Great Expectations checkpoint.",
            "from lineage_observe_client.gx.action import OpenLineageAction\n\n"
            'checkpoint = gx.Checkpoint(name="orders", validation_definitions=[...], actions=[OpenLineageAction()])',
        ),
        GuideStep(
            "For Soda, report a version 3 scan or a version 4 contract verification once it has run.",
            "from lineage_observe_client.soda import report_scan, report_verification\n\n"
            'report_scan(scan)  # Soda 3\nreport_verification(result, "data_source.yml")  # Soda 4',
        ),
    ]
