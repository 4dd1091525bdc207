"""Works out which tables took an incident's bad data or were left unbuilt, and how far their repair has come."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from lineage.events.values import LATEST
from lineage.store.rows import datasets_of
from observe.incidents.damage import DELAYS, Damage
from observe.incidents.endings import Ending
from observe.incidents.models import Failure, Incident
from observe.incidents.repair.pipelines import FailedRun, failed_runs
from observe.incidents.repair.scope import Scope, load_scope
from observe.incidents.repair.tables import AffectedTable
from observe.incidents.verifications import verification_of
from observe.tracing.history import History, is_abridged

DROP_VIEWS = ("postgres", "redshift")  # In these warehouses, dbt drops the views on a table when it replaces the table.
# Runs later than the last of these after the last table was mended tick nothing off.
WATCHED_FOR = (timedelta(hours=3), timedelta(days=2), timedelta(days=31))


class Proof(NamedTuple):
    """A sign, other than a run of its own job, that a table was mended between two times."""

    after: datetime
    at: datetime
    of_old_rows: bool = True  # Otherwise it speaks only for the newest rows, and a table may have kept older ones.
    by: str = ""


Proofs = Mapping[int, list[Proof]]


def assess(incident: Incident, failures: list[Failure], damage: Mapping[int, Damage], history: History) -> Scope:
    """Looks only as far past the incident's end as it must, since an hourly table has many writes to weigh."""
    if incident.unmended_count or not incident.resolved_at:
        return _assess(incident, failures, damage, LATEST, history)
    for span in WATCHED_FOR:
        end = max(incident.resolved_at, incident.mended_at or incident.resolved_at) + span
        scope = _assess(incident, failures, damage, end, history)
        if all(table.done_at for table in scope.tables if table.is_step):
            break
    return scope


def _assess(
    incident: Incident, failures: list[Failure], damage: Mapping[int, Damage], end: datetime, history: History
) -> Scope:
    failed = failed_runs(failures)
    scope = load_scope(incident, damage, failed, end, history)
    if not scope.tables:
        return scope
    tables, origin = {table.id: table for table in scope.tables}, incident.origin
    ends = [one.last_at for one in failures] + [one.until for one in failed.values()]
    ended_at = max(ends, default=incident.opened_at)
    failing = {one.dataset_id for one in failures if one.kind == Failure.Kind.CHECK and one.ended_at is None}
    proofs = _proofs(incident, failed, tables, failing, ended_at)
    # Once everything has recovered, the edited code is no longer to blame, whether or not it was changed back.
    accepted_at = ended_at if incident.ending == Ending.RECOVERED else LATEST

    def tick(start: datetime) -> None:
        for table in scope.tables:
            table.good_runs, table.clean_at, table.done_at, table.done_by = [], None, None, ""
            if table.is_origin:
                table.expose_origin(max(ended_at, table.since))
            else:
                table.expose()
            _tick(table, start, accepted_at, proofs[table.id], history)
            if table.mode == "view" and table.id in failing:
                table.done_at = None

    # An origin is mended by a run that began after its last bad write had ended.
    start = max([origin.bad_at or incident.opened_at, *(one.since for one in damage.values())]) if damage else ended_at
    tick(start)
    # A check that has failed again since its table was mended shows that nothing on its path was.
    relapses = [
        one
        for one in failures
        if one.kind == Failure.Kind.CHECK
        and (table := tables.get(one.dataset_id or 0))
        and (table.bad_at and table.clean_at and table.clean_at < one.last_at)
    ]
    for failure in relapses:
        for key in {*_path(failure), *damage}:
            proofs[key] = [proof for proof in proofs[key] if proof.after >= failure.last_at]
    if relapses:
        tick(max(one.last_at for one in relapses))
    return scope


