"""Gives a checksum of each part of the code that decides a table's rows, so that a trace can say which was edited."""

import re
from collections.abc import Mapping
from hashlib import blake2b

import msgspec

from lineage.dbt.files import read_object
from lineage.dbt.project import Node, Project
from lineage.events.values import Json, mapping, string, strings
from lineage.graph.order import postorder

MOST_NAMED = 5
VARIABLE = re.compile(r"""\bvar\(\s*['"]([^'"]{1,200})['"]""")
# These settings change no data.
DESCRIBING = {"tags", "meta", "docs", "persist_docs", "group", "access", "grants", "description"}


def checksum(value: object) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=6).hexdigest()


def _settings(body: Json) -> Json:
    return {key: value for key, value in mapping(body, "unrendered_config").items() if key not in DESCRIBING}


class Code:
    def __init__(self, project: Project, variables: Json) -> None:
        """`variables` are those of the command line. dbt's files do not hold the values in `dbt_project.yml`."""
        self.project, self.variables = project, variables
        # dbt adds its own macros to a node as it runs them, and they change only with dbt itself.
        built_in = ("macro.dbt.", f"macro.dbt_{project.dialect}.")
        self.macros = {
            key: text for key, text in (project.manifest.macros or {}).items() if not key.startswith(built_in)
        }
        self._read: dict[str, tuple[str, list[str], list[str]]] = {}

    def of(self, node: Node) -> dict[str, str]:
        """Maps words such as "macro to_usd" to a checksum, which is empty where it is not known."""
        if node.kind == "seed":
            body = node.read()
            # For a seed of over a megabyte, dbt gives the file's path in place of a checksum.
            is_known = mapping(body, "checksum").get("name") == "sha256"
            return {f"seed {node.name}": checksum([body["checksum"], _settings(body)]) if is_known else ""}
        parts, called, variables = {}, [], []
        for one in self.project.inlined(node):
            body = one.read()
            source = string(body.get("raw_code"))
            parts[f"{one.kind} {one.name}"] = checksum([source.split(), _settings(body)])
            called += strings(mapping(body, "depends_on").get("macros"))
            variables += VARIABLE.findall(source)
        for key in sorted(postorder(called, lambda key: self._macro(key)[1] if key in self.macros else ())):
            if key in self.macros:
                parts[f"macro {key.removeprefix('macro.').removeprefix(f'{self.project.name}.')}"] = self._macro(key)[0]
                variables += self._macro(key)[2]
        given = self.variables
        return parts | {f"variable {name}": checksum(given[name]) if name in given else "" for name in variables}

    def _macro(self, key: str) -> tuple[str, list[str], list[str]]:
        """Gives a macro's checksum, the macros that it calls and the variables that it reads."""
        if key not in self._read:
            macro = read_object(self.macros[key], "manifest")
            source, called = string(macro.get("macro_sql")), strings(mapping(macro, "depends_on").get("macros"))
            self._read[key] = checksum(source.split()), called, VARIABLE.findall(source)
        return self._read[key]


def edited_parts(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """Says in one sentence what was edited between two builds whose compiled SQL differs, if both have checksums."""
    if not (before and after):
        return ""
    if edited := [part for part in sorted(before.keys() & after.keys()) if before[part] != after[part]]:
        return f"What changed is {_listed(edited, 'and')}."
    if variables := [part for part in sorted(after) if part.startswith("variable ") and not after[part]]:
        return f"Its own file and its macros are as they were, so look at {_listed(variables, 'or')}."
    return (
        "Its own file, macros and variables are as they were, so dbt compiled it from something else, such as the "
        "columns of an input or an environment variable."
        if is_unedited(before, after)
        else ""
    )


def is_unedited(before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    """Tells whether every part of the code is known to be the same in two builds."""
    return bool(after) and before == after and all(after.values())


def _listed(parts: list[str], word: str) -> str:
    *others, last = ["the {} `{}`".format(*part.partition(" ")[::2]) for part in parts[:MOST_NAMED]]
    more = f", with {len(parts) - MOST_NAMED} more" if len(parts) > MOST_NAMED else ""
    return (f"{', '.join(others)} {word} {last}" if others else last) + more
