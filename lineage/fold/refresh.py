"""Derives the current state of datasets and jobs from their facts."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.names import is_location, sort_name
from lineage.core.pairs import grouped
from lineage.events.datasets import is_view, read_owners, read_tags
from lineage.events.labels.jobs import job_label
from lineage.events.schemas import DEFINING_MODES
from lineage.events.values import EARLIEST, mapping, string
from lineage.fold.columns import REPORT_FACETS, SCHEMA_FACETS, WRITES_SCHEMA, FacetRow, current_columns
from lineage.fold.merging import LinkRow
from lineage.fold.reports import stand_ins_among
from lineage.fold.rows import dataset_row
from lineage.graph.catalog import Catalog
from lineage.store.bulk import delete, latest, row_of, save, select, select_ids, select_links
from lineage.store.models import Alias, Dataset, Edge, IngestWarning, Job, Name, Output, Run
from lineage.store.models.graph import UNSEEN
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import EdgeRow, JobLabelRow, JobNameRow

DESCRIBING_FACETS = "'documentation', 'ownership', 'tags', '~tags'"
DATASET_FACETS = ", ".join(
    [DESCRIBING_FACETS, *map(repr, ("datasetType", "~dropped", "~writer", WRITES_SCHEMA, *SCHEMA_FACETS))]
)
JOB_FACETS = f"{DESCRIBING_FACETS}, 'jobType', '~parent', '~schedule', '~integration', '~test'"


@row_of(Name)
class NameRow(NamedTuple):
    id: int
    dataset_id: int
    namespace: str
    name: str
    source: int
    spelled_at: datetime
    tie: int
    first_seen: datetime
    last_seen: datetime


@row_of(Output)
class LastWriteRow(NamedTuple):
    at: datetime
    row_count: int | None


@row_of(Run)
class LastRunRow(NamedTuple):
    id: int
    state: str
    at: datetime


def analyse_sql(ids: Collection[int]) -> Catalog:
    """Parses and stores the SQL that writes these datasets. Parsing is slow, so call this outside a transaction."""
    catalog = Catalog()
    catalog.load_recipes(select_ids(Edge, "recipe_id", "dataset_id", ids, "writes"))
    catalog.store_analyses()
    return catalog


def refresh_datasets(ids: Collection[int], catalog: Catalog) -> None:
    """Refreshes the datasets among these ids, and passes over the ids of jobs."""
    names = grouped((row.dataset_id, row) for row in select(NameRow, "dataset_id", ids, f"source <> {UNSEEN}"))
    delete(Dataset, "id", set(ids) - names.keys())  # These were merged into others.

    dataset_of = {row.id: key for key, rows in names.items() for row in rows}
    nicknames = _nicknames(dataset_of)
    facet_rows = select(FacetRow, "subject", dataset_of, f"(name IN ({DATASET_FACETS}) OR name LIKE %s)", REPORT_FACETS)
    twins = _twins(dataset_of, {row.subject for row in facet_rows if row.name == "~writer"})
    facets = _latest_facets(facet_rows, dataset_of, twins)
    drops = {row.subject: row for row in facet_rows if row.name == "~dropped" and row.subject not in nicknames}
    last_changes = latest(LastWriteRow, "dataset_id", {dataset_of[key] for key in drops}, 1, "written")
    writers = {facet.value for own in facets.values() if (facet := own.get("~writer"))}
    writer_facets = _job_facets(writers, "'ownership'")
    writes = latest(LastWriteRow, "dataset_id", list(names), 1, "delivered")
    edges = select(EdgeRow, "dataset_id", names)
    readers = _reader_counts(edges)
    write_edges = sorted((edge for edge in edges if edge.writes), key=lambda edge: (edge.job_id, edge.recipe_id))
    writing = grouped((edge.dataset_id, edge) for edge in write_edges)
    catalog.load_recipes(edge.recipe_id for edge in write_edges)
    catalog.store_analyses()
    defining = {
        (edge.dataset_id, edge.job_id)
        for edge in write_edges
        if catalog.mode(edge.recipe_id, [row.name for row in names[edge.dataset_id]]) in DEFINING_MODES
    }
    lineages = {key: [catalog.lineage(key, edge.recipe_id) for edge in writing[key]] for key in names}
    columns = current_columns(facets, lineages, defining)

    rows = []
    for key, spellings in names.items():
        own = facets[key]
        shown = min(
            spellings,
            key=lambda row: (row.id in nicknames, row.id in twins, row.source, row.spelled_at, row.tie, row.id),
        )
        write = next(iter(writes[key]), None)
        current = [row for row in spellings if row.id not in nicknames]
        dropped_at = _dropped_at(current, drops, last_changes[key]) if key in last_changes else None
        rows.append(
            dataset_row(key, shown.namespace, shown.name)
            | _described(own)
            | columns[key]
            | {
                "owners": _owners(own, writer_facets, twins),
                "first_seen": min(row.first_seen for row in spellings),
                "last_seen": max(row.last_seen for row in spellings),
                "is_view": _is_view(writing[key], spellings, own, catalog),
                "dropped": dropped_at is not None,
                "dropped_at": dropped_at,
                "last_written_at": write and write.at,
                "row_count": write and write.row_count,
                "reader_count": readers[key],
            }
        )
    save(Dataset, rows)
    _warn_of_costly_sql(write_edges, names, catalog)
    rivals = {edge.job_id for own in writing.values() if own[1:] for edge in own}
    defer_refresh(dict.fromkeys(stand_ins_among(rivals.difference(ids)), timezone.now()))


def _warn_of_costly_sql(writes: list[EdgeRow], names: dict[int, list[NameRow]], catalog: Catalog) -> None:
    """Keeps a warning on the Connect page for as long as a job's latest SQL for a table is past the budget."""
    by_id = {make_id("costly sql", edge.job_id, edge.dataset_id): edge for edge in writes}
    costly = {key: edge for key, edge in by_id.items() if catalog.past_budget(edge.recipe_id)}
    delete(IngestWarning, "id", by_id.keys() - costly.keys())
    jobs = {job.id: job for job in select(JobNameRow, "id", {edge.job_id for edge in costly.values()})}
    text = "the SQL that writes {} is too costly to analyse, so whole tables are followed in place of its columns"
    rows = (
        {"id": key, "kind": IngestWarning.Kind.FLAW.value, "text": text.format(min(names[edge.dataset_id]).name)}
        | {"producer": "", "namespace": jobs[edge.job_id].namespace, "name": jobs[edge.job_id].name}
        | {"count": 1, "seconds_ahead": 0.0, "last_at": edge.last_seen}
        for key, edge in costly.items()
    )
    save(IngestWarning, rows)


