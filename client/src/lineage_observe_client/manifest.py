"""Finds the tables that differ between two manifests of a dbt project."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from lineage_observe_client.errors import InputError
from lineage_observe_client.files import read_json

_BUILT = ("model", "snapshot", "seed")
_DESCRIBING = {"tags", "meta", "docs", "persist_docs", "group", "access", "grants"}  # These settings change no data.
Node = Mapping[str, Any]


class Manifest:
    def __init__(self, path: Path) -> None:
        document = read_json(path, holding="nodes", written_by="dbt parse")
        if "/manifest/" not in document["metadata"]["dbt_schema_version"]:
            raise InputError(f"{path} is another dbt artifact: expected manifest.json")
        self.project: str = document["metadata"]["project_name"]
        self._macros = document["macros"]
        parts = ("nodes", "sources", "metrics", "semantic_models")
        self._nodes: dict[str, Node] = {key: node for part in parts for key, node in document.get(part, {}).items()}

    def tables_changed_in(self, after: Manifest) -> dict[str, str]:
        """Maps each table that `after` removes or builds differently to "removed" or "changed"."""
        if after.project != self.project:
            raise InputError(f"The manifests are of two projects, {self.project} and {after.project}")
        changed = {}
        for key, node in sorted(self._nodes.items()):
            if _is_table(node) and key not in after._nodes:
                changed[_table_name(node)] = "removed"
            elif _is_table(node) and self._definition(key) != after._definition(key):
                changed.setdefault(_table_name(node), "changed")
        return changed

    def _definition(self, key: str) -> list[object]:
        """Gives everything that decides a table's contents, except what differs between dbt targets."""
        inlined = _closure([key], lambda each: [one for one in self._parents(each) if not _is_table(self._nodes[one])])
        nodes = [self._nodes[each] for each in inlined]
        called = (macro for node in nodes for macro in _depends_on(node, "macros"))
        macros = _closure(called, lambda each: _depends_on(self._macros.get(each, {}), "macros"))
        return [
            *map(_own_definition, nodes),
            *(self._macros.get(each, {}).get("macro_sql", "").split() for each in macros),
        ]

    def _parents(self, key: str) -> list[str]:
        return [each for each in _depends_on(self._nodes[key], "nodes") if each in self._nodes]


def _table_name(node: Node) -> str:
    """Names a model, seed, snapshot or source as dbt-ol does."""
    table = node.get("identifier") or node.get("alias") or node["name"]
    return ".".join(filter(None, [node["database"], node["schema"], table]))


def _is_table(node: Node) -> bool:
    kind = node["resource_type"]
    return kind == "source" or (kind in _BUILT and node["config"].get("materialized") != "ephemeral")


def _own_definition(node: Node) -> object:
    if node["resource_type"] == "source":
        return node["identifier"]
    config = {key: value for key, value in node.get("unrendered_config", {}).items() if key not in _DESCRIBING}
    # The checksum of a model's file differs with its line endings, and those differ from one checkout to the next.
    return (node.get("raw_code") or "").splitlines() or node.get("checksum"), config


def _depends_on(node: Node, kind: str) -> list[str]:
    return list(node.get("depends_on", {}).get(kind) or ())


def _closure(start: Iterable[str], following: Callable[[str], Iterable[str]]) -> list[str]:
    found, waiting = set(), list(start)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += following(key)
    return sorted(found)
