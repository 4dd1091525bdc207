"""The origin of failures that a silent DAG or a silent producer explains."""

from datetime import datetime

from lineage.events.labels.marks import words
from observe.tracing.answer import Candidate, Ref


def outage(dag: Ref | None, namespace: str, sign: str, good_at: datetime, bad_at: datetime | None = None) -> Candidate:
    """Blames the DAG if there is one, and otherwise the job namespace. `sign` is a clause that says what shows it."""
    who = words(dag) if dag else f"any job in the namespace `{namespace}`"
    return Candidate(
        dataset=None,
        job=dag,
        producer=None if dag else namespace,
        cause="stale",
        confidence="high",
        summary=f"No events are arriving from {who}.",
        evidence=[
            f"{sign}, and nothing has come from {who} meanwhile.",
            "Either its runs have stopped, or they go on and their events do not reach this server.",
        ],
        good_at=good_at,
        bad_at=bad_at,
    )
