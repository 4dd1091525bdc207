"""Reads how the rows of small tables have changed, and puts that into words. Such a change raises no alarm."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from lineage.events.measurements import read_profile
from lineage.events.row_changes import RowChanges
from lineage.store.bulk import latest
from observe.common.wording import counted
from observe.monitors.profiles import ProfileRow

LOOKS = 30  # This many measurements with a count are searched.
MOST_COLUMNS = 4  # A sentence names this many.


class SeenChanges(NamedTuple):
    at: datetime
    subject: int  # This is the subject of the measurement's event.
    changes: RowChanges


def changes_before(keys: Collection[tuple[int, datetime]]) -> dict[tuple[int, datetime], list[SeenChanges]]:
    """Lists the last changes to each dataset's rows up to a time, newest first."""
    found = latest(ProfileRow, "dataset_id", keys, LOOKS, "measured AND profile IS NOT NULL")
    return {
        key: [SeenChanges(row.at, row.subject, one) for row in rows if (one := read_profile(row.profile).changes)]
        for key, rows in found.items()
    }


def describe(changes: RowChanges) -> str:
    """Gives a clause such as "`name` changed in 2 rows; 1 row was added"."""
    columns = sorted(changes.columns.items(), key=lambda item: (-item[1], item[0]))
    parts = [f"`{name}` changed in {counted(rows, 'row')}" for name, rows in columns[:MOST_COLUMNS]]
    parts += [f"{counted(len(rest), 'more column')} changed"] if (rest := columns[MOST_COLUMNS:]) else []
    parts += [were(changes.removed, "removed")] if changes.removed else []
    parts += [added(changes)] if changes.added else []
    return "; ".join(parts)


def added(changes: RowChanges) -> str:
    key = " and ".join(f"`{name}`" for name in changes.key) or "values"
    share = "" if changes.repeated == changes.added else f"{changes.repeated:,} of them "
    return were(changes.added, "added") + f", {share}with the same {key} as another row" * bool(changes.repeated)


def were(rows: int, done: str) -> str:
    return f"{counted(rows, 'row')} {'was' if rows == 1 else 'were'} {done}"
