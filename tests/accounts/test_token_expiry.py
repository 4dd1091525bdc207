"""Tokens that expire, made by the command or on the page."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from observe.accounts import tokens
from observe.accounts.models import Token
from tests.support.events import START, event


def test_a_token_stops_working_at_its_expiry_although_it_is_cached(db, capsys, time_machine, sign_in):
    time_machine.move_to(began := timezone.now(), tick=False)
    call_command("token", "create", "deploy", "--scope", "admin", "--expires", "2d")
    client = Client(headers={"Authorization": f"Bearer {capsys.readouterr().out.strip()}"})

    def statuses():
        posted = client.post("/api/v1/lineage", event("load"), "application/json")
        return [client.get("/api/v1/status").status_code, posted.status_code]

    time_machine.move_to(last_used := began + timedelta(days=2, seconds=-1), tick=False)
    assert statuses() == [200, 201]
    time_machine.move_to(began + timedelta(days=2), tick=False)
    assert (statuses(), Token.objects.get().last_used_at) == ([401, 401], last_used)
    call_command("token", "list")
    assert "expired" in capsys.readouterr().out
    assert "Expired" in sign_in("admin").get("/settings/tokens/").text


def test_every_refusal_calls_an_expired_token_expired_and_no_other(db, time_machine, sign_in):
    time_machine.move_to(START, tick=False)
    secret = tokens.create("deploy", "admin", lifetime=timedelta(days=1))
    time_machine.move_to(START + timedelta(days=2), tick=False)

    def told(secret):
        client = Client(headers={"Authorization": f"Bearer {secret}"})
        replies = [client.get(path) for path in ("/api/v1/status", "/api/v1/nothing", "/metrics", "/api/v1/mcp")]
        replies.append(client.post("/api/v1/lineage", event("load"), "application/json"))
        return {(reply.status_code, "this token expired on 2 Sep" in reply.text) for reply in replies}

    assert (told(secret), told(secret + "x")) == ({(401, True)}, {(401, False)})
    assert "had a token that has expired" in sign_in().get("/connect/problems/").text
    tokens.revoke(Token.objects.get())
    assert told(secret) == {(401, False)}


def test_the_page_sets_an_expiry_and_the_command_refuses_a_wrong_one(sign_in):
    sign_in("admin").post("/settings/tokens/", {"name": "a", "scope": "read", "lifetime": "30"})
    token = Token.objects.get()
    assert round((token.expires_at - token.created_at) / timedelta(days=1)) == 30
    with pytest.raises(CommandError, match="not a duration"):
        call_command("token", "create", "b", "--scope", "read", "--expires", "30")
