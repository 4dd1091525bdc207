"""Shortens times, names and shares for pages."""

import re
from typing import Protocol

from observe.common.durations import span
from observe.quality.totals import ResultCounts

# dbt adds its command to a model's name. A step's name is its task's name with a number.
SUFFIX = re.compile(r"\.(?:(?:build\.)?(?:run|test|seed|snapshot)|(?:query|sql)\.\d+)$")


class Named(Protocol):
    """A dataset or a job, as a row or as a trace refers to it."""

    @property
    def id(self) -> int | str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


def relative(seconds_ago: float) -> str:
    if abs(seconds_ago) < 60:
        return "just now" if seconds_ago > -5 else "in under a minute"
    length = span(seconds_ago, parts=1)
    return f"{length} ago" if seconds_ago > 0 else f"in {length}"


def split_name(name: str) -> tuple[str, str]:
    """Splits a name into its prefix, which may be shortened, and its table, file or task, which may not."""
    if "/" in name:
        start = name.rstrip("/").rfind("/") + 1
    else:
        suffix = SUFFIX.search(name[-24:])
        start = name.removesuffix(suffix[0] if suffix else "").rstrip(".").rfind(".") + 1
    return name[:start], name[start:]


def link_key(label: str) -> str:
    """Gives the key by which `prose` finds the link of a label: its last name, after the word before that name."""
    before, name, _ = label.rsplit("`", 2)
    return " ".join([*before.lower().split()[-1:], name])


def outcomes(counts: ResultCounts, which: str = "") -> str:
    """Says how many results passed. It also counts those that could not run, so that they do not look failed."""
    errored = f", and {counts.errored:,} could not run" if counts.errored else ""
    return f"{counts.passed:,} of {which}{counts.total:,} passed{errored}"
