"""Works out the environment of datasets, jobs and checks, and stores it so that no page has to match patterns."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from lineage.core.pairs import grouped_sets
from lineage.store.bulk import row_of, select, select_ids, select_links
from lineage.store.models import Edge, Job, Name
from lineage.store.refresh_queue import revisit
from lineage.store.rows import JobNameRow
from observe.alerts.environments import revisit_incidents
from observe.incidents.models import Incident
from observe.quality.days import move_days
from observe.quality.models import Check, CheckTable
from observe.scope.environments.assignments import store, stored_environments
from observe.scope.environments.matching import Matcher, shared_environment
from observe.scope.environments.models import PRODUCTION, Assignment, Environment
from observe.scope.naming import MOST_LEVELS, ancestors_of, every_id, names_of


@row_of(Job)
class NestedJobRow(NamedTuple):
    id: int
    namespace: str
    name: str
    parent_id: int | None


def assign(ids: Collection[int]) -> set[int]:
    """Assigns these datasets and jobs, and whatever takes its environment from them.

    Returns the ids of the datasets, jobs and checks whose environment changed.
    """
    environments = list(Environment.objects.all())
    if not environments:
        return set()
    matcher = Matcher(environments)
    tables = _match_datasets(matcher, ids)
    moved = store({name: tables[key] for key, name in select_links(Name, "id", "dataset_id", tables)})

    checks = select_ids(CheckTable, "quality_check_id", "dataset_id", tables)
    jobs = {
        *ids,
        *select_ids(Edge, "job_id", "dataset_id", tables, "writes"),
        *select_ids(Check, "job_id", "id", checks),
    }
    moved |= _assign_jobs(matcher, jobs - tables.keys())
    return moved | _assign_checks(
        matcher, checks | select_ids(Check, "id", "job_id", jobs | moved, "dataset_id IS NULL")
    )


def assign_everything() -> set[int]:
    """Assigns every dataset, job and check afresh. Returns the ids of the datasets and jobs that moved."""
    ids = every_id()
    before = stored_environments(ids)
    Assignment.objects.exclude(id__in=Incident.objects.values("id")).delete()
    assign(ids)
    return {key for key, environment in stored_environments(ids).items() if environment != before[key]}


def _match_datasets(matcher: Matcher, ids: Collection[int]) -> dict[int, str]:
    return {key: matcher.match("datasets", names) or PRODUCTION for key, names in names_of(ids).items()}


def _table_environments(matcher: Matcher, tables: dict[int, set[int]]) -> defaultdict[int, set[str]]:
    """Gives the environments of each set of tables. They are matched afresh, since a table may await its refresh."""
    matched = _match_datasets(matcher, set().union(*tables.values()))
    return defaultdict(set, {key: {matched.get(table, PRODUCTION) for table in own} for key, own in tables.items()})


def _assign_checks(matcher: Matcher, ids: set[int]) -> set[int]:
    tables = _table_environments(matcher, grouped_sets(select_links(CheckTable, "dataset_id", "quality_check_id", ids)))
    job_of = dict(select_links(Check, "job_id", "id", ids))
    jobs = stored_environments(set(job_of.values()))
    return store({check: shared_environment(tables[check]) or jobs[job] for check, job in job_of.items()})


def _assign_jobs(matcher: Matcher, ids: set[int]) -> set[int]:
    """Assigns these jobs, and then their parents level by level, since a parent follows its children."""
    moved: set[int] = set()
    for level in range(MOST_LEVELS):
        if not (jobs := select(NestedJobRow, "id", ids)):
            break
        changed = store(_decide_jobs(matcher, jobs))
        moved |= changed
        # The first parents are always revisited: a new child in production changes no row, but can move its parent.
        ids = {job.parent_id for job in jobs if job.parent_id and (level == 0 or job.id in changed)}
    return moved


def _decide_jobs(matcher: Matcher, jobs: list[NestedJobRow]) -> dict[int, str]:
    matched = {job.id: matcher.match("jobs", [(job.namespace, job.name)]) for job in jobs}
    unmatched = [key for key, environment in matched.items() if not environment]

    job_of = dict(select_links(Check, "job_id", "id", select_ids(Check, "id", "job_id", unmatched)))
    checked = select_links(CheckTable, "dataset_id", "quality_check_id", job_of)
    written = select_links(Edge, "dataset_id", "job_id", unmatched, "writes")
    tables = grouped_sets(written + [(job_of[check], table) for check, table in checked])
    evidence = _table_environments(matcher, tables)

    children = select_links(Job, "id", "parent_id", unmatched)
    assigned = stored_environments([child for _, child in children])
    for parent, child in children:
        evidence[parent].add(assigned[child])

    inherited = _inherited(matcher, [key for key in unmatched if not evidence[key]])
    return {key: own or shared_environment(evidence[key]) or inherited[key] for key, own in matched.items()}


def _inherited(matcher: Matcher, job_ids: list[int]) -> dict[int, str]:
    """Gives each job the environment of its nearest ancestor that a pattern matches, or else production."""
    above = ancestors_of(job_ids)
    ancestors = select(JobNameRow, "id", set().union(*above.values()))
    matched = {job.id: matcher.match("jobs", [(job.namespace, job.name)]) for job in ancestors}
    return {key: next(filter(None, map(matched.get, above[key])), PRODUCTION) for key in job_ids}


def follow_assignments(ids: Collection[int], moved: set[int]) -> None:
    """Moves daily counts and incidents after `assign(ids)` has returned `moved`.

    The caller must have locked the refresh requests of `ids`.
    """
    revisit(select_ids(Job, "id", "id", moved.difference(ids)))
    move_days(stored_environments(ids))
    revisit_incidents(moved)
