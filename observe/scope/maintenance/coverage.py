"""Works out which windows cover which datasets and jobs."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from django.db.models import Q

from lineage.core.pairs import grouped_sets
from lineage.store.bulk import exists, select_links
from lineage.store.models import Edge
from observe.scope.environments.assignments import stored_environments
from observe.scope.maintenance.models import Window
from observe.scope.naming import Naming, ancestors_of, every_id
from observe.scope.selector import Selector

Covering = dict[int, list[Window]]  # The windows of each dataset or job. Those that no window covers are left out.


def windows_since(moment: datetime) -> list[Window]:
    """Lists the windows that had not ended for good by this time."""
    if not exists(Window):
        return []
    rows = Window.objects.filter(Q(ends_at=None) | Q(ends_at__gt=moment))
    return list(rows.order_by("name").prefetch_related("products__members"))


def covering(windows: Collection[Window], ids: Collection[int]) -> Covering:
    """A job's window also covers its tasks and the tables that they write. A job is covered if all its tables are."""
    if not windows:
        return {}
    outputs = grouped_sets(select_links(Edge, "dataset_id", "job_id", ids, "writes"))
    writers = grouped_sets(select_links(Edge, "job_id", "dataset_id", set(ids).union(*outputs.values()), "writes"))
    parents = ancestors_of(set(ids).union(*writers.values()))
    naming = Naming(set(ids).union(*outputs.values(), *writers.values(), *parents.values()))
    environments = stored_environments(set(naming.owner_of.values()))
    found = defaultdict(list)
    for window in windows:
        named = naming.matching(Selector("jobs", window.jobs))
        named |= {job for job, above in parents.items() if named.intersection(above)}
        covered = naming.matching(Selector("datasets", window.datasets))
        members = (member.name_id for product in window.products.all() for member in product.members.all())
        covered |= {naming.owner_of[key] for key in members if key in naming.owner_of}
        covered |= {key for key, name in environments.items() if name in window.environments}
        covered |= named | {table for table, jobs in writers.items() if jobs & named}
        covered |= {job for job, tables in outputs.items() if tables <= covered}
        for key in covered.intersection(ids):
            found[key].append(window)
    return dict(found)


def reach_of(window: Window) -> int:
    """Counts the datasets and jobs that the window covers now."""
    return len(covering([window], every_id()))


def windows_of(ids: Collection[int]) -> Covering:
    """Finds every window, past ones included, that covers each of these datasets and jobs."""
    return covering(list(Window.objects.prefetch_related("products__members")) if exists(Window) else [], ids)
