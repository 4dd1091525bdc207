"""Beat starts the work that is due, and an idle server costs the database little."""

from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.counts import REBUILD
from lineage.store.models import LogCount, RefreshRequest, SetAside
from lineage.store.refresh_queue import defer_refresh, request_refresh
from observe.accounts.mail import request_reset
from observe.alerts.models import Destination, Message
from observe.alerts.reports.weekly import subscribe
from observe.checks.models import CheckRule, Trial
from observe.common.celery import app
from observe.incidents.models import Failure, Incident, Verification
from observe.incidents.outbox.models import Notice
from observe.monitors.models import Monitor
from observe.operations.beat import Scheduler, due_in
from observe.operations.tasks import SCHEDULE
from observe.slas.models import PendingChange, Sla
from observe.warehouses.models import Connection, MeasuredTable
from observe.warehouses.schedule import measuring_lanes
from tests.support.events import at, send
from tests.support.world import table, try_offers, world, write  # noqa: F401
from tests.warehouses.conftest import make_shop, shop  # noqa: F401

MINUTE = timedelta(minutes=1)


@pytest.fixture
def quiet(shop):  # noqa: F811
    """An installation with monitors, an SLA, an open incident, a connection and checks, and with nothing due."""
    shop.fill("orders", "id INT", [(1,), (None,)])
    shop.fill("prices", "id INT", [(1,)])
    shop.world.send(write("orders", at()))
    shop.connect(measure=True, tables=["orders", "prices"])
    shop.world.sla(deadline="12:00")
    shop.world.apply(checks=[{"name": "has-id", "dataset": table("orders"), "column": "id", "not_null": True}])
    shop.world.wait(1000)
    try_offers()
    assert shop.world.labels() == ["Error"]
    assert Monitor.objects.exists()
    return shop.world


def due():
    """Names the kinds whose condition is met. A connection counts only if it has tables to list or measure."""
    names = {name for name in due_in(0) if SCHEDULE[name].due}
    return names if measuring_lanes() else names - {"measure"}


def set_aside(queue, subject):
    now = timezone.now()
    SetAside.objects.create(id=subject, queue=queue, subject=subject, attempts=1, since=now, retry_at=now + MINUTE)


def statements_of_a_minute(traveller):
    SCHEDULE["heartbeat"].work()  # The first heartbeat also looks for downtime.
    with CaptureQueriesContext(connection) as statements:
        for second in range(61, 121):
            traveller.shift(1)
            for name in due_in(second):
                SCHEDULE[name].work()
    return len(statements)


def test_history_is_pruned_a_minute_after_a_start_and_every_six_hours(db):
    seconds = [1, 59, 60, 120, 3660, 6 * 3600, 6 * 3600 + 60]

    assert [second for second in seconds if "prune-history" in due_in(second)] == [60, 6 * 3600 + 60]


def test_an_idle_minute_of_an_empty_installation(world):  # noqa: F811
    assert statements_of_a_minute(world.traveller) == 60 + 4 * 2  # Each heartbeat takes two.


def test_an_idle_minute_of_an_installation_in_use(quiet):
    set_aside("judge", Sla.objects.get().id)

    assert statements_of_a_minute(quiet.traveller) == 60 + 4 * 2 + 3 * 2  # So does each look at the connections.


