import html
import re

import pytest
from django.core.management import call_command

from lineage.store.models import Dataset
from observe.incidents.models import Failure, Incident
from observe.quality.models import Check
from tests.support import chain
from tests.support.events import assertion, checked, event, recording, send


def replay(*names):
    for name in names:
        send(*recording(name))


@pytest.fixture
def incident(db):
    send(event("load", 0, outputs=["raw"]), event("build", 1, inputs=["raw"], outputs=["mart"]))
    send(event("check", 2, inputs=[checked("mart", assertion("not_null", "id", False))]))
    return Incident.objects.get()


def test_the_overview_names_the_origin_and_its_page_gives_the_evidence(read):
    replay("airflow-3.3/01_healthy", "airflow-3.3/04_a_null_amounts")
    found = Incident.objects.get(state="open")
    sentence = found.origin.summary.replace("`", "")

    page = read(found.get_absolute_url())

    assert "shop.raw.orders" in sentence
    assert sentence in read("/")
    assert sentence in page
    assert all(evidence.replace("`", "") in page for evidence in found.origin.evidence)
    assert "Failed revenue_is_present shop.public.exec_report" in page


def test_a_code_change_shows_its_diff(read, sign_in):
    replay("dbt-build/01_healthy", "dbt-build/06_b_join_fanout")
    changed = next(found for found in Incident.objects.all() if found.origin.cause == "code_change")

    page = sign_in().get(changed.get_absolute_url()).text

    assert "What changed in the SQL" in page
    assert '<span class="removed">-' in page


def test_the_page_the_api_and_the_command_trace_the_latest_failure_of_a_stretch(read, api, capsys):
    def day(number, source_passes, mart_passes, sql=chain.REBUILT_MIDDLE_SQL):
        return [
            chain.load(number),
            chain.check(chain.SOURCE, number, chain.not_null("amount", source_passes), minute=5),
            chain.build_middle(number, sql=sql),
            chain.build_mart(number, sql=chain.REBUILT_MART_SQL),
            chain.check(chain.MART, number, chain.not_null(success=mart_passes)),
        ]

    edited = chain.REBUILT_MIDDLE_SQL.replace("amount * 2", "NULLIF(amount, 0)")
    send(*day(0, True, True), *day(1, False, False), *day(2, True, False, edited))
    check = Check.objects.get(status="failed")
    first = Failure.objects.get(subject=check.id).trace.candidates[0]

    latest = api("read").get(f"/api/v1/checks/{check.id}/trace").json()["candidates"][0]
    origin, _, earlier = read(f"/checks/{check.id}/").partition("When it began to fail")
    call_command("trace", chain.MART)
    printed = capsys.readouterr().out

    assert (first.dataset.name, first.cause) == (chain.SOURCE, "bad_data")
    assert (latest["dataset"]["name"], latest["cause"]) == (chain.MIDDLE, "code_change")
    assert printed.splitlines()[1].strip().startswith(latest["summary"])
    assert f"Origin · {latest['confidence']} confidence {latest['summary']}".replace("`", "") in origin
    assert first.summary.replace("`", "") in earlier
    assert first.summary.replace("`", "") not in origin
    assert first.summary not in printed


def test_a_check_with_one_origin_shows_no_earlier_one(incident, read):
    page = read(f"/checks/{Check.objects.get().id}/")

    assert incident.origin.summary.replace("`", "") in page
    assert "When it began to fail" not in page


def test_the_command_shows_the_incidents_that_began_in_a_table_or_make_it_suspect(incident, capsys):
    send(event("report", 3, inputs=["mart"], outputs=["report"]), event("other", 3, outputs=["other"]))

    for name, reached in (("raw", True), ("report", True), ("other", False)):
        call_command("trace", name)
        assert ("An open incident reaches it" in capsys.readouterr().out) == reached


def test_the_correction_form_offers_what_was_saved(incident, sign_in):
    send(event("other", 3, outputs=[{"namespace": "mysql://other:3306", "name": "raw"}]))
    editor, here, note = sign_in("editor"), incident.get_absolute_url(), "The <vendor> sent\nhalf a file."

    def offered():
        found = re.search(
            r'id="real-dataset"[^>]* value="(.*?)".*id="real-note"[^>]*>(.*?)<', editor.get(here).text, re.S
        )
        return {"dataset": html.unescape(found[1]), "note": html.unescape(found[2])}

    assert offered()["note"] == ""
    assert editor.post(f"{here}origin/", offered() | {"cause": "bad_data", "note": note}).url == here
    editor.post(f"{here}origin/", offered() | {"cause": "code_change"})
    assert (offered()["note"], Incident.objects.get().origin.cause) == (note, "code_change")


def test_an_editor_works_an_incident_to_its_end(incident, sign_in, read):
    editor, here = sign_in("editor"), incident.get_absolute_url()

    def act(action, **form):
        assert editor.post(f"{here}{action}/", form).url == here
        return read(here)

    assert "Nobody is on it yet" in read(here)
    assert "Acknowledged by editor" in act("acknowledge")
    assert "Assigned to editor." in act("assign", assignee=editor.user.id)
    assert here in editor.get("/incidents/?who=me").text
    assert here not in editor.get("/incidents/?who=nobody").text
    assert "Asked the vendor editor" in act("comment", text="Asked the vendor")
    assert "Unmute" in act("mute", hours=8)
    assert not Incident.objects.get(id=incident.id).resolved_at
    assert "Unmuted." in act("mute", hours=0)
    assert "Stated by a person" in act("origin", dataset="MART", cause="code_change", note="A bad deploy")
    assert "Stated by a person" not in act("traced-origin")
    assert "Closed just now" in act("resolve")
    assert here in editor.get("/incidents/?state=resolved").text
    assert here not in editor.get("/incidents/").text


def test_an_input_error_is_explained_and_what_was_typed_is_kept(incident, sign_in):
    reply = sign_in("editor").post(
        f"{incident.get_absolute_url()}origin/", {"dataset": "nope", "cause": "stale", "note": "Keep me"}
    )

    assert reply.status_code == 400
    assert "No dataset is named “nope”" in reply.text
    assert "Keep me" in reply.text


def test_each_role_is_enforced_on_the_server(incident, sign_in):
    viewer, editor, here = sign_in("viewer"), sign_in("editor"), incident.get_absolute_url()
    check = f"/checks/{Check.objects.get().id}/"
    edits = [f"{here}{action}/" for action in ("acknowledge", "assign", "comment", "mute", "resolve", "origin")]
    edits += [f"{check}{action}/" for action in ("severity", "retire", "restore")]
    pair = dict(zip(("dataset", "other"), Dataset.objects.values_list("id", flat=True), strict=True))

    assert {viewer.post(address).status_code for address in edits} == {403}
    assert {editor.get(address).status_code for address in edits} == {405}
    for address in ("/connect/", "/connect/aliases/", "/connect/aliases/1/undo/"):
        assert editor.post(address, {"name": "mine", **pair}).status_code == 403
    assert "Acknowledge" not in viewer.get(here).text
    assert "Retire" not in viewer.get(check).text
