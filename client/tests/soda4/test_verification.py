from pathlib import Path

import pytest
from soda_core.contracts import verify_contract_locally

from events import DUCKDB_ORDERS, assertions, by_check, datasets, facets_of, statuses
from lineage_observe_client.soda import report_verification
from servers import PASSWORD, free_port

CONTRACT = """\
dataset: shop/shop/raw/orders
checks:
  - row_count:
  - freshness:
      column: loaded_at
      threshold: {unit: hour, must_be_less_than: 24}
  - duplicate:
      columns: [id, day]
  - failed_rows:
      name: No large orders
      expression: amount > 150
columns:
  - name: amount
    checks:
      - missing:
      - missing:
          qualifier: tolerant
          threshold: {metric: percent, must_be_less_than: 1, level: warn}
  - name: note
    valid_values: [a]
    checks:
      - invalid:
"""


@pytest.fixture(autouse=True)
def data_source(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_PORT", str(postgres.port))
    Path("shop.yml").write_text(
        "type: postgres\nname: shop\nconnection:\n  host: 127.0.0.1\n  port: ${env.SHOP_PORT}\n"
        f"  database: shop\n  user: shop\n  password: {PASSWORD}\n"
    )


def verified(contract, **options):
    Path("contract.yml").write_text(contract)
    return verify_contract_locally(data_source_file_path="shop.yml", contract_file_path="contract.yml", **options)


def verify(contract, **options):
    report_verification(verified(contract, **options), "shop.yml")


def test_pass_warn_and_fail_arrive(events, postgres):
    verify(CONTRACT)
    event = events.last("soda.orders.contract")
    assert (event["eventType"], datasets(event)) == ("COMPLETE", [(postgres.namespace, "shop.raw.orders")])
    assert [(a["assertion"], a.get("column"), a["status"], a["severity"]) for a in assertions(event)] == [
        ("row_count", None, "pass", "error"),
        ("freshness", "loaded_at", "pass", "error"),
        ("unique", None, "pass", "error"),
        ("custom_sql", None, "fail", "error"),
        ("not_null", "amount", "fail", "error"),
        ("not_null", "amount", "fail", "warn"),
        ("accepted_values", "note", "fail", "error"),
        ("scan", None, "pass", "error"),
    ]
    tolerant = by_check(event)["No missing values [tolerant]", "amount"]
    assert (tolerant["expected"], tolerant["actual"]) == ("must be less than 1 percent (warn)", "10")
    assert assertions(event)[2]["params"]["columns"] == ["id", "day"]
    assert facets_of(event, "shop.raw.orders")["dataQualityMetrics"]["rowCount"] == 20


def test_a_check_keeps_its_identity_when_edited_and_when_not_evaluated(events):
    verify(CONTRACT)
    verify(CONTRACT.replace("less_than: 1,", "less_than: 50,"))
    verify(CONTRACT.replace("amount > 150", "gone > 150"))
    first, edited, broken = map(by_check, events.closing())
    assert list(first) == list(edited) == list(broken)
    assert edited["No missing values [tolerant]", "amount"]["status"] == "pass"
    assert broken["No large orders", None]["status"] == "error"
    assert '"gone" does not exist' in broken["No large orders", None]["params"]["error"]


def test_an_invalid_contract_is_never_green(events):
    verify(CONTRACT.replace("- row_count:", "- no_such_check:"))
    assert statuses(events.last())["scan", None] == "error"


def test_an_unreachable_database_is_never_green(events, monkeypatch):
    monkeypatch.setenv("SHOP_PORT", str(free_port()))
    verify(CONTRACT)
    assert "error" in statuses(events.last()).values()


def test_an_excluded_check_is_skipped(events):
    verify(CONTRACT, check_paths=["checks.row_count"])
    assert [each["status"] for each in assertions(events.last())] == ["pass", *["skip"] * 6, "pass"]


def test_a_filter_is_a_partition(events):
    verify(CONTRACT + "variables:\n  DAY:\nfilter: day = DATE '${var.DAY}'\n", variables={"DAY": "2026-03-02"})
    assert assertions(events.last())[0]["params"]["partition_clause"] == "day = DATE '2026-03-02'"
    assert "dataQualityMetrics" not in facets_of(events.last(), "shop.raw.orders")


def test_the_namespace_can_be_given_instead_of_the_file(events):
    report_verification(verified(CONTRACT), namespace="postgres://db:5432", job_name="nightly")
    assert datasets(events.last("nightly")) == [("postgres://db:5432", "shop.raw.orders")]


def test_a_missing_file_is_logged_and_not_raised(events, caplog):
    report_verification(verified(CONTRACT), "elsewhere.yml")
    assert "Cannot read elsewhere.yml" in caplog.text
    assert not events


def test_a_duckdb_table_is_named_as_dbt_names_it(events, duckdb_file):
    Path("shop.yml").write_text(f"type: duckdb\nname: shop\nconnection:\n  database: {duckdb_file}\n")
    verify("dataset: shop/main/orders\nchecks:\n  - row_count:\ncolumns: []\n")
    assert datasets(events.last()) == [DUCKDB_ORDERS]
    assert {each["status"] for each in assertions(events.last(), "shop.main.orders")} == {"pass"}
