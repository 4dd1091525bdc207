from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from observe.accounts.access import clear_expired
from observe.accounts.models import LoginAttempt, SignInLink
from tests.conftest import PASSWORD

pytestmark = pytest.mark.django_db


def attempt(name, password=PASSWORD, address="192.0.2.1", **extra):
    return Client().post("/login/", {"username": name, "password": password}, REMOTE_ADDR=address, **extra)


def routes(resolver, prefix=""):
    for entry in resolver.url_patterns:
        route = prefix + str(entry.pattern)
        yield from routes(entry, route) if isinstance(entry, URLResolver) else [(route, entry.callback)]


def test_no_page_is_open_but_those_that_let_people_in():
    opened = {route for route, view in routes(get_resolver()) if not getattr(view, "login_required", True)}

    assert {route for route in opened if not route.startswith(("assets/", "api/v1/"))} == {
        "login/",
        "login/forgotten/",
        "login/sso/",
        "login/sso/callback/",
        "login/<slug:secret>/",
    }
    assert Client().get("/settings/profile/?a=1").url == "/login/?next=/settings/profile/%3Fa%3D1"


def test_a_page_that_refreshes_itself_goes_to_the_login_when_the_session_ends(client):
    headers = {"HX-Request": "true", "HX-Current-URL": "http://testserver/incidents/?state=open"}

    reply = client.get("/settings/profile/", headers=headers)

    assert reply["HX-Redirect"] == "/login/?next=/incidents/%3Fstate%3Dopen"


@pytest.mark.parametrize("name", ["viewer", "VIEWER", " Viewer@Example.com "])
def test_a_username_or_address_signs_in_whatever_its_case(make_user, name):
    make_user()

    assert attempt(name).url == "/"


def test_signing_in_never_leads_to_another_site(make_user):
    make_user()

    assert attempt("viewer", query_params={"next": "https://elsewhere.example/"}).url == "/"


def test_guesses_are_throttled_for_a_while_and_lock_no_one_else_out(make_user):
    make_user()
    names = ["viewer", "Viewer", "viewer@example.com", "VIEWER", "viewer"]

    assert [attempt(name, "wrong").status_code for name in names] == [200] * 5
    assert attempt("viewer").status_code == 429
    with time_machine.travel(timezone.now() + timedelta(minutes=14)):
        assert attempt("viewer").status_code == 429
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert [attempt("viewer", "wrong").status_code for _ in range(6)][-2:] == [200, 429]
        assert attempt("viewer", address="192.0.2.2").status_code == 302


def test_guesses_from_many_addresses_or_at_many_accounts_are_throttled():
    spread = [attempt("one", "wrong", f"192.0.2.{number}").status_code for number in range(31)]
    sprayed = [attempt(f"user{number}", "wrong", "198.51.100.1").status_code for number in range(51)]

    assert spread == [200] * 30 + [429]
    assert sprayed == [200] * 50 + [429]


@pytest.mark.parametrize(("behind_tls", "status"), [(False, 429), (True, 200)])
def test_the_forwarded_address_counts_only_behind_a_proxy(settings, behind_tls, status):
    settings.BEHIND_TLS = behind_tls

    replies = [attempt("a", "wrong", headers={"X-Forwarded-For": f"10.0.0.1, 192.0.2.{n}"}) for n in range(6)]

    assert replies[-1].status_code == status


def test_pages_carry_a_policy_that_allows_no_other_host_and_no_inline_script(client):
    policy = client.get("/login/")["Content-Security-Policy"]

    assert "default-src 'self';" in policy
    assert "script-src" not in policy


def test_what_has_expired_is_cleared(sign_in):
    attempt("nobody", "wrong")
    sign_in("admin").post("/settings/users/", {"email": "new@example.com", "role": "viewer"})

    clear_expired()
    assert (LoginAttempt.objects.count(), SignInLink.objects.count()) == (1, 1)
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        clear_expired()
    assert (LoginAttempt.objects.count(), SignInLink.objects.count()) == (0, 0)
