"""Single sign-on against a local provider: who gets in, as whom, and what happens when it goes wrong."""

import html
import io
import random
import re
from datetime import timedelta

import pytest
import requests
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.test import Client
from django.urls import reverse
from django.utils import timezone
from joserfc.jwk import RSAKey

from observe.accounts import links
from observe.accounts.access import set_active
from observe.accounts.models import SignInLink, User
from observe.accounts.sso.users import SignInError, admit
from observe.common import sso_settings
from tests.support.provider import running_provider
from tests.support.services import free_port

PASSWORD = "correct horse battery"
STAFF = {"email": "analyst@example.org", "email_verified": True}


@pytest.fixture
def running():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def configure(running, settings, monkeypatch):
    def set_up(**values):
        usual = {"ISSUER": running.url, "CLIENT_ID": "observe", "CLIENT_SECRET": "secret", "DOMAINS": "Example.org"}
        for name, value in (usual | values).items():
            monkeypatch.setenv(f"OBSERVE_OIDC_{name}", value)
        settings.SSO = sso_settings.single_sign_on()

    return set_up


@pytest.fixture
def provider(db, running, configure, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    configure()
    return running


def attempt(provider, subject="1", next="/", client=None, **claims):
    """Returns the client, with the callback's reply as `reply` and its address as `callback`."""
    client, provider.person = client or Client(), subject and {"sub": subject} | claims
    address = client.get("/login/sso/", {"next": next}).url
    client.callback = requests.get(address, allow_redirects=False).headers["Location"]
    client.reply = client.get(client.callback)
    return client


def who(client):
    reply = client.get("/settings/profile/")
    return reply.context["user"] if reply.status_code == 200 else None


def test_a_person_is_known_by_issuer_and_subject_and_lands_where_they_were_going(provider, time_machine):
    first = attempt(provider, next="/incidents/?state=all", **STAFF)
    user = who(first)
    assert (first.reply.url, user.username, user.email, user.role) == (
        "/incidents/?state=all",
        "analyst",
        STAFF["email"],
        "viewer",
    )
    User.objects.update(role="editor")
    again = attempt(provider, next="https://elsewhere.example/", **STAFF | {"email": "renamed@example.org"})
    assert (again.reply.url, who(again), who(again).role) == ("/", user, "editor")
    assert "already used" in first.get(first.callback).text
    time_machine.move_to(timezone.now() + timedelta(hours=12, minutes=1))
    assert who(again) is None


@pytest.mark.parametrize(
    "claims",
    [
        {},
        STAFF | {"email_verified": False},
        STAFF | {"email_verified": "false"},
        {"email": "analyst@example.org"},
        STAFF | {"email": "analyst@notexample.org"},
        STAFF | {"email": "analyst@example.org.elsewhere.example"},
        {"groups": ["data-admins-fans"]},
    ],
)
def test_an_account_at_the_provider_is_not_enough(provider, configure, claims):
    configure(ADMIN_GROUPS="data-admins")
    client = attempt(provider, **claims)
    assert (client.reply.status_code, who(client), User.objects.count()) == (403, None, 0)


def test_groups_set_the_role_at_each_sign_in_and_losing_them_ends_every_session(provider, configure):
    configure(DOMAINS="", ADMIN_GROUPS="leads", EDITOR_GROUPS="engineers, on call", GROUPS_CLAIM="realm.roles")
    first = attempt(provider, realm={"roles": ["on call", "leads"]})
    assert who(first).role == "admin"
    assert who(attempt(provider, realm={"roles": "on call"})).role == who(first).role == "editor"
    assert (attempt(provider, realm={"roles": []}).reply.status_code, who(first)) == (403, None)


def test_only_a_verified_address_links_an_account_and_its_old_ways_in_then_end(provider, configure, make_user, smtp):
    configure(VIEWER_GROUPS="staff")
    local, session = make_user("viewer", "local", email="Analyst@example.org"), Client()
    local.set_password(PASSWORD)
    local.save()
    session.force_login(local)
    stranger = who(attempt(provider, "2", groups=["staff"], **STAFF | {"email_verified": False}))
    assert (stranger != local, stranger.email, who(session)) == (True, "", local)

    assert who(attempt(provider, "1", **STAFF)) == local
    assert who(session) is None
    assert Client().post("/login/", {"username": "local", "password": PASSWORD}).status_code == 200
    Client().post("/login/forgotten/", {"name": "local"})
    assert not SignInLink.objects.exists()
    assert who(attempt(provider, "3", **STAFF)) not in (local, stranger)  # The address has passed to somebody else.

    set_active(local, False)
    assert "deactivated" in attempt(provider, "1", **STAFF).reply.text


@pytest.mark.parametrize(
    ("changes", "gets_in"),
    [
        ({}, True),
        ({"key": RSAKey.generate_key(2048)}, False),
        ({"exp": 1_000_000_000}, False),
        ({"aud": "another-client"}, False),
        ({"aud": "another-client", "azp": "observe"}, False),
        ({"iss": "https://elsewhere.example"}, False),
        ({"nonce": "replayed"}, False),
    ],
)
def test_a_token_that_is_forged_expired_or_meant_for_another_is_refused(provider, changes, gets_in):
    provider.changes, provider.key = (
        {name: value for name, value in changes.items() if name != "key"},
        changes.get("key", provider.key),
    )
    client = attempt(provider, **STAFF)
    assert (client.reply.status_code, bool(who(client))) == (302 if gets_in else 403, gets_in)


def test_groups_that_only_the_userinfo_endpoint_has_count(provider, configure):
    configure(DOMAINS="", EDITOR_GROUPS="engineers")
    provider.changes = {"groups": []}
    assert who(attempt(provider, groups=["engineers"])).role == "editor"


def test_an_admin_whom_a_groups_claim_demotes_cannot_use_their_invitation(provider, configure):
    configure(ADMIN_GROUPS="leads")
    link = links.invite("second@example.org", "admin", who(attempt(provider, groups=["leads"], **STAFF)))
    assert (who(attempt(provider, groups=["leads"], **STAFF)).role, Client().get(link).status_code) == ("admin", 200)
    assert (who(attempt(provider, **STAFF)).role, Client().get(link).status_code) == ("viewer", 404)
    assert (who(attempt(provider, groups=["leads"], **STAFF)).role, Client().get(link).status_code) == ("admin", 404)


@pytest.mark.parametrize("issuer", ["https://accounts.google.com", "accounts.google.com"])
def test_google_vouches_only_for_an_account_that_the_company_manages(provider, configure, settings, make_user, issuer):
    configure(DOMAINS="example.org, example.net, gmail.com")
    local, claims = make_user("admin", email=STAFF["email"]), STAFF | {"iss": issuer, "sub": "1"}
    for personal in ({}, {"hd": "elsewhere.example"}):
        with pytest.raises(SignInError, match="does not vouch for your address"):
            admit(claims | personal, settings.SSO)
    assert admit(claims | {"hd": "example.org"}, settings.SSO) == local
    for subject, more in enumerate([{"email": "a@example.net", "hd": "example.org"}, {"email": "a@gmail.com"}], 2):
        assert admit(claims | more | {"sub": subject}, settings.SSO).email == more["email"]


@pytest.mark.parametrize(("flag", "gets_in"), [(True, True), ("1", True), (False, False), ("0", False)])
def test_entra_vouches_for_an_address_with_xms_edov(provider, make_user, flag, gets_in):
    local = make_user(email=STAFF["email"])
    assert who(attempt(provider, email=STAFF["email"], xms_edov=flag)) == (local if gets_in else None)


def test_somebody_admitted_by_group_gets_their_address_but_not_the_account_that_has_it(provider, configure, make_user):
    configure(VIEWER_GROUPS="staff")
    local = make_user("admin")
    assert who(attempt(provider, "1", groups=["staff"], email="new@example.org")).email == "new@example.org"
    assert who(attempt(provider, "2", groups=["staff"], email="b@example.org", email_verified=False)).email == ""
    other = who(attempt(provider, "3", groups=["staff"], email=local.email))
    assert (other != local, other.email, other.role) == (True, "", "viewer")


def test_too_many_groups_are_not_taken_for_none(provider, configure):
    configure(ADMIN_GROUPS="leads")
    overage = STAFF | {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": provider.url}}}
    session = attempt(provider, groups=["leads"], **STAFF)
    refused = attempt(provider, **overage)
    assert ("left your groups out" in refused.reply.text, who(refused), who(session).role) == (True, None, "admin")
    configure(GROUPS_CLAIM="roles")
    assert who(attempt(provider, roles=["leads"], **overage)).role == "admin"


def test_without_userinfo_a_token_that_is_enough_signs_in_and_nobody_loses_anything(provider, configure, make_user):
    configure(ADMIN_GROUPS="leads")
    provider.userinfo_status, local = 503, make_user()
    admin, viewer = attempt(provider, "1", groups=["leads"], email="a@example.org"), attempt(provider, "2", **STAFF)
    assert (who(admin).role, who(viewer).role, who(attempt(provider, "2", **STAFF))) == ("admin", "viewer", who(viewer))
    for subject, claims in [
        ("1", {}),  # It would end their sessions.
        ("1", STAFF),  # It would demote them.
        ("3", {"groups": ["leads"], "email": local.email}),  # It would give them a second account.
    ]:
        assert attempt(provider, subject, **claims).reply.status_code == 502
    assert (who(admin).role, User.objects.count()) == ("admin", 3)


def test_userinfo_about_another_person_is_refused(provider, configure):
    configure(ADMIN_GROUPS="leads")
    provider.changes = {"sub": "2", "groups": None}
    assert who(attempt(provider, "1", groups=["leads"])) is None


def test_keycloaks_roles_count_once_its_mapper_puts_them_in_the_id_token(provider, configure):
    configure(DOMAINS="", EDITOR_GROUPS="engineer", GROUPS_CLAIM="realm_access.roles")
    assert "no groups in the claim realm_access.roles" in attempt(provider, **STAFF).reply.text
    assert who(attempt(provider, realm_access={"roles": ["offline_access", "engineer"]}, **STAFF)).role == "editor"


def test_a_provider_that_is_down_refuses_or_is_another_gives_a_clear_page(provider, configure):
    client = Client()
    assert "did not let you in" in attempt(provider, None).reply.text
    configure(CLIENT_SECRET="mistyped")
    assert "log says why" in attempt(provider, **STAFF).reply.text
    provider.issuer = "https://other.example"
    assert "another address" in client.get("/login/sso/").text
    configure(ISSUER=f"http://127.0.0.1:{free_port()}")
    reply = client.get("/login/sso/")
    assert (reply.status_code, "cannot be reached" in reply.text) == (502, True)


def test_with_passwords_off_only_the_command_line_gives_another_way_in(provider, settings, make_user):
    user, client, printed = make_user("viewer", "local"), Client(), io.StringIO()
    user.set_password(PASSWORD)
    user.save()
    earlier = [links.invite("new@example.org", "admin"), links.issue(SignInLink.Kind.RESET, user=user)]
    settings.PASSWORDS = False
    page = client.get("/login/").text
    assert ("Sign in with single sign-on" in page, 'type="password"' in page) == (True, False)
    client.post("/login/", {"username": "local", "password": PASSWORD})
    assert (who(client), [client.get(link).status_code for link in earlier]) == (None, [404, 404])
    with pytest.raises(CommandError, match="user sign-in local"):
        call_command("user", "reset", "local")

    call_command("user", "sign-in", "local", "--role", "admin", stdout=printed)
    link = printed.getvalue().strip()
    assert (client.get(link).status_code, who(client)) == (200, None)
    client.post(link)
    assert (who(client), who(client).role, Client().post(link).status_code) == (user, "admin", 404)
    assert "Passwords are switched off" in client.get("/settings/users/").text


def test_an_unlinked_user_can_have_a_password_again(provider):
    client = attempt(provider, **STAFF)
    assert client.get("/settings/password/").url == "/settings/profile/"
    call_command("user", "unlink", "analyst", stdout=io.StringIO())
    assert (who(client), User.objects.get().may_use_password) == (None, True)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"DOMAINS": ""}, "who may sign in"),
        ({"CLIENT_ID": ""}, "CLIENT_ID"),
        ({"ISSUER": "http://sso.example"}, "https"),
    ],
)
def test_settings_that_are_unsafe_stop_the_server(configure, values, words):
    with pytest.raises(ImproperlyConfigured, match=words):
        configure(**values)


