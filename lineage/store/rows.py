"""The typed rows that several packages read in bulk. A row that one package needs is declared there."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from lineage.store.bulk import row_of, select_links
from lineage.store.models import Dataset, Edge, Job, Name, Run


@row_of(Dataset)
class DatasetNameRow(NamedTuple):
    id: int
    namespace: str
    name: str


@row_of(Job)
class JobNameRow(NamedTuple):
    id: int
    namespace: str
    name: str


@row_of(Job)
class JobLabelRow(NamedTuple):
    id: int
    namespace: str
    name: str
    label: str


@row_of(Run)
class RunIdRow(NamedTuple):
    id: int


@row_of(Edge)
class EdgeRow(NamedTuple):
    dataset_id: int
    job_id: int
    writes: bool
    recipe_id: int | None
    sources: list[int] | None
    first_seen: datetime
    last_seen: datetime


def datasets_of(name_ids: Collection[int]) -> dict[int, int]:
    """Maps each of these name ids that is known to the id of its dataset."""
    return dict(select_links(Name, "dataset_id", "id", name_ids))
