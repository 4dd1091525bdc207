import pytest

from lineage.core.ids import job_id
from lineage.core.names import name_id
from lineage.store.models import Alias, Dataset, Event, Run
from observe.pipeline import flow
from observe.quality.models import Check
from tests.support.events import NAMESPACE, assertion, checked, dataset, event, recording, send
from tests.web.warehouse import Warehouse

HUB = f"/datasets/{name_id(NAMESPACE, 'shop.hub')}/"
HUB_JOB = f"/jobs/{job_id('tests', 'nightly.hub')}/"


@pytest.fixture
def warehouse(db):
    send(*Warehouse().events(2))


def test_a_dataset_shows_its_owner_jobs_and_schema_changes(warehouse, read):
    page = read(HUB)

    assert "All 2 checks pass" in page
    assert "Owner finance Tags tier" in page
    assert "Written by nightly.hub" in page
    assert "An open incident began here" in page
    assert "+ extra_1 int" in read(HUB, tab="schema")


def test_unknown_facets_can_be_read(warehouse, read):
    assert '"key": "a value of our own"' in read(HUB, tab="facets")
    assert '"note": "a job facet"' in read(HUB_JOB, tab="facets")
    assert '"note": "a run facet"' in read("/runs/hub-0/", tab="facets")


def test_a_job_shows_how_its_sql_changed(warehouse, read):
    assert "+select id, nullif(amount, 0) as amount" in read(HUB_JOB, tab="sql").lower()


def test_a_run_shows_its_tasks_error_and_raw_events(warehouse, read):
    assert "nightly.mart_1 30 s" in read("/runs/dag-0/")
    assert "Error It broke" in read("/runs/side_0-0/")
    assert '"eventType": "FAIL"' in read("/runs/side_0-0/", tab="events")


def test_a_retried_task_lists_its_tries(read):
    send(*recording("airflow-3.3/12_e_passes_on_retry"))
    page = read(f"/runs/{Run.objects.filter(try_number=2, step='').first().id}/")

    assert "Tries Try 1" in page
    assert "Open the log" in page


def test_a_log_is_linked_only_over_http(warehouse, read):
    Run.objects.update(log_url="https://airflow.example.com/log")
    assert "Open the log" in read("/runs/hub-0/")
    Run.objects.update(log_url="javascript:alert(1)")
    assert "Open the log" not in read("/runs/hub-0/")


def test_lists_filter_sort_and_page(read):
    send(event("load", outputs=[f"table_{n:02}" for n in range(60)]), event("broken", state="FAIL"))
    send(event("check", 1, inputs=[checked("table_59", assertion("unique", "id", False), assertion("not_null", "id"))]))

    assert "Last written table_59" in read("/datasets/")
    assert "Last written table_00" in read("/datasets/", sort="name")
    assert "Last written table_09" in read("/datasets/", sort="-name", page=2)
    assert "10 datasets found" in read("/datasets/", q="TABLE_1")
    assert "59 datasets found" in read("/datasets/", status="unchecked")
    for query, kept, left_out in [
        ({"status": "passed"}, "id.not_null", "id.unique"),
        ({"dimension": "uniqueness"}, "id.unique", "id.not_null"),
    ]:
        page = read("/checks/", **query)
        assert (kept in page, left_out in page) == (True, False)
    assert "1 job:" in read("/jobs/", state="failed")


def test_search_finds_each_kind_with_the_closest_name_first(read):
    tables = [dataset("a.orders_old", columns=["amount_cents"]), dataset("shop.marts.orders", columns=["Amount"])]
    send(event("build_orders", outputs=tables), event("check", 1, inputs=[checked("b", assertion("orders_exist"))]))

    found = read("/search/", q="ORDERS")

    assert found.index("shop.marts.orders") < found.index("a.orders_old")
    assert "Jobs build_orders" in found
    assert "Checks orders_exist" in found
    assert "Columns Amountshop.marts.orders amount_cents" in read("/search/", q="orders.amount")
    assert "Nothing matches" in read("/search/", q="%")


