"""A table whose checks pass must not look well while its writer fails."""

import pytest
from django.urls import reverse

from lineage.core.ids import job_id
from lineage.core.names import name_id
from observe.incidents import actions
from observe.incidents.models import Incident
from observe.web.common.statuses import JOB_FAILED
from tests.support.events import NAMESPACE, assertion, at, checked, event, send

ORDERS = name_id(NAMESPACE, "orders")
PLACES = [
    "/datasets/",
    "/search/?q=orders",
    f"/datasets/{ORDERS}/",
    f"/jobs/{job_id('tests', 'load')}/",
    reverse("explorer-find", query={"find": "orders"}),
    reverse("explorer-panel", args=[ORDERS]),
]


@pytest.fixture
def flags(sign_in):
    """The writer of `orders` failed ten days before its check last passed."""
    send(event("load", outputs=["orders"]), event("load", at(day=1), "FAIL", outputs=["orders"]))
    send(
        event("check", at(day=11), inputs=[checked(name, assertion("unique", "id")) for name in ("accounts", "orders")])
    )
    client = sign_in()

    def in_each_place():
        pages = [client.get(place).text for place in PLACES]
        return {tuple(word for word in ("Job failed", "Incident origin") if f"</svg>{word}<" in page) for page in pages}

    return in_each_place


def test_the_flags_last_as_long_as_what_they_say(flags, read):
    assert flags() == {("Job failed", "Incident origin"), ("Job failed",)}  # Narrow lists show only the first.

    actions.resolve(Incident.objects.get(), "editor")
    assert flags() == {("Job failed",)}
    assert "Its writer load began to fail" in read(f"/datasets/{ORDERS}/")

    send(event("load", at(day=12), outputs=["orders"]))
    assert flags() == {()}


def test_a_flagged_table_comes_before_the_valid_ones_and_can_be_filtered_for(flags, sign_in):
    def listed(**query):
        return [(row.name, row.status) for row in client.get("/datasets/", query).context["page"]]

    client = sign_in("editor")

    assert listed() == [("orders", "valid"), ("accounts", "valid")]
    assert listed(status="job_failed") == listed(status="origin") == [("orders", "valid")]


@pytest.mark.parametrize("jobs", [0, 1])
def test_the_explorer_flags_it_after_its_incident_is_closed_and_a_later_run_is_aborted(flags, sign_in, jobs):
    actions.resolve(Incident.objects.get(), "editor")
    send(event("load", at(day=2), "ABORT", outputs=["orders"]))

    cards = sign_in("editor").get("/lineage/", {"jobs": jobs}).context["drawing"].by_id

    assert (cards[str(ORDERS)].look.label, cards[str(ORDERS)].flag) == ("Valid", JOB_FAILED)
