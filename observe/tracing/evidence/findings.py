"""What queries of the warehouse found. A query sees a table as it is now, which need not be as it was read."""

from collections.abc import Iterator
from typing import NamedTuple

from lineage.graph.walk import walk
from lineage.store.bulk import onward
from observe.tracing import weights as w
from observe.tracing.answer import Finding
from observe.tracing.history import History
from observe.tracing.hypotheses import Evidence, Hypothesis
from observe.tracing.rows import Write
from observe.tracing.state import HORIZON, INSTANT, TableState

VIEW_DEPTH = 10
MOST_LATER_WRITES = 200
REWRITTEN = "but it has been written since the version that was read, so that proves nothing"
UNREPORTED = "though no job reports when it changes, so it may have differed when it was read"


class Clearance(NamedTuple):
    weight: float
    caveat: str = ""


def clean_query(sought: Hypothesis, state: TableState, history: History) -> Iterator[Evidence]:
    """The sentences about findings are written together, in `observe.tracing.verified`."""
    finding = finding_on(sought, history)
    if finding and finding.verdict == "absent" and (weight := clearance(finding, state, history).weight):
        yield Evidence(weight, "", source="query")


def finding_on(sought: Hypothesis, history: History) -> Finding | None:
    """A query from before a table was read says nothing of that reading."""
    finding = history.findings.get(sought.key)
    return finding if finding and finding.at >= sought.table.window.last.start else None


def found_in(sought: Hypothesis, history: History) -> Finding | None:
    finding = finding_on(sought, history)
    return finding if finding and finding.verdict == "present" else None


def clearance(finding: Finding, state: TableState, history: History) -> Clearance:
    """Tells how far a table that is clean now was also clean when it was read."""
    if _was_rewritten(finding, state, history):
        return Clearance(0.0, REWRITTEN)
    is_soon = finding.at - state.window.readings[0].start < HORIZON
    weight = w.QUERY_CLEAN if not state.live else w.QUERY_CLEAN_LATER if is_soon else w.QUERY_CLEAN_LOOSELY
    return Clearance(weight if finding.firm else w.QUERY_CLEAN_LOOSELY, UNREPORTED if state.write is None else "")


def _was_rewritten(finding: Finding, state: TableState, history: History) -> bool:
    """Rows that are appended leave the bad ones in place, but can make up for lost or old ones."""
    is_view = state.live and state.write is not None
    tables = walk([state.dataset_id], "upstream", VIEW_DEPTH).datasets if is_view else [state.dataset_id]
    keys = [(key, state.window.readings[0].start + INSTANT) for key in tables]
    # A run that is still going, or that failed midway, may have written too.
    later = onward(Write, "dataset_id", keys, MOST_LATER_WRITES, "state <> 'aborted'")
    writes = [(key, write) for (key, _), own in later.items() for write in own if write.started_at <= finding.at]
    history.catalog.load_writes(tables, (write.recipe_id for _, write in writes))
    harmless = ("alter",) if finding.defect in ("lost", "stale") else ("alter", "append")
    return any(history.catalog.lineage(key, write.recipe_id).mode not in harmless for key, write in writes)
