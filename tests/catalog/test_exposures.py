"""Exposures from dbt's events, its manifest and `observe apply`: in search, the graph, incidents and alerts."""

import random

import pytest
from django.core.management import call_command
from django.db.models import Q

from lineage.store.models import Dataset
from observe.catalog.exposures import queries
from observe.operations.apply.sections import apply
from tests.monitors.support import RAW, day_of, learn
from tests.support.derived import facts, open_incidents
from tests.support.events import NAMESPACE, at, dataset, event, job_type, send
from tests.support.world import ON_CALL, check, table, write
from tests.web.incidents import part

BOARD = {"name": "board", "type": "dashboard", "unique_id": "exposure.shop.board"}


def exposed(name, *exposures):
    return dataset(name, **({"dbt_exposures": {"exposures": list(exposures)}} if exposures else {}))


def build(name, when, *exposures, state="COMPLETE", inputs=(), project="shop"):
    node = {"dbt_node": {"unique_id": f"model.{project}.{name.rpartition('.')[2]}"}}
    facets = job_type("DBT", "MODEL") | node
    return event(f"build {name}", when, state, inputs, [exposed(name, *exposures)], job_facets=facets)


def manifest(when, *exposures):
    job = {
        "namespace": "tests",
        "name": "shop.exposures",
        "facets": {"observe_exposures": {"exposures": list(exposures)}},
    }
    return {"eventTime": at(when).isoformat(), "job": job, "producer": "https://example.org/tests"}


def known():
    names = dict(Dataset.objects.values_list("id", "name"))
    found = queries.load(set(queries.matching(Q())))
    return {f"{one.project}.{one.name}": sorted(names[key] for key in one.dataset_ids) for one in found}


def test_an_exposure_comes_and_goes_with_the_builds_that_succeed(db):
    send(build("db.marts.sales", 0, BOARD), build("db.marts.sales", 1, state="FAIL"))
    assert known() == {"shop.board": ["db.marts.sales"]}
    send(build("db.marts.sales", 2))
    assert known() == {}


def test_two_projects_keep_their_own_exposures_of_one_name_and_one_source(db):
    theirs = BOARD | {"unique_id": "exposure.finance.board"}
    send(
        build("db.marts.a", 0, inputs=[exposed("db.raw.orders", BOARD)]),
        build("db.marts.b", 1, theirs, inputs=["db.raw.orders"], project="finance"),
    )
    assert known() == {"shop.board": ["db.raw.orders"], "finance.board": ["db.marts.b"]}


def test_a_later_manifest_takes_an_exposure_from_the_old_table_of_a_renamed_model(db):
    send(build("db.marts.sales", 0, BOARD), build("db.marts.revenue", 1, BOARD))
    send(manifest(2, BOARD | {"datasets": [table("db.other_target.revenue")]}))
    assert known() == {"shop.board": ["db.marts.revenue", "db.marts.sales"]}
    send(manifest(3, BOARD | {"datasets": [table("db.marts.revenue")]}))
    assert known() == {"shop.board": ["db.marts.revenue"]}
    send(build("db.marts.costs", 4, BOARD))
    assert known() == {"shop.board": ["db.marts.costs", "db.marts.revenue"]}


def test_a_developers_copy_feeds_no_dashboard(world):
    trial = BOARD | {"name": "draft", "unique_id": "exposure.shop.draft"}
    world.apply(environments={"name": "dev", "datasets": "db.dev.*"})
    world.send(
        build("db.marts.sales", 0, BOARD), build("db.dev.sales", 0, BOARD, trial), check("db.dev.sales", 1, False)
    )
    assert known() == {"shop.board": ["db.marts.sales"]}
    assert not any(queries.affected_by([open_incidents()[0].id]).values())


