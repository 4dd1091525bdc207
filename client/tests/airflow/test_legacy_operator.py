import pytest

from events import assertions, datasets, statuses


@pytest.fixture(scope="module")
def sent(run_dag):
    return run_dag("legacy")


def test_a_failed_task_carries_its_results(sent, postgres):
    event = sent.last("legacy.table")
    assert (event["eventType"], datasets(event)) == ("FAIL", [(postgres.namespace, "shop.raw.orders")])
    assert statuses(event) == {
        ("expect_column_values_to_not_be_null", "amount"): "fail",
        ("expect_column_values_to_be_unique", "note"): "fail",
        ("expect_table_row_count_to_be_between", None): "pass",
    }


def test_a_query_that_does_not_block_warns_on_its_table(sent):
    event = sent.last("legacy.query")
    assert event["eventType"] == "COMPLETE"
    assert [each["severity"] for each in assertions(event)] == ["warn"] * 3


def test_a_missing_dataframe_column_could_not_run(sent):
    tests = sent.last("legacy.frame")["run"]["facets"]["test"]["tests"]
    assert [test["status"] for test in tests] == ["pass", "error", "pass"]


def test_nothing_private_is_sent(sent):
    sent.assert_nothing_private()
