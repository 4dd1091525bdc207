import gzip
import json
import lzma

import pytest

from lineage.ingest import files
from lineage.ingest.files import BadLine, accept_lines, event_files, read_lines
from tests.support.events import event

EVENTS = [event(f"job é {number}", number, inputs=["a"]) for number in range(3)]
NAMES = [one["job"]["name"] for one in EVENTS]
LINES = [json.dumps(one, ensure_ascii=False) for one in EVENTS]


def read(path):
    found = []
    with path.open("rb") as file:
        for line in read_lines(path, file):
            found += [line] if isinstance(line, BadLine) else list(accept_lines([line], found.append))
    return [(one.number, one.reason) if isinstance(one, BadLine) else one.event.job.name for one in found]


@pytest.fixture(params=[files.PIECE, 7], ids=["whole", "in small pieces"], autouse=True)
def piece(request, monkeypatch):
    monkeypatch.setattr(files, "PIECE", request.param)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "".join(LINES),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        json.dumps(EVENTS, indent=0),
        "\n".join(json.dumps(one, indent=4) for one in EVENTS),
    ],
    ids=["lines", "bom and crlf", "run together", "array", "indented array", "unindented array", "indented events"],
)
@pytest.mark.parametrize(("suffix", "pack"), [(".json", bytes), (".GZ", gzip.compress), (".xz", lzma.compress)])
def test_each_layout_gives_the_same_events(tmp_path, text, suffix, pack):
    path = tmp_path / f"events{suffix}"
    path.write_bytes(pack(text.encode()))
    assert read(path) == NAMES


@pytest.mark.parametrize(
    "bad", [LINES[1][:50], LINES[1][:-1], "oops", '{"run": [', "[oops", '{"hello": 1}', "{" * 5000, "12"]
)
def test_a_bad_line_is_reported_by_number_and_the_rest_load(tmp_path, bad):
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join([LINES[0], "", bad, LINES[1], LINES[2]]))
    first, (number, _), *rest = read(path)
    assert ([first, *rest], number) == (NAMES, 3)


def test_a_bad_member_of_an_indented_array_costs_only_itself(tmp_path):
    path = tmp_path / "events.json"
    path.write_text("[\n  " + ",\n  ".join([LINES[0], LINES[1][:50], LINES[2]]) + "\n]")
    first, (number, _), last = read(path)
    assert (first, number, last) == (NAMES[0], 3, NAMES[2])


def test_text_in_another_encoding_is_refused_and_not_misread(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_bytes(LINES[0].encode("latin-1") + b"\n" + LINES[1].encode())
    assert read(path) == [(1, "not UTF-8 text"), NAMES[1]]


def test_a_compressed_file_that_was_cut_short_gives_what_it_has(tmp_path):
    path = tmp_path / "events.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(LINES).encode())[:-6])
    *names, (_, reason) = read(path)
    assert names == NAMES
    assert "cannot be read" in reason


def test_a_folder_gives_its_files_but_not_hidden_ones(tmp_path):
    for name in ("b/2.json", "a.json", ".DS_Store"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert event_files(tmp_path) == [tmp_path / "a.json", tmp_path / "b/2.json"]
