"""Decides when a check that has gone quiet counts as deleted from its pipeline."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from django.utils import timezone

from lineage.core.pairs import grouped
from lineage.events.producers import producer_named
from lineage.events.values import EARLIEST, LATEST
from lineage.fold.columns import FacetRow
from lineage.store.bulk import latest, row_of, select, select_ids, select_links
from lineage.store.models import Dataset, Job, Name, RefreshRequest
from lineage.store.refresh_queue import defer_refresh
from observe.quality.models import Check, KeptCheckId, ModelTable
from observe.quality.rows import OutcomeRow, OverrideRow
from observe.quality.state import RECENT, CheckState
from observe.quality.terms import CheckStatus

# A check is never retired until it has missed this many of its usual intervals.
MISSED_INTERVALS = 3
# A check is retired once its job has gone on to report other checks on its table this many times, over this long.
LEFT_OUT = ((3, timedelta(days=1)), (10, timedelta(0)))
# A check is also retired once its table, or its DAG if it has no table, is active this long after its last result.
ABANDONED = timedelta(days=14)
ABANDONED_IF_NEW = timedelta(days=35)  # A check with only one result may be a monthly one.
ONE_RUN = timedelta(days=1)  # This stands in for the usual interval of a check that has only one result.
SAME_RUN = timedelta(minutes=1)  # Results that are this close together may be from one run.
# Many pipelines drop a table and create it again, so its checks are retired only once it has stayed dropped this long.
STAYED_DROPPED = timedelta(days=1)


class Retirement(NamedTuple):
    reason: Literal["retired", "dropped", "quiet"]
    at: datetime
    by: str = ""


@row_of(Dataset)
class DatasetActivityRow(NamedTuple):
    id: int
    last_seen: datetime | None
    dropped_at: datetime | None


@row_of(Job)
class JobActivityRow(NamedTuple):
    id: int
    parent_id: int | None
    last_run_at: datetime | None


@row_of(Check)
class CheckPlaceRow(NamedTuple):
    id: int
    job_id: int
    dataset_id: int | None
    checked_at: datetime | None


def retire_checks(states: Mapping[int, CheckState]) -> dict[int, Retirement]:
    """Retires the checks that a person has retired, whose table was dropped, or that were deleted or went quiet."""
    retired = {
        row.id: Retirement("retired", row.retired_at or row.changed_at, row.retired_by)
        for row in select(OverrideRow, "id", states, "retired")
    }
    datasets = _datasets_of(states)
    cutoff = timezone.now() - STAYED_DROPPED
    dropped = {key: row.dropped_at for key, row in datasets.items() if row.dropped_at and row.dropped_at <= cutoff}
    for key, state in states.items():
        if dropped_at := dropped.get(state.dataset_id or 0):
            retired.setdefault(key, Retirement("dropped", max(dropped_at, state.checked_at or dropped_at)))
    for key, removed_at in _removals(states).items():
        if removed_at > (states[key].checked_at or EARLIEST):
            retired.setdefault(key, Retirement("quiet", removed_at))
    for key, replaced_at in _edited_back(states).items():
        retired.setdefault(key, Retirement("quiet", replaced_at))
    quiet = {key: signs for key, signs in _quiet_checks(states, datasets).items() if key not in retired}

    # A skipped result changes no status, but it does show that the check is still in the pipeline.
    results = latest(OutcomeRow, "quality_check_id", {*quiet, *(sibling for sibling, _ in quiet.values())}, RECENT)
    times = {key: sorted({row.at for row in rows}) for key, rows in results.items()}
    shared = _on_shared_sources({key: states[key] for key in quiet})
    for key, (sibling, active_at) in quiet.items():
        if gone_at := _gone_at(times[key], [] if key in shared else times[sibling], active_at):
            retired[key] = Retirement("quiet", gone_at)
    for key in retired:
        states[key].status, states[key].failing_since = CheckStatus.RETIRED.value, None
    return retired


def _removals(check_ids: Collection[int]) -> dict[int, datetime]:
    """Finds when each of these checks last left its project, for those whose tool has said so."""
    hashes = {key: key for key in check_ids} | {
        own: key for key, own in select_links(KeptCheckId, "id", "check_id", check_ids)
    }
    return {hashes[row.subject]: row.at for row in select(FacetRow, "subject", hashes, "name = '~removed'")}


def _edited_back(states: Mapping[int, CheckState]) -> dict[int, datetime]:
    """Finds the failing checks that were another check under an edit, and when that edit was undone.

    dbt names a test after its arguments. The first name falls silent for as long as the second is reported.
    """
    alike = grouped(
        ((one.tool, one.dataset_id, one.kind, one.column), one)
        for one in states.values()
        if one.column and producer_named(one.tool).names_checks_by_arguments
    )
    pairs = [
        (one.id, other.id)
        for own in alike.values()
        for one in own
        if one.status == CheckStatus.FAILED and "p" not in one.recent
        for other in own
        if (other.checked_at or EARLIEST) > (one.checked_at or LATEST)
    ]
    results = latest(OutcomeRow, "quality_check_id", {key for pair in pairs for key in pair}, RECENT)
    found: dict[int, datetime] = {}
    for key, other in pairs:
        first, last = results[key][-1].at - SAME_RUN, results[key][0].at + SAME_RUN
        times = [row.at for row in results[other]]
        if min(times) < first and not any(first <= at <= last for at in times):
            found |= {key: min(later)} if (later := [at for at in times if at > last]) else {}
    return found


def request_dropped() -> None:
    """Asks for a refresh of the tables that have now stayed dropped for long enough, and still have checks."""
    now = timezone.now()
    checks = Check.objects.filter(dataset__dropped_at__lte=now - STAYED_DROPPED).exclude(status=CheckStatus.RETIRED)
    defer_refresh(dict.fromkeys(checks.values_list("dataset", flat=True), now), live_at=now)


def reach_back_to_drops(requests: Mapping[int, RefreshRequest]) -> None:
    """Extends the refresh of a dropped table back to its retired checks' last verdicts, in case it has returned."""
    dropped = select_ids(Dataset, "id", "id", requests, "dropped")
    for check in select(CheckPlaceRow, "dataset_id", dropped, "status = 'retired'"):
        request = requests[check.dataset_id or 0]
        request.since = min(request.since, check.checked_at or request.since)


