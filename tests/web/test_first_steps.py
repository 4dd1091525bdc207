"""A new installation's three steps are ticked off by what has happened, and by nothing else."""

import re
import sqlite3
import uuid

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from lineage.store.models import Event
from observe.accounts.models import FirstStepsHidden
from observe.alerts.sender import send_waiting
from observe.operations import schema
from observe.operations.apply.sections import apply
from tests.support.events import NAMESPACE, event, send


@pytest.fixture
def admin(sign_in):
    return sign_in("admin")


def ticked(client):
    return re.findall(r'class="done" id="step-(\w+)"', client.get("/").text)


def is_offered(client):
    return 'class="steps"' in client.get("/").text


def test_the_first_step_needs_an_event_from_a_producer(admin):
    admin.post("/connect/", {"name": "pipelines"})
    assert (is_offered(admin), ticked(admin)) == (True, [])

    send(event("load", outputs=["orders"]))
    assert ticked(admin) == ["events"]
    assert "1 of 3 done" in admin.get("/connect/").text

    Event.objects.update(own=True)
    assert (is_offered(admin), ticked(admin)) == (True, [])


def test_the_second_step_needs_a_connection_that_has_answered_and_still_exists(admin, tmp_path, monkeypatch):
    assert apply({"connections": [{"name": "main", "namespace": NAMESPACE, "url_from": "SHOP_URL"}]}).errors == []
    with pytest.raises(CommandError):
        call_command("connection", "test", "main")
    assert ticked(admin) == []
    assert re.search("has not answered yet: .*SHOP_URL", admin.get("/").text)

    sqlite3.connect(tmp_path / "shop.db").close()
    monkeypatch.setenv("SHOP_URL", f"sqlite:///{tmp_path}/shop.db")
    call_command("connection", "test", "main")
    assert ticked(admin) == ["warehouse"]

    call_command("connection", "remove", "main")
    assert ticked(admin) == []


def test_a_test_alert_without_a_mail_server_ticks_nothing_and_the_step_says_what_is_missing(admin, settings):
    settings.EMAIL_CONFIGURED = False
    admin.post("/alerts/test/")
    send_waiting()

    page = admin.get("/").text

    assert ticked(admin) == []
    assert re.search("No mail server is set.*EMAIL_URL.*was not delivered", page, re.S)
    assert "Send a test to" not in page


def test_the_third_step_needs_a_delivery_and_a_later_failure_does_not_undo_it(admin, smtp):
    def test_with(refusal):
        smtp.refusal = refusal
        admin.post("/alerts/test/", {"to": "me"})
        send_waiting()
        return ticked(admin)

    assert test_with("550 No such user") == []
    assert re.search("was not delivered.*No such user", admin.get("/").text)
    assert test_with(None) == ["alert"]
    assert test_with("550 No such user") == ["alert"]


def test_an_admin_with_no_address_is_told_how_to_get_one(sign_in, smtp, settings):
    admin = sign_in("admin", email="")
    assert "There is no address to send it to" in admin.get("/").text
    settings.ALERT_EMAILS = ["team@example.com"]
    assert 'value="defaults"' in admin.get("/").text


def test_the_steps_are_finished_without_a_warehouse_for_every_admin_and_can_be_brought_back(admin, sign_in, smtp):
    send(event("load", outputs=["orders"]))
    admin.post("/alerts/test/")
    send_waiting()
    assert "Finish without a warehouse" in admin.get("/").text

    for _ in range(2):
        assert admin.post("/first-steps/", {"hide": ""}).url == "/"

    assert not is_offered(admin)
    assert not is_offered(sign_in("admin", username="another"))
    assert re.findall("Show the first steps|of 3 done", admin.get("/connect/").text) == ["Show the first steps"]
    admin.post("/first-steps/")
    assert ticked(admin) == ["events", "alert"]


@pytest.mark.parametrize("role", ["viewer", "editor"])
def test_others_see_the_steps_only_while_there_is_nothing_else_to_see(sign_in, role):
    client = sign_in(role)
    assert "These steps need an admin" in client.get("/").text
    assert client.post("/first-steps/", {"hide": ""}).status_code == 403

    send(event("load", outputs=["orders"]))

    assert not is_offered(client)
    assert "irst steps" not in client.get("/connect/").text


@pytest.mark.slow
@pytest.mark.parametrize("is_in_use", [True, False])
def test_an_upgrade_hides_the_steps_if_events_have_come(transactional_db, is_in_use):
    before = {(app, name) for app, name in schema.known_migrations() if app != "accounts" or name < "0006"}
    with schema.schema_transaction():
        schema.migrate_to(before)
    if is_in_use:
        now = timezone.now()
        Event.objects.create(digest=uuid.uuid4(), subject=1, at=now, received_at=now, state=0, body=b"")

    with schema.schema_transaction():
        schema.migrate()

    assert FirstStepsHidden.objects.exists() == is_in_use
