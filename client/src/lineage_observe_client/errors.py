"""Input errors, a guard that keeps reporting from failing a pipeline, and error text without secrets."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("lineage_observe_client")

_REDACTIONS = [
    (re.compile(r"(?<=://)\S*@"), "***@"),
    (re.compile(r"""(?i)((?:password|pwd|secret|token|api_?key)["']?\s*[=:]\s*)("[^"]*"|'[^']*'|\S+)"""), r"\1***"),
    # Databases and pandas quote the cell value that caused the error.
    (re.compile(r"""(: |\bvalue )(["']).*\2"""), r"\1***"),
]


class InputError(Exception):
    """A file, argument or setting is wrong. The message names it."""


@contextmanager
def never_raise() -> Iterator[None]:
    """Logs a failure to report, so that it cannot fail the pipeline that it reports on."""
    try:
        yield
    except Exception as error:
        log.warning("Check results were not reported: %s", describe(error))
        log.debug("Where reporting failed", exc_info=True)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else scrub(f"{type(error).__name__} - {error}")


def scrub(message: str) -> str:
    """Returns an error's first line without credentials or cell values. Later lines hold SQL parameters and rows."""
    line = message.strip().partition("\n")[0]
    for pattern, replacement in _REDACTIONS:
        line = pattern.sub(replacement, line)
    return line[:500]
