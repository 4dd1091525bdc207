"""Hiding, dropped tables, and current lineage."""

import pytest
from django.core.management import call_command
from django.urls import reverse

from lineage.core.names import DatasetName
from lineage.fold import aliases
from lineage.store.models import Alias, Dataset, Job
from observe.incidents.queries import suspects
from observe.incidents.repair.plan import repair_plan
from observe.operations.apply.sections import apply
from tests.support.derived import open_incidents, table
from tests.support.events import NAMESPACE, at, dataset, event, lifecycle, send, symlink
from tests.support.world import check, write


@pytest.fixture
def chain(db):
    send(write("raw", 0), write("a_tmp", 1, ["raw"]), write("b_tmp", 2, ["a_tmp"]), write("mart", 3, ["b_tmp"]))


def drawn(client, query=""):
    drawing = client.get(f"/lineage/{query}").context["drawing"]
    names = {card.id: card.full_name for card in drawing.cards}
    return {(names[wire.source], names[wire.target]) for wire in drawing.wires}


def listed(client, address="/datasets/"):
    return {row.name for row in client.get(address).context["page"]}


def test_a_pattern_hides_present_and_future_tables_and_the_graph_stays_joined(chain, sign_in, api):
    editor = sign_in("editor")
    assert sign_in().post("/datasets/hidden/", {"datasets": "*_tmp"}).status_code == 403
    for _ in range(2):
        editor.post("/datasets/hidden/", {"datasets": "*_TMP\r\n"})
    send(write("c_tmp", 4, ["mart"]))
    call_command("rebuild")
    assert (listed(editor), listed(editor, "/datasets/?hidden=1")) == ({"raw", "mart"}, {"a_tmp", "b_tmp", "c_tmp"})
    assert drawn(editor) == drawn(editor, f"?dataset={table('raw').id}") == {("raw", "mart")}
    assert drawn(editor, f"?dataset={table('a_tmp').id}") == {("raw", "a_tmp"), ("a_tmp", "mart")}
    assert not editor.get("/search/?q=_tmp").context["datasets"]
    assert sum(one["hidden"] for one in api("read").get("/api/v1/datasets").json()["items"]) == 3

    (rule,) = editor.get("/datasets/hidden/").context["page"]
    for _ in range(2):
        editor.post(f"/datasets/hidden/rules/{rule.id}/delete/")
    assert len(listed(editor)) == 5


def test_one_dataset_or_job_is_hidden_and_brought_back(chain, sign_in):
    send(write("*", 0))
    editor, job = sign_in("editor"), Job.objects.get(name="load_mart")
    for key in (table("*").id, job.id) * 2:
        assert "Bring back" in editor.post(f"/datasets/hidden/{key}/", {"hide": "1"}, follow=True).text
    assert (listed(editor), len(listed(editor, "/jobs/"))) == ({"raw", "a_tmp", "b_tmp", "mart"}, 4)
    assert ("b_tmp", "mart") in drawn(editor, "?jobs=1")
    for key in (table("*").id, job.id) * 2:
        editor.post(f"/datasets/hidden/{key}/")
    assert (len(listed(editor)), len(listed(editor, "/jobs/"))) == (5, 5)


