"""The names of some datasets and jobs, read once so that any number of patterns can be matched against them."""

from collections.abc import Collection, Iterable

from lineage.store.bulk import select
from observe.environments.assigning import NestedJobRow, SpellingRow
from observe.environments.patterns import Kind, Pattern


class Naming:
    def __init__(self, ids: Collection[int]) -> None:
        spellings = select(SpellingRow, "dataset_id", ids)
        self.jobs = select(NestedJobRow, "id", ids)
        # This maps the id of each name to that of its dataset, and the id of each job to itself.
        self.owner_of = {row.id: row.dataset_id for row in spellings} | {job.id: job.id for job in self.jobs}
        self._names = {"datasets": [row[1:] for row in spellings], "jobs": [job[:3] for job in self.jobs]}

    def matching(self, kind: Kind, patterns: Iterable[Pattern]) -> set[int]:
        """A dataset matches by any of its names."""
        return {
            key
            for typed in patterns
            for pattern in typed.alternatives
            for key, namespace, name in self._names[kind]
            if pattern.matches(kind, namespace, name)
        }
