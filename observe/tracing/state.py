"""What a table held when it was read on the way to a failure, and what it held when the data was good."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils.functional import cached_property

from lineage.graph.write_lineage import WriteLineage
from lineage.store.rows import EdgeRow
from observe.tracing.hypotheses import Reading, ReadWindow
from observe.tracing.rows import Write
from observe.tracing.writes import KEEPS_ROWS, WriteLog, time_of

# Checks often run in a sweep after the loads, so evidence about a version can come this long after it was read.
HORIZON = timedelta(hours=6)
INSTANT = timedelta(microseconds=1)


class Branch(NamedTuple):
    """One job's code, and the window in which it read its inputs on the way to the failure."""

    lineage: WriteLineage
    window: ReadWindow


@dataclass
class TableState:
    dataset_id: int
    window: ReadWindow
    log: WriteLog  # The log ends at the last reading.
    failures: list[Write]  # These attempts to write the table failed. They are oldest first.
    successor: Write | None  # This is the first write after the last reading.
    declared: list[EdgeRow]  # If no write was ever reported, these edges say how the table is made.
    until: datetime  # Checks and measurements up to this time can be about the versions that were read.

    def within(self, window: ReadWindow) -> "TableState":
        return replace(self, window=window)

    @cached_property
    def write(self) -> Write | None:
        """The write that was current at the last reading."""
        return self.log.current(self.window.last.start)

    @cached_property
    def good_writes(self) -> list[Write]:
        """The writes up to the good reading, oldest first."""
        return self.log.between(None, self.window.good.start) if self.window.good else []

    @cached_property
    def good_inputs(self) -> set[int]:
        """The tables that the last good writes read."""
        recent = {write for own in self.log.recent.values() for write in own}
        return {key for write in recent.intersection(self.good_writes) for key in self.log.lineage(write).inputs}

    @cached_property
    def new_writes(self) -> list[Write]:
        """Every write since the good reading, oldest first, whether or not its rows were read."""
        return self.log.between(self.window.good and self.window.good.start, self.window.last.start)

    @cached_property
    def suspects(self) -> dict[Write, bool]:
        """The new writes whose rows were read, oldest first, and whether those rows surely reached the failure."""
        found: dict[Write, bool] = {}
        after = self.window.good.start if self.window.good else None
        # Rows that an earlier reading saw are already counted, so each reading only adds the writes since then.
        for reading in self.window.readings:
            for write, certain in self.log.held(after, reading.start).items():
                found[write] = certain and reading.certain
            after = reading.start
        # An uncertain reading may be followed by a certain one of the same rows.
        after = self.window.good.start if self.window.good else None
        if not all(found.values()) and self.window.last.certain:
            found |= {write: True for write, certain in self.log.held(after, self.window.last.start).items() if certain}
        return dict(sorted(found.items(), key=lambda item: item[0].at))

    @cached_property
    def suspect_runs(self) -> set[int]:
        return {write.run_id for write in self.suspects or filter(None, [self.write])}

    @cached_property
    def live(self) -> bool:
        """A live table changes without a write. It is a view, or a table that no job is known to write."""
        return self.write is None or self.log.mode(self.write) == "view"

    @cached_property
    def unchanged(self) -> bool:
        return not self.live and not self.new_writes

    @cached_property
    def keeps_rows(self) -> bool:
        """Whether every new write is known to have left the earlier rows in place."""
        return bool(self.new_writes) and all(self.log.mode(write) in KEEPS_ROWS for write in self.new_writes)

    @cached_property
    def good_at(self) -> datetime | None:
        """When the last version that is known to be good was written, or was read if the table is live."""
        if self.window.good is None:
            return None
        return self.good_writes[-1].at if self.good_writes and not self.live else self.window.good.start

    @cached_property
    def bad_at(self) -> datetime:
        """By this time the table held all the rows that are under suspicion."""
        return self.window.last.start if self.live or not self.suspects else list(self.suspects)[-1].at

    def baseline(self, write: Write) -> list[Write]:
        """Lists the same job's writes up to the good reading, oldest first."""
        own, good = self.log.by_job[write.job_id], self.window.good
        return own[: bisect_right(own, good.start, key=time_of)] if good else []

    @cached_property
    def new_code(self) -> list[Write]:
        """The last suspect write of each version of the code, for jobs that are new or have run several versions."""
        versions = {self.log.example(write): write for write in self.suspects}.values()
        return [write for write in versions if write.job_id in self.log.varied or not self.baseline(write)]

    @cached_property
    def branches(self) -> list[Branch]:
        """The ways by which the rows that were read came into the table, one for each version of a job's code."""
        log, window = self.log, self.window
        found = [Branch(log.catalog.lineage(self.dataset_id, edge.recipe_id), window) for edge in self.declared]
        if self.live:
            # A view passes on whatever its inputs hold when it is read, by the definition that it had then.
            readings = defaultdict(list)
            for reading in window.readings if self.write else ():
                readings[log.example(log.current(reading.start) or log.writes[0])].append(reading)
            found += (Branch(log.lineage(one), ReadWindow(tuple(own), window.good)) for one, own in readings.items())
            return found
        by_code = defaultdict(list)
        for write in self.suspects or filter(None, [self.write]):
            by_code[log.example(write)].append(write)
        for writes in by_code.values():
            earlier = self.baseline(writes[0]) or self.good_writes
            reads = sorted(
                (Reading.by_write(one, self.suspects.get(one, True)) for one in writes), key=lambda r: r.start
            )
            good = Reading.by_write(earlier[-1]) if earlier else window.good
            found.append(Branch(log.lineage(writes[-1]), ReadWindow(tuple(reads), good)))
        return found