def test_a_check_can_be_made_fatal_retired_and_restored(warehouse, read, sign_in):
    editor, check = sign_in("editor"), Check.objects.get(name="not_null_0")
    here, table = f"/checks/{check.id}/", f"/datasets/{check.dataset_id}/"

    editor.post(f"{here}severity/", {"severity": "fatal"})
    assert "Fatal (set by editor)" in read(here)
    assert "shop.mart_0 Fatal" in read(table)
    editor.post(f"{here}retire/")
    assert "Retired by editor" in read(here)
    assert "shop.mart_0 Unchecked" in read(table)
    editor.post(f"{here}restore/")
    assert "it found 7 and expects 0" in read(here)
    assert editor.post(f"{here}severity/", {"severity": "dire"}).status_code == 400


def test_yesterdays_bad_partition_shows_beside_todays_pass(read):
    for minute, (day, success) in enumerate([("2026-08-30", False), ("2026-08-31", True)]):
        result = assertion("not_null", "id", success, params={"partition_clause": f"day = '{day}'"})
        send(event("check", minute, inputs=[checked("orders", result)]))

    page = read(f"/checks/{Check.objects.get().id}/")

    assert "Partitions still failing day = '2026-08-30'" in page
    assert "Passed day = '2026-08-31'" in page


@pytest.mark.parametrize(
    ("events", "tool", "hint"),
    [
        ("airflow-2.10/02_fail", "airflow", "Upgrade apache-airflow-providers-common-sql"),
        ("airflow-3.3/24_gx_hooks_fail", "great_expectations", "Install lineage-observe-client[airflow]"),
    ],
)
def test_a_check_known_from_error_text_says_how_to_get_more(read, events, tool, hint):
    send(*recording(events))
    assert hint in read(f"/checks/{Check.objects.filter(inferred=True, tool=tool).first().id}/")


def test_twins_are_confirmed_and_undone(warehouse, read, sign_in):
    admin = sign_in("admin")
    written, other = (Dataset.objects.get(name=name) for name in ("shop.side_0", "side_0"))
    assert "side_0 gx may be shop.side_0" in read("/connect/twins/")

    admin.post("/connect/aliases/", {"dataset": written.id, "other": other.id})
    assert "side_0 gx is shop.side_0" in read("/connect/twins/")
    assert "side_0 gx may be" not in read("/connect/twins/")
    flow.drain()
    assert read(f"/datasets/{other.id}/") == read(f"/datasets/{written.id}/")
    again = admin.post("/connect/aliases/", {"dataset": written.id, "other": other.id}, follow=True)
    assert "no longer two separate datasets" in again.text

    admin.post(f"/connect/aliases/{Alias.objects.get().id}/undo/")
    flow.drain()
    assert "side_0 gx may be shop.side_0" in read("/connect/twins/")


def test_rejected_and_set_aside_events_show_their_reasons(read, api):
    send(event("load"))
    api("ingest").post("/api/v1/lineage", {"job": {}}, "application/json")
    Event.objects.update(state=Event.State.SET_ASIDE, error="KeyError: 'name'")

    assert "eventTime is missing" in read("/connect/problems/")
    assert "KeyError: 'name'" in read("/connect/problems/")
    assert "was rejected: eventTime is missing" in read("/connect/")
    assert "1 event could not be processed" in read("/")


def test_the_overview_says_when_events_stop(read, time_machine):
    time_machine.move_to("2026-09-01 12:00Z")
    send(event("load"))
    assert "Events are arriving" in read("/")

    time_machine.move_to("2026-09-03 12:00Z")
    assert "No recent events" in read("/")


def test_a_long_history_is_paged_to_its_end_without_being_counted(sign_in):
    send(*(event("load", minute, outputs=["db.a.long"]) for minute in range(170)))
    client, path = sign_in(), f"/jobs/{job_id('tests', 'load')}/"
    assert "1 to 15 of 150 or more" in client.get(path).text
    assert "1 to 15 of 150 or more" in client.get(path, {"page": "nonsense"}).text
    assert "31 to 45 of 170<" in client.get(path, {"page": 3}).text
    assert "166 to 170 of 170<" in client.get(path, {"page": 99}).text
