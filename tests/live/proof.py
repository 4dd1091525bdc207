"""Three loads of one pipeline: clean, with nulls in raw.orders.amount, and clean again.

The loads run once. Each test looks at what was recorded after one of them.
"""

import contextlib
import email
import email.policy
import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from servers import PASSWORD, Postgres, free_port
from stack import WORK, Observe, ShopAirflow, wait_for

RAW, STAGING, MART = "shop.raw.orders", "shop.analytics.stg_orders", "shop.analytics.order_revenue"
# This is the server's default delay. An email that is due has arrived once it has passed.
ALERT_DELAY = 60


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture(scope="module")
def story():
    shutil.rmtree(WORK, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("pipeline"), WORK / "pipeline")
    inbox = Inbox()
    smtp = Controller(inbox, hostname="127.0.0.1", port=free_port())
    with contextlib.ExitStack() as stack:
        smtp.start()
        stack.callback(smtp.stop)
        postgres = stack.enter_context(Postgres())
        postgres.sql((WORK / "pipeline/schema.sql").read_text())
        observe = stack.enter_context(Observe(postgres, smtp.port))
        observe.serve()
        airflow = stack.enter_context(ShopAirflow(postgres, observe))
        airflow.serve()

        def load(name, *, with_nulls=False, wait_for_email=True):
            tasks = airflow.load(name, with_nulls=with_nulls)
            # The scheduler sends the DAG run's own event a moment after it records the state.
            time.sleep(ALERT_DELAY + 15 if wait_for_email else 5)
            wait_for("the event backlog", lambda: observe.get("status")["pending"] == 0, 60)
            seen = {
                "tasks": tasks,
                "status": observe.get("status"),
                "tables": {
                    t: observe.get("quality", namespace=postgres.namespace, name=t) for t in (RAW, STAGING, MART)
                },
                "open": observe.get("incidents", state="open")["items"],
                "resolved": observe.get("incidents", state="resolved")["items"],
                "emails": [f"{each['Subject']}\n{each.get_body(['plain']).get_content()}" for each in inbox],
                "gate": observe.gate(postgres.namespace, MART, "--max-age=1h"),
                "suspect_gate": observe.gate(postgres.namespace, MART, "--fail-at=fatal", "--refuse-suspect"),
                "unknown_gate": observe.gate(postgres.namespace, "shop.raw.no_such_table"),
            }
            (WORK / f"seen-{name}.json").write_text(json.dumps(seen, indent=1, default=repr))
            return SimpleNamespace(**seen)

        loads = {
            "clean": load("clean", wait_for_email=False),
            "bad": load("bad", with_nulls=True),
            "mended": load("mended"),
        }
    return SimpleNamespace(
        **loads, events=[json.loads(line) for line in (WORK / "events.jsonl").read_text().splitlines()]
    )


def checks(seen):
    return [check for table in seen.tables.values() for check in table["checks"]]


def test_a_clean_load_is_green(story):
    assert set(story.clean.tasks.values()) == {"success"}
    assert {table["status"] for table in story.clean.tables.values()} == {"valid"}
    assert (story.clean.open, story.clean.emails, story.clean.gate.returncode) == ([], [], 0)


@pytest.mark.parametrize(
    ("table", "tool", "name"),
    [
        (RAW, "airflow", "null_check"),
        (RAW, "airflow", "enough_rows"),
        (RAW, "airflow", "COUNT(*)"),
        (RAW, "airflow", "check_any_order"),
        (RAW, "airflow", "check_order_count"),
        (RAW, "airflow", "check_largest_id"),
        (RAW, "soda", "missing_count(amount)"),
        (RAW, "dbt", "source_freshness_raw_orders"),
        (RAW, "great_expectations", "expect_column_values_to_be_between"),
        (STAGING, "dbt", "not_null_stg_orders_gross_amount"),
        (STAGING, "great_expectations", "expect_column_values_to_not_be_null"),
        (MART, "great_expectations", "expect_column_values_to_be_unique"),
        (MART, "soda", "No missing values"),
    ],
)
def test_each_kind_of_check_arrives_on_its_table(story, table, tool, name):
    found = [check for check in story.clean.tables[table]["checks"] if check["tool"] == tool and name in check["name"]]
    assert [check["status"] for check in found] == ["passed"]


def test_nulls_end_as_one_incident_that_names_the_raw_column(story):
    (incident,) = story.bad.open
    origin = incident["origin"]
    assert (origin["dataset"]["name"], origin["column"], origin["cause"]) == (RAW, "amount", "bad_data")


def test_the_incident_holds_every_failure_of_all_four_tools(story):
    failed = [check for check in checks(story.bad) if check["status"] != "passed"]
    assert sorted(check["tool"] for check in failed) == ["airflow", "dbt", "great_expectations", "soda", "soda"]
    assert {check["id"] for check in failed} == set(story.bad.open[0]["checks"])


def test_one_email_names_the_raw_column(story):
    (message,) = story.bad.emails
    assert "raw.orders" in message
    assert "amount" in message


def test_the_gate_closes_and_says_where_the_fault_began(story):
    assert (story.bad.tasks["gate"], story.bad.tasks["publish"]) == ("failed", "upstream_failed")
    assert story.bad.gate.returncode == 1
    assert f"Began at {RAW}.amount" in story.bad.gate.stdout


def test_the_gate_can_refuse_a_table_for_an_upstream_incident_alone(story):
    assert [seen.suspect_gate.returncode for seen in (story.clean, story.bad, story.mended)] == [0, 1, 0]


def test_the_gate_closes_on_an_unknown_table(story):
    assert story.clean.unknown_gate.returncode == 1


def test_a_clean_load_resolves_the_incident_and_opens_the_gate(story):
    assert story.mended.open == []
    assert [incident["id"] for incident in story.mended.resolved] == [story.bad.open[0]["id"]]
    assert set(story.mended.tasks.values()) == {"success"}
    assert story.mended.gate.returncode == 0
    _, recovery = story.mended.emails
    assert "resolved" in recovery.lower()


def test_checks_keep_their_identity_across_runs(story):
    assert {check["id"] for check in checks(story.clean)} == {check["id"] for check in checks(story.mended)}


def test_soda_and_dbt_freshness_hang_under_their_tasks(story):
    parents = {
        event["job"]["name"]: event["run"]["facets"]["parent"]["job"]["name"]
        for event in story.events
        if "lineage-observe" in event["producer"]  # The server itself makes the events of dbt's files.
    }
    assert sorted(parents.values()) == ["shop.dbt_freshness", "shop.soda3_scan", "shop.soda4_contract"]


def test_no_event_is_rejected_or_holds_the_password(story):
    assert story.mended.status["rejected"] == 0
    assert PASSWORD not in json.dumps(story.events)
