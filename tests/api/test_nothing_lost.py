"""A post that stores nothing never looks like success, and shows on the Connect page."""

import json

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from lineage.ingest import warnings
from lineage.store.models import IngestWarning
from tests.support.events import event

ADDRESS = "http://127.0.0.1:8000/api/v1/lineage"
BODY = json.dumps(event("job"))


@pytest.fixture(autouse=True)
def no_earlier_refusals(db):
    warnings.refusals.write()
    IngestWarning.objects.all().delete()


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize("kind", ["application/json", "application/x-www-form-urlencoded", "text/plain"])
def test_a_post_to_a_wrong_path_is_an_error_that_names_the_address(method, kind):
    paths = "/ /lineage /lineage/ /login /login/ /settings/ /api/v1 /api/v1/ /api/lineage /api/v1/events /static/x"
    paths += " /api/v1/lineage/api/v1/lineage /lineage/api/v1/lineage /healthz /readyz/api/v1/lineage"
    for path in paths.split():
        reply = Client(enforce_csrf_checks=True).generic(method, path, BODY, kind)
        assert reply.status_code in (404, 405), path
        assert ADDRESS in reply.json()["error"], path


def test_a_post_to_a_route_that_only_reads_names_the_address(api):
    reply = api().post("/api/v1/datasets", BODY, "application/json")
    assert (reply.status_code, reply["Allow"], ADDRESS in reply.json()["error"]) == (405, "GET", True)


def test_a_page_that_is_read_still_redirects():
    assert Client().get("/lineage", follow=True).redirect_chain == [("/lineage/", 301), ("/login/?next=/lineage/", 302)]


def test_a_form_that_is_sent_after_its_session_ended_gets_a_page_that_says_so():
    page = "http://testserver/incidents/1/"
    reply = Client().post("/incidents/1/comment/", {"text": "On it"}, headers={"Referer": page})
    assert reply.status_code == 403
    assert "was not saved" in reply.text
    assert 'name="next" value="/incidents/1/"' in reply.text

    reply = Client().post("/slas/preview/", headers={"HX-Request": "true", "HX-Current-URL": page})
    assert (reply.status_code, reply["HX-Redirect"]) == (403, "/login/?next=/incidents/1/")


def test_refused_posts_are_counted_without_a_write_for_each_or_any_of_their_text(api, sign_in, monkeypatch):
    monkeypatch.setattr(warnings, "REFUSAL_WRITE_SECONDS", 10**9)
    reader = api("read")
    with CaptureQueriesContext(connection) as queries:
        for number in range(30):
            Client().post("/api/v1/lineage", BODY, "application/json", headers={"Authorization": f"Bearer odd{number}"})
        Client().post("/api/v1/lineage/batch", BODY, "application/json")
        Client().post("/odd", BODY, "application/json")
    assert all(query["sql"].startswith("SELECT") for query in queries)
    reader.post("/api/v1/lineage", BODY, "application/json")

    client = sign_in()
    for page in (client.get("/connect/problems/").text, client.get("/connect/").text):
        assert "30 posts had a token that is wrong or revoked" in page
        assert "1 post had no token" in page
        assert "1 post had a token that may only read" in page
        assert "1 post went to a wrong address" in page
    assert "odd" not in str(list(IngestWarning.objects.values()))


def test_what_was_not_understood_in_an_event_is_shown_and_bounded(api, sign_in, django_capture_on_commit_callbacks):
    client = api("ingest")

    def post(events):
        with django_capture_on_commit_callbacks(execute=True):
            assert client.post("/api/v1/lineage/batch", json.dumps(events), "application/json").status_code == 204

    post([event("job", state=f"STATE{number}") for number in range(300)])
    post([event("<b>job", state="DONE"), event("<b>job", state="DONE"), event("other", outputs=["a", ""])])

    page = sign_in().get("/connect/problems/").text
    assert "2 events: eventType &#x27;DONE&#x27; is not an OpenLineage event type" in page
    assert "1 event: outputs[1].name must be" in page
    assert "<b>job" not in page
    assert IngestWarning.objects.count() == warnings.KEPT
