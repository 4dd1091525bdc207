"""Turns a scored origin into a candidate: its run, confidence, path, evidence and summary."""

from django.utils.text import capfirst
from msgspec.structs import replace

from observe.common.wording import stamp
from observe.tracing.answer import Candidate, Hop, Ref
from observe.tracing.evidence import WEAK, Evidence, edits
from observe.tracing.evidence.checks import NEWLY_FAILS
from observe.tracing.evidence.findings import caveat, finding_on
from observe.tracing.history import History
from observe.tracing.hypotheses import ROW_DEFECTS, Hypothesis
from observe.tracing.questions import Question
from observe.tracing.rows import Write
from observe.tracing.scoring import Origin, Reached, inputs_cleared
from observe.tracing.state import TableState
from observe.tracing.walk import Walk
from observe.tracing.wording import WORDS, hedged, listed, summary

HEDGED = (edits.MODEL_SKIPPED, edits.READERS_SKIPPED, edits.UNCLEAR)  # Other ready summaries state a plain fact.
MOST_FACTS = 3  # This many sentences lead. The others are background.
MOST_FINDINGS = 4  # The sentence about a candidate's queries quotes this many.


def explain(origin: Origin, share: float, question: Question, walk: Walk, rivals: list[Origin]) -> Candidate:
    """`share` is the origin's part of all the odds, and `rivals` are the closest other origins."""
    if origin.ready:
        return _hedge_ready(origin, origin.ready, share, walk, rivals)
    assert origin.reached
    history, sought, path = walk.history, origin.reached.hypothesis, origin.reached.path()
    examined, reason = origin.reached.examined, next(iter(origin.reasons), None)
    state, found = examined.state, examined.found

    # The defect was seen in the origin if a check, a count or a query there shows it. Otherwise it is only inferred.
    is_bad = examined.is_bad and any(one.kind.says == "bad" and one.strength > WEAK for one in examined.evidence)
    is_checked = bool(question.anomaly) or state.dataset_id in question.tables
    seen = is_bad or (len(path) == 1 and is_checked) or bool(found and found.firm)
    is_source = not any(branch.lineage.inputs for branch in state.branches)
    has_reason = reason is not None and reason.supports_origin
    # SQL that is known to be the same makes no new defect from good inputs, so then the trace has missed something.
    is_left = inputs_cleared(examined, walk.examined) and (origin.cause != "bad_data" or is_source or found is not None)
    supported = has_reason or is_left or (seen and is_source)
    is_one_sided = any("one_side_only" in step for _, step in question.starts)
    confidence = walk.scorer.confidence(share, supported and (has_reason or not is_one_sided), rests_on_edit(origin))
    write = _culprit(reason, state, question)
    run = history.run(write.run_id) if write and origin.cause != "stale" else None
    good_at, bad_at = (reason and reason.between) or (state.good_at, write.at if write else state.bad_at)
    defects = [sought] if examined.is_bad or found else [sought, *origin.alternatives]
    first = write or next(iter(state.suspects), None)
    candidate = Candidate(
        dataset=history.dataset(state.dataset_id),
        column=sought.column,
        job=_job(state, write, history),
        run_id=run.sent_id if run else None,
        cause=origin.cause,
        confidence=confidence,
        summary="",
        evidence=[],
        verified=found is not None,
        path=[_hop(step, history) for step in path],
        whole_rows=any(one.defect in ROW_DEFECTS or (one.column is None and not one.vague) for one in defects),
        sql_diff=next((one.sql_diff for one in origin.reasons if one.sql_diff), None),
        schema_diff=next((list(one.columns) for one in origin.reasons if one.columns), []),
        suggestion=None if confidence == "high" else _suggestion([origin, *rivals], history),
        good_at=good_at if question.has_passed else None,
        bad_at=bad_at,
        maybe_bad_at=first.at if first and origin.cause != "stale" and not (state.live and write is None) else None,
    )
    doubts = _doubts(origin, share, rivals, walk) if confidence != "high" else []
    if is_one_sided:
        doubts.append("The check also reads a table that its events do not name, which was not searched.")
    facts, normal = _facts(origin, path, write, walk)
    count = max(MOST_FACTS - len(doubts), MOST_FACTS - 1)
    candidate.evidence = facts[:count] + doubts
    candidate.background = [one for one in facts[count:] + normal if one != question.anomaly]
    loads = 0 if state.live else len(state.suspects)
    candidate.summary = summary(candidate, defects, reason.kind.act if reason else "", loads)
    if confidence != "high":
        candidate.summary = hedged(candidate.summary, confidence)
    return candidate


