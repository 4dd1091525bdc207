"""Finds the job or the checks that keep a delivery from arriving, and describes the cause."""

from datetime import datetime
from typing import Literal, NamedTuple

from lineage.events.labels.marks import capital, quoted, words
from lineage.store.bulk import select
from lineage.store.models import Run
from lineage.store.rows import DatasetNameRow
from observe.common.durations import format_duration
from observe.common.wording import shorten, stamp
from observe.monitors.downtime import Silence, excuses
from observe.quality.check_labels import CheckLabelRow
from observe.quality.models import Result
from observe.slas.judging import history
from observe.slas.judging.rules import Breach
from observe.slas.judging.runs import JobGraph, JobRun, ended
from observe.slas.judging.upstream import delivering_jobs, load_job_graph
from observe.slas.models import Sla
from observe.tracing.answer import Candidate, Hop, Ref
from observe.tracing.history import job_refs
from observe.tracing.outage import excused
from observe.tracing.wording import listed

BlockerState = Literal["failed", "aborted", "running", "idle"]
WORST_FIRST: list[BlockerState] = ["failed", "aborted", "running", "idle"]
MOST_NAMED = 10


class Blocker(NamedTuple):
    state: BlockerState
    chain: list[int]  # This runs from the job that blocks to the job that delivers.
    run: JobRun | None


def find_blocker(graph: JobGraph, target: int, after: datetime) -> Blocker:
    """Goes upstream from a job that has not delivered, through jobs that have not started."""
    found, seen = [], {target}
    # Each entry holds a chain of jobs, and the last two start times of the second job in that chain.
    queue: list[tuple[list[int], datetime, datetime | None]] = [([target], after, None)]
    for chain, since, before in queue:
        runs = graph.runs.get(chain[0], ())
        run = runs[-1] if runs else None
        # A run with no end may have died long ago, so only a run of the last two cycles counts as running.
        if run and (run.end <= since if run.end else before and run.start <= before):
            run = None
        completed = graph.completed(chain[0])
        if run and not run.end:
            found.append(Blocker("running", chain, run))
        elif run and run.aborted:
            found.append(Blocker("aborted", chain, run))
        elif run and run.failed:
            found.append(Blocker("running" if run.will_retry else "failed", chain, run))
        elif chain == [target] or (not run and completed and (not before or ended(completed[-1]) > before)):
            # A source that did not run for the last delivery either, such as a weekly table, is not awaited.
            found.append(Blocker("idle", chain, None))
            starts = [None, *(each.start for each in completed)]
            for source in (job for job in graph.upstream.get(chain[0], ()) if job not in seen):
                seen.add(source)
                queue.append(([source, *chain], starts[-1] or since, starts[-2] if completed else None))
    return min(found, key=lambda blocker: (WORST_FIRST.index(blocker.state), -len(blocker.chain)))


def dataset_ref(sla: Sla, key: int) -> Ref | None:
    names = [(row.namespace, row.name) for row in select(DatasetNameRow, "id", [key])]
    name = names[0] if names else sla.dataset_names().get(key)
    return Ref(str(key), *name) if name else None


def explain(sla: Sla, breach: Breach, moment: datetime) -> Candidate:
    """Names the cause of a breach, as things stood at that moment, and whatever else is late."""
    blocker = _first_cause(sla, breach, moment)
    if sla.kind == Sla.Kind.DURATION and breach.others:
        blocker.summary += (
            f" {capital(listed(sorted(map(words, job_refs(breach.others).values())), MOST_NAMED))} overran too."
        )
    elif breach.others:
        known = {key: name.name for key, name in sla.dataset_names().items()}
        known |= {row.id: row.name for row in select(DatasetNameRow, "id", breach.others)}
        names = sorted(f"`{known[key]}`" for key in breach.others if key in known)
        blocker.summary += f" {listed(names, MOST_NAMED)} {'is' if len(names) == 1 else 'are'} late too."
    return blocker


