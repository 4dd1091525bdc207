"""The parts that the events of dbt's artifacts share."""

from datetime import datetime

from lineage.dbt.files import ArtifactError
from lineage.dbt.project import Node, Project
from lineage.events.interpret import COLOUR_CODE
from lineage.events.producers.dbt_reports import PRODUCER
from lineage.events.values import Json, mapping, string, strings


def event(at: datetime, **parts: object) -> Json:
    return {"eventTime": at.isoformat(), "producer": PRODUCER, **parts}


def job(project: Project, name: str, kind: str, **facets: Json) -> Json:
    job_type = {"processingType": "BATCH", "integration": "DBT", "jobType": kind}
    return {"namespace": project.job_namespace, "name": name, "facets": {"jobType": job_type} | facets}


def parent(named: str) -> Json:
    """Gives the run facets for a parent that is written as in `OPENLINEAGE_PARENT_ID`. A namespace may hold slashes."""
    if not named:
        return {}
    if len(parts := named.rsplit("/", 2)) < 3 or not all(parts):
        raise ArtifactError("`parent` must be NAMESPACE/JOB/RUN_ID")
    return {"parent": {"job": {"namespace": parts[0], "name": parts[1]}, "run": {"runId": parts[2]}}}


def build(project: Project, node: Node, body: Json, sql: str) -> Json:
    """Gives the job that builds a node, with its inputs and its output."""
    facets = {"dbt_node": {"unique_id": node.key, "original_file_path": string(body.get("original_file_path"))}}
    if sql and body.get("language") != "python":
        facets["sql"] = {"query": sql, "dialect": project.dialect}
    config = mapping(body, "config")
    settings: Json = {"materialized": node.materialized or node.kind}
    if node.materialized == "incremental":
        settings["incremental"] = {"strategy": config.get("incremental_strategy")} | {
            key: config.get(key) for key in ("unique_key", "full_refresh", "event_time", "batch_size")
        }
    return {
        "job": job(project, node.job, node.kind.upper(), **facets),
        "inputs": [project.dataset(parent) for parent in project.tables_read(node)],
        "outputs": [project.dataset(node, dbt_model={"config": settings})],
    }


def tags(body: Json) -> Json:
    return {"tags": [{"key": tag, "value": "true", "source": "DBT"} for tag in strings(body.get("tags"))]}


def plain(message: object) -> str:
    """Takes the terminal's colour codes out of a message."""
    return COLOUR_CODE.sub("", string(message)).strip()
