import pytest

from tests.support.chain import MART, MIDDLE, SOURCE, days
from tests.support.events import NAMESPACE, at, dataset, event, send


@pytest.fixture
def get(api):
    client = api("read")
    send(*days(True, False, True, False), event("elsewhere", outputs=[dataset("in/a", "s3://bucket")], run="a/b c"))
    return lambda route, **query: client.get(
        route if route.startswith("http") else f"/api/v1/{route}", query or None
    ).json()


def test_lists_go_on_page_by_page(get):
    first = get("datasets", limit=3)
    last = get(first["next"])
    assert (len(first["items"]), len(last["items"]), last["next"]) == (3, 1, None)


def test_datasets_are_found_by_any_spelling_of_their_namespace_and_part_of_their_name(get):
    assert [
        (row["name"], row["status"]) for row in get("datasets", namespace="postgresql://DB", q="MART")["items"]
    ] == [(MART, "error")]
    assert [row["status"] for row in get("datasets", namespace="s3a://bucket")["items"]] == ["unchecked"]


def test_depth_counts_dataset_hops(get):
    graph = get("graph", namespace=NAMESPACE, name=MART.upper(), direction="upstream", depth=1)
    names = {node["id"]: node["name"] for node in graph["nodes"]}
    assert {(names[edge["source"]], names[edge["target"]]) for edge in graph["edges"]} == {
        (MIDDLE, "build_mart"),
        ("build_mart", MART),
    }


def test_a_run_is_found_by_the_id_that_was_sent(get):
    assert get("runs/a/b c")["state"] == "completed"
    assert get("runs/unknown") == {"error": "not found"}


def test_a_check_has_its_history_and_any_past_failure_can_be_traced(get):
    (check,) = get("checks", status="failed", namespace=NAMESPACE)["items"]
    page = get(f"checks/{check['id']}/results", limit=3)
    assert [row["outcome"] for row in page["items"] + get(page["next"])["items"]] == [
        "failed",
        "passed",
        "failed",
        "passed",
    ]
    trace = get(f"checks/{check['id']}/trace", at=at(day=2).isoformat())
    assert trace["failed_at"].startswith("2026-09-02")
    assert [hop["dataset"]["name"] for hop in trace["candidates"][0]["path"]] == [SOURCE, MIDDLE, MART]


def test_incidents_are_filtered_by_state_and_namespace(get):
    (incident,) = get("incidents", state="open", namespace=NAMESPACE)["items"]
    assert (incident["origin"]["dataset"]["name"], incident["checks"]) == (SOURCE, [get("checks")["items"][0]["id"]])
    assert get("incidents", namespace="s3://bucket")["items"] == []


def test_a_wrong_parameter_is_named(get):
    assert get("checks", status="red")["error"].startswith("status:")
