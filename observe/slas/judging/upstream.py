"""Infers the jobs that a delivery waits for, from lineage and from dependencies between jobs."""

from collections.abc import Collection
from datetime import datetime

from lineage.core.pairs import grouped_sets
from lineage.graph.walk import walk
from lineage.store.bulk import select_links
from lineage.store.models import Dependency, Edge
from observe.slas.judging import history
from observe.slas.judging.runs import JobGraph
from observe.slas.models import Sla

DEPTH = 15
MOST_JOBS = 300
RUNS_PER_JOB = 40


def delivering_jobs(sla: Sla, targets: Collection[int]) -> dict[int, int]:
    """Maps each target to the job that delivers it. A dataset that no job writes is left out."""
    if sla.on == Sla.On.JOB or sla.kind == Sla.Kind.DURATION:
        return {target: target for target in targets}
    return {target: jobs[0] for target, jobs in history.writers(targets).items()}


def waits_for(job_ids: Collection[int]) -> dict[int, list[int]]:
    """Maps each of these jobs, and each of the nearest upstream jobs, to the jobs that it waits for."""
    reads = select_links(Edge, "dataset_id", "job_id", job_ids, "NOT writes")
    graph = walk({dataset for _, dataset in reads}, "upstream", DEPTH)
    sources = grouped_sets([*reads, *((target, source) for source, target, *_ in graph.edges)])

    found: dict[int, list[int]] = {}
    frontier = sorted(job_ids)
    while frontier:
        direct = {job: {writer for dataset in sources[job] for writer in sources[dataset]} for job in frontier}
        for job, upstream in select_links(Dependency, "upstream_id", "job_id", frontier):
            direct[job].add(upstream)
        found |= {job: sorted(jobs - {job}) for job, jobs in direct.items()}
        frontier = sorted({job for jobs in direct.values() for job in jobs} - found.keys())
        frontier = frontier[: max(0, MOST_JOBS - len(found))]
    return {job: [each for each in jobs if each in found] for job, jobs in found.items()}


def load_job_graph(job_ids: Collection[int], moment: datetime) -> JobGraph:
    upstream = waits_for(job_ids)
    return JobGraph(upstream, history.recent_runs(upstream, moment, RUNS_PER_JOB))
