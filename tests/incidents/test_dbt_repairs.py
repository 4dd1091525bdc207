"""Repairs of a dbt project, from events such as dbt-ol sends. `make test-live` runs these forms in real dbt."""

import uuid

import pytest
from django.core.management import call_command

from lineage.events.producers import dbt_reruns
from lineage.events.producers.dbt_reruns import FULL_REFRESH, Model, bare_names, builds
from observe.incidents import actions
from observe.incidents.models import Incident
from observe.incidents.queries import suspects
from observe.incidents.repair.plan import repair_plan
from tests.support.derived import open_incidents, table
from tests.support.events import NAMESPACE, assertion, at, checked, dataset, event, job_type, parent, send

pytestmark = pytest.mark.django_db

# Each model has its materialisation, its parents and its SQL.
MODELS = {
    "stg": ("view", ["raw"], "select id, amount * 1 as amount, note from d.s.raw"),
    "ledger": ("incremental", ["stg"], "select id, amount from d.s.stg"),
    "notes": ("incremental", ["stg"], "select id, note from d.s.stg"),
    "orders": ("table", ["stg"], "select id, amount from d.s.stg"),
    "recent": ("view", ["orders"], "select id from d.s.orders"),
    "daily": ("incremental", ["recent"], "select id from d.s.recent"),
    "fees": ("table", ["raw_fees"], "select id, fee * 1 as fee from d.s.raw_fees"),
}
BELOW_THE_TEST = ("recent", "daily")


def build(minute, only=MODELS, passes=True, edit=("", ""), full=False, test="not_null_orders_amount", warns=False):
    """One `dbt build`. The only test is on `orders`, and its failure skips the models below."""
    run, events = str(uuid.uuid4()), []
    facets = {"parent": parent("dbt-run-shop", run), "dbt_run": {"invocation_id": run, "full_refresh": full}}

    def node(name, kind):
        return job_type("DBT", kind) | {
            "dbt_node": {"unique_id": f"model.shop.{name}", "original_file_path": f"models/{name}.sql"}
        }

    for step, (name, (kind, parents, sql)) in enumerate(MODELS.items(), 1):
        if name not in only or (name in BELOW_THE_TEST and not (passes or warns)):
            continue
        output = dataset(f"d.s.{name}", dbt_model={"config": {"materialized": kind}})
        tables = [f"d.s.{one}" for one in parents], [output]
        job, own = f"d.s.shop.{name}.build.run", node(name, "MODEL")
        events.append(event(job, minute + step, "COMPLETE", *tables, sql=sql.replace(*edit), job_facets=own, **facets))
        if name == "orders":
            values = {"name": test, "expected": "0", "actual": "0" if passes else "3"}
            result = assertion("not_null", "amount", passes, severity="warn" if warns else "error", **values)
            inputs, own = [checked("d.s.orders", result)], node(name, "TEST")
            job, when = "d.s.shop.orders.build.test", minute + step + 0.5
            events.append(event(job, when, inputs=inputs, job_facets=own, **facets))
    whole = {"run": run, "job_facets": job_type("DBT")}
    return [event("dbt-run-shop", minute, "START", **whole), *events, event("dbt-run-shop", minute + 10, **whole)]


@pytest.fixture
def healthy():
    send(*build(0), *build(100))


@pytest.fixture
def bad_source(healthy):
    send(*build(200, passes=False))
    (incident,) = open_incidents()
    actions.state_origin(incident, table("d.s.raw"), "bad_data", "", "ann")
    send()
    return incident


def plan():
    return repair_plan(Incident.objects.get())


def names(steps):
    return {step.dataset.name[4:] for step in steps}


def suspect():
    return {one.dataset.name[4:] for one in suspects()}


def test_a_bad_source_is_repaired_by_a_full_refresh_of_what_read_it_and_a_run_of_what_was_skipped(bad_source):
    assert names(plan().steps) == {"raw", "ledger", "notes", "orders", "recent", "daily"}
    assert names(step for step in plan().steps if step.keeps_bad_rows) == {"ledger"}
    assert plan().commands == ["dbt build -s stg+ --exclude daily+ --full-refresh", "dbt build -s daily+"]

    send(*build(300, set(MODELS) - {"daily", "fees"}, full=True))
    assert (names(plan().left), plan().commands) == ({"daily"}, ["dbt build -s daily+"])
    send(*build(320, ["daily"]))
    incident = Incident.objects.get()
    assert (incident.outcome, plan().left, plan().commands, suspect()) == ("resolved", [], [], set())
    assert not incident.impacts.filter(dataset__name="d.s.daily", has_read=True).exists()
    assert not any("elete" in step.action or "Refresh" in step.action for step in plan().steps)


def test_an_edit_starts_from_each_model_that_it_changed_and_spares_a_model_that_uses_other_columns(healthy):
    send(*build(200, passes=False, edit=("* 1", "* nullif(1, 1)")))
    first = plan().steps[0]
    assert (first.dataset.name, first.done) == ("d.s.stg", False)
    assert {step.dataset.name[4:]: step.keeps_bad_rows for step in plan().steps} == {
        **dict.fromkeys(["stg", "fees", "notes", "orders", "recent", "daily"], False),
        "ledger": True,
    }
    assert [sorted(command.split()) for command in plan().commands] == [
        sorted(["dbt", "build", "-s", "stg+", "fees+", "--exclude", "notes+", "daily+", "--full-refresh"]),
        sorted(["dbt", "build", "-s", "notes+", "daily+"]),
    ]
    assert "fees" in suspect()


