"""The product on a frozen clock, with each of beat's tasks called in turn if it is due, and a real SMTP socket."""

import json
import uuid
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db.models import F, Min
from django.utils import timezone

from lineage.store.bulk import exists
from lineage.store.polling import having_work
from observe.alerts.compose import compose
from observe.alerts.sender import send_waiting
from observe.checks.models import CheckRule
from observe.checks.prevention.trials import trial_lanes
from observe.checks.schedule import checking_lanes
from observe.incidents.backlog import pending
from observe.incidents.outbox.models import Notice
from observe.incidents.verifying import verifying_lanes
from observe.monitors.clock import request_due
from observe.operations.apply.sections import apply
from observe.operations.tasks import SCHEDULE
from observe.pipeline import flow
from observe.slas.forecasting.risk import forecast_due
from observe.slas.judging import judge
from observe.slas.judging.due import judge_due
from observe.slas.models import Sla
from observe.warehouses.models import Connection
from observe.warehouses.schedule import measuring_lanes
from tests.support.events import NAMESPACE, START, assertion, at, checked, event, send

ON_CALL = "on-call@example.org"
REJUDGE_EVERY = judge.REJUDGE_EVERY  # The real value, which the `world` fixture replaces.


def table(name):
    return {"namespace": NAMESPACE, "name": name}


def job(name):
    return {"namespace": "tests", "name": name}


def hour(time, day=0):
    hours, minutes = map(int, time.split(":"))
    return at(hours * 60 + minutes, day)


def write(name, when, inputs=(), **facets):
    return event(f"load_{name}", when, inputs=inputs, outputs=[name], **facets)


def check(name, when, passes, column="id", **fields):
    result = checked(name, assertion("not_null", column, passes, **fields))
    return event(f"check_{name}", when, "COMPLETE" if passes else "FAIL", inputs=[result])


def run(name, start, end=None, state="COMPLETE", inputs=(), **facets):
    """The events of one run of the job that writes this table."""
    shared = {"run": str(uuid.uuid4()), "inputs": inputs, "outputs": [name], **facets}
    steps = [(start, "START"), (end, state)]
    return [event(f"load_{name}", when, kind, **shared) for when, kind in steps if when]


def is_due(name):
    return bool(having_work({name: SCHEDULE[name].due}))


def ask_once():
    """Runs one batch of each warehouse's lanes, in this thread. Returns whether there was any."""
    kinds = {"measure": measuring_lanes, "check": checking_lanes, "verify": verifying_lanes}
    return sum(batch() for name, lanes in kinds.items() if is_due(name) for batch in lanes().values()) > 0


def try_offers():
    """Finds the checks that incidents offer. `World.tick` leaves this out, since few tests need its queries."""
    while any(batch() for batch in trial_lanes().values()):
        pass


class World:
    def __init__(self, traveller, mailbox, folder):
        self.traveller, self.mailbox, self.folder = traveller, mailbox, folder

    def tick(self):
        # A server also judges each SLA every hour. One judgement here stands for all those since the last tick.
        routine = F("judged_until") + REJUDGE_EVERY
        Sla.objects.filter(judged_until__lte=timezone.now() - REJUDGE_EVERY, due_at__gt=routine).update(due_at=routine)
        if pending() or request_due():
            flow.drain()
        if exists(Connection) or exists(CheckRule):
            self.ask_warehouses()
        if is_due("judge-slas"):
            judge_due()
        if is_due("forecast-slas"):
            forecast_due()
        if pending():
            flow.drain()
        if is_due("write-alerts"):
            compose()
        if is_due("send-alerts"):
            send_waiting()

    def ask_warehouses(self):
        while ask_once():
            flow.drain()

    def jump(self, moment):
        """Moves the clock as if the server were down meanwhile."""
        self.traveller.move_to(moment, tick=False)

    def go(self, moment):
        """Moves the clock, and ticks wherever an SLA can change or an alert falls due, as a running server would."""
        while (stop := self._next_stop()) and stop < moment:
            self.jump(max(stop, timezone.now()))
            self.tick()
        self.jump(moment)
        self.tick()

    def _next_stop(self):
        coming = Notice.objects.filter(due_at__gt=timezone.now())
        stops = [rows.aggregate(first=Min("due_at"))["first"] for rows in (Sla.objects, coming)]
        return min(filter(None, stops), default=None)

    def wait(self, seconds=100):
        """By default it waits long enough for any pending alert to go out."""
        self.go(timezone.now() + timedelta(seconds=seconds))

    def send(self, *events):
        send(*events)
        self.tick()

    def live(self, *events):
        """Sends each event at its own event time."""
        for each in sorted(events, key=lambda each: each["eventTime"]):
            self.go(max(timezone.now(), timezone.datetime.fromisoformat(each["eventTime"])))
            self.send(each)

    def load(self, *events):
        path = self.folder / "events.jsonl"
        path.write_text("\n".join(map(json.dumps, events)))
        call_command("import", path)
        self.tick()

    def apply(self, **sections):
        assert not [f"{error.where}: {error}" for error in apply(sections).errors]
        self.tick()

    def sla(self, name="orders-sla", **terms):
        subject = {} if {"job", "product", "dataset"} & terms.keys() else {"dataset": table("orders")}
        self.apply(slas=[{"name": name, "warn_early": False} | subject | terms])
        return Sla.objects.get(name=name)

    def subjects(self, recipient=ON_CALL):
        return [mail["subject"] for mail in self.mail(recipient)]

    def labels(self, recipient=ON_CALL):
        return [subject[1 : subject.index("]")] for subject in self.subjects(recipient)]

    def mail(self, recipient=ON_CALL):
        return [mail for mail in self.mailbox.messages if mail["to"] == recipient]

    def text(self, index=-1):
        return self.mail()[index].get_body(["plain"]).get_content()


@pytest.fixture
def world(db, settings, smtp, time_machine, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(judge, "REJUDGE_EVERY", timedelta(days=1000))  # See `World.tick`.
    settings.ALERT_EMAILS, settings.ALERT_DELAY = [ON_CALL], 60
    time_machine.move_to(START, tick=False)
    yield World(time_machine, smtp, tmp_path)
    # The tasks log an exception and go on, which must not hide it from a test.
    assert not [
        record.exc_text
        for record in caplog.get_records("call")
        if record.exc_info and record.name.startswith(("observe", "lineage.store.polling"))
    ]
