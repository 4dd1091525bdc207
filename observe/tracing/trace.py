"""Traces a failed check or a failed job to its origin, as of the time that it failed."""

from collections.abc import Iterable
from datetime import datetime

from lineage.events.values import EARLIEST, LATEST
from lineage.store.bulk import onward
from observe.quality.models import Check, Result
from observe.tracing.answer import Trace
from observe.tracing.history import History
from observe.tracing.inquiries import BAD, Inquiry, ask_of_result, last_row
from observe.tracing.ranking import rank
from observe.tracing.walk import Walk


def trace_check(check: Check, at: datetime | None = None) -> Trace:
    """Of its latest failure, or its latest up to a time. Empty if it has never failed."""
    failure = last_row(Result, "at outcome partition", "quality_check_id", check.id, at or LATEST, BAD)
    if failure is None:
        return Trace()
    history = History()
    trace, _ = answer(ask_of_result(check.id, failure.at, failure.partition, history), history)
    if trace.candidates and trace.candidates[0].confidence != "high":
        # Bad rows can stay in a table long after their source was repaired. The first failure still shows the way.
        last_pass = last_row(Result, "at", "quality_check_id", check.id, failure.at, "outcome = 'passed'")
        key = (check.id, last_pass.at if last_pass else EARLIEST)
        first = onward(Result, "at partition", "quality_check_id", [key], 1, f"outcome = '{failure.outcome}'")[key][0]
        if first.at < failure.at and not failure.partition:
            earlier, _ = answer(ask_of_result(check.id, first.at, first.partition, history), history)
            if earlier.candidates[0].share > trace.candidates[0].share:
                return Trace(trace.at, earlier.candidates)
    return trace


def answer(inquiry: Inquiry | None, history: History) -> tuple[Trace, set[int]]:
    """The trace, and the datasets and jobs whose events could change it."""
    if inquiry is None:
        return Trace(), set()
    history.subject, history.failed_tables = (inquiry.subject, inquiry.read.end), set(inquiry.tables)
    history.failed_run = inquiry.read.run_id
    candidates, seen = rank(inquiry.starts, inquiry.read, history, inquiry.ready)
    for candidate in candidates:
        if not inquiry.has_passed:
            candidate.good_at = None
        if inquiry.subject == inquiry.job_id and candidate is not (own := inquiry.ready[0][1]):
            candidate.evidence.append(own.evidence[0])
            candidate.path += own.path
    return Trace(inquiry.read.end, candidates), seen | {inquiry.job_id, *inquiry.tables}


def load_together(inquiries: Iterable[Inquiry | None], history: History) -> None:
    """Walks for many at once, so that the history is loaded in a few statements and not in a few for each."""
    Walk(history).explore([lead for inquiry in inquiries if inquiry for lead, _ in inquiry.starts])
