"""Which old events must stay: those that a rebuild needs to give the same graph, status and open incidents."""

from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

from lineage.core.ids import make_id
from lineage.fold.fold import Folded
from lineage.store.bulk import latest, select
from lineage.store.models import Dataset, Dependency, Edge, Facet, Job, Name, Output, Run, Symlink
from observe.incidents.models import Failure
from observe.quality.models import BadPartition, Check, Result
from observe.tracing.history import DEPTH, History
from observe.tracing.inquiries import BAD, ask_of_job, ask_of_result
from observe.tracing.trace import answer

K = TypeVar("K", bound=Hashable)


def shaping_the_graph(folds: Mapping[K, Folded]) -> set[K]:
    """Those that gave a shared row its present value: the last sight of an edge, a facet, the spelling shown."""
    claims: dict[K, set[tuple[object, ...]]] = {}
    for key, folded in folds.items():
        batch = folded.batch
        claims[key] = (
            {(row["id"], row["spelled"]) for row in batch.names.values()}
            | {(row["id"], row["stamp"]) for row in batch.edges.values() if row["writes"]}
            | {
                (row["id"], row["last_seen"])
                for rows in (batch.edges, batch.links, batch.dependencies)
                for row in rows.values()
            }
            | {(make_id("facet", *place), at, tie) for place, (at, tie, _) in batch.facets.items()}
        )
    ids = {int(str(claim[0])) for found in claims.values() for claim in found}
    standing = {
        tuple(row)
        for model, columns in (
            (Name, "id spelled"),
            (Edge, "id stamp"),
            (Edge, "id last_seen"),
            (Symlink, "id last_seen"),
            (Dependency, "id last_seen"),
            (Facet, "id at tie"),
        )
        for row in select(model, columns, "id", ids)
    }
    return {key for key, found in claims.items() if found & standing}


def giving_status(runs: Collection[int]) -> set[int]:
    """The runs that are a job's last, a table's last write, or the result that a check or a partition stands on."""
    jobs = {row.job_id for row in select(Run, "job_id", "id", runs)}
    kept = {row.last_run_id for row in select(Job, "last_run_id", "id", jobs)}

    writes = select(Output, "dataset_id at run_id", "run_id", runs, "written")
    last_writes = set(select(Dataset, "id last_written_at", "id", {row.dataset_id for row in writes}))
    kept |= {row.run_id for row in writes if row[:2] in last_writes}

    results = select(Result, "quality_check_id at run_id", "run_id", runs)
    checks = select(Check, "id checked_at passes_silently", "id", {row.quality_check_id for row in results})
    ids = [check.id for check in checks]
    standing = {check[:2] for check in checks} | set(
        select(BadPartition, "quality_check_id at", "quality_check_id", ids)
    )
    kept |= {row.run_id for row in results if row[:2] in standing}
    # A check that never had a verdict is known by its last result, and one that passes silently by its last failure.
    unknown = latest(Result, "run_id", "quality_check_id", [check.id for check in checks if not check.checked_at])
    silent = latest(
        Result, "run_id", "quality_check_id", [check.id for check in checks if check.passes_silently], 1, BAD
    )
    return kept | {row.run_id for rows in (*unknown.values(), *silent.values()) for row in rows}


def needed_by_open_incidents() -> set[int]:
    """Every run that their traces look at."""
    needed = set()
    for failure in Failure.objects.filter(incident__state="open").exclude(kind=Failure.Kind.SLA).defer("answer"):
        history, times = History(), {failure.started_at, failure.traced_at, failure.last_at, failure.ended_at} - {None}
        keys = [(failure.subject, at) for at in times if at]
        if failure.kind == Failure.Kind.JOB:
            answer(ask_of_job(failure.subject, failure.traced_at, history), history)
            for where in ("step = ''", "step = '' AND state = 'completed'"):
                needed |= {row.id for rows in latest(Run, "id", "job_id", keys, 3, where).values() for row in rows}
        else:
            answer(ask_of_result(failure.subject, failure.traced_at, failure.partition, history), history)
            for where in ("TRUE", "outcome = 'passed'"):
                found = latest(Result, "run_id", "quality_check_id", keys, DEPTH, where)
                needed |= {row.run_id for rows in found.values() for row in rows}
        needed |= history.subjects()
    return needed