def _first_cause(sla: Sla, breach: Breach, moment: datetime) -> Candidate:
    missing = breach.missing
    table = dataset_ref(sla, missing.target)
    evidence = [f"The SLA `{sla.name}` has been missed since {stamp(breach.span.start)}. {sla.promise}."]
    if missing.held:
        return _blocked_by_checks(sla, breach, table, evidence)
    job_id = delivering_jobs(sla, [missing.target]).get(missing.target)
    if job_id is None or not (known := job_refs([job_id])):
        summary = f"No job has been seen to write `{table.name}`." if table else f"`{sla.about}` has never run."
        return Candidate(dataset=table, cause="stale", confidence="medium", summary=summary, evidence=evidence)

    if sla.kind == Sla.Kind.DURATION:
        runs = history.recent_runs([job_id], missing.after, history.CONTEXT)[job_id]
        blocker = Blocker("running", [job_id], runs[-1] if runs else None)
    else:
        blocker = find_blocker(load_job_graph([job_id], moment), job_id, missing.after)
        known = job_refs(blocker.chain)
        if table:
            evidence.append(f"`{table.name}` has had no write that counts since {stamp(missing.after)}.")
    jobs = [known.get(key, Ref(str(key), "", "an unknown job")) for key in blocker.chain]
    run = Run.objects.filter(id=blocker.run.id).only("sent_id", "error", "ended_at").first() if blocker.run else None
    if len(jobs) > 1:
        evidence.append("Waiting for it: " + ", then ".join(words(job) for job in jobs[1:]) + ".")
    if run and run.error and blocker.state == "failed":
        evidence.append(f"Its error: {shorten(run.error, 300)}")
    origin = table if table and len(jobs) == 1 else _output(sla, blocker.chain[0])
    found = Candidate(
        dataset=origin,
        job=jobs[0],
        run_id=run.sent_id if run else None,
        cause="job_failure" if blocker.state == "failed" else "stale",
        confidence="medium" if blocker.state == "idle" else "high",
        summary=_summary(sla, blocker, words(jobs[0]), words(table or jobs[-1])),
        evidence=evidence,
        overran=sla.kind == Sla.Kind.DURATION,
        path=[Hop(ref, job=job) for ref, job in {table: jobs[-1], origin: jobs[0]}.items() if ref][::-1],
        bad_at=blocker.run.end if blocker.run and blocker.state == "failed" else None,
    )
    silence = Silence(blocker.chain[0], breach.span.start, moment)
    if not (run and run.ended_at) and (excuse := excuses([silence]).get(silence)):
        unheard = f"The end of the run of {words(jobs[0])}" if blocker.run else f"A run of {words(jobs[0])}"
        return excused(found, excuse.downtime, unheard, evidence)
    return found


def _summary(sla: Sla, blocker: Blocker, job: str, late: str) -> str:
    run, so = blocker.run, f", so {late} is late." if late != job else "."
    if sla.kind == Sla.Kind.DURATION:
        began = f" that began {stamp(run.start)}" if run else ""
        return f"The run of {job}{began} did not end within {format_duration(sla.limit)}."
    if not run:
        return f"{capital(job)} never started{so}"
    if not run.end:
        return f"{capital(job)} has been running since {stamp(run.start)}{so}"
    if run.aborted:
        return f"{capital(job)} was skipped or cancelled on {stamp(run.end)}{so}"
    return f"{capital(job)} failed on {stamp(run.end)}{' and awaits a retry' if run.will_retry else ''}{so}"


def _output(sla: Sla, job_id: int) -> Ref | None:
    return next((dataset_ref(sla, key) for key in history.outputs(job_id)), None)


def _blocked_by_checks(sla: Sla, breach: Breach, table: Ref | None, evidence: list[str]) -> Candidate:
    tables = [int(table.id)] if table else history.outputs(breach.missing.target)
    failures = Result.objects.filter(
        quality_check__tables__dataset_id__in=tables, outcome=Result.Outcome.FAILED, at__gte=breach.missing.after
    )
    failed = list(failures.order_by("-at").values_list("quality_check", "quality_check__tables__dataset_id")[:20])
    if checks := select(CheckLabelRow, "id", {check for check, _ in failed}):
        evidence.append("Failed: " + ", ".join(sorted(set(map(quoted, checks)))) + ".")
    if not table and tables:
        table = dataset_ref(sla, failed[0][1] if failed else tables[0])
    name = table.name if table else sla.about
    if sla.kind == Sla.Kind.QUALITY:
        summary = f"Fewer than {sla.target:g}% of checks pass, and most failures are on `{name}`."
    elif breach.missing.rejected:
        summary = f"`{name}` was written, but its checks fail."
    else:
        summary = f"`{name}` was written, but its failed checks have not passed since."
    path = [Hop(table, state="failed")] if table else []
    return Candidate(dataset=table, cause="bad_data", confidence="high", summary=summary, evidence=evidence, path=path)
