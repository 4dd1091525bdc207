"""Reports on GX 1.x validation definitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lineage_observe_client.gx import batches, expectations
from lineage_observe_client.results import Dataset, Report


def report_of(definition: Any, result: Any, fallback: Dataset | None = None) -> Report:
    """`fallback` stands for data that has no name of its own, such as a dataframe."""
    document = result.to_json_dict()
    # GX lists the expectations that raised first. Position tells equal checks apart, so restore the suite's order.
    positions = {str(expectation.id): index for index, expectation in enumerate(definition.suite.expectations)}
    outcomes = sorted(document["results"], key=lambda each: positions.get(each["expectation_config"].get("id"), 0))
    return _report(definition, document["meta"]["batch_spec"], outcomes, fallback)


def report_of_crash(definition: Any, error: Exception, fallback: Dataset | None = None) -> Report:
    """Reports every expectation as an error, for a suite that could not run, as when its batch cannot be loaded."""
    info = {"raised_exception": True, "exception_message": str(error)}
    outcomes = [
        {"expectation_config": configuration.to_json_dict(), "success": False, "exception_info": info}
        for configuration in definition.suite.expectation_configurations
    ]
    asset = definition.asset
    spec = {"path": getattr(asset, "filepath_or_buffer", None), "query": getattr(asset, "query", None)}
    if asset.type == "table":
        spec["table_name"] = asset.qualified_name
    return _report(definition, spec, outcomes, fallback)


def _report(
    definition: Any, spec: Mapping[str, Any], outcomes: Sequence[Mapping[str, Any]], fallback: Dataset | None
) -> Report:
    asset, source = definition.asset, definition.data_source
    # GX masks the query in the batch spec that it hands out.
    query = getattr(asset, "query", None)
    report = batches.locate({**spec, "query": query}, source.get_engine() if hasattr(source, "get_engine") else None)
    is_whole = report.is_of_one_dataset and not query
    if dataset := batches.declared(asset.batch_metadata) or (None if report.datasets else fallback):
        report.datasets = [dataset]
    return expectations.fill(report, outcomes, label=None if is_whole else asset.name)
