from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from observe.incidents.models import Incident
from observe.slas import changes
from observe.slas.judging.due import judge_due
from observe.slas.judging.judge import judge
from observe.slas.models import Sla
from tests.support.events import NAMESPACE, event
from tests.support.world import check, hour, job, run, table, write


@pytest.fixture
def sla(world):
    return world.sla(deadline="06:00")


def state():
    return Sla.objects.get().state


def verdicts():
    return Sla.objects.get().recent


def nominal(start, end):
    return {"nominalTime": {"nominalStartTime": start.isoformat(), "nominalEndTime": end.isoformat()}}


def test_a_write_in_the_window_meets_it(world, sla):
    assert state() == "pending"
    world.live(write("orders", hour("06:00")))
    world.go(hour("07:00"))
    assert (state(), verdicts(), world.subjects()) == ("met", "m", [])
    assert not Incident.objects.exists()


def test_silence_is_a_miss_that_a_late_write_ends(world, sla):
    world.go(hour("05:59"))
    assert state() == "pending"
    world.go(hour("06:00"))
    assert state() == "missed"
    world.wait()
    world.live(write("orders", hour("06:40")))
    world.wait()
    assert world.labels() == ["Error", "Resolved"]
    assert "orders-sla" in world.subjects()[0]
    assert (verdicts(), sla.periods.get().delivered_at) == ("x", hour("06:40"))


def test_a_late_write_does_not_meet_the_next_deadline_too(world, sla):
    world.live(write("orders", hour("06:40")))
    world.go(hour("06:01", day=1))
    assert verdicts() == "xx"


@pytest.mark.parametrize(
    "events",
    [
        run("orders", hour("05:00")),
        run("orders", hour("05:00"), hour("05:10"), "FAIL"),
        [check("orders", hour("05:00"), True)],
        [write("orders", hour("05:00"), **nominal(hour("00:00", -2), hour("00:00", -1)))],
        [write("orders", hour("05:00")), check("orders", hour("05:10"), False)],
    ],
    ids=["start", "fail", "check run", "backfill", "failed check"],
)
def test_what_is_no_delivery(world, sla, events):
    world.live(*events)
    world.go(hour("06:01"))
    assert state() == "missed"


@pytest.mark.parametrize(
    "events",
    [
        [write("orders", hour("05:00"), **nominal(hour("00:00", -1), hour("00:00")))],
        [write("orders", hour("05:00")), check("orders", hour("05:10"), False, severity="warn")],
        [write("orders", hour("04:00")), check("orders", hour("04:10"), False), check("orders", hour("05:00"), True)],
        [write("orders", hour("05:00")), check("orders", hour("05:10"), True), check("orders", hour("09:00"), False)],
    ],
    ids=["today's period", "warning", "passes on a second try", "goes bad hours later"],
)
def test_what_is_a_delivery(world, sla, events):
    world.live(*events)
    world.go(hour("10:00"))
    assert verdicts() == "m"


def test_checks_can_be_left_out_of_it(world):
    world.sla(deadline="06:00", require_checks=False)
    world.live(write("orders", hour("05:00")), check("orders", hour("05:10"), False))
    world.go(hour("06:01"))
    assert state() == "met"


def test_a_check_that_fails_just_after_the_deadline_still_spoils_the_write(world, sla):
    world.live(write("orders", hour("05:58")), check("orders", hour("06:03"), False))
    assert (state(), verdicts()) == ("missed", "x")
    assert "its checks fail" in Sla.objects.get().reason
    assert Incident.objects.get().failures.count() == 2


def test_a_rewrite_ends_the_miss_only_once_its_checks_pass(world, sla):
    world.live(write("orders", hour("05:00")), check("orders", hour("05:10"), False), write("orders", hour("07:00")))
    assert state() == "missed"
    world.live(check("orders", hour("07:10"), True))
    assert sla.misses.get().ended_at == hour("07:00")


