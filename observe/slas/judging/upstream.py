"""The jobs that a delivery waits for, inferred from lineage and from dependencies between jobs."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from lineage.graph.walk import walk
from lineage.store.bulk import select
from lineage.store.models import Dependency, Edge, Job
from observe.slas.judging import history
from observe.slas.judging.runs import Pipeline
from observe.slas.models import Sla

DEPTH = 15
MOST_JOBS = 300
RUNS = 40


def delivering_jobs(sla: Sla, targets: Collection[int]) -> dict[int, int]:
    """By target. A dataset that no job writes has none."""
    if sla.on == Sla.On.JOB or sla.kind == Sla.Kind.DURATION:
        return {target: target for target in targets}
    return {target: jobs[0] for target, jobs in history.writers(targets).items()}


def waits_for(job_ids: Collection[int]) -> dict[int, list[int]]:
    """For these jobs and those upstream, nearest first, the jobs that each one waits for."""
    reads = select(Edge, "job_id dataset_id", "job_id", job_ids, "NOT writes")
    graph = walk({edge.dataset_id for edge in reads}, "upstream", DEPTH)
    sources = defaultdict[int, set[int]](set)
    for source, target in [(edge.dataset_id, edge.job_id) for edge in reads] + [arrow[:2] for arrow in graph.edges]:
        sources[target].add(source)

    found: dict[int, list[int]] = {}
    frontier = sorted(job_ids)
    while frontier:
        direct = {job: {writer for dataset in sources[job] for writer in sources[dataset]} for job in frontier}
        for dependency in select(Dependency, "job_id upstream_id", "job_id", frontier):
            direct[dependency.job_id].add(dependency.upstream_id)
        found |= {job: sorted(jobs - {job}) for job, jobs in direct.items()}
        frontier = sorted({job for jobs in direct.values() for job in jobs} - found.keys())
        frontier = frontier[: max(0, MOST_JOBS - len(found))]
    return {job: [each for each in jobs if each in found] for job, jobs in found.items()}


def pipeline_of(job_ids: Collection[int], moment: datetime) -> Pipeline:
    upstream = waits_for(job_ids)
    return Pipeline(upstream, history.recent_runs(upstream, moment, RUNS))


def job_names(job_ids: Collection[int]) -> dict[int, tuple[str, str]]:
    return {row.id: (row.namespace, row.name) for row in select(Job, "id namespace name", "id", job_ids)}
