"""What the pages say once an incident has ended, and that its link goes on answering."""

import re

import pytest
from django.utils import timezone

from lineage.store.models import Event
from observe.incidents import actions
from observe.incidents.models import Incident
from observe.pipeline import flow
from observe.pipeline.changes.checks import set_retired, set_severity
from observe.pipeline.rebuild import begin_rebuild
from observe.pipeline.retention.prune import _prune_incidents
from observe.quality.models import Check
from observe.web.common.statuses import JOB_FAILED
from tests.support.chain import MART, MIDDLE, build_middle, days
from tests.support.derived import table
from tests.support.events import NAMESPACE, at, event, send
from tests.support.world import hour, run


@pytest.fixture
def incident(db):
    send(*days(True, False))
    return Incident.objects.get()


def test_a_resolved_incident_speaks_of_its_impact_in_the_past(incident, read):
    assert "Who is affected See all Tables 2 downstream" in read(incident.get_absolute_url())
    send(*days(True, first=2))
    page = read(incident.get_absolute_url())
    assert (
        "Who was affected See all Tables 2 downstream" in page and "failed. Resolved" in page and "Reopen" not in page
    )
    assert "tables were affected" in read("/incidents/", state="resolved")


def test_a_check_lowered_to_info_keeps_its_incident_and_the_pages_say_why_it_closed(incident, read):
    set_severity(Check.objects.get(), "info", "dana")
    flow.drain()
    for page in (read(incident.get_absolute_url()), read("/incidents/", state="resolved").partition("Usual order")[2]):
        assert "Closed just now: the severity of a failing check was lowered to info by dana" in page
        assert "Resolved" not in page and "Recovered" not in page
    assert "Nothing is broken" not in read("/") and "1 check still fails" in read("/")


def test_the_overview_shows_a_failing_job_whose_incident_was_closed_by_hand(db, read, sign_in):
    send(*days(True), build_middle(1, state="FAIL"))
    incident = Incident.objects.get()
    actions.resolve(incident, "dana")
    page = read("/")
    assert "Nothing is broken" not in page and "Closed by hand, and still failing" in page and "by dana" in page
    viewer = sign_in("viewer")
    assert "Reopen" not in viewer.get(incident.get_absolute_url()).text
    assert viewer.post(f"{incident.get_absolute_url()}reopen/").status_code == 403
    send(build_middle(2))
    assert "Nothing is broken" in read("/")
    late = sign_in("editor").post(f"{incident.get_absolute_url()}reopen/", follow=True)
    assert "Nothing in this incident is failing" in late.text


def test_correcting_the_origin_with_no_table_keeps_what_was_entered(incident, sign_in, api):
    actions.state_origin(incident, table(MIDDLE), "bad_data", "", "dana")
    entered = {"cause": "code_change", "note": "A macro changed."}
    reply = sign_in("editor").post(f"{incident.get_absolute_url()}origin/", entered | {"dataset": ""})
    assert reply.status_code == 400 and "Name the table" in reply.text
    assert "A macro changed.</textarea>" in reply.text and 'value="code_change" selected' in reply.text
    reply = api().post(f"/api/v1/incidents/{incident.id}/origin", entered | {"dataset": None}, "application/json")
    assert reply.status_code == 400
    assert Incident.objects.get().origin.dataset.name == MIDDLE


def test_each_decision_about_a_check_keeps_its_own_author(incident, read):
    check = Check.objects.get()
    set_retired(check, True, "dana")
    set_severity(check, "fatal", "sam")
    set_retired(check, True, "lee")
    set_severity(check, "fatal", "lee")
    page = read(f"/checks/{check.id}/")
    assert "Retired by dana" in page and "(set by sam)" in page


def test_the_link_to_a_withdrawn_incident_says_so(world, read, api):
    world.sla(freshness="2h")
    world.go(hour("02:00"))
    incident = Incident.objects.get()
    world.send(*run("orders", hour("01:00"), hour("01:10")))
    assert not Incident.objects.exists()
    assert "Later events showed that it was no failure" in read(incident.get_absolute_url())
    assert api().get(f"/api/v1/incidents/{incident.id}").status_code == 410


def test_the_link_to_a_failed_check_that_a_rebuild_no_longer_finds_says_so(incident, read):
    key = Check.objects.get().id
    Event.objects.filter(at__in=[at(30), at(30, 1)]).delete()
    begin_rebuild()
    flow.drain()
    assert "This check is gone" in read(f"/checks/{key}/")
    assert "This incident was withdrawn" in read(incident.get_absolute_url())


def test_a_product_shows_that_the_writer_of_its_table_has_failed(db, api, read):
    send(*days(True), event("build_mart", at(20, 1), "FAIL", outputs=[MART]))
    body = {"name": "sales", "datasets": [{"namespace": NAMESPACE, "name": MART}]}
    key = api().post("/api/v1/products", body, "application/json").json()["id"]
    assert JOB_FAILED.label in read(f"/products/{key}/") and JOB_FAILED.label in read("/products/")


def test_the_link_to_a_pruned_incident_says_so(incident, read, sign_in):
    send(*days(True, first=2))
    assert _prune_incidents(timezone.now())
    assert "longer ago than this server keeps history" in read(incident.get_absolute_url())
    assert sign_in().get(f"/incidents/{incident.id + 1}/").status_code == 404


@pytest.mark.parametrize(("zone", "missed_at"), [("America/New_York", "22:00 EDT"), ("Asia/Kolkata", "07:30 IST")])
def test_an_incidents_page_has_all_its_times_in_the_readers_zone(world, sign_in, zone, missed_at):
    sla = world.sla(deadline="11:00", timezone="Asia/Tokyo")
    world.live(*run("orders", hour("01:00")))
    world.go(hour("05:00"))
    incident, reader = Incident.objects.get(), sign_in(time_zone=zone)
    actions.mute(incident, hour("09:00"), "dana")
    for thing in (sla, incident):
        page = reader.get(thing.get_absolute_url()).text
        assert set(re.findall(r"\d\d:\d\d ([A-Z]{3})\b", page)) == {missed_at[-3:]}
    assert missed_at in page
