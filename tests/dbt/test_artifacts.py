"""What dbt's own files say by themselves. They were written by real dbt, for tests/live/recording/library."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from lineage.store.models import Dataset, Event, Job, Output, Run
from observe.catalog.exposures.models import Statement
from observe.incidents.models import Incident
from observe.quality.models import Check
from observe.tracing.trace import trace_check
from tests.support.artifacts import WAREHOUSE, files, post
from tests.support.derived import open_incidents, origin, statuses, table, upstream

pytestmark = pytest.mark.django_db

RELATIONSHIP = "relationships_loans_member_id__member_id__ref_stg_members_"


def play(*numbers, folder="dbt-artifacts"):
    return [post(files(number, folder)) for number in numbers][-1]


def model(name):
    return table(f"shop.analytics.{name}", WAREHOUSE)


def not_passing():
    return {name: status for name, status in statuses().items() if status != "passed"}


def last_run(name):
    return Run.objects.filter(job__name__endswith=name).latest()


@pytest.mark.parametrize("folder", ["dbt-artifacts", "dbt-artifacts-1.5"])
def test_a_build_gives_the_graph_and_the_failed_tests_that_dbt_shows(folder):
    play(1, 4, folder=folder)
    sources = {"shop.raw.loans", "shop.raw.member_list"}
    models = {f"shop.analytics.{name}" for name in ("loans", "rates", "stg_members")}
    assert upstream("shop.analytics.fines", WAREHOUSE) == sources | models
    assert upstream("shop.analytics.member_history", WAREHOUSE) == {
        "shop.analytics.stg_members",
        "shop.raw.member_list",
    }
    assert not_passing() == {RELATIONSHIP: "failed", "not_null_stg_members_name": "failed"}
    assert Job.objects.get(kind="job").name == "dbt-run-library"


def test_each_test_is_a_check_on_the_model_that_owns_it_with_what_it_asserts():
    play(1, 4)
    checks = {check.name: check for check in Check.objects.all()}
    orphans, names = checks[RELATIONSHIP], checks["not_null_stg_members_name"]
    assert (list(orphans.datasets.all()), orphans.column, orphans.actual) == ([model("loans")], "member_id", "4")
    assert (names.severity, names.kind) == ("warning", "not_null")
    assert "branch <> 'mobile'" in names.content
    assert set(checks["fines_add_up"].datasets.all()) == {model("fines"), model("loans")}
    assert (checks["fines_are_summed"].kind, checks["fines_are_summed"].dataset) == ("unit_test", model("fines"))
    assert checks["unique_rates_code"].dataset == model("rates")
    assert checks["source_unique_desk_members_id"].dataset.name == "shop.raw.member_list"


def test_tables_get_their_owners_descriptions_tags_counts_and_exposures():
    play(1)
    loans, source = model("loans"), table("shop.raw.loans", WAREHOUSE)
    assert (loans.owners, loans.description, loans.row_count) == (["loans@example.com"], "Each loan with its fine.", 20)
    assert (source.owners, source.description) == (["desk@example.com"], "One row for each loan.")
    assert (model("stg_members").tags, model("stg_members").is_view, model("rates").row_count) == (["people"], True, 2)
    assert {(one.name, one.name_id, *one.owners) for one in Statement.objects.all()} == {
        ("reminders", None, "reminders@example.com"),
        ("reminders", model("fines").id),
    }


def test_columns_come_from_the_sql_until_a_catalog_gives_their_types():
    play(1)
    assert {column["name"] for column in model("loans").columns} == {"loan_id", "member_id", "fine"}
    assert not model("loans").complete_schema
    assert play(2).warnings == ["run_results.json is from dbt's `generate` command, so it has no results."]
    assert model("loans").columns[2] == {"name": "fine", "type": "numeric", "description": "In euros."}
    assert Output.objects.filter(dataset=model("loans")).count() == 1


def test_a_description_that_is_taken_away_goes():
    play(1)
    later = files(3)
    later["manifest"]["nodes"]["model.library.loans"]["description"] = ""
    post(later)
    assert model("loans").description == ""


def test_a_failed_model_has_its_error_and_the_skipped_ones_their_reason():
    play(1, 5)
    assert "division by zero" in last_run(".library.loans").error
    skipped = last_run(".library.fines")
    assert (skipped.state, skipped.error) == ("aborted", "Skipped because the model loans failed.")
    assert (not_passing(), len(open_incidents())) == ({}, 1)
    play(9)
    assert not open_incidents()


def test_a_failed_unit_test_is_one_failed_check_without_colour_codes():
    play(1, 6)
    assert (not_passing(), len(open_incidents())) == ({"fines_are_summed": "failed"}, 1)
    message = Check.objects.get(name="fines_are_summed").message
    assert message.startswith("actual differs from expected") and "\x1b" not in message
    assert last_run(".library.fines").error == "Skipped because the unit test fines_are_summed failed."
    assert origin("fines_are_summed").dataset.name == "shop.analytics.fines"


def test_a_test_whose_limit_was_edited_is_the_same_check():
    play(1, 3)
    before = Check.objects.get(name="accepted_range_loans_fine__20__0")
    play(7)
    after = Check.objects.get(id=before.id)
    assert (after.name, after.recent, Check.objects.filter(column="fine").count()) == (
        "accepted_range_loans_fine__3__0",
        "ppf",
        1,
    )
    found = origin(after.name)
    assert found.cause == "check_change"
    assert "`max_value` was 20, and is now 3" in found.evidence[0]
    play(9)
    assert (Check.objects.get(id=before.id).name, open_incidents()) == (before.name, [])


@pytest.mark.parametrize("drain", [True, False])
def test_a_test_that_leaves_the_manifest_retires_at_once_and_can_come_back(drain):
    for number in (1, 7):
        post(files(number), drain=drain)
    post({"manifest": files(8)["manifest"]})
    assert not_passing() == {"accepted_range_loans_fine__3__0": "retired"}
    assert [(one.state, one.ending) for one in Incident.objects.all()] == [("resolved", "quiet")]
    play(9)
    assert not_passing() == {}


def test_a_developer_cannot_retire_a_test_of_a_source_that_production_still_has():
    play(1)
    post({"manifest": files(15)["manifest"]})
    assert not_passing() == {}
    later = files(9)
    later["manifest"]["metadata"]["generated_at"] = files(15)["run_results"]["metadata"]["generated_at"]
    nodes = later["manifest"]["nodes"]
    del nodes[next(key for key in nodes if "source_unique" in key)]
    post({"manifest": later["manifest"]})
    assert not_passing() == {"source_unique_desk_members_id": "retired"}


@pytest.mark.parametrize(
    ("number", "name", "cause", "words"),
    [
        (10, "loans", "code_change", "What changed is the macro `euros`."),
        (11, "loans", "code_change", "look at the variable `loan_days`."),
        (12, "rates", "bad_data", "The seed `shop.analytics.rates` was edited"),
    ],
)
def test_a_trace_says_which_code_was_edited(number, name, cause, words):
    play(1, 3, number)
    found = origin("accepted_range_loans_fine__20__0")
    assert (found.dataset.name, found.cause) == (f"shop.analytics.{name}", cause)
    assert words in " ".join(found.evidence)


def test_sql_that_changed_with_no_edit_is_not_surely_the_cause():
    for number in (1, 3, 11):
        artifacts = files(number)
        model = artifacts["manifest"]["nodes"]["model.library.loans"]
        model["raw_code"] = model["raw_code"].replace("var(", "env_var(")
        post(artifacts)
    found = origin("accepted_range_loans_fine__20__0")
    assert (found.dataset.name, found.confidence != "high") == ("shop.analytics.loans", True)
    assert "an environment variable" in found.evidence[0]


def test_a_seed_that_is_too_large_for_a_checksum_is_not_cleared():
    for number in (1, 3, 12):
        artifacts = files(number)
        artifacts["manifest"]["nodes"]["seed.library.rates"]["checksum"] = {
            "name": "path",
            "checksum": "seeds/rates.csv",
        }
        post(artifacts)
    candidates = trace_check(Check.objects.get(kind="accepted_range")).candidates
    assert "shop.analytics.rates" in [one.dataset.name for one in candidates]
    assert not any("has not changed" in sentence for one in candidates for sentence in one.evidence)


def test_a_failed_test_of_an_ephemeral_model_is_traced_to_its_source():
    play(1, 3, 13)
    assert origin("unique_stg_loans_loan_id").dataset.name == "shop.raw.loans"


@pytest.mark.parametrize("folder", ["dbt-artifacts", "dbt-artifacts-1.5"])
def test_source_freshness_is_a_check_and_the_older_results_beside_it_are_no_mistake(folder):
    play(14, folder=folder)
    check = Check.objects.get(kind="freshness")
    assert (check.name, check.status, check.expected) == (
        "source_freshness_desk_loans",
        "failed",
        "warn after 12 hour, error after 2 day",
    )
    assert check.actual.startswith("3 days")


@pytest.mark.parametrize(("sources", "status"), [((), ["error"]), (["desk.members"], [])])
def test_a_source_that_is_missing_from_the_results_could_not_run_unless_it_was_not_selected(sources, status):
    artifacts = files(14)
    artifacts["sources"]["results"] = []
    post(artifacts, only="freshness", sources=sources)
    assert list(statuses().values()) == status


def test_freshness_results_that_come_again_do_not_lose_their_selection():
    artifacts = files(14)
    sources = artifacts["manifest"]["sources"]
    sources["source.library.desk.members"]["freshness"] = sources["source.library.desk.loans"]["freshness"]
    post(artifacts, sources=["desk.loans"])
    assert post(artifacts).new_events == 0
    assert Check.objects.get(kind="freshness").name == "source_freshness_desk_loans"


def test_a_manifest_alone_gives_the_graph_and_no_run():
    post({"manifest": files(8)["manifest"]})
    assert len(upstream("shop.analytics.fines", WAREHOUSE)) == 5
    assert (Run.objects.count(), Dataset.objects.count()) == (0, 7)
    play(9)
    assert Job.objects.filter(edges__dataset=model("fines"), edges__writes=True).count() == 1


def test_an_unchanged_manifest_stores_nothing_and_an_edit_only_what_changed():
    play(1, 3)
    stored = Event.objects.count()
    assert post({"manifest": files(9)["manifest"]}).events == 0
    assert post(files(3)).new_events == 0
    assert post({"manifest": files(6)["manifest"]}).new_events == 2
    assert Event.objects.count() == stored + 2


def test_secrets_are_redacted():
    artifacts = json.dumps(files(5)).replace("division by zero", "password=canary-1 was refused")
    post(json.loads(artifacts.replace("Each loan with its fine.", "See postgres://app:canary-2@db/x")))
    assert not any(b"canary" in event.text for event in Event.objects.all())


def test_a_clock_that_is_ahead_keeps_each_model_after_its_parents():
    year = timezone.now().year
    artifacts = json.dumps(files(1))
    stamp = files(1)["manifest"]["metadata"]["generated_at"][:4]
    ahead = json.loads(artifacts.replace(f'"{stamp}-', f'"{year + 4}-'))
    post(ahead)
    assert last_run(".library.loans").at <= last_run(".library.fines").started_at < timezone.now()
    assert timezone.now() - last_run("dbt-run-library").at < timedelta(minutes=1)
    assert post(ahead).new_events == 0


def test_fusion_may_leave_out_messages_sql_and_counts():
    artifacts = files(4)
    for result in artifacts["run_results"]["results"]:
        for key in ("message", "compiled_code", "compiled", "adapter_response", "batch_results"):
            result.pop(key)
        result["status"] = "reused" if result["unique_id"] == "seed.library.rates" else result["status"].title()
    post(artifacts)
    assert not_passing()[RELATIONSHIP] == "failed"
    assert Check.objects.get(name=RELATIONSHIP).content
    assert not Output.objects.filter(dataset=model("rates")).exists()


def test_a_failed_hook_fails_the_invocation_under_its_parent():
    artifacts = files(1)
    hook = {"unique_id": "operation.library.library-on-run-end-0", "status": "error", "message": "No such role"}
    artifacts["run_results"]["results"].append(hook)
    post(artifacts, parent="https://airflow/daily.dbt/task-1")
    run = last_run("dbt-run-library")
    assert (run.state, run.error, run.job.parent.name) == ("failed", "No such role", "daily.dbt")
    assert last_run(".library.loans").root_id == run.root_id != run.id
    assert len(open_incidents()) == 1


def test_a_model_with_a_failed_batch_fails_until_that_batch_is_loaded():
    def build(number, status, **days):
        artifacts = files(number)
        result = next(one for one in artifacts["run_results"]["results"] if one["unique_id"] == "model.library.fines")
        periods = {
            key: [[f"2026-03-0{day + n}T00:00:00+00:00" for n in (0, 1)] for day in own] for key, own in days.items()
        }
        result.update(status=status, batch_results=periods)
        post(artifacts)
        return len(open_incidents())

    assert build(1, "partial success", successful=[1, 3], failed=[2]) == 1
    assert build(3, "success", successful=[3, 4]) == 1
    assert build(9, "success", successful=[2]) == 0


def test_a_limit_that_was_loosened_does_not_take_the_blame():
    play(1, 3)
    post(json.loads(json.dumps(files(12)).replace('"max_value": 20', '"max_value": 21').replace("> 20", "> 21")))
    answer = trace_check(Check.objects.get(kind="accepted_range"))
    assert answer.candidates[0].dataset.name == "shop.analytics.rates"
    assert all(one.confidence == "low" for one in answer.candidates if one.cause == "check_change")
