"""An upgrade treats what an earlier release stored as this one would have."""

import gzip
import io
import json
import lzma
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.apps import apps
from django.db import transaction
from django.utils import timezone

from lineage.core.ids import job_id
from lineage.core.names import name_id
from lineage.fold import queue
from lineage.ingest import acceptance, log
from lineage.ingest.acceptance import accept
from lineage.store.models import Dataset, Document, Event, IngestWarning, Job, Rejection, Run
from observe.alerts.models import Message
from observe.incidents import actions
from observe.incidents.backlog import measure_backlog
from observe.incidents.models import Incident, TimelineEntry
from observe.operations import backup, startup
from observe.pipeline import flow
from observe.pipeline.rebuild import scrubbing
from observe.pipeline.scrubbing.scrub import scrub
from observe.quality.models import Check, Result
from observe.slas.models import Sla
from tests.support.derived import statuses
from tests.support.events import DATA, at, dataset, event
from tests.support.world import ON_CALL, World, check

SECRET = "Hunter22x"
ORACLE = f"jdbc:oracle:thin:etl/{SECRET}@db:1521"


@pytest.fixture
def world(transactional_db, settings, smtp, time_machine, tmp_path):
    settings.ALERT_EMAILS, settings.ALERT_DELAY = [ON_CALL], 60
    time_machine.move_to(at(day=1), tick=False)
    startup.upgrade()
    return World(time_machine, smtp, tmp_path)


@contextmanager
def without_redaction():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(acceptance, "redact", lambda content: content)
        yield


def upgrade():
    with transaction.atomic():
        scrub(apps, None)
    assert startup.upgrade()
    flow.drain()


def everything():
    file = io.BytesIO()
    backup.write(file)
    return gzip.decompress(file.getvalue()).decode() + b"".join(log.stored_texts()).decode()


def unredacted():
    columns = [(Document, "body"), (Run, "error"), (Run, "log_url"), (Result, "actual")]
    return [model.objects.filter(**{f"{name}__contains": SECRET}).exists() for model, name in columns]


def failure(secret):
    message = f"export failed: tool --password '{secret}' --user etl"
    sql = f"SET fs.s3a.secret.key={secret}; INSERT INTO orders SELECT 1"
    return event("export", 10, "FAIL", outputs=["orders"], run="r", sql=sql, errorMessage={"message": message})


def test_secrets_go_from_events_and_from_every_copy_of_them(world):
    with without_redaction():
        world.sla(dataset={"namespace": ORACLE, "name": "stock"}, freshness="2d")
        world.sla("orders", freshness="1h")
        world.sla("job", job={"namespace": ORACLE, "name": "load"}, freshness="2d")
        world.send(event("export", 5, outputs=["orders", dataset("stock", ORACLE)]))
        world.send(failure(SECRET), failure("Another33y"))
    incident = Incident.objects.get(failures__name="export")
    actions.comment(incident, f"It says {SECRET} is wrong. Next token: Tuesday", "editor")
    Rejection.objects.create(received_at=timezone.now(), excerpt=json.dumps({"a": f"x\ncurl -u etl:{SECRET}"}))
    world.wait()
    assert any(SECRET in message.body or "Another33y" in message.body for message in Message.objects.all())
    mailed = len(world.mailbox.messages)

    upgrade()
    world.wait()

    assert SECRET not in everything()
    assert "Another33y" not in everything()
    assert "--user etl" in Message.objects.filter(text__contains="--password").first().body
    assert TimelineEntry.objects.get(author="editor").text == "It says [redacted] is wrong. Next token: Tuesday"
    assert Incident.objects.get(failures__name="export") == incident
    assert len(world.mailbox.messages) == mailed
    # The two events that differed only in their secret are now one, and a producer's retry is known as a repeat.
    assert measure_backlog().events == Event.objects.count() == 2
    assert log.receive([accept(failure(SECRET))]) == []
    assert Sla.objects.get(name="job").subject == job_id(ORACLE.replace(SECRET, "[redacted]"), "load")
    sla = Sla.objects.get(name="orders-sla")
    assert (sla.subject, sla.state) == (name_id(ORACLE.replace(SECRET, "[redacted]"), "stock"), "met")


def test_no_secret_is_served_while_the_events_wait_for_their_turn(world, sign_in, api):
    shared = {"outputs": [dataset("stock", ORACLE)], "run": "still running"}
    trace = {"message": "failed", "stackTrace": f"Traceback: connect(password='{SECRET}')"}
    sql = f"SET fs.s3a.secret.key={SECRET}; INSERT INTO stock SELECT 1"
    with without_redaction():
        world.send(failure(SECRET), event("copy", 11, "FAIL", errorMessage=trace, **shared | {"run": "failed"}))
        world.send(event("slow", 12, "START", sql=sql, **shared))
        world.send(check("stock", at(9), False, actual=f"dsn=postgres://etl:{SECRET}@db", content=sql))
        log.append([accept(event("waiting", 13, outputs=["waits"], sql=sql))])
    Run.objects.update(log_url=f"https://airflow.example.org/log?access_token={SECRET}")
    with transaction.atomic():
        scrub(apps, None)
    assert startup.upgrade()
    log.append([accept(event("slow", 14, outputs=["stock"], run="still running"))])
    queue.fold_next(flow.fold)

    assert scrubbing()
    assert SECRET in b"".join(log.stored_texts()).decode()
    assert all(unredacted())  # The migration has left the tables that grow with every run to the workers.
    pages = ["/", "/connect", "/incidents", "/jobs", "/datasets"]
    for model, path in ((Run, "runs"), (Job, "jobs"), (Dataset, "datasets"), (Incident, "incidents")):
        pages += [f"/{path}/{key}" for key in model.objects.values_list("id", flat=True)]
    pages.append(f"/checks/{Check.objects.get().id}")
    results = f"checks/{Check.objects.get().id}/results"
    client, reader = sign_in("admin"), api()
    replies = [client.get(page, follow=True) for page in pages]
    replies += [reader.get(f"/api/v1/{path}") for path in ("datasets", "incidents", "runs/r", "runs/failed", results)]
    assert {reply.status_code for reply in replies} == {200}
    assert not [reply.request["PATH_INFO"] for reply in replies if SECRET in reply.text]
    assert any("Traceback: connect" in reply.text for reply in replies)

    startup.prepare_database("export")
    assert not any(unredacted())
    assert SECRET not in everything()


