from datetime import timedelta

import pytest
from django.utils import timezone

from observe.alerts import compose, pruning, writing
from observe.alerts.models import Message, RecipientState
from observe.incidents import actions
from observe.incidents.models import Incident
from tests.support.events import DATA, assertion, at, checked, dataset, event, recording
from tests.support.world import check, hour, table, write


def fail(world, name="orders", **fields):
    world.send(check(name, timezone.now(), False, **fields))


def heal(world, name="orders"):
    world.wait(1)
    world.send(check(name, timezone.now(), True))


def test_three_failed_checks_make_one_email_and_the_recovery_shares_its_thread(world):
    folder = DATA / "dbt-run-test"
    steps = [recording(f"dbt-run-test/{path.name.split('.')[0]}") for path in sorted(folder.glob("0[1-5]*"))]
    world.send(*steps[0], *steps[1], *steps[2], *steps[3])
    world.wait()
    [first], incident = world.mail(), Incident.objects.get(state="open")
    assert "3 checks failed" in first["subject"] and "raw.invoices" in first["subject"]
    for part in ("plain", "html"):
        body = first.get_body([part]).get_content()
        for words in ("Origin", "Evidence", "Actual: ", "Impact", "Owner", "fct_revenue", incident.get_absolute_url()):
            assert words in body

    world.send(*steps[4])
    world.wait()
    [_, second] = world.mail()
    assert second["subject"].startswith("[Resolved]") and "raw.invoices" in world.text()
    assert second["In-Reply-To"] == second["References"] == first["Message-ID"] != second["Message-ID"]


def test_a_recovery_says_that_the_same_sla_is_missed_again_for_another_cause(world, settings):
    world.send(write("orders", timezone.now()))
    world.sla(dataset=table("orders"), freshness="20m")
    world.wait(60)
    fail(world)
    world.wait(1500)
    settings.ALERT_DELAY = 1800
    world.send(write("orders", timezone.now()))
    heal(world)

    world.wait(2000)  # No write follows, so the SLA is missed again before the recovery is mailed.

    [recovery] = [one for one in world.mail() if one["subject"].startswith("[Resolved]")]
    text = " ".join(recovery.get_body(["plain"]).get_content().split())
    assert "orders-sla on orders is failing in another incident." in text.replace("`", "")
    assert Incident.objects.get(state="open").get_absolute_url() in text


@pytest.mark.parametrize("count", [1, 6])
def test_a_recovery_says_that_another_check_has_begun_to_fail_on_its_table(world, count):
    names = [f"t{number}" for number in range(count)]
    world.send(*(check(name, timezone.now(), False) for name in names))
    world.wait()
    world.send(*(check(name, timezone.now(), True) for name in names))
    world.wait(1)
    world.send(write("t0", timezone.now()))
    world.wait(1)
    fail(world, "t0", column="amount")
    fail(world, "unrelated")

    world.wait()

    [text] = [one.text for one in Message.objects.all() if "is resolved" in one.text]
    assert " ".join(text.split()).count("on t0 is failing in another incident.") == text.count("is failing in") == 1


def test_the_body_gives_expected_actual_and_the_owner(world):
    owned = dataset("orders", ownership={"owners": [{"name": "team:sales"}]})
    world.send(event("load", at(-10), outputs=[owned]))
    fail(world, expected="0", actual="17")
    world.wait()
    assert "Column: id · Expected: 0 · Actual: 17" in world.text()
    assert "Owner: team:sales" in world.text()


def test_nothing_goes_out_before_the_delay_and_more_failures_do_not_put_it_off(world):
    fail(world)
    world.wait(59)
    fail(world, column="amount")
    assert world.subjects() == []
    world.wait(1)
    assert "2 checks failed" in world.subjects()[0]


def test_one_that_heals_within_the_delay_sends_nothing(world):
    fail(world)
    heal(world)
    world.wait()
    assert world.subjects() == []


def test_failing_again_sends_nothing_and_getting_worse_sends_one(world):
    for severity in ("error", "error", "fatal", "fatal", "error", "fatal"):
        fail(world, severity=severity)
        world.wait()
    assert world.labels() == ["Error", "Worse"]
    assert world.mail()[1]["References"] == world.mail()[0]["Message-ID"]


def test_a_warning_is_mailed_only_once_it_becomes_an_error(world):
    fail(world, severity="warn")
    world.wait()
    assert world.subjects() == []
    fail(world)
    world.wait()
    assert world.labels() == ["Error"]


