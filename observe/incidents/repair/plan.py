"""Lists the jobs to run again for an incident, in order, and ticks each off as its events arrive."""

from dataclasses import dataclass, field
from datetime import datetime

from lineage.events.labels.marks import words
from lineage.events.values import EARLIEST, LATEST
from lineage.store.bulk import latest
from lineage.store.models import Job
from observe.incidents.damage import DELAYS, damage_of, traced_failures
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.repair.commands import Redo, advice_for, reruns_of
from observe.incidents.repair.pipelines import CHECKS
from observe.incidents.repair.progress import assess
from observe.incidents.repair.script import Recheck, script
from observe.incidents.repair.tables import PARTIAL, AffectedTable
from observe.incidents.repair.wording import action
from observe.incidents.timeline import last_of_each
from observe.quality.models import Check
from observe.tracing.answer import Candidate, Ref
from observe.tracing.history import History
from observe.tracing.rows import ResultRow


@dataclass
class RepairStep:
    dataset: Ref | None
    job: Ref | None
    since: datetime | None  # This is the first period to run again, or else the start of the first bad run.
    keeps_bad_rows: bool | None  # The next ordinary run will not mend it. This is None where no event says.
    action: str  # This is a sentence, with names between backticks.
    command: str | None
    done_at: datetime | None
    done_by: str = ""  # This person said that the table was mended.
    holds_bad_rows: bool = False

    @property
    def done(self) -> bool:
        return self.done_at is not None


@dataclass
class RepairPlan:
    steps: list[RepairStep]
    commands: list[str] = field(default_factory=list)  # These do what is left of the steps, and run the checks again.
    checks: list[Failure] = field(default_factory=list)  # These checks have yet to pass again.
    more_tables: int = 0  # This many affected tables lie further downstream than the plan goes.

    @property
    def left(self) -> list[RepairStep]:
        return [step for step in self.steps if not step.done]


def repair_plan(incident: Incident) -> RepairPlan:
    origin, history, failures = incident.origin, History(), traced_failures(incident)
    damage = damage_of(incident, failures, history.catalog)
    tables, more = assess(incident, failures, damage, history)
    shared = _shared(incident, tables)
    redos = [_redo(table, table.id in shared) for table in tables]
    checks = [one for one in last_of_each(failures) if one.kind in CHECKS and one.ended_at is None]
    check_redos = _check_redos(checks)
    first = [] if damage else [_without_tables(incident, failures)]
    reruns = reruns_of([*redos, *(redo for _, redo in first), *check_redos])
    of_tables, of_first, of_checks = (reruns[: len(redos)], reruns[len(redos) :], reruns[len(redos) + len(first) :])

    work = [(step, redo, rerun) for (step, redo), rerun in zip(first, of_first, strict=False)]
    rechecks = [
        Recheck("", redo.job, rerun, ()) for step, redo, rerun in work if redo.job and not (step.done or checks)
    ]
    work += [
        (_step(table, origin, table.id in shared, history), redo, rerun)
        for table, redo, rerun in zip(tables, redos, of_tables, strict=True)
        if table.is_step
    ]
    for step, redo, rerun in work:
        advice = advice_for(redo, rerun)
        step.command = advice.command
        if advice.instead and not step.done:
            step.action += f" {advice.instead}"
    for failure, redo, rerun in zip(checks, check_redos, of_checks, strict=True):
        if redo.job:
            last_hop = [int(hop.dataset.id) for hop in (failure.origin or origin).path[-1:]]
            edited_on = failure.dataset_id if origin.cause == "check_change" else None
            rechecks.append(Recheck(failure.name, redo.job, rerun, [failure.dataset_id or 0, *last_hop], edited_on))
    known = {table.id: rerun for table, rerun in zip(tables, of_tables, strict=True) if rerun}
    return RepairPlan([step for step, _, _ in work], script(tables, known, rechecks), checks, more)


def _step(table: AffectedTable, origin: Candidate, is_shared: bool, history: History) -> RepairStep:
    since = table.period or (table.first_bad.started_at if table.first_bad else None)
    return RepairStep(
        dataset=history.dataset(table.id),
        job=history.job(table.job_id) if table.job_id else None,
        since=since or (table.since if table.is_origin else None),
        keeps_bad_rows=table.keeps_bad_rows,
        action=action(table, origin, since or table.since, is_shared, history),
        command=None,
        done_at=table.done_at,
        done_by=table.done_by,
        holds_bad_rows=table.holds_bad_rows,
    )


