"""PagerDuty, Teams and escalation, against a receiver that is held to each service's documented rules."""

import json

import pytest

from observe.alerts.channels import teams
from observe.alerts.content import AlertContent, Line, Section
from observe.alerts.models import Destination, Message, Route
from observe.incidents import actions
from observe.operations.apply.sections import apply
from tests.support.derived import open_incidents
from tests.support.events import at
from tests.support.world import ON_CALL, check, run, write

KEY = "0123456789abcdef0123456789abcdef"
LEAD = "lead@example.org"


@pytest.fixture
def pager(receiver):
    receiver.status = 202
    return {"pagerduty": KEY, "pagerduty_url": f"{receiver.url}/v2/enqueue"}


def delivered(world, receiver):
    """Lets every message go at its destination's pace. Returns each action with its key, as PagerDuty reads them."""
    while Message.objects.filter(state="waiting", error="").exists():
        world.wait(1)
    found = []
    for event in (json.loads(body) for _, _, body in receiver.posts):
        assert (event["routing_key"], len(event["dedup_key"]) <= 255) == (KEY, True)
        if event["event_action"] == "trigger":
            payload = event["payload"]
            assert 0 < len(payload["summary"]) <= 1024 and payload["source"]
            assert payload["severity"] in ("critical", "error", "warning", "info")
        found.append((event["event_action"], event["dedup_key"]))
    return found


def breaks(world, minute=1, name="orders"):
    world.live(check(name, at(minute), False))
    world.wait(61)
    return open_incidents()[-1]


def test_a_page_is_triggered_acknowledged_resolved_and_reopened_under_one_key(world, receiver, pager, sign_in):
    world.apply(routes={"name": "on call"} | pager)
    incident = breaks(world)
    for _ in range(2):
        actions.acknowledge(incident, "on-call")
        world.tick()
    world.live(check("orders", at(10), True))
    breaks(world, 20)
    key = f"incident-{incident.id}"
    assert delivered(world, receiver) == [(action, key) for action in ("trigger", "acknowledge", "resolve", "trigger")]
    assert world.mail() == []
    assert KEY not in sign_in().get(Message.objects.first().get_absolute_url()).text + str(Message.objects.values())


def test_an_incident_that_is_acknowledged_early_or_muted_leaves_no_page_ringing(world, receiver, pager):
    world.apply(routes={"name": "on call", "emails": LEAD} | pager)
    world.live(check("orders", at(1), False))
    actions.acknowledge(incident := open_incidents()[0], "on-call")
    world.wait()
    actions.mute(incident, at(600), "on-call")
    world.live(check("orders", at(10), True))
    world.wait()
    assert [action for action, _ in delivered(world, receiver)] == ["trigger", "acknowledge", "resolve"]
    assert world.labels(LEAD) == ["Error"]


def test_a_burst_is_a_digest_by_email_and_a_page_for_each_incident(world, receiver, pager):
    world.apply(routes={"name": "on call", "emails": LEAD} | pager)
    world.send(*(check(f"table_{n}", at(0), False) for n in range(7)))
    world.wait()
    assert set(delivered(world, receiver)) == {("trigger", f"incident-{one.id}") for one in open_incidents()}
    assert (len(receiver.posts), world.labels(LEAD)) == (7, ["Digest"])


def test_the_pages_of_incidents_that_merge_are_all_resolved(world, receiver, pager):
    world.apply(routes={"name": "on call"} | pager)
    world.send(*(check(name, at(0), False) for name in ("raw", "mart")))
    world.wait()
    world.send(write("raw", at(-10)), write("mart", at(-5), ["raw"], sql="CREATE TABLE mart AS SELECT id FROM raw"))
    world.wait()
    assert len(open_incidents()) == 1
    world.live(check("raw", at(10), True), check("mart", at(10), True))
    world.wait()
    events = delivered(world, receiver)
    triggered, resolved = (sorted(key for action, key in events if action == one) for one in ("trigger", "resolve"))
    assert (len(triggered), resolved) == (2, triggered)


def test_a_429_is_tried_again_in_order_and_a_400_is_given_up(world, receiver, pager):
    world.apply(routes={"name": "on call"} | pager)
    receiver.status, receiver.reply_headers = 429, {"Retry-After": "600"}
    breaks(world)
    world.live(check("orders", at(3), True))
    world.go(at(8))
    assert len(receiver.posts) == 1
    receiver.status, receiver.reply_headers = 202, {}
    world.go(at(13))
    assert [action for action, _ in delivered(world, receiver)] == ["trigger", "trigger", "resolve"]
    receiver.status = 400
    breaks(world, 20, "stock")
    assert Message.objects.get(state="failed").error == "The receiver answered HTTP 400."


def test_a_warning_pages_nobody_and_still_reaches_the_default_recipients(world, receiver, pager):
    for day in range(-8, 0):
        world.load(*run("orders", at(60, day), at(120, day)))
    world.sla(deadline="03:00", warn_early=True)
    world.apply(routes={"name": "on call"} | pager)
    for minute in range(60, 180, 10):
        world.go(at(minute))
    assert (delivered(world, receiver), world.labels(ON_CALL)) == ([], ["At risk"])


@pytest.fixture
def escalating(world, pager):
    world.apply(routes={"name": "team", "emails": ON_CALL, "escalate": {"after": "15m", "emails": LEAD} | pager})
    return breaks(world)  # Its first alert goes at minute 2.