def refresh_jobs(ids: Collection[int]) -> set[int]:
    """Refreshes the jobs among these ids, and passes over the ids of datasets. Returns those whose label changed."""
    jobs = select(JobLabelRow, "id", ids)
    facets = _job_facets([job.id for job in jobs], JOB_FACETS)
    runs = latest(LastRunRow, "job_id", [job.id for job in jobs], 1, "step = ''")
    rows = []
    for job in jobs:
        own = facets[job.id]
        values = {name: facet.value for name, facet in own.items()}
        run = next(iter(runs[job.id]), None)
        integration, kind = values.get("~integration") or "", string(_value(own, "jobType").get("jobType")).lower()
        rows.append(
            job._asdict()
            | _described(own)
            | {
                "sort_name": sort_name(job.name),
                "parent_id": values.get("~parent") if values.get("~parent") != job.id else None,
                "integration": integration,
                "kind": kind,
                "label": values.get("~test") or job_label(job.name, integration, kind),
                "schedule": values.get("~schedule"),
                "last_run_id": run and run.id,
                "last_state": run.state if run else "",
                "last_run_at": run and run.at,
            }
        )
    # A job becomes a pipeline when it gains its first child, so a new parent outside this batch needs a refresh.
    parents = {parent for row in rows if isinstance(parent := row["parent_id"], int)}.difference(ids)
    defer_refresh(dict.fromkeys(parents - select_ids(Job, "parent_id", "parent_id", parents), timezone.now()))
    save(Job, rows)
    return {job.id for job, row in zip(jobs, rows, strict=True) if job.label != row["label"]}


