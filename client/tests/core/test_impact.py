"""`observe-client impact`, against a server that answers as the API does."""

from urllib.parse import parse_qs, urlsplit

import pytest

from lineage_observe_client.cli import main
from servers import free_port, serving


def item(type, name, **more):
    usual = {"id": name, "columns": [], "owners": [], "is_certain": True, "environment": "production"}
    return {"type": type, "name": name, "url": "https://observe.example.org/x/1/"} | usual | more


@pytest.fixture
def impact(monkeypatch, capsys):
    monkeypatch.setenv("OBSERVE_TOKEN", "secret")

    def ask(pages, *arguments):
        def answer(request, body):
            query = parse_qs(urlsplit(request.path).query)
            if query["name"] == ["unknown"]:
                return 404, {"error": "no event has named the dataset unknown"}
            assert request.headers["Authorization"] == "Bearer secret"
            number = int(query.get("after", [0])[0])
            following = f"http://elsewhere.invalid/api/v1/impact?after={number + 1}" if pages[number + 1 :] else None
            return 200, {"items": pages[number], "next": following}

        with serving(answer) as url:
            status = main(["impact", "--url", url, "--namespace", "postgres://db:5432", *arguments])
        return status, *capsys.readouterr()

    return ask


def test_every_page_is_read_and_each_dependent_is_listed_once(impact):
    pages = [
        [item("exposure", "board", owners=["finance"]), item("dataset", "dev.copy", environment="dev")],
        [item("dataset", "mart", columns=["total"], is_certain=False)],
    ]
    status, text, _ = impact(pages, "orders", "payments")
    assert status == 0
    assert "It reaches **1 exposure, 1 dataset**." in text
    assert "**Who to tell:** `finance`" in text
    assert "- [`mart`](https://observe.example.org/x/1/) · `total` · not certain" in text
    assert "2 datasets" in impact(pages, "orders", "--all-environments")[1]


def test_it_fails_only_on_the_types_that_are_named(impact):
    pages = [[item("dataset", "mart")]]
    assert impact(pages, "orders", "--fail-on", "exposure")[0] == 0
    status, text, error = impact(pages, "orders", "--fail-on", "exposure", "--fail-on", "dataset")
    assert (status, "`mart`" in text, "it reaches 1 dataset" in error) == (1, True, True)


def test_names_stay_text_and_a_long_answer_fits_a_comment(impact):
    hostile = item("dataset", "a`](x) @all\n# <img>", url="https://o.example.org/) @all")
    many = [
        item(type, f"{n}" + "x" * 300, owners=["y" * 300] * 3, columns=["z" * 300] * 9)
        for n in range(999)
        for type in ("dataset", "job", "check", "exposure", "product")
    ]
    text = impact([[hostile, *many]], "orders")[1]
    assert "- [`a ](x) @all # <img>`](https://o.example.org/%29%20%40all)" in text
    assert "- and 980 more" in text
    assert len(text) < 65_536


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["unknown"], "no event has named"),
        ([], "Give either tables"),
        (["a", "--before", "x.json"], "Give either tables"),
        (["a", "b", "--column", "c"], "exactly one table"),
        (["--before", "x.json", "--after", "y.json"], "Cannot read x.json"),
        (["a", "--url", f"http://127.0.0.1:{free_port()}"], "cannot be reached"),
    ],
)
def test_no_answer_is_never_a_pass(impact, arguments, words):
    status, text, error = impact([[]], *arguments)
    assert (status, text, words in error) == (2, "", True)


def test_a_check_is_listed_by_its_label_and_its_table(impact):
    check = item("check", "not_null_orders_id", label="`id` not null", namespace="shop.marts.orders")
    assert "- [`orders: id not null`]" in impact([[check]], "orders")[1]
