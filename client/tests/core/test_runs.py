import uuid
from datetime import datetime, timezone

import pytest
from openlineage.client.generated import base_subset_dataset as subset
from openlineage.client.generated import data_quality_assertions_dataset as quality
from openlineage.client.generated import data_quality_metrics_input_dataset as metrics
from openlineage.client.generated import test_run as tested

from events import datasets, facets_of
from lineage_observe_client.results import Dataset, Report, Result
from lineage_observe_client.runs import CheckRun, send

NOON = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)
ORDERS = Dataset("postgres://db:5432", "shop.raw.orders")
RESULT = Result("soda", "n", "not_null", "error", "warn", ("amount",), "0", "1", "d", "select 1", "sql", "why", "a = 1")


def run_of(*reports):
    return CheckRun("soda", "scan", reports, NOON, NOON)


def as_standard(facet, standard_class):
    """Raises on a field that the specification's generated class lacks or requires."""
    assert facet["_schemaURL"] == standard_class._get_schema()
    return standard_class(**{key: value for key, value in facet.items() if not key.startswith("_")})


def test_facets_are_the_standard_ones(events):
    send([run_of(Report([ORDERS], [RESULT], {"day": "2026-03-01"}, 20, {"amount": 2}), Report([], [RESULT]))])
    facets = facets_of(events.last("scan"), ORDERS.name)
    (assertion,) = as_standard(facets["dataQualityAssertions"], quality.DataQualityAssertionsDatasetFacet).assertions
    assert quality.Assertion(**assertion).success is False
    counts = as_standard(facets["dataQualityMetrics"], metrics.DataQualityMetricsInputDatasetFacet)
    assert (counts.rowCount, metrics.ColumnMetrics(**counts.columnMetrics["amount"]).nullCount) == (20, 2)
    condition = as_standard(facets["subset"], subset.InputSubsetInputDatasetFacet).inputCondition
    (partition,) = subset.PartitionSubsetCondition(**condition).partitions
    assert subset.Partition(**partition).dimensions == {"day": "2026-03-01"}
    (test,) = as_standard(events.last("scan.other")["run"]["facets"]["test"], tested.TestRunFacet).tests
    assert tested.TestExecution(**test).params["columns"] == ["amount"]


def test_results_without_a_dataset_are_kept_off_other_tables(events):
    send([run_of(Report([ORDERS], [RESULT]), Report([], [RESULT]))])
    assert "test" not in events.last("scan")["run"]["facets"]
    assert datasets(events.last("scan.other")) == []


def test_hangs_under_the_parent_in_the_environment(events, monkeypatch):
    parent = str(uuid.uuid4())
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", f"https://airflow.example/shop.scan/{parent}")
    send([run_of(Report([ORDERS], [RESULT]))])
    facet = events.last()["run"]["facets"]["parent"]
    assert (facet["job"]["namespace"], facet["job"]["name"]) == ("https://airflow.example", "shop.scan")
    assert facet["run"]["runId"] == parent


@pytest.mark.parametrize("value", ["nonsense", "a/b/not-a-uuid"])
def test_a_malformed_parent_costs_only_the_parent(events, monkeypatch, caplog, value):
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", value)
    send([run_of(Report([ORDERS], [RESULT]))])
    assert "parent" not in events.last()["run"]["facets"]
    assert "Ignoring OPENLINEAGE_PARENT_ID" in caplog.text