def _nicknames(dataset_of: dict[int, int]) -> set[int]:
    """Finds the names that must not be shown: a tool's private name for a table, or its name before a rename."""
    links = select(LinkRow, "other_id", dataset_of, "nickname")
    links = [link for link in links if dataset_of.get(link.name_id) == dataset_of[link.other_id]]
    for link in (link for link in links if link.renamed_at):
        # A rename brings no new data, so it does not count as a delivery.
        renames = Output.objects.filter(dataset=dataset_of[link.name_id], at=link.last_seen, renamed=True)
        renames.filter(name_id=link.name_id, delivered=True).update(delivered=False)
    return {link.other_id for link in links}


def _twins(dataset_of: dict[int, int], written: set[int]) -> set[int]:
    """Finds the secondary name of each alias: the second name given, unless jobs write that name and not the first."""
    aliases = select_links(Alias, "other_id", "name_id", dataset_of)
    return {name if other in written and name not in written else other for name, other in aliases}


def _owners(own: dict[str, FacetRow], writers: dict[int, dict[str, FacetRow]], twins: set[int]) -> list[str]:
    stated = read_owners(_value(own, "ownership"))
    of_writer = read_owners(_value(writers[own["~writer"].value], "ownership")) if "~writer" in own else []
    return (of_writer or stated) if stated and own["ownership"].subject in twins else (stated or of_writer)


def _dropped_at(names: list[NameRow], drops: dict[int, FacetRow], last_change: list[LastWriteRow]) -> datetime | None:
    """Tells when a dataset was dropped, or returns None if it still exists.

    Several tables can share the same files. Such a dataset is dropped only when the files or all the tables are.
    """
    own = [drops[row.id] for row in names if row.id in drops]
    existed_at = max([EARLIEST, *(row.at for row in last_change), *(drop.at for drop in own if not drop.value)])
    gone = {drop.subject: drop.at for drop in own if drop.value and drop.at >= existed_at}
    tables = {row.id for row in names if not is_location(row.namespace)}
    if len(tables) < len(names) and gone.keys() < tables:
        return None
    return max(gone.values(), default=None)


def _job_facets(ids: Collection[int], names: str) -> dict[int, dict[str, FacetRow]]:
    return _latest_facets(select(FacetRow, "subject", ids, f"name IN ({names})"), {key: key for key in ids})


def _latest_facets(
    rows: list[FacetRow], subject_of: dict[int, int], twins: Collection[int] = ()
) -> dict[int, dict[str, FacetRow]]:
    """Picks each subject's latest value of each facet. A facet on an alias's secondary name is only a fallback."""
    found: dict[int, dict[str, FacetRow]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: (row.subject not in twins, row.at, row.tie, row.subject)):
        found[subject_of[row.subject]][row.name] = row
    return found


def _value(facets: dict[str, FacetRow], name: str) -> dict[str, Any]:
    return mapping(facets[name].value) if name in facets else {}


def _is_view(writes: list[EdgeRow], names: list[NameRow], facets: dict[str, FacetRow], catalog: Catalog) -> bool:
    """Tells whether the `datasetType` facet says "view", or the latest write created the dataset as a view."""
    newest_first = sorted(writes, key=lambda edge: (edge.last_seen, edge.job_id), reverse=True)
    modes = (catalog.mode(edge.recipe_id, [row.name for row in names]) for edge in newest_first)
    made_as_view = next((mode for mode in modes if mode != "alter"), "") == "view"
    return made_as_view or is_view(_value(facets, "datasetType"))


def _described(facets: dict[str, FacetRow]) -> dict[str, object]:
    return {
        "description": string(_value(facets, "documentation").get("description")),
        "owners": read_owners(_value(facets, "ownership")),
        "tags": sorted({*read_tags(_value(facets, "tags")), *(facets["~tags"].value if "~tags" in facets else ())}),
    }


def _reader_counts(edges: list[EdgeRow]) -> dict[int, int]:
    reads = {(edge.dataset_id, edge.job_id) for edge in edges if not edge.writes}
    writing = select_ids(Edge, "job_id", "job_id", {job for _, job in reads}, "writes")
    return Counter(dataset for dataset, job in reads if job in writing)
