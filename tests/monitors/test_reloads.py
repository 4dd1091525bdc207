"""A write's SQL says whether it added rows or replaced them all, and a volume monitor judges the count accordingly."""

import pytest
from django.core.management import call_command

from observe.monitors.models import Anomaly
from tests.monitors.support import RAW, usual
from tests.support.derived import facts, open_incidents
from tests.support.events import at, dataset, event

APPEND = f"INSERT INTO {RAW} SELECT * FROM db.src.feed"
CREATE = f"CREATE OR REPLACE TABLE {RAW} AS SELECT * FROM db.src.feed"


def load(day, rows=None, sql=APPEND, minute=0):
    return event("load", at(minute, day), outputs=[dataset(RAW, rows=usual(day) if rows is None else rows)], sql=sql)


def unusual_counts():
    return list(Anomaly.objects.filter(kind="volume").order_by("at").values_list("actual", flat=True))


@pytest.mark.parametrize(
    ("sql", "found"),
    [
        (f"TRUNCATE TABLE {RAW}; {APPEND}", [60]),
        (f"DELETE FROM {RAW}; {APPEND}", [60]),
        (CREATE, [60]),
        (f"TRUNCATE TABLE db.raw.scratch; {APPEND}", [90_000, 60]),
        (f"{APPEND} WHERE true", [90_000, 60]),
    ],
)
def test_a_full_reload_is_no_anomaly_and_teaches_nothing(world, sql, found):
    world.jump(at(30, 11))
    world.load(*map(load, range(9)), load(9, 90_000, sql), load(10), load(11, 60))
    assert unusual_counts() == found


def test_a_live_reload_is_judged_as_a_rebuild_judges_it_and_a_thin_reload_is_an_anomaly(world):
    world.jump(at(30, 8))
    world.load(*map(load, range(9)))
    world.send(load(9, 90_000, CREATE))
    world.send(load(10, 3, CREATE))
    live = facts()
    call_command("rebuild")
    assert (unusual_counts(), facts()["Monitor"]) == ([3], live["Monitor"])


@pytest.mark.parametrize("days_before", [1, 9])
def test_a_job_that_stays_with_another_way_of_writing_is_learned_again(world, days_before):
    last = days_before + 9
    world.jump(at(30, last))
    built = [load(day, 90_000 + usual(day), CREATE) for day in range(days_before)]
    world.load(*built, *map(load, range(days_before, last)), load(last, 60))
    assert unusual_counts() == [60]


def test_a_rerun_that_rebuilds_the_table_as_thin_leaves_the_incident_open(world):
    world.jump(at(30, 9))
    world.load(*(load(day, sql=CREATE) for day in range(9)))
    for minute, rows, still_open in [(0, 60, 1), (60, 60, 1), (120, 130, 1), (180, 205, 0), (240, 60, 1)]:
        world.send(load(9, rows, CREATE, minute))
        assert len(open_incidents()) == still_open
