import os
import subprocess
import sys
from pathlib import Path

import pytest

from events import DUCKDB_ORDERS, assertions, datasets
from lineage_observe_client.cli import main
from lineage_observe_client.dbt import namespace_of_profile
from servers import PASSWORD

PROFILE = f"""
shop:
  target: prod
  outputs:
    prod:
      type: postgres
      host: "{{{{ env_var('SHOP_HOST', '127.0.0.1') }}}}"
      port: PORT
      user: shop
      password: {PASSWORD}
      dbname: shop
      schema: marts
"""
SOURCES = """
sources:
  - name: raw
    config:
      loaded_at_field: loaded_at
      freshness:
        warn_after: {count: 6, period: hour}
        error_after: {count: 1, period: day}
    tables:
      - name: orders
        columns: [{name: id, data_tests: [unique]}]
      - {name: buyers, identifier: customers}
      - name: gone
      - {name: unwatched, config: {freshness: null}}
  - name: strict
    schema: raw
    config: {loaded_at_field: loaded_at, freshness: {error_after: {count: 1, period: hour}}}
    tables: [{name: orders}]
"""


def run(program, *arguments, project):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([program, *arguments], cwd=project, env={**os.environ, "PATH": path}, check=False)


@pytest.fixture(scope="module")
def project(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    (folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (folder / "profiles.yml").write_text(PROFILE.replace("PORT", str(postgres.port)))
    (folder / "models").mkdir()
    (folder / "models/sources.yml").write_text(SOURCES)
    run("dbt", "source", "freshness", project=folder)
    return folder


def report(project, *arguments):
    return main(["dbt-freshness", "--project-dir", str(project), "--strict", *map(str, arguments)])


def test_pass_warn_and_error_arrive(project, events):
    assert report(project) == 0
    event = events.last("shop.source_freshness")
    warned, failed = assertions(event)
    (passed,) = assertions(event, "shop.raw.customers")
    assert [(each["status"], each["severity"]) for each in (passed, warned, failed)] == [
        ("pass", "error"),
        ("fail", "warn"),
        ("fail", "error"),
    ]
    assert (warned["assertion"], warned["column"]) == ("freshness", "loaded_at")
    assert warned["expected"] == "warn after 6 hour, error after 1 day"
    assert warned["actual"].startswith("10:0")


def test_a_source_that_dbt_could_not_query_is_an_error(project, events):
    report(project)
    assert [each["status"] for each in assertions(events.last(), "shop.raw.gone")] == ["error"]
    assert "shop.raw.unwatched" not in [name for _, name in datasets(events.last())]


def test_sources_that_were_not_selected_are_left_alone(project, events, tmp_path):
    run("dbt", "source", "freshness", "-s", "source:strict", "--target-path", tmp_path, project=project)
    report(project, tmp_path / "sources.json", "--source", "strict")
    assert [each["name"] for each in assertions(events.last())] == ["source_freshness_strict_orders"]
    assert len(datasets(events.last())) == 1


def test_names_a_table_as_dbt_ol_does(project, events):
    run("dbt-ol", "test", project=project)
    theirs = {dataset for event in events for dataset in datasets(event)}
    report(project)
    assert len(theirs) == 1
    assert theirs <= set(datasets(events.last("shop.source_freshness")))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--source", "typo"], "no source named typo"),
        (["--target", "typo"], "it has no 'typo'"),
        (["--profiles-dir", "nowhere"], "nowhere/profiles.yml"),
        (["missing.json"], "Cannot read missing.json"),
    ],
)
def test_a_wrong_argument_is_named(project, capsys, arguments, complaint):
    assert report(project, *arguments) == 2
    assert complaint in capsys.readouterr().err


def duckdb_project(folder, path):
    (folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (folder / "profiles.yml").write_text(f"shop: {{target: prod, outputs: {{prod: {{type: duckdb, path: '{path}'}}}}}}")


def test_a_duckdb_source_is_named_as_dbt_ol_names_it(events, duckdb_file, tmp_path):
    duckdb_project(tmp_path, duckdb_file)
    (tmp_path / "models").mkdir()
    (tmp_path / "models/copied.sql").write_text("select * from {{ source('main', 'orders') }}")
    (tmp_path / "models/sources.yml").write_text(
        "sources: [{name: main, tables: [{name: orders, config: "
        "{loaded_at_field: loaded_at, freshness: {error_after: {count: 1, period: day}}}}]}]"
    )
    run("dbt-ol", "run", project=tmp_path)
    assert datasets(events.last("shop.main.shop.copied")) == [DUCKDB_ORDERS]
    run("dbt", "source", "freshness", project=tmp_path)
    assert report(tmp_path) == 0
    assert datasets(events.last("shop.source_freshness")) == [DUCKDB_ORDERS]


def test_a_motherduck_token_stays_out_of_the_namespace(tmp_path):
    duckdb_project(tmp_path, "md:shop?motherduck_token=secret")
    assert namespace_of_profile(tmp_path, None, None, None) == "duckdb://md:shop"
