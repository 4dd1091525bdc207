"""The one answer to "where did this check's failure begin?", for pages, the API and the command line."""

from bisect import bisect_right
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from lineage.core.pairs import grouped
from lineage.events.values import LATEST
from lineage.store.bulk import row_of, select
from lineage.store.rows import DatasetNameRow
from observe.incidents.models import Failure
from observe.incidents.verifications import findings_of
from observe.monitors.models import Anomaly
from observe.quality.models import Check
from observe.tracing.answer import Trace
from observe.tracing.history import History
from observe.tracing.questions import FailedResult, Question, ask_of_anomaly, ask_of_job, ask_of_results
from observe.tracing.rows import ResultRow
from observe.tracing.state import HORIZON
from observe.tracing.trace import last_failure, trace_check

LATER_FAILURES = 5


@row_of(Failure)
class FailureStartRow(NamedTuple):
    subject: int
    started_at: datetime


def check_trace(check: Check, at: datetime | None = None) -> Trace:
    """Traces the check's latest failure, or its latest up to a time. An origin that a person named comes first."""
    if not (last := last_failure(check.id, at)):
        return Trace()
    if not (failure := failure_at(check.id, last.at)):
        return trace_check(check, at)
    trace = _stored_trace(failure, last) or trace_check(check, at, findings_of([failure.id]).get(failure.id, ()))
    if not (failure.incident and failure.incident.stated_origin):
        return trace
    stated = failure.incident.origin
    others = [replace(other, share=0.0) for other in trace.candidates if other.dataset != stated.dataset]
    return Trace(trace.at, [stated, *others])


def _stored_trace(failure: Failure, last: ResultRow) -> Trace | None:
    """Reuses the trace that was stored for the incident, if that trace is of the same result and is up to date."""
    if failure.due or not failure.started_at == failure.traced_at == last.at:
        return None
    trace = failure.trace
    named = {hop.dataset for candidate in trace.candidates for hop in candidate.path}
    current = select(DatasetNameRow, "id", [int(ref.id) for ref in named])
    renamed = {(int(ref.id), ref.name) for ref in named} != {(row.id, row.name) for row in current}
    return trace if trace.candidates and failure.partition == last.partition and not renamed else None


def question_of(failure: Failure, history: History) -> Question | None:
    """Gives the question that a trace of this failure answers. A missed SLA is not traced, and has none."""
    return questions_of([failure], history)[failure.id]


def questions_of(failures: Collection[Failure], history: History) -> dict[int, Question | None]:
    """Gives the question of each failure by its id, and loads the rows for all of them together."""
    if not failures:
        return {}
    anomalies = Anomaly.objects.in_bulk([failure.anomaly_id for failure in failures if failure.anomaly_id])
    history.catalog.load_tables([anomaly.dataset_id for anomaly in anomalies.values() if anomaly.dataset_id])
    cutoffs = _cutoffs(failures)
    results = {
        failure.id: FailedResult(failure.subject, failure.traced_at, failure.partition, cutoffs[failure.id])
        for failure in failures
        if failure.kind not in (Failure.Kind.ANOMALY, Failure.Kind.JOB)
    }
    of_results = ask_of_results(results.values(), history)

    def ask(failure: Failure) -> Question | None:
        if failure.kind == Failure.Kind.JOB:
            return ask_of_job(failure.subject, failure.traced_at, history, cutoffs[failure.id])
        if anomaly := anomalies.get(failure.anomaly_id):
            return ask_of_anomaly(anomaly, history)
        return of_results.get(results[failure.id]) if failure.id in results else None

    return {failure.id: ask(failure) for failure in failures}


def _cutoffs(failures: Collection[Failure]) -> dict[int, datetime]:
    """Ends the evidence for each failure once its check or job has begun to fail `LATER_FAILURES` more times.

    In a backfill, hundreds of failures are within the horizon of each new event. Without a cutoff, each would need a
    new trace. The cutoff follows from event times alone, so the order of arrival cannot change it.
    """
    first, last = min(one.traced_at for one in failures), max(one.traced_at for one in failures) + HORIZON
    subjects = {one.subject for one in failures}
    near = "NOT retracted AND started_at > %s AND started_at < %s"
    starts = grouped(sorted(set(select(FailureStartRow, "subject", subjects, near, first, last))))
    cutoffs = {}
    for failure in failures:
        own = [] if failure.kind == Failure.Kind.ANOMALY else starts[failure.subject]
        place = bisect_right(own, failure.traced_at) + LATER_FAILURES - 1
        is_cut = place < len(own) and own[place] < failure.traced_at + HORIZON
        cutoffs[failure.id] = own[place] if is_cut else LATEST
    return cutoffs


def failure_at(check_id: int, at: datetime) -> Failure | None:
    """Finds the stretch of failures that the check's failed result of this time belongs to."""
    stretches = Failure.objects.filter(subject=check_id, retracted=False, started_at__lte=at, last_at__gte=at)
    return stretches.select_related("incident").order_by("started_at", "id").last()
