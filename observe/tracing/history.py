"""What was known of each table at the time that it was read. Loaded in bulk, a level of the graph at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Any

from lineage.graph.catalog import Catalog
from lineage.graph.write_lineage import WriteLineage
from lineage.store.bulk import latest, onward, select
from lineage.store.models import Edge, Job, Observation, Output, Run
from lineage.store.models.graph import FINISHED
from observe.quality.models import Check, CheckTable, Result
from observe.quality.rows import in_order
from observe.tracing.answer import Ref
from observe.tracing.leads import Place

# Checks often run in a sweep after the loads, so evidence of a version can come this long after it was read.
HORIZON = timedelta(hours=6)
DEPTH = 8  # versions and results that make up what is usual
INSTANT = timedelta(microseconds=1)

OUTPUT_COLUMNS = "job_id run_id started_at at row_count schema_id recipe_id streaming"
CHECK_COLUMNS = "id name column category kind content job_id"
RESULT_COLUMNS = "at read_at root_id run_id outcome expected actual severity definition_id"


@dataclass
class Version:
    """The state of a table when it was read, beside its state when it was read for the last pass."""

    place: Place
    writes: list[Any]  # up to the reading, newest first
    earlier: list[Any]  # up to the good reading, newest first
    failure: Any = None  # an attempt to write it that failed since, and was not made good before the reading
    successor: Any = None  # the next write
    declared: list[Any] = field(default_factory=list)  # edges, where no write was ever reported
    lineages: list[tuple[Any, WriteLineage]] = field(default_factory=list)  # of each job that made this version

    @cached_property
    def write(self) -> Any:
        return self.writes[0] if self.writes else None

    @cached_property
    def replaced_at(self) -> datetime | None:
        return self.successor.at if self.successor else None

    @cached_property
    def is_view(self) -> bool:
        return any(lineage.view for _, lineage in self.lineages)

    @cached_property
    def live(self) -> bool:
        """Its content changes without a write: a view, or a table that no job is known to write."""
        return self.write is None or self.is_view

    @cached_property
    def unchanged(self) -> bool:
        return not self.live and self.place.good is not None and self.write.at <= self.place.good.start

    @cached_property
    def since(self) -> datetime:
        """When the content that was read came to be."""
        return self.place.read.start if self.live else self.write.at

    @cached_property
    def good_since(self) -> datetime | None:
        if self.place.good is None:
            return None
        return self.earlier[0].at if self.earlier and not self.live else self.place.good.start

    @cached_property
    def until(self) -> datetime:
        """The end of the time in which a check or a measurement can speak of this version."""
        limit = self.place.read.end + HORIZON
        return min(limit, self.replaced_at - INSTANT) if self.replaced_at and not self.live else limit

    @cached_property
    def usual_gap(self) -> timedelta | None:
        """Between two writes by the job that wrote this version."""
        job = self.write.job_id
        times = [row.at for row in self.writes if row.job_id == job]
        gaps = [(later - earlier).total_seconds() for later, earlier in pairwise(times)]
        return timedelta(seconds=median(gaps)) if gaps else None

    def before(self, write: Any) -> list[Any]:
        """The same job's writes up to the good reading."""
        return [row for row in self.earlier if row.job_id == write.job_id]


