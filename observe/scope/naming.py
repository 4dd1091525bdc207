"""Reads the names of datasets and jobs once, so that any number of selectors can be matched against them."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from django.utils.functional import cached_property

from lineage.core.pairs import grouped
from lineage.store.bulk import row_of, select, select_links
from lineage.store.models import Dataset, Job, Name
from lineage.store.rows import JobNameRow
from observe.scope.selector import Kind, Selector, namespace_matches, spellings, wildcard

MOST_LEVELS = 10  # Jobs nest no deeper than this, unless their events describe a cycle.


@row_of(Name)
class SpellingRow(NamedTuple):
    id: int
    dataset_id: int
    namespace: str
    name: str


def every_id() -> set[int]:
    """Lists the ids of all datasets and jobs."""
    return {*Dataset.objects.values_list("id", flat=True), *Job.objects.values_list("id", flat=True)}


def names_of(dataset_ids: Collection[int]) -> defaultdict[int, list[tuple[str, str]]]:
    """Gives every namespace and name of each of these datasets. A merged dataset has several."""
    rows = select(SpellingRow, "dataset_id", dataset_ids)
    return grouped((row.dataset_id, (row.namespace, row.name)) for row in rows)


def ancestors_of(job_ids: Collection[int]) -> defaultdict[int, list[int]]:
    """Lists the ancestors of each of these jobs, the nearest first."""
    found, above = defaultdict(list), {key: key for key in job_ids}
    for _ in range(MOST_LEVELS):
        parent_of = dict(select_links(Job, "parent_id", "id", set(above.values())))
        above = {key: parent_of[job] for key, job in above.items() if job in parent_of}
        for key, parent in above.items():
            found[key].append(parent)
    return found


class Naming:
    """The names of the datasets and jobs with these ids, or of all of them. They are read when first needed."""

    def __init__(self, ids: Collection[int] | None = None) -> None:
        self._ids = ids

    @cached_property
    def _rows(self) -> tuple[list[SpellingRow], list[JobNameRow]]:
        ids = every_id() if self._ids is None else self._ids
        return select(SpellingRow, "dataset_id", ids), select(JobNameRow, "id", ids)

    @cached_property
    def owner_of(self) -> dict[int, int]:
        """Maps the id of each name to the id of its dataset, and the id of each job to itself."""
        names, jobs = self._rows
        return {row.id: row.dataset_id for row in names} | {job.id: job.id for job in jobs}

    @cached_property
    def by_namespace(self) -> dict[tuple[Kind, str], list[tuple[str, int]]]:
        """For each kind and namespace, lists every spelling of a name with the id of its dataset or job."""
        found: dict[tuple[Kind, str], list[tuple[str, int]]] = defaultdict(list)
        for _, key, namespace, name in self._rows[0]:
            found["datasets", namespace] += [(text, key) for text in spellings("datasets", namespace, name)]
        for key, namespace, name in self._rows[1]:
            found["jobs", namespace] += [(text, key) for text in spellings("jobs", namespace, name)]
        return found

    def matching(self, selector: Selector, namespaces: Collection[str] = ()) -> set[int]:
        """Gives the ids that the selector matches. With patterns for `namespaces`, only names in those count."""
        found: set[int] = set()
        for pattern in selector.patterns:
            fits = wildcard(pattern.name)
            for (kind, namespace), names in self.by_namespace.items():
                if kind != selector.kind or not namespace_matches(namespace, pattern.namespace):
                    continue
                if not namespaces or any(namespace_matches(namespace, each) for each in namespaces):
                    found.update(key for text, key in names if fits(text))
        return found
