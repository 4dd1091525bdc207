"""Scores each dataset of a walk as the origin, and turns the best into candidates."""

from math import exp, inf

from observe.tracing.answer import Candidate
from observe.tracing.cross_checks import cross_check
from observe.tracing.explain import ScoredOrigin, explain
from observe.tracing.questions import Question
from observe.tracing.shared_tables import shared_tables
from observe.tracing.walk import Walk

MAX_CANDIDATES = 8
RIVALS = 5
RIVAL_MARGIN = 4.0
ALTERNATIVE_MARGIN = 2.0  # Another defect in the same table that scores this close cannot be ruled out.


def rank(question: Question, walk: Walk) -> list[tuple[ScoredOrigin, Candidate]]:
    """Returns the candidates best first. Their shares add up to one."""
    walk.explore([sought for sought, _ in question.starts])
    by_dataset: dict[int, list[ScoredOrigin]] = {}
    shared = shared_tables(question, walk)
    for reached in filter(shared.may_blame, walk.best_paths(question.starts).values()):
        weight, cause, reasons = walk.reason(reached)
        scored = ScoredOrigin(reached.score + weight, cause, reached, reasons)
        by_dataset.setdefault(reached.hypothesis.table.dataset_id, []).append(scored)
    origins = {key: _best_of(own) for key, own in by_dataset.items()}
    _add_cross_checks(origins, question, walk)
    for score, candidate in question.ready:
        key = int(candidate.dataset.id) if candidate.dataset else 0
        if key not in origins or score > origins[key].score:
            origins[key] = ScoredOrigin(score, candidate.cause, ready=candidate)

    order = sorted(origins, key=lambda key: (-round(origins[key].score, 6), walk.history.dataset(key).name, key))
    ranked = [origins[key] for index, key in enumerate(order) if index == 0 or _is_possible(origins[key])]
    odds = [exp(origin.score - ranked[0].score) for origin in ranked]
    found = [
        (
            origin,
            explain(origin, odds[index] / sum(odds), question, walk, [one for one in ranked[:3] if one is not origin]),
        )
        for index, origin in enumerate(ranked[:MAX_CANDIDATES])
    ]
    # Confidence rests on the odds of every origin. The shares that are shown are of those that are listed.
    for (_, candidate), odd in list(zip(found, odds, strict=False))[1:]:
        candidate.share = round(odd / sum(odds[:MAX_CANDIDATES]), 4)
    for _, best in found[:1]:
        best.share = round(1 - sum(candidate.share for _, candidate in found[1:]), 4)
        best.evidence += shared.sentences if best.dataset and int(best.dataset.id) not in shared.tables else []
    return found


def _best_of(scored: list[ScoredOrigin]) -> ScoredOrigin:
    best = max(scored, key=lambda origin: origin.score)
    close = [one for one in scored if one.cause == best.cause and one.score > best.score - ALTERNATIVE_MARGIN]
    best.alternatives = [one.reached.hypothesis for one in close if one.reached and one is not best]
    return best


def _is_possible(origin: ScoredOrigin) -> bool:
    """A table that was searched in vain for a blocked job or a missing column is no candidate at all."""
    return not origin.reached or bool(origin.reasons) or origin.reached.hypothesis.defect not in ("blocked", "broken")


def _add_cross_checks(origins: dict[int, ScoredOrigin], question: Question, walk: Walk) -> None:
    top = max([-inf, *(score for score, _ in question.ready), *(origin.score for origin in origins.values())])
    close = sorted((-origin.score, key) for key, origin in origins.items() if origin.score > top - RIVAL_MARGIN)
    rivals = {key: reached for _, key in close[:RIVALS] if (reached := origins[key].reached)}
    if len(rivals) > 1:
        for key, found in cross_check(rivals, question.read, walk).items():
            origins[key].cross_check = found
            origins[key].score += found.weight
