"""Every change that bears on an alert leaves a notice, so an idle server looks for none."""

from importlib import import_module

from django.apps import apps

from observe.incidents.outbox.models import Notice
from observe.pipeline.changes.maintenance import end_now
from observe.scope.maintenance.models import Window
from tests.support.events import at
from tests.support.world import check, is_due


def test_with_alerts_open_withheld_and_held_no_alert_is_due(world):
    window = {"name": "work", "datasets": ["held"], "start": at().isoformat(), "duration": "2h"}
    world.apply(environments=[{"name": "dev", "datasets": ["copy"]}], maintenance=[window])
    world.send(*(check(name, 0, False) for name in ("orders", "copy", "held")))
    world.wait(300)
    assert world.labels() == ["Error"]

    world.jump(at(60))
    assert not is_due("write-alerts")

    end_now(Window.objects.get().id)
    world.wait(30)
    assert ["held" in subject for subject in world.subjects()] == [False, True]


def test_an_upgrade_notices_an_incident_that_an_earlier_release_ended_quietly(world):
    world.send(check("orders", 0, False))
    world.wait()
    world.load(check("orders", 1, True))
    Notice.objects.all().delete()  # An earlier release left none.

    import_module("observe.alerts.migrations.0009_notice_past_endings").notice_past_endings(apps, None)
    world.wait()
    world.send(check("orders", 3, False))
    world.wait()

    assert world.labels() == ["Error", "Error"]