def test_a_write_before_the_window_does_not_count(world):
    world.sla(deadline="06:00", window="2h")
    world.live(write("orders", hour("03:59")))
    world.go(hour("06:01"))
    assert state() == "missed"


def test_it_is_judged_in_its_own_zone_across_the_change_of_clocks(world):
    world.jump(datetime(2026, 10, 24, tzinfo=UTC))
    world.sla(deadline="06:00", timezone="Europe/Berlin")
    world.live(*(write("orders", datetime(2026, 10, day, 4, 30, tzinfo=UTC)) for day in (24, 25)))
    assert verdicts() == "xm"


def test_our_own_backlog_causes_no_miss(world, sla):
    world.go(hour("05:59"))
    log.append([accept(write("orders", hour("05:59")))])
    world.jump(hour("06:01"))
    judge_due()
    assert (state(), verdicts()) == ("pending", "")
    world.tick()
    assert (state(), sla.misses.count()) == ("met", 0)


def test_a_backlog_of_later_events_does_not_delay_a_miss(world, sla):
    world.go(hour("05:59"))
    world.jump(hour("06:00") + timedelta(seconds=1))
    log.append([accept(write("other", hour("06:00")))])
    judge_due()
    assert state() == "missed"


def test_a_late_event_corrects_the_record(world, sla):
    world.go(hour("06:10"))
    world.send(write("orders", hour("05:30")))
    world.wait()
    assert (state(), verdicts(), sla.misses.count()) == ("met", "m", 0)
    assert world.labels() == ["Error", "Closed"]


def test_a_correction_within_the_delay_leaves_no_trace(world, sla):
    world.go(hour("06:00") + timedelta(seconds=10))
    world.send(write("orders", hour("05:59")))
    world.wait()
    assert (world.subjects(), Incident.objects.count()) == ([], 0)


def test_a_late_event_corrects_an_older_period(world, sla):
    world.live(write("orders", hour("05:00", 1)), write("orders", hour("05:00", 2)))
    assert verdicts() == "xmm"
    world.send(write("orders", hour("05:00")))
    assert (verdicts(), sla.misses.count()) == ("mmm", 0)


def test_two_workers_that_judge_at_once_record_one_miss(world, sla):
    world.go(hour("05:59"))
    world.jump(hour("06:00"))
    for copy in [Sla.objects.get(), Sla.objects.get()]:
        judge(copy, hour("06:00"))
    assert (sla.misses.count(), sla.periods.count(), Incident.objects.count()) == (1, 1, 1)


def test_misses_in_a_row_are_one_incident(world, sla):
    world.go(hour("07:00", day=2))
    assert (verdicts(), sla.misses.count(), world.labels()) == ("xxx", 1, ["Error"])


def test_after_downtime_every_period_is_recorded_and_one_summary_goes_out(world):
    world.sla("hourly", deadline="0 * * * *")
    world.sla("fresh", dataset=table("stock"), freshness="1h")
    world.live(write("orders", hour("00:00")), write("stock", hour("00:00")))
    world.wait()
    world.mailbox.messages.clear()
    world.jump(hour("09:30"))
    world.send(write("orders", hour("04:30")))
    world.wait()
    assert Sla.objects.get(name="hourly").recent == "mxxxxmxxxx"
    assert world.labels() == ["Digest"]
    assert "hourly was missed 8 times" in world.text()
    assert "fresh was missed once" in world.text()


def test_a_pause_judges_nothing_and_no_storm_follows(world, sla):
    changes.set_paused(sla.id, True)
    world.go(hour("12:00", day=5))
    assert state() == "paused"
    changes.set_paused(sla.id, False)
    world.wait()
    assert (state(), verdicts(), world.subjects()) == ("pending", "", [])
    assert Sla.objects.get().deadline == hour("06:00", day=6)


@pytest.mark.parametrize("stop", [changes.delete_sla, lambda id: changes.set_paused(id, True)])
def test_pausing_or_deleting_a_missed_sla_resolves_its_incident(world, sla, stop):
    world.go(hour("06:10"))
    stop(sla.id)
    assert Incident.objects.get().state == "resolved"


