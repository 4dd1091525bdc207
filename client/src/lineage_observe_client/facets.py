"""Turns reports into standard OpenLineage facets.

The facet classes are declared here because Airflow's constraints can pin an openlineage-python whose own classes
have no status, severity or values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import attrs
from openlineage.client.event_v2 import InputDataset
from openlineage.client.facet_v2 import InputDatasetFacet, RunFacet

from lineage_observe_client.results import Dataset, Report, Result

PRODUCER = f"pkg:generic/lineage-observe-client@{version('lineage-observe-client')}"


def _schema(release: str, file: str, definition: str | None = None) -> str:
    return f"https://openlineage.io/spec/facets/{release}/{file}.json#/$defs/{definition or file}"


@attrs.define
class _Assertions(InputDatasetFacet):
    assertions: list[dict[str, Any]]

    @staticmethod
    def _get_schema() -> str:
        return _schema("1-2-0", "DataQualityAssertionsDatasetFacet")


@attrs.define
class _Metrics(InputDatasetFacet):
    rowCount: int | None
    columnMetrics: dict[str, dict[str, int]]

    @staticmethod
    def _get_schema() -> str:
        return _schema("1-0-3", "DataQualityMetricsInputDatasetFacet")


@attrs.define
class _Subset(InputDatasetFacet):
    inputCondition: dict[str, Any]

    @staticmethod
    def _get_schema() -> str:
        return _schema("1-0-0", "BaseSubsetDatasetFacet", "InputSubsetInputDatasetFacet")


@attrs.define
class _Tests(RunFacet):
    tests: list[dict[str, Any]]

    @staticmethod
    def _get_schema() -> str:
        return _schema("1-0-2", "TestRunFacet")


def inputs(reports: Sequence[Report]) -> list[InputDataset]:
    """Returns one input for each dataset and partition, since a second facet of one name would replace the first."""
    groups: dict[tuple[Dataset, str], list[Report]] = {}
    for report in reports:
        for dataset in report.datasets:
            group = groups.setdefault((dataset, repr(report.partition)), [])
            if report.is_of_one_dataset:
                group.append(report)
    return [InputDataset(*dataset, inputFacets=_input_facets(group)) for (dataset, _), group in groups.items()]


def run_facets(reports: Sequence[Report]) -> dict[str, RunFacet]:
    tests = [_test(result) for report in reports if not report.is_of_one_dataset for result in report.results]
    return {"test": _Tests(tests, producer=PRODUCER)} if tests else {}


def _input_facets(reports: list[Report]) -> dict[str, InputDatasetFacet]:
    if not reports:
        return {}
    assertions = [_assertion(result) for report in reports for result in report.results]
    facets: dict[str, InputDatasetFacet] = {"dataQualityAssertions": _Assertions(assertions, producer=PRODUCER)}
    rows = next((report.row_count for report in reports if report.row_count is not None), None)
    nulls = {column: {"nullCount": count} for report in reports for column, count in report.null_counts.items()}
    if rows is not None or nulls:
        facets["dataQualityMetrics"] = _Metrics(rows, nulls, producer=PRODUCER)
    if partition := reports[0].partition:
        facets["subset"] = _Subset({"type": "partition", "partitions": [{"dimensions": partition}]}, producer=PRODUCER)
    return facets


def _assertion(result: Result) -> dict[str, Any]:
    own = {"assertion": result.kind, "success": result.status == "pass"}
    if len(result.columns) == 1:
        return {**own, "column": result.columns[0], **_shared_fields(replace(result, columns=()))}
    return {**own, **_shared_fields(result)}


def _test(result: Result) -> dict[str, Any]:
    return {"type": result.kind, **_shared_fields(result)}


def _shared_fields(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        "status": result.status,
        "severity": result.severity,
        "expected": result.expected,
        "actual": result.actual,
        "description": result.description,
        "content": result.content,
        "contentType": result.content_type if result.content else None,
        "params": {
            "tool": result.tool,
            "error": result.error,
            "columns": list(result.columns) or None,
            "partition_clause": result.partition_clause,
        },
    }
