"""Merges facts in memory by key, so that a batch takes the same few statements however many events it has."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any
from zlib import crc32

from msgspec import to_builtins
from msgspec.structs import asdict

from lineage.core.ids import make_id, run_key
from lineage.core.names import DatasetName
from lineage.events.attempts import ASSERTIONS
from lineage.events.datasets import (
    dropped_names,
    previous_name,
    read_lifecycle,
    read_metrics,
    read_schema,
    read_symlinks,
)
from lineage.events.event import EventDataset, JobName, ParsedEvent
from lineage.events.exposures import DERIVED_FACET
from lineage.events.facts import OutputFact, Recipe, RunFact, Schema, Synonym
from lineage.events.labels.jobs import label_of_test
from lineage.events.measurements import MEASUREMENT, Profile, day_of, is_measurement, is_own, read_profile
from lineage.events.schemas import DEFINING_MODES
from lineage.events.values import EARLIEST, Json, mapping
from lineage.store.documents import DocumentBatch
from lineage.store.models.graph import IMPLIED, LISTED, edge_stamp
from lineage.store.models.history import STATED, WAREHOUSE

Row = dict[str, Any]


# These describe one run's use of a dataset, wherever a producer puts them.
RUN_FACETS = {ASSERTIONS, "dataQualityMetrics", "outputStatistics", "subset"}
READ: Row = {"sources": None, "recipe_id": None, "stamp": 0, "delivers": False}


class Batch:
    def __init__(self) -> None:
        self.documents = DocumentBatch()
        self.since: dict[int, datetime] = {}  # This is the earliest event time that changed, by name id or job id.
        self.live_at: datetime | None = None  # If the events now being added are live, this is when they were accepted.
        self.first_live_at: dict[int, datetime] = {}  # This holds the earliest `live_at` of each id in `since`.
        self.names: dict[int, Row] = {}
        self.jobs: dict[int, JobName] = {}
        self.links: dict[int, Row] = {}
        self.dependencies: dict[int, Row] = {}
        self.facets: dict[tuple[int, str], tuple[datetime, int, Any]] = {}
        self.edges: dict[int, Row] = {}
        self.runs: dict[int, Row] = {}
        self.subjects: set[int] = set()  # All the runs that were sent under these ids are replaced.
        self.outputs: list[Row] = []
        self.interim_outputs: list[Row] = []
        self.observations: list[Row] = []

    def add_event(self, event: ParsedEvent) -> None:
        """Adds the facts that need no other event of the run: spellings, symlinks and the latest facets."""
        if event.dataset and is_measurement(event):
            self._add_measurement(event.dataset, event.subject, event.at)
            return
        if event.job and not event.task and not (event.is_report and event.folded_with):
            self._add_facets(self.add_job(event.job, event.at), event.job_facets, event)
        for mention in (*event.inputs, *event.outputs, *filter(None, [event.dataset])):
            if is_own(event):  # Like a measurement, a connection's check leaves `last_seen` alone.
                self.add_name(mention.name, event.at, EARLIEST, IMPLIED)
            else:
                self.add_name(mention.name, event.at, event.at)
            # A dropped table may share its files with another table, so a DROP's symlinks merge nothing.
            if "symlinks" in mention.facets and read_lifecycle(mention) != "DROP":
                self._add_synonyms(read_symlinks(mention), event.at, event.at)
            self._add_facets(mention.id, mention.facets, event)
            if mapping(mention.facets, "schema").get("_deleted"):
                self._derive(mention.id, "stated_schema", event.at, None)
            if not event.run_id:
                self._observe(
                    mention,
                    event.subject,
                    event.at,
                    read_schema(mention.facet("schema"), event.partial_schemas),
                    STATED,
                )
        if event.dataset:
            self._add_static(event.dataset, event.at)

    def add_name(self, name: DatasetName, first: datetime, last: datetime, source: int = LISTED) -> None:
        key, tie = name.id, crc32((name.namespace + name.name).encode()) % 128
        row = self.names.setdefault(key, {"id": key, "first_seen": first, "last_seen": last})
        if "name" not in row or (source, first, tie) < (row["source"], row["spelled_at"], row["tie"]):
            row.update(name._asdict(), source=source, spelled_at=first, tie=tie)
        row["first_seen"], row["last_seen"] = min(row["first_seen"], first), max(row["last_seen"], last)

    def add_job(self, job: JobName, at: datetime) -> int:
        key = job.id
        self.jobs[key] = job
        self.touch(key, at)
        return key

    def touch(self, key: int, at: datetime) -> None:
        if key not in self.since or at < self.since[key]:
            self.since[key] = at
        if self.live_at:
            self.first_live_at[key] = min(self.live_at, self.first_live_at.get(key, self.live_at))

    def add_run(self, run: RunFact, key: int, subject: int) -> None:
        job, recipes = run.job.id, self.add_lineage(run)
        self.subjects.add(subject)
        self.runs[key] = self._run_row(run, key, job) | {"shared_id": None if key == subject else subject}
        for step in run.steps:
            self._add_step_row(step, job, subject)
        if run.parent:
            self._derive(job, "parent", run.at, self.add_job(run.parent.job, run.started_at))
        for name_id, output in run.outputs.items():
            if not output.drops:
                self._add_output(run, output, key, recipes[name_id])
            elif run.state == "completed":
                self._add_drop(output.mention, run.at)
        for mention in run.inputs.values():
            if mention.facets or mention.run_facets:
                schema = read_schema(mention.facet("schema"), run.partial_schemas)
                self._observe(mention, key, run.at, schema, _catalogue(run))
                self._add_run_schemas(run, mention)

    def add_later_step(self, step: RunFact, task: JobName, subject: int) -> None:
        """Adds a step without deriving its task again. The step's edges count as those of an unfinished run."""
        self._add_step_row(step, task.id, subject)
        self.add_lineage(replace(step, job=task, state="running", streaming=False, integration="", partial_sql=True))

    def add_apart(self, run: RunFact, job: JobName, key: int) -> None:
        """Adds the datasets of one progress event. A stream's outputs get interim rows, which later events keep."""
        recipes = self.add_lineage(run := replace(run, job=job, integration=""))
        for name_id, recipe in recipes.items() if run.written else ():
            self.interim_outputs.append(self._output_row(run, run.outputs[name_id], key, recipe) | {"interim": True})

    def _add_step_row(self, step: RunFact, job: int, subject: int) -> None:
        if (key := run_key(step.run_id)) != subject:
            self.runs[key] = self._run_row(step, key, job) | {"step": step.job.name}

    def add_lineage(self, run: RunFact) -> dict[int, int]:
        """Adds the edges of a run or of a job's declaration. Returns the recipe id of each output."""
        job, sql_id = self.add_job(run.job, run.first_at), self.documents.put(run.sql) if run.sql else None
        for name, value in (("schedule", run.schedule), ("integration", run.integration), ("test", label_of_test(run))):
            if value:
                self._derive(job, name, run.at, value)
        if run.tags is not None:
            for key in (job, *run.outputs):
                self._derive(key, "tags", run.at, sorted(run.tags), run.event_count)
        for (key, speaker), exposures in run.exposures.items():
            self._derive(key, f"{DERIVED_FACET} {speaker}", run.at, to_builtins(exposures), run.event_count)
        for model in run.inlines if run.written else ():
            self.touch(model, run.at)
            for key in run.outputs:
                self._derive(model, f"read into {key}", run.at, key)
        for waiting, upstream in run.dependencies:
            if waiting != upstream:
                ends = {"job_id": self.add_job(waiting, run.at), "upstream_id": self.add_job(upstream, run.at)}
                _seen(self.dependencies, ends, run.at)
        for (subject, name), note in run.notes.items():
            self._derive(subject, name, run.at, note)
        for identity in run.removed_checks:
            self._derive(make_id("check", *identity), "removed", run.at, True)
        self._add_synonyms(run.synonyms, run.started_at, run.at)
        for mention in run.inputs.values():
            self._add_edge(run, mention)

        every_input = tuple(sorted(run.inputs))
        stamp = edge_stamp(run.written or run.streaming, run.at, run.event_count)
        # A bare query is about one table at most, and nothing says which.
        partial_sql = sql_id is not None and (run.partial_sql or len(run.outputs) > 1)
        plain: dict[tuple[object, ...], int] = {}
        recipes = {}
        for key, output in run.outputs.items():
            if output.drops:
                continue
            inputs = every_input if output.sources is None else output.sources
            previous_id = output.renamed_from.id if output.renamed_from else None
            manner = (output.mode, output.partition, partial_sql, previous_id)
            recipe = Recipe(
                inputs, sql_id, run.dialect if sql_id else "", output.columns, output.rows, *manner, code=output.code
            )
            if output.columns or output.rows or output.code or output.sources is not None:
                recipes[key] = self.documents.put(recipe)
            else:  # Outputs that are made alike share one recipe, which matters where a job has a thousand of them.
                recipes[key] = plain[manner] = plain.get(manner) or self.documents.put(recipe)
            made = {"sources": output.sources, "recipe_id": recipes[key], "stamp": stamp, "delivers": output.delivers}
            self._add_edge(run, output.mention, made)
            if output.delivers and not output.renamed_from:
                self._derive(key, "writer", output.mention.last_at, job)
        return recipes

    def _add_edge(self, run: RunFact, mention: EventDataset, write: Row | None = None) -> None:
        """Adds a read, or a write if `write` holds the `Edge` fields that say how the dataset is made."""
        if mention.implied or mention.id not in self.names:
            self.add_name(mention.name, mention.first_at, mention.last_at, IMPLIED)
        self.touch(mention.id, run.first_at)
        job, made = run.job.id, write or READ
        row = self.edges.setdefault(
            key := make_id("edge", job, mention.id, write is not None),
            {"id": key, "job_id": job, "name_id": mention.id, "writes": write is not None, **made}
            | {"first_seen": mention.first_at, "last_seen": mention.last_at},
        )
        delivers = row["delivers"] or made["delivers"]
        if write and (write["stamp"], write["recipe_id"]) > (row["stamp"], row["recipe_id"]):
            row.update(write)
        row["delivers"] = delivers
        row["first_seen"] = min(row["first_seen"], mention.first_at)
        row["last_seen"] = max(row["last_seen"], mention.last_at)

    def _output_row(self, run: RunFact, output: OutputFact, key: int, recipe: int) -> Row:
        mention = output.mention
        schema = read_schema(mention.facet("schema"), run.partial_schemas)
        written = run.written or output.built
        return {
            "name_id": mention.id,
            "job_id": run.job.id,
            "run_id": key,
            "state": "completed" if output.built else run.state,
            "written": written,
            "delivered": written and output.delivers,
            "renamed": output.renamed_from is not None,
            "streaming": run.streaming,
            "started_at": run.started_at,
            "at": run.at,
            "nominal_start": run.nominal_start,
            "nominal_end": run.nominal_end,
            "row_count": output.row_count,
            "schema_id": schema and self.documents.put(schema),
            "whole_schema": schema is not None and not schema.partial,
            "recipe_id": recipe,
        }

    def _add_output(self, run: RunFact, output: OutputFact, key: int, recipe: int) -> None:
        mention, row = output.mention, self._output_row(run, output, key, recipe)
        self.outputs.append(row)
        if run.streaming and run.state == "failed" and run.alive_at:
            # A failed stream still delivered the data that it wrote up to its last progress event.
            self.outputs.append(row | {"state": "running", "written": True, "delivered": True, "at": run.alive_at})
        if row["whole_schema"]:
            self._derive(mention.id, "writes_schema", run.at, True)
        if row["written"]:
            self._add_run_schemas(run, mention, output)
        if mention.facet("dataQualityMetrics"):
            self._observe(mention, key, run.at, None, STATED)
        if output.renamed_from and run.state == "completed":
            self._add_rename(mention.name, output.renamed_from, run.first_at, run.at)

    def _observe(
        self,
        mention: EventDataset,
        subject: int,
        at: datetime,
        schema: Schema | None,
        catalogue: int,
        profile: Profile | None = None,
    ) -> None:
        rows, nulls = read_metrics(mention)
        if not (schema or nulls or rows is not None or profile):
            return
        self.touch(mention.id, at)
        schema_id = schema and self.documents.put(schema)
        self.observations.append(
            {"name_id": mention.id, "subject": subject, "at": at, "schema_id": schema_id, "catalogue": catalogue}
            | {"row_count": rows, "null_counts": nulls or None, "measured": bool(nulls) or rows is not None}
            | {"profile": profile and to_builtins(profile), "day": profile and day_of(profile, at)}
        )
        if schema and catalogue in (STATED, WAREHOUSE):
            whole = "stated_schema" if catalogue == STATED else "read_schema"
            self._derive(mention.id, _partial_facet(schema) if schema.partial else whole, at, schema_id)

    def _add_run_schemas(self, run: RunFact, mention: EventDataset, output: OutputFact | None = None) -> None:
        """Keeps the last time at which each source reported each schema, for `lineage.fold.columns`.

        A schema that another event of the run overruled ranks lower, and is kept too. Otherwise its facet would exist
        only if its event had been folded first.
        """
        catalogue = _catalogue(run)
        for is_final, sent in (*((False, one) for one in mention.overruled_schemas), (True, mention.facet("schema"))):
            if not (schema := read_schema(sent, run.partial_schemas)):
                continue
            key = self.documents.put(schema)
            values: dict[str, object]
            if schema.partial:
                values = {f"schema used {key}" if run.lists_used_columns else _partial_facet(schema): key}
            elif output:
                values = {f"schema written {catalogue} {key}": [key, catalogue, run.job.id]}
                values |= {"schema defined": [key, catalogue]} if output.mode in DEFINING_MODES else {}
            else:
                values = {f"schema read {catalogue} {key}": [key, catalogue]}
            for name, value in values.items():
                self._derive(mention.id, name, run.at, value, 2 * run.event_count + is_final)

    def _add_measurement(self, mention: EventDataset, subject: int, at: datetime) -> None:
        """Adds a connection's measurement. It leaves `last_seen` alone, or the table's checks would look abandoned."""
        self.add_name(mention.name, at, EARLIEST, IMPLIED)
        schema, profile = read_schema(mention.facet("schema")), read_profile(mention.facet(MEASUREMENT))
        self._observe(mention, subject, at, schema, WAREHOUSE, profile=profile)

    def _add_static(self, mention: EventDataset, at: datetime) -> None:
        if (change := read_lifecycle(mention)) == "DROP":
            self._add_drop(mention, at)
        elif change:
            self._derive(mention.id, "dropped", at, False)
            if (previous := previous_name(mention)) and previous.whole:
                self._add_rename(mention.name, previous.name, at, at)

    def _add_drop(self, mention: EventDataset, at: datetime) -> None:
        for name in dropped_names(mention):
            self.add_name(name, at, at, IMPLIED)
            self.touch(name.id, at)
            self._derive(name.id, "dropped", at, True)

    def _add_rename(self, name: DatasetName, previous: DatasetName, began: datetime, at: datetime) -> None:
        self._derive(previous.id, "dropped", at, True)
        self._add_synonyms([Synonym(name, previous, nickname=True)], began, at, renamed_at=began)

    def _add_facets(self, subject: int, facets: Json, event: ParsedEvent) -> None:
        self.touch(subject, event.at)
        for name, value in facets.items():
            if name not in RUN_FACETS and type(value) is dict:
                self._offer(subject, name, event.at, event.tie, None if value.get("_deleted") else value)

    def _derive(self, subject: int, name: str, at: datetime, value: object, event_count: int = 0) -> None:
        """Adds a derived facet. If two values have the same time, the one derived from more events wins."""
        self._offer(subject, f"~{name}", at, event_count << 32 | crc32(repr(value).encode()), value)

    def _offer(self, subject: int, name: str, at: datetime, tie: int, value: object) -> None:
        known = self.facets.get((subject, name))
        if known is None or (at, tie) > known[:2]:
            self.facets[subject, name] = (at, tie, value)

    def _add_synonyms(
        self, synonyms: Iterable[Synonym], first: datetime, last: datetime, renamed_at: datetime | None = None
    ) -> None:
        for name, other, nickname in synonyms:
            for implied in (name, other):
                self.add_name(implied, first, last, IMPLIED)
                self.touch(implied.id, first)
            link = _seen(self.links, {"name_id": name.id, "other_id": other.id, "nickname": nickname}, last)
            link["renamed_at"] = max(filter(None, (link.get("renamed_at"), renamed_at)), default=None)

    def _run_row(self, run: RunFact, key: int, job: int) -> Row:
        verdicts = {result.outcome for result in run.results}
        # A warning that let its own run succeed does not explain why that run's parent failed.
        blocking = {one.outcome for one in run.results if run.state != "completed" or one.severity != "warning"}
        return {
            "id": key,
            "sent_id": run.run_id,
            "shared_id": None,
            "job_id": job,
            "step": "",
            "parent_id": run.parent and run_key(run.parent.run_id),
            "root_id": run_key(run.parent.root_run_id if run.parent else run.run_id),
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
            "explained": run.explained or bool(blocking & {"failed", "error", "skipped"}),
            "tests_skipped": False,
            "child_failed": False,
            "fails_with_children": run.fails_with_children,
            "streamed": run.streaming and run.alive_at is not None,
            "lost_results": run.lost_results and asdict(run.lost_results),
            "model": run.model,
            "target": run.target,
            "place": run.place,
            "error": run.error,
            "log_url": run.log_url,
            "address": to_builtins(run.address),
            "sql_id": self.documents.put(run.sql) if run.sql else None,
            "inputs": list(run.inputs),
            "outputs": list(run.outputs),
            "task_states": run.task_states,
        }


def _seen(rows: dict[int, Row], row: Row, at: datetime) -> Row:
    key = make_id(*row.values())
    known = rows.setdefault(key, row | {"id": key, "last_seen": at})
    known["last_seen"] = max(known["last_seen"], at)
    return known


def _catalogue(run: RunFact) -> int:
    """Identifies where a run got its schemas."""
    return make_id("catalogue", run.catalogue) if run.catalogue else run.job.id


def _partial_facet(schema: Schema) -> str:
    return "documented_columns" if any(column.description for column in schema.columns) else "listed_columns"
