"""The events of one DAG run, made by rewriting those that Airflow 3.3 sent for another DAG."""

import copy
import json
import uuid
from datetime import timedelta
from functools import cache

from tests.support.events import NAMESPACE, at, recording

RECORDED_DAG, RECORDED_ON = "eight_checks", "2026-12-31"
STATES = {"success": "success", "pass": "success", "fail": "failed", "error": "failed", "skipped": "upstream_failed"}
OPERATORS = "airflow.providers.common.sql.operators.sql"
SECONDS_A_TASK = 4


@cache
def _recorded():
    """The DAG's START, a task's START and the DAG's FAIL."""
    sent = recording("airflow-3.3/21_eight_checks_fail")
    own = {event["eventType"]: event for event in sent if event["job"]["name"] == RECORDED_DAG}
    task = next(event for event in sent if event["eventType"] == "START" and "airflow" in event["run"]["facets"])
    return own["START"], task, own["FAIL"]


def events(project, tasks, outcomes, day):
    text = json.dumps(_recorded()).replace(RECORDED_DAG, project.name).replace(RECORDED_ON, f"{at(day=day):%Y-%m-%d}")
    start, template, end = json.loads(text)
    dag_run = _run_id(project.name, day)
    after = {key: [other for other in tasks if key in tasks[other].get("after", [])] for key in tasks}
    shown = next(iter(start["job"]["facets"]["airflow"]["tasks"].values()))
    start["job"]["facets"]["airflow"]["tasks"] = {
        key: shown | {"downstream_task_ids": after[key], "operator": f"{OPERATORS}.{task['operator']}", "ui_label": key}
        for key, task in tasks.items()
    }
    parent = template["run"]["facets"]["parent"]
    start["run"]["runId"] = end["run"]["runId"] = parent["run"]["runId"] = parent["root"]["run"]["runId"] = dag_run

    sent = [start]
    for key, task in tasks.items():
        if outcomes[key].status != "skipped":
            begun = _task_start(template, project, key, task, outcomes[key], day)
            begun["run"]["facets"]["airflow"]["task"]["downstream_task_ids"] = str(after[key])
            sent += [begun, _task_end(begun, outcomes[key])]
    states = {key: STATES[outcome.status] for key, outcome in outcomes.items()}
    durations = {key: 0.0 if state == "upstream_failed" else SECONDS_A_TASK for key, state in states.items()}
    end["run"]["facets"]["airflowState"].update(tasksState=states, tasksDuration=durations)
    if "failed" not in states.values():
        end["eventType"], end["run"]["facets"]["airflowState"]["dagRunState"] = "COMPLETE", "success"
        del end["run"]["facets"]["errorMessage"]
    for number, event in enumerate([*sent, end]):
        event["eventTime"] = (at(1, day) + timedelta(seconds=number * SECONDS_A_TASK)).isoformat()
        details = event["run"]["facets"].get("airflow") or event["run"]["facets"]["airflowDagRun"]
        details["dagRun"]["start_date"] = start["eventTime"]
        details["dagRun"].pop("end_date", None)
    return [*sent, end]


def _run_id(name, day):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{name} {day}"))


def _facet(**fields):
    return {"_producer": _recorded()[0]["producer"], "_schemaURL": _recorded()[0]["schemaURL"]} | fields


def _task_start(template, project, key, task, outcome, day):
    event, found = copy.deepcopy(template), project.lineage[key]
    event["job"]["name"], event["run"]["runId"] = f"{project.name}.{key}", _run_id(f"{project.name}.{key}", day)
    event["job"]["facets"]["sql"]["query"] = task["sql"]
    airflow = event["run"]["facets"]["airflow"]
    airflow["taskUuid"] = event["run"]["runId"]
    airflow["taskInstance"]["log_url"] = airflow["taskInstance"]["log_url"].replace(airflow["task"]["task_id"], key)
    for field in ("column_mapping", "pass_value"):
        airflow["task"].pop(field, None)
    airflow["task"].update(task_id=key, upstream_task_ids=str(task.get("after", [])))
    airflow["task"].update(operator_class=task["operator"], operator_class_path=f"{OPERATORS}.{task['operator']}")
    if "columns" in task:
        airflow["task"]["column_mapping"] = task["columns"]
    if "pass_value" in task:
        airflow["task"]["pass_value"] = str(task["pass_value"])
    for side in ("inputs", "outputs"):
        event[side] = [_dataset(table, outcome.details["schemas"][table]) for table in found[side]]
    for output in event["outputs"]:
        fields = {column: _column_lineage(sources) for column, sources in found["columns"].items()}
        output["facets"]["columnLineage"] = _facet(dataset=[], fields=fields)
    return event


def _dataset(table, columns):
    fields = [{"fields": [], "name": name, "type": kind} for name, kind in columns]
    return {"namespace": NAMESPACE, "name": table, "facets": {"schema": _facet(fields=fields)}}


def _column_lineage(sources):
    fields = [{"namespace": NAMESPACE, "name": name, "field": field, "transformations": []} for name, field in sources]
    return {"inputFields": fields, "transformationDescription": "", "transformationType": ""}


def _task_end(start, outcome):
    event = copy.deepcopy(start) | {"eventType": "FAIL" if outcome.message else "COMPLETE"}
    if outcome.message:
        trace = f"Traceback (most recent call last):\n{outcome.message}"
        error = _facet(message=outcome.message, programmingLanguage="python", stackTrace=trace)
        event["run"]["facets"]["errorMessage"] = error
    if "assertions" in outcome.details:
        event["inputs"][0]["facets"]["dataQualityAssertions"] = _facet(assertions=outcome.details["assertions"])
    if "tests" in outcome.details:
        event["run"]["facets"]["test"] = _facet(tests=outcome.details["tests"])
    return event