def _hedge_ready(origin: Origin, candidate: Candidate, share: float, walk: Walk, rivals: list[Origin]) -> Candidate:
    """A question can be answered many times, so its own candidate is left as it is."""
    confidence = walk.scorer.confidence(share, candidate.confidence == "high", rests_on_edit(origin))
    candidate = replace(candidate, confidence=confidence, evidence=[*candidate.evidence], path=[*candidate.path])
    if confidence != "high" and origin.reasons:
        candidate.evidence += _doubts(origin, share, rivals, walk) if rivals else []
        if origin.reasons[0].kind in HEDGED or origin.reasons[0].kind.source == "query":
            candidate.summary = hedged(candidate.summary, confidence)
    return candidate


def rests_on_edit(origin: Origin) -> bool:
    """Tells whether all the reasons are edits of SQL or of a seed, and no query has confirmed them."""
    is_confirmed = origin.reached is not None and origin.reached.examined.found is not None
    is_edit = (one.kind.source == "code" and one.kind.cause in ("code_change", "bad_data") for one in origin.reasons)
    return bool(origin.reasons) and all(is_edit) and not is_confirmed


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


def _hop(step: Reached, history: History) -> Hop:
    examined, dataset_id = step.examined, step.hypothesis.table.dataset_id
    failed = examined.shows(NEWLY_FAILS) or dataset_id in history.failed_tables
    passed = any(one.kind.source == "check" and not one.narrows_to for one in examined.evidence)
    dataset, job = history.dataset(dataset_id), _job(examined.state, examined.state.write, history)
    return Hop(dataset, step.hypothesis.column, job, "failed" if failed else "passed" if passed else "unchecked")


def _facts(origin: Origin, path: list[Reached], write: Write | None, walk: Walk) -> tuple[list[str], list[str]]:
    """Lists the facts that speak for an origin, the most telling first, and then what was found to be normal."""
    table, examined, graph = path[0].hypothesis.table, path[0].examined, walk.examined
    sentences = [found.sentence for found in origin.reasons]
    signs = [one for step in path for one in step.examined.evidence if one.sentence]
    bad = list(dict.fromkeys(one.sentence for one in signs if one.kind.says == "bad"))[:4]
    sentences += bad[:1] + _where_rows_stay(path, write, walk)
    if write is None and not origin.reasons:
        sentences += _stretch(examined.state)
    if origin.agreeing:
        sentences.append(f"Other failed checks lead here too: {listed(origin.agreeing)}.")
    sentences += bad[1:]
    if not origin.reasons:
        sentences += _by_elimination(origin, [step.examined.state for step in path], walk.history)

    # Each cleared input gets one sentence, about the version that the blamed run read if there is such a run.
    cleared = [one for one in examined.next if one.table != table and one in graph and graph[one].is_clean()]
    cleared = examined.likeliest_first(sorted(cleared, key=lambda one: not _was_read_by(one, write)))
    by_input = {one.table.dataset_id: one for one in reversed(cleared)}
    normal = [sign.sentence for one in cleared if one in by_input.values() and (sign := graph[one].sign)][:2]
    # A usual count does not speak against a run that came twice or not at all.
    by_run = any(one.kind.source == "run" for one in origin.reasons)
    against = [one for one in signs if one.kind.says == "clean" and one.strength > WEAK and not one.narrows_to]
    normal += [f"Against it: {one.sentence}" for one in against if not (by_run and one.kind.source == "count")][:2]
    if origin.passing:
        normal.append(f"Against it: {listed(origin.passing)} would have caught this, and passed.")
    return list(dict.fromkeys(filter(None, sentences))), list(dict.fromkeys(filter(None, normal)))


def _was_read_by(sought: Hypothesis, write: Write | None) -> bool:
    return write is not None and any(reading.run_id == write.run_id for reading in sought.table.window.readings)


