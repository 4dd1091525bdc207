"""Moves unsure failures to the origin that they agree on with others, and queues the others that must then move."""

from collections.abc import Collection

import msgspec
from django.db.models import F, Q, QuerySet

from lineage.events.values import LATEST
from lineage.store.bulk import select_ids
from observe.incidents.agreement import Agreement, Stance
from observe.incidents.failures import make_due
from observe.incidents.grouping import ANOMALY_WINDOW
from observe.incidents.keys import dataset_key
from observe.incidents.models import Failure, TraceDependency
from observe.tracing.answer import DATA_CAUSES, Candidate, Suspect, Trace
from observe.tracing.state import HORIZON

AGREED = "Other failures of the same time lead here too."


def agree(failures: Collection[Failure]) -> dict[int, int]:
    """Puts the agreed candidate first in each failure's answer. Returns the keys of those that follow others."""
    traces = {one: _alone(one.trace) for one in failures if one.kind != Failure.Kind.SLA and one.origin}
    if not traces:
        return {}
    own = {one: _stance(one, trace.candidates[0], trace.suspects) for one, trace in traces.items() if not one.retracted}
    others, followed = _others(traces), {one: (one.answer or {}).get("follows") for one in traces}
    stances = [*own.values(), *(stance for _, stance in others)]
    agreement, keys = Agreement(stances + _leaders_of(stances)), {}
    for failure, stance in own.items():
        trace = traces[failure]
        listed = [one.dataset.id if one.dataset and one.cause in DATA_CAUSES else "" for one in trace.candidates]
        if table := agreement.table_for(stance, listed):
            keys[failure.id], trace.follows = dataset_key(int(table)), table
        if table and table in listed:
            trace.moved_from = listed.index(table)
            trace.candidates.insert(0, trace.candidates.pop(trace.moved_from))
            trace.candidates[0].evidence.insert(0, AGREED)
        if table or followed[failure]:
            failure.answer = msgspec.to_builtins(trace)

    # Only a change queues other failures. Their traces stay as they are, so no two queue each other for ever.
    if any(one.retrace or one.retracted or trace.follows != followed[one] for one, trace in traces.items()):
        moving = [one for one, stance in others if not one.due and agreement.table_for(stance) != one.trace.follows]
        live_at = min((one.live_at for one in traces if one.live_at), default=None)
        news = {one.id for one in moving if one.kind != Failure.Kind.ANOMALY and not one.ended_at}
        make_due(list(news), live_at, retrace=False)
        make_due([one.id for one in moving if one.id not in news], None, retrace=False)
    return keys


def _alone(trace: Trace) -> Trace:
    """Gives the trace as it was before any agreement."""
    if trace.moved_from:
        moved = trace.candidates.pop(0)
        moved.evidence = [sentence for sentence in moved.evidence if sentence != AGREED]
        trace.candidates.insert(trace.moved_from, moved)
    return Trace(trace.at, trace.candidates, trace.suspects)


def _stance(failure: Failure, origin: Candidate, suspects: list[Suspect]) -> Stance:
    is_anomaly = failure.kind == Failure.Kind.ANOMALY
    return Stance(failure.id, is_anomaly, failure.started_at, failure.ended_at or LATEST, origin, suspects)


def _others(traces: dict[Failure, Trace]) -> list[tuple[Failure, Stance]]:
    """Reads the failures of about the same time whose traces looked at these suspects, or that share a key."""
    tables = {int(one.dataset_id) for trace in traces.values() for one in trace.suspects}
    is_sure = not tables
    tables |= {int(one.dataset.id) for trace in traces.values() for one in trace.candidates[:1] if one.dataset}
    times = [one.traced_at for one in traces]
    first, last = min(times) - ANOMALY_WINDOW, max(times) + ANOMALY_WINDOW
    span = (first, last + HORIZON)
    ids = select_ids(TraceDependency, "failure_id", "dataset_id", tables, "until BETWEEN %s AND %s", *span)
    related = Q(id__in=ids) | Q(key__in={one.key for one in traces} - {None})
    rows = Failure.objects.filter(related, traced_at__range=(first, last)).exclude(id__in=[one.id for one in traces])
    return [] if is_sure and not rows.filter(answer__suspects__0__isnull=False).exists() else _read(rows)


def _leaders_of(stances: list[Stance]) -> list[Stance]:
    """Reads the further sure failures that these may follow, since a failure that follows one has no vote."""
    keys = {dataset_key(int(suspect.dataset_id)) for one in stances for suspect in one.suspects}
    if not keys:
        return []
    times, known = [one.started_at for one in stances], {one.id for one in stances}
    rows = Failure.objects.filter(
        key__in=keys,
        started_at__range=(min(times) - ANOMALY_WINDOW, max(times) + ANOMALY_WINDOW),
        answer__candidates__0__confidence="high",
    )
    return [stance for _, stance in _read(rows) if stance.id not in known]


def _read(rows: QuerySet[Failure]) -> list[tuple[Failure, Stance]]:
    """The failures come without their candidates, and must therefore never be saved."""
    rows = rows.filter(retracted=False).exclude(kind=Failure.Kind.SLA).defer("answer")
    names = ("candidates__0", "candidates__1", "suspects", "moved_from", "follows")
    found = []
    for failure in rows.annotate(**{f"own_{place}": F(f"answer__{name}") for place, name in enumerate(names)}):
        best, second, suspects, moved_from, follows = (getattr(failure, f"own_{place}") for place in range(len(names)))
        if best:
            failure.answer = {"follows": follows and str(follows)}
            origin = msgspec.convert(second if moved_from else best, Candidate)
            found.append((failure, _stance(failure, origin, msgspec.convert(suspects or [], list[Suspect]))))
    return found
