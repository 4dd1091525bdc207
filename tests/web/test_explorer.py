import pytest
from django.urls import reverse

from lineage.core.ids import job_id
from lineage.core.names import name_id
from observe.web.common.statuses import SUSPECT
from tests.support.events import NAMESPACE, assertion, at, checked, dataset, event, parent, send


def key(name):
    return name_id(NAMESPACE, name)


@pytest.fixture
def draw(sign_in):
    client = sign_in()

    def drawing(**query):
        found = client.get("/lineage/", query).context["drawing"]
        found.named = {card.title: card for card in found.cards}
        found.arrows = {(found.by_id[w.source].title, found.by_id[w.target].title): w.style for w in found.wires}
        return found

    return drawing


@pytest.fixture
def chain(db):
    def build(target, source, minute, dag, select):
        table = dataset(target, columns=["id", "total"])
        sql = f"select id, {select} as total from {source}"
        return event(f"to_{target}", minute, inputs=[source], outputs=[table], sql=sql, parent=parent(dag, dag))

    send(
        event("to_a", 0, outputs=[dataset("a", columns=["id", "amount"])]),
        build("b", "a", 1, "early", "amount * 2"),
        build("c", "b", 2, "early", "total"),
        build("d", "c", 10, "late", "total"),
        build("e", "c", 10, "late", "1"),
    )


def test_direction_depth_and_jobs(chain, draw):
    assert draw(dataset=key("c"), direction="upstream", depth=1).arrows.keys() == {("b", "c")}
    assert draw(dataset=key("c"), direction="downstream").named.keys() == {"c", "d", "e"}
    assert draw(dataset=key("b"), direction="upstream", depth=1, jobs=1).arrows.keys() == {("a", "to_b"), ("to_b", "b")}
    assert draw(job=job_id("tests", "to_d")).named["to_d"].focus


def test_a_group_is_one_card_until_it_is_opened(chain, draw):
    grouped = draw(group="dag")

    assert grouped.arrows.keys() == {("a", "early"), ("early", "late")}
    assert draw(group="dag", open=grouped.named["late"].id).named.keys() == {"a", "early", "d", "e"}
    assert draw(group="namespace").named[NAMESPACE].subtitle == "5 tables"


@pytest.mark.parametrize("jobs", [0, 1])
def test_a_column_lights_its_path_both_ways(chain, draw, jobs):
    drawing = draw(dataset=key("c"), column=f"{key('c')}:TOTAL", jobs=jobs)

    lit = {(card.title, row.text) for card in drawing.cards for row in card.rows if row.lit}
    assert lit == {("a", "amount"), ("b", "total"), ("c", "total"), ("d", "total")}
    assert {arrow for arrow, style in drawing.arrows.items() if style == "lit"} == {("a", "b"), ("b", "c"), ("c", "d")}
    assert drawing.named["e"].dim


def test_a_past_time_shows_the_graph_and_statuses_of_then(chain, draw):
    def check(minute, success):
        return event("check", minute, inputs=[checked("b", assertion("not_null", "total", success))])

    send(check(3, False))
    assert draw().named["c"].flag.label == "Suspect"
    send(check(20, True), event("to_c", 21, inputs=["b"], outputs=["c"]))

    then, now = draw(at=at(5).isoformat()), draw()

    assert then.named.keys() == {"a", "b", "c"}
    assert (then.named["b"].look.label, then.named["c"].flag.label) == ("Error", "Suspect")
    assert (now.named["b"].look.label, now.named["c"].flag) == ("Valid", None)


@pytest.mark.slow
def test_a_table_with_a_thousand_consumers_folds_but_shows_the_broken_one(db, draw):
    send(*(event(f"job_{n}", inputs=["hub"], outputs=[f"table_{n}"]) for n in range(1000)))
    send(event("check", 1, inputs=[checked("table_987", assertion("unique", "id", False))]))

    for jobs in (0, 1):
        first = draw(dataset=key("hub"), jobs=jobs)
        more = next(card for card in first.cards if card.kind == "more")
        assert "table_987" in first.named
        assert len(first.cards) < 30
        assert len(draw(dataset=key("hub"), jobs=jobs, more=more.id).cards) > len(first.cards) + 45
    assert len(draw().cards) < 30