def _where_rows_stay(path: list[Reached], write: Write | None, walk: Walk) -> list[str]:
    """Says why a fault still shows although later writes to its origin were good."""
    states = [walk.history.states[step.hypothesis.table] for step in path]
    if write is None or write == states[0].write:
        return []
    keeping = [f"`{walk.history.dataset(state.dataset_id).name}`" for state in states if state.keeps_rows]
    return [f"The rows from that time are still in {listed(keeping)}, which later runs only add to."] if keeping else []


def _stretch(state: TableState) -> list[str]:
    writes = list(state.suspects)
    if state.live or len(writes) < 2:
        return []
    times = f"between {stamp(writes[0].at)} and {stamp(writes[-1].at)}"
    return [f"It came with one of {len(writes):,} loads {times}, and nothing says which."]


def _by_elimination(origin: Origin, states: list[TableState], history: History) -> list[str]:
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


def _doubts(origin: Origin, share: float, rivals: list[Origin], walk: Walk) -> list[str]:
    """Names the rivals that remain beside an origin that is likely and not sure."""
    scorer, history = walk.scorer, walk.history
    by_edit = origin.reached is not None and rests_on_edit(origin)
    if not scorer.reaches(share, "plausible") or (scorer.reaches(share, "high") and not by_edit):
        return []
    rivals = [one for one in rivals if scorer.is_close(one, rivals[0], "alternative_margin")]
    names = [f"`{history.dataset(one.reached.hypothesis.table.dataset_id).name}`" for one in rivals if one.reached]
    models = [one.ready for one in rivals if one.ready and one.cause == "code_change"]
    names += [f"the SQL of `{model.dataset.name}`" for model in models if model.dataset]
    names += [
        f"`{one.ready.dataset.name}`" for one in rivals if one.ready and one.ready.dataset and one.cause == "bad_data"
    ]
    lead = "An edit can be harmless" if by_edit else "The evidence is thin"
    return [lead + (f": it may instead have begun in {' or '.join(names)}." if names else ".")]


def _suggestion(origins: list[Origin], history: History) -> str | None:
    """Suggests a check on the likeliest origin that is still unchecked, if the sort of its defect is known."""
    for reached in (origin.reached for origin in origins if origin.reached):
        (key, _), column, defect = reached.hypothesis
        is_checked = any(one.kind.source in ("check", "query") for one in reached.examined.evidence)
        if not is_checked and key not in history.failed_tables and defect in WORDS and not reached.hypothesis.vague:
            place = history.dataset(key).name + (f".{column}" if column else "")
            return f"{WORDS[defect][1]} check on `{place}` would settle it."
    return None


def add_findings(ranked: list[tuple[Origin, Candidate]], walk: Walk) -> None:
    """Adds what queries found. Only those about the origin, and about inputs that they clear, are evidence."""
    history = walk.history
    states = {sought.key: one.state for sought, one in walk.examined.items() if finding_on(sought, history)}
    everything = [finding for key, finding in history.findings.items() if key in states]
    for position, (origin, candidate) in enumerate(ranked):
        path = [step.hypothesis.key for step in origin.reached.path()] if origin.reached else []
        candidate.findings = [finding for finding in everything if position == 0 or finding.key in path]
        candidate.findings.sort(key=lambda finding: (finding.key not in path[:1], finding.verdict != "absent"))
        near = {*path[:1], *(one.key for one in origin.reached.examined.next)} if origin.reached else set()
        clauses, missing = [], []
        for finding in candidate.findings:
            if finding.verdict == "unanswered":
                missing.append(f"{capfirst(finding.text)}.")
            elif finding.verdict == "absent" and (doubt := caveat(finding, states[finding.key], history)):
                (candidate.evidence if finding.key in path else candidate.background).append(
                    f"{capfirst(finding.text)}, {doubt}."
                )
            elif finding.key in path[:1] or (finding.verdict == "absent" and finding.key in near):
                clauses += [finding.text] if finding.verdict != "unclear" else []
            elif finding.verdict != "unclear":
                candidate.background.append(f"{capfirst(finding.text)}.")
        if clauses:
            lead = "Verified" if candidate.is_settled else "The warehouse says"
            candidate.evidence.insert(0, f"{lead}: {'; '.join(clauses[:MOST_FINDINGS])}.")
        candidate.evidence += list(dict.fromkeys(missing))[:2]
