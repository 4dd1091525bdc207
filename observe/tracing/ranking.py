"""From the leads of a walk to one scored option for each dataset, best first."""

from math import exp, inf

from observe.tracing.answer import Candidate
from observe.tracing.explain import Option, explain
from observe.tracing.history import History
from observe.tracing.leads import Reading
from observe.tracing.walk import Starts, Walk
from observe.tracing.witnesses import testify

MAX_CANDIDATES = 8
RIVALS = 5
RIVAL_MARGIN = 4.0


def rank(
    starts: Starts, read: Reading, history: History, ready: list[tuple[float, Candidate]]
) -> tuple[list[Candidate], set[int]]:
    """The candidates, and every dataset that was looked at."""
    walk = Walk(history)
    walk.explore([lead for lead, _ in starts])
    options: dict[int, Option] = {}

    def offer(dataset_id: int, option: Option) -> None:
        if dataset_id not in options or option.score > options[dataset_id].score:
            options[dataset_id] = option

    for reached in walk.best_paths(starts).values():
        weight, cause, reasons = walk.reason(reached)
        offer(reached.lead.place.dataset_id, Option(reached.score + weight, cause, reached, reasons))
    _hear_witnesses(options, read, walk, max((score for score, _ in ready), default=-inf))
    for score, candidate in ready:
        offer(int(candidate.dataset.id) if candidate.dataset else 0, Option(score, candidate.cause, ready=candidate))

    order = sorted(options, key=lambda key: (-round(options[key].score, 6), history.dataset(key).name, key))
    ranked = [options[key] for key in order]
    odds = [exp(option.score - ranked[0].score) for option in ranked]
    candidates = [
        explain(
            option,
            odds[index] / sum(odds),
            walk,
            [other for other in ranked[:3] if other is not option and _is_case(other)],
        )
        for index, option in enumerate(ranked[:MAX_CANDIDATES])
        if index == 0 or _is_case(option)
    ]
    return candidates, walk.consulted


def _is_case(option: Option) -> bool:
    """A table that was searched for a blocked job or a missing column, in vain, is no candidate at all."""
    return not option.reached or bool(option.reasons) or option.reached.lead.defect not in ("blocked", "broken")


def _hear_witnesses(options: dict[int, Option], read: Reading, walk: Walk, best_ready: float) -> None:
    top = max([best_ready, *(option.score for option in options.values())])
    close = sorted((-option.score, key) for key, option in options.items() if option.score > top - RIVAL_MARGIN)
    rivals = {key: reached for _, key in close[:RIVALS] if (reached := options[key].reached)}
    if len(rivals) > 1:
        for key, testimony in testify(rivals, read, walk).items():
            options[key].testimony = testimony
            options[key].score += testimony.weight