def test_each_kind_of_work_is_started_when_it_is_due(quiet, make_user):
    now, user = timezone.now(), make_user()

    def subscribe_until_now():
        subscription = subscribe(user, "", "")
        subscription.due_at = now
        subscription.save()

    causes = [
        ("sweep", lambda: log.append([accept(write("orders", now))])),
        ("sweep", lambda: request_refresh({1: now})),
        ("sweep", lambda: request_refresh({1: now}, held_until=now)),
        ("sweep", lambda: request_refresh({1: now}, live_at=now, held_until=now + MINUTE)),
        ("sweep", lambda: defer_refresh({1: now})),
        ("sweep", lambda: Monitor.objects.update(due_at=now)),
        ("sweep", lambda: Failure.objects.update(due=True)),
        ("sweep", lambda: Incident.objects.update(impact_stale=True)),
        ("sweep", lambda: LogCount.objects.create(id=REBUILD, count=0)),
        ("forget-finished", lambda: set_aside("refresh", 1)),
        ("send-links", lambda: request_reset(user)),
        ("judge-slas", lambda: Sla.objects.update(due_at=now)),
        ("judge-slas", lambda: PendingChange.objects.create(sla_id=Sla.objects.get().id, live=True)),
        ("forecast-slas", lambda: Sla.objects.update(forecast_at=now)),
        ("verify", lambda: Verification.objects.update(due_at=now)),
        ("check", lambda: CheckRule.objects.update(due_at=now)),
        ("try-checks", lambda: Trial.objects.all().delete()),
        ("measure", lambda: MeasuredTable.objects.update(next_at=now)),
        ("measure", lambda: MeasuredTable.objects.filter(name="orders").delete()),
        ("measure", lambda: MeasuredTable.objects.filter(name="prices").delete()),
        ("measure", lambda: send(write("refunds", now))),
        ("write-reports", subscribe_until_now),
        ("write-alerts", lambda: Notice.objects.create(topic=Notice.Topic.INCIDENT, subject=1, due_at=now)),
        ("send-alerts", lambda: Message.objects.update(state=Message.State.WAITING, next_attempt_at=now)),
    ]

    assert {name for name, _ in causes} == {name for name, every in SCHEDULE.items() if every.due}
    assert not due()
    for place, (name, cause) in enumerate(causes):
        with transaction.atomic():
            cause()
            assert due() == {name}, place
            transaction.set_rollback(True)


def test_work_that_is_set_aside_is_due_only_at_its_next_attempt(quiet):
    now, sla = timezone.now(), Sla.objects.get()
    Monitor.objects.update(due_at=now)
    for subject in set(Monitor.objects.values_list("subject", flat=True)):
        request_refresh({subject: now})
        set_aside("refresh", subject)
    PendingChange.objects.create(sla_id=sla.id, live=True)
    set_aside("judge", sla.id)

    assert not due()
    quiet.jump(now + MINUTE)
    assert due() == {"sweep", "judge-slas"}


def test_work_that_waits_for_an_import_or_a_pause_is_not_due(quiet):
    now = timezone.now()
    request_refresh({1: now}, held_until=now + MINUTE)
    Monitor.objects.update(due_at=now)
    Failure.objects.update(due=True)
    Notice.objects.create(topic=Notice.Topic.ENDED_SILENTLY, subject=1, due_at=now)
    Message.objects.update(state=Message.State.WAITING, next_attempt_at=now)
    Destination.objects.update(paused_until=now + MINUTE)
    MeasuredTable.objects.update(next_at=now)
    Connection.objects.update(spent=10**6)

    assert not due()
    Failure.objects.update(live_at=now)
    assert due() == {"sweep"}
    RefreshRequest.objects.all().delete()
    quiet.jump(now + MINUTE)
    assert due() == {"sweep", "write-alerts", "send-alerts"}


@pytest.mark.django_db(transaction=True)
def test_a_condition_that_fails_stops_no_other_and_its_work_is_started(monkeypatch, caplog):
    broken = SCHEDULE["check"]._replace(due=lambda: CheckRule.objects.extra(where=["no_such_column"]))
    monkeypatch.setitem(SCHEDULE, "check", broken)
    Notice.objects.create(topic=Notice.Topic.INCIDENT, subject=1, due_at=timezone.now())

    assert due_in(1) == ["check", "write-alerts"]
    assert "Could not tell whether check has work" in caplog.text


@pytest.mark.django_db(transaction=True)
def test_beat_outlasts_an_outage_and_asks_again_until_the_work_is_done(monkeypatch):
    def refuse(*_):
        raise OperationalError("The server is away.")

    scheduler, sent = Scheduler(app, lazy=True), []
    scheduler.merge_inplace(app.conf.beat_schedule)
    monkeypatch.setattr(scheduler, "apply_entry", lambda entry, producer: sent.append(entry.name))
    Notice.objects.create(topic=Notice.Topic.INCIDENT, subject=1, due_at=timezone.now())

    with connection.execute_wrapper(refuse):
        scheduler.tick()
    assert not sent
    scheduler.tick()
    scheduler.tick()
    assert sent == ["write-alerts"] * 2
