"""The product on a frozen clock, with each of beat's tasks called in turn and a real SMTP socket."""

import json
import uuid
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from observe.alerts.compose import compose
from observe.alerts.sender import send_waiting
from observe.apply.sections import apply
from observe.pipeline import flow
from observe.slas import clock, risk
from observe.slas.models import Sla
from tests.support.events import NAMESPACE, START, assertion, at, checked, event, send

ON_CALL = "on-call@example.org"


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


class World:
    def __init__(self, traveller, mailbox, folder):
        self.traveller, self.mailbox, self.folder = traveller, mailbox, folder

    def tick(self):
        flow.drain()
        clock.sweep()
        risk.sweep()
        flow.drain()
        compose()
        send_waiting()

    def jump(self, moment):
        """With nothing running meanwhile."""
        self.traveller.move_to(moment, tick=False)

    def go(self, moment):
        """Stopping wherever an SLA falls due, as a running server would."""
        while due := Sla.objects.filter(due_at__lt=moment).order_by("due_at").first():
            self.jump(max(due.due_at, timezone.now()))
            self.tick()
        self.jump(moment)
        self.tick()

    def wait(self, seconds=100):
        """By default, long enough for any pending alert to go out."""
        self.go(timezone.now() + timedelta(seconds=seconds))

    def send(self, *events):
        send(*events)
        self.tick()

    def live(self, *events):
        """Each arrives at its own event time."""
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
def world(db, settings, smtp, time_machine, tmp_path, caplog):
    settings.ALERT_EMAILS, settings.ALERT_DELAY = [ON_CALL], 60
    time_machine.move_to(START, tick=False)
    yield World(time_machine, smtp, tmp_path)
    # The sweeps log a fault and go on, which must not hide it from a test.
    assert not [
        record.exc_text for record in caplog.get_records("call") if record.exc_info and "observe" in record.name
    ]
