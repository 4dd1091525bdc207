"""Traces a failed check or a failed job to its origin, as of the time that it failed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter

from lineage.events.values import EARLIEST, LATEST
from lineage.store.bulk import latest, onward
from observe.quality.models import Check
from observe.tracing.answer import Candidate, Finding, Trace
from observe.tracing.cross_checks import cross_check
from observe.tracing.explain import add_findings, explain
from observe.tracing.history import History
from observe.tracing.hypotheses import Reading, ReadWindow, TableRead
from observe.tracing.outage import excused
from observe.tracing.proved import add_followed, quote_followed
from observe.tracing.questions import BAD, Question, ask_of_result
from observe.tracing.rows import ResultRow
from observe.tracing.scoring import SCORER, Origin, Scorer, odds
from observe.tracing.shared_tables import SharedTables, shared_tables
from observe.tracing.suspects import suspects_of
from observe.tracing.walk import Walk

MAX_CANDIDATES = 8
RIVALS = 5  # Other checks are consulted about this many of the best origins.
SCORE = attrgetter("score")


def trace_check(
    check: Check, at: datetime | None = None, findings: Sequence[Finding] = (), scorer: Scorer = SCORER
) -> Trace:
    """Traces the check's latest failure, or its latest up to a time. The trace is empty if it has never failed.

    The first failure since the last pass says most about when the data went bad. Its answer is given for the latest
    failure too, unless the blamed rows may be gone and the latest failure has a better explanation.
    """
    last = last_failure(check.id, at)
    if last is None:
        return Trace()
    history, first = History(), _first_of_stretch(check.id, last)
    history.use_findings(findings)
    walk = Walk(history, scorer)
    ranked = rank_origins(ask_of_result(check.id, first.at, first.partition, history), walk)
    earlier = [candidate for _, candidate in ranked]
    if first == last or (ranked and _rows_are_kept(ranked[0][0], last, walk)):
        return Trace(last.at, earlier)
    later = answer(ask_of_result(check.id, last.at, last.partition, history), history, scorer)[0].candidates
    if earlier and later:
        agrees = (later[0].dataset, later[0].cause) == (earlier[0].dataset, earlier[0].cause)
        if agrees or (later[0].share < earlier[0].share and not scorer.reaches(later[0].share, "high")):
            return Trace(last.at, earlier)
    return Trace(last.at, later)


def answer(question: Question | None, history: History, scorer: Scorer = SCORER) -> tuple[Trace, set[int]]:
    """Returns the trace, and the datasets and jobs whose events could change it."""
    if question is None:
        return Trace(), set()
    walk = Walk(history, scorer)
    ranked = rank_origins(question, walk)
    suspects = suspects_of(question, walk, ranked, is_cut=len(ranked) == MAX_CANDIDATES)
    return Trace(question.read.end, [candidate for _, candidate in ranked], suspects), walk.consulted | {
        question.job_id,
        *question.tables,
        *question.consulted,
    }


def load_together(questions: Iterable[Question | None], history: History) -> None:
    """Walks for many failures at once, so that a few statements load the history of them all."""
    Walk(history).explore([sought for question in questions if question for sought, _ in question.starts])


def rank_origins(question: Question | None, walk: Walk) -> list[tuple[Origin, Candidate]]:
    """Returns the candidates best first. Their shares add up to one."""
    if question is None:
        return []
    history = walk.history
    history.subject, history.failed_run = question.subject, question.read.run_id
    history.failed_tables = set(question.tables)
    history.use_cutoff(question.cutoff)
    walk.explore([sought for sought, _ in question.starts])
    shared = shared_tables(question, walk)
    origins = _origins(question, walk, shared)
    chances, ranked = odds(origins), []
    for origin, chance in zip(origins[:MAX_CANDIDATES], chances, strict=False):
        # Confidence rests on the odds of every origin. The share that is shown counts only the origins that are listed.
        rivals = [one for one in origins[:3] if one is not origin]
        candidate = explain(origin, chance / sum(chances), question, walk, rivals)
        candidate.share = round(chance / sum(chances[:MAX_CANDIDATES]), 4)
        ranked.append((origin, candidate))
    for _, best in ranked[:1]:
        best.share = round(1 - sum(candidate.share for _, candidate in ranked[1:]), 4)
        best.evidence += shared.sentences if best.dataset and int(best.dataset.id) not in shared.tables else []
    context = (question.anomaly, question.context)
    for origin, candidate in ranked:
        if question.subject == question.job_id and origin.ready is not (failed_job := question.ready[0][1]):
            candidate.evidence.append(failed_job.evidence[0])
            candidate.path += failed_job.path
        candidate.evidence += [one for one in context if one and one not in candidate.evidence]
    if history.findings:
        add_findings(ranked, walk)
        quote_followed(ranked, history)
    for place, (origin, candidate) in enumerate(ranked):
        if question.downtime and candidate.cause == "stale":
            ranked[place] = origin, excused(candidate, question.downtime, "A write", [question.anomaly])
    return ranked


def _origins(question: Question, walk: Walk, shared: SharedTables) -> list[Origin]:
    """Lists the best case for each dataset, best first."""
    by_dataset, origins, scorer = defaultdict(list), dict[int, Origin](), walk.scorer
    for origin in walk.origins(question.starts):
        if origin.reached and shared.may_blame(origin.reached):
            by_dataset[origin.reached.hypothesis.table.dataset_id].append(origin)
    for key, own in by_dataset.items():
        best = origins[key] = max(own, key=SCORE)
        close = [one for one in own if one.cause == best.cause and scorer.is_close(one, best, "alternative_margin")]
        best.alternatives = [one.reached.hypothesis for one in close if one.reached and one is not best]

    ready = [scorer.ready(*one) for one in question.ready]
    top = max([*ready, *origins.values()], key=SCORE, default=None)
    rivals = sorted(
        (-one.score, key) for key, one in origins.items() if top and scorer.is_close(one, top, "rival_margin")
    )
    if len(rivals) > 1:
        cross_check({key: origins[key] for _, key in rivals[:RIVALS]}, question.read, walk)
    for origin, (_, candidate) in zip(ready, question.ready, strict=True):
        key = int(candidate.dataset.id) if candidate.dataset else 0
        origins[key] = max(origins.get(key, origin), origin, key=SCORE)
    if walk.history.findings:
        add_followed(origins, question, walk, shared)

    order = sorted(origins, key=lambda key: (-round(origins[key].score, 6), walk.history.dataset(key).name, key))
    return [origins[key] for index, key in enumerate(order) if index == 0 or _is_possible(origins[key])]


def _is_possible(origin: Origin) -> bool:
    """A table that was searched in vain for a blocked job or a missing column is no candidate at all."""
    return not origin.reached or bool(origin.reasons) or origin.reached.hypothesis.defect not in ("blocked", "broken")


def last_failure(check_id: int, at: datetime | None) -> ResultRow | None:
    return _last_result(check_id, at or LATEST, BAD)


def _last_result(check_id: int, at: datetime, where: str) -> ResultRow | None:
    return next(iter(latest(ResultRow, "quality_check_id", [(check_id, at)], 1, where)[check_id, at]), None)


def _first_of_stretch(check_id: int, failure: ResultRow) -> ResultRow:
    if failure.partition:
        return failure
    last_pass = _last_result(check_id, failure.at, "outcome = 'passed'")
    key = (check_id, last_pass.at if last_pass else EARLIEST)
    first = onward(ResultRow, "quality_check_id", [key], 1, f"outcome = '{failure.outcome}'")[key][0]
    return first if first.at < failure.at else failure


def _rows_are_kept(origin: Origin, last: ResultRow, walk: Walk) -> bool:
    """Tells whether some table on the path has only been added to, from before the first failure until the last."""
    if origin.reached is None or origin.reached.hypothesis.defect in ("stale", "blocked", "broken"):
        return False
    goods = {step.hypothesis.table: step.hypothesis.table.window.good for step in origin.reached.path()}
    tables = [TableRead(table.dataset_id, ReadWindow((Reading.by_check(last),), good)) for table, good in goods.items()]
    walk.history.load_states(tables)
    return any(walk.history.states[table].keeps_rows for table in tables)
