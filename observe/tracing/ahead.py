"""Reads the newest rows of many tables ahead of a walk, so that each link of a long chain needs no statement."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, TypeVar

from lineage.store.bulk import latest
from observe.tracing.rows import ObservationRow, Write

SPARE = 4  # A table can have gained this many rows since it was read, and the newest rows still give the answer.

R = TypeVar("R", bound=Write | ObservationRow)
Moment = tuple[int, datetime]  # This is a dataset's id and a time.


class RowsAhead:
    def __init__(self) -> None:
        self.tables: set[int] = set()
        self._newest: dict[tuple[type, int, str], dict[int, list[Any]]] = defaultdict(dict)

    def latest(self, row: type[R], keys: Collection[Moment], count: int, where: str) -> dict[Moment, list[R]]:
        """Gives the last `count` rows of each table up to its time, newest first."""
        newest, found = self._newest[row, count, where], {}
        if any(key in self.tables and key not in newest for key, _ in keys):
            newest |= latest(row, "dataset_id", self.tables - newest.keys(), count + SPARE, where)
        for key, end in keys:
            if (rows := newest.get(key)) is not None:
                earlier = [one for one in rows if one.at <= end]
                if len(earlier) >= count or len(rows) < count + SPARE:
                    found[key, end] = earlier[:count]
        return found | latest(row, "dataset_id", [key for key in keys if key not in found], count, where)

    def after(self, row: type[R], key: Moment, count: int, where: str) -> list[R] | None:
        """Gives a table's rows after a time, oldest first, if `latest` has read them all with these arguments."""
        if (rows := self._newest[row, count, where].get(key[0])) is None:
            return None
        later = [one for one in reversed(rows) if one.at > key[1]]
        return later if len(later) < count + SPARE else None
