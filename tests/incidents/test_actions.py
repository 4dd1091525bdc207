"""What people do, through the API, and that it outlives a rebuild."""

import pytest

from observe.pipeline import flow
from observe.pipeline.rebuild import begin_rebuild
from observe.quality.models import Check
from tests.support.chain import MART, MIDDLE, SOURCE, builds, check, days, not_null
from tests.support.derived import open_incidents
from tests.support.events import NAMESPACE, send


@pytest.fixture
def client(api):
    send(*days(True, False))
    return api()


@pytest.fixture
def act(client):
    key = open_incidents()[0].id

    def post(action=None, **body):
        url = f"/api/v1/incidents/{key}"
        return (client.post(f"{url}/{action}", body, "application/json") if action else client.get(url)).json()

    return post


def test_every_action_is_on_the_timeline_and_survives_a_rebuild(act, client, make_user):
    make_user("editor")
    client.patch(f"/api/v1/checks/{Check.objects.get().id}", {"severity": "fatal"}, "application/json")
    act("acknowledge")
    act("assign", username="editor")
    act("comments", text="Looking.")
    act("mute", until="2199-01-01T00:00Z")
    act("origin", dataset={"namespace": NAMESPACE, "name": MIDDLE}, cause="code_change", note="A macro changed.")
    flow.drain()
    before = act()
    assert [entry["kind"] for entry in before["timeline"]][2:] == [
        "acknowledged",
        "assigned",
        "comment",
        "muted",
        "origin",
    ]
    assert (before["state"], before["assignee"], before["acknowledged_by"], before["severity"]) == (
        "open",
        "editor",
        "token admin",
        "fatal",
    )
    begin_rebuild()
    flow.drain()
    assert act() == before


def test_a_stated_origin_overrides_the_ranking_until_it_is_withdrawn(act, client):
    def ranking():
        found = client.get(f"/api/v1/checks/{Check.objects.get().id}/trace").json()["candidates"]
        return [one["dataset"]["name"] for one in found]

    stated = act("origin", dataset={"namespace": NAMESPACE, "name": MIDDLE}, cause="code_change")
    send(*days(False, first=2))
    assert (act()["origin"], ranking()) == (stated["origin"], [MIDDLE, SOURCE, MART])
    assert act("origin", dataset=None)["origin"]["dataset"]["name"] == ranking()[0] == SOURCE


def test_resolved_by_hand_it_stays_so_until_a_new_failure_joins(act):
    assert act("resolve")["state"] == "resolved"
    send(*days(False, first=2))
    assert not open_incidents()
    send(*builds(3), check(MART, 3, not_null()), *days(False, first=4))
    assert act()["state"] == "open"


def test_a_wrong_action_says_why_and_a_read_token_can_do_none(act, api):
    assert act("comments", text=" ") == {"error": "a comment needs some text"}
    assert "future" in act("mute", until="2020-01-01T00:00Z")["error"]
    assert act("assign", username="nobody") == {"error": "there is no user nobody"}
    assert api("read").post(f"/api/v1/incidents/{act()['id']}/resolve").status_code == 403
