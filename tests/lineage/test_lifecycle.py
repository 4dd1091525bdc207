"""Tables that are emptied, altered, dropped and renamed, and merges that a person undoes."""

import pytest

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.sql.upkeep import upkeep_only
from lineage.store.models import Separation
from observe.pipeline.rebuild import begin_rebuild
from observe.quality.retirement import request_dropped
from tests.support.derived import open_incidents, origin, statuses, table, upstream
from tests.support.events import NAMESPACE, assertion, at, checked, dataset, event, lifecycle, send, symlink

pytestmark = pytest.mark.django_db

LAKE = "s3://lake"
DESCRIBED = {"ownership": {"owners": [{"name": "finance"}]}, "documentation": {"description": "Orders."}}


def check(name, minute, passes):
    return event("audit", minute, inputs=[checked(name, assertion("not_null", "id", passes))])


def rename(minute, old, new):
    return event("rename", minute, outputs=[dataset(new, **lifecycle("RENAME", old))])


@pytest.mark.parametrize(
    ("sql", "upkeep"),
    [
        ("TRUNCATE TABLE s.t -- then insert into t", "empty"),
        ("BEGIN; DELETE FROM s.t; COMMIT", "empty"),
        ('ALTER TABLE s."T" ADD COLUMN note text', "alter"),
        ("CREATE TABLE IF NOT EXISTS s.t (id int GENERATED ALWAYS AS IDENTITY)", "alter"),
        ("DROP TABLE IF EXISTS s.t; CREATE TABLE s.t (id int); CREATE INDEX i ON s.t (id)", "empty"),
        ("DROP TABLE s.t", "drop"),
        ("TRUNCATE s.t; INSERT INTO s.other SELECT 1", "empty"),
        ("TRUNCATE s.t; INSERT INTO s.t SELECT 1", None),
        ("TRUNCATE s.t; COPY s.t FROM 's3://in/a;b.csv'", None),
        ("TRUNCATE s.t; CALL fill()", None),
        ("DELETE FROM s.t WHERE gone", None),
        ("DROP TABLE s.t; ALTER TABLE s.tmp RENAME TO t", None),
        ("ALTER TABLE s.t SWAP WITH s.tmp", None),
        ("ALTER TABLE s.t ADD IF NOT EXISTS PARTITION (d = '1')", None),
        ("CREATE OR REPLACE TABLE s.t CLONE s.tmp", None),
        ("CREATE TABLE s.t AS SELECT 1", None),
    ],
)
def test_sql_that_only_drops_empties_or_alters_a_table(sql, upkeep):
    assert upkeep_only(sql).get("t") == upkeep


@pytest.mark.parametrize(
    ("facets", "sql"), [(lifecycle("TRUNCATE"), None), (lifecycle("ALTER"), None), ({}, "TRUNCATE d.s.t")]
)
def test_emptying_or_altering_a_table_delivers_nothing(world, facets, sql):
    world.send(event("load", 0, outputs=["d.s.t"], job_facets=DESCRIBED))
    sla = world.sla(dataset={"namespace": NAMESPACE, "name": "d.s.t"}, freshness="1h")
    world.live(event("upkeep", 50, outputs=[dataset("d.s.t", **facets)], sql=sql))
    world.go(at(70))
    sla.refresh_from_db()
    assert (table("d.s.t").last_written_at, table("d.s.t").owners, sla.state) == (at(0), ["finance"], "missed")
    assert sla.reason.startswith("`load` never started")


def test_a_load_that_is_reported_as_a_truncate_delivers():
    send(event("load", 1, inputs=["a"], outputs=[dataset("t", **lifecycle("TRUNCATE"))]))
    assert table("t").last_written_at == at(1)


def test_a_skipped_task_is_not_said_to_have_failed(world):
    world.send(event("load", 0, outputs=["orders"]))
    sla = world.sla(freshness="1h")
    world.live(event("load", 50, "ABORT", outputs=["orders"]))
    world.go(at(70))
    sla.refresh_from_db()
    assert sla.reason.startswith("`load` was skipped or cancelled")
    assert "fail" not in world.subjects()[0] + world.text()


