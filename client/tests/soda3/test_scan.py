import json
import subprocess
import sys
from pathlib import Path

import pytest
from soda.scan import Scan

from events import DUCKDB_ORDERS, assertions, by_check, datasets, facets_of, statuses
from lineage_observe_client.cli import main
from lineage_observe_client.soda import report_scan
from servers import PASSWORD, free_port

CHECKS = """\
checks for orders:
  - row_count between 10 and 30
  - missing_count(amount) = 0:
      name: Has an amount
  - missing_percent(amount):
      warn: when > 1
      fail: when > 50
  - duplicate_count(id, day) = 0
  - invalid_count(note) = 0:
      valid values: [a]
  - freshness(loaded_at) < 1d
  - values in (customer_id) must exist in customers (id)
  - schema:
      fail:
        when required column missing: [tax]
  - failed rows:
      name: No large orders
      fail condition: amount > 150
"""
REPORT_FILE = ["soda", "results.json", "-c", "configuration.yml"]


@pytest.fixture(autouse=True)
def configuration(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_PORT", str(postgres.port))
    monkeypatch.setenv("LEAST", "5")
    Path("configuration.yml").write_text(
        "data_source shop:\n  type: postgres\n  host: 127.0.0.1\n  port: ${SHOP_PORT}\n"
        f"  username: shop\n  password: {PASSWORD}\n  database: shop\n  schema: raw\n"
    )


def scan_in_python(checks):
    Path("checks.yml").write_text(checks)
    scan = Scan()
    scan.set_data_source_name("shop")
    scan.add_variables({"DAY": "2026-03-02"})
    scan.add_configuration_yaml_file("configuration.yml")
    scan.add_sodacl_yaml_file("checks.yml")
    scan.execute()
    report_scan(scan)


def write_results(checks):
    Path("checks.yml").write_text(checks)
    options = ["-d", "shop", "-c", "configuration.yml", "-v", "DAY=2026-03-02", "-srf", "results.json"]
    subprocess.run([Path(sys.executable).with_name("soda"), "scan", *options, "checks.yml"], check=False)


def scan_by_command(checks):
    write_results(checks)
    assert main([*REPORT_FILE, "--checks", "checks.yml", "--strict"]) == 0


@pytest.fixture(params=[scan_in_python, scan_by_command])
def scan(request):
    return request.param


def test_pass_warn_and_fail_arrive(scan, events, postgres):
    scan(CHECKS)
    event = events.last("soda.shop.checks")
    assert (event["eventType"], datasets(event)) == ("COMPLETE", [(postgres.namespace, "shop.raw.orders")])
    assert [(a["name"], a["assertion"], a.get("column"), a["status"], a["severity"]) for a in assertions(event)] == [
        ("row_count", "row_count", None, "pass", "error"),
        ("Has an amount", "not_null", "amount", "fail", "error"),
        ("missing_percent(amount)", "not_null", "amount", "fail", "warn"),
        ("duplicate_count(id, day)", "unique", None, "pass", "error"),
        ("invalid_count(note)", "accepted_values", "note", "fail", "error"),
        ("freshness(loaded_at)", "freshness", "loaded_at", "pass", "error"),
        ("values in (customer_id) must exist in customers (id)", "relationships", "customer_id", "pass", "error"),
        ("schema", "schema", None, "fail", "error"),
        ("No large orders", "custom_sql", None, "fail", "error"),
        ("scan", "scan", None, "pass", "error"),
    ]
    missing = by_check(event)["Has an amount", "amount"]
    assert (missing["expected"], missing["actual"]) == ("missing_count(amount) = 0", "2")
    metrics = facets_of(event, "shop.raw.orders")["dataQualityMetrics"]
    assert (metrics["rowCount"], metrics["columnMetrics"]) == (20, {"amount": {"nullCount": 2}})


def test_a_check_keeps_its_identity_when_edited_and_when_it_cannot_run(scan, events):
    scan(CHECKS)
    scan(CHECKS.replace("10 and 30", "1 and 5").replace("when > 1", "when > 20"))
    scan(CHECKS.replace("amount > 150", "gone > 150"))
    first, edited, broken = map(by_check, events.closing("soda.shop.checks"))
    assert list(first) == list(edited) == list(broken)
    assert edited["row_count", None]["status"] == "fail"
    unevaluated = broken["Has an amount", "amount"]
    assert (unevaluated["status"], unevaluated["expected"]) == ("error", "missing_count(amount) = 0")
    assert '"gone" does not exist' in unevaluated["params"]["error"]


def test_a_broken_query_spares_the_other_tables(scan, events):
    scan("checks for orders:\n  - max(gone) > 0\nchecks for customers:\n  - row_count > 0\n")
    assert statuses(events.last())["max(gone)", "gone"] == "error"
    assert set(statuses(events.last(), "shop.raw.customers").values()) == {"pass"}


def test_a_check_that_soda_cannot_parse_is_never_green(scan, events):
    scan("checks for orders:\n  - row_count > 0\n  - row_count >>> what\n")
    assert statuses(events.last())["scan", None] == "error"


def test_an_unreachable_database_is_never_green(scan, events, monkeypatch):
    monkeypatch.setenv("SHOP_PORT", str(free_port()))
    scan(CHECKS)
    assert [each["status"] for each in assertions(events.last())] == ["error"] * 10


def test_a_dataset_filter_is_a_partition(scan, events):
    scan("filter orders [daily]:\n  where: day = DATE '${DAY}'\nchecks for orders [daily]:\n  - row_count = 10\n")
    daily = by_check(events.last())["row_count [daily]", None]
    assert (daily["status"], daily["params"]["partition_clause"]) == ("pass", "day = DATE '2026-03-02'")
    assert "dataQualityMetrics" not in facets_of(events.last(), "shop.raw.orders")


def test_for_each_reports_on_every_table(scan, events):
    scan("for each dataset T:\n  datasets: [orders, customers]\n  checks:\n    - row_count > 10\n")
    assert statuses(events.last()) == {("row_count", None): "pass", ("scan", None): "pass"}
    assert statuses(events.last(), "shop.raw.customers")["row_count", None] == "fail"


def test_a_table_known_only_at_run_time_is_never_green_after_an_error(scan, events):
    for_each = "for each dataset T:\n  datasets: [customers]\n  checks:\n    - max(gone) > 0\n"
    scan("checks for orders:\n  - max(gone) > 0\n" + for_each)
    assert "error" in statuses(events.last(), "shop.raw.customers").values()


def test_groups_are_one_check_without_their_labels(scan, events):
    scan("""\
checks for orders:
  - group by:
      query: SELECT note, count(*) AS n FROM raw.orders GROUP BY note
      fields: [note]
      checks:
        - n > 6:
            name: Enough of each
""")
    grouped = by_check(events.last())["Enough of each", None]
    assert (grouped["status"], grouped["actual"]) == ("fail", "1 of 3 groups did not pass")
    assert "error" not in statuses(events.last()).values()


def test_a_broken_group_query_is_never_green(scan, events):
    scan("""\
checks for orders:
  - group by:
      query: SELECT gone, 1 AS n FROM raw.orders
      fields: [gone]
      checks:
        - n > 6:
            name: Enough of each
""")
    assert statuses(events.last()) == {("scan", None): "error"}


def test_a_check_without_a_table_is_reported_on_the_run(scan, events):
    scan("checks:\n  - total = 1:\n      total query: SELECT 2\n")
    (test,) = events.last()["run"]["facets"]["test"]["tests"]
    assert (test["name"], test["type"], test["status"], test["actual"]) == ("total", "custom_sql", "fail", "2.0")


def test_the_results_file_alone_is_never_green_after_an_error(events):
    write_results("checks for orders:\n  - max(gone) > 0\n")
    main(REPORT_FILE)
    assert statuses(events.last()) == {("scan", None): "error"}


def test_the_run_fails_where_no_table_is_known(events, monkeypatch):
    monkeypatch.setenv("SHOP_PORT", str(free_port()))
    write_results(CHECKS)
    main(REPORT_FILE)
    assert events.last()["eventType"] == "FAIL"
    assert "Could not connect" in events.last()["run"]["facets"]["errorMessage"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_event(events, encoding):
    scan_by_command(CHECKS)
    for path in map(Path, ["results.json", "configuration.yml", "checks.yml"]):
        path.write_bytes((path.read_text() + "\n\n").replace("\n", "\r\n").encode(encoding))
    main([*REPORT_FILE, "--checks", "checks.yml"])
    clean, saved = events.closing()
    assert saved == clean


def test_lines_that_moved_since_the_scan_change_nothing(events):
    scan_by_command(CHECKS)
    Path("checks.yml").write_text("---\n" + CHECKS)
    main([*REPORT_FILE, "--checks", "checks.yml"])
    clean, moved = events.closing()
    assert moved == clean


def test_variables_do_not_split_a_check(scan, events):
    scan("""\
checks for orders:
  - row_count > ${LEAST}
  - row_count < 100:
      name: Orders of ${DAY}
      filter: day = DATE '${DAY}'
  - freshness(loaded_at, NOW) < 1d
""")
    assert statuses(events.last()) == {
        ("row_count", None): "pass",
        ("Orders of ${DAY}", None): "pass",
        ("freshness(loaded_at, NOW)", "loaded_at"): "pass",
        ("scan", None): "pass",
    }


def test_a_refused_event_fails_the_command_only_if_strict(events):
    events.status = 401
    write_results(CHECKS)
    assert (main(REPORT_FILE), main([*REPORT_FILE, "--strict"])) == (0, 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("{", "Cannot parse results.json"), ("[]", "has no `checks`"), (json.dumps({"checks": []}), "'logs' is missing")],
)
def test_a_wrong_results_file_is_named(capsys, text, complaint):
    Path("results.json").write_text(text)
    assert main(REPORT_FILE) == 2
    assert complaint in capsys.readouterr().err


def test_a_scan_that_has_not_run_is_logged(caplog):
    report_scan(Scan())
    assert "after scan.execute()" in caplog.text


def test_a_duckdb_table_is_named_as_dbt_names_it(events, duckdb_file):
    Path("configuration.yml").write_text(f"data_source shop:\n  type: duckdb\n  path: {duckdb_file}\n")
    scan_in_python("checks for orders:\n  - row_count = 1\n")
    assert datasets(events.last()) == [DUCKDB_ORDERS]
    assert {each["status"] for each in assertions(events.last(), "shop.main.orders")} == {"pass"}
