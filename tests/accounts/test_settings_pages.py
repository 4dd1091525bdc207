from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from observe.accounts import links, tokens
from observe.accounts.models import Token, User
from tests.conftest import PASSWORD

NEW = "another long phrase"
ADMIN_PAGES = ["users/", "users/1/", "users/1/reset/", "users/invitations/1/withdraw/", "tokens/", "tokens/1/revoke/"]


@pytest.mark.parametrize("role", ["viewer", "editor"])
def test_only_admins_manage_users_and_tokens(sign_in, role):
    client = sign_in(role)

    assert {client.post(f"/settings/{page}", {"role": "admin"}).status_code for page in ADMIN_PAGES} == {403}
    assert {client.get(f"/settings/{page}").status_code for page in ["users/", "tokens/"]} == {403}
    assert "/settings/users/" not in client.get("/settings/", follow=True).text


def test_a_new_role_or_deactivation_holds_for_open_sessions(sign_in):
    admin, other = sign_in("admin"), sign_in("viewer")
    change = f"/settings/users/{other.user.id}/"

    admin.post(change, {"role": "admin"})
    assert other.get("/settings/users/").status_code == 200
    assert admin.post(change, {"role": "owner"}).status_code == 400
    admin.post(change, {"active": "no"})
    assert other.get("/settings/users/").status_code == 302
    assert not Client().login(username="viewer", password=PASSWORD)
    admin.post(change, {"active": "yes"})
    assert Client().login(username="viewer", password=PASSWORD)


@pytest.mark.parametrize("change", [{"role": "viewer"}, {"active": "no"}])
def test_the_last_admin_cannot_be_removed(sign_in, change):
    admin = sign_in("admin")

    assert "Ask another admin" in admin.post(f"/settings/users/{admin.user.id}/", change, follow=True).text
    assert User.objects.filter(role="admin", is_active=True).exists()


def test_a_form_from_another_site_is_refused(make_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user("admin"))

    assert client.post("/settings/tokens/", {"name": "x", "scope": "admin"}).status_code == 403


def test_changing_the_password_needs_the_old_one_and_keeps_only_this_session(sign_in):
    client, elsewhere = sign_in(), Client()
    elsewhere.force_login(client.user)
    form = {"new_password1": NEW, "new_password2": NEW}

    assert "not your password" in client.post("/settings/password/", form | {"password": "wrong"}).text
    client.post("/settings/password/", form | {"password": PASSWORD})

    assert User.objects.get().check_password(NEW)
    assert (client.get("/settings/profile/").status_code, elsewhere.get("/settings/profile/").status_code) == (200, 302)


def test_changing_the_address_needs_the_password(sign_in):
    client, form = sign_in(), {"time_zone": "UTC", "email": "moved@example.com"}

    for password in ("", "wrong"):
        client.post("/settings/profile/", form | {"password": password})
        assert User.objects.get().email == "viewer@example.com"
    client.post("/settings/profile/", form | {"password": PASSWORD})
    assert User.objects.get().email == "moved@example.com"


def test_times_are_shown_in_the_users_zone(sign_in):
    admin = sign_in("admin")
    tokens.create("airflow", "ingest")
    Token.objects.update(created_at=datetime(2025, 1, 1, 6, 10, tzinfo=UTC))

    assert admin.post("/settings/profile/", {"time_zone": "Mars/Base", "email": admin.user.email}).status_code == 200
    admin.post("/settings/profile/", {"time_zone": "Asia/Kolkata", "email": admin.user.email})

    assert "11:40" in admin.get("/settings/tokens/").text


@pytest.mark.parametrize("page", ["/settings/users/", "/settings/tokens/"])
def test_queries_do_not_grow_with_the_rows(sign_in, make_user, page):
    admin = sign_in("admin")

    def queries_after_adding(numbers):
        for number in numbers:
            make_user(username=f"user{number}")
            links.invite(f"new{number}@example.com", "viewer")
            tokens.create(f"<script>{number}", "read")
        with CaptureQueriesContext(connection) as queries:
            assert "<script>0" not in admin.get(page).text
        return len(queries)

    assert queries_after_adding([0]) == queries_after_adding(range(1, 10))
