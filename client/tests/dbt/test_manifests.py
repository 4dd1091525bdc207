"""Changed tables, from the manifests that dbt really writes."""

import codecs
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lineage_observe_client.cli import main
from lineage_observe_client.manifest import Manifest
from servers import serving

OUTPUT = "{{type: postgres, host: db, port: 5432, user: u, password: p, dbname: shop, schema: {}}}"
FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": f"shop: {{target: prod, outputs: {{prod: {OUTPUT.format('marts')}, ci: {OUTPUT.format('pr_7')}}}}}",
    "macros/money.sql": "{% macro cents(x) %}{{ x }} / 100{% endmacro %}",
    "macros/gross.sql": "{% macro gross(x) %}{{ cents(x) }} * 1.2{% endmacro %}",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }}\nselect * from {{ source('raw', 'orders') }}",
    "models/orders.sql": "select id\nfrom {{ ref('inlined') }}",
    "models/revenue.sql": "{{ config(alias='sales') }}\nselect {{ gross('id') }} as total from {{ ref('orders') }}",
    "models/spare.sql": "select 1 as id",
    "models/schema.yml": "sources: [{name: raw, tables: [{name: orders, identifier: orders_v2}]}]",
}


def parse(folder, files, target):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    subprocess.run([Path(sys.executable).with_name("dbt"), "parse", "-q", "--target", target], cwd=folder, check=True)
    return folder / "target/manifest.json"


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    return parse(tmp_path_factory.mktemp("prod"), FILES, "prod")


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    files = FILES | {
        "macros/money.sql": "{% macro cents(x) %}{{ x }} / 10{% endmacro %}",
        "models/inlined.sql": FILES["models/inlined.sql"] + " where id > 0",
        "models/new.sql": "select 2 as id",
    }
    del files["models/spare.sql"]
    return parse(tmp_path_factory.mktemp("branch"), files, "ci")


def test_another_target_and_other_line_endings_change_nothing(production, tmp_path):
    other = parse(tmp_path, {name: text.replace("\n", "\r\n") for name, text in FILES.items()}, "ci")
    other.write_bytes(codecs.BOM_UTF8 + other.read_bytes())
    assert Manifest(production).tables_changed_in(Manifest(other)) == {}


def test_a_change_is_found_through_macros_and_ephemeral_models(production, branch):
    assert Manifest(production).tables_changed_in(Manifest(branch)) == {
        "shop.marts.orders": "changed",
        "shop.marts.sales": "changed",
        "shop.marts.spare": "removed",
    }


def test_a_table_that_the_server_lacks_fails_a_build_that_can_fail(production, branch, monkeypatch, capsys):
    monkeypatch.setenv("OBSERVE_TOKEN", "secret")
    with serving(lambda request, body: (404, {"error": "no event has named it"})) as url:
        command = ["impact", "--url", url, "--namespace", "x", "--before", str(production), "--after", str(branch)]
        assert [main(command), main([*command, "--fail-on", "exposure"])] == [0, 1]
    text = capsys.readouterr().out
    assert ("- Removed: `shop.marts.spare`" in text, "Nothing that the server knows" in text) == (True, False)


def test_another_file_is_refused(production, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OBSERVE_TOKEN", "secret")
    shutil.copy(production.with_name("semantic_manifest.json"), tmp_path / "manifest.json")
    assert main(["impact", "--url", "x", "--before", str(production), "--after", str(tmp_path / "manifest.json")]) == 2
    assert "expected the file that `dbt parse` writes" in capsys.readouterr().err
