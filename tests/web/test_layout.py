from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from observe.quality.coverage import count_dependants
from observe.web.diagram.layout import Box, place
from observe.web.explorer.trimming import FAN, LIMIT, STEP, bypass, reachable, trim

quick = settings(max_examples=150, derandomize=True, deadline=None)
any_arrows = st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=40)


@quick
@given(any_arrows, st.lists(st.integers(34, 500), min_size=15, max_size=15))
def test_cards_never_overlap_whatever_the_cycles_and_heights(arrows, heights):
    boxes = {str(node): Box(100 + 10 * node, height, 17) for node, height in enumerate(heights)}
    arrows = [(str(source), str(target)) for source, target in arrows]

    placed = place(boxes, arrows)

    assert placed == place(boxes, reversed(arrows))
    edges = {key: (x, y, x + placed.widths[key], y + boxes[key].height) for key, (x, y) in placed.corners.items()}
    assert edges.keys() == boxes.keys()
    assert all(min(x1, y1, placed.width - x2, placed.height - y2) >= 0 for x1, y1, x2, y2 in edges.values())
    for a, b in combinations(edges.values(), 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


@quick
@given(any_arrows)
def test_data_flows_from_left_to_right(pairs):
    arrows = [(str(min(pair)), str(max(pair))) for pair in pairs if pair[0] != pair[1]]

    placed = place({str(node): Box(100, 50, 25) for node in range(15)}, arrows)

    for source, target in arrows:
        bends = [x for x, _ in placed.bends.get((source, target), [])]
        stops = [placed.corners[source][0] + 100, *bends, placed.corners[target][0]]
        assert all(before <= after for before, after in pairwise(stops))


def test_a_chain_is_drawn_level():
    placed = place({"a": Box(100, 50, 20), "b": Box(100, 300, 20), "c": Box(100, 90, 20)}, ["ab", "bc"])
    assert len({y for _, y in placed.corners.values()}) == 1


def test_a_graph_at_the_limit_does_not_trim():
    folded = trim(["hub"], [("hub", str(n)) for n in range(LIMIT - 1)], str, {})
    assert (len(folded.shown), folded.hidden) == (LIMIT, {})


def test_a_large_fan_folds_and_each_click_only_adds():
    arrows = [("hub", f"job{n:04}") for n in range(1000)] + [(f"job{n:04}", f"table{n:04}") for n in range(1000)]

    first = trim(["hub"], arrows, lambda node: (node != "job0777", node), {})
    second = trim(["hub"], arrows, lambda node: (node != "job0777", node), {"hub>": 1})

    assert first.hidden == {"hub>": 1000 - FAN}
    assert {"job0777", "table0777"} < first.shown < second.shown
    assert second.hidden == {"hub>": 1000 - FAN - STEP}


def test_a_deep_graph_stops_at_the_limit_and_goes_on_when_asked():
    arrows = [(str(n), str(n + 1)) for n in range(500)]
    assert trim(["0"], arrows, str, {}).hidden == {f"{LIMIT - 1}>": 1}
    assert str(LIMIT) in trim(["0"], arrows, str, {f"{LIMIT - 1}>": 1}).shown


def test_hiding_a_job_joins_only_the_tables_that_it_says_are_joined():
    arrows = [("a", "job"), ("b", "job"), ("job", "x"), ("job", "y")]
    assert bypass(arrows, {"job"}, {("job", "x"): {"a"}}).keys() == {("a", "x"), ("a", "y"), ("b", "y")}


@quick
@given(any_arrows)
def test_dependants_are_counted_once_through_diamonds_and_cycles(arrows):
    tables = {node for arrow in arrows for node in arrow if node % 3}
    expected = {table: len(reachable(table, arrows) & tables) - 1 for table in tables}
    assert count_dependants(arrows, tables) == expected
