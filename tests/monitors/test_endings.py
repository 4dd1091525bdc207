"""An anomaly that ends without its values being back to usual is no recovery."""

import pytest
from django.utils import timezone

from observe.incidents.models import Incident
from observe.monitors.models import Anomaly
from observe.pipeline.changes.monitors import mark_anomalies, set_own_rule
from tests.monitors.support import RAW, day_of, learn
from tests.support.endings import assert_closed
from tests.support.events import at


@pytest.fixture
def anomaly(world):
    """Its monitor's severity is raised, so that it is mailed."""
    learn(world, tables=(RAW,))
    world.jump(at(30, 14))
    world.send(*day_of(14, tables=(RAW,), rows=60))
    set_own_rule(Anomaly.objects.get().monitor, {"severity": "error"}, "sam")
    world.tick()
    world.wait()
    return Anomaly.objects.get()


@pytest.mark.parametrize(("ending", "words"), [("expected", "as expected by dana"), ("new_normal", "normal by dana")])
def test_a_mark_names_its_author(world, anomaly, ending, words):
    mark_anomalies([anomaly], ending, "dana")
    assert_closed(world, ending, "dana", timezone.now(), words)


def test_switching_a_monitor_off_names_who_did_it(world, anomaly, sign_in):
    sign_in("editor").post(f"/monitors/{anomaly.monitor_id}/settings/", {"enabled": "false"})
    assert_closed(world, "switched_off", "editor", timezone.now(), "switched off by editor")


def test_the_timeline_keeps_who_switched_a_monitor_off_after_the_rule_is_deleted(world, anomaly):
    for _ in range(2):
        set_own_rule(anomaly.monitor, {"enabled": "false"}, "dana")
        world.tick()
        set_own_rule(anomaly.monitor, {}, "sam")
        world.tick()
    lines = Incident.objects.get().entries.exclude(author="").order_by("id").values_list("author", "text")
    what = f"Switched the monitoring of the `rows written` anomaly on `{RAW}`"
    assert list(lines) == [("dana", f"{what} off."), ("sam", f"{what} on again.")] * 2
