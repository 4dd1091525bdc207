"""Passes an incident on when a second account of one run puts another failure in place of the first.

dbt's artifacts can show that a failed project was one failed unit test, or that a new check is an old one renamed.
People have then heard of the fault already, and must not get a closing alert and a new one.
"""

from datetime import timedelta

from lineage.store.models import Run
from observe.incidents.models import Failure, Incident

SAME_MOMENT = timedelta(seconds=10)  # Two producers' times for the end of one run differ by less than this.


def inherit(groups: list[list[Failure]], retracted: list[Failure]) -> None:
    """Gives each open incident that has lost all its failures to the new group that takes their place."""
    kept = {failure.incident_id for members in groups for failure in members}
    new = [members for members in groups if not any(failure.incident_id for failure in members)]
    orphaned = {failure.incident_id: failure for failure in retracted if failure.incident_id not in kept}
    if not (new and orphaned):
        return
    for key in Incident.objects.filter(id__in=orphaned, state=Incident.State.OPEN).values_list("id", flat=True):
        gone = orphaned[key]
        # A run that one of its children now accounts for gives way to whatever failed while it ran.
        explained = Run.objects.filter(job=gone.subject, step="", at=gone.started_at, child_failed=True).first()
        for members in new:
            if any(
                _repeats(one, gone) or (explained and explained.started_at <= one.started_at <= explained.at)
                for one in members
            ):
                members[0].incident_id = key
                new.remove(members)
                break


def _repeats(failure: Failure, gone: Failure) -> bool:
    is_alike = failure.kind == gone.kind and abs(failure.started_at - gone.started_at) <= SAME_MOMENT
    return is_alike and _table(gone) is not None and _table(failure) == _table(gone)


def _table(failure: Failure) -> int | None:
    """Gives the table at which the failure showed. Two accounts of a failed job may trace it to different origins."""
    origin = failure.origin
    end = origin and (origin.path[-1].dataset if origin.path else origin.dataset)
    return failure.dataset_id or (int(end.id) if end else None)
