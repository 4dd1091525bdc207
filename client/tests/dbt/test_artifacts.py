"""What the dbt commands send. The server's tests cover what it makes of the files."""

import gzip
import os
import subprocess
import sys
from email import message_from_bytes
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from events import DUCKDB_ORDERS, datasets
from lineage_observe_client.cli import main
from lineage_observe_client.dbt import namespace_of_profile
from servers import PASSWORD, free_port, serving

RECEIVED = {"models": 0, "tests": 1, "results": 1, "failed": 0, "new_events": 3, "warnings": []}
PROFILE = f"""
shop:
  target: dev
  outputs:
    dev: {{type: duckdb, path: dev.duckdb}}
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
    run("dbt", "source", "freshness", "--target", "prod", project=folder)
    run("dbt", "build", "--target", "prod", project=folder)
    return folder


@pytest.fixture
def server(monkeypatch):
    state = SimpleNamespace(posts=[], replies=[])

    def answer(request, body):
        form = message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + gzip.decompress(body)
        )
        files = {part.get_param("name", header="Content-Disposition"): part for part in form.get_payload()}
        address = urlsplit(request.path)
        state.posts.append(
            SimpleNamespace(
                path=address.path,
                query=parse_qs(address.query),
                token=request.headers["Authorization"],
                files={name: part.get_payload(decode=True) for name, part in files.items()},
            )
        )
        return state.replies.pop(0) if state.replies else (201, RECEIVED)

    with serving(answer) as state.url:
        monkeypatch.setenv("OPENLINEAGE_URL", state.url)
        monkeypatch.setenv("OPENLINEAGE_API_KEY", "secret")
        yield state


def send(project, *arguments, command="dbt"):
    return main([command, "--project-dir", str(project), *map(str, arguments)])


def test_the_folder_is_sent_for_the_target_that_dbt_ran(project, server, postgres, monkeypatch):
    monkeypatch.setenv("DBT_TARGET", "dev")
    assert send(project) == 0
    (post,) = server.posts
    assert (post.path, post.token) == ("/api/v1/dbt/artifacts", "Bearer secret")
    assert post.query == {"namespace": [postgres.namespace], "job_namespace": ["dbt"]}
    names = ("manifest", "run_results", "sources")
    assert post.files == {name: (project / "target" / f"{name}.json").read_bytes() for name in names}


def test_openlineages_settings_are_followed(project, server, monkeypatch, tmp_path):
    parent = "airflow/shop.build/0194a3b2-0000-7000-8000-000000000001"
    transport = f"{{type: http, url: '{server.url}/observe/', auth: {{type: api_key, apiKey: other}}}}"
    (tmp_path / "openlineage.yml").write_text(f"transport: {transport}")
    monkeypatch.setenv("OPENLINEAGE_CONFIG", str(tmp_path / "openlineage.yml"))
    monkeypatch.setenv("OPENLINEAGE_NAMESPACE", "nightly")
    monkeypatch.setenv("OPENLINEAGE_PARENT_ID", parent)
    monkeypatch.delenv("OPENLINEAGE_URL")
    assert send(project, "--namespace", "x") == 0
    (post,) = server.posts
    assert (post.path, post.token) == ("/observe/api/v1/dbt/artifacts", "Bearer other")
    assert post.query == {"namespace": ["x"], "job_namespace": ["nightly"], "parent": [parent]}
    monkeypatch.setenv("OPENLINEAGE_DISABLED", "true")
    assert (send(project, "--strict"), len(server.posts)) == (0, 1)


def test_freshness_and_exposures_are_sent_alone(project, server):
    assert send(project, "--source", "raw", "--job-name", "hourly", "--namespace", "x", command="dbt-freshness") == 0
    assert send(project, "--namespace", "x", command="dbt-exposures") == 0
    freshness, exposures = server.posts
    shared = {"namespace": ["x"], "job_namespace": ["default"]}
    assert freshness.query == shared | {"only": ["freshness"], "source": ["raw"], "job": ["hourly"]}
    assert exposures.query == shared | {"only": ["exposures"]}
    assert (set(freshness.files), set(exposures.files)) == ({"manifest", "sources"}, {"manifest"})


def test_a_refused_file_is_an_error_and_an_outage_is_a_warning(project, server, capsys, caplog, monkeypatch):
    server.replies = [(503, {}), (201, RECEIVED), (400, {"error": "catalog.json is cut short"}), (401, {"error": "no"})]
    assert [send(project, "--strict"), send(project), send(project, "--strict")] == [0, 2, 1]
    assert "catalog.json is cut short" in capsys.readouterr().err
    monkeypatch.setenv("OPENLINEAGE_URL", f"http://127.0.0.1:{free_port()}")
    assert send(project) == 0
    monkeypatch.delenv("OPENLINEAGE_URL")
    assert send(project, "--strict") == 1
    assert ("cannot be reached" in caplog.text, "Set OPENLINEAGE_URL" in caplog.text) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--target", "typo"], "it has no 'typo'"),
        (["--profiles-dir", "nowhere"], "nowhere/profiles.yml"),
        (["nowhere"], "nowhere has no manifest.json"),
    ],
)
def test_a_wrong_argument_is_named(project, capsys, arguments, complaint):
    assert send(project, *arguments) == 2
    assert complaint in capsys.readouterr().err


def duckdb_project(folder, path):
    (folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (folder / "profiles.yml").write_text(f"shop: {{target: prod, outputs: {{prod: {{type: duckdb, path: '{path}'}}}}}}")


def test_the_namespace_is_the_one_that_dbt_ol_uses(events, duckdb_file, tmp_path, request):
    duckdb_project(tmp_path, duckdb_file)
    (tmp_path / "dbt_project.yml").write_text("name: shop\nprofile: shop\ntarget-path: built\n")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/copied.sql").write_text("select * from {{ source('main', 'orders') }}")
    (tmp_path / "models/sources.yml").write_text("sources: [{name: main, tables: [{name: orders}]}]")
    run("dbt-ol", "run", project=tmp_path)
    assert datasets(events.last("shop.main.shop.copied")) == [DUCKDB_ORDERS]
    server = request.getfixturevalue("server")
    assert send(tmp_path, "--strict") == 0
    assert server.posts[0].query["namespace"] == [DUCKDB_ORDERS[0]]


def test_a_motherduck_token_stays_out_of_the_namespace(tmp_path):
    duckdb_project(tmp_path, "md:shop?motherduck_token=secret")
    assert namespace_of_profile(tmp_path, None, None, None) == "duckdb://md:shop"
