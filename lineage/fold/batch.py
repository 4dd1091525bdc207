"""Merges facts in memory by key, so that a batch takes the same few statements however many events it has."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any
from zlib import crc32

from lineage.core.ids import make_id, run_key
from lineage.core.names import DatasetName
from lineage.events.datasets import read_lifecycle, read_metrics, read_schema, read_symlinks
from lineage.events.event import EventDataset, JobName, ParsedEvent
from lineage.events.facts import OutputFact, Recipe, RunFact, Synonym
from lineage.events.values import Json, microseconds
from lineage.store.documents import DocumentBatch
from lineage.store.models.graph import FINISHED, IMPLIED

Row = dict[str, Any]

# These describe one run's use of a dataset, wherever a producer puts them.
RUN_FACETS = {
    "dataQualityAssertions",
    "greatExpectations_assertions",
    "dataQualityMetrics",
    "outputStatistics",
    "subset",
}


class Batch:
    def __init__(self) -> None:
        self.documents = DocumentBatch()
        self.since: dict[int, datetime] = {}  # This is the earliest event time that changed, by name id or job id.
        self.names: dict[int, Row] = {}
        self.jobs: dict[int, JobName] = {}
        self.links: dict[int, Row] = {}
        self.dependencies: dict[int, Row] = {}
        self.facets: dict[tuple[int, str], tuple[datetime, int, Any]] = {}
        self.edges: dict[int, Row] = {}
        self.runs: dict[int, Row] = {}
        self.outputs: list[Row] = []
        self.observations: list[Row] = []

    def add_event(self, event: ParsedEvent) -> None:
        """Adds what one event says apart from the rest of its run: spellings, symlinks and the latest facets."""
        if event.job and not event.task:
            self._add_facets(self.add_job(event.job, event.at), event.job_facets, event)
        partial = "dbt_version" in event.run_facets or "/integration/dbt" in event.producer
        for mention in (*event.inputs, *event.outputs, *filter(None, [event.dataset])):
            self.add_name(mention.name, event.at, event.at)
            facets = mention.facets
            if "symlinks" in facets:
                self._add_synonyms(read_symlinks(mention), event.at, event.at)
            if partial and (schema := read_schema(mention.facet("schema"), True)) and schema.partial:
                facets = {"~documented" if name == "schema" else name: value for name, value in facets.items()}
            self._add_facets(mention.id, facets, event)
        if event.dataset:
            self._add_static(event.dataset, event)

    def add_name(self, name: DatasetName, first: datetime, last: datetime, rank: int = 0) -> None:
        spelled = rank + microseconds(first) * 128 + crc32((name.namespace + name.name).encode()) % 128
        key = name.id
        row = self.names.get(key)
        if row is None:
            self.names[key] = {"id": key, **name._asdict(), "spelled": spelled, "first_seen": first, "last_seen": last}
            return
        if spelled < row["spelled"]:
            row.update(name._asdict(), spelled=spelled)
        row["first_seen"], row["last_seen"] = min(row["first_seen"], first), max(row["last_seen"], last)

    def add_job(self, job: JobName, at: datetime) -> int:
        key = job.id
        self.jobs[key] = job
        self.touch(key, at)
        return key

    def touch(self, key: int, at: datetime) -> None:
        if key not in self.since or at < self.since[key]:
            self.since[key] = at

    def add_run(self, run: RunFact, subject: int) -> None:
        """Adds one attempt. A later attempt of the same run replaces its run row, and keeps its outputs and
        observations.
        """
        job, recipes = run.job.id, self.add_lineage(run)
        self.runs[subject] = self._run_row(run, subject, job)
        for step in run.steps:
            row = self._run_row(step, run_key(step.run_id), job)
            if row["id"] != subject:
                self.runs[row["id"]] = row | {"step": step.job.name}
        if run.parent:
            self._derive(job, "parent", run.at, self.add_job(run.parent.job, run.started_at))
        for key, output in run.outputs.items():
            self._add_output(run, output, subject, job, recipes[key])
        for mention in run.inputs.values():
            self._observe(mention, subject, run.at, run.partial_schemas)
        if run.state == "completed":
            for name in run.renamed:
                self._derive(name.id, "dropped", run.at, True)

    def add_lineage(self, run: RunFact) -> dict[int, int]:
        """Adds the edges of a run or of a job's declaration. Returns the recipe id of each output."""
        job, sql_id = self.add_job(run.job, run.started_at), self.documents.put(run.sql) if run.sql else None
        for name, value in (("schedule", run.schedule), ("integration", run.integration)):
            if value:
                self._derive(job, name, run.at, value)
        if run.tags is not None:
            for key in (job, *run.outputs):
                self._derive(key, "tags", run.at, sorted(run.tags))
        for waiting, upstream in run.dependencies:
            if waiting != upstream:
                ends = {"job_id": self.add_job(waiting, run.at), "upstream_id": self.add_job(upstream, run.at)}
                _seen(self.dependencies, ends, run.at)
        self._add_synonyms(run.synonyms, run.started_at, run.at)
        for mention in run.inputs.values():
            self._add_edge(job, mention, run, False, None, None)

        every_input = tuple(sorted(run.inputs))
        plain: dict[tuple[str, str], int] = {}
        recipes = {}
        for key, output in run.outputs.items():
            inputs = every_input if output.sources is None else output.sources
            manner, dialect = (output.mode, output.partition), run.dialect if sql_id else ""
            recipe = Recipe(inputs, sql_id, dialect, output.columns, output.rows, *manner)
            if output.columns or output.rows or output.sources is not None:
                recipes[key] = self.documents.put(recipe)
            else:  # Outputs that are made alike share one recipe, which matters where a job has a thousand of them.
                recipes[key] = plain[manner] = plain.get(manner) or self.documents.put(recipe)
            self._add_edge(job, output.mention, run, True, output.sources, recipes[key])
            self._derive(key, "writer", output.mention.last_at, job)
        return recipes

    def _add_edge(
        self,
        job: int,
        mention: EventDataset,
        run: RunFact,
        writes: bool,
        sources: tuple[int, ...] | None,
        recipe: int | None,
    ) -> None:
        if mention.implied or mention.id not in self.names:
            self.add_name(mention.name, mention.first_at, mention.last_at, IMPLIED)
        self.touch(mention.id, run.started_at)
        # The recipe of a finished run outranks that of a later run which has only begun. Within one run, the recipe
        # from more events wins.
        stamp = (
            run.written * FINISHED + microseconds(run.at) // 1000 * 4096 + min(run.event_count, 4095) if writes else 0
        )
        row = self.edges.setdefault(
            key := make_id("edge", job, mention.id, writes),
            {"id": key, "job_id": job, "name_id": mention.id, "writes": writes, "sources": sources, "recipe_id": recipe}
            | {"stamp": stamp, "first_seen": mention.first_at, "last_seen": mention.last_at},
        )
        if writes and (stamp, recipe) > (row["stamp"], row["recipe_id"]):
            row.update(sources=sources, recipe_id=recipe, stamp=stamp)
        row["first_seen"], row["last_seen"] = (
            min(row["first_seen"], mention.first_at),
            max(row["last_seen"], mention.last_at),
        )

    def _add_output(self, run: RunFact, output: OutputFact, subject: int, job: int, recipe: int) -> None:
        mention = output.mention
        if output.drops:
            if run.state == "completed":
                self._derive(mention.id, "dropped", run.at, True)
            return
        schema = read_schema(mention.facet("schema"), run.partial_schemas)
        self.outputs.append(
            {
                "name_id": mention.id,
                "job_id": job,
                "run_id": subject,
                "state": run.state,
                "written": run.written,
                "streaming": run.streaming,
                "started_at": run.started_at,
                "at": run.at,
                "nominal_start": run.nominal_start,
                "nominal_end": run.nominal_end,
                "row_count": output.row_count,
                "schema_id": schema and self.documents.put(schema),
                "recipe_id": recipe,
            }
        )
        if mention.facet("dataQualityMetrics"):
            self._observe(mention, subject, run.at, run.partial_schemas)

    def _observe(self, mention: EventDataset, subject: int, at: datetime, partial: bool = False) -> None:
        if not (mention.facets or mention.run_facets):
            return
        schema = read_schema(mention.facet("schema"), partial)
        rows, nulls = read_metrics(mention)
        if schema or nulls or rows is not None:
            self.touch(mention.id, at)
            self.observations.append(
                {
                    "name_id": mention.id,
                    "subject": subject,
                    "at": at,
                    "schema_id": schema and self.documents.put(schema),
                }
                | {"row_count": rows, "null_counts": nulls or None, "measured": bool(nulls) or rows is not None}
            )

    def _add_static(self, mention: EventDataset, event: ParsedEvent) -> None:
        self._observe(mention, event.subject, event.at)
        if change := read_lifecycle(mention):
            self._derive(mention.id, "dropped", event.at, change == "DROP")

    def _add_facets(self, subject: int, facets: Json, event: ParsedEvent) -> None:
        self.touch(subject, event.at)
        for name, value in facets.items():
            if name not in RUN_FACETS and type(value) is dict:
                self._offer(subject, name, event.at, event.tie, None if value.get("_deleted") else value)

    def _derive(self, subject: int, name: str, at: datetime, value: object) -> None:
        self._offer(subject, f"~{name}", at, crc32(repr(value).encode()), value)

    def _offer(self, subject: int, name: str, at: datetime, tie: int, value: object) -> None:
        known = self.facets.get((subject, name))
        if known is None or (at, tie) > known[:2]:
            self.facets[subject, name] = (at, tie, value)

    def _add_synonyms(self, synonyms: Iterable[Synonym], first: datetime, last: datetime) -> None:
        for name, other, nickname in synonyms:
            for implied in (name, other):
                self.add_name(implied, first, last, IMPLIED)
                self.touch(implied.id, first)
            _seen(self.links, {"name_id": name.id, "other_id": other.id, "nickname": nickname}, last)

    def _run_row(self, run: RunFact, key: int, job: int) -> Row:
        verdicts = {result.outcome for result in run.results}
        return {
            "id": key,
            "sent_id": run.run_id,
            "job_id": job,
            "step": "",
            "parent_id": run.parent and run_key(run.parent.run_id),
            "root_id": run_key(run.parent.root_run_id) if run.parent else key,
            "state": run.state,
            "started_at": run.started_at,
            "ended_at": None if run.state == "running" else run.at,
            "at": run.at,
            "nominal_start": run.nominal_start,
            "nominal_end": run.nominal_end,
            "try_number": run.try_number,
            "map_index": run.map_index,
            "will_retry": run.will_retry,
            "has_results": bool(verdicts & {"passed", "failed"}),
            "explained": run.explained or bool(verdicts & {"failed", "error", "skipped"}),
            "child_failed": False,
            "error": run.error,
            "log_url": run.log_url,
            "sql_id": self.documents.put(run.sql) if run.sql else None,
            "inputs": list(run.inputs),
            "outputs": list(run.outputs),
            "task_states": run.task_states,
        }


def _seen(rows: dict[int, Row], row: Row, at: datetime) -> None:
    key = make_id(*row.values())
    known = rows.setdefault(key, row | {"id": key, "last_seen": at})
    known["last_seen"] = max(known["last_seen"], at)
