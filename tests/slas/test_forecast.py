import random
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from lineage.ingest import log
from lineage.ingest.acceptance import accept
from observe.slas.forecasting.risk import forecast_due
from observe.slas.judging.runs import JobGraph
from observe.slas.models import Sla
from observe.slas.suggestions import from_times, suggest
from tests.benchmarks.forecast import LEAST_RECALL, MOST_FALSE_ALARMS, backtest
from tests.support.events import event
from tests.support.world import check, hour, job, run, write

MINUTE = timedelta(minutes=1)


def night(day, raw=60, orders_at=None):
    """`raw` starts at 02:00, and `orders` takes an hour once that ends."""
    start = hour("02:00", day)
    ready = start + (raw + day % 4 * 3) * MINUTE
    follows = hour(orders_at, day) if orders_at else ready + MINUTE
    return [*run("raw", start, ready), *run("orders", follows, follows + 60 * MINUTE, inputs=["raw"])]


@pytest.fixture
def history(world):
    world.send(*(each for day in range(-8, 0) for each in night(day)))


def sla():
    return Sla.objects.get()


def watch(world, until):
    while sla().forecast_at < until:
        world.go(sla().forecast_at)
    world.go(until)


def test_a_usual_night_raises_no_warning(world, history):
    world.sla(deadline="05:00", warn_early=True)
    assert [step.job.name for step in sla().forecast.path] == ["load_raw", "load_orders"]
    assert hour("04:00") < sla().forecast.estimate < hour("04:12")
    world.live(*night(0))
    world.go(hour("05:10"))
    assert (sla().state, world.subjects()) == ("met", [])


def test_a_slow_job_upstream_warns_once_ahead_and_names_the_path(world, history):
    world.sla(deadline="05:00", warn_early=True)
    world.live(*run("raw", hour("02:00")))
    watch(world, hour("03:15"))
    assert sla().state == "pending"
    watch(world, hour("04:00"))
    assert (sla().state, world.labels()) == ("at_risk", ["At risk"])
    assert all(words in world.text() for words in ("load_raw has been running", "Critical path", "- load_orders"))
    world.go(hour("05:05"))
    assert world.labels() == ["At risk", "Error"]


def test_a_failure_upstream_warns_at_once_and_a_rerun_clears_it(world, history):
    world.sla(deadline="06:00", warn_early=True)
    world.live(*run("raw", hour("02:00"), hour("02:10"), "FAIL"))
    assert sla().state == "at_risk"
    assert sla().reason.startswith("`load_raw` failed. If it runs again now")
    world.wait()
    [warning] = [mail for mail in world.mail() if "At risk" in mail["subject"]]
    assert "If run again: " in warning.get_body(["plain"]).get_content()
    world.live(*run("raw", hour("02:30"), hour("02:40"), "FAIL"), *run("raw", hour("03:00")))
    assert sla().state == "pending"
    assert world.labels().count("At risk") == 1


def test_a_pipeline_that_never_starts_is_warned_of(world, history):
    world.sla(deadline="05:00", warn_early=True)
    watch(world, hour("03:00"))
    assert sla().reason.startswith("`load_raw` has not started at its usual time")


def test_yesterdays_failure_does_not_put_today_at_risk(world, history):
    world.sla(deadline="05:00", warn_early=True)
    world.live(*run("raw", hour("02:00"), hour("02:10"), "FAIL"))
    world.go(hour("01:00", day=1))
    assert (sla().forecast.deadline, sla().forecast.at_risk) == (hour("05:00", 1), False)


def test_a_job_on_its_own_clock_does_not_wait_for_its_source(world):
    world.send(*(each for day in range(-8, 0) for each in night(day, orders_at="05:00")))
    world.sla(deadline="06:30", warn_early=True)
    world.live(*run("raw", hour("02:00")))
    watch(world, hour("04:30"))
    assert (sla().state, sla().forecast.estimate) == ("pending", hour("06:00"))


