"""Tells whether the work that still waits can change a gate's answer about one table."""

from collections.abc import Collection, Iterator
from datetime import datetime

from django.db.models import Max

from lineage.core.names import name_id
from lineage.graph.lookup import find_dataset
from lineage.graph.walk import walk
from lineage.store import refresh_queue
from lineage.store.bulk import exists, select_ids, select_links
from lineage.store.models import SetAside
from lineage.store.rows import datasets_of
from observe.checks.models import CheckRule
from observe.checks.queries import unsettled_since
from observe.incidents.backlog import IMPACTS, REVIEWS, caught_up, folded
from observe.incidents.models import Failure, Impact, Incident
from observe.quality.models import CheckTable

ANY_DEPTH = 1000


class GateBacklog:
    """Create this only after the relevant events have been folded, because it reads the graph once."""

    def __init__(self, dataset_id: int) -> None:
        self.dataset_id = dataset_id
        self._upstream = set(walk([dataset_id], "upstream", ANY_DEPTH).datasets)
        # A failure anywhere downstream of an input can be traced to that input, which makes this table suspect.
        graph = walk(self._upstream, "downstream", ANY_DEPTH)
        writers = walk(graph.datasets, "upstream", 1).jobs
        self._subjects = {*graph.datasets, *graph.jobs, *writers, *_checked_with(graph.datasets)}

    def is_done(self, moment: datetime) -> bool:
        """Tells whether all work that can affect the table is done, for the live events accepted by this time."""
        # The queues are looked at in the order that work moves, so that none slips between two queries.
        if not self._subjects.isdisjoint(refresh_queue.live_subjects(moment)):
            return False
        due = REVIEWS.rows().filter(live_at__lte=moment).values_list("kind", "subject", "dataset")
        for kind, subject, dataset in due:
            about = subject if kind == Failure.Kind.JOB else dataset
            if about is None or about in self._subjects:  # A failure with no table can be traced to any.
                return False
        stale = dict(IMPACTS.rows().filter(impact_live_at__lte=moment).values_list("id", "dataset"))
        reaching = Impact.objects.filter(dataset=self.dataset_id, active=True).values_list("incident", flat=True)
        return self._upstream.isdisjoint(stale.values()) and stale.keys().isdisjoint(reaching)


def _checked_with(dataset_ids: Collection[int]) -> set[int]:
    """Finds the tables that share a check with one of these."""
    checks = select_ids(CheckTable, "quality_check_id", "dataset_id", dataset_ids)
    return select_ids(CheckTable, "dataset_id", "quality_check_id", checks)


def set_aside_upstream(dataset_id: int) -> SetAside | None:
    """Finds failed work on this table, or on a table or job that feeds it. Until that is done, its state is unknown.

    A check on several tables is refreshed with only one of them, so the tables that share a check count too.
    """
    if not exists(SetAside):
        return None
    graph = walk([dataset_id], "upstream", ANY_DEPTH)
    ids = {*graph.datasets, *graph.jobs, *_checked_with(graph.datasets)}
    failures = select_ids(Failure, "id", "subject", ids, "due") | select_ids(Failure, "id", "dataset_id", ids, "due")
    incidents = select_ids(Incident, "id", "dataset_id", ids, "impact_stale")
    upstream = {refresh_queue.REFRESHES.name: ids, REVIEWS.name: failures, IMPACTS.name: incidents}
    return next((row for row in SetAside.objects.order_by("since") if row.subject in upstream.get(row.queue, ())), None)


def readiness(namespace: str, name: str, asked_at: datetime) -> Iterator[bool]:
    """Yields, at each poll, whether the gate can answer.

    It waits for the earlier events, then for the checks that are due on the table or upstream, then for their results.
    """
    yield from _events_waiting(namespace, name, asked_at)
    if rules := unsettled_since(asked_at):
        dataset_of, key = datasets_of({rule.name_id for rule in rules}), name_id(namespace, name)
        upstream = walk([datasets_of([key]).get(key, key)], "upstream", ANY_DEPTH).datasets
        asked = {rule.id: rule.asked for rule in rules if dataset_of.get(rule.name_id, rule.name_id) in upstream}
        while any(answered < asked[key] for key, answered in select_links(CheckRule, "answered", "id", asked)):
            yield False
        if stored_at := CheckRule.objects.filter(id__in=asked).aggregate(at=Max("stored_at"))["at"]:
            yield from _events_waiting(namespace, name, stored_at)
    yield True


def _events_waiting(namespace: str, name: str, asked_at: datetime) -> Iterator[bool]:
    """Yields False for as long as there are any. A pending merge can move the name to another dataset."""
    backlog = None
    while not caught_up(asked_at):
        if not folded(asked_at):
            yield False
        elif not (dataset := find_dataset(namespace, name)):
            break
        else:
            backlog = backlog if backlog and backlog.dataset_id == dataset.id else GateBacklog(dataset.id)
            if backlog.is_done(asked_at) and find_dataset(namespace, name) == dataset:
                break
            yield False
