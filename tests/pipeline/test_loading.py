"""Import, export, rebuild and trace."""

import json

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from lineage.core.names import DatasetName
from lineage.fold import aliases, queue
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.counts import rebuilding
from observe.incidents.backlog import measure_backlog
from observe.incidents.models import TimelineEntry
from observe.incidents.outbox.models import Notice
from observe.pipeline import flow
from observe.pipeline.importing import import_events
from observe.pipeline.rebuild import begin_rebuild
from tests.support.chain import MIDDLE, days
from tests.support.derived import facts, open_incidents, table
from tests.support.events import DATA, at, event, recording, send

PARTS = [
    "airflow-3.3/03_healthy",
    "airflow-3.3/06_b_join_fanout",
    "airflow-3.3/30_oddities",
    "dbt-build/04_a_source_nulls",
]


@pytest.mark.django_db
def test_export_then_import_gives_the_same_facts_and_no_alert(tmp_path, capfdbinary):
    with transaction.atomic():
        for part in PARTS:
            send(*recording(part))
        live = facts()
        call_command("export")
        transaction.set_rollback(True)
    (tmp_path / "all.jsonl").write_bytes(capfdbinary.readouterr().out)
    call_command("import", tmp_path)
    assert facts() == live
    assert not Notice.objects.exists()


@pytest.mark.django_db
@pytest.mark.slow
def test_a_rebuild_gives_the_same_facts_and_incidents_and_keeps_aliases(monkeypatch):
    monkeypatch.setattr(flow, "REFRESH_BATCH", 3)
    call_command("import", *(DATA / f"{part}.jsonl.xz" for part in [*PARTS, "airflow-2.6/02_fail"]))
    old_name = DatasetName("postgresql+psycopg2://127.0.0.1", "example_table")
    aliases.confirm(old_name, DatasetName("postgres://127.0.0.1:55400", "shop.public.example_table"), "admin")
    flow.drain()
    Notice.objects.all().delete()  # What the merge changed is news, and the rebuild must add none.
    before, incidents, events = facts(), open_incidents(), measure_backlog().events
    timeline = list(TimelineEntry.objects.order_by("id").values_list("id", "text"))
    call_command("rebuild")
    assert list(TimelineEntry.objects.order_by("id").values_list("id", "text")) == timeline
    assert (facts(), open_incidents(), measure_backlog().events) == (before, incidents, events)
    assert not Notice.objects.exists()


@pytest.mark.django_db
def test_a_live_event_is_folded_before_the_replay_and_alerts_once_it_ends():
    send(*days(True))
    begin_rebuild()
    log.append([accept(one) for one in (*days(False, first=1), event("new", outputs=["fresh"]))])
    flow.process()
    assert table("fresh")
    assert rebuilding()
    flow.drain()
    assert Notice.objects.exists()


@pytest.mark.django_db
def test_a_live_event_that_was_folded_before_a_rebuild_still_alerts():
    send(*days(True))
    log.append([accept(one) for one in days(False, first=1)])
    queue.fold_next(flow.fold)
    call_command("rebuild")
    assert Notice.objects.exists()


@pytest.mark.django_db
def test_a_live_event_during_a_rebuild_does_not_announce_an_old_incident(time_machine):
    import_events(map(accept, days(True, False)))
    flow.drain()
    time_machine.move_to(at(day=200))
    begin_rebuild()
    send(event("report", at(day=200), inputs=[MIDDLE]))
    assert (len(open_incidents()), Notice.objects.count()) == (1, 0)


@pytest.mark.django_db
def test_an_import_batch_that_fails_is_logged_and_queued(monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(flow, "fold", lambda *batch: 1 / 0)
        assert import_events(map(accept, days(True))) == (4, 0)
    assert "4 events could not be imported in one step" in caplog.text
    assert "ZeroDivisionError" in caplog.text
    flow.drain()
    assert table(MIDDLE)


def test_a_bad_line_is_reported_by_number_and_the_rest_load(install):
    app = install()
    path = app.folder / "events.jsonl"
    path.write_text("\n".join([json.dumps(event("a")), "{oops", json.dumps(event("b"))]))
    done = app.run("import", path, check=False)
    assert (done.returncode, done.stdout) == (1, "Imported 2 events.\n")
    assert "events.jsonl, line 2: not valid JSON" in done.stderr
    assert len(app.run("export").stdout.splitlines()) == 2


@pytest.mark.django_db
def test_trace_explains_in_the_terminal(capsys):
    send(*recording("airflow-3.3/05_a_recovery"), *recording("airflow-3.3/06_b_join_fanout"))
    call_command("trace", "marts.customer_value")
    printed = capsys.readouterr().out
    assert "A change to task `shop_transform.staging.stg_customers` put duplicates in" in printed
    assert "+JOIN raw.orders" in printed.replace("+LEFT ", "+").replace("+FROM raw.customers c ", "+")
    with pytest.raises(CommandError, match="Several datasets match customers"):
        call_command("trace", "customers")
