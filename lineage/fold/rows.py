"""Stores a batch. A shared row keeps its earliest or its latest value, so batches can be stored in any order."""

from datetime import datetime
from typing import NamedTuple

from lineage.core.ids import make_id
from lineage.core.names import namespace_id, sort_name
from lineage.core.pairs import earliest
from lineage.events.values import EARLIEST
from lineage.fold.batch import Batch, Row
from lineage.store import drafts
from lineage.store.bulk import delete, insert, row_of, save, select, upsert
from lineage.store.models import Dataset, Dependency, Edge, Facet, Job, Name, Observation, Output, Run, Symlink
from lineage.store.refresh_queue import request_refresh
from lineage.store.rows import datasets_of


@row_of(Output)
class InterimRow(NamedTuple):
    run_id: int
    name_id: int
    at: datetime


def store(batch: Batch, replaced: set[int], held_until: datetime | None) -> dict[int, int]:
    """Stores the batch in place of the runs `replaced`. Returns the dataset of each name in the batch."""
    known = datasets_of(batch.names)
    dataset_of = {key: known.get(key, key) for key in batch.names}
    since = earliest((dataset_of.get(key, key), at) for key, at in batch.since.items())
    live = earliest((dataset_of.get(key, key), at) for key, at in batch.first_live_at.items())
    batch.documents.store(max([*batch.since.values(), *(row["at"] for row in batch.runs.values())], default=EARLIEST))
    # A refresh request is also the lock on its dataset or job, so the requests are written before the other rows.
    request_refresh(since, live, held_until)

    names: list[Row] = [
        row | {"dataset_id": dataset_of[key], "namespace_id": namespace_id(row["namespace"])}
        for key, row in batch.names.items()
    ]
    spelling = ["namespace", "name", *Name.PREFERENCE]
    preferred = "(new.source, new.spelled_at, new.tie) < (old.source, old.spelled_at, old.tie)"
    drafts.merge(Name, names, take=spelling, when=preferred, least=["first_seen"], greatest=["last_seen"])
    upsert(Dataset, [dataset_row(row["id"], row["namespace"], row["name"]) for row in names if row["id"] not in known])
    drafts.merge(Symlink, batch.links.values(), greatest=["last_seen", "renamed_at"])
    drafts.merge(
        Job, [{"id": key, **job._asdict(), "sort_name": sort_name(job.name)} for key, job in batch.jobs.items()]
    )
    drafts.merge(Dependency, batch.dependencies.values(), greatest=["last_seen"])
    drafts.merge(
        Edge,
        [row | {"dataset_id": dataset_of[row["name_id"]]} for row in batch.edges.values()],
        take=["sources", "recipe_id", "stamp"],
        when="(new.stamp, new.recipe_id) > (old.stamp, old.recipe_id)",
        least=["first_seen"],
        greatest=["last_seen", "delivers"],
    )
    facets = [
        {"id": make_id("facet", subject, name), "subject": subject, "name": name, "at": at, "tie": tie, "value": value}
        for (subject, name), (at, tie, value) in batch.facets.items()
    ]
    drafts.merge(Facet, facets, take=["at", "tie", "value"], when="(new.at, new.tie) > (old.at, old.tie)")

    delete(Output, "run_id", replaced, "NOT interim")
    delete(Observation, "subject", replaced)
    delete(Run, "id", replaced - batch.runs.keys())
    save(Run, batch.runs.values())
    drafts.note(Run, "id", batch.runs)
    for model, rows in ((Output, batch.outputs), (Output, _new_interim(batch)), (Observation, batch.observations)):
        insert(model, [row | {"dataset_id": dataset_of[row["name_id"]]} for row in rows])
    return dataset_of


def _new_interim(batch: Batch) -> list[Row]:
    """Lists the interim outputs that are not stored yet. Each new event has a run's latest ones read again."""
    rows = {InterimRow(row["run_id"], row["name_id"], row["at"]): row for row in batch.interim_outputs}
    if not rows:
        return []
    stored = set(
        select(InterimRow, "run_id", {key.run_id for key in rows}, "interim AND at >= %s", min(key.at for key in rows))
    )
    return [row for key, row in rows.items() if key not in stored]


def dataset_row(key: int, namespace: str, name: str) -> dict[str, object]:
    return {
        "id": key,
        "namespace": namespace,
        "name": name,
        "namespace_id": namespace_id(namespace),
        "sort_name": sort_name(name),
    }
