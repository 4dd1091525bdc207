"""Matches names and namespaces against the patterns that people write, in which `*` and `?` are wildcards.

People often type several values with commas between them. Such a text stands for each of its values, and also for
itself, since a name can hold a comma.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from lineage.core.names import DEFAULT_PORTS, normalise_namespace, scheme_of

VALUE = re.compile(r"(?:\[[^\[\]]*\]|[^,])+")  # A comma between brackets belongs to its value.
HOST_WITH_PORT = re.compile(r"[^/\s]+:(?:\d+|\*)(?:/.*)?")
WORD = re.compile(r"[A-Za-z][\w-]*")


@lru_cache(maxsize=4096)
def split_values(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, VALUE.findall(text))))


@lru_cache(maxsize=4096)
def split_namespaces(text: str) -> tuple[str, ...]:
    """Keeps the hosts of one cluster together, as in `kafka://one:9092,two:9092`."""
    found: list[str] = []
    for piece in filter(str.strip, VALUE.findall(text)):
        if found and _is_further_host(found[-1], piece):
            found[-1] += f",{piece.strip()}"
        else:
            found.append(piece.strip())
    return tuple(found)


def _is_further_host(namespace: str, piece: str) -> bool:
    scheme, is_url, hosts = namespace.partition("://")
    if not is_url or "/" in hosts or "://" in piece:
        return False
    if HOST_WITH_PORT.fullmatch(piece.strip()):
        return True
    # A plain word after a database's address is more likely the namespace of a job, such as "airflow".
    return not piece[0].isspace() and (scheme.lower() == "kafka" or not WORD.fullmatch(piece))


def split_qualified(text: str) -> list[str]:
    """Splits a list of "NAME" or "NAME in NAMESPACE". A namespace holds for all the names back to the last one."""
    found: list[str] = []
    names: list[str] = []
    for piece in re.split(r",(?=[^,]* in )", text):
        own, qualified, namespaces = piece.rpartition(" in ")
        if not qualified:
            names += split_values(piece)
            continue
        namespace, *rest = split_namespaces(namespaces) or [""]
        # What follows is a namespace too if it is a URL, or if both are plain words, as the namespaces of jobs are.
        further = [each for each in rest if "://" in each or (WORD.fullmatch(namespace) and WORD.fullmatch(each))]
        found += [f"{name} in {each}" for name in [*names, *split_values(own)] for each in [namespace, *further]]
        names = [each for each in rest if each not in further]
    return found + names


def with_parts(texts: Iterable[str]) -> set[str]:
    return {value for text in texts for value in (text, *split_values(text))}


def name_matches(name: str, patterns: Iterable[str]) -> bool:
    """Letter case does not count. A name with brackets in it also matches itself."""
    return name_fits(name, with_parts(patterns))


def namespace_matches(namespace: str, patterns: Iterable[str]) -> bool:
    """A namespace matches any spelling of itself, and any pattern that fits one of its spellings."""
    return any(_namespace_matches(namespace, each) for text in patterns for each in {text, *split_namespaces(text)})


def name_fits(name: str, patterns: Iterable[str]) -> bool:
    """Takes each pattern whole, commas included."""
    name = name.lower()
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in map(str.lower, patterns))


@lru_cache(maxsize=4096)
def _namespace_matches(namespace: str, pattern: str) -> bool:
    normal = normalise_namespace(namespace)
    if "*" not in pattern and "?" not in pattern:
        return normal == normalise_namespace(pattern)
    spellings = {namespace, normal}
    scheme, _, address = normal.partition("://")
    if scheme in DEFAULT_PORTS and ":" not in address and "/" not in address:
        spellings.add(f"{normal}:{DEFAULT_PORTS[scheme]}")
    return any(name_fits(spelling, [pattern, _with_usual_scheme(pattern)]) for spelling in spellings)


def _with_usual_scheme(pattern: str) -> str:
    """Respells only the scheme. To normalise the rest would drop a port or a `?`, and so widen the pattern."""
    scheme, found, address = pattern.partition("://")
    return f"{scheme_of(f'{scheme}://host')}://{address.rstrip('/')}" if found else pattern
