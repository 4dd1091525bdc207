"""Rewrites the artifacts and dbt-ol's events of a recorded healthy build, so that they tell of another build."""

import json
import re
import textwrap
import uuid

from tests.support.events import at

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def report(build, outcomes, day):
    renamed, artifacts = build.pop("renamed", {}), build["artifacts"]
    nodes = artifacts["manifest"]["nodes"] | artifacts["manifest"]["unit_tests"]
    for result in artifacts["run_results"]["results"]:
        _write_result(result, nodes.get(result["unique_id"], {}), outcomes[result["unique_id"]])
    tests = {nodes[key]["name"]: outcome for key, outcome in outcomes.items() if key.startswith("test.")}
    build["events"] = [event for event in build["events"] if _write_event(event, nodes, outcomes, tests)]

    # The catalog is as old as the first build, because `dbt docs generate` ran only then.
    catalog, recorded_on = artifacts.pop("catalog", None), artifacts["run_results"]["metadata"]["generated_at"][:11]
    text = json.dumps(build).replace(recorded_on, f"{at(day=day):%Y-%m-%d}T")
    text = UUID.sub(lambda found: str(uuid.uuid5(uuid.UUID(found[0]), str(day))), text)
    for key, name in renamed.items():
        # A generic test's name and id are made from its arguments.
        text = text.replace(key.rpartition(".")[2], uuid.uuid5(uuid.NAMESPACE_OID, name).hex[:10])
        text = text.replace(nodes[key]["name"], name)
    build = json.loads(text)
    if catalog:
        build["artifacts"]["catalog"] = json.loads(json.dumps(catalog).replace(recorded_on, f"{at():%Y-%m-%d}T"))
    return build


def _write_result(result, node, outcome):
    result["status"] = outcome.status
    if outcome.status == "skipped":
        result.update(timing=[], execution_time=0, adapter_response={}, message=None, failures=None, compiled_code=None)
        result["compiled"] = result["compiled"] and False
        for field in ("compiled", "compiled_code", "extra_ctes", "extra_ctes_injected"):
            node.pop(field, None)
        node.update({field: None for field in ("build_path", "compiled_path") if field in node})
    elif outcome.status == "error":
        heading = f"Database Error in {node['resource_type']} {node['name']} ({node['original_file_path']})"
        body = textwrap.indent(f"{outcome.message}\ncompiled code at {node.get('build_path')}", "  ")
        result.update(adapter_response={}, failures=None, message=f"{heading}\n{body}")
    elif outcome.status == "fail":
        counted = f"Got {outcome.rows} result{'s' * (outcome.rows != 1)}, configured to fail if != 0"
        result.update(failures=outcome.rows, message=outcome.message or counted)
    elif outcome.status == "success":
        result["message"] = outcome.message
        result["adapter_response"].update(_message=outcome.message, rows_affected=outcome.rows)


def _write_event(event, nodes, outcomes, tests):
    """Returns whether dbt-ol would send the event."""
    facets = event["job"]["facets"]
    if facets["jobType"]["jobType"] == "JOB":
        failed = any(outcome.status in ("fail", "error") for outcome in outcomes.values())
    elif facets["jobType"]["jobType"] == "TEST":
        failed = _write_tests(event, outcomes, tests)
    else:
        key = facets["dbt_node"]["unique_id"]
        if outcomes[key].status == "skipped":
            return False
        facets["sql"]["query"] = nodes[key]["compiled_code"]
        failed = _write_model(event, outcomes[key])
    if failed and event["eventType"] == "COMPLETE":
        event.update(eventType="FAIL", outputs=[])
    return True


def _write_model(event, outcome):
    (output,) = event["outputs"]
    if not outcome.rows:
        output["outputFacets"] = {}
    elif outcome.rows > 0:
        output["outputFacets"].setdefault("outputStatistics", {})["rowCount"] = outcome.rows
    if outcome.status == "error":
        for dataset in [output, *event["inputs"]]:
            dataset["facets"].pop("dbt_exposures", None)
    return outcome.status == "error"


def _write_tests(event, outcomes, tests):
    verdicts = []
    for test in event["run"]["facets"].get("test", {}).get("tests", []):
        verdicts.append((test, outcomes[test["name"]]))
        test["status"] = "pass" if verdicts[-1][1].status == "pass" else "fail"
    for facets in (dataset.get(place, {}) for dataset in event["inputs"] for place in ("facets", "inputFacets")):
        for assertion in facets.get("dataQualityAssertions", {}).get("assertions", []):
            verdicts.append((assertion, tests[assertion["name"]]))
            assertion["success"] = verdicts[-1][1].status == "pass"
    for entry, outcome in verdicts:
        entry["actual"] = str(outcome.rows)
        if outcome.rows is None:
            del entry["actual"], entry["expected"]
    return any(outcome.status != "pass" for _, outcome in verdicts)
