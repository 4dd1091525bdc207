"""Why a warehouse gave no answer, in words that hold neither its URL nor a value from its rows."""

import re
from collections.abc import Iterable

from observe.common.wording import shorten

QUOTED = re.compile(r"""["'`].*["'`]""")
WITH_VALUES = re.compile(r"invalid|conver|cast|pars|out of range|malformed|incorrect|recogni|\bbad\b", re.IGNORECASE)
TIMED_OUT = re.compile(r"time.?out|timed out|time.? (was )?exceeded|time limit|interrupt", re.IGNORECASE)
REFUSED = re.compile(r"denied|not authori[sz]ed|permission|privilege|read.?only", re.IGNORECASE)


class NoAnswerError(Exception):
    """One table or query gave no answer. The message is a sentence without its full stop."""


class UnavailableError(NoAnswerError):
    """The connection can answer nothing for now."""


class NotCoveredError(NoAnswerError):
    """No connection has this table."""


def connection_problem(error: BaseException, secrets: Iterable[str]) -> str:
    """`secrets` are the parts of the URL."""
    text = _message(error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "…", text, flags=re.IGNORECASE)
    return shorten(text.partition("\n")[0], 300).replace("`", "'").rstrip(".")


def query_problem(error: BaseException, secrets: Iterable[str]) -> str:
    """A warehouse's own message can quote the row that it failed on, so little of it is kept."""
    text = _message(error).partition("\n")[0]
    if TIMED_OUT.search(text):
        return "it ran past the timeout"
    if REFUSED.search(text):
        return "permission was denied"
    if WITH_VALUES.search(text):
        return "the warehouse could not compute it, and its message may hold a value, so it is left out"
    return f"the warehouse said: {connection_problem(Exception(QUOTED.sub('…', text)), secrets)}"


def _message(error: BaseException) -> str:
    error = getattr(error, "orig", None) or error
    has_code = len(error.args) == 2 and isinstance(error.args[0], int)
    return str(error.args[1] if has_code else error).strip() or type(error).__name__
