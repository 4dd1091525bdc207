import gzip
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from lineage.ingest import http
from lineage.store.models import Event
from tests.support.artifacts import WAREHOUSE, files

ROUTE = f"/api/v1/dbt/artifacts?namespace={WAREHOUSE}"


@pytest.fixture
def send(api):
    client = api("ingest")

    def send(body, route=ROUTE, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return client.post(route, data, "application/json", headers=headers)

    return send


def form(**texts):
    return {name: SimpleUploadedFile(f"{name}.json", text) for name, text in texts.items()}


def test_the_same_files_are_a_repeat_however_they_are_sent(api, send):
    artifacts = files(4)
    first = send(gzip.compress(json.dumps(artifacts).encode()), content_encoding="gzip")
    counts = {"project": "library", "models": 6, "tests": 9, "failed": 1}
    assert (first.status_code, first.json() | counts) == (201, first.json())
    saved = {
        name: json.dumps(file, indent=2).replace("\n", "\r\n").encode("utf-8-sig") for name, file in artifacts.items()
    }
    assert api("ingest").post(ROUTE, form(**saved)).status_code == 200
    assert send(artifacts | {"sources": None}).status_code == 200
    assert Event.objects.count() == first.json()["events"]


def test_a_value_that_is_not_a_number_is_read_as_null(send):
    artifacts = files(1)
    artifacts["manifest"]["nodes"]["model.library.loans"]["meta"]["limit"] = float("inf")
    assert send(artifacts).status_code == 201


def renamed(file):
    return json.loads(json.dumps(file).replace(".library.", ".other."))


def of_version(file, version):
    metadata = {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/manifest/v{version}.json",
        "dbt_version": "1.4.9",
    }
    return file | {"metadata": file["metadata"] | metadata}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda all: {"run_results": all["run_results"]}, "manifest.json is missing"),
        (lambda all: all["manifest"], "the body must be an object with the keys manifest, run_results"),
        (
            lambda all: all | {"manifest": all["catalog"]},
            "manifest.json is another of dbt's files: its schema is catalog",
        ),
        (lambda all: all | {"sources": all["run_results"]}, "sources.json is another of dbt's files"),
        (lambda all: all | {"catalog": {"name": "x"}}, "catalog.json is not a file that dbt wrote"),
        (lambda all: all | {"run_results": []}, "run_results.json is not as dbt writes it"),
        (lambda all: all | {"manifest": of_version(all["manifest"], 8)}, "manifest.json is from dbt 1.4.9"),
        (
            lambda all: all | {"run_results": renamed(all["run_results"])},
            "run_results.json does not belong to manifest",
        ),
        (lambda all: all | {"catalog": renamed(all["catalog"])}, "catalog.json does not belong to manifest"),
        (lambda all: all | {"sources": renamed(all["sources"])}, "sources.json does not belong to manifest"),
    ],
)
def test_a_wrong_file_is_named_and_nothing_is_stored(send, change, words):
    reply = send(change(files(14)))
    assert (reply.status_code, Event.objects.count()) == (400, 0)
    assert words in reply.json()["error"]


@pytest.mark.parametrize("name", ["manifest", "run_results", "sources"])
def test_a_file_that_is_cut_short_is_named(api, send, name):
    texts = {key: json.dumps(file).encode() for key, file in files(14).items()}
    texts[name] = texts[name][: len(texts[name]) // 2]
    joined = b"{" + b", ".join(b'"%s": %s' % (key.encode(), text) for key, text in texts.items()) + b"}"
    for reply in (send(joined), api("ingest").post(ROUTE, form(**texts))):
        assert reply.status_code == 400
        assert reply.json()["error"].startswith(f"{name}.json is cut short")


def test_the_route_needs_a_namespace_an_ingest_token_and_a_body_within_the_limit(api, send, monkeypatch):
    assert "namespace" in send(files(1), "/api/v1/dbt/artifacts").json()["error"]
    assert api("read").post(ROUTE, files(1), "application/json").status_code == 403
    assert "Put an @" in api("ingest").post(ROUTE, {"manifest": "target/manifest.json"}).json()["error"]
    monkeypatch.setattr(http, "MAX_ARTIFACT_BYTES", 1000)
    assert send(files(1)).status_code == 413
