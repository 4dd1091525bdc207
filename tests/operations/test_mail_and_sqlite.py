"""What EMAIL_URL asks of a mail server, and which SQLite will do."""

import runpy
import sqlite3
import ssl

import pytest
import trustme
from aiosmtpd.controller import Controller
from django.core.exceptions import ImproperlyConfigured

import observe.settings
from observe.alerts.channels.email import mailboxes
from observe.alerts.messages import send_test
from observe.alerts.models import Message
from observe.alerts.sender import send_waiting
from observe.common import environment
from tests.support.services import Mailbox


@pytest.fixture
def use_url(monkeypatch, settings):
    def use(url):
        monkeypatch.setenv("EMAIL_URL", url)
        for name, value in runpy.run_path(observe.settings.__file__).items():
            if name.startswith("EMAIL_"):
                setattr(settings, name, value)

    return use


@pytest.mark.parametrize(
    ("url", "port", "security"),
    [
        ("smtps://mail.invalid", 465, "tls"),
        ("SMTPS://mail.invalid:465", 465, "tls"),
        ("smtps://mail.invalid:2465", 2465, "tls"),
        ("smtps://mail.invalid:587", 587, "starttls"),
        ("smtps://mail.invalid:25", 25, "starttls"),
        ("smtp+ssl://mail.invalid:587", 587, "tls"),
        ("smtp+tls://mail.invalid", 587, "starttls"),
        ("smtp://mail.invalid", 25, "plain"),
    ],
)
def test_the_scheme_gives_the_port_and_the_kind_of_tls(use_url, settings, url, port, security):
    use_url(url)
    found = (settings.EMAIL_PORT, settings.EMAIL_USE_SSL, settings.EMAIL_USE_TLS)
    assert found == (port, security == "tls", security == "starttls")


@pytest.mark.parametrize(
    ("scheme", "offered", "arrives"),
    [("smtps", "ssl_context", True), ("smtp+tls", "tls_context", True), ("smtps", "tls_context", False)],
    ids=["tls", "starttls", "tls to a server with starttls"],
)
def test_mail_arrives_or_the_error_names_the_right_scheme(
    db, settings, use_url, monkeypatch, tmp_path, scheme, offered, arrives
):
    authority, context, mailbox = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), Mailbox()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    use_url(f"{scheme}://127.0.0.1:{mailbox.port}")
    options = {offered: context, "require_starttls": offered == "tls_context"}
    server = Controller(mailbox, "127.0.0.1", mailbox.port, ready_timeout=60, server_hostname="mail", **options)
    server.start()
    try:
        settings.ALERT_EMAILS = ["ana@example.org"]
        send_test(mailboxes(["ana@example.org"]), "ana")
        send_waiting()
    finally:
        server.stop()
    assert len(mailbox.messages) == arrives
    assert ("must start with smtp+tls://" in Message.objects.get().error) != arrives


def test_an_old_sqlite_is_refused_unless_postgresql_is_used(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(ImproperlyConfigured, match=r"has SQLite 3\.34\.1, and 3\.35 or later is needed"):
        environment.database(tmp_path)
    monkeypatch.setenv("DATABASE_URL", "postgresql://observe@db.invalid/observe")
    assert environment.database(tmp_path)["NAME"] == "observe"
    monkeypatch.delenv("DATABASE_URL")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 35, 0))
    assert environment.database(tmp_path)["NAME"] == str(tmp_path / "observe.sqlite3")
