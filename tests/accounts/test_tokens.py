import re
import time

import pytest
from django.core.management import CommandError, call_command
from django.test import RequestFactory
from django.utils import timezone

from observe.accounts import tokens
from observe.accounts.models import Token

pytestmark = pytest.mark.django_db


def authenticate(secret, scheme="Bearer"):
    return tokens.authenticate(RequestFactory().get("/", headers={"Authorization": f"{scheme} {secret}"}))


@pytest.mark.parametrize(
    ("scope", "allowed"), [("ingest", ["ingest"]), ("read", ["read"]), ("admin", ["ingest", "read", "admin"])]
)
def test_a_token_allows_its_scope(scope, allowed):
    token = authenticate(tokens.create("a", scope))

    assert [wanted for wanted in Token.Scope.values if token.allows(wanted)] == allowed


def test_only_the_exact_secret_is_accepted_and_it_is_not_stored():
    secret = tokens.create("a", "read")

    assert secret[8:-4] not in str(Token.objects.values())
    assert authenticate(secret, "bearer")
    assert not any([authenticate(secret[:-1]), authenticate(""), authenticate("é\0"), authenticate(secret, "Basic")])


def test_a_token_revoked_by_another_process_stops_working_within_seconds(monkeypatch, django_assert_num_queries):
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    secret = tokens.create("a", "ingest")
    authenticate(secret)
    Token.objects.update(revoked_at=timezone.now())

    with django_assert_num_queries(0):
        assert authenticate(secret)
    now += tokens.CACHE_SECONDS
    assert authenticate(secret) is None


def test_the_page_shows_a_token_once_and_revokes_it(sign_in):
    admin = sign_in("admin")

    reply = admin.post("/settings/tokens/", {"name": "airflow", "scope": "ingest"}, follow=True)
    secret = re.search(r"observe_\w{40}", reply.text)[0]

    assert "no-store" in reply["Cache-Control"]
    assert secret not in admin.get("/settings/tokens/").text
    admin.post(f"/settings/tokens/{authenticate(secret).id}/revoke/")
    assert authenticate(secret) is None


def test_the_command_prints_the_token_alone_and_never_revokes_on_a_guess(capsys):
    tokens.create("airflow", "read")
    call_command("token", "create", "airflow", "--scope", "ingest")
    secret = re.fullmatch(r"(observe_[A-Za-z0-9]{40})\n", capsys.readouterr().out)[1]

    with pytest.raises(CommandError, match="Several tokens match"):
        call_command("token", "revoke", "airflow")
    call_command("token", "revoke", str(authenticate(secret).id))
    call_command("token", "list")

    assert authenticate(secret) is None
    assert "ingest" not in capsys.readouterr().out
