"""The pages of jobs and runs, where several tries or jobs were sent under one run id."""

import pytest

from lineage.core.ids import job_id
from lineage.store.models import Run
from tests.support.events import event, parent, send


def attempt(minute, state, job="load", run="again", **facets):
    return [event(job, minute, "START", run=run), event(job, minute + 1, state, run=run, **facets)]


def error(number):
    return {"errorMessage": {"message": f"Broke {number}", "stackTrace": f'File "load.py", line {number}'}}


def page_of(job):
    return f"/jobs/{job_id('tests', job)}/"


@pytest.fixture
def shown(sign_in):
    client = sign_in()
    return lambda run, **query: client.get(f"/runs/{run.id}/", query).context


@pytest.fixture
def tries(db):
    failed = [one for number in (1, 2, 3) for one in attempt(10 * number, "FAIL", **error(number))]
    send(*failed, *attempt(40, "COMPLETE"))
    return list(Run.objects.order_by("at"))


def test_every_try_counts_for_the_job_and_an_aborted_run_does_not(tries, read):
    send(*attempt(50, "ABORT", run="skipped"))

    words = read(page_of("load"))

    assert "25.0% success in the last 4 runs, leaving out 1 skipped or aborted" in words
    assert all(f"Failed Broke {number}" in words for number in (1, 2, 3))
    assert "Its latest run was skipped or aborted" in words


def test_each_try_links_to_the_others_and_shows_only_its_own_events(tries, shown):
    for run in tries:
        assert shown(run)["tries"] == list(enumerate(tries, 1))
        assert [one.at for one in shown(run, tab="events")["events"]] == [run.started_at, run.at]
    assert ["Broke 2" in facet.text for facet in shown(tries[1], tab="facets")["facets"]] == [True]
    assert shown(tries[3], tab="facets")["facets"] == []


def test_an_error_comes_with_the_stack_trace_of_its_own_try(tries, read):
    assert 'Error Broke 2 Stack trace File "load.py", line 2' in read(f"/runs/{tries[1].id}/")
    assert "Stack trace" not in read(f"/runs/{tries[3].id}/")

    send(*attempt(50, "FAIL", errorMessage={"stackTrace": "at Main.run"}))
    assert "Error of the latest run Stack trace at Main.run" in read(page_of("load"))


def test_an_aborted_run_is_not_worded_as_a_failure(db, read):
    send(*attempt(0, "ABORT", errorMessage={"message": "Cancelled by hand"}))

    words = read("/runs/again/")

    assert "Why it was aborted Cancelled by hand" in words
    assert "Error" not in words
    assert "success" not in read(page_of("load"))


def test_jobs_that_share_a_run_id_keep_their_own_events(db, shown):
    extract = attempt(1, "FAIL", "extract", **error(1))
    send(
        event("pipeline", 0, "START", run="again"), *extract, *attempt(1, "COMPLETE"), event("pipeline", 9, run="again")
    )

    runs = {run.job.name: run for run in Run.objects.all()}

    for name, run in runs.items():
        assert {one.name.split()[1] for one in shown(run, tab="events")["events"]} == {name}
        assert (bool(shown(run)["stack_trace"]), len(shown(run)["tries"])) == (name == "extract", 1)
    assert {bar.run.job.name for bar in shown(runs["pipeline"])["bars"]} == {"extract", "load"}
    assert shown(runs["load"])["bars"] == []


def test_a_child_belongs_to_the_try_during_which_it_started(tries, shown):
    send(*(event("part", minute, parent=parent("load", "again")) for minute in (11, 41)))
    first, last = Run.objects.filter(job__name="part").order_by("at")

    assert [[bar.run for bar in shown(run)["bars"]] for run in tries] == [[first], [], [], [last]]
    assert (shown(first)["parent"], shown(last)["parent"]) == (tries[0], tries[3])
