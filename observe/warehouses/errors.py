"""Why a warehouse gave no answer, in words that hold neither its URL nor a value from its rows."""

import re
from collections.abc import Iterable

from observe.common.wording import shorten

QUOTED = re.compile(r"""["'`].*["'`](?!t\b)""")  # The apostrophe of "doesn't" closes no quotation.
WITH_VALUES = re.compile(
    r"invalid|not a valid|conver|cast|pars|out of range|overflow|malformed|incorrect|recogni|not present|\bbad\b",
    re.IGNORECASE,
)
TIMED_OUT = re.compile(r"time.?out|timed out|time.? (was )?exceeded|time limit|interrupt", re.IGNORECASE)
TIMEOUT, DENIED = "it ran past the timeout", "permission was denied"
REFUSED = re.compile(r"denied|not authori[sz]ed|permission|privilege|read.?only", re.IGNORECASE)


class NoAnswerError(Exception):
    """One table or query gave no answer. The message is a sentence without its full stop."""


class UnavailableError(NoAnswerError):
    """The connection can answer nothing for now."""


class NotCoveredError(NoAnswerError):
    """No connection has this table."""


def connection_problem(error: BaseException, secrets: Iterable[str]) -> str:
    """Gives the first line of an error's message without the `secrets`, which are the parts of the URL."""
    text = _message(error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "…", text, flags=re.IGNORECASE)
    return shorten(_first_line(text), 300).replace("`", "'").rstrip(".")


def query_problem(error: BaseException, secrets: Iterable[str]) -> str:
    """Says why a query failed. Little of the warehouse's message is kept, because it can quote a row."""
    text = _first_line(_message(error))
    if TIMED_OUT.search(text):
        return TIMEOUT
    if REFUSED.search(text):
        return DENIED
    if WITH_VALUES.search(text):
        return "the warehouse could not compute it, and its message may hold a value, so it is left out"
    return f"the warehouse said: {connection_problem(Exception(QUOTED.sub('…', text)), secrets)}"


def _first_line(text: str) -> str:
    """Snowflake gives the kind of an error on one line that ends in a colon, and the reason on the next."""
    return re.sub(r":\s*\n", ": ", text).partition("\n")[0]


def _message(error: BaseException) -> str:
    """Finds the warehouse's own sentence, which each driver keeps in a different place."""
    # SQLAlchemy wraps a driver's error as `orig`, and Google's retries wrap the last error as `cause`.
    error = getattr(error, "orig", None) or getattr(error, "cause", None) or error
    match getattr(error, "errors", None) or error.args:
        case [{"message": text} | {"M": text}, *_] | [int(), text] | [str(text), dict()]:
            return str(text)  # These are the forms of BigQuery and Trino, Redshift, MySQL, and Google's sign-in.
        case [str(what), OSError() as why]:  # Redshift could not connect.
            return f"{what}: {why}"
    return str(error).strip() or type(error).__name__
