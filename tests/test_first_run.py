"""`observe serve` and `observe demo` as a new user meets them. CI also runs these on an installed wheel."""

import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.events import assertion, checked, event
from tests.support.processes import cookies_of
from tests.support.services import free_port, wait_for

EVENT = {
    "eventTime": "2025-01-01T00:00:00Z",
    "eventType": "COMPLETE",
    "run": {"runId": "0194ed3b-0000-7000-8000-000000000001"},
    "job": {"namespace": "airflow", "name": "load"},
    "outputs": [{"namespace": "s3://bucket", "name": "first_table"}],
}
PAGES = (
    "/ /incidents/ /lineage/ /quality/ /datasets/ /checks/ /jobs/ /slas/ /products/ /alerts/ /connect/ /settings/users/"
)


def read_pages(app, cookie):
    """Every page in the navigation must load, and so must its styles and scripts."""
    replies = {path: app.request(path, headers={"Cookie": cookie}) for path in PAGES.split()}
    assert {path: reply.status for path, reply in replies.items()} == dict.fromkeys(replies, 200)
    pages = {path: reply.body.decode() for path, reply in replies.items()}
    assets = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', "".join(pages.values())))
    assert any(".css" in asset for asset in assets)
    assert {app.request(asset).status for asset in assets} == {200}
    assert app.request("/assets/plotly.js", headers={"Cookie": cookie}).status == 200
    return pages


@pytest.mark.smoke
def test_serve_goes_from_the_printed_link_to_a_first_event_and_a_first_alert(install, smtp):
    app = install(EMAIL_URL=smtp.url, OBSERVE_ALERT_EMAILS="on-call@example.com", OBSERVE_ALERT_DELAY="0")
    cookie = app.create_admin(app.serve().wait_for_output(r"/login/\w+/"))
    body = gzip.compress(json.dumps(EVENT).encode())
    chunks = iter([body[:20], body[20:]])

    reply = app.request("/api/v1/lineage", chunks, {"Content-Encoding": "gzip"})
    app.settle()

    assert (reply.status, reply.getheader("Set-Cookie")) == (201, None)
    assert "first_table" in read_pages(app, cookie)["/datasets/"]

    failed = checked("first_table", assertion("not_null", "id", success=False), namespace="s3://bucket")
    app.send(event("check", datetime.now(UTC), "FAIL", inputs=[failed]))

    [mail] = wait_for(lambda: smtp.messages, "an alert")
    [incident] = app.get("incidents")["items"]
    address = f"/incidents/{incident['id']}/"
    assert smtp.recipients == [["on-call@example.com"]]
    assert "first_table" in mail["subject"]
    assert address in mail.get_body(["plain"]).get_content()
    assert b"first_table" in app.request(address, headers={"Cookie": cookie}).body


@pytest.mark.one_database
def test_the_demo_signs_its_visitor_in_and_leaves_nothing_behind(install):
    closed = f"127.0.0.1:{free_port()}"
    app = install(DATABASE_URL=f"postgresql://{closed}/x", REDIS_URL=f"redis://{closed}", EMAIL_URL=f"smtp://{closed}")
    demo = app.start("demo", "--port", app.port)

    link = demo.wait_for_output(r"/login/\w+/")
    folder = Path(demo.wait_for_output(r"(?<=data is in )[^,]+"))
    cookie = cookies_of(app.request(link))
    pages = read_pages(app, cookie)
    incidents = set(re.findall(r'href="(/incidents/\d+/)"', pages["/incidents/"]))
    offers = [
        page for path in incidents if b"Add this check" in (page := app.request(path, headers={"Cookie": cookie}).body)
    ]

    assert "storefront.orders" in pages["/"]
    assert "logistics-on-call" in pages["/incidents/"]
    assert "seconds.size" in pages["/incidents/"]  # Only a column's profile shows this fault.
    for words in (b"<code>amount</code> not null", b"<code>seconds</code> at most 2000"):
        assert any(words in page for page in offers)
    assert demo.interrupt() == 0
    assert "Traceback" not in demo.output
    assert not folder.exists()
    assert not (app.folder / "data").exists()