def test_an_incident_that_nobody_acknowledges_escalates_once_and_its_end_follows(world, receiver, escalating):
    world.go(at(16.9))
    assert (world.labels(), world.mail(LEAD), receiver.posts) == (["Error"], [], [])
    world.go(at(17))
    world.live(check("orders", at(30), False), check("orders", at(60), True))
    world.wait()
    assert world.subjects(LEAD)[0].startswith("[Error] Not acknowledged for 15 min: ")
    assert world.labels(LEAD) == world.labels() == ["Error", "Resolved"]
    assert [action for action, _ in delivered(world, receiver)] == ["trigger", "resolve"]


@pytest.mark.parametrize("action", ["acknowledge", "recover", "mute", "remove"])
def test_nothing_escalates_once_somebody_or_something_has_dealt_with_it(world, receiver, escalating, action):
    {
        "acknowledge": lambda: actions.acknowledge(escalating, "on-call"),
        "recover": lambda: world.live(check("orders", at(5), True)),
        "mute": lambda: actions.mute(escalating, at(600), "on-call"),
        "remove": lambda: world.apply(routes={"name": "team", "emails": ON_CALL}),
    }[action]()
    world.go(at(60))
    assert (world.mail(LEAD), receiver.posts) == ([], [])
    assert Destination.objects.filter(address=KEY).exists() == (action != "remove")


@pytest.mark.parametrize("before", [None, {"after": "9h", "emails": LEAD}, {"after": "5m", "emails": "a@example.org"}])
@pytest.mark.parametrize(("after", "waited"), [("15m", 30), ("40m", 40)])
def test_a_new_or_changed_escalation_applies_to_open_incidents(world, before, after, waited):
    route = {"name": "team", "emails": ON_CALL}
    world.apply(routes=route | ({"escalate": before} if before else {}))
    world.load(check("imported", at(0), False))
    breaks(world)
    world.go(at(32))
    world.apply(routes=route | {"escalate": {"after": after, "emails": LEAD}})
    assert len(world.mail(LEAD)) == (after == "15m")
    world.go(at(600))
    (subject,) = world.subjects(LEAD)
    assert subject.startswith(f"[Error] Not acknowledged for {waited} min: ") and world.labels() == ["Error"]


def test_the_time_counts_again_when_an_incident_reopens(world, escalating):
    world.live(check("orders", at(5), True))
    breaks(world, 10)
    world.go(at(25.9))
    assert world.mail(LEAD) == []
    world.go(at(26))
    assert world.labels(LEAD) == ["Error"]


def test_the_form_keeps_an_escalation_and_a_file_takes_its_key_from_a_variable(db, sign_in, monkeypatch):
    monkeypatch.setenv("PAGER", KEY)
    entry = {"routes": {"name": "team", "emails": ON_CALL, "escalate": {"after": "15m", "pagerduty": "${PAGER}"}}}
    assert not apply(entry).errors
    admin, address = sign_in("admin"), f"/settings/routes/{Route.objects.get().id}/"
    form = admin.get(address).context["form"]
    typed = {name: form[name].value() or "" for name in form.fields if name not in ("kinds", "products")}
    assert admin.post(address, typed).status_code == 302
    assert apply(entry).entries[0].action == "unchanged"
    assert "after 15 min to PagerDuty" in admin.get("/settings/routes/").text
    errors = admin.post(address, typed | {"escalate_pagerduty": "short"}).context["form"].errors
    assert list(errors) == ["escalate_pagerduty"]
    for wrong, words in [
        ({"after": "1m"}, "at least one of"),
        ({"after": "1m", "emails": ON_CALL}, "somebody who did not"),
    ]:
        assert words in str(apply({"routes": entry["routes"] | {"escalate": wrong}}).errors[0])


def test_teams_gets_a_card_in_which_names_stay_text(world, receiver):
    receiver.status = 202
    world.apply(routes={"name": "chat", "teams": f"{receiver.url}/workflows/1/invoke?api-version=1&sig=secret"})
    incident = breaks(world, name="[click](https://elsewhere.example)")
    ((path, headers, body),) = receiver.posts
    assert (path, headers["Content-Type"]) == ("/workflows/1/invoke?api-version=1&sig=secret", "application/json")
    (attachment,) = json.loads(body)["attachments"]
    card = attachment["content"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert {(block["type"], run["type"]) for block in card["body"] for run in block["inlines"]} == {
        ("RichTextBlock", "TextRun")
    }
    assert "[click](" in card["body"][0]["inlines"][0]["text"]
    assert card["actions"][0]["url"].endswith(incident.get_absolute_url())


@pytest.mark.parametrize("letter", ["a", "\N{GRINNING FACE}"])
def test_the_largest_alert_fits_a_teams_message(letter):
    lines = [Line(letter * 600, letter * 400, code=letter * 4000)] * 40
    content = AlertContent(
        **dict.fromkeys(("kind", "label", "url", "action"), "x"),
        tone="bad",
        title=letter * 300,
        summary=letter * 1000,
        facts=[("Origin", letter * 400)] * 8,
        sections=[Section("Evidence", lines)] * 10,
    )
    assert len(teams.render(content).encode()) < 28_000


def test_an_import_that_ends_an_incident_closes_its_page_and_the_next_failure_alerts_again(world, receiver, pager):
    world.apply(routes={"name": "on call", "emails": LEAD} | pager)
    incident = breaks(world)
    world.load(check("orders", at(2), True))
    world.wait()
    assert [action for action, _ in delivered(world, receiver)] == ["trigger", "resolve"]
    assert world.labels(LEAD) == ["Error"]
    assert breaks(world, 20) == incident
    assert [action for action, _ in delivered(world, receiver)] == ["trigger", "resolve", "trigger"]
    assert world.labels(LEAD) == ["Error", "Error"]
