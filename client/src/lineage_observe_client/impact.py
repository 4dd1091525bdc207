"""Asks the server what a change would break, and writes the answer as Markdown for a pull request."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

from lineage_observe_client import server
from lineage_observe_client.errors import InputError, describe

TYPES = {"exposure": "exposure", "product": "data product", "dataset": "dataset", "job": "job", "check": "check"}
_MOST_ROWS = 20  # GitHub takes 65,536 characters in one comment.
_LONGEST_NAME = 80
_PAGE = 50_000  # The server works the whole impact out again for each page.


class Change(NamedTuple):
    table: str
    columns: Sequence[str] = ()
    how: str = "changed"


class Dependent(NamedTuple):
    type: str
    name: str
    columns: list[str]  # This is empty where whole rows are affected.
    owners: list[str]
    is_certain: bool
    url: str


@dataclass
class Impact:
    changes: Sequence[Change]
    dependents: dict[tuple[str, str], Dependent] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)  # This holds the server's error for each unknown table.

    def of_type(self, type: str) -> list[Dependent]:
        return [one for one in self.dependents.values() if one.type == type]

    def reasons_to_fail(self, types: Collection[str]) -> list[str]:
        """A table that the server does not know fails too, since nothing shows that it is safe to change."""
        counts = {type: len(self.of_type(type)) for type in TYPES if type in types}
        reasons = [f"it reaches {_counted(count, TYPES[type])}" for type, count in counts.items() if count]
        return reasons + [f"the impact of {table} is not known" for table in self.unknown if types]


def ask(url: str, token: str, namespace: str, changes: Sequence[Change], environment: str | None) -> Impact:
    impact = Impact(changes)
    for change in changes:
        try:
            for item in _items(url, token, {"namespace": namespace, "name": change.table, "column": change.columns}):
                if environment in (None, item["environment"]):
                    key, new = (item["type"], item["id"]), Dependent(*(item[name] for name in Dependent._fields))
                    new = new._replace(name=_label(item))
                    impact.dependents[key] = _merged(impact.dependents.get(key, new), new)
        except server.NotFound as error:
            impact.unknown[change.table] = str(error)
        except server.Unavailable as error:
            raise InputError(f"The impact is not known: {error}") from None
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The reply is not that of a Lineage Observe server: {describe(error)}") from None
    return impact


def _items(url: str, token: str, query: dict[str, Any]) -> Iterator[Any]:
    query = query | {"type": list(TYPES), "limit": _PAGE}
    while True:
        page = server.get(url, token, "impact", query, wait=50)
        yield from page["items"]
        if not page["next"]:
            return
        # Behind a proxy, `next` may name another host. Only its cursor is used, so the token never goes there.
        query["after"] = parse_qs(urlsplit(page["next"]).query)["after"]


def _label(item: dict[str, Any]) -> str:
    """Says what a job or a check is. A check's `namespace` is the name of its table."""
    if not (label := str(item.get("label") or "").replace("`", "")):
        return str(item["name"])
    return f"{item['namespace'].rpartition('.')[2]}: {label}" if item["type"] == "check" else label


def _merged(one: Dependent, other: Dependent) -> Dependent:
    columns = sorted({*one.columns, *other.columns}) if one.columns and other.columns else []
    return one._replace(columns=columns, is_certain=one.is_certain or other.is_certain)


def markdown(impact: Impact) -> str:
    if not impact.changes:
        return "### Impact of this change\n\nIt changes no table that exists today.\n"
    groups = [(noun, found) for type, noun in TYPES.items() if (found := impact.of_type(type))]
    reach = ", ".join(_counted(len(found), noun) for noun, found in groups)
    lines = ["### Impact of this change", ""]
    if reach or len(impact.unknown) < len(impact.changes):
        lines += [f"It reaches **{reach}**." if reach else "Nothing that the server knows depends on it.", ""]
    lines += _some(map(_change_line, impact.changes))
    if impact.unknown:
        lines += ["", "**The server does not know these, so their impact is not counted:**", ""]
        lines += _some(f"- {_code(table)}" for table in impact.unknown)
    if owners := sorted({owner for one in impact.dependents.values() for owner in one.owners}):
        lines += ["", f"**Who to tell:** {_listed(owners, _MOST_ROWS)}"]
    for noun, found in groups:
        is_open = " open" if found[0].type in ("exposure", "product") else ""
        lines += ["", f"<details{is_open}><summary>{_counted(len(found), noun)}</summary>", ""]
        lines += [*_some(map(_dependent_line, found)), "", "</details>"]
    return "\n".join(lines) + "\n"


def _change_line(change: Change) -> str:
    columns = f" ({_listed(change.columns, 10)})" if change.columns else ""
    return f"- {change.how.capitalize()}: {_code(change.table)}{columns}"


def _dependent_line(one: Dependent) -> str:
    link = f"- [{_code(one.name)}]({quote(one.url, safe=':/%[]')})"
    owners = f"owner {_listed(one.owners, 2)}" if one.owners else ""
    return " · ".join(filter(None, [link, _listed(one.columns, 3), owners, "" if one.is_certain else "not certain"]))


def _some(lines: Iterable[str]) -> list[str]:
    found = list(lines)
    return found[:_MOST_ROWS] + [f"- and {len(found) - _MOST_ROWS:,} more"] * (len(found) > _MOST_ROWS)


def _listed(names: Sequence[str], most: int) -> str:
    return ", ".join(map(_code, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def _code(name: str) -> str:
    """Wraps text in a code span, so that nothing from an event can become a link, a mention or HTML."""
    text = re.sub(r"[`\s]+", " ", name).strip()
    return f"`{text[: _LONGEST_NAME - 1] + '…' if len(text) > _LONGEST_NAME else text or ' '}`"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
