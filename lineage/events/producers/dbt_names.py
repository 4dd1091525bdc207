"""Reads the name that dbt generates for a generic test: its type, what it is defined on, and then its arguments."""

import re

from lineage.events.datasets import column_key
from lineage.events.facts import Relation
from lineage.events.values import Json, string

LONGEST = 500
MOST_SUFFIXES = 4
GENERIC_TESTS = "not_null|unique|accepted_values|relationships"
# dbt writes the argument `ref('a')` as "ref_a_", and joins arguments with "__".
ARGUMENT_END = re.compile(r"(?=_(?:__|$))")
SOURCE_ARGUMENT = re.compile(r"_source_\w+_(?:__|$)")
REFERENCE = re.compile(r"__(?:ref|source)_(\w+)")
QUOTED = re.compile(r"""['"]([^'"]+)['"]""")


def relation(name: str, column: str, arguments: Json) -> Relation:
    """Finds the tables of a relationships test. A package or a source can stand before a table's own name."""
    name = name[:LONGEST].lower()
    before, found, rest = name.partition("relationships_")
    child, has_column, rest = rest.removeprefix("where_").partition(f"_{column_key(column)}__")
    referred = REFERENCE.search(f"__{rest}")
    parents = [one for whole in _prefixes(referred[1], ARGUMENT_END) for one in _suffixes(whole)] if referred else []
    children = _suffixes(child) if before.endswith("source_") else [child]
    stated = QUOTED.findall(string(arguments.get("to"))[:LONGEST].lower())[-1:]
    return Relation(tuple(children) if found and has_column else (), tuple(stated or parents))


def _suffixes(text: str) -> list[str]:
    """Lists the text, and each of its endings that follows one underscore. Two underscores occur only in a name."""
    return [text, *(text[found.end() :] for found in re.finditer(r"(?<!_)_(?!_)", text))][:MOST_SUFFIXES]


def arguments(name: str, column: str) -> list[str]:
    """Lists the arguments that follow the column. dbt sorts them by their keys, and leaves the keys out."""
    _, found, rest = name[:LONGEST].partition(f"_{column}__")
    return rest.split("__") if found else []


def type_and_column(name: str, table: str) -> tuple[str, str] | None:
    """Finds the type and the column of a built-in test, for versions that send only its name."""
    pattern = rf"(?:source_)?({GENERIC_TESTS})_(?:\w+?_)??{re.escape(table)}_(\w+?)(?:__.*)?"
    found = re.fullmatch(pattern, name[:LONGEST])
    return (found[1], found[2]) if found else None


def second_model(name: str, kind: str, reported_on: str | None) -> tuple[str, ...] | None:
    """Lists the possible names of the model that a test reads, besides the one that it is reported on.

    `reported_on` is that model's name, or None for a source. Underscores both separate names and occur in them, so
    there can be several answers, and the longest comes first. There are none for a test with a name of its own, and
    the result is None if the test is not known to read a second model.
    """
    kind = "relationships" if kind == name and "relationships_" in name else kind
    before, found, rest = name[:LONGEST].partition(f"{kind}_")
    referred = _prefixes(rest.rpartition("_ref_")[2], ARGUMENT_END) if "_ref_" in rest else ()
    if not found or not (referred or SOURCE_ARGUMENT.search(rest)):
        return () if kind == "relationships" else None
    if referred and reported_on not in referred:
        return referred
    is_defined_on_source = before.endswith("source_")
    if is_defined_on_source or (reported_on and not referred):
        return None
    return _prefixes(rest.partition("_ref_" if referred else "_source_")[0] + "_", re.compile("_"))


def _prefixes(text: str, end: re.Pattern[str]) -> tuple[str, ...]:
    return tuple(text[: found.start()] for found in end.finditer(text) if found.start())[::-1]
