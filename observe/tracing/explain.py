"""Turns a scored origin into a candidate: its run, confidence, path, evidence and summary."""

from dataclasses import dataclass, field

from observe.common.wording import stamp
from observe.tracing import weights as w
from observe.tracing.answer import Candidate, Cause, Confidence, Hop, Ref
from observe.tracing.cross_checks import CrossCheck
from observe.tracing.evidence.findings import found_in
from observe.tracing.history import History
from observe.tracing.hypotheses import ROW_DEFECTS, Evidence, Hypothesis
from observe.tracing.questions import Question
from observe.tracing.rows import Write
from observe.tracing.state import TableState
from observe.tracing.walk import Reached, Walk
from observe.tracing.wording import SETTLING_CHECKS, hedged, listed, summary


@dataclass(slots=True)
class ScoredOrigin:
    """One dataset's best case for being the origin. A `ready` candidate, such as an edited check, needs no walk."""

    score: float
    cause: Cause
    reached: Reached | None = None
    reasons: list[Evidence] = field(default_factory=list)
    alternatives: list[Hypothesis] = field(default_factory=list)  # These defects in the same table are about as likely.
    cross_check: CrossCheck | None = None
    ready: Candidate | None = None


def explain(
    origin: ScoredOrigin, share: float, question: Question, walk: Walk, rivals: list[ScoredOrigin]
) -> Candidate:
    """`share` is the origin's part of all the odds, and `rivals` are the closest others."""
    if origin.ready:
        origin.ready.confidence = _confidence(share, origin.ready.confidence == "high")
        return origin.ready
    assert origin.reached
    history, sought, path = walk.history, origin.reached.hypothesis, origin.reached.path()
    examined = walk.examined[sought]
    state, reason = examined.state, next(iter(origin.reasons), None)

    # The defect was seen in this table if a check, a count or a query there shows it. Otherwise it is only inferred.
    found = found_in(sought, history)
    seen = examined.sign > 0 or len(path) == 1 or bool(found and found.firm)
    is_source = not any(branch.lineage.inputs for branch in state.branches)
    supported = (reason is not None and reason.weight > 0) or walk.inputs_cleared(sought) or (seen and is_source)
    confidence = _confidence(share, supported)
    write = _culprit(reason, state, question)
    run = history.run(write.run_id) if write and origin.cause != "stale" else None
    good_at, bad_at = (
        reason.between if reason and reason.between else (state.good_at, write.at if write else state.bad_at)
    )
    defects = [sought] if examined.sign > 0 or found else [sought, *origin.alternatives]
    first = write or next(iter(state.suspects), None)
    candidate = Candidate(
        dataset=history.dataset(state.dataset_id),
        column=sought.column,
        job=_job(state, write, history),
        run_id=run.sent_id if run else None,
        cause=origin.cause,
        confidence=confidence,
        summary="",
        evidence=_evidence(origin, path, write, walk),
        verified=found is not None,
        path=[_hop(step.hypothesis, walk) for step in path],
        whole_rows=any(one.defect in ROW_DEFECTS or (one.column is None and not one.vague) for one in defects),
        sql_diff=next((one.sql_diff for one in origin.reasons if one.sql_diff), None),
        schema_diff=next((list(one.columns) for one in origin.reasons if one.columns), []),
        suggestion=None if confidence == "high" else _suggestion([origin, *rivals], walk),
        good_at=good_at if question.has_passed else None,
        bad_at=bad_at,
        maybe_bad_at=first.at if first and origin.cause != "stale" and not (state.live and write is None) else None,
    )
    candidate.summary = summary(
        candidate, defects, reason.act if reason else "", 0 if state.live else len(state.suspects)
    )
    if confidence != "high":
        candidate.summary = hedged(candidate.summary, confidence)
        if w.PLAUSIBLE <= share < w.HIGH:
            candidate.evidence.append(_thinness(rivals, history))
    return candidate


def _confidence(share: float, supported: bool) -> Confidence:
    return "high" if share >= w.HIGH and supported else "medium" if share >= w.MEDIUM else "low"


def _culprit(reason: Evidence | None, state: TableState, question: Question) -> Write | None:
    """Finds the one write or failed attempt that the evidence singles out, if there is one."""
    if reason:
        return reason.write
    if state.live or len(state.suspects) != 1:
        return None
    (write,) = state.suspects
    # A check that has never passed says nothing of the rows that earlier writes may have left.
    return write if question.has_passed or not state.good_writes or state.log.mode(write) == "replace" else None


def _job(state: TableState, write: Write | None, history: History) -> Ref | None:
    jobs = {one.job_id for one in state.suspects}
    if write is None and len(jobs) > 1:
        return None
    maker = write or next(iter(state.suspects), None) or state.write or next(iter(state.declared), None)
    return history.job(maker.job_id) if maker else None


def _hop(sought: Hypothesis, walk: Walk) -> Hop:
    history, examined = walk.history, walk.examined[sought]
    weights = [found.weight for found in examined.evidence if found.source == "check"]
    failed = w.CHECK_NEWLY_FAILS in weights or sought.table.dataset_id in history.failed_tables
    passed = any(not found.narrows_to for found in examined.evidence if found.source == "check")
    return Hop(
        history.dataset(sought.table.dataset_id),
        sought.column,
        _job(examined.state, examined.state.write, history),
        "failed" if failed else "passed" if passed else "unchecked",
    )


