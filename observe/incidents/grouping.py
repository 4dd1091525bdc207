"""Decides which failures of one origin have the same cause."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

# A check or job that fails again this soon after it recovered, for the same reason, is flapping.
FLAP_WINDOW = timedelta(days=3)
# Checks that have never passed share a cause only if they first failed this close together.
FIRST_RUN_WINDOW = timedelta(days=1)
# An anomaly can begin a daily run before or after other signs of a fault, and daily runs are not exactly a day apart.
ANOMALY_WINDOW = timedelta(hours=30)


class TracedFailure(NamedTuple):
    id: int
    subject: int
    is_miss: bool
    started_at: datetime
    ended_at: datetime  # This is `LATEST` while the failure goes on.
    cause: str
    column: str | None
    good_at: datetime | None  # The origin went bad after this. It is not known where the check has never passed.
    maybe_bad_at: datetime  # This is the first write that can have been the bad one.
    bad_at: datetime  # The origin was bad by this time.
    by_job: bool  # The origin is a job that failed or did not run.
    follows: bool = False  # It is an anomaly that took its origin from another failure, so its own times say little.


def group(members: list[TracedFailure]) -> list[list[int]]:
    """Returns the ids in each group, earliest first."""
    members = sorted(members, key=lambda member: (member.started_at, member.id))
    groups = _connect([member for member in members if not member.is_miss])
    lone: list[TracedFailure] = []
    for miss in (member for member in members if member.is_miss):
        # A missed SLA joins the newest group that it overlaps, and never ties two groups together.
        hosts = [found for found in groups if any(_overlap(miss, member) for member in found if not member.is_miss)]
        (max(hosts, key=lambda found: found[0].started_at) if hosts else lone).append(miss)
    return [[member.id for member in found] for found in groups + _connect(lone)]


def _connect(members: list[TracedFailure]) -> list[list[TracedFailure]]:
    groups: dict[int, list[TracedFailure]] = defaultdict(list)
    for member in members:
        linked = [key for key, found in groups.items() if any(same_cause(other, member) for other in reversed(found))]
        for key in linked[1:]:
            groups[linked[0]] += groups.pop(key)
        groups[linked[0] if linked else member.id].append(member)
    return list(groups.values())


def same_cause(earlier: TracedFailure, later: TracedFailure) -> bool:
    is_repeat = (earlier.subject, earlier.cause) == (later.subject, later.cause)
    if is_repeat and later.started_at - earlier.ended_at <= FLAP_WINDOW:
        return True
    if earlier.by_job or earlier.is_miss:
        # A check can find the gap that a failed run left long after the job has recovered.
        left_by_it = not later.is_miss and earlier.started_at <= later.bad_at < earlier.ended_at
        return (
            left_by_it or _overlap(earlier, later) or (earlier.good_at is not None and earlier.good_at == later.good_at)
        )
    if later.follows and _overlap(earlier, later) and later.started_at - earlier.started_at <= ANOMALY_WINDOW:
        return True
    if earlier.bad_at > later.ended_at or later.bad_at > earlier.ended_at:
        # One failure had ended before the other's data was surely bad. A check that seldom runs may still have found
        # the same rows, if the earlier bad write is among the writes that it suspects.
        same_rows = later.maybe_bad_at <= earlier.bad_at <= later.bad_at and later.good_at is not None
        return same_rows and earlier.cause == later.cause and earlier.column == later.column
    if earlier.good_at is None and later.good_at is None:
        return later.started_at - earlier.started_at <= FIRST_RUN_WINDOW
    if all(
        one.good_at is None or one.good_at < other.bad_at or one.bad_at == other.bad_at
        for one, other in ((earlier, later), (later, earlier))
    ):
        return True
    # The same fault may take a second day to cross another check's threshold.
    return earlier.good_at is not None and (earlier.cause, earlier.column) == (later.cause, later.column)


def _overlap(one: TracedFailure, other: TracedFailure) -> bool:
    return one.started_at <= other.ended_at and other.started_at <= one.ended_at
