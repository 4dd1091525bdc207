"""Reads what a dbt test asserts, which tables it marks, and which check it is from one manifest to the next."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from lineage.core.pairs import grouped
from lineage.dbt.code import checksum
from lineage.dbt.project import BUILT, TESTS, Node, Project
from lineage.events.values import Json, count, mapping, string


class Known(Struct, frozen=True, array_like=True):
    """How a test is known as a check. See `lineage.events.producers.dbt_reports.identity_of`."""

    name: str  # This is the name that the test had when it was first seen.
    tables: tuple[str, ...]
    singular: bool
    place: str  # Tests of one type on one column have the same place, whatever their other arguments.
    only_sources: bool  # It reads no model, so every target reports the same check.

    @property
    def check(self) -> tuple[str, tuple[str, ...], bool]:
        return self.name, self.tables, self.singular


def tested(project: Project, test: Node) -> list[Node]:
    return [node for node in project.parents(test) if node.kind in (*BUILT, "source")]


def marked(project: Project, test: Node) -> list[Node]:
    """Every target reads the same sources, so a test that also reads a model does not mark them."""
    nodes = tested(project, test)
    nodes = [node for node in nodes if node.kind != "source"] or nodes
    return [node for node in nodes if node.key == test.owner] or (nodes[:1] if test.owner else nodes)


def reported_on(project: Project, test: Node) -> Node | None:
    """Finds the node under which dbt-ol's default mode lists a generic test: its last parent that is no snapshot."""
    return next((node for node in reversed(tested(project, test)) if node.kind != "snapshot"), None)


def known_tests(project: Project, earlier: Mapping[str, Known]) -> dict[str, Known]:
    """Says how each test is known. One that was edited keeps the name that it has in `earlier`.

    dbt builds a generic test's name and key from its arguments. So where one test has gone from a place and one has
    come, they are the same test.
    """
    now = {test.key: _known(project, test) for test in project.of_kind(*TESTS)}
    names = {key: earlier[key].name for key in now if key in earlier}
    gone = grouped((known.place, key) for key, known in earlier.items() if key not in now)
    for place, new in grouped((known.place, key) for key, known in now.items() if key not in earlier).items():
        # A test with a name of its own keeps that name through an edit, and only the hash in its key changes.
        by_name = {key.rpartition(".")[0]: key for key in gone[place]}
        pairs = {key: old for key in new if (old := by_name.pop(key.rpartition(".")[0], None))}
        if len(rest := [key for key in new if key not in pairs]) == len(by_name) == 1:
            pairs[rest[0]] = by_name.popitem()[1]
        names |= {key: earlier[old].name for key, old in pairs.items()}
    kept = {key: replace(now[key], name=name) for key, name in names.items()}
    # A new test may have the name that an edited one is still known by.
    taken = {known.check for key, known in kept.items() if known.name != now[key].name}
    return {key: kept.get(key) or (replace(one, name=key) if one.check in taken else one) for key, one in now.items()}


def _known(project: Project, test: Node) -> Known:
    """Uses the tables by which dbt-ol's results are known, so that both give one check."""
    body, nodes = test.read(), tested(project, test)
    only_sources = all(node.kind == "source" for node in nodes)
    if test.kind == "unit_test":
        return Known(test.name, tuple(node.table for node in nodes), False, test.key, only_sources)
    if not mapping(body, "test_metadata"):
        tables = tuple(node.table for node in nodes if node.kind != "snapshot")
        return Known(test.name, tables, True, test.key, only_sources)
    last = reported_on(project, test)
    on = [last] if last and (last.kind == "model" or only_sources) else marked(project, test)
    place = checksum([test.owner, mapping(body, "test_metadata").get("name"), _column(body)])
    return Known(test.name, tuple(node.reported_as for node in on), False, place, only_sources)


def assertion(test: Node, body: Json, result: Json) -> Json:
    """Describes a test and its result as an entry of the `dataQualityAssertions` facet."""
    config, metadata, status = mapping(body, "config"), mapping(body, "test_metadata"), result["status"]
    only_warns = status == "warn" or string(config.get("severity")).lower() == "warn"
    limit = string(config.get("warn_if" if only_warns else "error_if"))
    failures = count(result.get("failures"))
    counted = status in ("pass", "warn", "fail") and failures is not None and test.kind == "test"
    arguments = {
        key: value for key, value in mapping(metadata, "kwargs").items() if key not in ("model", "column_name")
    }
    return {
        "assertion": string(metadata.get("name")) or ("singular" if test.kind == "test" else test.kind),
        "name": test.name,
        "column": _column(body),
        "status": status,
        "success": status == "pass",
        "severity": "warn" if only_warns else "error",
        "expected": "" if not counted else "0" if limit.replace(" ", "") in ("", "!=0") else limit,
        "actual": str(failures) if counted else "",
        "description": string(body.get("description")),
        "params": {"arguments": arguments, "where": string(config.get("where"))},
    }


def _column(body: Json) -> str:
    return string(mapping(body, "test_metadata", "kwargs").get("column_name") or body.get("column_name"))
