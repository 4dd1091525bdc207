"""Tells an edit from SQL that a tool compiled differently because one of its inputs lost a column.

Macros that list a table's columns leave a missing one out, or put a null in its place.
"""

import re
from typing import NamedTuple

from lineage.dbt.code import is_unedited
from lineage.graph.write_lineage import WriteLineage
from observe.tracing.rows import Write
from observe.tracing.writes import WriteLog, is_compiled

NULL_COLUMN = re.compile(r"\bnull\s*(?:as\b|::)", re.IGNORECASE)
MOST_COLUMNS = 5


class LostInputs(NamedTuple):
    columns: list[tuple[int, str]]  # Each is a dataset id and a column.
    is_unedited: bool  # Checksums show that nobody changed the code.
    is_nulled: bool  # The SQL has gained a null that stands for a column.

    @property
    def clause(self) -> str:
        if self.is_unedited:
            return ", although its own file, macros and variables are as they were"
        return ", and has a null in its place, as a macro gives for a column that is gone" if self.is_nulled else ""


def lost_inputs(before: Write, after: Write, log: WriteLog) -> LostInputs | None:
    """Finds the columns that compiled SQL has stopped reading, unless an edit is the plain reason."""
    old, new = log.lineage(before), log.lineage(after)
    if not (is_compiled(old) and is_compiled(new)) or old.inputs.keys() != new.inputs.keys():
        return None
    if old.recipe.mode != new.recipe.mode or (
        old.recipe.code and new.recipe.code and old.recipe.code != new.recipe.code
    ):
        return None
    if not (lost := _read(old) - _read(new)):
        return None
    unedited = is_unedited(old.recipe.code, new.recipe.code)
    nulled = len(NULL_COLUMN.findall(log.sql(after))) > len(NULL_COLUMN.findall(log.sql(before)))
    left_out = all(old.value(column) and not new.value(column) for _, column in lost)
    return LostInputs(sorted(lost)[:MOST_COLUMNS], unedited, nulled) if unedited or nulled or left_out else None


def _read(lineage: WriteLineage) -> set[tuple[int, str]]:
    feeds = [feed for column in lineage.columns() for feed in lineage.feeds(column) or ()]
    return {feed[:2] for feed in (*feeds, *lineage.keys)}
