"""Puts a ranked option into words: its summary, evidence, path and confidence."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, cast

from lineage.sql.diff import text_diff
from observe.tracing import weights as w
from observe.tracing.answer import Candidate, Cause, Confidence, Hop, Ref
from observe.tracing.history import History, Version
from observe.tracing.leads import ROW_DEFECTS, Finding, Lead
from observe.tracing.walk import Reached, Walk
from observe.tracing.witnesses import Testimony
from observe.tracing.wording import DEFECT_PHRASES, SETTLING_CHECKS, listed


@dataclass(slots=True)
class Option:
    """One dataset's best case for being the origin; or a ready candidate, such as an edited check."""

    score: float
    cause: Cause
    reached: Reached | None = None
    reasons: list[Finding] = field(default_factory=list)
    testimony: Testimony | None = None
    ready: Candidate | None = None


def explain(option: Option, share: float, walk: Walk, others: list[Option]) -> Candidate:
    """`share` is of the odds of all options, and `others` are its closest rivals."""
    if option.ready:
        option.ready.share = round(share, 4)
        option.ready.confidence = _confidence(share, option.ready.confidence == "high")
        return option.ready
    assert option.reached
    history, lead = walk.history, option.reached.lead
    version, path = history.versions[lead.place], option.reached.path()
    output = next((found.output for found in option.reasons if found.output), version.write)
    run = history.run(output.run_id) if output and option.cause != "stale" else None

    supported = bool(option.reasons) or walk.signs[lead] > 0 or _inputs_cleared(lead, walk)
    confidence = _confidence(share, supported or len(path) == 1 or share >= w.SOLE)
    candidate = Candidate(
        dataset=history.dataset(lead.place.dataset_id),
        column=lead.column,
        job=_job(version, output, history),
        run_id=run.sent_id if run else None,
        cause=option.cause,
        confidence=confidence,
        summary="",
        evidence=_evidence(option, path, walk),
        path=[_hop(step.lead, walk) for step in path],
        share=round(share, 4),
        whole_rows=lead.defect in ROW_DEFECTS,
        sql_diff=next((text_diff(*found.sql) for found in option.reasons if found.sql), None),
        schema_diff=next((list(found.columns) for found in option.reasons if found.columns), []),
        suggestion=None if supported and confidence == "high" else _suggestion([option, *others], walk),
        good_at=version.good_since,
        bad_at=_bad_at(option.cause, version, output),
    )
    candidate.summary = _summary(candidate, lead, version)
    if confidence != "high" and share >= w.PLAUSIBLE:
        candidate.evidence.append(_thinness(others, history))
    return candidate


def _confidence(share: float, supported: bool) -> Confidence:
    return "high" if share >= w.HIGH and supported else "medium" if share >= w.MEDIUM else "low"


def _bad_at(cause: Cause, version: Version, output: Any) -> datetime:
    if cause in ("job_failure", "code_change") and output:
        return cast(datetime, output.at)
    return version.place.read.start if version.unchanged else version.since


def _job(version: Version, output: Any, history: History) -> Ref | None:
    maker = output or next(iter(version.declared), None)
    return history.job(maker.job_id) if maker else None


def _hop(lead: Lead, walk: Walk) -> Hop:
    history, version = walk.history, walk.history.versions[lead.place]
    weights = [found.weight for found in walk.findings[lead] if found.by_check]
    failed = w.CHECK_NEWLY_FAILS in weights or lead.place.dataset_id in history.failed_tables
    return Hop(
        history.dataset(lead.place.dataset_id),
        lead.column,
        _job(version, version.write, history),
        "failed" if failed else "passed" if weights else "unchecked",
    )


def _inputs_cleared(lead: Lead, walk: Walk) -> bool:
    likely = [found for found, weight in walk.next[lead].items() if weight > w.THROUGH_KEY and found in walk.signs]
    return bool(likely) and all(walk.signs[found] < w.CHECK_PASSED_LOOSELY for found in likely)


