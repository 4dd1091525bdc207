"""Chooses the query that would show whether a table has the defect that a trace suspects there."""

import re
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from django.utils.functional import cached_property

from lineage.events.datasets import column_key
from lineage.events.measurements import ColumnProfile, Profile
from lineage.events.producers import producer_named
from lineage.graph.write_lineage import WriteLineage
from observe.monitors.baselines.volume import is_growing
from observe.monitors.profiles import profiles_before
from observe.tracing import probes
from observe.tracing.evidence.counts import measurements
from observe.tracing.hypotheses import RANGE_DEFECTS, Hypothesis
from observe.tracing.limits import failing_rows, possible_limits
from observe.tracing.probes import Probe, Test
from observe.tracing.rows import FailedCheck
from observe.tracing.scoring import Reached
from observe.tracing.walk import Walk
from observe.warehouses.catalogue import TIME_KINDS
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.finder import Finder
from observe.warehouses.specs import UNLISTED, TableSettings, settings_of
from observe.warehouses.tables import ALL_ROWS, Allowed, Rows, Table

EARLIER_WINDOWS = 14
DIMENSION = re.compile(r"(\w+) ?= ?'?([\w:. -]+)'?")


class Link(NamedTuple):
    """One step from a table to one of its inputs."""

    below: Reached
    above: Hypothesis
    lineages: list[WriteLineage]  # These are the versions of the code that read the input.

    def source_of(self, column: str | None) -> str | None:
        """Finds the input's column that this column copies. With no SQL, that is the column of the same name."""
        for lineage in self.lineages if column else ():
            feeds = lineage.feeds(column or "")
            if feeds is None:
                return column
            for feed in (feed for feed in feeds if feed.dataset_id == self.above.table.dataset_id):
                if feed.use == "copied" or (lineage.flow is None and feed.column == column):
                    return feed.column
        return None

    @property
    def has_sql(self) -> bool:
        return all(lineage.flow for lineage in self.lineages)

    @property
    def drops_rows(self) -> bool:
        """A filter or a grouping may have kept the bad rows of the input from coming through."""
        return any(lineage.flow and (lineage.flow.filters or lineage.flow.grouping) for lineage in self.lineages)

    def join(self) -> tuple[str, int, str] | None:
        """If the input is joined by one key, gives that key, and the table and column that refer to the key."""
        dataset = self.above.table.dataset_id
        for lineage in (one for one in self.lineages if one.roles.get(dataset) in ("inner", "outer")):
            keys = {(key.dataset_id, key.column) for key in lineage.keys if key.use == "join"}
            own, others = [column for key, column in keys if key == dataset], [one for one in keys if one[0] != dataset]
            referring = [one for one in others if [one[1]] == own] or others
            if len(own) == len(referring) == 1:
                return own[0], *referring[0]
        return None


def links_to(reached: Reached) -> list[Link]:
    """Lists the steps in order from the failure."""
    links = []
    for below, above in pairwise(reversed(reached.path())):
        lineages, read = [one.lineage for one in below.examined.state.branches], above.hypothesis.table.dataset_id
        links.append(Link(below, above.hypothesis, [one for one in lineages if read in one.inputs]))
    return links


def carried(column: str | None, links: list[Link]) -> str | None:
    """Follows a column up through copies of it."""
    for link in links:
        column = link.source_of(column)
    return column


class Planner:
    """Plans the queries about one failure. `failed` is None if the failure is an anomaly."""

    def __init__(self, finder: Finder, failed: FailedCheck | None) -> None:
        self.finder, self.failed = finder, failed
        self._allowed: dict[Hypothesis, Allowed | None] = {}

    def probe_for(self, reached: Reached, walk: Walk) -> Probe | None:
        """Gives None if no query could show the defect."""
        suspect = Suspect(reached, walk, self)
        match suspect.sought.defect, suspect.sought.column:
            case "stale", _:
                return suspect.old_rows()
            case "lost" | "extra", _:
                return suspect.missing_keys() or suspect.size()
            case "nulls", str(column):
                return suspect.nulls(column)
            case "duplicates", str(column):
                return suspect.duplicates(column)
            case defect, str(column) if defect in (*RANGE_DEFECTS, "values"):
                return suspect.outside(column) or suspect.shift(column)
        return None

    def allowed(self, failing: "Suspect") -> Allowed | None:
        """Finds the values that the failed check allows. A guess is kept only if it finds the rows that failed."""
        sought, failed = failing.sought, self.failed
        if sought not in self._allowed and failed and sought.column == column_key(failed.check.column):
            self._allowed[sought], reported = None, failing_rows(failed.check, failed.result)
            for allowed in possible_limits(failed.check, failed.result):
                if not allowed.bounds or failing.table.has(sought.column, ["number"]):
                    found = probes.Outside(sought.column, allowed).run(failing.table, failing.rows, self.finder)
                    if found.present and (reported in (None, *found.counts) or failing.rows.is_part):
                        self._allowed[sought] = allowed
                        break
        return self._allowed.get(sought)