def test_a_table_that_is_listed_as_a_deleted_input_is_dropped():
    send(event("make", 1, outputs=["t"]), event("delete", 2, inputs=[dataset("t", **lifecycle("DROP"))]))
    assert table("t").dropped


def test_files_are_gone_only_with_the_last_table_over_them():
    def at_location(name, change):
        return [dataset("wh/orders", LAKE, **symlink(name), **lifecycle(change))]

    for minute, name in enumerate(("sales.orders", "scratch.peek")):
        send(event("make", minute, outputs=at_location(name, "CREATE")))
    send(*(event("drop", 5, outputs=at_location(name, "DROP")) for name in ("scratch.peek", "scratch.unseen")))
    assert (table("sales.orders").dropped, table("scratch.unseen").dropped) == (False, True)
    send(event("drop", 6, outputs=at_location("sales.orders", "DROP")))
    assert table("sales.orders").dropped


def test_a_renamed_table_keeps_its_owner_description_and_incident():
    send(event("land", 0, outputs=["raw"]), event("make", 1, inputs=["raw"], outputs=[dataset("old", **DESCRIBED)]))
    send(check("old", 2, False))
    (incident,), blamed = open_incidents(), origin("id.not_null").job
    send(rename(3, "old", "new"))
    new = table("new")
    assert (new.name, new.owners, new.description, new.dropped) == ("new", ["finance"], "Orders.", False)
    assert (new.quality.status, new.last_written_at, upstream("new")) == ("error", at(1), {"raw"})
    assert (open_incidents(), origin("id.not_null").job) == ([incident], blamed)


def test_a_new_table_under_the_old_name_is_another_table():
    send(event("make", 1, outputs=["orders"]), rename(2, "orders", "archive"))
    send(event("make", 3, outputs=["orders"]))
    assert [(table(name).name, table(name).dropped) for name in ("orders", "archive")] == [
        ("orders", False),
        ("archive", False),
    ]
    assert table("archive").last_written_at == at(2)


def test_a_table_that_is_swapped_into_place_every_day_is_delivered_and_stays_apart():
    for minute in (0, 10):
        send(event("build", minute, outputs=["next"]), rename(minute + 1, "next", "orders"))
    assert (table("orders").last_written_at, table("next").dropped, upstream("orders")) == (at(11), True, {"next"})
    assert list(table("orders").outputs.values_list("delivered", flat=True)) == [True, True]


def test_a_producers_merge_can_be_undone_for_good_and_made_again():
    linked = dataset("one", **symlink("two"))
    send(event("write", 1, outputs=[linked]), check("two", 2, False))
    for _ in range(2):
        aliases.separate(DatasetName(NAMESPACE, "two"), DatasetName(NAMESPACE, "one"), "admin")
    send(event("write", 3, outputs=[linked]))
    begin_rebuild()
    send()
    assert (table("two").last_written_at, table("two").quality.status) == (None, "error")
    assert not hasattr(table("one"), "quality")
    aliases.undo(Separation.objects.get())
    send()
    assert table("one") == table("two")


def drop(minute):
    return event("drop", minute, outputs=[dataset("t", **lifecycle("DROP"))])


def test_a_table_that_is_dropped_and_created_again_resolves_nothing(world):
    world.live(event("make", 0, outputs=["t"]), check("t", 1, False), drop(10), event("make", 30, outputs=["t"]))
    world.wait()
    assert (table("t").quality.status, len(open_incidents()), len(world.mail())) == ("error", 1, 1)


def test_the_checks_of_a_table_that_stays_dropped_retire_and_come_back_with_it(world):
    world.live(event("make", 0, outputs=["t"]), check("t", 1, False), drop(10))
    before = open_incidents()
    world.jump(at(11, day=1))
    request_dropped()
    world.tick()
    assert (statuses(), open_incidents()) == ({"id.not_null": "retired"}, [])
    world.live(event("make", at(day=3), outputs=["t"]))
    assert (statuses(), open_incidents()) == ({"id.not_null": "failed"}, before)