def test_a_secret_that_is_quoted_without_its_context_is_not_served_either(world, sign_in, api):
    def load(day, column):
        lines = ["CREATE USER etl PASSWORD", f"'{SECRET}';", "INSERT INTO orders", "SELECT", column, "FROM raw"]
        return event("load", at(1, day), outputs=["orders"], sql="\n".join(lines))

    with without_redaction():
        world.send(load(-1, "id"), check("orders", at(2, -1), True))
        world.send(load(0, "NULLIF(id, 0) AS id"), check("orders", at(2), False))
        world.send(event("other", 5, sql="SET fs.s3a.secret.key=Unrelated44z"))
        world.send(*(event(job, at(9), sql="SELECT 1") for job in ("load", "other")))  # Only old runs hold them now.
    incident = Incident.objects.get()
    actions.comment(incident, "Is Unrelated44z the new key? It began with commit 76e62bd0.", "editor")
    assert SECRET in incident.origin.sql_diff and "PASSWORD" not in incident.origin.sql_diff
    with transaction.atomic():
        scrub(apps, None)
    assert startup.upgrade()

    replies = [sign_in("admin").get(incident.get_absolute_url())]
    replies += [api().get(f"/api/v1/incidents/{incident.id}{path}") for path in ("", "/timeline")]
    assert scrubbing()
    for reply in replies:
        assert "the new key?" in reply.text
        assert not [word for word in (SECRET, "Unrelated44z") if word in reply.text]

    flow.drain()
    assert (
        "Is [redacted] the new key? It began with commit 76e62bd0." in api().get(replies[2].request["PATH_INFO"]).text
    )


def test_times_in_the_future_are_corrected_and_incidents_stay(world):
    now = timezone.now()
    hiding = check("orders", now + timedelta(hours=2), True)
    world.send(hiding)
    world.send(check("stock", now + timedelta(hours=2), False, "sku"))
    world.wait(600)
    world.send(check("orders", timezone.now(), False))
    world.send(check("stock", timezone.now() + timedelta(hours=2), True, "sku"))
    incident = Incident.objects.get(failures__name="sku.not_null")
    actions.comment(incident, "Asked the vendor", "editor")
    assert statuses()["id.not_null"] == "passed"

    upgrade()

    assert statuses() == {"id.not_null": "failed", "sku.not_null": "passed"}
    assert all(row.at <= row.received_at for row in Event.objects.all())
    assert Incident.objects.get(failures__name="sku.not_null") == incident
    assert Incident.objects.get(id=incident.id).opened_at == now
    assert IngestWarning.objects.values_list("count", "seconds_ahead").get() == (3, 7200)
    assert log.receive([accept(hiding)]) == []


@pytest.mark.one_database
@pytest.mark.parametrize("database_vendor", ["sqlite"])
def test_no_old_bytes_stay_in_the_sqlite_file_after_an_upgrade_or_a_restore(install):
    old, restored = install(), install()
    excerpt = f"{'x ' * 500} export API_TOKEN={SECRET}"

    def stored(app):
        return b"".join(path.read_bytes() for path in (app.folder / "data").iterdir())

    path = old.folder / "data/observe.sqlite3"
    path.parent.mkdir()
    path.write_bytes(lzma.decompress((DATA / "format-1/observe.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA secure_delete=OFF")
        rows = [(number, excerpt) for number in range(100, 300)]
        database.executemany("INSERT INTO lineage_rejection VALUES (?, '2026-09-01', 'a', 'b', ?)", rows)
        database.execute("DELETE FROM lineage_rejection WHERE id >= 120")
        assert SECRET.encode() in stored(old)
        old.run("export")  # The open connection keeps SQLite from removing the write-ahead log at the end.
        assert SECRET.encode() not in stored(old)

    *parts, end = map(json.loads, gzip.decompress((DATA / "format-1/backup.gz").read_bytes()).splitlines())
    fields, row = ["id", "received_at", "sender", "reason", "excerpt"], [100, at().isoformat(), "a", "b", excerpt]
    parts += [{"type": "rows", "model": "lineage.Rejection", "fields": fields, "rows": [row]}]
    lines = map(json.dumps, [*parts, end | {"rows": end["rows"] + 1}])
    (old.folder / "backup.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    restored.run("restore", old.folder / "backup.gz")
    assert SECRET.encode() not in stored(restored)
    assert b"API_TOKEN=[redacted]" in stored(restored)
