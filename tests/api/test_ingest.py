import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client

from lineage.ingest import http
from lineage.store.models import Event, Rejection
from tests.support.events import event


@pytest.fixture
def post(api):
    client = api("ingest")

    def send(body, route="lineage", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return client.post(f"/api/v1/{route}", data, "application/json", headers=headers)

    return send


def test_a_repeat_is_dropped_however_it_is_laid_out(post):
    one = event("job")
    again = b"\xef\xbb\xbf" + json.dumps(dict(reversed(one.items())), indent=2).encode()
    replies = [post(one), post(again), post(gzip.compress(again), "lineage/", content_encoding="GZIP")]
    assert [reply.status_code for reply in replies] == [201, 200, 200]
    assert Event.objects.count() == 1


@pytest.mark.parametrize(
    "change",
    [
        {"eventType": None, "producer": None, "inputs": None},
        {"eventType": "complete", "run": {"runId": "check-17"}},
        {"eventTime": "2026-09-01 08:00:00.123456789"},
        {"eventTime": "2026-09-01T10:00+02:00[Europe/Berlin]"},
        {"run": {"runId": "r", "facets": {"metrics": {"mean": float("nan")}}}},
    ],
)
def test_loose_events_are_taken(post, change):
    assert post(event("job") | change).status_code == 201


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "not valid JSON"),
        (b"\xff{", "not valid JSON"),
        ([], "must be a JSON object"),
        ({"hello": 1}, "eventTime is missing"),
        (event("job") | {"eventTime": "0001-01-01T00:00+05:00"}, "eventTime must be"),
        (event("job") | {"job": None}, "job is missing"),
        (event("job") | {"job": {"name": "a"}}, "job.namespace"),
        (event("job") | {"run": {}}, "run.runId"),
        (event("job") | {"inputs": {}}, "inputs must be an array"),
        (event("job") | {"outputs": "a"}, "outputs must be an array"),
    ],
)
def test_what_is_no_event_is_refused_by_field_and_listed(post, api, body, reason):
    reply = post(body)
    assert reply.status_code == 400
    assert reason in reply.json()["error"]
    assert reason in Rejection.objects.get().reason
    assert api("read").get("/api/v1/status").json() == {"events": 0, "pending": 0, "rejected": 1, "set_aside": 0}


def test_a_rejected_body_is_redacted_even_where_it_was_cut_off(post):
    post(b'{"a": {"password": "hunter22"}, "b": {"api_key": "hunter22')
    excerpt = Rejection.objects.get().excerpt
    assert "api_key" in excerpt
    assert "hunter22" not in excerpt


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_refused(post, depth):
    assert post(b'{"a":' * depth + b"1" + b"}" * depth).status_code == 413


def test_size_is_limited_after_decompression(post):
    body = b" " * (http.MAX_BYTES + 1)
    assert post(gzip.compress(body, 1), content_encoding="gzip").status_code == 413
    assert post(body).status_code == 413


def test_an_event_of_many_megabytes_is_taken(post):
    assert post(event("spark", plan={"text": "x" * 23_000_000})).status_code == 201


def test_a_body_that_is_not_the_gzip_it_claims_is_refused(post):
    assert post(event("job"), content_encoding="gzip").status_code == 400


def test_a_batch_stores_its_good_members_and_names_the_rest(post):
    assert post([event("a"), event("b")], "lineage/batch").status_code == 204
    reply = post([{"hello": 1}, event("c")], "lineage/batch").json()
    assert (reply["status"], reply["summary"]["successful"]) == ("partial_success", 1)
    assert reply["failed_events"] == [{"index": 0, "reason": "eventTime is missing", "retriable": False}]
    assert Event.objects.count() == 3


def test_each_scope_opens_only_its_own_routes(api):
    body = json.dumps(event("job"))
    assert Client().post("/api/v1/lineage", body, "application/json").status_code == 401
    assert api("read").post("/api/v1/lineage", body, "application/json").status_code == 403
    assert api("ingest").get("/api/v1/datasets").status_code == 403
    assert [Client().get(f"/api/v1/{route}").status_code for route in ("checks", "openapi.json", "nothing")] == [
        401
    ] * 3


def test_posts_at_the_same_moment_are_each_stored_once(install):
    app = install()
    app.serve()
    events = [event("job", number) for number in range(100)]
    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(app.post, [one for one in events for _ in range(2)]))
    assert [sorted(statuses[start : start + 2]) for start in range(0, 200, 2)] == [[200, 201]] * 100
    assert app.get("status")["events"] == 100
