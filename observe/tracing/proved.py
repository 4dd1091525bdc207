"""Adds to a trace's origins what following the failing rows has found, and explains an origin that it has proved."""

from django.utils.text import capfirst
from msgspec.structs import replace

from lineage.sql.diff import sql_diff
from observe.tracing.answer import Candidate, Finding, Hop
from observe.tracing.evidence import Evidence, followed
from observe.tracing.explain import explain
from observe.tracing.history import History
from observe.tracing.questions import Question
from observe.tracing.scoring import Origin
from observe.tracing.shared_tables import SharedTables
from observe.tracing.stated import states_along
from observe.tracing.walk import Walk
from observe.tracing.wording import listed

# These outweigh a failed run or an edit that could not be tested. Any other finding may have been so all along.
NEW_FOR_CERTAIN = {followed.EDIT, followed.CHECK_EDIT, followed.EDIT_MATTERS, followed.SCHEMA}
NEW_FOR_CERTAIN |= {followed.CHANGED, followed.REPEATED, followed.REMOVED, followed.NEW_VALUES}
UNTOUCHED = followed.UNTOUCHED.name
CLEARS = {followed.HARMLESS_EDIT: "code_change", followed.UNTOUCHED: "bad_data"}


def add_followed(origins: dict[int, Origin], question: Question, walk: Walk, shared: SharedTables) -> None:
    """`origins` has the best case for each dataset that events give."""
    findings = [(followed.KINDS[one.defect], one) for one in walk.history.findings.values() if one.path]
    for kind, finding in findings:
        if (origin := origins.get(int(finding.dataset_id))) and origin.reached and origin.cause == CLEARS.get(kind):
            walk.scorer.clear(origin, Evidence(kind, None))
    best = max(origins.values(), key=lambda origin: origin.score, default=None)
    reasoned = best.reached.hypothesis.table.dataset_id if best and best.reached and _has_reason(best) else None
    for kind, finding in findings:
        key = int(finding.dataset_id)
        adds_nothing = not finding.is_proof and key in origins and _is_found(origins[key])
        if (
            kind.cause
            and key not in shared.tables
            and not adds_nothing
            and (kind in NEW_FOR_CERTAIN or reasoned in (None, key))
        ):
            candidate = _candidate(finding, origins.get(key), question, walk)
            evidence = Evidence(kind, None, scale=min(1.0, finding.share + 0.2))
            origins[key] = walk.scorer.followed(evidence, candidate, origins.get(key), best)


def _has_reason(origin: Origin) -> bool:
    return _is_found(origin) or any(reason.supports_origin for reason in origin.reasons)


def _is_found(origin: Origin) -> bool:
    found = origin.reached and origin.reached.examined.found
    return bool(found and found.firm)


def _candidate(finding: Finding, origin: Origin | None, question: Question, walk: Walk) -> Candidate:
    kind = followed.KINDS[finding.defect]
    known = explain(origin, 1.0, question, walk, []) if origin else None
    reasons = [one for one in origin.reasons if one.supports_origin] if origin else []
    if known and (kind is followed.CHECK_EDIT or any(one.kind.source == "run" for one in reasons[:1])):
        candidate = replace(known)  # The events say which run brought the defect, or failed to bring the rows.
    else:
        candidate = _from_finding(finding, question, walk)
        if known and reasons and known.cause == candidate.cause:
            same = ("job", "run_id", "sql_diff", "schema_diff", "good_at", "bad_at", "maybe_bad_at")
            candidate = replace(candidate, **{name: getattr(known, name) for name in same})
            candidate.evidence = [one.sentence for one in reasons if one.kind.source == "code" and one.sentence]
    return replace(candidate, confidence="high" if finding.is_proof else "low", verified=finding.is_proof)


def quote_followed(ranked: list[tuple[Origin, Candidate]], history: History) -> None:
    """Leads each candidate's evidence with its own finding. What was ruled out is background of the best candidate."""
    findings = [one for one in history.findings.values() if one.path]
    for origin, candidate in ranked:
        table, kinds = candidate.dataset and candidate.dataset.id, [one.kind.name for one in origin.reasons]
        for finding in (one for one in findings if one.dataset_id == table and one.defect in kinds):
            lead = "Verified" if candidate.is_settled else "The warehouse says"
            candidate.evidence.insert(0, f"{lead}: {finding.text}.")
            candidate.findings = [finding, *candidate.findings]
    for _, best in ranked[:1]:
        others = [one for one in findings if one not in best.findings]
        best.findings = [*best.findings, *others]
        clear = [f"`{history.dataset(int(one.dataset_id)).name}`" for one in others if one.defect == UNTOUCHED]
        sentences = [f"{capfirst(one.text)}." for one in others if one.defect != UNTOUCHED]
        sentences += [f"No unusual change to {listed(clear)} reaches the failure."] if clear else []
        best.background = sentences + best.background


def _from_finding(finding: Finding, question: Question, walk: Walk) -> Candidate:
    history, kind = walk.history, followed.KINDS[finding.defect]
    states = states_along([int(key) for key, _ in finding.path], question.starts[0][0].table.window, history)
    hops = [
        Hop(
            history.dataset(one.dataset_id),
            column,
            one.write and history.job(one.write.job_id),
            "unchecked" if place else "failed",
        )
        for place, (one, (_, column)) in enumerate(zip(states, finding.path, strict=True))
    ]
    state, suspects = states[-1], list(states[-1].suspects)
    is_edit = kind.cause == "code_change"
    write = state.write if is_edit else suspects[0] if len(suspects) == 1 and not state.live else None
    run = history.run(write.run_id) if write else None
    before = state.good_writes[-1] if is_edit and state.good_writes else None
    assert kind.cause
    return Candidate(
        dataset=hops[-1].dataset,
        column=finding.column,
        job=hops[-1].job,
        run_id=run.sent_id if run else None,
        cause=kind.cause,
        confidence="high",
        summary=finding.summary,
        evidence=[],
        path=hops[::-1],
        whole_rows=finding.whole_rows,
        sql_diff=sql_diff(state.log.sql(before), state.log.sql(write)) if before and write else None,
        good_at=state.good_at if question.has_passed else None,
        bad_at=write.at if write else state.bad_at,
        maybe_bad_at=suspects[0].at if suspects and not state.live else None,
    )
