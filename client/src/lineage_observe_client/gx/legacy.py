"""Reports on the checkpoint result of the GreatExpectationsOperator (provider 0.2 and 0.3, GX 0.x)."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from lineage_observe_client.gx import batches, expectations
from lineage_observe_client.results import Dataset, Report


def reports_of(operator: Any, checkpoint_result: Any, fallback: Dataset | None) -> list[Report]:
    return [
        _report(operator, result.to_json_dict(), fallback) for result in checkpoint_result.list_validation_results()
    ]


def _report(operator: Any, document: dict[str, Any], fallback: Dataset | None) -> Report:
    meta = document["meta"]
    batch = meta["active_batch_definition"]
    source = operator.data_context.datasources[batch["datasource_name"]]
    executor = getattr(source, "execution_engine", None) or source.get_execution_engine()
    spec = {"table_name": batch["data_asset_name"], **meta["batch_spec"]}
    spec["query"] = operator.query_to_validate or spec.get("query")
    spec["partitioner_method"] = spec.get("splitter_method")
    report = batches.locate(spec, getattr(executor, "engine", None))
    is_whole = report.is_of_one_dataset and not spec["query"]
    if fallback and not report.datasets:
        report.datasets = [fallback]
    # GX 0.x moves the expectations that raised to the front, and has no ids. Sorting keeps their order stable.
    outcomes = sorted(document["results"], key=lambda each: _criteria(each["expectation_config"]["kwargs"]))
    expectations.fill(report, outcomes, label=None if is_whole else batch["data_asset_name"])
    if not operator.fail_task_on_validation_failure:
        report.results = [replace(result, severity="warn") for result in report.results]
    return report


def _criteria(arguments: dict[str, Any]) -> list[tuple[str, str]]:
    return sorted((key, str(value)) for key, value in arguments.items() if key != "batch_id")