def witnesses(check_ids: Collection[int]) -> set[int]:
    """Picks from these checks the ones whose recent results decide a retirement, either their own or a sibling's."""
    jobs = select_ids(Check, "job_id", "id", check_ids)
    checks = {row.id: row for row in select(CheckPlaceRow, "job_id", jobs)}
    quiet = _quiet_checks(checks, _datasets_of(checks))
    return {*quiet, *(sibling for sibling, _ in quiet.values())}.intersection(check_ids)


def _datasets_of(checks: Mapping[int, CheckState | CheckPlaceRow]) -> dict[int, DatasetActivityRow]:
    ids = {check.dataset_id for check in checks.values() if check.dataset_id}
    return {row.id: row for row in select(DatasetActivityRow, "id", ids)}


def _quiet_checks(
    checks: Mapping[int, CheckState | CheckPlaceRow], datasets: Mapping[int, DatasetActivityRow]
) -> dict[int, tuple[int, datetime | None]]:
    """Finds the checks whose last result is older than a sibling's, or a day older than their table's activity.

    A sibling has the same job and table. Each check comes with its freshest sibling and the time of that activity.
    """
    jobs = select(JobActivityRow, "id", {check.job_id for check in checks.values() if not check.dataset_id})
    dag_of = {job.id: job.parent_id or job.id for job in jobs}
    last_runs = {row.id: row.last_run_at for row in select(JobActivityRow, "id", set(dag_of.values()))}

    freshest: dict[tuple[int, int | None], tuple[datetime, int]] = defaultdict(lambda: (EARLIEST, 0))
    for key, check in checks.items():
        group = (check.job_id, check.dataset_id)
        freshest[group] = max(freshest[group], (check.checked_at or EARLIEST, key))

    quiet = {}
    for key, check in checks.items():
        dataset = datasets.get(check.dataset_id) if check.dataset_id else None
        active_at = dataset.last_seen if dataset else last_runs.get(dag_of.get(check.job_id, check.job_id))
        newest, sibling = freshest[check.job_id, check.dataset_id]
        checked_at = check.checked_at or EARLIEST
        if newest > checked_at or (active_at and (active_at - checked_at).days):
            quiet[key] = (sibling, active_at)
    return quiet


def _on_shared_sources(states: Mapping[int, CheckState]) -> set[int]:
    """Finds the checks on sources that every target tests. A developer's partial run must not retire them."""
    tables = {
        key: state.dataset_id
        for key, state in states.items()
        if producer_named(state.tool).shares_source_checks and state.dataset_id
    }
    dataset_of = {name: dataset for dataset, name in select_links(Name, "id", "dataset_id", set(tables.values()))}
    models = {dataset_of[name] for name in select_ids(ModelTable, "name_id", "name_id", dataset_of)}
    return {key for key, table in tables.items() if table not in models}


def _gone_at(own: list[datetime], siblings: list[datetime], active_at: datetime | None) -> datetime | None:
    """For a check that is gone, gives the time by which it should have reported again.

    `own` and `siblings` are the times of recent results, oldest first.
    """
    last = own[-1]
    grace = MISSED_INTERVALS * median([later - earlier for earlier, later in pairwise(own)] or [timedelta(0)])  # type: ignore[type-var]
    later = [at for at in siblings if at > last]
    if any(len(later) >= runs and later[-1] - last > max(grace, span) for runs, span in LEFT_OUT):
        return last + grace if grace else min(later[-1], last + ONE_RUN)
    abandoned = active_at and active_at - last > max(grace, ABANDONED if len(own) > 1 else ABANDONED_IF_NEW)
    return last + (grace or ONE_RUN) if abandoned else None
