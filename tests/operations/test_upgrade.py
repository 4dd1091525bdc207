"""The databases and the backup of commit 76e62bd open whole. `tests/data/README.md` says how they were made."""

import gzip
import io
import json
import lzma
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from datetime import datetime

import psycopg
import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client

from lineage.events.values import microseconds
from lineage.fold import queue
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.counts import rebuilding
from lineage.store.models import Event
from observe.accounts import links
from observe.accounts.models import User
from observe.common.wording import stamp
from observe.incidents.models import Failure, Incident
from observe.operations import backup, schema, startup
from observe.operations.models import SharedKey
from observe.operations.restore import restore
from observe.pipeline import flow, rebuild
from observe.pipeline.models import HistoryState
from tests.support.chain import MART, MIDDLE, check, days, not_null
from tests.support.events import DATA, NAMESPACE, at, send
from tests.support.world import ON_CALL, World

FORMAT_1 = DATA / "format-1"
BACKUP = FORMAT_1 / "backup.gz"
STOPPED_AT = at(290, day=5)
TOKEN = "observe_" + "0" * 40
RENAMED = {
    "accounts.Link": "accounts.SignInLink",
    "alerts.Notice": "outbox.Notice",
    "alerts.Told": "alerts.RecipientState",
    "incidents.Entry": "incidents.TimelineEntry",
    "incidents.Reliance": "incidents.TraceDependency",
    "lineage.LateMark": "lineage.DeferredRefresh",
    "lineage.Link": "lineage.Symlink",
    "lineage.Mark": "lineage.RefreshRequest",
    "lineage.Tally": "lineage.LogCount",
    "slas.Interest": "slas.SlaDependency",
    "slas.Member": "products.Member",
    "slas.Product": "products.Product",
    "slas.Touch": "slas.PendingChange",
}
# After a rebuild, the rows of these tables are compared by these columns, since a release may derive the others
# differently. Every other table is compared in full.
REDERIVED = {
    "incidents.Failure": "id kind subject partition severity started_at last_at ended_at incident_id",
    "incidents.Impact": "incident_id dataset_id has_read active",
    "incidents.Incident": "id state opened_at resolved_at acknowledged_at acknowledged_by assignee_id stated_origin",
    "incidents.TraceDependency": "failure_id",
    "lineage.Dataset": "id namespace name",
    "lineage.Document": "id body",
    "lineage.Edge": "id job_id dataset_id writes first_seen last_seen",
    "lineage.Event": "id digest at received_at body",
    "lineage.Facet": "subject name",
    "lineage.Job": "id namespace name",
    "lineage.Name": "id dataset_id name first_seen",
    "lineage.Observation": "dataset_id subject at",
    "lineage.Output": "dataset_id run_id at written row_count",
    "lineage.Run": "id sent_id job_id state at",
    "quality.Check": "id name status severity recent failing_since",
    "quality.CheckTable": "quality_check_id dataset_id",
    "quality.Result": "quality_check_id run_id at outcome actual",
    "quality.TableDay": "subject day passed failed errored",
}
WORK_QUEUES = {"lineage.DeferredRefresh", "lineage.LogCount", "lineage.RefreshRequest", "slas.PendingChange"}


def tables_in(packed):
    tables = defaultdict(list)
    for part in map(json.loads, gzip.decompress(packed).splitlines()):
        for row in part["rows"] if "model" in part else ():
            tables[RENAMED.get(part["model"], part["model"])].append(dict(zip(part["fields"], row, strict=True)))
    if "alerts.Destination" in tables:
        spell_out_destinations(tables)
    for row in tables.get("lineage.Name", ()):
        if "spelled" not in row:  # Format 1 packed these three columns into one integer.
            time = microseconds(datetime.fromisoformat(row["spelled_at"]))
            row["spelled"] = (0, 2**60, 2**62)[row["source"]] + time * 128 + row["tie"]
    return tables


def spell_out_destinations(tables):
    """Adds the columns in which format 1 held recipients, from the destinations that have replaced them."""
    destinations = {row["id"]: row for row in tables["alerts.Destination"]}
    routes, first_route = {row["id"]: row for row in tables["alerts.Route"]}, {}
    for route in routes.values():
        route.update(emails=[], slack="", webhook="", secret="")
    for link in sorted(tables["alerts.Route_destinations"], key=lambda link: link["route_id"]):
        route, destination = routes[link["route_id"]], destinations[link["destination_id"]]
        if destination["channel"] == "email":
            route["emails"].append(destination["address"])
        else:
            route.update({destination["channel"]: destination["address"]} | destination["options"])
            first_route.setdefault(destination["id"], str(route["id"]))
    for row in tables["alerts.Message"] + tables["alerts.RecipientState"]:
        destination = destinations[row["destination_id"]]
        row.update(channel=destination["channel"], address=first_route.get(destination["id"], destination["address"]))


