"""Small events, the recorded ones, and a way to process them in this process."""

import json
import lzma
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lineage.ingest import log
from lineage.ingest.acceptance import accept
from observe.incidents.backlog import measure_backlog
from observe.pipeline import flow

DATA = Path(__file__).parent.parent / "data"
NAMESPACE = "postgres://db:5432"
START = datetime(2026, 9, 1, tzinfo=UTC)


def at(minute=0, day=0):
    return START + timedelta(days=day, minutes=minute)


def dataset(name, namespace=NAMESPACE, columns=None, rows=None, **facets):
    """`columns` is a list of names, or a dict of their types."""
    if columns:
        types = columns if isinstance(columns, dict) else dict.fromkeys(columns, "text")
        facets["schema"] = {"fields": [{"name": column, "type": kind} for column, kind in types.items()]}
    found = {"namespace": namespace, "name": name, "facets": facets}
    if rows is not None:
        found["outputFacets"] = {"outputStatistics": {"rowCount": rows}}
    return found


def assertion(kind, column=None, success=True, **fields):
    return {
        "assertion": kind,
        "name": f"{column}.{kind}" if column else kind,
        "column": column,
        "success": success,
    } | fields


def checked(name, *assertions, **options):
    return dataset(name, **options) | {"inputFacets": {"dataQualityAssertions": {"assertions": list(assertions)}}}


def event(job, when=0, state="COMPLETE", inputs=(), outputs=(), run=None, sql=None, job_facets=None, **run_facets):
    """`when` is a time, or minutes after START. A dataset may be given by its name alone."""
    facets = (job_facets or {}) | ({"sql": {"query": sql}} if sql else {})
    return {
        "eventType": state,
        "eventTime": (when if isinstance(when, datetime) else at(when)).isoformat(),
        "run": {"runId": run or str(uuid.uuid4()), "facets": run_facets},
        "job": {"namespace": "tests", "name": job, "facets": facets},
        "inputs": [dataset(one) if isinstance(one, str) else one for one in inputs],
        "outputs": [dataset(one) if isinstance(one, str) else one for one in outputs],
        "producer": "https://example.org/tests",
    }


def parent(job, run):
    return {"job": {"namespace": "tests", "name": job}, "run": {"runId": run}}


def recording(name):
    with lzma.open(DATA / f"{name}.jsonl.xz") as file:
        return [json.loads(line) for line in file]


def send(*events):
    """Stores and processes the events, as if they had been posted and a worker had then caught up."""
    log.append([accept(one) for one in events])
    flow.drain()
    assert measure_backlog().set_aside == 0


def lifecycle(change, previous=None):
    facet = {"lifecycleStateChange": change}
    if previous:
        facet["previousIdentifier"] = {"namespace": NAMESPACE, "name": previous}
    return {"lifecycleStateChange": facet}


def symlink(name, namespace=NAMESPACE):
    return {"symlinks": {"identifiers": [{"namespace": namespace, "name": name, "type": "TABLE"}]}}


def job_type(integration, kind="JOB", processing="BATCH"):
    return {"jobType": {"integration": integration, "jobType": kind, "processingType": processing}}


def column_lineage(namespace=NAMESPACE, **columns):
    """Each column comes with the tables and columns that feed it."""
    fields = {
        column: {"inputFields": [{"namespace": namespace, "name": name, "field": field} for name, field in sources]}
        for column, sources in columns.items()
    }
    return {"columnLineage": {"fields": fields}}