def test_a_view_is_not_ticked_while_its_check_fails(healthy):
    send(*build(200, passes=False))
    actions.state_origin(open_incidents()[0], table("d.s.stg"), "bad_data", "", "ann")
    send(*build(300, ["stg"]))
    assert not any(step.done for step in plan().steps)


def test_an_edited_test_runs_again_under_any_name_and_nothing_but_the_skipped_models_is_built(healthy):
    send(*build(200, passes=False, test="not_null_orders_amount__strict"))
    actions.state_origin(open_incidents()[0], table("d.s.orders"), "check_change", "", "ann")
    assert plan().commands == ["dbt build -s recent+ orders,resource_type:test"]
    send(*build(300))
    assert (open_incidents(), Incident.objects.get().ending) == ([], "quiet")


def test_a_model_that_two_incidents_reach_is_refreshed_in_full(bad_source):
    send(event("audit", 215, inputs=[checked("d.s.fees", assertion("row_count", success=False))]))
    (other,) = (one for one in open_incidents() if one != bad_source)
    actions.state_origin(other, table("d.s.orders"), "bad_data", "", "ann")
    assert repair_plan(bad_source).commands == ["dbt build -s stg+ --full-refresh"]


def test_a_model_that_failed_in_the_incident_is_built_although_it_lies_below_no_origin(healthy):
    events = build(200, passes=False)
    next(one for one in events if ".fees." in one["job"]["name"])["eventType"] = "FAIL"
    send(*events)
    incident, other = sorted(open_incidents(), key=lambda one: one.opened_at)
    other.failures.update(incident=incident)
    assert "fees+" in " ".join(repair_plan(incident).commands).split()


def test_a_test_is_selected_by_its_source_by_its_name_or_if_edited_by_its_model():
    cases = [("source.shop.raw.ids", None), ("model.shop.eph", None), ("model.shop.eph", ""), ("test.shop.t", "orders")]
    assert [dbt_reruns.test_selector("t", {"unique_id": key}, edited_on) for key, edited_on in cases] == [
        "source:raw.ids",
        "t",
        "eph,resource_type:test",
        "orders,resource_type:test",
    ]


class TestBadRowsThatOutlastTheIncident:
    @pytest.fixture(autouse=True)
    def ordinary_build(self, world):
        world.jump(at(400))
        world.send(*build(0), *build(100), *build(200, passes=False))
        actions.state_origin(open_incidents()[0], table("d.s.raw"), "bad_data", "", "ann")
        world.wait()
        world.send(*build(300))
        world.wait()

    def test_the_pages_the_mail_and_the_gate_name_the_table_until_it_is_refreshed(self, world, sign_in, api):
        incident, client = Incident.objects.get(), sign_in()
        assert (incident.outcome, suspect()) == ("resolved", {"ledger"})
        assert ", but bad rows remain in d.s.ledger." in world.text().replace("`", "")
        assert "--full-refresh" in world.text()
        for page in ("/", incident.get_absolute_url()):
            assert "still holds bad rows" in client.get(page).text
        gate = api().get("/api/v1/quality", {"namespace": NAMESPACE, "name": "d.s.ledger"}).json()
        assert (gate["suspect"], gate["trust"]["verdict"]) == (True, "no")

        world.send(*build(350, ["ledger"], full=True))
        assert (suspect(), Incident.objects.get().unmended_count) == (set(), 0)
        assert "still holds bad rows" not in client.get("/").text

    def test_a_person_marks_it_as_mended_and_can_take_that_back(self, api, sign_in):
        incident = Incident.objects.get()

        def post(name="d.s.ledger", **body):
            body["dataset"] = {"namespace": NAMESPACE, "name": name}
            return client.post(f"/api/v1/incidents/{incident.id}/mended", body, content_type="application/json")

        client = api()
        assert [post().json()["unmended_count"] for _ in range(2)] == [0, 0]
        assert incident.entries.filter(kind="mended").count() == 1
        call_command("rebuild")
        assert (suspect(), names(step for step in plan().steps if step.done_by)) == (set(), {"ledger"})
        assert (post(mended=False).json()["unmended_count"], suspect()) == (1, {"ledger"})
        call_command("rebuild")
        assert (suspect(), post("d.s.fees").status_code) == ({"ledger"}, 400)

        editor, url = sign_in("editor"), incident.get_absolute_url()
        assert sign_in().post(f"{url}mended/").status_code == 403
        editor.post(f"{url}mended/")
        assert (suspect(), plan().left, "Undo the mark" in editor.get(url).text) == (set(), [], True)
        editor.post(f"{url}not-mended/")
        assert suspect() == {"ledger"}


def test_a_graph_operator_is_used_only_where_all_that_follows_is_wanted():
    models = {1: Model("a", [], None), 2: Model("b", [1], None), 3: Model("c", [2], FULL_REFRESH)}
    models[4] = Model("weekly", [1], ())
    assert builds(models, {1, 2, 3}, []) == ["dbt build -s a b+ --full-refresh"]


def test_a_name_that_a_folder_a_package_or_a_version_shares_is_not_used_alone():
    paths = {"orders": "orders", "items": "orders/items", "shop": "shop", "prices.v1": "p1", "plain": "a/plain"}
    nodes = [
        {"unique_id": f"model.shop.{key}", "original_file_path": f"models/{path}.sql"} for key, path in paths.items()
    ]
    nodes.append({"unique_id": "model.shop.$(id)", "original_file_path": "models/x.sql"})
    assert set(bare_names(nodes).values()) == {"items", "plain"}
