"""Verifies the waiting failures in the warehouse, and asks for a new trace of each with what was found."""

from collections import defaultdict
from contextlib import closing
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import takewhile

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.pairs import grouped
from lineage.store.bulk import lock, select, select_links
from lineage.store.work import Lease, Queue
from observe.common.tasks import Lanes, stopping
from observe.incidents.failures import LOCK, make_due
from observe.incidents.models import Failure, TimelineEntry, TraceDependency, Verification
from observe.incidents.traces import question_of
from observe.incidents.verifications import definitions_of
from observe.tracing.answer import Finding
from observe.tracing.evidence.followed import KINDS
from observe.tracing.history import History
from observe.tracing.probes import Probe
from observe.tracing.questions import Question
from observe.tracing.rows import CheckRow, FailedCheck
from observe.tracing.trace import last_failure
from observe.tracing.verification.planning import Planner
from observe.tracing.verification.search import follow_again, search, unanswered
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.finder import Finder, covering
from observe.warehouses.models import Connection, Purpose
from observe.warehouses.session import LONGEST_RETRY

BATCH, SORTED_AT_ONCE = 50, 500
LEASE = timedelta(minutes=15)
NOTHING_TO_ASK = "No query could tell whether this defect is there."
VERIFYING = Queue("verify", Verification, "Verifying", (Failure,), "due_at IS NOT NULL", "failure_id", LONGEST_RETRY)


def verifying_lanes() -> Lanes:
    """Failures share a lane if their traces pass through the same warehouses, so a slow one holds up only its own."""
    VERIFYING.run(_due().filter(lane=None).values_list("pk", flat=True)[:SORTED_AT_ONCE], _assign_lanes)
    lanes = _due().exclude(lane=None).order_by().values_list("lane", flat=True).distinct()
    return {("verify", lane): partial(_verify_batch, lane) for lane in lanes}


def due_verifications() -> QuerySet[Verification]:
    return VERIFYING.due("due_at")


def _due() -> QuerySet[Verification]:
    """Requests from people come first. Then come the newest failures, since their alerts have yet to go out."""
    return due_verifications().order_by("-asked_by", "-asked_at", "pk")


def _assign_lanes(failure_ids: list[int]) -> None:
    connections, needed = list(Connection.objects.all()), defaultdict[int, set[int]](set)
    covered_by = cache(lambda dataset_id: {connection.id for connection, _ in covering(dataset_id, connections)})
    if len(connections) > 1:
        tables = select_links(TraceDependency, "dataset_id", "failure_id", failure_ids)
        for key, dataset_id in tables + select_links(Failure, "dataset_id", "id", failure_ids):
            needed[key] |= covered_by(dataset_id)
    for lane, keys in grouped((make_id("lane", *sorted(needed[key])), key) for key in failure_ids).items():
        Verification.objects.filter(pk__in=keys).update(lane=lane)


def _verify_batch(lane: int | None) -> bool:
    """Returns whether any failure was due."""
    ids = list(_due().filter(lane=lane).values_list("pk", flat=True)[:BATCH])
    with closing(Finder(Purpose.VERIFY)) as finder:
        for key in takewhile(lambda _: not stopping.is_set(), ids):
            VERIFYING.run_one(key, partial(_verify_leased, key, finder))
    return bool(ids)


def _verify_leased(key: int, finder: Finder) -> None:
    own = Verification.objects.filter(pk=key)
    lease = Lease(own, "due_at", LEASE)
    if lease.take(Q(due_at__isnull=False)) and (row := own.select_related("failure").first()):
        try:
            _store(row, _verify(row, finder), finder.next_try(row.asked_at))
        finally:
            lease.release(timezone.now())  # This changes nothing once the answer is stored.


def _verify(row: Verification, finder: Finder) -> list[Finding]:
    """Updates the row without saving it, and returns all that was found this time.

    The first answer to each query stays the evidence, because it is the closest to the failure. So a repaired table
    is still blamed as the origin.
    """
    finder.begin(afresh=bool(row.asked_by))
    known = [finding for finding in row.findings if finding.verdict != "unanswered"]
    was, row.definition_id = row.definition_id, definitions_of([row.failure]).get(row.pk)
    if not any(finding.is_proof for finding in known) and (row.asked_by or was != row.definition_id):
        known = [finding for finding in known if not finding.path]  # The failing rows are followed again.
    probes = {probe.key: probe for probe in row.probes}
    rechecks = [_run_again(probes[one.key], finder) for one in known if one.verdict == "present" and one.key in probes]
    history, new = History(), list[tuple[Finding, Probe | None]]()
    if question := question_of(row.failure, history):
        planner = Planner(finder, failed_check(row.failure, question))
        # An edit stays in the events that the question rests on, so only a source can be seen to be mended.
        proofs = [one for one in known if one.is_proof and KINDS[one.defect].cause in ("bad_data", "schema_change")]
        rechecks += follow_again(question, history, planner, proofs) if proofs and row.asked_by else []
        new = search(question, history, planner, known)
    row.findings = [*known, *(finding for finding, _ in new)]
    row.probes = [*probes.values(), *(probe for _, probe in new if probe)]
    answered = [*row.rechecks, *(finding for finding in rechecks if finding.verdict != "unanswered")]
    row.rechecks = list({finding.key: finding for finding in answered}.values())
    return [*rechecks, *(finding for finding, _ in new)]


def _run_again(probe: Probe, finder: Finder) -> Finding:
    try:
        return probe.run(finder)
    except NoAnswerError as error:
        return unanswered(probe.key, f"a query could not be run again, because {error}")


def failed_check(failure: Failure, question: Question) -> FailedCheck | None:
    checks = select(CheckRow, "id", [failure.subject]) if failure.kind == Failure.Kind.CHECK else []
    result = last_failure(failure.subject, failure.traced_at) if checks else None
    return FailedCheck(checks[0], result, next(iter(question.tables), 0)) if result else None


@transaction.atomic
def _store(row: Verification, found: list[Finding], due_at: datetime | None) -> None:
    lock([LOCK])
    if definitions_of([row.failure]).get(row.pk) != row.definition_id:
        due_at = timezone.now()
    values = {name: getattr(row, name) for name in ("findings", "rechecks", "probes", "definition_id")}
    if not Verification.objects.filter(pk=row.pk).update(**values, due_at=due_at, lane=None):
        return  # The failure was withdrawn meanwhile.
    failure = Failure.objects.defer("answer").get(id=row.pk)
    if found:
        make_due([row.pk], timezone.now() if row.live and not failure.ended_at else None, retrace=True)
    if row.asked_by and failure.incident_id:
        telling = [one for one in found if one.is_telling] or found
        clauses = "; ".join(dict.fromkeys(finding.text for finding in telling))
        text = f"The warehouse now says: {clauses}." if found else NOTHING_TO_ASK
        TimelineEntry.objects.filter(incident=failure.incident_id, at__gte=row.asked_at, text=text).delete()
        TimelineEntry.objects.create(
            incident_id=failure.incident_id, at=timezone.now(), kind=TimelineEntry.Kind.VERIFIED, text=text
        )
