"""Reads environments as people write them, in a file, a form or a request."""

import re

from lineage.graph.lookup import qualified_name
from observe.common.inputs import Fields, InputError, Place, read
from observe.common.patterns import split_qualified
from observe.common.terms import PRODUCTION
from observe.environments.models import Environment
from observe.environments.patterns import ANY, KINDS, Pattern
from observe.environments.queries import environment_names

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
SOUNDS_LIKE_PRODUCTION = re.compile(r"(prod|prd|production|live)([\d_-].*)?")
MOST_PATTERNS = 200


def read_environment(data: object, place: Place = ()) -> Environment:
    """Returns an environment that is not yet saved."""
    fields = Fields(data, place, ["name", *KINDS])
    environment = Environment(name=fields.need("name", _parse_name))
    for kind in KINDS:
        setattr(environment, kind, [pattern._asdict() for pattern in read_patterns(fields, kind)])
    if not environment.datasets and not environment.jobs:
        raise InputError(place, "An environment needs at least one pattern, for datasets or for jobs.")
    return environment


def read_patterns(fields: Fields, key: str) -> list[Pattern]:
    patterns = list(dict.fromkeys(pattern for item in fields.items(key) for pattern in _read_patterns(*item)))
    if len(patterns) > MOST_PATTERNS:
        raise fields.error(key, f"Give at most {MOST_PATTERNS} patterns. A * stands for any part of a name.")
    return patterns


def known_environment(text: str) -> str:
    """Reads the name of production, or of an environment that is defined."""
    known = [PRODUCTION, *environment_names()]
    if text.lower() not in known:
        raise ValueError(f"There is no environment named '{text}'. Choose from: {', '.join(known)}.")
    return text.lower()


def _parse_name(text: str) -> str:
    name = text.lower()
    if not NAME.fullmatch(name):
        raise ValueError("Use up to 40 letters from a to z, digits, hyphens and underscores, such as dev or staging.")
    if name != PRODUCTION and SOUNDS_LIKE_PRODUCTION.fullmatch(name):
        raise ValueError(
            f"Only the environment named {PRODUCTION} alerts by default, so '{name}' would be silent. "
            "Whatever no pattern matches is in production already."
        )
    return name


def _read_patterns(data: object, place: Place) -> list[Pattern]:
    if not isinstance(data, dict):
        return read(data, place, _parse_patterns)
    fields = Fields(data, place, Pattern._fields)
    # An empty value would otherwise widen the pattern, as when a variable in a template was not set.
    if not data or len(fields.data) < len(data):
        raise InputError(place, "Give a namespace, a name or both, and leave neither empty.")
    return [Pattern(fields.get("namespace", str, ANY), fields.get("name", str, ANY))]


def _parse_patterns(text: str) -> list[Pattern]:
    """Names with commas between them stay one pattern, which also matches a name that has those commas."""
    goes_on = "," in text.partition(" in ")[2]
    return [_parse_pattern(each) for each in (split_qualified(text) if goes_on else [text])]


def _parse_pattern(text: str) -> Pattern:
    if qualified := qualified_name(text):
        return Pattern(*qualified)
    if "://" in text:
        raise ValueError(f"'{text}' looks like a namespace. For everything in it, write '* in {text}'.")
    return Pattern(name=text)
