"""Lists the jobs to run again for an incident, in order, and ticks each off as its events arrive."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage.events.labels.marks import words
from lineage.events.values import EARLIEST, LATEST
from lineage.graph.order import postorder
from lineage.store.models import Job
from observe.common.wording import stamp
from observe.incidents.edits import origins_of
from observe.incidents.models import Failure, Incident
from observe.incidents.repair.commands import Redo, advise
from observe.incidents.repair.tables import DELAYS, AffectedTable, tick_off
from observe.incidents.timeline import last_of_each
from observe.incidents.verifications import verification_of
from observe.tracing.answer import Candidate, Ref
from observe.tracing.history import History
from observe.tracing.hypotheses import Reading, ReadWindow, TableRead
from observe.tracing.state import INSTANT, TableState

MOST_TABLES = 1000
WATCHED_FOR = timedelta(days=31)  # Runs later than this after an incident was resolved tick nothing off.


@dataclass
class RepairStep:
    dataset: Ref | None
    job: Ref | None
    since: datetime | None  # This is the first period to run again, or else the start of the first bad run.
    keeps_bad_rows: bool | None  # The next ordinary run will not mend it. This is None where no event says.
    action: str  # This is a sentence, with names between backticks.
    command: str | None
    done_at: datetime | None

    @property
    def done(self) -> bool:
        return self.done_at is not None


@dataclass
class RepairPlan:
    steps: list[RepairStep]
    more_tables: int = 0  # This many affected tables lie further downstream than the plan goes.


def repair_plan(incident: Incident, most_tables: int = MOST_TABLES) -> RepairPlan:
    origin, history = incident.origin, History()
    failures = list(incident.failures.filter(retracted=False).order_by("started_at", "id")[:200])
    # A dropped table needs no repair, unless it is made anew on the way to another.
    impacts = incident.impacts.exclude(depth__gt=0, dataset__dropped=True, dataset__reader_count=0)
    impacts = impacts.order_by("depth", "dataset_id")
    if origin.cause not in DELAYS:
        impacts = impacts.filter(has_read=True)  # A table that has yet to read the bad data needs no repair.
    jobs = dict(impacts.values_list("dataset_id", "job_id")[:most_tables])
    if not origin.dataset or int(origin.dataset.id) != next(iter(jobs), None):
        return RepairPlan(_with_commands([_without_tables(incident, failures)]))

    origins = origins_of(incident)
    began = min(one.maybe_bad_at or one.bad_at or incident.opened_at for one in origins.values())
    end = incident.resolved_at + WATCHED_FOR if incident.resolved_at else LATEST
    tables = _affected_tables(
        origins, jobs, ReadWindow((Reading(end, end),), Reading(began - INSTANT, began - INSTANT)), history
    )
    for table in tables:
        table.expose(origin, began)
    tick_off(tables, origin, began, failures, verification_of(incident).repaired)
    listed = [table for table in tables if table.is_origin or table.mode != "view"]
    known = Job.objects.in_bulk({table.job_id for table in listed})
    steps = []
    for table in listed:
        job = known.get(table.job_id or 0)
        since = table.period or (table.first_bad.started_at if table.first_bad else None)
        step = RepairStep(
            dataset=history.dataset(table.state.dataset_id),
            job=history.job(job.id) if job else None,
            since=since or (began if table.is_origin else None),
            keeps_bad_rows=table.keeps_bad_rows,
            action=_action(table, origins.get(table.state.dataset_id, origin), since or began, history),
            command=None,
            done_at=table.done_at,
        )
        steps.append((step, _redo(table, job, origin, began)))
    return RepairPlan(_with_commands(steps), impacts.count() - len(jobs))


def _with_commands(steps: list[tuple[RepairStep, Redo]]) -> list[RepairStep]:
    for (step, _), advice in zip(steps, advise([redo for _, redo in steps]), strict=True):
        step.command = advice.command
        if advice.instead and not step.done:
            step.action += f" {advice.instead}"
    return [step for step, _ in steps]


def _affected_tables(
    origins: Mapping[int, Candidate], jobs: Mapping[int, int | None], window: ReadWindow, history: History
) -> list[AffectedTable]:
    """Loads the tables, and orders them so that each comes after its inputs."""
    history.load_states(TableRead(key, window) for key in jobs)
    tables: dict[int, AffectedTable] = {}
    first = next(iter(origins))
    for key, job_id in jobs.items():
        state = history.states[TableRead(key, window)]
        if key in origins:
            job_id = _mender(state, origins[key])
        tables[key] = AffectedTable(state, job_id, key in origins, origins[first].cause in DELAYS)
    inputs = {
        key: sorted(tables.keys() & table.state.log.lineage(table.writes[-1]).inputs) if table.writes else []
        for key, table in tables.items()
    }
    # A cycle may lead back to the only origin. Where there are several origins, one may be built from another.
    inputs = {key: [] if key == first and len(origins) == 1 else own for key, own in inputs.items()}
    inputs = {key: own or ([] if key in origins else [first]) for key, own in inputs.items()}
    order = {key: place for place, key in enumerate(postorder(tables, inputs.__getitem__))}
    for key, table in tables.items():
        table.inputs = [tables[source] for source in inputs[key] if order[source] < order[key]]  # This cuts any cycle.
    return [tables[key] for key in order]


def _mender(state: TableState, origin: Candidate) -> int | None:
    """Finds the job that mends the origin. Bad rows from a one-off job are mended by the job that usually writes it."""
    blamed = int(origin.job.id) if origin.job else None
    if origin.cause == "job_failure" and any(attempt.job_id == blamed for attempt in state.failures):
        return blamed
    if usual := [write.job_id for write in state.good_writes]:
        return blamed if blamed in usual else max(usual, key=usual.count)
    writers = [edge.job_id for edge in state.declared] + [write.job_id for write in state.failures + state.log.writes]
    return blamed if blamed in writers else writers[-1] if writers else None


def _redo(table: AffectedTable, job: Job | None, origin: Candidate, began: datetime) -> Redo:
    """Picks the runs to repeat. A successful run is repeated only if that replaces its rows, or they are deleted."""
    overdue = table.is_origin and origin.cause == "stale"
    own = table.state.log.by_job.get(table.job_id or 0, [])
    if table.mode in ("replace", "view"):
        since = began if overdue else min([began, *(write.at for write in table.writes)])
        return Redo(job, since, repeats={write.run_id for write in own}, only_latest=True, overdue=overdue)
    redo = Redo(job, began, None if overdue else table.period, overdue=overdue, from_scratch=bool(table.keeps_bad_rows))
    if not (bad := table.first_bad) or (table.is_delay and (table.is_origin or not table.keeps_bad_rows)):
        return redo
    period = table.period or LATEST
    written = {write.run_id for write in own if write.at >= bad.at or (write.nominal_start or EARLIEST) >= period}
    return redo._replace(since=began if table.is_delay else bad.at, repeats=written)


def _action(table: AffectedTable, origin: Candidate, since: datetime, history: History) -> str:
    name = f"`{history.dataset(table.state.dataset_id).name}`"
    # A period begins well before its run, so rows that were written since its start may be good ones.
    when = f"for the periods from {stamp(since)} on" if table.period else f"from {stamp(since)} on"
    job = words(history.job(table.job_id)) if table.job_id else None
    fix = ""
    if table.is_origin:
        own_edit = origin.job is not None and int(origin.job.id) == table.job_id
        fix = {
            "code_change": f"Undo or correct the change to {job}. " if own_edit else "",
            "schema_change": f"Restore the schema of {name}, or adapt its readers to the new one. ",
            "job_failure": f"Remove what made {job} fail. " if job else "",
            "bad_data": ""
            if origin.run_id and any(branch.lineage.inputs for branch in table.state.branches)
            else f"Correct the data that goes into {name}. ",
        }.get(origin.cause, "")
    if job is None:
        return f"{fix}No job is known to write {name}, so mend it where it is loaded."
    if table.keeps_bad_rows is False:
        return f"{fix}Run {job} to " + (f"redefine {name}." if table.mode == "view" else f"bring {name} up to date.")
    if table.is_delay:
        lacks = "lacks" if table.keeps_bad_rows else "may lack"
        repeated = table.keeps_bad_rows and table.mode == "append" and not table.is_origin
        how = "Delete the rows that it has for them, and backfill" if repeated else "Backfill"
        return f"{fix}{name} {lacks} rows {when}. {how} it with {job}."
    if table.keeps_bad_rows is None:
        return f"{fix}Run {job} again. If it does not replace {name}, first delete the rows written {when}."
    how = "Delete them and backfill" if table.mode == "append" else "Backfill"
    return f"{fix}{name} keeps the bad rows that it got {when}. {how} with {job}, or refresh it in full."


def _without_tables(incident: Incident, failures: list[Failure]) -> tuple[RepairStep, Redo]:
    """Gives the one step of an incident that has made no table wrong."""
    origin, latest = incident.origin, last_of_each(failures)
    mended = all(failure.recovered for failure in latest)
    done_at = (latest[-1].ended_at if latest else incident.resolved_at) if mended else None
    job = Job.objects.filter(id=int(origin.job.id)).first() if origin.job else None
    name, since = words(job) if job else "it", origin.bad_at or incident.opened_at
    if origin.cause == "check_change":
        action = f"Undo the edit to the check, or make the data meet it. Then run {name} again."
    elif not origin.has_table:
        action = f"Undo or correct the change to the model's SQL. Then run {name} again."
    elif origin.producer:
        action = f"Find out whether the jobs in `{origin.producer}` still run, and can reach this server."
    elif origin.overran or (
        origin.cause == "stale" and origin.run_id and failures and failures[0].kind == Failure.Kind.ANOMALY
    ):
        action = f"Find what slowed {name} down."
        return RepairStep(None, origin.job, origin.bad_at, False, action, None, done_at), Redo(None, since)
    elif origin.cause == "stale":
        action = f"Start {name}, or find what holds it up."
    else:
        action = f"Remove what made {name} fail, and run it again."
    last = job.runs.filter(step="").order_by("-at").only("nominal_start", "at").first() if job else None
    table = origin.dataset if origin.has_table else None
    step = RepairStep(table, origin.job, (last and last.nominal_start) or origin.bad_at, False, action, None, done_at)
    if last and origin.cause == "check_change":
        return step, Redo(job, last.at, repeats=[last.id])
    return step, Redo(None if origin.producer else job, since, only_latest=True, overdue=origin.cause == "stale")
