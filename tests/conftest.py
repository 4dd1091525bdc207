"""Fixtures for every test. TEST_DATABASE=postgresql runs the suite on a throwaway PostgreSQL instead of SQLite."""

from contextlib import ExitStack
from itertools import count

import pytest
from django.db import connection
from django.test import Client

from observe.accounts import tokens
from tests.support.processes import OBSERVE, Installation
from tests.support.services import Mailbox, Postgres, Redis

PASSWORD = "correct horse battery"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")
    parser.addoption("--installed", default=OBSERVE, help="the `observe` command that real processes start from")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    """Shared by the session. A test that stops PostgreSQL starts its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if connection.vendor == "postgresql":
        connection.settings_dict["PORT"] = request.getfixturevalue("postgres").port


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def smtp(settings):
    """A real SMTP socket that this process's mail goes to. Give `smtp.url` to other processes as EMAIL_URL."""
    with Mailbox() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT, settings.EMAIL_CONFIGURED = "127.0.0.1", mailbox.port, True
        yield mailbox


@pytest.fixture
def install(request, tmp_path):
    """`install(**env)` is a new `Installation` on the kind of database under test. Its processes end with the test."""
    numbers = count()

    def make(**env):
        if connection.vendor == "postgresql" and "DATABASE_URL" not in env:
            env["DATABASE_URL"] = request.getfixturevalue("postgres").database()
        folder = tmp_path / f"installation-{next(numbers)}"
        return stack.enter_context(Installation(folder, request.config.getoption("--installed"), **env))

    with ExitStack() as stack:
        yield make


@pytest.fixture
def make_user(db, django_user_model):
    def make(role="viewer", username=None, **fields):
        name = username or role
        fields = {"email": f"{name}@example.com", "password": PASSWORD} | fields
        return django_user_model.objects.create_user(name, role=role, **fields)

    return make


@pytest.fixture
def sign_in(make_user):
    """`sign_in("editor")` is a test client with a new user of that role, who is its `.user`."""

    def client_for(role="viewer", **fields):
        client = Client()
        client.user = make_user(role, **fields)
        client.force_login(client.user)
        return client

    return client_for


@pytest.fixture
def api(db):
    """`api("read")` is a test client with a new token of that scope."""
    return lambda scope="admin": Client(headers={"Authorization": f"Bearer {tokens.create(scope, scope)}"})
