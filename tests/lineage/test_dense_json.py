"""Events made of very many small values are stored whole, in a bounded multiple of their size."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineage.events import decoding
from lineage.events import event as parsing
from lineage.events.event import NotAnEventError
from lineage.ingest import files, log
from lineage.ingest.acceptance import TooLargeError, accept, decode, decode_batch
from lineage.store.models import Edge, Event, Facet, IngestWarning
from observe.pipeline.flow import drain
from tests.support.events import event

TEXTS = st.text('a"\\[]{},: é\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers(-9, 10**6) | st.just(-1.5e300) | TEXTS,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(TEXTS, inner, max_size=5),
)
SHAPES = ["{}", "[]", "[[[[]]]]", '{"a":1}', '"ab"', "1.5", "NaN"]


@pytest.fixture(autouse=True, scope="module")
def small_scale():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "SLACK", 50_000)
        patch.setattr(decoding, "WINDOW", 1000)
        patch.setattr(files, "PIECE", 1000)
        patch.setattr(files, "SMALL", 2000)
        yield


def dense(member, count=3000, **fields):
    facets = {"plan": {"nodes": "@@", "size": count}, "documentation": {"description": "Kept"}}
    sent = event("big", inputs=["a"], outputs=["b"], job_facets=facets) | fields
    return json.dumps(sent).replace('"@@"', f"[{','.join([member] * count)}]").encode()


@settings(max_examples=60, deadline=None)
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 1]), st.integers(1, 40), st.integers(0, 200), st.booleans())
def test_reading_in_pieces_agrees_with_the_standard_library_on_good_and_broken_text(value, indent, window, cut, breaks):
    text = json.dumps(value, indent=indent).encode()
    text = (text[:cut] + text[cut + breaks :]).ljust(2000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "WINDOW", window)
        try:
            expected = json.loads(text)
        except ValueError:
            with pytest.raises(NotAnEventError, match="not valid JSON"):
                decode(text)
        else:
            assert decode(text) == list(decode_batch(text)) == expected


@pytest.mark.parametrize("member", SHAPES)
def test_a_dense_event_is_stored_whole_within_twelve_times_its_size(member):
    body = dense(member, 100_000 // len(member))
    accept(decode(dense(member)))  # This compiles the patterns.
    tracemalloc.start()
    try:
        one = accept(decode(body))
        assert tracemalloc.get_traced_memory()[1] < 11 * len(body)
    finally:
        tracemalloc.stop()
    assert one.text == accept(json.loads(body, parse_constant=lambda _: None)).text


@pytest.mark.parametrize(
    "member", ['{"pwd":"hunter2"},{},{},{}', '"--password","hunter2",[],[],[],[],{},{}', '"\\ud800",{}']
)
def test_secrets_in_a_dense_part_are_redacted_wherever_it_is_cut(member):
    body = dense(member)
    text = accept(decode(body)).text
    assert b"hunter2" not in text
    assert text == accept(json.loads(body)).text


def test_a_dense_part_has_the_same_limit_of_depth():
    accept(decode(dense("[" * 95 + "]" * 95, 50)))
    with pytest.raises(TooLargeError):
        accept(decode(dense("[" * 96 + "]" * 96, 50)))


def test_a_batch_is_refused_at_its_first_member_too_many():
    with pytest.raises(TooLargeError, match="at most 100,000 events"):
        list(decode_batch(b"[" + b"{}," * 101_000 + b"never read"))


def test_a_file_gives_a_dense_event_and_those_around_it(tmp_path):
    body, path = dense("{}", producer="é"), tmp_path / "events.jsonl"
    path.write_bytes(b"\n".join([dense("1", 1), body, body[:-5000], dense("2", 1)]))
    with path.open("rb") as file:
        first, large, bad, last = files.read_lines(path, file)
    assert (large.text, bad.number) == (accept(json.loads(body)).text, 3)
    assert [one.event.job_facets["plan"]["nodes"] for one in files.accept_lines([first, last], print)] == [[1], [2]]


@pytest.mark.django_db
def test_the_rest_of_a_dense_event_counts_and_a_repeat_is_dropped(django_capture_on_commit_callbacks):
    body = dense("{}", eventTime="2100-01-01T00:00:00Z")
    with django_capture_on_commit_callbacks(execute=True):
        assert [len(log.receive([accept(decode(body)).slim()])) for _ in range(2)] == [1, 0]
    drain()
    assert Edge.objects.count() == 2
    assert Facet.objects.get(name="plan").value == {"nodes": [decoding.UNREAD], "size": 3000}
    assert json.loads(Event.objects.get().text)["job"] == json.loads(body)["job"]
    assert "'nodes' has too many small values" in IngestWarning.objects.get(kind="flaw").text


def test_datasets_past_the_limit_are_left_out_with_a_warning(monkeypatch):
    monkeypatch.setattr(parsing, "MOST_DATASETS", 2)
    read = accept(event("job", inputs=["a", "b", "c"])).event
    assert (len(read.inputs), read.flaws) == (2, ["inputs has more than 2 datasets, so the rest were left out"])