def test_a_recovery_waits_its_own_delay_so_a_flap_is_silent(world):
    fail(world)
    world.wait()
    fail(world)
    world.wait(50)
    heal(world)
    world.wait(30)
    fail(world)
    world.wait()
    assert world.labels() == ["Error"]


def test_one_that_reopens_is_told_again(world):
    for step in (fail, heal, fail):
        step(world)
        world.wait()
    assert world.labels() == ["Error", "Resolved", "Error"]


def test_a_muted_one_sends_nothing_until_the_mute_runs_out(world):
    fail(world)
    actions.mute(Incident.objects.get(), hour("02:00"), "ana")
    world.go(hour("01:59"))
    assert world.subjects() == []
    world.go(hour("02:00"))
    assert world.labels() == ["Error"]


def test_a_muted_one_sends_no_recovery(world):
    fail(world)
    world.wait()
    actions.mute(Incident.objects.get(), hour("02:00"), "ana")
    heal(world)
    world.wait()
    world.go(hour("03:00"))
    assert world.labels() == ["Error"]


def test_one_that_an_import_opened_sends_no_recovery(world):
    world.load(check("orders", at(-60), False))
    world.wait()
    heal(world)
    world.wait()
    assert (Incident.objects.get().state, world.subjects()) == ("resolved", [])


def test_two_that_merge_end_with_one_recovery(world):
    world.send(write("raw", at(-90)), check("a", at(-80), True), check("b", at(-80), True))
    world.send(check("a", at(-5), False), check("b", at(-5), False))
    world.wait()
    world.send(write("raw", at(-30)), *(write(name, at(when), inputs=["raw"]) for name in "ab" for when in (-85, -20)))
    world.wait()
    assert Incident.objects.filter(state="merged").count() == 1
    heal(world, "a")
    heal(world, "b")
    world.wait()
    assert world.labels() == ["Error", "Error", "Resolved"]


@pytest.mark.slow
def test_hundreds_at_once_make_one_digest_for_each_recipient(world):
    world.apply(routes=[{"name": "one", "datasets": "t7", "emails": "seven@example.org"}])
    for batch in range(4):
        world.send(*(check(f"t{batch * 50 + number}", at(0), False) for number in range(50)))
        world.wait(5)
    for _ in range(20):
        world.wait(4)
    assert world.subjects() == ["[Digest] 199 incidents opened"]
    assert "and 159 more" in world.text()
    assert world.labels("seven@example.org") == ["Error"]
    heal(world, "t1")
    world.wait()
    assert world.mail()[1]["References"] == world.mail()[0]["Message-ID"]


def test_two_workers_that_compose_at_once_write_one_message(world, monkeypatch):
    fail(world)
    world.jump(timezone.now() + timedelta(seconds=61))
    real = compose.plan_slas

    def overtaken(plan, notices):
        monkeypatch.setattr(compose, "plan_slas", real)
        compose.compose()

    monkeypatch.setattr(compose, "plan_slas", overtaken)
    compose.compose()
    assert Message.objects.count() == 1


def test_a_fault_in_the_details_costs_only_the_details(world, monkeypatch, caplog):
    monkeypatch.setattr(writing, "_impact", lambda *_: 1 / 0)
    fail(world)
    world.wait()
    assert world.labels() == ["Error"]
    caplog.clear()


@pytest.mark.parametrize(
    "name", ["a\r\nBcc: b@example.org", "=?utf-8?q?a=0Ab?=", "<b>größe</b>\u2028" + "x" * 3000], ids=range(3)
)
def test_text_from_events_stays_text(world, name):
    world.send(event("audit", at(0), "FAIL", inputs=[checked(name, assertion(name, success=False, actual=name))]))
    world.wait()
    [mail] = world.mail()
    assert world.mailbox.recipients == [["on-call@example.org"]]
    assert mail["bcc"] is None
    assert mail["subject"].split() == Message.objects.get().subject.split()
    assert "<b>" not in mail.get_body(["html"]).get_content()


def test_forgetting_lets_retention_delete_an_incident(world):
    for step in (fail, heal):
        step(world)
        world.wait()
    pruning.forget([Incident.objects.get().id])
    Incident.objects.get().delete()
    assert not RecipientState.objects.exists() and not Message.objects.exists()


def test_a_failure_alerts_after_an_import_has_ended_the_last_one(world):
    world.live(check("orders", at(1), False))
    world.wait()
    world.load(check("orders", at(2), True))
    world.live(check("orders", at(30), False))
    world.wait()
    assert world.labels() == ["Error", "Error"]
