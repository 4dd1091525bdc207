"""Follows the path from a failure back to a table that a person named as its origin."""

from collections import defaultdict
from datetime import datetime

from lineage.graph.walk import walk
from observe.tracing.answer import Candidate, Cause, Hop
from observe.tracing.history import History
from observe.tracing.hypotheses import Reading, ReadWindow, TableRead
from observe.tracing.questions import Question
from observe.tracing.state import TableState

MAX_DEPTH = 100


def candidate_at(
    origin: int, cause: Cause, question: Question | None, failed_at: datetime, history: History
) -> Candidate:
    """Gives the path from this dataset to the failure, and the time of the version that the failure came from.

    The caller words the summary and the evidence. Where no lineage leads to the failure, the path is the origin alone.
    """
    reads = [sought.table for sought, _ in question.starts] if question else []
    window = reads[0].window if reads else ReadWindow((Reading(failed_at, failed_at),), None)
    states = states_along(_chain(origin, question.tables if question else []), window, history)
    hops = [Hop(history.dataset(one.dataset_id), job=one.write and history.job(one.write.job_id)) for one in states]
    if len(hops) > 1:
        hops[0] = Hop(hops[0].dataset, job=hops[0].job, state="failed")
    state, window = states[-1], states[-1].window
    first = next(iter(state.suspects), state.write) if window.good else state.write
    bad_at = first.at if first and not state.live else window.readings[0].start
    return Candidate(
        dataset=hops[-1].dataset,
        job=hops[-1].job,
        cause=cause,
        confidence="high",
        summary="",
        evidence=[],
        path=hops[::-1],
        bad_at=bad_at,
    )


def states_along(chain: list[int], window: ReadWindow, history: History) -> list[TableState]:
    """Loads each table as it was read by the job that wrote the table before it in the chain."""
    states: list[TableState] = []
    for key in chain:
        if states:
            window = next((one.window for one in states[-1].branches if key in one.lineage.inputs), window)
        history.load_states([table := TableRead(key, window)])
        states.append(history.states[table])
    return states


def _chain(origin: int, failed_tables: list[int]) -> list[int]:
    """Lists the datasets on a shortest path from a failed table up to the origin."""
    graph = walk(failed_tables, "upstream", MAX_DEPTH)
    targets = defaultdict(list)
    for edge in graph.edges:
        targets[edge.source].append(edge.target)
    chain = [origin]
    while graph.datasets.get(chain[0]):
        written = (dataset for job in targets[chain[0]] for dataset in targets[job])
        chain.insert(0, min(written, key=lambda key: (graph.datasets[key], key)))
    return chain
