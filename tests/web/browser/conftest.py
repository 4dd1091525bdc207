"""Chromium against real servers. A console error, or a request to another host, fails any test here."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import Installation

expect.set_options(timeout=30_000)


# This cannot have session scope, because Django refuses queries from this thread while Playwright runs.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Needs chromium on PATH: install Chromium (apt install chromium).")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def installation(request, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("browser"), request.config.getoption("--installed")) as app:
        yield app


@pytest.fixture
def open_page(browser):
    contexts, faults = [], []

    def open_at(app, *other_hosts, expected_status=None, **options):
        def note(message):
            if message.type == "error" and f"with a status of {expected_status} " not in message.text:
                faults.append(f"{page.url}: {message.text}")

        options = {"viewport": {"width": 1440, "height": 900}} | options
        contexts.append(browser.new_context(base_url=app.url, **options))
        page = contexts[-1].new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        page.on(
            "request", lambda sent: sent.url.startswith((app.url, "data:", *other_hosts)) or faults.append(sent.url)
        )
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
        return page

    yield open_at
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def demo_link(installation):
    demo = installation.start("demo", "--port", installation.port)
    yield demo.wait_for_output(r"/login/\w+/")
    demo.interrupt()  # The demo deletes its data when it is interrupted.


@pytest.fixture
def visit(installation, demo_link, open_page):
    def signed_in(**options):
        page = open_page(installation, **options)
        page.goto(demo_link)
        return page

    return signed_in