def test_a_product_is_delivered_once_all_its_datasets_are(world):
    world.apply(products=[{"name": "Sales", "datasets": [table("orders"), table("refunds")]}])
    sla = world.sla(product="Sales", deadline="06:00")
    world.live(write("orders", hour("05:00")))
    world.go(hour("06:01"))
    assert "`refunds`" in Sla.objects.get().reason
    world.live(write("refunds", hour("06:20")))
    assert sla.periods.get().delivered_at == hour("06:20")


def test_a_job_delivers_by_completing_with_sound_output(world):
    world.sla(job=job("load_orders"), deadline="06:00")
    world.live(write("orders", hour("05:00")))
    assert verdicts() == "m"
    world.live(write("orders", hour("05:00", 1)), check("orders", hour("05:10", 1), False))
    world.go(hour("06:01", 1))
    assert verdicts() == "mx"


def test_a_stream_delivers_while_it_runs(world, sla):
    kind = {"jobType": {"processingType": "STREAMING", "integration": "FLINK", "jobType": "JOB"}}
    steps = [(hour("01:00", -2), "START"), (hour("05:00"), "RUNNING"), (hour("05:00", 1), "RUNNING")]
    world.live(*(event("stream", *step, outputs=["orders"], run="one", job_facets=kind) for step in steps))
    world.go(hour("06:01", 2))
    assert verdicts() == "mmx"


def test_it_follows_its_table_through_an_alias(world, sla):
    world.live(write("orders_v2", hour("05:00")))
    world.go(hour("06:01"))
    aliases.confirm(DatasetName(NAMESPACE, "orders"), DatasetName(NAMESPACE, "orders_v2"), "admin")
    world.tick()
    assert verdicts() == "m"


def test_a_rebuild_changes_nothing_and_tells_nobody(world, sla):
    world.live(write("orders", hour("05:00")))
    world.go(hour("06:10", 1))
    call_command("rebuild")
    world.wait()
    assert (state(), verdicts(), world.labels()) == ("missed", "mx", ["Error"])
    assert Incident.objects.get().state == "open"


def test_pruned_events_do_not_turn_old_periods_into_misses(world, sla, settings):
    settings.RETENTION_DAYS = 2
    world.sla("fresh", freshness="26h")
    world.live(*(write("orders", hour("05:00", day)) for day in range(7)))
    call_command("prune")
    call_command("rebuild")
    world.tick()
    assert [each.recent for each in Sla.objects.all()] == ["m" * 7] * 2


def test_an_import_that_disproves_a_miss_corrects_it_and_tells_nobody(world, sla):
    world.go(hour("06:10"))
    world.load(write("orders", hour("05:00")))
    world.wait()
    assert (verdicts(), world.labels()) == ("m", ["Error"])


def test_an_sla_that_cannot_be_judged_holds_up_no_other(world, sla, caplog):
    broken = world.sla("broken", deadline="06:00")
    Sla.objects.filter(id=broken.id).update(zone="Gone/Away")
    world.jump(hour("06:00"))
    judge_due()
    assert Sla.objects.get(id=sla.id).state == "missed"
    assert "Judging the SLA broken failed" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("terms", [{"deadline": "02:00"}, {"freshness": "26h"}])
def test_a_merge_after_a_prune_by_hand_keeps_the_past_verdicts(world, terms):
    world.live(write("orders", hour("00:10")), write("twin", hour("00:20")))
    sla = world.sla(**terms)
    world.live(*(write("orders", hour("01:00", day)) for day in range(8)))
    call_command("prune", days=2)
    aliases.confirm(DatasetName(NAMESPACE, "orders"), DatasetName(NAMESPACE, "twin"), "admin")
    world.tick()
    assert (Sla.objects.get().hit_rate, sla.misses.count()) == (1, 0)