def _tick(table: AffectedTable, start: datetime, accepted_at: datetime, proofs: list[Proof], history: History) -> None:
    """Says whether a table needs a run, and when it was mended. Its inputs must have been ticked before."""
    waits = [one.clean_at for one in table.inputs if one.bad_at or (one.unbuilt and not table.bad_at)]
    ready = max([start, *filter(None, waits)]) if all(waits) else None
    is_view = table.mode == "view" and not table.is_origin
    table.find_good_runs(ready, accepted_at)
    if not table.is_origin:
        ran = len(table.state.new_writes) > len(table.good_runs)
        skipped = table.was_stopped and not ran and (table.is_model or not is_view)
        table.unbuilt = skipped or (is_view and table.is_model and _is_dropped(table, history))
    if run := table.mending_run():
        table.clean_at = run.at
        table.done_at = None if table.is_snapshot and table.keeps_bad_rows else run.at
    if is_view and table.bad_at:
        table.clean_at = ready
    if table.done_at:
        return
    # A check shows that a table is good, and not that it was built. A dropped view cannot pass one.
    needs_run = table.unbuilt and not table.bad_at
    if proof := min((one for one in proofs if one.by or (not needs_run and _covers(one, table))), default=None):
        table.clean_at, table.done_at, table.done_by = table.clean_at or proof.after, proof.at, proof.by


def _covers(proof: Proof, table: AffectedTable) -> bool:
    """A good new load speaks for a table that is only loaded from outside, and not for one that keeps its rows."""
    if table.is_origin and table.mode != "replace" and table.cause != "code_change":
        return proof.of_old_rows or not table.keeps_bad_rows
    return proof.of_old_rows


def _is_dropped(view: AffectedTable, history: History) -> bool:
    """Tells whether the repair drops this view. Nor can a source's columns be changed back beneath a view."""
    return history.dataset(view.id).namespace.startswith(DROP_VIEWS) and any(
        one.is_step and (one.is_model or (one.is_origin and one.cause == "schema_change")) for one in view.inputs
    )


def _proofs(
    incident: Incident,
    failed: Mapping[Failure, FailedRun],
    tables: Mapping[int, AffectedTable],
    failing: set[int | None],
    ended_at: datetime,
) -> dict[int, list[Proof]]:
    """A check that passes again shows that every table on its path was mended, even by hand. So does a query."""
    proofs: dict[int, list[Proof]] = defaultdict(list)
    if incident.origin.cause not in DELAYS:
        for failure, run in failed.items():
            if failure.kind in (Failure.Kind.CHECK, Failure.Kind.JOB) and failure.recovered and failure.ended_at:
                for key in set(_path(failure)) - failing:
                    proofs[key].append(Proof(run.until, failure.ended_at, run.same_rows))
        for key, (found_at, gone_at) in verification_of(incident).repaired.items():
            proofs[key].append(Proof(found_at, gone_at))
        if incident.ending == Ending.RECOVERED and incident.resolved_at:
            for table in (table for table in tables.values() if table.is_origin):
                proofs[table.id].append(Proof(ended_at, incident.resolved_at, of_old_rows=False))
    if long := [key for key, table in tables.items() if is_abridged(table.state)]:
        # The run that mended one of these tables may be among the writes that are left out.
        for key, at in incident.impacts.filter(dataset__in=long).values_list("dataset_id", "mended_at"):
            proofs[key] += [Proof(at, at)] if at else []
    for key, (at, by) in marks_of(incident).items():
        proofs[key].append(Proof(at, at, by=by))
    return proofs


def _path(failure: Failure) -> list[int]:
    return [int(hop.dataset.id) for hop in origin.path] if (origin := failure.origin) else []


def marks_of(incident: Incident) -> dict[int, tuple[datetime, str]]:
    """Gives when a person said that each table was mended, and who, here or in an incident that has joined this one."""
    stored = [*incident.absorbed.values_list("marked_mended", flat=True), incident.marked_mended]
    marks = {int(key): (datetime.fromisoformat(at), by) for own in stored for key, (at, by) in own.items()}
    dataset_of = datasets_of(set(marks))
    return {dataset_of.get(key, key): mark for key, mark in marks.items()}