def stored_tables():
    file = io.BytesIO()
    backup.write(file)
    return tables_in(file.getvalue())


def values(rows, columns):
    return {in_utc(json.dumps([row[column] for column in columns], sort_keys=True)) for row in rows}


def in_utc(text):
    """That release wrote the times in an SLA's sentences in the SLA's zone. They must still be the same moments."""

    def moved(found):
        offset = {"CEST": "+0200", "JST": "+0900"}[found[2]]
        return stamp(datetime.strptime(found[1] + offset, "%d %b %Y, %H:%M%z"))

    return re.sub(r"(\d+ \w{3} \d{4}, \d\d:\d\d) (CEST|JST)", moved, text)


def assert_nothing_is_lost(tables):
    """The work that was waiting has added rows, so there may be more than before."""
    for label, rows in tables_in(BACKUP.read_bytes()).items():
        if label not in WORK_QUEUES:
            columns = REDERIVED[label].split() if label in REDERIVED else list(rows[0])
            assert values(rows, columns) <= values(tables[label], columns), label


def unpacked(name):
    return lzma.decompress((FORMAT_1 / name).read_bytes())


@pytest.fixture
def old_database(transactional_db, tmp_path):
    """Replaces the test database with the old one, and leaves it migrated for the tests that follow."""
    if connection.vendor == "sqlite":
        (tmp_path / "old").write_bytes(unpacked("observe.sqlite3.xz"))
        connection.ensure_connection()
        with closing(sqlite3.connect(tmp_path / "old")) as old:
            old.backup(connection.connection)
    else:
        connection.cursor().execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        connection.cursor().execute(unpacked("postgresql.sql.xz").decode())
    connection.close()
    yield
    startup.upgrade()


@pytest.fixture
def old_installation(install):
    app = install()
    if url := app.env.get("DATABASE_URL"):
        with psycopg.connect(url) as database:
            database.execute(unpacked("postgresql.sql.xz"))
    else:
        (app.folder / "data").mkdir()
        (app.folder / "data/observe.sqlite3").write_bytes(unpacked("observe.sqlite3.xz"))
    app.token = TOKEN
    return app


@pytest.fixture
def resumed(transactional_db, settings, smtp, time_machine, tmp_path):
    settings.ALERT_EMAILS, settings.ALERT_DELAY = [ON_CALL], 60
    time_machine.move_to(STOPPED_AT, tick=False)
    return World(time_machine, smtp, tmp_path)


def assert_work_resumes(world):
    assert rebuilding()
    flow.drain()
    assert_nothing_is_lost(stored_tables())
    assert not startup.upgrade()
    assert Client().get("/api/v1/status", headers={"Authorization": f"Bearer {TOKEN}"}).json()["pending"] == 0

    sla_history = {label: stored_tables()[label] for label in ("slas.Period", "slas.Miss")}
    world.wait(300)
    assert {label: stored_tables()[label] for label in sla_history} == sla_history
    # Only the two alerts that were on their way go out.
    assert len(world.mailbox.messages) == 2
    assert sorted(("db.d.events" in subject, "export" in subject) for subject in world.subjects()) == [
        (False, True),
        (True, False),
    ]

    # Those who were told of the open incident before the upgrade hear of its end, in the same thread.
    world.live(*days(True, first=6))
    world.wait()
    threads = {row["thread"] for row in tables_in(BACKUP.read_bytes())["alerts.RecipientState"] if row["open"]}
    assert world.labels("finance@example.org") == ["Resolved"]
    assert world.mail("finance@example.org")[0]["In-Reply-To"].strip("<>") in threads


@pytest.mark.slow
def test_an_old_database_keeps_every_row_then_rebuilds_once_and_mails_no_old_news(old_database, resumed):
    call_command("migrate", verbosity=0)
    before, after = tables_in(BACKUP.read_bytes()), stored_tables()
    added = {"pipeline.HistoryState", "alerts.Destination", "alerts.Route_destinations", "accounts.FirstStepsHidden"}
    assert after.keys() - before.keys() == added
    for label, rows in before.items():
        assert (len(after[label]), values(after[label], rows[0])) == (len(rows), values(rows, rows[0])), label

    assert startup.upgrade()
    assert not startup.upgrade()
    assert_work_resumes(resumed)