def _evidence(option: Option, path: list[Reached], walk: Walk) -> list[str]:
    history, lead = walk.history, path[0].lead
    sentences = [found.sentence for found in option.reasons]
    signs = [found for step in path for found in walk.findings[step.lead] if found.cause is None and found.sentence]
    sentences += [found.sentence for found in signs if found.weight > 0][:4]
    inputs = sorted(
        (found for found in walk.next[lead] if found.place != lead.place and walk.signs.get(found, 0) < 0),
        key=lambda found: -walk.next[lead][found],
    )
    sentences += [min(walk.findings[source], key=lambda found: found.weight).sentence for source in inputs[:2]]
    sentences += [f"Against it: {found.sentence}" for found in signs if found.weight < w.CHECK_PASSED_LOOSELY][:2]
    if option.testimony and option.testimony.agreeing:
        sentences.append(f"Other failed checks lead here too: {listed(option.testimony.agreeing)}.")
    if option.testimony and option.testimony.passing:
        sentences.append(f"Against it: {listed(option.testimony.passing)} would have caught this, and passed.")
    if not option.reasons:
        sentences += _by_elimination(option, path, history)
    return list(dict.fromkeys(filter(None, sentences)))


def _by_elimination(option: Option, path: list[Reached], history: History) -> list[str]:
    versions = [history.versions[step.lead.place] for step in path]
    table, origin = history.dataset(path[0].lead.place.dataset_id).name, versions[0]
    below = [history.dataset(version.place.dataset_id).name for version in versions[1:]]
    sentences = []
    if below and all(
        version.earlier and all(lineage.recipe.sql_id for _, lineage in version.lineages) for version in versions[1:]
    ):
        sentences.append(f"No change of SQL in {listed([f'`{name}`' for name in below])} accounts for it.")
    if origin.unchanged:
        sentences.append(f"No job has reported a write to `{table}` since the last pass, so it changed some other way.")
    elif not any(lineage.inputs for _, lineage in origin.lineages):
        sentences.append(f"`{table}` is where this data comes in: nothing known lies upstream of it.")
    elif option.cause == "code_change":
        sentences.append(f"The job that writes `{table}` reports no SQL, so a change to its code would not show.")
    else:
        sentences.append(f"`{table}` lies on the way, and nothing is known to have changed there.")
    return sentences


def _thinness(others: list[Option], history: History) -> str:
    names = [history.dataset(other.reached.lead.place.dataset_id).name for other in others if other.reached]
    return (
        f"The evidence is thin: it may instead have begun in {' or '.join(f'`{name}`' for name in names)}."
        if names
        else "The evidence is thin."
    )


def _suggestion(options: list[Option], walk: Walk) -> str | None:
    """A check on the likeliest origin that has none would tell it from the rest."""
    for option in options:
        lead = option.reached and option.reached.lead
        if (
            lead
            and not any(found.by_check for found in walk.findings[lead])
            and lead.defect not in ("blocked", "broken")
        ):
            table = walk.history.dataset(lead.place.dataset_id).name
            kind = SETTLING_CHECKS.get(lead.defect, "row-count" if lead.column is None else "not-null or range")
            place = f"{table}.{lead.column}" if lead.column else table
            return f"A {kind} check on `{place}` would settle it."
    return None


def _summary(candidate: Candidate, lead: Lead, version: Version) -> str:
    assert candidate.dataset
    table, job = f"`{candidate.dataset.name}`", f"`{candidate.job.name}`" if candidate.job else None
    place = f"`{candidate.dataset.name}.{lead.column}`" if lead.column else table
    defect = DEFECT_PHRASES.get(lead.defect, "bad data")
    match candidate.cause:
        case "code_change":
            return (
                f"A change to {job} put {defect} in {place}."
                if lead.defect in DEFECT_PHRASES
                else f"A change to {job} broke {place}."
            )
        case "schema_change":
            return f"The schema of {table} changed" + (f" at `{lead.column}`." if lead.column else ".")
        case "job_failure":
            return f"{job} failed, and left {table} without its new data."
        case "stale":
            return f"{job} did not run, so {table} is out of date." if job else f"{table} received no new data."
    if job and not version.unchanged and not version.live:
        return f"{place} arrived with {defect} in a run of {job}."
    return f"{place} has {defect}."
