"""What people say of anomalies and monitors: in the pages, the API and the file, twice, and undone."""

import pytest
from django.core.management import call_command

from observe.incidents.models import Incident
from observe.incidents.queries import datasets_with_status
from observe.monitors.models import Anomaly, Monitor, MonitorRule
from observe.operations.apply.sections import apply
from observe.pipeline import flow
from observe.slas.models import Sla
from tests.monitors.support import COLUMNS, MART, RAW, STAGED, day_of, learn
from tests.support.derived import open_incidents
from tests.support.events import NAMESPACE, at
from tests.support.world import table


def load(world, day, **options):
    world.jump(at(30, day))
    world.send(*day_of(day, tables=(RAW,), **options))


@pytest.fixture
def thin(world):
    learn(world, tables=(RAW,))
    load(world, 14, rows=60)
    return Anomaly.objects.get()


@pytest.fixture
def mark(sign_in):
    client = sign_in("editor")

    def post(anomaly, ending):
        client.force_login(client.user)  # The session does not outlast the weeks that these tests skip.
        page = client.post(f"/monitors/anomalies/{anomaly.id}/mark/", {"ending": ending}, follow=True)
        flow.drain()
        return page.text

    return post


def test_an_expected_anomaly_ends_teaches_nothing_and_can_be_taken_back(world, thin, mark):
    assert "Undo the mark" in mark(thin, "expected")
    mark(thin, "expected")
    assert (open_incidents(), Incident.objects.get().entries.filter(kind="marked").count()) == ([], 1)
    mark(thin, "")
    assert len(open_incidents()) == 1
    mark(thin, "expected")
    load(world, 15, rows=60)
    assert [one.ending for one in Anomaly.objects.order_by("at")] == ["expected", ""]


def test_a_new_normal_is_learned_at_once_and_unlearned_when_it_is_taken_back(world, thin, mark):
    mark(thin, "new_normal")
    for day in range(15, 19):
        load(world, day, rows=62)
    assert [one.ending for one in Anomaly.objects.all()] == ["new_normal"]
    mark(thin, "")
    assert list(Anomaly.objects.values_list("ended_at", "last_at")) == [(None, at(day=18))]


def test_an_anomaly_that_is_over_cannot_be_the_new_normal(world, thin, mark):
    load(world, 15)
    assert "has already ended" in mark(thin, "new_normal")
    mark(thin, "expected")
    assert list(Anomaly.objects.values_list("ending", "ended_at")) == [("expected", at(day=15))]


def test_an_expected_change_of_schema_stays_expected(world, mark):
    learn(world, tables=(RAW,))
    load(world, 14, columns=COLUMNS | {"amount": "text"})
    mark(Anomaly.objects.get(), "expected")
    load(world, 15, columns=COLUMNS | {"amount": "text"})
    assert (Anomaly.objects.count(), open_incidents()) == (1, [])


@pytest.mark.parametrize("ending", ["expected", "new_normal"])
def test_a_marked_silence_stays_ended(world, mark, ending):
    learn(world, tables=(RAW,))
    world.go(at(day=15))
    mark(Anomaly.objects.get(), ending)
    world.go(at(day=17))
    load(world, 18)
    assert (list(Anomaly.objects.values_list("ending", "ended_at")), open_incidents()) == ([(ending, at(day=15))], [])


def test_all_the_anomalies_of_an_incident_are_marked_at_once(world, sign_in):
    learn(world)
    world.send(*day_of(14, rows=60))
    client, incident = sign_in("editor"), Incident.objects.get()
    for ending, button, still_open in [("expected", "Undo the marks", 0)] * 2 + [("", "This anomaly was", 1)]:
        client.post(f"/monitors/incidents/{incident.id}/mark/", {"ending": ending})
        flow.drain()
        assert (button in client.get(incident.get_absolute_url()).text, len(open_incidents())) == (True, still_open)
    assert [entry.text for entry in incident.entries.filter(kind="marked").order_by("id")] == [
        "Marked 3 anomalies as expected.",
        "Took back the mark on 3 anomalies.",
    ]


def test_a_viewer_and_a_read_token_change_nothing(thin, sign_in, api):
    for address in (
        f"/monitors/anomalies/{thin.id}/mark/",
        f"/monitors/{thin.monitor_id}/settings/",
        "/monitors/rules/new/",
    ):
        assert (
            sign_in("viewer", username=f"v{len(address)}")
            .post(address, {"ending": "expected", "enabled": "false"})
            .status_code
            == 403
        )
    assert (
        api("read").post(f"/api/v1/anomalies/{thin.id}/mark", {"ending": "expected"}, "application/json").status_code
        == 403
    )
    assert len(open_incidents()) == 1


def test_the_api_marks_an_anomaly(thin, api):
    client = api()
    for ending in ("new_normal", None):
        assert (
            client.post(f"/api/v1/anomalies/{thin.id}/mark", {"ending": ending}, "application/json").json()["ending"]
            == ending
        )