@pytest.mark.slow
def test_gates_pages_and_new_failures_work_on_the_old_rows_at_every_step(old_database, resumed, monkeypatch):
    monkeypatch.setattr(queue, "BATCH", 20)
    assert startup.upgrade()
    client, browser = Client(headers={"Authorization": f"Bearer {TOKEN}"}), Client()
    browser.force_login(User.objects.order_by("id").first())
    known = set(Incident.objects.values_list("id", flat=True))
    log.append([accept(check(MIDDLE, 5, not_null(success=False), minute=289))])
    rounds = 0
    while flow.process() and rebuilding():
        rounds += 1
        for name in (MIDDLE, MART):
            reply = client.get("/api/v1/quality", {"namespace": NAMESPACE, "name": name, "timeout": 0})
            assert reply.json()["status"] in ("error", "fatal")
        assert Failure.objects.get(dataset__name=MIDDLE, kind="check").incident.state == "open"
        for page in ["/", *(f"/incidents/{key}" for key in known if rounds < 3)]:
            assert "History is being rebuilt" in browser.get(page, follow=True).text
    assert rounds > 3


@pytest.mark.system
def test_an_old_backup_restores_into_a_database_that_a_server_has_migrated(resumed):
    startup.upgrade()
    links.for_first_admin()
    SharedKey.objects.create(id=1, value="the running server's key")

    assert restore(io.BytesIO(BACKUP.read_bytes())) == sum(map(len, tables_in(BACKUP.read_bytes()).values()))

    assert SharedKey.objects.get().value == "the running server's key"
    assert_work_resumes(resumed)


@pytest.mark.slow
def test_an_old_backup_that_is_cut_short_leaves_the_database_as_it_was(transactional_db):
    link = links.for_first_admin()
    migrations = schema.applied_migrations()
    with pytest.raises(backup.BackupError, match="damaged"):
        restore(io.BytesIO(BACKUP.read_bytes()[:-12]))
    assert (schema.applied_migrations(), list(stored_tables())) == (migrations, ["accounts.SignInLink"])
    assert links.find(link.split("/")[-2])


@pytest.mark.system
def test_an_old_database_is_untouched_by_a_refused_restore_or_an_upgrade_that_fails(old_database, monkeypatch):
    migrations = schema.applied_migrations()
    startup.prepare_database("restore")
    with pytest.raises(backup.BackupError, match="is in use"):
        restore(io.BytesIO(BACKUP.read_bytes()))
    assert schema.applied_migrations() == migrations

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(schema, "call_command", lambda *words, **options: (call_command(*words, **options), 1 / 0))
        startup.upgrade()
    assert schema.applied_migrations() == migrations

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rebuild, "renumber", lambda: 1 / 0)
        startup.upgrade()
    assert schema.applied_migrations() == migrations
    assert startup.upgrade()


def test_a_new_installation_rebuilds_only_once_a_later_release_asks(transactional_db, monkeypatch):
    assert not startup.upgrade()
    send(*days(True))
    assert not startup.upgrade()
    assert not rebuilding()

    monkeypatch.setattr(rebuild, "DERIVATION_VERSION", rebuild.DERIVATION_VERSION + 1)
    assert startup.upgrade()
    flow.process()
    assert not startup.upgrade()
    assert not Event.objects.filter(state=Event.State.REPLAY).exists()
    assert HistoryState.objects.get().derivation_version == rebuild.DERIVATION_VERSION


def test_processes_that_start_together_begin_one_rebuild_and_trace_finishes_it(old_installation):
    app = old_installation
    starters = [app.start(*words) for words in (["export"], ["migrate"], ["export"], ["export"])]
    assert [process.popen.wait(180) for process in starters] == [0, 0, 0, 0]
    assert sum(startup.REBUILD_BEGUN in process.output for process in starters) == 1

    traced = app.run("trace", "db.c.mart")

    assert traced.stderr == "Finishing the rebuild first.\n"
    assert "The real origin was" in traced.stdout
    app.run("backup", app.folder / "after.gz")
    assert_nothing_is_lost(tables_in((app.folder / "after.gz").read_bytes()))


def test_a_server_finishes_the_rebuild_after_it_was_killed(old_installation):
    app = old_installation
    first = app.start("serve", "--port", app.port)
    first.wait_for_output("derives history again")
    first.kill()

    second = app.serve()
    app.settle()

    assert startup.REBUILD_BEGUN not in second.output
    assert [each["acknowledged_by"] for each in app.get("incidents", state="open")["items"]].count("editor") == 1


def test_an_old_backup_restores_into_a_new_database_and_under_a_running_server(install):
    new, running = install(), install()
    assert startup.REBUILD_BEGUN in new.run("restore", BACKUP).stdout
    new.run("trace", "db.c.mart")
    new.run("backup", new.folder / "after.gz")
    assert_nothing_is_lost(tables_in((new.folder / "after.gz").read_bytes()))

    running.token = TOKEN
    running.serve()
    running.run("restore", BACKUP)
    running.settle()
    assert {each["name"] for each in running.get("slas")["items"]} == {"morning", "fresh"}
