"""From the leads of a walk to ranked, explained candidates."""

from dataclasses import dataclass, field
from math import exp

from lineage.sql.diff import text_diff
from observe.tracing import weights as w
from observe.tracing.answer import Candidate, Cause, Confidence, Hop
from observe.tracing.history import History, Version
from observe.tracing.leads import ROW_DEFECTS, Finding, Lead, Reading
from observe.tracing.walk import Reached, Starts, Walk
from observe.tracing.witnesses import Testimony, testify
from observe.tracing.wording import DEFECT_PHRASES, SETTLING_CHECKS, listed

MAX_CANDIDATES = 8
RIVALS = 5
RIVAL_MARGIN = 4.0


@dataclass(slots=True)
class Option:
    """One dataset's best case for being the origin; or a ready candidate, such as an edited check."""

    score: float
    cause: Cause
    reached: Reached | None = None
    reasons: list[Finding] = field(default_factory=list)
    testimony: Testimony | None = None
    ready: Candidate | None = None


def rank(
    starts: Starts, read: Reading, history: History, ready: list[tuple[float, Candidate]]
) -> tuple[list[Candidate], set[int]]:
    """The candidates, and every dataset that was looked at."""
    walk = Walk(history)
    walk.explore([lead for lead, _ in starts])
    options: dict[int | None, Option] = {}
    for reached in walk.best_paths(starts).values():
        weight, cause, reasons = walk.reason(reached)
        key: int | None = reached.lead.place.dataset_id
        if key not in options or reached.score + weight > options[key].score:
            options[key] = Option(reached.score + weight, cause, reached, reasons)

    _hear_witnesses(options, read, walk, max((score for score, _ in ready), default=-exp(9)))
    for score, candidate in ready:
        key = int(candidate.dataset.id) if candidate.dataset else None
        if key not in options or score > options[key].score:
            options[key] = Option(score, candidate.cause, ready=candidate)

    ranked = sorted(
        options.items(), key=lambda item: (-round(item[1].score, 6), history.dataset(item[0]).name if item[0] else "")
    )
    odds = [exp(option.score - ranked[0][1].score) for _, option in ranked]
    total = sum(odds)
    candidates = [
        _candidate(option, odds[index] / total, walk, [other for _, other in ranked[:3] if other is not option])
        for index, (_, option) in enumerate(ranked[:MAX_CANDIDATES])
        if index == 0 or not option.reached or option.reasons or option.reached.lead.defect not in ("blocked", "broken")
    ]
    return candidates, walk.consulted


def _hear_witnesses(options: dict[int | None, Option], read: Reading, walk: Walk, best_ready: float) -> None:
    top = max([best_ready, *(option.score for option in options.values())])
    close = sorted(((-option.score, key or 0) for key, option in options.items() if option.score > top - RIVAL_MARGIN))[
        :RIVALS
    ]
    rivals = {key: reached for _, key in close if (reached := options[key].reached)}
    if len(rivals) > 1:
        for key, testimony in testify(rivals, read, walk).items():
            options[key].testimony = testimony
            options[key].score += testimony.weight


def _confidence(share: float, supported: bool) -> Confidence:
    return "high" if share >= w.HIGH and supported else "medium" if share >= w.MEDIUM else "low"


def _candidate(option: Option, share: float, walk: Walk, others: list[Option]) -> Candidate:
    if option.ready:
        option.ready.share = round(share, 4)
        option.ready.confidence = _confidence(share, option.ready.confidence == "high")
        return option.ready
    assert option.reached
    history, lead = walk.history, option.reached.lead
    version, path = history.versions[lead.place], _path(option.reached)
    output = next((found.output for found in option.reasons if found.output), version.write)
    job_id = output.job_id if output else next((edge.job_id for edge in version.declared), None)
    run = history.run(output.run_id) if output and option.cause != "stale" else None

    own_signs = [found for found in walk.findings[lead] if found.cause is None and found.sentence]
    supported = bool(option.reasons) or any(found.weight > 0 for found in own_signs) or _inputs_cleared(lead, walk)
    # With one way up and the SQL known not to have changed on it, there is nowhere else for it to have begun.
    confidence = _confidence(share, supported or len(path) == 1 or share >= w.SOLE)
    candidate = Candidate(
        dataset=history.dataset(lead.place.dataset_id),
        column=lead.column,
        job=history.job(job_id) if job_id else None,
        run_id=run.sent_id if run else None,
        cause=option.cause,
        confidence=confidence,
        summary="",
        evidence=_evidence(option, path, walk, supported),
        path=[_hop(step.lead, walk) for step in path],
        share=round(share, 4),
        whole_rows=lead.defect in ROW_DEFECTS,
        sql_diff=next((text_diff(*found.sql) for found in option.reasons if found.sql), None),
        schema_diff=next((list(found.columns) for found in option.reasons if found.columns), []),
        suggestion=None if supported and confidence == "high" else _suggestion([option, *others], walk),
        good_at=version.good_since,
        bad_at=output.at
        if option.cause == "job_failure"
        else lead.place.read.start
        if version.unchanged
        else output.at
        if option.cause == "code_change" and output
        else version.since,
    )
    candidate.summary = _summary(candidate, lead, version)
    if confidence != "high" and share >= 0.2:
        candidate.evidence.append(_thinness(others, history))
    return candidate


def _path(reached: Reached) -> list[Reached]:
    """From the origin to the failure, one step for each table."""
    steps = [reached]
    step = reached.via
    while step:
        if step.lead.place != steps[-1].lead.place:
            steps.append(step)
        step = step.via
    return steps


def _hop(lead: Lead, walk: Walk) -> Hop:
    history = walk.history
    version = history.versions[lead.place]
    weights = [found.weight for found in walk.findings[lead] if found.by_check]
    job = version.write.job_id if version.write else next((edge.job_id for edge in version.declared), None)
    hop = Hop(history.dataset(lead.place.dataset_id), lead.column, history.job(job) if job else None)
    if (weights and weights[0] == w.CHECK_NEWLY_FAILS) or lead.place.dataset_id in history.failed_tables:
        return Hop(hop.dataset, hop.column, hop.job, "failed")
    return Hop(hop.dataset, hop.column, hop.job, "passed") if weights else hop


def _inputs_cleared(lead: Lead, walk: Walk) -> bool:
    likely = [found for found, weight in walk.next[lead].items() if weight > w.THROUGH_KEY and found in walk.signs]
    return bool(likely) and all(walk.signs[found] < w.CHECK_PASSED_LOOSELY for found in likely)


def _evidence(option: Option, path: list[Reached], walk: Walk, supported: bool) -> list[str]:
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
        version.earlier and all(wiring.recipe.sql_id for _, wiring in version.wirings) for version in versions[1:]
    ):
        sentences.append(f"No change of SQL in {listed(below)} accounts for it.")
    if origin.unchanged:
        sentences.append(f"No job has reported a write to `{table}` since the last pass, so it changed some other way.")
    elif not any(wiring.inputs for _, wiring in origin.wirings):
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
