"""Fixtures for every test. TEST_DATABASE=postgresql runs the suite on a throwaway PostgreSQL instead of SQLite."""

from contextlib import ExitStack
from itertools import count

import pytest
from django.db import connection
from django.test import Client

from lineage.store.models.copied import CopiedText
from observe.accounts import tokens
from tests.support.processes import OBSERVE, Installation
from tests.support.services import Mailbox, Postgres, Redis

PASSWORD = "correct horse battery"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")
    parser.addoption("--installed", default=OBSERVE, help="the `observe` command that real processes start from")


def pytest_generate_tests(metafunc):
    """Runs a real-process test on both databases, unless it is marked or asks for a PostgreSQL server itself."""
    marked = any(metafunc.definition.get_closest_marker(name) for name in ("one_database", "smoke"))
    if "install" in metafunc.fixturenames and "postgres" not in metafunc.fixturenames and not marked:
        metafunc.parametrize("database_vendor", ["sqlite", "postgresql"])


def pytest_itemcollected(item):
    if {"install", "browser"}.intersection(item.fixturenames) and not item.get_closest_marker("smoke"):
        item.add_marker("system")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def nothing_set_aside(caplog):
    """A queue sets a subject aside and goes on, which must not hide the exception. Tests of that clear the log."""
    yield
    assert not [record.exc_text for record in caplog.get_records("call") if record.name == "lineage.store.work"]


@pytest.fixture(autouse=True)
def nothing_to_scrub(monkeypatch):
    """A process asks this once, which must not count among the queries of whichever test comes first."""
    monkeypatch.setattr(CopiedText, "is_scrubbed", True)


@pytest.fixture(scope="session")
def postgres():
    """A server that all tests in this process share. A test that stops PostgreSQL must start its own."""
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
def database_vendor():
    """The kind of database that `install` uses. `pytest_generate_tests` overrides this for most tests."""
    return connection.vendor


@pytest.fixture
def install(request, tmp_path, database_vendor):
    """`install(**env)` returns a new `Installation` with an empty database. Its processes end with the test."""
    numbers = count()

    def make(**env):
        if database_vendor == "postgresql" and "DATABASE_URL" not in env:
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