class Suspect:
    """Builds the probes for one hypothesis."""

    def __init__(self, reached: Reached, walk: Walk, planner: Planner) -> None:
        self.reached, self.walk, self.planner = reached, walk, planner
        self.sought, self.links = reached.hypothesis, links_to(reached)
        self.state = reached.examined.state

    @property
    def table(self) -> Table:
        return self.planner.finder.table(self.sought.table.dataset_id)

    @cached_property
    def failing(self) -> "Suspect":
        """The table that failed, where the path begins."""
        return Suspect(self.reached.path()[-1], self.walk, self.planner) if self.links else self

    def probe(self, test: Test, rows: Rows, blames: bool | None = None, clears: bool = True) -> Probe:
        if blames is None:
            # Filters matter only between this table and the nearest table downstream that is known to be bad.
            signs = [at for at, link in enumerate(self.links) if link.below.examined.is_bad]
            blames = not any(link.drops_rows for link in self.links[max(signs, default=0) :])
        return Probe(key=self.sought.key, test=test, rows=rows, blames=blames, clears=clears and not rows.after)

    def nulls(self, column: str) -> Probe:
        if before := self._measured_before(column):
            profile, usual = before
            rows = self._as_profiled(profile) if usual.nulls else self.rows
            return self.probe(probes.Nulls(column, usual.nulls / profile.rows), rows, True, not usual.nulls)
        earlier = measurements(self.state, self.walk.history)[1]
        counts = [((row.null_counts or {}).get(column), row.row_count) for row in earlier]
        shares = [nulls / total for nulls, total in counts if total and nulls is not None]
        if shares:
            return self.probe(probes.Nulls(column, max(shares)), self.rows, True, not max(shares))
        if not self.planner.failed and self.recent:  # The column is known to have some nulls, so only a rise counts.
            total, columns = self.table.profile([column], self._before(self.recent))
            return self.probe(probes.Nulls(column, columns[column].nulls / (total or 1)), self.recent, True)
        return self.probe(probes.Nulls(column), self.rows, None if self.planner.failed else False)

    def duplicates(self, column: str) -> Probe:
        """Many keys always repeat. They are a defect only if they did not before, or would have failed the check."""
        if (before := self._measured_before(column)) and before[1].distinct is not None:
            profile, usual = before
            share = (profile.rows - usual.nulls - (usual.distinct or 0)) / profile.rows
            return self.probe(probes.Duplicates(column, share), self._as_profiled(profile), True, not share)
        is_exposed = self.planner.failed and not any(link.drops_rows for link in self.links)
        return self.probe(probes.Duplicates(column, 0.0 if is_exposed else None), self.rows)

    def outside(self, column: str) -> Probe | None:
        try:
            allowed = self.planner.allowed(self.failing)
        except UnavailableError:
            raise
        except NoAnswerError:
            if not self.links:
                raise
            return None
        if allowed and carried(self.failing.sought.column, self.links) == column:
            has_sql = all(link.has_sql for link in self.links)
            return self.probe(probes.Outside(column, allowed), self.rows, None if has_sql else False, has_sql)
        # Only a floor of zero survives arithmetic: a negative result mostly comes from a negative input.
        if allowed and allowed.bounds in (((">=", 0),), ((">", 0),)) and self.table.has(column, ["number"]):
            return self.probe(probes.Outside(column, allowed), self.rows, clears=False)
        return None

    def shift(self, column: str) -> Probe | None:
        if self.sought.defect == "values" or not self.table.has(column, ["number"]):
            return None
        side = self.sought.defect if self.sought.defect in ("low", "high") else ""
        if before := self._measured_before(column):
            return self.probe(probes.Shift(column, side, before[1]), self._as_profiled(before[0]), True, False)
        if self.recent:
            usual = self.table.profile([column], self._before(self.recent), values=True)[1][column]
            return self.probe(probes.Shift(column, side, usual), self.recent, True, False)
        return self.probe(probes.Shift(column, side, None), self.rows)

    def size(self) -> Probe | None:
        side = "low" if self.sought.defect == "lost" else "high"
        if self.recent:
            return self.probe(probes.Size(side), self.recent, False, False)
        earlier = measurements(self.state, self.walk.history)[1][::-1]
        sizes = [float(row.row_count) for row in earlier if row.row_count is not None]
        if len(sizes) < 2 or is_growing(sizes):
            return None
        return self.probe(probes.Size(side, sizes), ALL_ROWS, True, False)

    def old_rows(self) -> Probe | None:
        failing, window = self.failing, self.failing.sought.table.window
        start = failing.sought.column if failing.table.has(failing.sought.column, TIME_KINDS) else failing.time_column
        column = carried(start, self.links)
        if not (start and column and self.table.has(column, TIME_KINDS)):
            return None
        limit = failing.table.newest(start, window.last.start)
        if limit is None or limit > (window.good or window.last).start:
            return None  # The table is no longer as it was when it failed.
        return self.probe(probes.Newest(column, limit), ALL_ROWS, True, not self.state.live)

    def missing_keys(self) -> Probe | None:
        """A missing key may instead be a wrong key in the table that refers to it, so this finding is never firm."""
        keys = self._referential_keys() if self.sought.defect == "lost" else None
        for link in self.links if self.sought.defect == "lost" else ():
            column = keys and link.source_of(keys[0])
            keys = (column, *keys[1:]) if keys and column else link.join() if link.above.defect == "lost" else None
        if not keys or keys[0] not in self.table.entry.columns:
            return None
        return self.probe(probes.MissingKeys(*keys), ALL_ROWS, False)

    def _referential_keys(self) -> tuple[str, int, str] | None:
        failed, parent = self.planner.failed, self.failing
        if not failed or failed.check.category != "referential" or parent.sought.defect != "lost":
            return None
        own = column_key(failed.check.column)
        names = [
            *producer_named(failed.check.tool).arguments_in_name(failed.check.name, failed.check.column),
            own,
            "id",
        ]
        key = next((name for name in map(column_key, names) if name in parent.table.entry.columns), None)
        is_other_table = parent.sought.table.dataset_id != failed.table_id
        return (key, failed.table_id, own) if key and own and is_other_table else None

    @cached_property
    def rows(self) -> Rows:
        """All rows, unless the table is so large that only the failed partition or the recent rows may be read."""
        if not self.table.is_large:
            return ALL_ROWS
        text = self.planner.failed.result.partition if self.planner.failed else ""
        parts = [DIMENSION.fullmatch(part.strip()) for part in re.split(r"[,/]| AND ", text)]
        pairs = tuple((column_key(part[1]), part[2]) for part in parts if part)
        if len(pairs) == len(parts) and all(column in self.table.entry.columns for column, _ in pairs):
            return Rows(partition=pairs)
        return self.recent or ALL_ROWS

    @cached_property
    def recent(self) -> Rows | None:
        """The rows that can have come since the data was good, rounded to the table's measuring window."""
        if not self.time_column:
            return None
        window, size = self.sought.table.window, self._time_settings[1]
        spans = max(1, round((window.last.start - window.good.start) / size)) if window.good else 1
        return self.table.recent(self.time_column, spans * size, window.last.start)

    @property
    def time_column(self) -> str | None:
        column = self._time_settings[0]
        return column if self.table.has(column, TIME_KINDS) else None

    @cached_property
    def _time_settings(self) -> tuple[str | None, timedelta]:
        """A table with no time column of its own takes the column that a table downstream copies as its own."""
        steps: list[tuple[Link | None, Hypothesis]] = [(None, self.failing.sought)]
        column, size = None, UNLISTED.window
        for link, sought in [*steps, *((link, link.above) for link in self.links)]:
            column, own = link.source_of(column) if link else None, self._settings(sought)
            if own.time_column:
                column, size = own.time_column, own.window
        return column, size

    def _settings(self, sought: Hypothesis) -> TableSettings:
        found = self.planner.finder.covering(sought.table.dataset_id)
        return settings_of(*found[0]) if found else UNLISTED

    def _before(self, rows: Rows) -> Rows:
        assert rows.after
        return Rows(rows.time_column, rows.after - EARLIER_WINDOWS * self._time_settings[1], rows.after)

    def _as_profiled(self, profile: Profile) -> Rows:
        return (profile.time_column and self.recent) or self.rows

    def _measured_before(self, column: str) -> tuple[Profile, ColumnProfile] | None:
        """Finds the last figures of a column from when the data was good."""
        if not (good := self.sought.table.window.good):
            return None
        profiles = profiles_before(self.sought.table.dataset_id, good.end)
        return next(((one, one.columns[column]) for one in profiles if column in one.columns), None)
