"""Folds stored events again in place, and at the end removes whatever they no longer give.

Each run's rows are replaced in one transaction, so the history is whole at every moment. Nothing is refreshed here.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, Max, OuterRef, QuerySet, Subquery

from lineage.events.event import ParsedEvent
from lineage.events.values import EARLIEST
from lineage.fold import aliases
from lineage.fold.fold import read_batch, store_batch
from lineage.fold.merging import hold_folds, regroup
from lineage.fold.refresh import refresh_jobs
from lineage.fold.reports import drop_second_accounts
from lineage.fold.rows import dataset_row
from lineage.store import drafts, refresh_queue
from lineage.store.bulk import delete, upsert
from lineage.store.encoding import Model, among_ids
from lineage.store.models import (
    Alias,
    Dataset,
    Dependency,
    Edge,
    Event,
    Facet,
    Job,
    Name,
    Observation,
    Output,
    Run,
    Symlink,
)
from lineage.store.models.history import OBSERVED
from lineage.store.rows import datasets_of
from observe.catalog.exposures.models import Declaration, Statement
from observe.catalog.exposures.refresh import refresh_exposures, restate
from observe.pipeline.models import FirstSeen
from observe.quality.fold import ResultBatch
from observe.quality.models import Check, CheckTable, ModelTable, Result
from observe.scope.naming import every_id

# The fold merges into the rows of these tables. Their drafts replace them.
SHARED: list[Model] = [Name, Symlink, Job, Dependency, Edge, Facet, Check, CheckTable, ModelTable]
# The drafts of these tables only list the runs and the events that have been folded since the drafts began.
NOTED: dict[Model, str] = {Run: "id", Event: "digest"}
# The database numbers the rows of these tables, so a row with a low id is from before the rebuild.
NUMBERED: list[Model] = [Output, Observation, Result]

LastIds = Mapping[str, int]  # This gives the highest id that each table had when the drafts began, by the model's name.


def begin_drafts() -> dict[str, int]:
    """Starts the drafts. Returns the highest id of the events, and of each table in `NUMBERED`."""
    hold_folds()
    drafts.begin(SHARED, NOTED)
    aliases.apply(Alias.objects.all())  # An alias can have a name that no event gives.
    numbered: list[Model] = [Event, *NUMBERED]
    return {model.__name__: model._default_manager.aggregate(last=Max("id"))["last"] or 0 for model in numbered}


def end_drafts() -> None:
    hold_folds()
    drafts.end([*SHARED, *NOTED])


def refold(events: dict[UUID, ParsedEvent], last_ids: LastIds) -> None:
    with refresh_queue.postponed():
        folded = read_batch(events)
        results = ResultBatch(folded)
        _delete_own_rows(list(events.values()), last_ids)
        store_batch(folded, None)
        # The later runs are stored already, and each gets its inferred results when its own turn comes.
        results.store(None, until=max((run.at for _, run in folded.attempts + folded.progress), default=EARLIEST))
        drop_second_accounts(folded.batch.jobs)


def _delete_own_rows(events: list[ParsedEvent], last_ids: LastIds) -> None:
    """Deletes the earlier rows that come from one event alone, and so are not replaced together with a run's."""
    if not last_ids:
        return
    places, runs = {(event.subject, event.at) for event in events}, {one.subject for one in events if one.run_id}
    span = min(at for _, at in places), max(at for _, at in places)
    without_run = [event for event in events if not event.run_id]
    names = {one.id for event in without_run for one in (*event.inputs, *event.outputs, event.dataset) if one}
    among, tables = among_ids(Observation, "dataset_id", set(datasets_of(names).values()))
    observed = Observation.objects.extra(where=[f"dataset_id {among}"], params=[tables]).exclude(subject__in=runs)
    own: list[tuple[QuerySet[Any], str]] = [(observed.filter(index), "subject") for index in OBSERVED if names]
    own += [(model.objects.filter(run__in=runs, interim=True), "run") for model in (Output, Result)]
    for rows, subject in own:
        earlier = rows.filter(id__lte=last_ids[rows.model.__name__], at__range=span).values_list("id", subject, "at")
        delete(rows.model, "id", [row[0] for row in earlier if row[1:] in places])


def adopt_drafts(last_ids: LastIds, complete_since: datetime) -> bool:
    """Leaves only what the events give now. Returns whether that has moved a name to another dataset.

    The caller holds off folds and refreshes, and then has every dataset and job refreshed.
    """
    for model in NUMBERED:
        model._default_manager.filter(id__lte=last_ids[model.__name__]).delete()
    _save_first_seen(complete_since)
    jobs = set(Job.objects.values_list("id", flat=True))
    for model in (Run, Name, Symlink, Job, Dependency, Edge, Facet, ModelTable):
        drafts.delete_undrafted(model)
    for model in (Name, Symlink, Dependency, Edge, Facet, CheckTable, ModelTable):
        columns = {field.attname for field in model._meta.concrete_fields} - {"id"}
        drafts.adopt(model, sorted(columns - {"dataset_id"}), sorted(columns & {"dataset_id"}))
    drafts.adopt(Job, ["namespace", "name", "sort_name"])
    _adopt_checks()
    end_drafts()
    _restore_first_seen()
    moved = _place_names()
    drop_second_accounts(list(Job.objects.values_list("id", flat=True)))
    left = set(Job.objects.values_list("id", flat=True))
    refresh_jobs(left)  # The refresh of a table reads the schedules and the labels of its jobs.
    Statement.objects.all().delete()
    restate(Declaration.objects.all())
    refresh_exposures(every_id())
    refresh_queue.request_whole_refresh(jobs - left)
    return moved


def _adopt_checks() -> None:
    """A check that is no longer derived stays until its table's refresh, which also gives its successor a status."""
    drafts.adopt(Check, ["column", "tool", "passes_silently"], ["name", "job_id", "inferred"])
    derived = set(Check.objects.extra(where=[drafts.is_noted(Check, "id")]).values_list("id", flat=True))
    undrafted = CheckTable.objects.extra(where=[f"NOT {drafts.is_noted(CheckTable, 'id')}"])
    delete(CheckTable, "id", [key for key, check in undrafted.values_list("id", "quality_check") if check in derived])
    Check.objects.filter(tables=None).exclude(dataset=None).update(dataset=None)


def _place_names() -> bool:
    """Puts every name, edge and check in the dataset that the new links give it. Returns whether a name moved."""
    dataset_of_name = Name.objects.filter(id=OuterRef("name_id")).exclude(dataset=OuterRef("dataset"))
    for model in (Edge, CheckTable):  # A row that came from a draft can be from before a merge.
        model.objects.filter(Exists(dataset_of_name)).update(dataset=Subquery(dataset_of_name.values("dataset")))
    moved = regroup(list(Name.objects.values_list("id", flat=True)))
    unlisted = Name.objects.exclude(dataset__in=Dataset.objects.values("id")).values_list(
        "dataset", "namespace", "name"
    )
    upsert(Dataset, {row[0]: dataset_row(*row) for row in unlisted}.values())
    return moved


def _save_first_seen(before: datetime) -> None:
    for model in (Name, Edge):
        rows = model.objects.filter(first_seen__lt=before).values_list("id", "first_seen")
        upsert(FirstSeen, [{"id": key, "at": at} for key, at in rows], least=["at"])


def _restore_first_seen() -> None:
    earlier = FirstSeen.objects.filter(id=OuterRef("id"), at__lt=OuterRef("first_seen")).values("at")
    for model in (Name, Edge):
        model.objects.filter(Exists(earlier)).update(first_seen=Subquery(earlier))
    FirstSeen.objects.all().delete()