def _shared(incident: Incident, tables: list[AffectedTable]) -> set[int]:
    """Finds the incremental models that need an ordinary run, and that another open incident's bad data can reach.

    Whichever plan runs first gives them the other's bad rows, and may be stopped by the other's tests. So both
    plans refresh them in full.
    """
    ordinary = [
        table.id
        for table in tables
        if table.is_step and table.is_model and table.mode in PARTIAL and not (table.is_snapshot or table.done_at)
        if table.keeps_bad_rows is False or table.is_delay
    ]
    others = Impact.objects.filter(dataset__in=ordinary, active=True, advisory=False).exclude(incident=incident)
    found = others.select_related("incident")
    return {impact.dataset_id for impact in found if impact.incident.origin.cause not in DELAYS}


def _redo(table: AffectedTable, is_shared: bool) -> Redo:
    """Picks the runs to repeat. A successful run is repeated only if that replaces its rows, or they are deleted."""
    job, began, overdue = table.job, table.since, table.is_origin and table.cause == "stale"
    own = table.state.log.by_job.get(table.job_id or 0, [])
    if table.mode in ("replace", "view"):
        since = began if overdue else min([began, *(write.at for write in table.writes)])
        return Redo(job, since, repeats={write.run_id for write in own}, only_latest=True, overdue=overdue)
    may_keep = table.keeps_bad_rows is None and table.mode in PARTIAL and not table.is_delay
    from_scratch = is_shared or (bool(table.keeps_bad_rows or may_keep) and not table.done_at)
    redo = Redo(job, began, None if overdue else table.period, overdue=overdue, from_scratch=from_scratch)
    if not (bad := table.first_bad) or (table.is_delay and (table.is_origin or not table.keeps_bad_rows)):
        return redo
    period = table.period or LATEST
    written = {write.run_id for write in own if write.at >= bad.at or (write.nominal_start or EARLIEST) >= period}
    return redo._replace(since=began if table.is_delay else bad.at, repeats=written)


def _check_redos(failures: list[Failure]) -> list[Redo]:
    """Picks, for each check, the run in which it last failed."""
    checks = Check.objects.select_related("job").in_bulk([one.subject for one in failures])
    results = latest(ResultRow, "quality_check_id", [(one.subject, one.last_at) for one in failures])
    return [
        Redo(
            checks[one.subject].job if one.subject in checks else None,
            one.last_at,
            repeats=[result.run_id for result in results[one.subject, one.last_at]],
            only_latest=True,
        )
        for one in failures
    ]


def _without_tables(incident: Incident, failures: list[Failure]) -> tuple[RepairStep, Redo]:
    """Gives the first step of an incident that has made no table wrong."""
    origin, ended = incident.origin, last_of_each(failures)
    mended = all(failure.recovered for failure in ended)
    done_at = (ended[-1].ended_at if ended else incident.resolved_at) if mended else None
    job = Job.objects.filter(id=int(origin.job.id)).first() if origin.job else None
    name, since = words(job) if job else "it", origin.bad_at or incident.opened_at
    if origin.cause == "check_change":
        text = f"Undo the edit to the check, or make the data meet it. Then run {name} again."
    elif not origin.has_table:
        text = f"Undo or correct the change to the model's SQL. Then run {name} again."
    elif origin.producer:
        text = f"Find out whether the jobs in `{origin.producer}` still run, and can reach this server."
    elif origin.overran or (
        origin.cause == "stale" and origin.run_id and failures and failures[0].kind == Failure.Kind.ANOMALY
    ):
        text = f"Find what slowed {name} down."
        return RepairStep(None, origin.job, origin.bad_at, False, text, None, done_at), Redo(None, since)
    elif origin.cause == "stale":
        text = f"Start {name}, or find what holds it up."
    else:
        text = f"Remove what made {name} fail, and run it again."
    last = job.runs.filter(step="").order_by("-at").only("nominal_start", "at").first() if job else None
    table = origin.dataset if origin.has_table else None
    step = RepairStep(table, origin.job, (last and last.nominal_start) or origin.bad_at, False, text, None, done_at)
    if last and origin.cause == "check_change":
        return step, Redo(job, last.at, repeats=[last.id])
    return step, Redo(None if origin.producer else job, since, only_latest=True, overdue=origin.cause == "stale")
