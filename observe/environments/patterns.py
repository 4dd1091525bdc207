"""Decides which environment's patterns claim a dataset or a job. Nothing here reads the database."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from lineage.core.names import QUOTES, normalise
from lineage.graph.lookup import qualified_name
from observe.common.patterns import name_fits, namespace_matches, split_qualified, split_values
from observe.common.terms import PRODUCTION
from observe.environments.models import Environment

Kind = Literal["datasets", "jobs"]
KINDS: tuple[Kind, ...] = ("datasets", "jobs")
ANY = "*"


class Pattern(NamedTuple):
    """Both parts must match."""

    namespace: str = ANY
    name: str = ANY

    def __str__(self) -> str:
        needs_namespace = self.namespace != ANY or " in " in self.name or "://" in self.name
        return f"{self.name} in {self.namespace}" if needs_namespace else self.name

    @property
    def precision(self) -> tuple[int, int]:
        """Counts the characters that are not wildcards, in the name and then in the namespace."""
        return _fixed_characters(self.name), _fixed_characters(self.namespace)

    @property
    def alternatives(self) -> list["Pattern"]:
        """Lists this pattern and, if it was typed with commas, each pattern in it, which has a precision of its own."""
        if " in " not in self.name:
            parts = [self._replace(name=name) for name in split_values(self.name)]
        else:
            texts = split_qualified(str(self))
            parts = [Pattern(*found) if (found := qualified_name(text)) else Pattern(name=text) for text in texts]
        return list(dict.fromkeys([self, *parts]))

    def matches(self, kind: Kind, namespace: str, name: str) -> bool:
        if not namespace_matches(namespace, [self.namespace]):
            return False
        if name_fits(name, [self.name]):
            return True
        # A table's name may be quoted, or start with a slash, in the event or in the pattern.
        plain = self.name.translate(QUOTES).removeprefix("/")
        return kind == "datasets" and name_fits(normalise(namespace, name).name, [self.name, plain])


def _fixed_characters(pattern: str) -> int:
    return len(pattern) - pattern.count("*") - pattern.count("?")


def patterns_of(environment: Environment, kind: Kind) -> list[Pattern]:
    return [Pattern(**stored) for stored in getattr(environment, kind)]


class Matcher:
    """Settles overlaps: production's patterns win, then the most precise pattern, then the first name from A to Z."""

    def __init__(self, environments: Iterable[Environment]) -> None:
        by_name = sorted(environments, key=str)
        self._ranked = {
            kind: sorted(
                (
                    (each.name, pattern)
                    for each in by_name
                    for typed in patterns_of(each, kind)
                    for pattern in typed.alternatives
                ),
                key=lambda claim: (claim[0] == PRODUCTION, claim[1].precision),
                reverse=True,
            )
            for kind in KINDS
        }

    def match(self, kind: Kind, names: list[tuple[str, str]]) -> str | None:
        """Takes each namespace and name of one dataset or job. Returns None if no pattern matches any of them."""
        for environment, pattern in self._ranked[kind]:
            if any(pattern.matches(kind, namespace, name) for namespace, name in names):
                return environment
        return None


def shared_environment(environments: Iterable[str]) -> str | None:
    """Gives the environment of something that spans these: production if any is, and None if there are none."""
    return min(environments, key=lambda name: (name != PRODUCTION, name), default=None)