@pytest.mark.parametrize("seed", range(3))
def test_the_manifest_and_a_person_add_to_it_in_any_order_and_a_rebuild_keeps_that(db, seed):
    described = BOARD | {"owners": ["Finance"], "url": "https://bi.example.org/1", "datasets": [table("db.raw.fx")]}
    gone = BOARD | {"name": "old", "unique_id": "exposure.shop.old"}
    events = [build("db.marts.sales", 3, BOARD), write("db.raw.fx", 0), manifest(1, gone), manifest(2, described)]
    for one in random.Random(seed).sample(events, len(events)):
        send(one)
    entry = {"exposures": {"name": "Board", "project": "shop", "url": "https://bi.example.org/2"}}
    assert [apply(entry).entries[0].action for _ in range(2)] == ["created", "unchanged"]
    before = facts()
    call_command("rebuild")
    assert (facts(), known()) == (before, {"shop.Board": ["db.marts.sales", "db.raw.fx"]})
    (board,) = queries.load(set(queries.matching(Q())))
    assert (board.kind, board.owners, board.url) == ("dashboard", ["Finance"], "https://bi.example.org/2")


@pytest.mark.parametrize("facet", [None, 7, "x", [None, {"name": 3}, {"name": "a", "datasets": 1, "owners": {}}]])
def test_a_malformed_facet_sets_no_event_aside(db, facet):
    one = build("db.marts.sales", 0)
    one["outputs"][0]["facets"]["dbt_exposures"] = {"exposures": facet}
    send(one)
    assert known() == ({".a": ["db.marts.sales"]} if isinstance(facet, list) else {})


@pytest.mark.parametrize(
    ("entry", "words"),
    [({"name": "a"}, "Give the datasets"), ({"name": "a", "project": "p", "url": "javascript:x"}, "http or https")],
)
def test_a_declaration_that_is_wrong_is_refused(db, entry, words):
    assert words in str(apply({"exposures": entry}).errors[0])


def test_an_alert_names_the_dashboards_first_and_a_route_on_them_silences_nobody(world, api, sign_in):
    world.apply(
        exposures={"name": "board", "project": "shop", "owners": "cfo@example.org"},
        routes=[
            {"name": "by name", "exposures": "boa*", "emails": "bi@example.org"},
            {"name": "by owner", "owners": "cfo@example.org", "emails": "finance@example.org"},
            {"name": "other", "exposures": "stock", "emails": "depot@example.org"},
        ],
    )
    world.live(write("db.raw.orders", at(0)), build("db.marts.sales", 1, BOARD, inputs=["db.raw.orders"]))
    world.live(check("db.raw.orders", at(2), False))
    world.wait()
    assert {mail["to"] for mail in world.mailbox.messages} == {ON_CALL, "bi@example.org", "finance@example.org"}
    text = world.text()
    assert "- board\r\n  It reads an affected table. Owner: cfo@example.org" in text
    assert text.index("Dashboards affected") < text.index("Evidence")

    (incident,), client = open_incidents(), api("read")
    (affected,) = client.get(f"/api/v1/incidents/{incident.id}").json()["exposures"]
    assert (affected["exposure"]["name"], affected["reached"]) == ("board", True)
    assert "Exposures board" in part(sign_in().get(incident.get_absolute_url()).text, "reach")
    assert [one["name"] for one in client.get("/api/v1/search?q=cfo").json()["exposures"]] == ["board"]
    graph = {"namespace": NAMESPACE, "name": "db.raw.orders"}
    kinds = [
        {node["type"] for node in client.get("/api/v1/graph", graph | more).json()["nodes"]}
        for more in ({}, {"exposures": "true"})
    ]
    assert kinds == [{"dataset", "job"}, {"dataset", "job", "exposure"}]


def test_an_anomaly_under_a_dashboard_is_sent_at_once(world):
    learn(world, tables=(RAW,))
    world.apply(exposures={"name": "board", "datasets": table(RAW)})
    world.send(*day_of(14, rows=60, tables=(RAW,)))
    world.wait()
    assert world.labels() == ["Warning"]


def test_deleting_a_declaration_twice_leaves_what_dbt_says(db, sign_in):
    send(build("db.marts.sales", 0, BOARD))
    apply({"exposures": {"name": "board", "project": "shop", "owners": "finance"}})
    (key,) = queries.matching(Q())
    address, editor = f"/datasets/exposures/{key}/delete/", sign_in("editor")
    assert sign_in().post(address).status_code == 403
    assert [editor.post(address, follow=True).status_code for _ in range(2)] == [200, 200]
    assert (queries.find(key).owners, known()) == ([], {"shop.board": ["db.marts.sales"]})