def test_passwords_cannot_be_off_with_no_provider(monkeypatch, client, db):
    monkeypatch.setenv("OBSERVE_PASSWORDS", "OFF")
    with pytest.raises(ImproperlyConfigured, match="nobody could sign in"):
        sso_settings.passwords(None)
    assert client.get("/login/sso/").status_code == 404


def test_a_form_from_an_ended_session_is_offered_once_after_the_provider(provider):
    client = Client()
    client.post("/maintenance/new/", {"name": "Move the warehouse"})
    assert attempt(provider, client=client, **STAFF).reply.url == "/unsent/"
    assert "Move the warehouse" in client.get("/unsent/").text
    assert attempt(provider, client=client, **STAFF).reply.url == "/"
    long = Client().post("/maintenance/new/", {"description": random.Random(1).randbytes(4000).hex()})
    assert "first copy what you entered" in long.text and "unsent" not in long.cookies


def test_a_refusal_names_the_account_and_offers_another(provider):
    refused = attempt(provider, next="/incidents/", email="me@home.example", email_verified=True)
    assert "<b>me@home.example</b>" in refused.reply.text
    switch = html.unescape(re.search(r'href="([^"]+)">Use another account', refused.reply.text)[1])
    assert "prompt=" not in Client().get("/login/sso/").url
    address, provider.person = refused.get(switch).url, {"sub": "2"} | STAFF
    assert "prompt=login" in address
    assert refused.get(requests.get(address, allow_redirects=False).headers["Location"]).url == "/incidents/"
    assert "<b>&lt;i&gt;</b>" in attempt(provider, "3", preferred_username="<i>").reply.text


def test_with_passwords_off_the_reset_page_promises_no_mail(provider, settings, smtp):
    settings.PASSWORDS = False
    for reply in (Client().get(reverse("forgotten")), Client().post(reverse("forgotten"), {"name": "analyst"})):
        assert "Passwords are switched off" in reply.text
        assert "Email me" not in reply.text
