"""Words the dbt commands that build some nodes of a project again, and run the tests that read them."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.events.producers.dbt_nodes import PLAIN_NAME, UNIQUE_ID
from lineage.events.producers.reruns import Advice, Rerun
from lineage.events.values import Json, string

Options = tuple[str, ...]
FULL_REFRESH = ("--full-refresh",)
FRESHNESS = "source_freshness_"  # This begins the name of a check that `dbt build` does not run.
CHECK_FRESHNESS = "dbt source freshness"
WORD = re.compile(r"\w{1,300}")


class Model(NamedTuple):
    """A model, seed or snapshot."""

    selector: str  # This selects it and nothing else. If it is a bare name, a graph operator can follow it.
    parents: Collection[int]
    options: Options | None  # It must be built with exactly these. It is None if no option changes its rows.


def advise(rerun: Rerun) -> Advice:
    if not (selector := rerun.address.selector):
        return Advice()
    options = options_of(rerun)
    note = f"The batches that failed lie between {options[1]} and {options[3]} UTC." if options[1:] else ""
    return Advice(_build([selector], [], options), note)


def options_of(rerun: Rerun) -> Options:
    # A snapshot holds history that cannot be built again, and a seed is always loaded whole.
    if rerun.from_scratch and (rerun.address.selector or "").endswith("resource_type:model"):
        return FULL_REFRESH
    if not rerun.missing:
        return ()
    start, end = (f"{bound:%Y-%m-%dT%H:%M:%S}" for bound in (min(rerun.missing)[0], max(rerun.missing)[1]))
    return "--event-time-start", start, "--event-time-end", end


def bare_names(nodes: Iterable[Json]) -> dict[str, str]:
    """Maps the unique id of each node that its name alone selects to that name, given the `dbt_node` facets of all.

    A name also selects a package or a top-level folder of that name, and every version of a model.
    """
    claims: list[tuple[str, str]] = []
    names = {}
    for node in nodes:
        key, path = string(node.get("unique_id")), re.split(r"[/\\]", string(node.get("original_file_path")))
        if found := UNIQUE_ID.fullmatch(key):
            package, _, name = found[2].partition(".")
            names[key] = name
            # A snapshot's file counts as a folder.
            folders = path[1:] if found[1] == "snapshot" else path[1:-1]
            words = {package, name.partition(".")[0], "_".join(name.split(".")[-2:])}
            claims += [(word, key) for word in words | {folder.partition(".")[0] for folder in folders[:1]}]
    owners = grouped(claims)
    return {key: name for key, name in names.items() if WORD.fullmatch(name) and set(owners[name]) == {key}}


def test_selector(name: str, node: Json, edited_on: str | None) -> str:
    """Selects one test, or nothing if that cannot be done. `node` is the `dbt_node` facet of the run that reported it.

    dbt names a generic test after its arguments. So a test that is to be edited is selected by what it is on, which is
    a source or else the model whose selector is `edited_on`. That is empty if no selector is known, and None if the
    test is not to be edited.
    """
    found = UNIQUE_ID.fullmatch(string(node.get("unique_id")))
    if found and found[1] == "source" and PLAIN_NAME.fullmatch(found[2]):
        return f"source:{found[2].partition('.')[2]}"
    if edited_on == "" and found and found[1] != "test" and WORD.fullmatch(own := found[2].partition(".")[2]):
        edited_on = own
    if edited_on:
        return f"{edited_on.partition(',resource_type:')[0]},resource_type:test"
    return name if WORD.fullmatch(name) else ""


def builds(models: Mapping[int, Model], wanted: Collection[int], tests: Sequence[str]) -> list[str]:
    """Gives the fewest commands that build the wanted models. `models` also has all others downstream, parents first.

    An option holds for a whole command, so models that need different ones are built in turn. Each command but the
    last excludes the models that are still to come, which also puts off the tests that read any of them.
    """
    commands, left = [], [key for key in models if key in wanted]
    while left:
        turns = {options: _turn(models, left, options) for options in _needed(models, left) or [()]}
        # A turn is best if it leaves nothing that needs the same options. Bad rows go before what was only skipped.
        turns = {options: later for options, later in turns.items() if len(later) < len(left)}
        options = min(turns, key=lambda one: (one in _needed(models, turns[one]), not one, len(turns[one])))
        later = turns[options]
        chosen = _cover(models, left) + ([] if later else list(tests))
        commands.append(_build(chosen, _cover(models, later), options))
        left = later
    return commands or ([_build(tests, [], ())] if tests else [])


def _needed(models: Mapping[int, Model], keys: list[int]) -> list[Options]:
    return sorted({options for key in keys if (options := models[key].options) is not None})


def _turn(models: Mapping[int, Model], left: list[int], options: Options) -> list[int]:
    """Lists the models that a command with these options must leave for later."""
    later: dict[int, None] = {}
    for key in left:
        if models[key].options not in (None, options) or not later.keys().isdisjoint(models[key].parents):
            later[key] = None
    return list(later)


def _cover(models: Mapping[int, Model], keys: list[int]) -> list[str]:
    """Selects exactly these models. A model gets the graph operator if all that is built from it is among them."""
    own = set(keys)
    inexact: set[int] = set()
    for key in reversed(list(models)):
        if key not in own or key in inexact:
            inexact.update(models[key].parents)
    covered: set[int] = set()
    selectors = []
    for key in keys:
        model = models[key]
        if not covered.isdisjoint(model.parents):
            covered.add(key)
        elif key not in inexact and WORD.fullmatch(model.selector):
            covered.add(key)
            selectors.append(f"{model.selector}+")
        else:
            selectors.append(model.selector)
    return list(dict.fromkeys(selectors))


def _build(chosen: Sequence[str], excluded: Sequence[str], options: Options) -> str:
    return shlex.join(["dbt", "build", "-s", *chosen, *(["--exclude", *excluded] if excluded else []), *options])