class History:
    """A cache too: traces that share one reuse each other's loads."""

    def __init__(self) -> None:
        self.catalog = Catalog()
        self.versions: dict[Place, Version] = {}
        self.checks: dict[int, list[Any]] = {}  # by dataset
        self.results: dict[tuple[int, datetime], list[Any]] = {}  # by check and time limit, oldest first
        self.observations: dict[tuple[int, datetime], list[Any]] = {}  # newest first
        self.metrics: dict[tuple[int, datetime], list[Any]] = {}
        self.jobs: dict[int, Ref] = {}
        self._runs: dict[int, Any] = {}
        # The check or job being traced with the time that it failed, which is no evidence for itself, and its tables.
        self.subject: tuple[int, datetime] | None = None
        self.failed_tables: set[int] = set()
        self.failed_run: int | None = None

    def load_versions(self, places: Iterable[Place]) -> None:
        wanted = {place for place in places if place not in self.versions}
        if not wanted:
            return
        reads = {(place.dataset_id, place.read.start) for place in wanted}
        writes = latest(Output, OUTPUT_COLUMNS, "dataset_id", reads, DEPTH + 1, "written")
        attempts = latest(Output, f"{OUTPUT_COLUMNS} state", "dataset_id", reads, 1, "state <> 'aborted'")
        nexts = onward(Output, OUTPUT_COLUMNS, "dataset_id", {(key, at + INSTANT) for key, at in reads}, 1, "written")

        versions = []
        for place in wanted:
            key = (place.dataset_id, place.read.start)
            version = Version(place, list(writes[key]), [])
            for row in nexts[key[0], key[1] + INSTANT]:
                if row.streaming and row.started_at <= place.read.start:
                    version.writes.insert(0, row._replace(at=place.read.start))
                else:
                    version.successor = row
            for row in attempts[key]:
                if row.state == "failed" and (not version.write or row.at > version.write.at):
                    version.failure = row
            versions.append(version)
        self._load_earlier(versions)
        self._wire(versions)
        self.versions |= {version.place: version for version in versions}

    def _load_earlier(self, versions: list[Version]) -> None:
        short = {}
        for version in versions:
            if good := version.place.good:
                version.earlier = [row for row in version.writes if row.at <= good.start]
                if len(version.earlier) < DEPTH - 2 and len(version.writes) > DEPTH:
                    short[version.place] = (version.place.dataset_id, good.start)
        found = latest(Output, OUTPUT_COLUMNS, "dataset_id", set(short.values()), DEPTH, "written")
        for version in versions:
            if version.place in short:
                version.earlier = found[short[version.place]]

    def _wire(self, versions: list[Version]) -> None:
        unwritten = {version.place.dataset_id for version in versions if not version.writes}
        edges = defaultdict(list)
        # Only a declaration has the stamp of a write, and no write. A run that failed says nothing of the data.
        for edge in sorted(
            select(
                Edge,
                "dataset_id job_id recipe_id first_seen",
                "dataset_id",
                unwritten,
                f"writes AND stamp >= {FINISHED}",
            )
        ):
            edges[edge.dataset_id].append(edge)
        makers = {}
        for version in versions:
            if not version.writes and not version.replaced_at:
                version.declared = edges[version.place.dataset_id]
            # Several jobs may share a table: each one that wrote to it since the last pass had a hand in this version.
            since = version.earlier[0].at if version.earlier else version.write and version.write.at - INSTANT
            makers[version.place] = list(
                {row.job_id: row for row in reversed(version.writes) if row.at > since or row is version.write}.values()
            )

        catalog = self.catalog
        rows = [
            row
            for version in versions
            for write in makers[version.place]
            for row in (write, *version.before(write)[:1])
        ]
        rows += [version.failure for version in versions if version.failure]
        catalog.load_tables(version.place.dataset_id for version in versions)
        catalog.load_recipes(
            row.recipe_id for row in rows + [edge for version in versions for edge in version.declared]
        )
        catalog.load_schemas(
            row.schema_id for row in rows + [row for version in versions for row in version.earlier[:1]]
        )
        for version in versions:
            key = version.place.dataset_id
            version.lineages = [
                (row, catalog.lineage(key, row.recipe_id, row.schema_id)) for row in reversed(makers[version.place])
            ]
            version.lineages += [(None, catalog.lineage(key, edge.recipe_id)) for edge in version.declared]

    def load_checks(self, dataset_ids: Collection[int]) -> None:
        wanted = set(dataset_ids) - self.checks.keys()
        links = set(select(CheckTable, "dataset_id quality_check_id", "dataset_id", wanted))
        checks = {row.id: row for row in select(Check, CHECK_COLUMNS, "id", {check for _, check in links})}
        self.checks |= {key: [] for key in wanted}
        for dataset, check in sorted(links):
            if check in checks:
                self.checks[dataset].append(checks[check])

    def load_results(self, keys: Iterable[tuple[int, datetime]]) -> None:
        wanted = set(keys) - self.results.keys()
        found = latest(Result, RESULT_COLUMNS, "quality_check_id", wanted, DEPTH + 2, "outcome IN ('passed', 'failed')")
        self.results |= {key: in_order(rows) for key, rows in found.items()}

    def load_observations(self, versions: Collection[Version]) -> None:
        """The schemas that readers saw, and the counts that checks measured."""
        keys = {
            (version.place.dataset_id, read.end)
            for version in versions
            for read in (version.place.read, version.place.good)
            if read
        }
        found = latest(
            Observation,
            "subject at schema_id",
            "dataset_id",
            keys - self.observations.keys(),
            1,
            "schema_id IS NOT NULL",
        )
        self.observations |= found
        self.catalog.load_schemas(row.schema_id for rows in found.values() for row in rows)
        keys = {(version.place.dataset_id, version.until) for version in versions} - self.metrics.keys()
        self.metrics |= latest(
            Observation, "subject at row_count null_counts", "dataset_id", keys, DEPTH + 2, "measured"
        )

    def load_names(self, versions: Iterable[Version]) -> None:
        rows = [row for version in versions for row in (*version.writes[:3], version.failure, *version.declared) if row]
        self.load_jobs(row.job_id for row in rows)

    def load_jobs(self, ids: Iterable[int]) -> None:
        rows = select(Job, "id namespace name", "id", set(ids) - self.jobs.keys())
        self.jobs |= {row.id: Ref(str(row.id), row.namespace, row.name) for row in rows}

    def job(self, key: int) -> Ref:
        if key not in self.jobs:
            self.load_jobs([key])
        return self.jobs.get(key) or Ref(str(key), "", "a job that is no longer stored")

    def dataset(self, key: int) -> Ref:
        if key not in self.catalog.datasets:
            self.catalog.load_tables([key])
        row = self.catalog.datasets.get(key)
        return Ref(str(key), row.namespace, row.name) if row else Ref(str(key), "", "a table that is no longer stored")

    def run(self, key: int) -> Any:
        if key not in self._runs:
            self._runs[key] = next(iter(select(Run, "sent_id root_id error", "id", [key])), None)
        return self._runs[key]

    def same_pipeline_run(self, run_id: int | None, result: Any) -> bool:
        run = run_id and self.run(run_id)
        return bool(run and run.root_id == result.root_id)

    def subjects(self) -> set[int]:
        """The runs, and the datasets of dataset events, that anything loaded came from."""
        outputs = [
            row for one in self.versions.values() for row in (*one.writes, *one.earlier, one.failure, one.successor)
        ]
        results = [row for rows in self.results.values() for row in rows]
        seen = [row for rows in (*self.observations.values(), *self.metrics.values()) for row in rows]
        return {row.run_id for row in outputs + results if row} | {row.subject for row in seen}