def _evidence(origin: ScoredOrigin, path: list[Reached], write: Write | None, walk: Walk) -> list[str]:
    sought = path[0].hypothesis
    examined, sentences = walk.examined[sought], [found.sentence for found in origin.reasons]
    signs = [
        found
        for step in path
        for found in walk.examined[step.hypothesis].evidence
        if not found.cause and found.sentence
    ]
    sentences += [found.sentence for found in signs if found.weight > 0][:4]
    sentences += _where_rows_stay(path, write, walk)
    if write is None and not origin.reasons:
        sentences += _stretch(examined.state, walk.history)

    cleared = [
        step
        for step in examined.next
        if step.table != sought.table and step in walk.examined and walk.examined[step].sign < 0
    ]
    # Each input gets one sentence, about the version that the blamed run read if there is such a run.
    cleared.sort(key=lambda step: (-examined.next[step], not _was_read_by(step, write)))
    by_input = {step.table.dataset_id: step for step in reversed(cleared)}
    for step in [step for step in cleared if step in by_input.values()][:2]:
        sentences.append(min(walk.examined[step].evidence, key=lambda found: found.weight).sentence)
    # A usual count does not speak against a run that came twice or not at all.
    by_run = any(found.source == "run" for found in origin.reasons)
    against = [one for one in signs if one.weight < w.CHECK_PASSED_LOOSELY and not one.narrows_to]
    sentences += [f"Against it: {one.sentence}" for one in against if not (by_run and one.source == "count")][:2]
    if origin.cross_check and origin.cross_check.agreeing:
        sentences.append(f"Other failed checks lead here too: {listed(origin.cross_check.agreeing)}.")
    if origin.cross_check and origin.cross_check.passing:
        sentences.append(f"Against it: {listed(origin.cross_check.passing)} would have caught this, and passed.")
    if not origin.reasons:
        sentences += _by_elimination(origin, [walk.examined[step.hypothesis].state for step in path], walk.history)
    return list(dict.fromkeys(filter(None, sentences)))


def _was_read_by(sought: Hypothesis, write: Write | None) -> bool:
    return write is not None and any(reading.run_id == write.run_id for reading in sought.table.window.readings)


def _where_rows_stay(path: list[Reached], write: Write | None, walk: Walk) -> list[str]:
    """Says why a fault that is over at its origin still shows."""
    states = [walk.history.states[step.hypothesis.table] for step in path]
    if write is None or write == states[0].write:
        return []
    keeping = [f"`{walk.history.dataset(state.dataset_id).name}`" for state in states if state.keeps_rows]
    return [f"The rows from that time are still in {listed(keeping)}, which later runs only add to."] if keeping else []


def _stretch(state: TableState, history: History) -> list[str]:
    writes = list(state.suspects)
    if state.live or len(writes) < 2:
        return []
    times = f"between {stamp(writes[0].at)} and {stamp(writes[-1].at)}"
    return [f"It came with one of {len(writes):,} loads {times}, and nothing says which."]


def _by_elimination(origin: ScoredOrigin, states: list[TableState], history: History) -> list[str]:
    first, *below = states
    table, sentences = history.dataset(first.dataset_id).name, []
    if below and all(one.good_writes and all(branch.lineage.recipe.sql_id for branch in one.branches) for one in below):
        names = listed([f"`{history.dataset(state.dataset_id).name}`" for state in below])
        sentences.append(f"No change of SQL in {names} accounts for it.")
    if first.unchanged:
        sentences.append(f"No job has reported a write to `{table}` since the last pass, so it changed some other way.")
    elif not any(branch.lineage.inputs for branch in first.branches):
        sentences.append(f"`{table}` is where this data comes in: nothing known lies upstream of it.")
    elif origin.cause == "code_change":
        sentences.append(f"The job that writes `{table}` reports no SQL, so a change to its code would not show.")
    else:
        sentences.append(f"`{table}` lies on the way, and nothing is known to have changed there.")
    return sentences


def _thinness(rivals: list[ScoredOrigin], history: History) -> str:
    names = [f"`{history.dataset(one.reached.hypothesis.table.dataset_id).name}`" for one in rivals if one.reached]
    return (
        f"The evidence is thin: it may instead have begun in {' or '.join(names)}."
        if names
        else "The evidence is thin."
    )


def _suggestion(origins: list[ScoredOrigin], walk: Walk) -> str | None:
    """A check on the likeliest origin that has none would tell it from the rest."""
    for sought in (origin.reached.hypothesis for origin in origins if origin.reached):
        is_checked = any(found.source in ("check", "query") for found in walk.examined[sought].evidence)
        if (
            not is_checked
            and sought.table.dataset_id not in walk.history.failed_tables
            and sought.defect not in ("blocked", "broken")
        ):
            table = walk.history.dataset(sought.table.dataset_id).name
            kind = SETTLING_CHECKS.get(sought.defect, "A row-count" if sought.column is None else "A not-null or range")
            return f"{kind} check on `{table}{f'.{sought.column}' if sought.column else ''}` would settle it."
    return None
