"""Reads the recent versions of a job's SQL and of a dataset's schema."""

from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.events.facts import Schema
from lineage.events.schemas import DEFINING_MODES, Report
from lineage.graph.catalog import Catalog
from lineage.sql.parameters import Parameters
from lineage.store import documents
from lineage.store.models import Dataset, Edge, Job, Observation, Output, Run
from lineage.store.models.history import STATED


class SqlVersion(NamedTuple):
    at: datetime
    run_id: int
    sql: str


class SqlChange(NamedTuple):
    at: datetime
    run_id: int
    diff: str


def sql_versions(job: Job, limit: int) -> list[SqlVersion]:
    """Lists the SQL of a job's last runs, oldest first. A run with no SQL of its own has that of its steps."""
    runs = list(job.runs.filter(step="").order_by("-at")[:limit])[::-1]
    step_rows = Run.objects.filter(parent__in=runs, job=job).exclude(step="").order_by("started_at", "step")
    steps = grouped(step_rows.values_list("parent", "sql_id"))
    keys = {run.id: [run.sql_id] if run.sql_id else steps[run.id] for run in runs}
    texts = documents.load(str, [key for listed in keys.values() for key in listed])
    return [
        SqlVersion(run.started_at, run.id, text)
        for run in runs
        if (text := ";\n\n".join(texts[key].strip().rstrip(";") for key in keys[run.id] if key in texts))
    ]


def sql_changes(versions: list[SqlVersion]) -> list[SqlChange]:
    """Lists the changes between versions, newest first. A change of layout or of a parameter does not count."""
    parameters = Parameters([(at, sql) for at, _, sql in versions])
    changes = [
        SqlChange(at, run_id, diff)
        for (_, _, before), (at, run_id, after) in pairwise(versions)
        if before != after and (diff := parameters.diff(before, after))
    ]
    return changes[::-1]


def schema_versions(dataset: Dataset, limit: int) -> list[Report]:
    """Lists the schemas of a dataset's last completed writes and reads, oldest first.

    Readers are left out once a write or a dataset event has defined the table.
    """
    writes = Output.objects.filter(dataset=dataset, written=True, schema_id__isnull=False).order_by("-at")
    observations = Observation.objects.filter(dataset=dataset, schema_id__isnull=False).order_by("-at")
    edges = dict(Edge.objects.filter(dataset=dataset, writes=True).order_by("stamp").values_list("job", "recipe_id"))
    catalog, names = Catalog(), list(dataset.names.values_list("name", flat=True))
    catalog.load_recipes(edges.values())
    defining = {job for job, recipe in edges.items() if catalog.mode(recipe, names) in DEFINING_MODES}
    rows = [
        (at, key, job, job in defining, False) for at, key, job in writes.values_list("at", "schema_id", "job")[:limit]
    ]
    seen = observations.values_list("at", "schema_id", "catalogue")[:limit]
    rows += [(at, key, source, source == STATED, source != STATED) for at, key, source in seen]
    schemas = documents.load(Schema, {row[1] for row in rows})
    reports = [
        Report(at, schemas[key], source, defines, by_reader)
        for at, key, source, defines, by_reader in sorted(rows)
        if key and key in schemas
    ]
    is_defined = any(one.defines and not one.schema.partial for one in reports)
    return [one for one in reports if not (one.by_reader and is_defined)]
