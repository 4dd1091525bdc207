"""The recent writes of one table: how each changed it, and whose rows it held at any time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable
from datetime import datetime
from operator import attrgetter

from lineage.graph.catalog import Catalog
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.flow import WriteMode, same_table
from lineage.sql.parameters import Parameters
from observe.monitors.rhythm import Rhythm
from observe.tracing.rows import Write

# A write of one of these modes is certain to keep the rows of other periods.
KEEPS_ROWS = ("append", "merge", "replace_part", "alter")
COMPARED = 6  # This many of each job's good writes are enough to tell its parameters from its code.
RHYTHM_WRITES = 400  # These cover two weeks of an hourly job.
time_of = attrgetter("at")


class WriteLog:
    def __init__(self, dataset_id: int, writes: list[Write], good_at: datetime | None, catalog: Catalog) -> None:
        self.dataset_id = dataset_id
        self.writes = writes  # These are oldest first.
        self.good_at = good_at
        self.catalog = catalog
        self.by_job: dict[int, list[Write]] = defaultdict(list)
        for write in writes:
            self.by_job[write.job_id].append(write)
        # The code of these writes is compared. The caller loads their recipes. Older writes only say what is usual.
        self.recent = {
            job: own[max(bisect_right(own, good_at, key=time_of) - COMPARED, 0) if good_at else 0 :]
            for job, own in self.by_job.items()
        }
        # These jobs ran more than one recipe, whether through an edit or through a parameter.
        self.varied = {job for job, own in self.recent.items() if len({write.recipe_id for write in own}) > 1}
        self._parameters: dict[int, Parameters] = {}
        self._rhythms: dict[tuple[int, datetime], Rhythm | None] = {}
        self._lineages: dict[tuple[int, int | None], WriteLineage] = {}
        self._examples: dict[int, Write] = {}
        self._by_code: dict[Hashable, Write] = {}

    def current(self, moment: datetime) -> Write | None:
        """Finds the last write that had ended by this time."""
        count = bisect_right(self.writes, moment, key=time_of)
        return self.writes[count - 1] if count else None

    def last_delivery(self, moment: datetime) -> Write | None:
        """Finds the last write that had brought data by this time, and did not only empty or alter the table."""
        count = bisect_right(self.writes, moment, key=time_of)
        return next((self.writes[index] for index in reversed(range(count)) if self.writes[index].delivered), None)

    def between(self, after: datetime | None, until: datetime) -> list[Write]:
        start = bisect_right(self.writes, after, key=time_of) if after else 0
        return self.writes[start : bisect_right(self.writes, until, key=time_of)]

    def before(self, write: Write) -> list[Write]:
        """Lists the same job's earlier writes, oldest first."""
        own = self.by_job[write.job_id]
        return own[: own.index(write, bisect_left(own, write.at, key=time_of))]

    def rhythm(self, last: Write) -> Rhythm | None:
        """Tells how often the job had written the table, up to and including this write."""
        key = (last.job_id, last.at)
        if key not in self._rhythms:
            times = [write.at for write in (*self.before(last)[-RHYTHM_WRITES:], last)]
            self._rhythms[key] = Rhythm(times) if len(times) > 1 else None
        return self._rhythms[key]

    def held(self, after: datetime | None, moment: datetime) -> dict[Write, bool]:
        """Lists the writes since `after` whose rows the table held at a moment, newest first.

        A write maps to False if a later write may have replaced the table, and otherwise to True.
        """
        found: dict[Write, bool] = {}
        replaced, certain = set[Hashable](), True
        for write in reversed(self.between(after, moment)):
            mode, part = self.mode(write), self.part(write)
            if part not in replaced and mode != "alter":
                found[write] = certain
            if mode in ("replace", "view"):
                break
            if mode == "replace_part" and part:
                replaced.add(part)
            # A job with no inputs loads data from outside, and such a job usually appends.
            certain &= mode in KEEPS_ROWS or not self.catalog.recipe(write.recipe_id).inputs
        return found

    def part(self, write: Write) -> Hashable:
        """Gives the partition, parameters or period that a write was for, or an empty value if none is known."""
        return (
            self.catalog.recipe(write.recipe_id).partition
            or (write.job_id in self.varied and self.parameters(write.job_id).values(self.sql(write)))
            or write.nominal_start
        )

    def mode(self, write: Write) -> WriteMode:
        return self.lineage(write).mode

    def may_rebuild(self, write: Write) -> bool:
        """A job that has inputs, and does not say how it writes, may well rebuild its table each time."""
        return not self.mode(write) and bool(self.lineage(write).inputs)

    def lineage(self, write: Write) -> WriteLineage:
        key = (write.recipe_id, write.schema_id)
        if key not in self._lineages:
            self._lineages[key] = self.catalog.lineage(self.dataset_id, self.example(write).recipe_id, write.schema_id)
        return self._lineages[key]

    def sql(self, write: Write) -> str:
        return self.catalog.sql_of(write.recipe_id)

    def example(self, write: Write) -> Write:
        """Gives the same write for all writes that ran the same code, so that the SQL is parsed once."""
        if write.recipe_id not in self._examples:
            recipe = self.catalog.recipe(write.recipe_id)
            varies = write.job_id in self.varied or write.recipe_id != self.recent[write.job_id][0].recipe_id
            code = self.parameters(write.job_id).code(self.sql(write)) if varies else write.recipe_id
            key = (write.job_id, code, recipe.inputs, recipe.mode, tuple(recipe.columns.items()), recipe.rows)
            self._examples[write.recipe_id] = self._by_code.setdefault(key, write)
        return self._examples[write.recipe_id]

    def parameters(self, job_id: int) -> Parameters:
        if job_id not in self._parameters:
            writes = self.recent[job_id] if job_id in self.varied else []
            runs = [(write.at, sql) for write in writes if (sql := self.sql(write))]
            self._parameters[job_id] = Parameters(runs if len({sql for _, sql in runs}) > 1 else [])
        return self._parameters[job_id]


def catches_up(lineage: WriteLineage) -> bool:
    """A job that looks up how far its own table goes makes up for a missed run by itself."""
    consulted = [table for table, role in lineage.flow.tables.items() if role == "consulted"] if lineage.flow else []
    return any(same_table(table, name) for table in consulted for name in lineage.target.names)


def is_compiled(lineage: WriteLineage) -> bool:
    """A tool that sends a bare SELECT, and says apart from it how the table is written, has made it from a template."""
    return bool(lineage.recipe.mode and lineage.flow and not lineage.flow.mode)


def is_generated(lineage: WriteLineage) -> bool:
    """A model that reads nothing, such as a calendar, has no data but its own SQL."""
    return is_compiled(lineage) and bool(lineage.flow and lineage.flow.is_settled and not lineage.flow.tables)
