"""dbt's artifacts come in by `observe import` and by upload."""

import json
import re
from io import StringIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.test import Client

from lineage.dbt.files import MAX_ARTIFACT_BYTES
from lineage.store.models import Dataset, Event, Job
from observe.incidents.models import Incident
from observe.incidents.outbox.models import Notice
from observe.pipeline import flow
from observe.quality.models import Check
from observe.web.connect.upload import body_limit
from tests.support.artifacts import WAREHOUSE, files

pytestmark = pytest.mark.django_db
ORPHANS = 4


def texts():
    return {f"{name}.json": json.dumps(content).encode() for name, content in files(ORPHANS).items()}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "built").mkdir()
    (tmp_path / "dbt_project.yml").write_text("name: shop\ntarget-path: built\n")
    for name, text in texts().items():
        (tmp_path / "built" / name).write_bytes(text)
    return tmp_path


def run_import(*arguments):
    call_command("import", *map(str, arguments), stdout=(out := StringIO()))
    return out.getvalue()


def upload(client, chosen, **fields):
    return client.post("/connect/dbt/", {"files": [SimpleUploadedFile(*file) for file in chosen.items()], **fields})


def test_a_project_its_target_folder_and_its_manifest_are_one_import(project):
    assert "already stored" not in run_import(project, "--namespace", WAREHOUSE, "--job-namespace", "nightly")
    assert set(Dataset.objects.values_list("namespace", flat=True)) == {WAREHOUSE}
    assert set(Job.objects.values_list("namespace", flat=True)) == {"nightly"}
    assert Check.objects.filter(status="failed").count() == 2
    assert (Incident.objects.count(), Notice.objects.count()) == (1, 0)
    for path in ("built", "built/manifest.json"):
        assert "already stored" in run_import(project / path, "--namespace", WAREHOUSE, "--job-namespace", "nightly")


def test_only_bigquery_needs_no_namespace(project):
    with pytest.raises(
        CommandError, match="postgres://HOST:PORT from your dbt profile, and give that with --namespace"
    ):
        run_import(project)
    assert not Event.objects.exists()
    manifest = project / "built/manifest.json"
    manifest.write_text(manifest.read_text().replace('"adapter_type": "postgres"', '"adapter_type": "bigquery"'))
    run_import(project)
    assert set(Dataset.objects.values_list("namespace", flat=True)) == {"bigquery"}


def test_a_broken_or_missing_file_is_named(project, capsys):
    (project / "built/run_results.json").write_bytes(texts()["run_results.json"][:900])
    with pytest.raises(CommandError, match="could not be read"):
        run_import(project, "--namespace", WAREHOUSE)
    (project / "built/manifest.json").unlink()
    with pytest.raises(CommandError, match="could not be read"):
        run_import(project, "--namespace", WAREHOUSE)
    assert re.search(
        r"built: run_results.json is cut short.*\n+.*built: manifest.json is missing", capsys.readouterr().err
    )
    assert not Event.objects.exists()


def test_an_upload_leads_to_what_it_found(sign_in):
    admin, chosen = sign_in("admin"), texts() | {"semantic_manifest.json": b"{}"}
    chosen["manifest (1).json"] = chosen.pop("manifest.json")
    address = upload(admin, chosen, namespace=WAREHOUSE).url
    assert "being worked out" in admin.get(address).text
    flow.drain()
    [failed] = re.findall(r'href="([^"]+status=failed)">2 checks failed', admin.get(address).text)
    assert "</code> found in <code>" in admin.get(failed.replace("&amp;", "&")).text
    assert not Notice.objects.exists()


def test_a_refused_upload_says_why_and_stores_nothing(sign_in):
    admin, whole = sign_in("admin"), texts()
    for chosen, fields, reason in [
        (whole, {}, "postgres://HOST:PORT from your dbt profile"),
        ({"run_results.json": whole["run_results.json"]}, {"namespace": "x"}, "manifest.json is missing"),
        (whole | {"catalog.json": whole["run_results.json"]}, {"namespace": "x"}, "catalog.json is another of"),
        (whole | {"manifest (2).json": b"{}"}, {"namespace": "x"}, "manifest.json was chosen twice"),
    ]:
        reply = upload(admin, chosen, **fields)
        assert (reply.status_code, reason in reply.text) == (400, True)
    forged = Client(enforce_csrf_checks=True)
    forged.force_login(admin.user)
    for client in (sign_in("editor", username="editor"), Client(), forged):
        assert upload(client, whole, namespace=WAREHOUSE).status_code == 403
    assert not Event.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_large_upload_is_read_only_from_somebody_who_is_signed_in(sign_in, settings):
    session = sign_in("admin").cookies[settings.SESSION_COOKIE_NAME].value
    assert body_limit(f"a=b; {settings.SESSION_COOKIE_NAME}={session}") == MAX_ARTIFACT_BYTES
    assert body_limit(f"{settings.SESSION_COOKIE_NAME}=madeupsession") == settings.DATA_UPLOAD_MAX_MEMORY_SIZE