def test_what_lies_beyond_a_folded_table_appears_with_it(db, draw):
    send(*(event(f"job_{n}", inputs=["hub"], outputs=[f"table_{n:03}"]) for n in range(300)))
    send(event("report", inputs=["table_020"], outputs=["report"]))

    assert "report" not in draw(dataset=key("hub")).named
    assert ("table_020", "report") in draw(dataset=key("hub"), more=f"{key('hub')}>").arrows


def test_cycles_and_a_table_that_feeds_itself_are_drawn(db, draw):
    send(event("merge", inputs=["a", "b"], outputs=["a"]), event("copy", inputs=["a"], outputs=["b"]))

    assert draw().arrows.keys() == {("a", "b"), ("b", "a")}
    assert {("a", "merge"), ("merge", "a")} < draw(jobs=1).arrows.keys()


def test_an_arrow_long_unseen_fades(db, draw):
    send(
        event("build", at(), inputs=["old"], outputs=["mart"]),
        event("build", at(day=60), inputs=["new"], outputs=["mart"]),
    )
    assert draw().arrows == {("old", "mart"): "faded", ("new", "mart"): ""}


def test_a_local_time_becomes_an_address_that_means_the_same_everywhere(chain, sign_in):
    tokyo, lima = sign_in("editor", time_zone="Asia/Tokyo"), sign_in(time_zone="America/Lima")

    shared = tokyo.get("/lineage/", {"at": "2026-09-01T09:05", "open": ["1", "2"]}).url

    assert shared == "/lineage/?at=2026-09-01T00:05:00Z&open=1&open=2"
    assert lima.get(shared).context["options"].at == at(5)
    assert "As it was on" in lima.get(shared).text
    assert lima.get("/lineage/?at=2026-09-01T09:05:00+09:00").context["options"].at == at(5)


def test_a_table_is_suspect_in_the_past_only_once_it_had_read_the_bad_data(chain, draw, sign_in):
    def suspects(minute):
        return {card.title for card in draw(at=at(minute).isoformat()).cards if card.flag == SUSPECT}

    def incidents(name, minute):
        return list(
            client.get(reverse("explorer-panel", args=[key(name)]), {"at": at(minute).isoformat()}).context["incidents"]
        )

    def copy(target, source, minute):
        return event(f"to_{target}", minute, inputs=[source], outputs=[target], sql=f"select id, total from {source}")

    client = sign_in("editor")
    send(event("to_b", 20, "FAIL", inputs=["a"], outputs=["b"]), copy("c", "b", 30), copy("d", "c", 40))
    for _ in ("while it is open", "once it is resolved"):
        assert [suspects(minute) for minute in (15, 25, 35, 45)] == [set(), set(), {"c"}, {"c", "d"}]
        assert (len(incidents("d", 35)), len(incidents("d", 45))) == (0, 1)
        send(event("to_b", 50, inputs=["a"], outputs=["b"], run="mended"))
    assert suspects(55) == set()


@pytest.mark.parametrize("jobs", [0, 1])
@pytest.mark.parametrize("group", ["dag", "namespace"])
def test_grouping_leaves_the_path_of_a_followed_column(chain, draw, group, jobs):
    drawing = draw(column=f"{key('c')}:total", group=group, jobs=jobs)

    assert {arrow for arrow, style in drawing.arrows.items() if style == "lit"} == {("a", "b"), ("b", "c"), ("c", "d")}
    assert "e" not in drawing.named


def test_an_open_group_has_a_button_that_closes_it(chain, draw, sign_in):
    late = draw(group="dag").named["late"].id
    page = sign_in("editor").get("/lineage/", {"group": "dag", "open": late}).text
    assert f'data-toggle="open" value="{late}" aria-label="Close late"' in page


def test_the_spellings_of_one_database_are_one_group(db, draw):
    send(event("copy", inputs=["a"], outputs=[dataset("b", "postgresql://db")]))
    assert [card.subtitle for card in draw(group="namespace").cards] == ["2 tables"]
