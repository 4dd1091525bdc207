"""Every kind of process behind a real PgBouncer in transaction mode."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from observe.operations import startup
from tests.operations.test_upgrade import BACKUP
from tests.support.services import PgBouncer, wait_for
from tests.support.world import ON_CALL, check, table, write

FORMS = ["/slas/new/", "/settings/routes/new/"]  # Django lists their choices with `QuerySet.iterator`.


@pytest.fixture
def pooler(postgres):
    with PgBouncer(postgres) as server:
        yield server


def test_processes_that_start_together_migrate_once(install, postgres, pooler):
    """There are more of them than the pool has connections."""
    app = install(DATABASE_URL=pooler.database())
    starters = [app.start(command) for command in ("export", "migrate", "export", "migrate", "export")]
    assert [process.popen.wait(300) for process in starters] == [0] * 5
    assert "No migrations to apply" in app.run("migrate").stdout


def test_an_old_backup_is_restored_upgraded_and_rebuilt(install, postgres, pooler):
    app = install(DATABASE_URL=pooler.database())
    assert startup.REBUILD_BEGUN in app.run("restore", BACKUP).stdout
    assert "The real origin was" in app.run("trace", "db.c.mart").stdout


def test_the_server_a_worker_and_the_commands_all_work(install, postgres, pooler, redis_server, smtp, shop_events):
    def incidents(app):
        return sorted((one["title"], one["state"], one["opened_at"]) for one in app.get("incidents")["items"])

    def export():
        reply = app.request("/quality/export/?by=table", headers=session)
        assert reply.status == 200
        return sorted(reply.body.decode().splitlines())

    url = pooler.database()
    # Django sets each session's time zone, and the pooler has to carry that from one connection to the next.
    postgres.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET timezone = 'Pacific/Kiritimati'")
    alerts = {"EMAIL_URL": smtp.url, "OBSERVE_ALERT_EMAILS": ON_CALL, "OBSERVE_ALERT_DELAY": "1"}
    app, direct = (
        install(DATABASE_URL=url, REDIS_URL=redis_server.url, **alerts),
        install(DATABASE_URL=postgres.database()),
    )
    session = {"Cookie": app.create_admin(app.serve().wait_for_output(r"/login/\w+/"))}
    app.start("worker")
    app.start("beat")

    events = app.folder / "events.jsonl"
    events.write_text("\n".join(map(json.dumps, shop_events)))
    for one in (app, direct):
        one.run("import", events)
    direct.serve()
    app.settle()
    imported, counted = incidents(app), export()
    assert imported == incidents(direct) != []
    days = {event["eventTime"][:10] for event in shop_events}
    assert {line.split(",")[1] for line in counted[1:] if "table,day" not in line} <= days
    assert len(counted) > 10
    assert [app.request(page, headers=session).status for page in ("/", *FORMS)] == [200] * 3

    app.run("rebuild")
    assert (incidents(app), export()) == (imported, counted)

    now = datetime.now(UTC)
    app.send(write("ledger", now - timedelta(seconds=2)), check("ledger", now, False))
    wait_for(lambda: any("ledger" in mail["subject"] for mail in smtp.messages), "the alert")
    terms = {"name": "ledger-fresh", "dataset": table("ledger"), "freshness": "1s", "warn_early": False}
    assert app.request("/api/v1/slas", json.dumps(terms).encode()).status == 201
    wait_for(lambda: app.get("slas")["items"][0]["state"] == "missed", "the miss")

    app.run("backup", app.folder / "backup.gz")
    restored = install(DATABASE_URL=pooler.database())
    restored.run("restore", app.folder / "backup.gz")
    assert restored.run("export").stdout == app.run("export").stdout != ""
    app.run("prune", "--days", "2")
    assert not [process.output for process in app.processes if "Traceback" in process.output]
