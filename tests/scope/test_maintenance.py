"""Maintenance windows: what waits, what is then sent, and what monitors learn."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from django.core.management import call_command
from django.utils import timezone

from observe.alerts.holds import incident_holds
from observe.incidents.models import Failure
from observe.monitors.models import Anomaly, Measurement
from observe.operations.apply.sections import apply
from observe.pipeline.changes.maintenance import end_now
from observe.quality.models import Result
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.specs import read_window
from observe.scope.maintenance.times import occurrences, open_until
from tests.monitors.support import RAW, day_of, history, learn
from tests.support.derived import facts, open_incidents
from tests.support.events import at, event, parent
from tests.support.world import check, hour, run, table, write

TEN_MINUTES = {"name": "migration", "start": at(0).isoformat(), "duration": "10m"}


def breaks(world, name="orders"):
    world.live(write(name, at(0)), check(name, at(1), False))
    world.go(at(5))


def test_what_is_still_broken_is_sent_at_the_end_and_what_recovered_never_is(world, sign_in):
    world.apply(maintenance=TEN_MINUTES | {"datasets": "ord*, stock"})
    world.live(*(check(name, at(1), False) for name in ("orders", "stock", "other")), check("stock", at(6), True))
    world.go(at(9))
    assert (len(open_incidents()), Result.objects.count()) == (2, 4)
    assert ["other" in subject for subject in world.subjects()] == [True]
    held = next(one for one in open_incidents() if "orders" in one.title)
    assert "Its alerts wait until" in sign_in().get(held.get_absolute_url()).text
    world.go(at(10))
    assert ["orders" in subject for subject in world.subjects()] == [False, True]
    world.go(at(20))
    assert len(world.mail()) == 2


@pytest.mark.parametrize(
    "target", [{"jobs": "load_orders"}, {"jobs": "nightly"}, {"products": "sales"}, {"environments": "production"}]
)
def test_a_window_is_on_a_job_its_dag_a_product_or_an_environment(world, target):
    world.apply(products={"name": "sales", "datasets": table("orders")}, maintenance=TEN_MINUTES | target)
    world.live(write("orders", at(0), parent=parent("nightly", "8f2a5c1e-0000-4000-8000-000000000001")))
    world.live(check("orders", at(1), False), *run("orders", at(2), at(3), "FAIL"))
    world.go(at(9))
    assert world.mail() == []
    world.go(at(10))
    assert len(world.mail()) == len(open_incidents()) > 0


def test_failures_downstream_of_the_work_wait_but_a_fault_upstream_of_it_does_not(world):
    world.apply(maintenance=TEN_MINUTES | {"datasets": "staged"})
    sql = "CREATE TABLE {} AS SELECT id FROM {}".format

    def pipeline(minute, raw, staged):
        yield from (write("raw", at(minute)), check("raw", at(minute + 0.1), raw))
        yield write("staged", at(minute + 0.2), ["raw"], sql=sql("staged", "raw"))
        yield check("staged", at(minute + 0.3), staged)
        yield write("mart", at(minute + 0.4), ["staged"], sql=sql("mart", "staged"))
        yield check("mart", at(minute + 0.5), staged)

    world.live(*pipeline(0, True, True), *pipeline(1, True, False))
    world.go(at(4))
    assert world.mail() == []
    world.live(*pipeline(4, True, True), *pipeline(5, False, False))
    world.go(at(8))
    assert len(world.mail()) == 1


def test_a_recovery_of_something_already_sent_does_not_wait(world):
    breaks(world)
    world.apply(maintenance=TEN_MINUTES | {"datasets": "orders"})
    world.live(check("orders", at(6), True))
    world.go(at(8))
    assert world.labels() == ["Error", "Resolved"]


def test_a_missed_sla_is_recorded_and_its_alert_waits(world):
    sla = world.sla(deadline="00:03")
    world.apply(maintenance=TEN_MINUTES | {"datasets": "orders"})
    world.send(write("orders", at(-3000)))
    world.go(at(9))
    assert (world.mail(), [period.met for period in sla.periods.all()]) == ([], [False])
    world.go(at(10))
    assert len(world.mail()) == 1


def test_many_held_alerts_share_a_digest(world):
    world.apply(maintenance=TEN_MINUTES | {"datasets": "*"})
    world.live(*(check(f"table_{n}", at(n / 3), False) for n in range(8)))
    world.go(at(11))
    assert world.labels() == ["Digest"]


@pytest.mark.parametrize("action", ["end", "delete"])
@pytest.mark.parametrize("times", [{"duration": "3h"}, {"schedule": "00:00", "duration": "3h"}])
def test_ending_or_deleting_a_window_releases_its_alerts_and_can_be_repeated(world, sign_in, action, times):
    world.apply(maintenance=(entry := TEN_MINUTES | {"datasets": "orders"} | times))
    breaks(world)
    address, editor = f"/maintenance/{Window.objects.get().id}/{action}/", sign_in("editor")
    assert sign_in().post(address).status_code == 403
    assert [editor.post(address).status_code for _ in range(2)] == [302, 302]
    world.wait(31)
    assert world.labels() == ["Error"]
    if action == "end" and "schedule" in times:
        assert apply({"maintenance": entry}).entries[0].action == "unchanged"
        assert [open_until(Window.objects.get(), at(60, day)) for day in (0, 1)] == [None, at(180, 1)]


def thin_fortnight(world, window):
    world.jump(at(30, 24))
    if window:
        world.apply(maintenance=window)
    thin = [one for day in range(14, 24) for one in day_of(day, rows=60, tables=(RAW,))]
    world.load(*history(14, tables=(RAW,)), *thin, *day_of(24, tables=(RAW,)))


def endings():
    return list(Anomaly.objects.filter(kind="volume").order_by("at").values_list("ending", flat=True))


def test_monitors_judge_but_do_not_learn_and_a_window_can_be_added_or_deleted_afterwards(world, api):
    thin_fortnight(world, None)
    learned = facts()
    assert endings() == ["new_normal", ""]  # The usual load now looks too large.
    window = {"name": "backfill", "datasets": RAW, "start": at(0, 14).isoformat(), "end": at(60, 23).isoformat()}
    world.apply(maintenance=window)
    assert endings() == ["recovered"]
    assert Measurement.objects.filter(value=60).count() == 10
    planned = facts()
    call_command("rebuild")
    assert facts()["Measurement"] == planned["Measurement"]
    api().delete(f"/api/v1/maintenance/{Window.objects.get().id}")
    world.tick()
    assert facts()["Measurement"] == learned["Measurement"]


def test_a_planned_pause_is_not_taken_for_a_new_rhythm(world):
    learn(world, tables=(RAW,))
    window = {"name": "pause", "datasets": RAW, "start": at(60, 13).isoformat(), "duration": "13d"}
    world.apply(maintenance=window)
    world.jump(at(30, 26))
    world.load(*(one for day in (16, 19, 22, 25, 26) for one in day_of(day, tables=(RAW,))))
    world.go(at(0, 28))
    assert Anomaly.objects.filter(kind="freshness", ended_at=None).count() == 1


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe"])
def test_a_window_is_open_exactly_in_its_occurrences_across_changes_of_the_clocks(db, zone):
    entry = {
        "name": "w",
        "jobs": "*",
        "schedule": "02:30",
        "duration": "3h",
        "timezone": zone,
        "start": "2026-03-01 04:00",
    }
    window, pick = (
        Window(**{key: own for key, own in read_window(entry).items() if key != "products"}),
        random.Random(zone),
    )
    listed = list(islice(occurrences(window, datetime(2026, 1, 1, tzinfo=UTC)), 60))
    assert listed[0] == (window.starts_at, window.starts_at + timedelta(minutes=90))
    assert {(one.start.date() - listed[1].start.date()).days for one in listed[1:]} == set(range(59))
    for _ in range(200):
        moment = window.starts_at + timedelta(minutes=pick.randrange(-2000, 58 * 1440))
        assert open_until(window, moment) == next((end for start, end in listed if start <= moment < end), None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"datasets": []}, "Say what the work is on"),
        ({"start": None}, "'start' is missing"),
        ({"start": "tomorrow"}, "is not a time"),
        ({"end": "2030-01-01"}, "exactly one of end and duration"),
        ({"duration": None, "end": "2020-01-01"}, "must end after"),
        ({"schedule": "* * * * *"}, "no alert would ever be sent"),
        ({"environments": "stagign"}, "no environment named"),
    ],
)
def test_a_window_that_is_wrong_is_refused(db, change, words):
    assert words in str(apply({"maintenance": TEN_MINUTES | {"datasets": "a"} | change}).errors[0])


def test_a_script_opens_a_window_and_ends_it(world, api):
    client, body = api(), {"name": "deploy", "jobs": [{"name": "load_*"}], "duration": "1h"}
    assert api("read").post("/api/v1/maintenance", body, "application/json").status_code == 403
    made = client.post("/api/v1/maintenance", body, "application/json").json()
    assert datetime.fromisoformat(made["open_until"]) == timezone.now() + timedelta(hours=1)
    assert client.post("/api/v1/maintenance", body, "application/json").status_code == 400
    world.live(event("load_orders", at(1), "FAIL"))
    world.go(at(5))
    assert world.mail() == []
    found = {"matches": [{"key": "jobs", "pattern": "load_*", "count": 1}]}
    again = {key: value for key, value in made.items() if key not in ("id", "open_until")}
    assert client.put(f"/api/v1/maintenance/{made['id']}", again, "application/json").json() == made | found
    assert client.post(f"/api/v1/maintenance/{made['id']}/end").json()["open_until"] is None
    world.wait(31)
    assert len(world.mail()) == 1


def test_saving_the_form_unchanged_changes_nothing(world, sign_in):
    world.jump(at(0.5))
    editor, typed = (
        sign_in("editor", time_zone="Asia/Tokyo"),
        {"name": "w", "datasets": "a\r\n\r\nb", "timezone": "Asia/Tokyo"},
    )
    assert "covers nothing yet" in editor.post("/maintenance/new/", typed | {"duration": "2h"}, follow=True).text
    before = Window.objects.values().get()
    shown = editor.get(f"/maintenance/{before['id']}/").context["form"].initial
    assert (shown["start"], shown["end"]) == ("2026-09-01T09:00", "2026-09-01T11:00")
    assert (
        editor.post(f"/maintenance/{before['id']}/", {key: value for key, value in shown.items() if value}).status_code
        == 302
    )
    assert Window.objects.values().get() == before


def etl(when, state="COMPLETE", **facets):
    return event("etl", when, state, outputs=["archive", "revenue"], **facets)


@pytest.mark.parametrize(("covered", "sent"), [("archive", 1), ("revenue", 1), ("archive, revenue", 0)])
def test_a_failed_job_waits_only_if_all_its_tables_are_covered(world, covered, sent):
    world.apply(maintenance=TEN_MINUTES | {"datasets": covered})
    world.live(etl(at(0)), etl(at(1), "FAIL"))
    world.go(at(9))
    assert len(world.mail()) == sent
    world.go(at(11))
    assert len(world.mail()) == 1


@pytest.mark.parametrize("fails", [True, False])
def test_a_window_on_one_table_of_a_job_does_not_hold_the_sla_of_the_other(world, fails):
    world.send(etl(at(-3000)))
    for name in ("archive", "revenue"):
        world.sla(f"{name}-sla", dataset=table(name), deadline="00:03")
    world.apply(maintenance=TEN_MINUTES | {"datasets": "archive"})
    world.live(*[etl(at(1), "FAIL")] * fails)
    world.go(at(9))
    assert "revenue-sla" in world.text()


def test_an_edit_that_breaks_two_tables_is_sent_if_only_one_is_covered(world):
    def build(minute, column, passes):
        sql = "; ".join(f"INSERT INTO {name} SELECT {column} AS id FROM raw" for name in ("archive", "revenue"))
        yield etl(at(minute), inputs=["raw"], sql=sql)
        yield check("archive", at(minute + 0.1), passes)
        yield check("revenue", at(minute + 2), passes)

    world.apply(maintenance=TEN_MINUTES | {"datasets": "archive"})
    world.live(*build(0, "id", True), *build(3, "NULL", False))
    assert world.mail() == []
    world.go(at(9))
    assert "revenue" in world.text()


def test_a_failed_model_waits_for_a_window_on_the_table_of_its_target(world):
    world.apply(maintenance=TEN_MINUTES | {"datasets": "archive"})
    world.live(etl(at(0)), etl(at(1), "FAIL"))
    Failure.objects.update(partition="prod")
    assert incident_holds(open_incidents(), at(2))


def test_a_job_is_covered_by_the_window_of_another_job_that_writes_its_only_table(world):
    world.apply(maintenance=TEN_MINUTES | {"jobs": "backfill"})
    world.live(event("backfill", at(0), outputs=["orders"]), *run("orders", at(1), at(2), "FAIL"))
    world.go(at(9))
    assert world.mail() == []


def downtime(world, window, *writes):
    """The server is down from just after midnight until 05:30, and `orders` is due every hour."""
    world.sla("hourly", deadline="0 * * * *")
    world.apply(
        maintenance={"name": "work", "datasets": "orders"} | {k: hour(v).isoformat() for k, v in window.items()}
    )
    world.live(write("orders", hour("00:00")))
    world.wait()
    world.mailbox.messages.clear()
    world.jump(hour("05:30"))
    world.send(*(write("orders", hour(time)) for time in writes))
    world.wait()


@pytest.mark.parametrize("ends_early", [False, True])
def test_misses_from_before_an_open_window_are_told_at_its_end(world, ends_early):
    downtime(world, {"start": "05:10", "end": "05:50"}, "05:05")
    world.go(hour("05:40"))
    assert world.mail() == []
    if ends_early:
        end_now(Window.objects.get().id)
    world.go(hour("05:42" if ends_early else "05:52"))
    assert world.labels() == ["Digest"]
    assert "hourly was missed 5 times" in world.text()


@pytest.mark.parametrize(
    ("end", "writes", "labels"),
    [("05:50", ["05:05"], []), ("05:20", ["05:05"], []), ("05:02", ["05:05"], ["Digest"]), ("05:50", [], ["Error"])],
)
def test_misses_during_downtime_and_a_window_are_told_only_if_they_outlast_the_window(world, end, writes, labels):
    downtime(world, {"start": "00:30", "end": end}, *writes)
    assert end != "05:50" or world.mail() == []
    world.go(hour("05:55"))
    assert world.labels() == labels
