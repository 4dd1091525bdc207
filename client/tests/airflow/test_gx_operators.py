import pytest

from events import assertions, datasets


@pytest.fixture(scope="module")
def sent(run_dag):
    return run_dag("stock")


def test_a_failed_task_carries_its_results(sent, postgres):
    event = sent.last("stock.batch")
    assert (event["eventType"], datasets(event)) == ("FAIL", [(postgres.namespace, "shop.raw.orders")])
    assert [(each["column"], each["status"], each["severity"]) for each in assertions(event)] == [
        ("amount", "fail", "warn"),
        ("note", "fail", "error"),
        ("gone", "error", "error"),
    ]
    sent.assert_nothing_private()


def test_a_batch_that_cannot_be_loaded_could_not_run(sent):
    (assertion,) = assertions(sent.last("stock.empty_day"))
    assert assertion["status"] == "error"
    assert "No available batches" in assertion["params"]["error"]


def test_a_checkpoint_reports_once_and_keeps_its_outlets(sent, postgres):
    event = sent.last("stock.checkpoint")
    assert [each["status"] for each in assertions(event)] == ["pass"]
    assert datasets(event, "outputs") == [(postgres.namespace, "shop.raw.approved")]
    assert not sent.closing("nightly.orders")


def test_a_join_beside_a_table_gets_a_child_run(sent):
    task, child = sent.last("stock.mixed"), sent.last("stock.mixed.other")
    assert [name for _, name in datasets(task)] == ["shop.raw.orders"]
    assert [name for _, name in datasets(child)] == ["shop.public.products", "shop.raw.orders"]
    assert child["run"]["facets"]["parent"]["run"]["runId"] == task["run"]["runId"]


def test_mapped_tasks_report_their_own_tables(sent):
    names = [[name for _, name in datasets(event)] for event in sent.closing("stock.tables")]
    assert sorted(names) == [["shop.raw.customers"], ["shop.raw.orders"]]


def test_a_dataframe_takes_its_inlet_as_its_dataset(sent):
    assert [each["status"] for each in assertions(sent.last("stock.frame"))] == ["pass"]


def test_mapped_dataframes_are_separate_checks(sent):
    tests = [test for event in sent.closing("stock.frames") for test in event["run"]["facets"]["test"]["tests"]]
    assert {test["name"][-3:]: test["status"] for test in tests} == {"[0]": "pass", "[1]": "fail"}


def test_without_the_extractor_the_action_hangs_under_the_task(run_dag):
    sent = run_dag("stock", extractor=False)
    tasks = {sent.last(job)["run"]["runId"] for job in ("stock.checkpoint", "stock.mixed")}
    assert {event["run"]["facets"]["parent"]["run"]["runId"] for event in sent.closing("nightly.orders")} == tasks
    assert datasets(sent.last("stock.batch")) == []
