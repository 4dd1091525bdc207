"""Derives the current state of datasets and jobs from their facts."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from lineage.core.names import sort_name
from lineage.events.datasets import column_key, is_view, read_owners, read_schema, read_tags
from lineage.events.facts import Schema
from lineage.events.values import EARLIEST, mapping, string
from lineage.fold.merging import move_rows
from lineage.fold.rows import dataset_row
from lineage.graph.catalog import Catalog
from lineage.store.bulk import delete, latest, row_of, save, select, select_ids, select_links
from lineage.store.models import Dataset, Edge, Facet, Job, Name, Output, Run, Symlink
from lineage.store.models.graph import IMPLIED, UNSEEN
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import EdgeRow, JobNameRow

DESCRIBING_FACETS = "'documentation', 'ownership', 'tags', '~tags'"
DATASET_FACETS = f"{DESCRIBING_FACETS}, 'schema', '~documented', 'datasetType', '~dropped', '~writer'"
JOB_FACETS = f"{DESCRIBING_FACETS}, 'jobType', '~parent', '~schedule', '~integration'"


@row_of(Name)
class NameRow(NamedTuple):
    id: int
    dataset_id: int
    namespace: str
    name: str
    spelled: int
    first_seen: datetime
    last_seen: datetime


@row_of(Facet)
class FacetRow(NamedTuple):
    subject: int
    name: str
    at: datetime
    tie: int
    value: Any


@row_of(Output)
class LastWriteRow(NamedTuple):
    at: datetime
    row_count: int | None


@row_of(Run)
class LastRunRow(NamedTuple):
    id: int
    state: str
    at: datetime


def refresh_datasets(ids: Collection[int]) -> None:
    """Refreshes the datasets among these ids, and passes over the ids of jobs."""
    names = defaultdict(list)
    for row in select(NameRow, "dataset_id", ids, f"spelled < {UNSEEN}"):
        names[row.dataset_id].append(row)
    _remove_merged(set(ids) - names.keys())

    dataset_of = {row.id: key for key, rows in names.items() for row in rows}
    nicknames = select_ids(Symlink, "other_id", "other_id", dataset_of, "nickname")
    facets = _facets(dataset_of, DATASET_FACETS)
    writers = {facet.value for own in facets.values() if (facet := own.get("~writer"))}
    writer_facets = _facets({key: key for key in writers}, "'ownership'")
    writes = latest(LastWriteRow, "dataset_id", list(names), 1, "written")
    edges = select(EdgeRow, "dataset_id", names)
    readers = _reader_counts(edges)
    writing: dict[int, list[EdgeRow]] = defaultdict(list)
    for edge in edges:
        writing[edge.dataset_id] += [edge] if edge.writes else []
    catalog = Catalog()
    catalog.load_recipes(edge.recipe_id for edge in edges if edge.writes)
    catalog.store_analyses()

    rows = []
    for key, spellings in names.items():
        own = facets[key]
        shown = min(spellings, key=lambda row: (row.id in nicknames, row.spelled >= IMPLIED, row.spelled, row.id))
        write = next(iter(writes[key]), None)
        dropped = own.get("~dropped")
        writer = writer_facets[own["~writer"].value] if "~writer" in own else {}
        rows.append(
            dataset_row(key, shown.namespace, shown.name)
            | _described(own)
            | _columns(own)
            | {
                "owners": read_owners(_value(own, "ownership")) or read_owners(_value(writer, "ownership")),
                "first_seen": min(row.first_seen for row in spellings),
                "last_seen": max(row.last_seen for row in spellings),
                "is_view": _is_view(writing[key], spellings, own, catalog),
                "dropped": bool(dropped and dropped.value and not (write and write.at > dropped.at)),
                "last_written_at": write and write.at,
                "row_count": write and write.row_count,
                "reader_count": readers[key],
            }
        )
    save(Dataset, rows)


def refresh_jobs(ids: Collection[int]) -> None:
    """Refreshes the jobs among these ids, and passes over the ids of datasets."""
    jobs = select(JobNameRow, "id", ids)
    facets = _facets({job.id: job.id for job in jobs}, JOB_FACETS)
    runs = latest(LastRunRow, "job_id", [job.id for job in jobs], 1, "step = ''")
    rows = []
    for job in jobs:
        own = facets[job.id]
        derived = {
            name: own[f"~{name}"].value if f"~{name}" in own else None for name in ("parent", "schedule", "integration")
        }
        run = next(iter(runs[job.id]), None)
        rows.append(
            job._asdict()
            | _described(own)
            | {
                "sort_name": sort_name(job.name),
                "parent_id": derived["parent"] if derived["parent"] != job.id else None,
                "integration": derived["integration"] or "",
                "kind": string(_value(own, "jobType").get("jobType")).lower(),
                "schedule": derived["schedule"],
                "last_run_id": run and run.id,
                "last_state": run.state if run else "",
                "last_run_at": run and run.at,
            }
        )
    save(Job, rows)


def _remove_merged(ids: set[int]) -> None:
    for old, new in select_links(Name, "dataset_id", "id", ids, "id <> dataset_id"):
        # A batch that was in flight during the merge has stored its rows under the old dataset.
        for key in set(Edge.objects.filter(dataset=old).values_list("name_id", flat=True)):
            move_rows(key, old, new)
            defer_refresh({new: EARLIEST})
    delete(Dataset, "id", ids)


def _facets(subject_of: dict[int, int], names: str) -> dict[int, dict[str, FacetRow]]:
    found: dict[int, dict[str, FacetRow]] = defaultdict(dict)
    rows = select(FacetRow, "subject", subject_of, f"name IN ({names})")
    for row in sorted(rows, key=lambda row: (row.at, row.tie, row.subject)):
        found[subject_of[row.subject]][row.name] = row
    return found


def _value(facets: dict[str, FacetRow], name: str) -> dict[str, Any]:
    return mapping(facets[name].value) if name in facets else {}


def _is_view(writes: list[EdgeRow], names: list[NameRow], facets: dict[str, FacetRow], catalog: Catalog) -> bool:
    """A dataset is a view if its facet says so, or if the job that wrote it last made it one."""
    last = max(writes, key=lambda edge: (edge.last_seen, edge.job_id), default=None)
    made_as_view = last is not None and catalog.mode(last.recipe_id, [row.name for row in names]) == "view"
    return made_as_view or is_view(_value(facets, "datasetType"))


def _described(facets: dict[str, FacetRow]) -> dict[str, object]:
    return {
        "description": string(_value(facets, "documentation").get("description")),
        "owners": read_owners(_value(facets, "ownership")),
        "tags": sorted({*read_tags(_value(facets, "tags")), *(facets["~tags"].value if "~tags" in facets else ())}),
    }


def _columns(facets: dict[str, FacetRow]) -> dict[str, object]:
    """dbt lists only documented columns. They describe a whole schema from elsewhere, and never replace it."""
    whole, documented = read_schema(_value(facets, "schema")), read_schema(_value(facets, "~documented"))
    descriptions = {column_key(column.name): column.description for column in (documented or Schema(())).columns}
    columns = [
        msgspec.structs.asdict(column)
        | {"description": column.description or descriptions.get(column_key(column.name), "")}
        for column in (whole or documented or Schema(())).columns
    ]
    return {
        "columns": columns,
        "column_names": "\n".join(column_key(column["name"]).replace("\n", " ") for column in columns),
        "complete_schema": whole is not None,
    }


def _reader_counts(edges: list[EdgeRow]) -> dict[int, int]:
    reads = {(edge.dataset_id, edge.job_id) for edge in edges if not edge.writes}
    writing = select_ids(Edge, "job_id", "job_id", {job for _, job in reads}, "writes")
    counts: dict[int, int] = defaultdict(int)
    for dataset, job in reads:
        counts[dataset] += job in writing
    return counts