def test_a_monitor_that_is_switched_off_on_its_page_ends_its_anomaly_until_it_is_on_again(world, thin, sign_in):
    client, address = sign_in("editor"), f"/monitors/{thin.monitor_id}/settings/"
    for _ in range(2):
        assert "A rule has switched it off." in client.post(address, {"enabled": "false"}, follow=True).text
    load(world, 15, rows=0)
    assert (MonitorRule.objects.count(), Anomaly.objects.get().ending, open_incidents()) == (1, "switched_off", [])
    client.post(address, {})
    flow.drain()
    assert (MonitorRule.objects.count(), len(open_incidents())) == (0, 1)


def test_a_raised_severity_counts_in_status_suspects_the_gate_and_slas_until_it_is_lowered(world, api):
    def seen():
        world.wait()
        gate = client.get("/api/v1/quality", {"namespace": NAMESPACE, "name": RAW}).json()
        tables = {one.name: (one.status, one.suspect) for one in datasets_with_status()}
        against = {one["kind"] for one in gate["trust"]["reasons"] if one["verdict"] == "no"}
        assert ("anomaly" in against) == (gate["status"] == "error")
        return gate["status"], gate["highest_severity"], tables[RAW][0], tables[MART][1], Sla.objects.get().state

    learn(world)
    client = api()
    world.sla(dataset=table(RAW), freshness="25h")
    world.send(*day_of(14, rows=60))
    world.go(at(120, 14))
    assert seen() == ("unchecked", None, "unchecked", False, "met")
    rule = {"name": "orders", "dataset": table(RAW), "kinds": ["volume"], "severity": "error"}
    created = client.post("/api/v1/monitor-rules", rule, "application/json").json()
    assert seen() == ("error", "error", "error", True, "missed")
    assert len(open_incidents()) == 1
    call_command("rebuild")
    assert seen() == ("error", "error", "error", True, "missed")
    assert (
        client.get("/api/v1/quality", {"namespace": NAMESPACE, "name": RAW, "tool": "dbt"}).json()["status"]
        == "unchecked"
    )
    assert client.delete(f"/api/v1/monitor-rules/{created['id']}").status_code == 204
    assert seen() == ("unchecked", None, "unchecked", False, "met")


def test_a_rule_for_a_table_beats_a_pattern_and_the_file_can_be_applied_twice(world):
    rules = [
        {"name": "z all", "sensitivity": "Low"},
        {"name": "y quiet", "datasets": ["DB.*.orders"], "kinds": ["volume"], "enabled": "no"},
        {"name": "a staged", "dataset": table(STAGED), "enabled": "yes", "sensitivity": "high"},
    ]
    world.apply(monitors=rules)
    assert {entry.action for entry in apply({"monitors": rules}).entries} == {"unchanged"}
    learn(world)
    world.send(*day_of(14, rows=60))
    volumes = Monitor.objects.filter(kind="volume").values_list("dataset__name", "state", "sensitivity")
    assert set(volumes) == {(RAW, "off", "low"), (STAGED, "unusual", "high"), (MART, "off", "low")}


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        ({}, "at least one of enabled, sensitivity and severity"),
        ({"severity": "info"}, "'info' is not one of warning, error, fatal"),
        ({"enabled": "false", "kinds": ["rows"]}, "'rows' is not one of freshness"),
        ({"enabled": "false", "dataset": table(RAW), "datasets": ["*"]}, "no patterns"),
        ({"sensitivty": "low"}, "Did you mean 'sensitivity'?"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(db, rule, error):
    (found,) = apply({"monitors": [{"name": "rule", **rule}]}).errors
    assert error in str(found)


def test_the_form_saves_edits_and_deletes_a_rule(world, thin, sign_in):
    client, values = sign_in("editor"), {"name": "raw", "datasets": "db.tmp.*, db.raw.*", "enabled": "false"}
    client.post("/monitors/rules/new/", values)
    assert "Another monitor rule is named" in client.post("/monitors/rules/new/", values).text
    assert set(Monitor.objects.values_list("state", flat=True)) == {"off"}
    address = f"/monitors/rules/{MonitorRule.objects.get().id}/"
    client.post(address, {"name": "raw", "dataset": RAW, "kinds": ["schema"], "enabled": "false"})
    assert f"{RAW} in {NAMESPACE}" in client.get(address).text
    assert list(Monitor.objects.filter(state="off").values_list("kind", flat=True)) == ["schema"]
    client.post(f"{address}delete/")
    assert not Monitor.objects.filter(state="off").exists()


def test_the_pages_say_what_is_watched_and_why_the_rest_is_not(world, sign_in):
    client = sign_in()
    learn(world, 3, tables=(RAW,))
    page = client.get("/monitors/tables/").text
    assert "It is learning. It needs 7 days and 7 values, and has 2 and 3." in page
    assert "No event or connection has given null counts for its columns." in page


def test_the_pages_and_the_command_show_an_anomaly_on_its_band(thin, sign_in, capsys):
    client = sign_in()
    call_command("trace", RAW)
    pages = ["/monitors/", f"/monitors/{thin.monitor_id}/", open_incidents()[0].get_absolute_url()]
    for text in (capsys.readouterr().out, *(client.get(page).text for page in pages)):
        assert "on a Tuesday it usually writes" in text
    for page in (pages[1], f"/datasets/{thin.dataset_id}/"):
        assert "toself" in client.get(page).text
    assert "No anomaly matches" in client.get("/monitors/?kind=schema").text
