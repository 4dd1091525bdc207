"""Reloads, double clicks, ended sessions, reactivation, and emails that cannot be sent."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from observe.accounts import access, links, mail
from observe.accounts.models import SignInLink, Token, User
from observe.operations.apply.sections import apply
from tests.accounts.test_links import RESET, invite, join, link_in
from tests.conftest import PASSWORD

pytestmark = pytest.mark.django_db

OURS = {"Origin": "http://testserver", "Referer": "http://testserver/settings/routes/new/"}
ROUTE = {"name": "team", "severity": "error", "emails": "a@example.org\r\nb@example.org", "owners": '<b>"x"</b>'}


def hidden(page):
    fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in fields}


@pytest.mark.parametrize("path", ["/settings/tokens/", "/connect/"])
def test_a_double_click_and_a_reload_make_one_token(sign_in, path):
    admin = sign_in("admin")
    form = hidden(admin.get(path)) | {"name": "airflow", "scope": "ingest"}
    admin.post(path, form)
    address = admin.post(path, form).url
    assert not re.search(r"observe_\w{40}", sign_in("admin", username="other").get(address).text)
    secret = re.search(r"observe_\w{40}", admin.get(address).text)[0]

    assert secret not in admin.get(address).text + str([each.get_decoded() for each in Session.objects.all()])
    assert Token.objects.get().ending == secret[-4:]
    admin.post(path, form | hidden(admin.get(path)))
    assert Token.objects.count() == 2


def test_a_double_click_and_a_reload_leave_the_invitation_working(sign_in, smtp):
    admin = sign_in("admin")
    form = hidden(admin.get("/settings/users/")) | {"email": "new@example.com", "role": "viewer"}
    admin.post("/settings/users/", form)
    address = admin.post("/settings/users/", form).url
    shown = link_in(admin.get(address).text)

    assert shown not in admin.get(address).text
    assert [link_in(each.get_content()) for each in smtp.messages] == [shown]
    assert join(shown).status_code == 302


def test_reactivation_revives_no_session_and_no_link(sign_in):
    admin, other = sign_in("admin"), sign_in("admin", username="other")
    change = f"/settings/users/{other.user.id}/"
    old_links = [link_in(links.issue(SignInLink.Kind.RESET, user=other.user)), link_in(invite(other, role="admin"))]
    admin.post(change, {"active": "no"})
    assert "Reactivate them first" in admin.post(f"{change}reset/", follow=True).text
    admin.post(change, {"active": "yes"})

    assert other.get("/settings/profile/").status_code == 302
    assert [Client().get(link).status_code for link in old_links] == [404, 404]
    other.login(username="other", password=PASSWORD)
    admin.post(change, {"active": "yes"})
    assert other.get("/settings/profile/").status_code == 200


def test_deactivation_says_where_the_address_is_still_typed(sign_in, make_user):
    user = make_user()
    apply({"routes": [{"name": "team", "emails": user.email}]})
    page = sign_in("admin").post(f"/settings/users/{user.id}/", {"active": "no"}, follow=True).text
    assert "until you remove it from the route team" in page


def test_a_reset_that_cannot_be_sent_is_shown_to_admins_and_retried(sign_in, smtp, time_machine):
    admin, viewer = sign_in("admin"), sign_in()
    smtp.refusal = "451 Try later"
    for _ in range(2):
        Client().post("/login/forgotten/", {"name": "viewer"})
        mail.send_due()
    page = admin.get("/settings/users/").text
    assert "451 Try later" in page and "Retrying" in page and not re.search(r"/login/\w{40}", page)
    assert ["could not be sent" in each.get("/alerts/").text for each in (admin, viewer)] == [True, False]

    smtp.refusal = None
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    mail.send_due()
    mail.send_due()
    [message] = smtp.messages
    assert "could not be sent" not in admin.get("/settings/users/").text
    assert Client().post(link_in(message.get_content()), RESET).status_code == 302


def test_a_refusal_is_final_outlasts_the_link_and_does_not_quote_it(
    sign_in, make_user, smtp, time_machine, caplog, monkeypatch
):
    make_user()
    monkeypatch.setattr(links, "new_secret", lambda: "5" * 40)
    smtp.refusal = f"554 Listed URL {links.address_of('5' * 40)}"
    Client().post("/login/forgotten/", {"name": "viewer"})
    mail.send_due()
    time_machine.move_to(timezone.now() + timedelta(days=3))
    access.clear_expired()
    page = sign_in("admin").get("/settings/users/").text
    assert "554 Listed URL" in page and "Failed" in page and "5" * 40 not in page + caplog.text


@pytest.mark.parametrize("used_first", [False, True])
def test_a_retried_invitation_and_the_link_that_the_admin_saw_make_one_account(sign_in, smtp, time_machine, used_first):
    smtp.refusal = "451 Try later"
    shown = link_in(invite(sign_in("admin")))
    smtp.refusal = None
    if used_first:
        join(shown)
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    mail.send_due()

    assert [Client().get(link_in(each.get_content())).status_code for each in smtp.messages] == [200] * (not used_first)
    join(shown)
    assert (User.objects.filter(username="ada").count(), SignInLink.objects.count()) == (1, 0)


@pytest.mark.parametrize("cookies_gone", [False, True])
def test_a_form_from_an_ended_session_can_be_sent_again_after_signing_in(make_user, cookies_gone):
    make_user("admin")
    client = Client(enforce_csrf_checks=True)
    token = hidden(client.get("/login/"))["csrfmiddlewaretoken"]
    if cookies_gone:
        client.cookies.clear()
    page = client.post("/settings/routes/new/", ROUTE | {"csrfmiddlewaretoken": token}, headers=OURS)
    assert page.status_code == 403 and html.escape(ROUTE["owners"]) in page.text and not Session.objects.exists()

    for password in ("mistyped", PASSWORD):
        page = client.post("/login/", hidden(page) | {"username": "admin", "password": password}, follow=True)
    assert hidden(client.get("/unsent/")).items() >= ROUTE.items()
    client.post("/settings/routes/new/", hidden(page))
    assert "a@example.org, b@example.org" in client.get("/settings/routes/").text
    assert client.get("/unsent/").url == "/"


def test_only_our_own_stale_form_is_offered_again_and_never_a_password(make_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user("admin"))
    assert "Send it again" in client.post("/settings/routes/new/", ROUTE, headers=OURS).text
    for headers in ({}, {"Origin": "https://elsewhere.example"}):
        assert "Send it again" not in client.post("/settings/routes/new/", ROUTE, headers=headers).text
    page = Client().post("/settings/password/", {"password": PASSWORD}, headers=OURS)
    assert PASSWORD not in page.text and "unsent" not in hidden(page)


@pytest.mark.parametrize(
    ("action", "page"),
    [("/settings/users/1/reset/", "/settings/users/"), ("/alerts/test/", "/alerts/"), ("/logout/", "/")],
)
def test_signing_in_never_leads_to_the_address_of_an_action(make_user, action, page):
    make_user("admin")
    reply = Client().post("/login/", {"username": "admin", "password": PASSWORD, "next": action}, follow=True)
    assert reply.status_code == 200 and page in [address for address, _ in reply.redirect_chain]


def test_a_preview_does_not_leave_the_page_and_signing_out_twice_is_harmless(client):
    reply = client.get("/slas/preview/", headers={"HX-Request": "true", "HX-Target": "preview"})
    assert "HX-Redirect" not in reply and "Your session has ended" in reply.text
    assert client.post("/logout/", {"x": "1"}).url == "/login/"


@pytest.mark.parametrize("path", ["/settings/routes/", "/settings/environments/", "/monitors/rules/"])
def test_deleting_what_is_already_deleted_says_so(sign_in, path):
    assert "already deleted" in sign_in("admin").post(f"{path}7/delete/", follow=True).text


def test_watching_a_deleted_product_says_so(sign_in):
    assert "has been deleted" in sign_in().post("/alerts/watch/products/7/", follow=True).text


@pytest.mark.parametrize(
    "path", ["/settings/routes/", "/settings/environments/", "/monitors/rules/", "/slas/", "/products/"]
)
def test_an_edit_of_what_was_deleted_meanwhile_is_offered_as_new(sign_in, path):
    edit = f"{path}7/edit/" if path in ("/slas/", "/products/") else f"{path}7/"
    page = sign_in("admin").post(edit, {"name": "typed-name"}).text
    assert "deleted meanwhile" in page and 'value="typed-name"' in page and f'action="{path}new/"' in page
