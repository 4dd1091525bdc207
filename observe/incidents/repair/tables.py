"""Finds which writes of one table hold the bad data, and which later write has mended it."""

from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from django.utils.functional import cached_property

from lineage.dbt.code import is_unedited
from lineage.events.values import LATEST
from lineage.sql.flow import WriteMode
from lineage.store.models import Job
from observe.incidents.damage import DELAYS
from observe.tracing.answer import Cause
from observe.tracing.rows import Write
from observe.tracing.state import TableState
from observe.tracing.writes import catches_up

PARTIAL = ("append", "merge", "replace_part")
LONGEST_STEP = 1.5  # Two periods follow each other if they are less than this many of the usual steps apart.


@dataclass(eq=False)
class AffectedTable:
    """An origin, or a table downstream of one. The fields from `bad_at` on are set by `repair.progress`."""

    state: TableState  # Its window runs from before the fault until now.
    job: Job | None
    cause: Cause
    since: datetime  # The fault began then. For an origin, this is when that table went bad.
    is_origin: bool = False
    is_model: bool = False  # dbt builds it.
    uses_bad_columns: bool = True
    is_spared: bool = False  # It is known to use none of the damaged columns.
    was_stopped: bool = False  # Its job failed or was skipped, or follows its inputs in a pipeline that failed.
    inputs: list["AffectedTable"] = field(default_factory=list)

    bad_at: datetime | None = None  # From this time on, whatever read the table got bad data.
    first_bad: Write | None = None  # This is its first write from bad data, or the attempt that failed.
    unbuilt: bool = False  # It needs a run even if it has no bad rows, because it was skipped or dropped.
    good_runs: list[Write] = field(default_factory=list)  # These writes had good inputs and good code.
    clean_at: datetime | None = None  # From this time on, whatever read the table got good data again.
    done_at: datetime | None = None
    done_by: str = ""  # This person said that it was mended.

    @property
    def id(self) -> int:
        return self.state.dataset_id

    @property
    def job_id(self) -> int | None:
        return self.job.id if self.job else None

    @property
    def is_delay(self) -> bool:
        return self.cause in DELAYS

    @property
    def is_snapshot(self) -> bool:
        """A snapshot keeps each version of a row, so no run takes a bad one out."""
        return bool(self.job and self.job.kind == "snapshot")

    @property
    def is_step(self) -> bool:
        return self.is_origin or self.unbuilt or (self.bad_at is not None and self.mode != "view")

    @property
    def holds_bad_rows(self) -> bool:
        is_clean = self.done_at if self.is_snapshot else self.clean_at
        return self.bad_at is not None and not is_clean and self.uses_bad_columns and not self.is_delay

    @cached_property
    def writes(self) -> list[Write]:
        """The writes of the table's usual job since the fault, or else that job's last write before the fault."""
        own = [write for write in self.state.new_writes if write.job_id == self.job_id]
        return own or self.state.log.recent.get(self.job_id or 0, [])[-1:]

    @cached_property
    def mode(self) -> WriteMode:
        """How an ordinary run writes the table. A full refresh among those runs does not change that."""
        log = self.state.log
        modes = [log.mode(write) for write in reversed(log.recent.get(self.job_id or 0, []))]
        modes = modes or [log.catalog.lineage(self.id, edge.recipe_id).mode for edge in self.state.declared]
        return next((mode for mode in modes[:5] if mode in PARTIAL), modes[0] if modes else "")

    @property
    def keeps_bad_rows(self) -> bool | None:
        """Tells whether the next ordinary run will leave the table wrong. It is None where no event says."""
        if (
            self.mode in ("replace", "view")
            or self.is_spared
            or not (self.first_bad or (self.is_origin and self.bad_at))
        ):
            return False
        if self.is_delay and self.is_origin and self.catches_up:
            return False
        if self.is_delay and not (self.first_bad and self.first_bad.nominal_start):
            return None  # Runs that name no period do not show whether a later one made up for the missing one.
        return True if self.mode and self.uses_bad_columns else None

    @property
    def catches_up(self) -> bool:
        return bool(self.writes) and catches_up(self.state.log.lineage(self.writes[-1]))

    @property
    def period(self) -> datetime | None:
        """The first period that must be run again, where the runs say which period they are for."""
        return min(self.bad_periods(), default=None)

    def is_bad_for(self, write: Write, mode: WriteMode) -> bool:
        """Tells whether a reader's write got bad data. A write of one period needs only that period to be good."""
        if self.bad_at is None or not self.bad_at <= write.started_at < (self.clean_at or LATEST):
            return False
        by_period = write.nominal_start is not None and mode in PARTIAL and self.mode in PARTIAL
        earlier = (one.nominal_start for one in self.good_runs if one.at <= write.started_at)
        return not (by_period and self.clean_at and write.nominal_start in earlier)

    def expose_origin(self, failed_at: datetime) -> None:
        """Finds an origin's first bad write. A write that began after the last failed run is no part of the fault."""
        state = self.state
        attempts = state.failures if self.cause == "job_failure" else [] if self.is_delay else state.new_writes
        self.first_bad = next((one for one in attempts if self.since <= one.at and one.started_at <= failed_at), None)
        if self.cause == "stale":
            self.first_bad = _missing_write(state.good_writes, self.since)
        # An edit that failed, or that a unit test stopped, has written no row.
        self.unbuilt = self.cause == "code_change" and self.first_bad is None and self.was_stopped
        self.bad_at = None if self.unbuilt else self.since

    def expose(self) -> None:
        """Finds the first write that read an input while that was bad."""
        log, bad = self.state.log, [table for table in self.inputs if table.bad_at]
        if self.mode == "view":
            self.bad_at = min((table.bad_at for table in bad if table.bad_at), default=None)
            return
        if self.is_spared and not (self.is_model or self.mode == "replace"):
            return

        def read_bad_data(write: Write) -> bool:
            read = [table for table in bad if write.job_id == self.job_id or table.id in log.lineage(write).inputs]
            return any(table.is_bad_for(write, log.mode(write)) for table in read)

        self.first_bad = next(filter(read_bad_data, self.state.new_writes), None)
        self.bad_at = self.first_bad and self.first_bad.at

    def find_good_runs(self, ready: datetime | None, any_code_from: datetime = LATEST) -> None:
        """`ready` is the time from which the table's inputs were good. It is None while they are still bad."""
        bad = [table for table in self.inputs if table.bad_at]

        def had_good_inputs(write: Write) -> bool:
            if ready is None or write.started_at >= ready:
                return ready is not None
            # A backfill runs the tasks of one period after each other, before it goes on to the next period.
            is_later = bool(bad) and all(write.started_at >= (table.bad_at or LATEST) for table in bad)
            mode = self.state.log.mode(write)
            return is_later and mode in PARTIAL and not any(table.is_bad_for(write, mode) for table in bad)

        runs = [one for one in self.state.new_writes if one != self.first_bad and had_good_inputs(one)]
        self.good_runs = [one for one in runs if one.started_at >= any_code_from or not self._repeats_fault(one)]

    def _repeats_fault(self, write: Write) -> bool:
        """Tells whether an origin's write ran the code, or loaded the file, that is to blame."""
        log = self.state.log
        if not (self.is_origin and (bad := self.first_bad)):
            return False
        if self.cause in ("code_change", "schema_change"):
            # The usual comparison passes over dates, and an edit may have changed nothing else.
            usual = [log.sql(one) for one in self.state.good_writes[-1:]]
            is_undone = log.sql(write) != log.sql(bad) and usual == [log.sql(write)]
            return not is_undone and (log.example(write), write.schema_id) == (log.example(bad), bad.schema_id)
        old, new = (log.catalog.recipe(one.recipe_id) for one in (bad, write))
        return self.cause == "bad_data" and not new.inputs and is_unedited(old.code, new.code)

    def mending_run(self) -> Write | None:
        """Finds the good run after which the table's readers got good data."""
        log, runs = self.state.log, self.good_runs
        if self.is_origin and self.mode == "view" and self.cause not in ("code_change", *DELAYS):
            return None  # Making a view again does not change the rows that it shows.
        # An outside load that says nothing of how it writes has most likely left the bad rows where they were.
        unproven = self.keeps_bad_rows is None and self.is_origin and (not self.is_delay or self.period is not None)
        may_keep = self.keeps_bad_rows is None and self.mode in PARTIAL and not self.is_delay
        periods = self._blocked_periods()
        if self.is_snapshot or not (self.keeps_bad_rows or unproven or may_keep or periods):
            return runs[0] if runs else None
        periods |= self.bad_periods()
        missing = set(periods)
        for count, write in enumerate(runs, 1):
            # Appending a period again fills a gap, but it does not remove bad rows.
            if periods and (self.is_delay or log.mode(write) != "append"):
                missing -= {write.nominal_start}
                if not missing and not (self.is_origin and self.cause == "stale" and self._has_gap(runs[:count])):
                    return write
            if log.mode(write) == "replace":
                return write
        return None

    def _blocked_periods(self) -> set[datetime]:
        """Lists the periods for which a task before this one in its DAG failed, so that this one could not run."""
        if not (self.is_delay and self.mode in PARTIAL and self.job and self.job.parent_id) or self.catches_up:
            return set()
        before = [one for one in self.inputs if one.job and one.job.parent_id == self.job.parent_id and one.is_origin]
        return {period for table in before for period in table.bad_periods()}

    def _has_gap(self, runs: list[Write]) -> bool:
        """Tells whether a period that was overdue at the last of these runs had still not been written."""
        earlier = sorted({one.nominal_start for one in self.state.good_writes if one.nominal_start})
        if len(earlier) < 2 or not (first := self.first_bad and self.first_bad.nominal_start):
            return False
        step = max(later - period for period, later in pairwise(earlier))
        written = sorted({first, *(one.nominal_start for one in runs if one.nominal_start)})
        written = [period for period in written if period >= first]
        next_overdue_at = self.since + (written[-1] - first) + step
        return next_overdue_at <= runs[-1].started_at or any(b - a > step * LONGEST_STEP for a, b in pairwise(written))

    def bad_periods(self) -> set[datetime]:
        """Lists the periods that were written or had failed before the first good run. It is empty if none is known."""
        if (first := self.first_bad) is None or first.nominal_start is None:
            return set()
        until = self.good_runs[0].started_at if self.good_runs else LATEST
        attempts = self.state.failures if self.is_origin and self.is_delay else self.writes
        later = (one.nominal_start for one in attempts if one.at >= first.at and one.started_at < until)
        return {first.nominal_start, *filter(None, later)}


def _missing_write(earlier: list[Write], due: datetime) -> Write | None:
    """Makes a stand-in for the write that did not come, for the period after the last real write."""
    periods = sorted({write.nominal_start for write in earlier if write.nominal_start})
    if not earlier:
        return None
    period = periods[-1] + (periods[-1] - periods[-2]) if len(periods) > 1 else None
    return earlier[-1]._replace(at=due, started_at=due, nominal_start=period, written=False)
