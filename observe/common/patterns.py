"""Matches names and namespaces against the patterns that people write, in which `*` and `?` are wildcards."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from lineage.core.names import DEFAULT_PORTS, normalise_namespace, scheme_of


def name_matches(name: str, patterns: Iterable[str]) -> bool:
    """Letter case does not count. A name with brackets in it also matches itself."""
    name = name.lower()
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in map(str.lower, patterns))


def namespace_matches(namespace: str, patterns: Iterable[str]) -> bool:
    """A namespace matches any spelling of itself, and any pattern that fits one of its spellings."""
    return any(_namespace_matches(namespace, pattern) for pattern in patterns)


@lru_cache(maxsize=4096)
def _namespace_matches(namespace: str, pattern: str) -> bool:
    normal = normalise_namespace(namespace)
    if "*" not in pattern and "?" not in pattern:
        return normal == normalise_namespace(pattern)
    spellings = {namespace, normal}
    scheme, _, address = normal.partition("://")
    if scheme in DEFAULT_PORTS and ":" not in address and "/" not in address:
        spellings.add(f"{normal}:{DEFAULT_PORTS[scheme]}")
    return any(name_matches(spelling, [pattern, _with_usual_scheme(pattern)]) for spelling in spellings)


def _with_usual_scheme(pattern: str) -> str:
    """Respells only the scheme. To normalise the rest would drop a port or a `?`, and so widen the pattern."""
    scheme, found, address = pattern.partition("://")
    return f"{scheme_of(f'{scheme}://host')}://{address.rstrip('/')}" if found else pattern