@pytest.mark.parametrize("by_pattern", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_with_a_hidden_twin_leaves_the_table_visible(world, sign_in, by_pattern, order):
    world.send(write("orders", 0), write("twin", 0))
    admin, pair = sign_in("admin"), [table("orders").id, table("twin").id]
    if by_pattern:
        admin.post("/datasets/hidden/", {"datasets": "tw*"})
    else:
        admin.post(f"/datasets/hidden/{pair[1]}/", {"hide": "1"})
    world.wait()

    def merge():
        admin.post(reverse("confirm-alias"), dict(zip(("dataset", "other"), pair[::order], strict=True)))
        world.wait()

    merge()
    assert len(listed(admin)) == 1
    call_command("rebuild")
    assert len(listed(admin)) == 1
    aliases.undo(Alias.objects.get())
    world.wait()
    assert listed(admin) == {"orders"}
    merge()
    admin.post(f"/datasets/hidden/{Dataset.objects.get().id}/", {"hide": "1"})
    assert listed(admin) == set()
    admin.post(f"/datasets/hidden/{Dataset.objects.get().id}/")
    assert len(listed(admin)) == 1


def test_a_rule_that_is_made_after_a_merge_hides_the_whole_dataset(world, sign_in):
    world.send(write("orders", 0), write("twin", 0))
    aliases.confirm(DatasetName(NAMESPACE, "orders"), DatasetName(NAMESPACE, "twin"), "admin")
    world.wait()
    world.apply(hidden={"datasets": "tw*"})
    assert listed(sign_in()) == set()


@pytest.mark.parametrize(
    "outputs",
    [
        [dataset("orders", **symlink("orders_tmp"))],
        ["orders_tmp", dataset("orders", **symlink("orders_tmp"))],
        ["orders", dataset("orders_tmp", **symlink("orders"))],
        ["orders_tmp", dataset("orders", **lifecycle("RENAME", "orders_tmp"))],
    ],
)
def test_a_producers_link_to_a_hidden_name_leaves_the_table_visible(world, sign_in, outputs):
    world.apply(hidden={"datasets": "*_tmp"})
    world.live(*(event(f"job{minute}", minute, outputs=[one]) for minute, one in enumerate(outputs)))
    editor, page = sign_in("editor"), f"/datasets/hidden/{Dataset.objects.get().id}/"
    assert len(listed(editor)) == 1
    editor.post(page, {"hide": "1"})
    assert listed(editor) == set()
    editor.post(page)
    assert len(listed(editor)) == 1


def test_a_path_is_hidden_by_the_name_of_its_table(world, sign_in):
    world.apply(hidden={"datasets": "*_tmp"})
    world.send(event("spark", outputs=[dataset("lake/4711", "s3://bucket", **symlink("orders_tmp"))]))
    assert (Dataset.objects.count(), listed(sign_in())) == (1, set())


def test_what_is_hidden_still_alerts_and_shows_while_it_fails(world, sign_in):
    assert [apply({"hidden": {"datasets": "*_tmp"}}).entries[0].action for _ in range(2)] == ["created", "unchanged"]
    world.live(write("a_tmp", at(0)), write("mart", at(1), ["a_tmp"]), check("a_tmp", at(2), False))
    world.wait()
    client = sign_in()
    assert (world.labels(), listed(client), drawn(client)) == (["Error"], {"a_tmp", "mart"}, {("a_tmp", "mart")})


def test_a_dropped_table_leaves_the_impact_and_the_suspects(chain, api):
    send(write("old", 3, ["raw"]), check("raw", 4, False))
    assert open_incidents()[0].impact_count == 4
    send(event("clean up", 5, outputs=[dataset(name, **lifecycle("DROP")) for name in ("old", "a_tmp")]))
    (incident,) = open_incidents()
    impact = api("read").get(f"/api/v1/incidents/{incident.id}").json()["impact"]
    assert {one["dataset"]["name"] for one in impact} == {one.dataset.name for one in suspects()} == {"b_tmp", "mart"}
    assert incident.impact_count == 2
    assert [step.dataset.name for step in repair_plan(incident).steps] == ["raw", "a_tmp", "b_tmp", "mart"]


def test_current_lineage_leaves_out_what_no_longer_holds(db, api, sign_in):
    send(
        write("mart", 0, ["old_input", "kept"]),
        event("load_mart", 1, inputs=["new_input", "kept"], outputs=["mart"]),
        event("load_mart", 2, "START", outputs=["mart"]),
        event("replaced writer", at(0, -40), inputs=["ancient"], outputs=["mart"]),
        event("monthly writer", at(0, -31), inputs=["rates"], outputs=["mart"]),
        write("gone", 3, ["mart"]),
        event("clean up", 4, outputs=[dataset("gone", **lifecycle("DROP"))]),
        write("yearly", at(0, -300), ["mart"]),
    )

    def tables(**more):
        nodes = api("read").get("/api/v1/graph", {"namespace": NAMESPACE, "name": "mart"} | more).json()["nodes"]
        return {node["name"] for node in nodes if node["type"] == "dataset"}

    current = {"mart", "kept", "new_input", "rates", "yearly"}
    assert (tables(current="true"), tables() - current) == (current, {"old_input", "ancient", "gone"})
    assert {name for wire in drawn(sign_in(), "?edges=current") for name in wire} == current
