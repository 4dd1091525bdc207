"""Says where an incident's bad data began, in which columns, and since when. Its impact and its repair start there."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.graph.catalog import Catalog
from lineage.store.bulk import latest, onward, select, select_ids
from lineage.store.models import Run
from observe.incidents.edits import edited_columns, edited_too, find_edit, same_edit
from observe.incidents.models import Failure, Incident
from observe.tracing.answer import Candidate
from observe.tracing.impact import Affected, either, spread
from observe.tracing.rows import RunRow, Write
from observe.tracing.state import INSTANT

DELAYS = ("job_failure", "stale")  # After these, rows are missing and none are wrong.
MOST_FAILURES = 200


class Damage(NamedTuple):
    """What went wrong in one table in which an incident began."""

    since: datetime  # Whatever read the table from this time on may have got bad data.
    job_id: int | None  # This job is to blame.
    columns: list[str]  # This is empty where whole rows are affected.
    only_those: bool = False  # The SQL, the schema or a query shows that the damage lies in these columns.


def traced_failures(incident: Incident) -> list[Failure]:
    return list(incident.failures.filter(retracted=False).order_by("started_at", "id")[:MOST_FAILURES])


def harms_data(origin: Candidate, failures: Collection[Failure]) -> bool:
    """A check that was edited, or that could not run, says nothing against the data."""
    only_errors = {one.kind for one in failures} == {Failure.Kind.CHECK_ERROR} and origin.cause == "job_failure"
    return bool(origin.dataset) and origin.has_table and not (origin.cause == "check_change" or only_errors)


def damage_of(incident: Incident, failures: list[Failure], catalog: Catalog) -> dict[int, Damage]:
    """Maps each table in which the incident began to its damage. The incident's own origin comes first."""
    origin = incident.origin
    if not (origin.dataset and harms_data(origin, failures)):
        return {}
    key = int(origin.dataset.id)
    found = {key: _at_origin(origin, incident, failures)}
    for other in edited_too(origin, failures) if origin.sql_diff else ():
        if other.dataset:
            found[int(other.dataset.id)] = _at_origin(other, incident, failures)
    if edit := find_edit(origin, incident.opened_at, catalog):
        for one in (edit, *same_edit(edit, catalog)):
            columns, known = edited_columns(one, catalog), found.get(one.dataset_id)
            # A check may have found a column or rows to be wrong that the SQL does not account for.
            if known and not (known.columns and columns):
                columns = []
            is_exact = bool(columns)
            columns = sorted({*columns, *(known.columns if known else ())})
            since = known.since if known else one.write.at
            found[one.dataset_id] = Damage(since, one.write.job_id, columns, is_exact)
    return found


def _at_origin(origin: Candidate, incident: Incident, failures: list[Failure]) -> Damage:
    """Each check sees one column, so the damage is in all those to which the incident's failures were traced."""
    traced = [] if incident.stated_origin else [one.origin for one in failures]
    views = [origin, *(one for one in traced if one and one.dataset == origin.dataset)]
    columns = {one.column or "" for one in views} | {change.name for change in origin.schema_diff}
    is_whole = origin.cause in DELAYS or "" in columns or any(one.whole_rows for one in views)
    only_those = bool(origin.schema_diff) or (origin.cause == "bad_data" and origin.is_settled)
    job_id = int(origin.job.id) if origin.job else None
    since = _since(origin, incident.opened_at)
    return Damage(since, job_id, [], False) if is_whole else Damage(since, job_id, sorted(columns), only_those)


def _since(origin: Candidate, opened_at: datetime) -> datetime:
    """Where no write dates the fault, the trace knows only when one reader found the table good, and then bad.

    Other readers may have got the bad data at any time after the pipeline run that found it good.
    """
    bad_at = origin.bad_at or opened_at
    if origin.maybe_bad_at or origin.cause in DELAYS:
        return origin.maybe_bad_at or bad_at
    good_at = origin.good_at if origin.cause != "code_change" else None
    moment = good_at or bad_at
    keys = [(int(hop.dataset.id), moment) for hop in origin.path]
    near = [*latest(Write, "dataset_id", keys).values(), *onward(Write, "dataset_id", keys, 1).values()]
    roots = select_ids(Run, "root_id", "id", {write.run_id for writes in near for write in writes})
    during = [run for run in select(RunRow, "id", roots) if run.started_at <= moment <= run.at]
    if good_at is None:
        return min((run.started_at for run in during), default=bad_at)
    return min(bad_at, max((run.at for run in during if run.at < bad_at), default=good_at) + INSTANT)


def reach_of(damage: Mapping[int, Damage], until: datetime | None, catalog: Catalog) -> dict[int, Affected]:
    """Finds the tables that use the damaged rows or columns, and whether each had read them by a time."""
    reached: dict[int, Affected] = {}
    for key, one in damage.items():
        steps = 1 if reached else 0  # Another table that the same edit changed is affected, and so is suspect.
        for affected in spread(key, one.columns, one.since, until, catalog):
            affected = affected._replace(depth=affected.depth + steps)
            reached[affected.dataset_id] = either(reached.get(affected.dataset_id, affected), affected)
    return reached
