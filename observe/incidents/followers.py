"""Puts an anomaly whose own trace is unsure with a surer fault that began upstream of it at about the same time."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import F, Q

from lineage.core.pairs import grouped
from lineage.events.values import LATEST
from lineage.store.bulk import select_links, update
from observe.incidents.keys import dataset_key
from observe.incidents.models import Failure, TraceDependency
from observe.tracing.answer import Candidate

TOGETHER = timedelta(days=1)  # An anomaly that begins further than this from a fault may well have another cause.
CONFIDENCES = ("low", "medium", "high")


class Rival(NamedTuple):
    """A failure, with what its trace says of its origin."""

    key: int
    started_at: datetime
    ended_at: datetime | None
    confidence: str
    column: str | None
    whole_rows: bool

    def explains(self, anomaly: Failure, suspected: Candidate) -> bool:
        """`suspected` is what the anomaly's own trace says of this failure's origin.

        Wrong values in a column explain missing or extra rows only if that trace was led to the column, as to a key.
        """
        began = anomaly.started_at
        is_together = abs(began - self.started_at) <= TOGETHER and began <= (self.ended_at or LATEST)
        is_vague = suspected.column is None and not suspected.whole_rows
        fits = self.whole_rows or self.column in (None, suspected.column) or is_vague
        return is_together and fits and CONFIDENCES.index(self.confidence) > sureness(anomaly)


def sureness(failure: Failure) -> int:
    """Ranks an anomaly of the data by the confidence of its trace. Any other failure ranks above them all."""
    origin = failure.origin if failure.kind == Failure.Kind.ANOMALY else None
    is_of_data = origin and origin.dataset and origin.cause not in ("job_failure", "stale")
    return CONFIDENCES.index(origin.confidence) if origin and is_of_data else len(CONFIDENCES)


def surer_keys(failures: Collection[Failure]) -> dict[int, int]:
    """Gives each unsure anomaly the key of the surest fault that is among its own candidates, if there is one.

    Each of `failures` has its own key. The failures that are surer than they are have been saved.
    """
    unsure = [one for one in failures if sureness(one) < CONFIDENCES.index("high")]
    if not unsure:
        return {}
    suspects = {
        failure.id: {dataset_key(int(one.dataset.id)): one for one in failure.trace.candidates if one.dataset}
        for failure in unsure
    }
    near = Failure.objects.filter(_about_then(unsure), key__in=set().union(*suspects.values()), retracted=False)
    best = (F(f"answer__candidates__0__{name}") for name in ("confidence", "column", "whole_rows"))
    rows = near.exclude(id__in=suspects).values_list("key", "started_at", "ended_at", *best)
    rivals = grouped((row[0], Rival(*row)) for row in rows if row[3] in CONFIDENCES)
    found: dict[int, int] = {}
    for failure in unsure:
        surer = [
            (-CONFIDENCES.index(rival.confidence), key != failure.key, rival.started_at, key)
            for key, suspected in suspects[failure.id].items()
            for rival in rivals[key]
            if rival.explains(failure, suspected)
        ]
        found |= {failure.id: min(surer)[-1]} if surer else {}
    return found


def _about_then(failures: Collection[Failure]) -> Q:
    starts = [one.started_at for one in failures]
    return Q(started_at__range=(min(starts) - TOGETHER, max(starts) + TOGETHER))


def requeue_unsure(settled: Collection[Failure], moved_from: Collection[int]) -> None:
    """Queues the unsure anomalies that may now follow one of these failures, or that followed a key which has moved."""
    leaders: dict[int | None, int] = {}  # Each key has the confidence of its surest failure.
    for one in settled:
        if origin := one.origin:
            leaders[one.key] = max(leaders.get(one.key, 0), CONFIDENCES.index(origin.confidence))
    unsure = Failure.objects.filter(_about_then(settled), kind=Failure.Kind.ANOMALY, ended_at=None, due=False)
    rows = unsure.values_list("id", "key", F("answer__candidates__0__confidence"))
    ids = {one.id for one in settled}
    known = {id: (key, level) for id, key, level in rows if level in CONFIDENCES[:-1] and id not in ids}
    due = {id for id, (key, _) in known.items() if key in moved_from}
    for id, table in select_links(TraceDependency, "dataset_id", "failure_id", known):
        key, level = known[id]
        if key != dataset_key(table) and leaders.get(dataset_key(table), 0) > CONFIDENCES.index(level):
            due.add(id)
    update(Failure, [{"id": id, "due": True} for id in due])
