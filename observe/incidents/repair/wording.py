"""Says in a sentence what each step of a repair is. Names stand between backticks."""

from datetime import datetime

from lineage.events.labels.marks import words
from observe.common.wording import stamp
from observe.incidents.repair.tables import AffectedTable
from observe.tracing.answer import Candidate
from observe.tracing.history import History


def action(table: AffectedTable, origin: Candidate, since: datetime, is_shared: bool, history: History) -> str:
    """`is_shared` tells whether another open incident has reached the table's inputs."""
    name = f"`{history.dataset(table.id).name}`"
    if table.done_by:
        return f"{table.done_by} says that {name} is mended."
    if table.done_at:
        return f"{name} has been {'mended' if table.bad_at and not table.is_delay else 'brought up to date'}."
    job = words(history.job(table.job_id)) if table.job_id else None
    fix = _fix(table, origin, name, job) if table.is_origin and not table.clean_at else ""
    if job is None:
        return f"{fix}No job is known to write {name}, so mend it where it is loaded."
    if is_shared:
        return f"{fix}Refresh {name} in full, because another open incident reaches it too."
    if table.keeps_bad_rows is False:
        return fix + _rerun(table, name, job)
    # A period begins well before its run, so rows that were written since its start may be good ones.
    when = f"for the periods from {stamp(since)} on" if table.period else f"from {stamp(since)} on"
    if table.is_delay:
        lacks = "lacks" if table.keeps_bad_rows else "may lack"
        repeated = table.keeps_bad_rows and table.mode == "append" and not table.is_origin
        how = "Delete the rows that it has for them, and backfill" if repeated else "Backfill"
        return f"{fix}{name} {lacks} rows {when}. {how} it with {job}."
    if table.is_snapshot:
        run = "" if table.clean_at else f"Run {job} again. "
        return f"{fix}{run}The snapshot {name} keeps the versions that it took {when}, until you delete them by hand."
    if not table.mode:
        return f"{fix}Run {job} again. If it does not replace {name}, first delete the rows written {when}."
    keeps = f"keeps the bad rows that it got {when}"
    if table.keeps_bad_rows is None:
        keeps = f"uses no column that is known to be bad, but may have taken other damage {when}"
    if table.is_model:
        return f"{fix}{name} {keeps}. Refresh it in full."
    rows = "them" if table.keeps_bad_rows else "those rows"
    how = f"Delete {rows} and backfill" if table.mode == "append" else "Backfill"
    return f"{fix}{name} {keeps}. {how} with {job}, or refresh it in full."


def _fix(table: AffectedTable, origin: Candidate, name: str, job: str | None) -> str:
    """Says what a person must put right before anything runs again."""
    is_own_edit = origin.job is not None and int(origin.job.id) == table.job_id
    is_other_origin = origin.dataset is not None and int(origin.dataset.id) != table.id
    is_bad_run = origin.run_id and any(branch.lineage.inputs for branch in table.state.branches)
    return {
        "code_change": f"Undo or correct the change to {job}. " if is_own_edit or is_other_origin else "",
        "schema_change": f"Restore the schema of {name}, or adapt its readers to the new one. ",
        "job_failure": f"Remove what made {job} fail. " if job else "",
        "bad_data": "" if is_bad_run else f"Correct the data that goes into {name}. ",
    }.get(origin.cause, "")


def _rerun(table: AffectedTable, name: str, job: str) -> str:
    if table.mode == "view" and table.is_origin:
        return f"Run {job} to redefine {name}."
    if table.mode == "view":
        return f"Run {job} to make the view {name} again."
    if table.unbuilt and not (table.is_origin or table.is_delay):
        return f"Run {job} to build {name}, which the failure held back."
    return f"Run {job} to bring {name} up to date."
