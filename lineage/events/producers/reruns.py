"""What a producer's module needs to word the command that runs a job again."""

import shlex
from datetime import datetime
from typing import NamedTuple


class Rerun(NamedTuple):
    job: str
    parent: str  # This is the name of the job's parent, or empty.
    kind: str  # This is the job's type, such as "task" or "model".
    periods: tuple[datetime, datetime] | None  # These are the first and the last period to run again.
    from_scratch: bool  # The table keeps its rows, so it must be built again from nothing.


def shell_command(*words: str, names: tuple[str, ...]) -> str | None:
    """Quotes the words for a POSIX shell. It gives no command where a name from an event could pass for an option."""
    if any(not name or name.startswith("-") or not name.isprintable() for name in names):
        return None
    return shlex.join(words)
