"""The counts on pages leave out what no longer counts."""

import pytest

from observe.incidents.queries import open_incidents, with_what_broke
from observe.monitors.models import Anomaly
from observe.pipeline.changes.monitors import mark_anomalies
from observe.quality.models import Check
from tests.monitors.support import RAW, day_of, learn
from tests.support.events import at, dataset, event
from tests.support.world import check, write


def test_tables_with_checks_leaves_out_dropped_and_hidden_tables(world, sign_in):
    dropped = dataset("old", lifecycleStateChange={"lifecycleStateChange": "DROP"})
    world.send(*(write(name, at(-30)) for name in ("orders", "old", "scratch")), check("orders", at(-20), True))
    world.send(event("drop", at(-10), outputs=[dropped]))
    world.apply(hidden={"datasets": ["scratch"]})
    shown = sign_in().get("/quality/").context
    assert (shown["checked"], shown["tables"]) == (1, 1)


@pytest.mark.parametrize(("results", "flips"), [("pepepe", 0), ("fefe", 0), ("pefep", 2)])
def test_a_result_that_could_not_run_is_no_flip(world, results, flips):
    for minute, letter in enumerate(results):
        world.send(check("orders", at(minute), letter == "p", **({"status": "error"} if letter == "e" else {})))
    assert Check.objects.values_list("recent", "flips").get() == (results, flips)


def test_the_header_of_an_open_incident_counts_what_still_fails(world):
    def words():
        world.tick()
        return [text for _, text in with_what_broke(list(open_incidents()))]

    learn(world)
    world.send(*day_of(14, rows=60))
    mark_anomalies([Anomaly.objects.get(dataset__name=RAW)], "expected", "dana")
    (text,) = words()
    assert "anomalies" not in text and open_incidents()[0].title.startswith(text.replace("`", ""))
    mark_anomalies([Anomaly.objects.get(dataset__name=RAW)], None, "dana")
    assert "anomalies" not in words()[0]
