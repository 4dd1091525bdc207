"""Asks for failures to be verified in the warehouse, and reads what was found."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from django.db.models import F
from django.utils import timezone

from lineage.store.bulk import exists, latest, select_ids, select_links
from observe.incidents.models import Failure, Incident, Verification
from observe.tracing.answer import Finding
from observe.tracing.evidence.followed import FAILING_ROWS
from observe.tracing.questions import BAD
from observe.tracing.rows import ResultRow
from observe.warehouses.finder import covering
from observe.warehouses.models import Connection

KINDS = (Failure.Kind.CHECK, Failure.Kind.JOB, Failure.Kind.ANOMALY)
MOST_ASKED_AGAIN = 10


def ask_for_new(failures: Iterable[Failure]) -> None:
    """Queues each open failure that is new, or whose check is better known than when it was verified.

    dbt's artifacts can bring a test's SQL after its result has come. The caller passes only failures of live events.
    """
    new = [one for one in failures if one.kind in KINDS and not (one.ended_at or one.retracted)]
    if new and exists(Connection):
        now = timezone.now()
        rows = [Verification(failure=failure, due_at=now, asked_at=now, live=True) for failure in new]
        Verification.objects.bulk_create(rows, 200, ignore_conflicts=True)
        now_known = definitions_of(new)
        verified = select_links(Verification, "definition_id", "failure_id", now_known, "due_at IS NULL")
        Verification.objects.filter(pk__in=[key for key, was in verified if was != now_known[key]]).update(due_at=now)


def definitions_of(failures: Collection[Failure]) -> dict[int, int]:
    """Gives, for each failure of a check, the id of the definition that came with its traced result."""
    keys = {one.id: (one.subject, one.traced_at) for one in failures if one.kind == Failure.Kind.CHECK}
    results = latest(ResultRow, "quality_check_id", set(keys.values()), 1, BAD)
    return {id: results[key][0].definition_id for id, key in keys.items() if results[key]}


def ask_again(incident: Incident, by: str) -> None:
    """Queues an incident's failures at a person's request. A failure that is already waiting is left as it is."""
    now = timezone.now()
    failures = incident.failures.filter(kind__in=KINDS, retracted=False)
    for failure in failures.order_by(F("ended_at").desc(nulls_first=True), "started_at")[:MOST_ASKED_AGAIN]:
        asked = {"due_at": now, "asked_at": now, "asked_by": by}
        _, created = Verification.objects.get_or_create(failure=failure, defaults=asked | {"live": False})
        if not created:
            Verification.objects.filter(failure=failure, due_at=None).update(**asked)


def can_verify(incident: Incident) -> bool:
    if not (connections := list(Connection.objects.all())) or not incident.failures.filter(kind__in=KINDS).exists():
        return False
    return any(covering(int(hop.dataset.id), connections) for hop in incident.origin.path[:20])


def findings_of(failure_ids: Collection[int]) -> dict[int, list[Finding]]:
    found = select_ids(Verification, "failure_id", "failure_id", failure_ids)
    return {key: row.findings for key, row in Verification.objects.in_bulk(found).items()}


class Asked(NamedTuple):
    first: Finding
    latest: Finding | None  # This is set if the query was run again.

    @property
    def is_repaired(self) -> bool:
        return self.first.verdict == "present" and self.latest is not None and self.latest.verdict == "absent"


class IncidentVerification(NamedTuple):
    asked: list[Asked]
    waiting: bool

    @property
    def repaired(self) -> dict[int, tuple[datetime, datetime]]:
        """Maps each table whose defects are all gone to the times when a query found a defect, and found it gone."""
        present = [one for one in self.asked if one.first.verdict == "present"]
        still_bad = {one.first.key[0] for one in present if not one.is_repaired}
        return {
            one.first.key[0]: (one.first.at, one.latest.at)
            for one in present
            if one.latest and one.first.key[0] not in still_bad
        }


def verification_of(incident: Incident) -> IncidentVerification:
    rows = list(
        Verification.objects.filter(failure__incident=incident).defer("probes").order_by("-asked_at", "pk")[:50]
    )
    asked: dict[object, Asked] = {}
    for row in rows:
        again = {finding.key: finding for finding in row.rechecks}
        for finding in (one for one in row.findings if one.is_telling and one.defect != FAILING_ROWS.name):
            asked.setdefault((finding.key, finding.sql), Asked(finding, again.get(finding.key)))
    ordered = sorted(asked.values(), key=lambda one: not one.first.is_proof)
    return IncidentVerification(ordered, any(row.due_at for row in rows))
