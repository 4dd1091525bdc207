"""The origin of failures that a silent DAG, a silent producer or this server's own downtime explains."""

from datetime import datetime

from msgspec.structs import replace

from lineage.events.labels.marks import words
from observe.common.wording import stamp
from observe.monitors.models import Downtime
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


def excused(candidate: Candidate, downtime: Downtime, unheard: str, evidence: list[str]) -> Candidate:
    """Takes the blame off a job or a producer whose events may have been lost. `unheard` names what was due."""
    down = f"This server was down from {stamp(downtime.started_at)} to {stamp(downtime.ended_at)}"
    return replace(
        candidate,
        confidence="low",
        summary=f"{down}, so events may have been lost. {unheard} was due then, and was not reported.",
        evidence=[*evidence, "The job may have run. If it did, sending its events again corrects the record."],
        suggestion=None,
        overran=False,
        after_downtime=True,
    )