def test_with_too_little_history_it_says_so_and_does_not_guess(world):
    world.send(*night(-2), *night(-1))
    world.sla(deadline="05:00", warn_early=True)
    watch(world, hour("04:59"))
    assert "Too little history" in sla().forecast.summary
    assert (sla().forecast.estimate, sla().state, world.subjects()) == (None, "pending", [])


def test_the_warning_can_be_switched_off(world, history):
    world.sla(deadline="05:00", warn_early=False)
    watch(world, hour("04:59"))
    assert (sla().forecast.at_risk, sla().state, world.subjects()) == (True, "pending", [])


def test_freshness_is_warned_of_before_it_runs_out(world, history):
    world.sla(freshness="26h", warn_early=True)
    watch(world, hour("02:30"))
    assert sla().state == "met"
    watch(world, hour("04:30"))
    assert world.labels() == ["At risk"]


def test_one_failure_of_a_frequent_job_is_no_risk_to_a_loose_sla(world):
    world.send(*(write("orders", hour("00:00") - number * 60 * MINUTE) for number in range(10)))
    world.sla(freshness="6h", warn_early=True)
    world.live(*run("orders", hour("00:58"), hour("01:00"), "FAIL"))
    assert sla().state == "met"


def test_a_run_is_warned_of_before_its_limit(world, history):
    world.sla(job=job("load_raw"), duration="2h", warn_early=True)
    world.live(*run("raw", hour("02:00")))
    watch(world, hour("03:55"))
    assert world.labels() == ["At risk"]


def test_a_write_that_failed_its_checks_is_at_risk(world, history):
    world.sla(deadline="06:00", warn_early=True)
    world.live(*night(0), check("orders", hour("04:10"), False))
    assert (sla().state, sla().reason) == ("at_risk", "`orders` was written, but its checks fail.")


def test_a_backlog_raises_no_warning(world, history):
    world.sla(deadline="05:00", warn_early=True)
    world.jump(hour("02:00"))
    log.append(list(map(accept, night(0))))
    world.jump(hour("04:30"))
    forecast_due()
    assert sla().state == "pending"


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_with_cycles_has_an_order(seed):
    rng = random.Random(seed)
    upstream = {node: rng.sample(range(12), rng.randint(1, 3)) for node in range(12)}
    order = JobGraph(upstream, {}).order(0)
    assert order[-1] == 0
    assert sorted(order) == sorted({0, *(source for node in order for source in upstream[node])})


@pytest.mark.slow
def test_the_backtest_warns_of_most_misses_with_few_false_alarms():
    tally = backtest(pipelines=5, seed=3)
    assert tally.recall >= LEAST_RECALL
    assert tally.false_alarm_rate <= MOST_FALSE_ALARMS


def test_terms_are_suggested_from_past_writes(world, history):
    found = {each.kind: each.value for each in suggest(world.sla(freshness="1d"), hour("00:00"))}
    assert found == {"deadline": "04:45", "freshness": "26h", "duration": "2h"}


def test_terms_are_suggested_from_the_schedule_of_a_new_job(world):
    dag = {"dag": {"dag_id": "load_orders", "timetable": {"expression": "0 2 * * 1-5", "timezone": "UTC"}}}
    kind = {"jobType": {"integration": "AIRFLOW", "jobType": "DAG"}}
    world.send(event("load_orders", hour("02:00", -1), outputs=["orders"], job_facets=kind, airflowDagRun=dag))
    [deadline, _] = suggest(world.sla(freshness="1d"), hour("00:00"))
    assert (deadline.value, deadline.basis) == ("0 3 * * 1-5", "From the schedule of DAG load_orders")


def test_writes_around_midnight_suggest_a_deadline_after_them():
    times = [hour("23:50", day) + day % 2 * 20 * MINUTE for day in range(14)]
    assert from_times(times, ZoneInfo("UTC"), 30 * MINUTE, "")[0].value == "00:45"
