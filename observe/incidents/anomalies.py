"""Keeps a `Failure` in step with each anomaly, so that anomalies are traced and grouped into incidents."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.core.ids import make_id
from lineage.events.values import LATEST
from lineage.store.bulk import lock, row_of, select
from observe.incidents.failures import LOCK, insert_failures, make_due
from observe.incidents.models import Failure
from observe.monitors.anomalies import AnomalyChanges
from observe.monitors.models import Anomaly, Feedback
from observe.monitors.terms import Ending
from observe.quality.check_labels import CheckLabelRow


@row_of(Feedback)
class MarkRow(NamedTuple):
    id: int
    given_by: str


def track_anomalies(changes: AnomalyChanges, live_at: Mapping[int, datetime | None]) -> None:
    """`live_at` tells when the live event behind each dataset's or job's refresh arrived, if there was one."""
    if not (changes.changed or changes.removed or changes.retrace):
        return
    lock([LOCK])
    ids = [anomaly.id for anomaly in (*changes.changed, *changes.removed)]
    known: dict[int | None, Failure] = {}
    for start in range(0, len(ids), 500):
        known |= {
            one.anomaly_id: one for one in Failure.objects.filter(anomaly__in=ids[start : start + 500]).defer("answer")
        }
    spare = [anomaly for anomaly in changes.removed if anomaly.id in known]
    marked_by = dict(select(MarkRow, "id", ids))
    checks = select(CheckLabelRow, "id", {anomaly.check_id for anomaly in changes.changed if anomaly.check_id})
    labels: dict[int | None, str] = {check.id: check.label for check in checks}
    new = []
    for anomaly in changes.changed:
        values = _values(anomaly) | {"label": labels.get(anomaly.check_id, "")}
        if anomaly.ending != Ending.SWITCHED_OFF:  # Otherwise the name from `note_rule_change` stands.
            values["ended_by"] = marked_by.get(anomaly.id, "") if anomaly.ending else ""
        # A late event can move the start of an anomaly, which then has another id. Its failure stays the same.
        if anomaly.id not in known and (moved := next((one for one in spare if _overlap(one, anomaly)), None)):
            spare.remove(moved)
            known[anomaly.id] = known[moved.id]
        arrived_at = None if anomaly.past else live_at[anomaly.subject]
        if failure := known.get(anomaly.id):
            has_moved = (failure.traced_at, failure.dataset_id) != (values["traced_at"], anomaly.dataset_id)
            make_due([failure.id], arrived_at, retrace=failure.retrace or has_moved, **values)
        else:
            new.append(Failure(id=make_id(Failure.__name__, anomaly.id), live_at=arrived_at, **values))
    insert_failures(new)
    for anomaly in spare:
        make_due([known[anomaly.id].id], live_at[anomaly.subject], retracted=True)
    for start in range(0, len(changes.retrace), 500):
        joined = Failure.objects.filter(anomaly__in=changes.retrace[start : start + 500]).values_list("id", flat=True)
        make_due(list(joined), min(filter(None, live_at.values()), default=None), retrace=True)


def note_rule_change(anomaly_ids: Collection[int], by: str) -> None:
    """Notes who changed the rules of these anomalies' monitors, in case the change ends the anomalies."""
    lock([LOCK])
    Failure.objects.filter(anomaly__in=anomaly_ids, ending__in=["", Ending.SWITCHED_OFF]).update(ended_by=by)


def _values(anomaly: Anomaly) -> dict[str, object]:
    return {
        "kind": Failure.Kind.ANOMALY,
        "anomaly_id": anomaly.id,
        "subject": anomaly.monitor_id,
        "name": anomaly.name,
        "dataset_id": anomaly.dataset_id,
        "severity": anomaly.severity,
        "started_at": anomaly.at,
        "traced_at": anomaly.seen_at or anomaly.at,
        "last_at": anomaly.last_at,
        "ended_at": anomaly.ended_at,
        "ending": anomaly.ending,
        "retracted": False,
    }


def _overlap(one: Anomaly, other: Anomaly) -> bool:
    return (
        one.monitor_id == other.monitor_id
        and one.at <= (other.ended_at or LATEST)
        and other.at <= (one.ended_at or LATEST)
    )
