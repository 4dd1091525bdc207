"""Which nodes of a large graph to show. Pure functions over node ids."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from observe.web.diagram.layout import Arrow

LIMIT = 200  # nodes shown before anything folds
FAN = 12  # neighbours shown on each side of a node, once it does
STEP = 50  # further neighbours for each click on "+N more"


@dataclass
class Folded:
    shown: set[str]
    hidden: dict[str, int] = field(default_factory=dict)  # by "ID<" for what feeds a node, and "ID>" for what it feeds


def fold(
    seeds: Iterable[str],
    arrows: Collection[Arrow],
    priority: Callable[[str], Any],
    clicks: Mapping[str, int],
) -> Folded:
    """Spreads out from the seeds, taking each node's neighbours in order of priority."""
    shown = dict.fromkeys(seeds)
    everything = set(shown).union(*arrows)
    if len(everything) <= LIMIT:
        return Folded(everything)
    sides = defaultdict(list)
    for source, target in arrows:
        sides[source + ">"].append(target)
        sides[target + "<"].append(source)

    def grow(queue: deque[str], budget: int) -> None:
        while queue:
            side = queue.popleft()
            fresh = sorted((node for node in sides.get(side, ()) if node not in shown), key=priority)
            for node in fresh[: max(0, min(FAN, budget - len(shown)))]:
                shown[node] = None
                queue.append(node + side[-1])

    grow(deque(seed + side for seed in shown for side in "<>"), LIMIT)
    # In the order clicked, and after the rest, so that a click only ever adds to the picture.
    for side, count in clicks.items():
        if side[:-1] in shown:
            fresh = sorted((node for node in sides.get(side, ()) if node not in shown), key=priority)[: STEP * count]
            shown.update(dict.fromkeys(fresh))
            grow(deque(node + side[-1] for node in fresh), len(shown) + len(fresh))
    hidden = {side: sum(node not in shown for node in nodes) for side, nodes in sides.items() if side[:-1] in shown}
    return Folded(set(shown), {side: count for side, count in sorted(hidden.items()) if count})


def bypass(arrows: Iterable[Arrow], jobs: Collection[str], only: Mapping[Arrow, Collection[str]]) -> dict[Arrow, str]:
    """Dataset-to-dataset arrows, each with a job that it passes through.

    `only` has the writes of which a producer said that just some of the job's inputs feed them.
    """
    inputs, outputs = defaultdict(list), defaultdict(list)
    for source, target in arrows:
        if target in jobs and source not in jobs:
            inputs[target].append(source)
        elif source in jobs and target not in jobs:
            outputs[source].append(target)
    return {
        (source, target): job
        for job, sources in inputs.items()
        for target in outputs[job]
        for source in sources
        if source != target and ((job, target) not in only or source in only[job, target])
    }


def reachable(start: Any, steps: Iterable[tuple[Any, Any]]) -> set[Any]:
    following = defaultdict(list)
    for source, target in steps:
        following[source].append(target)
    seen, queue = {start}, [start]
    while queue:
        fresh = set(following[queue.pop()]) - seen
        seen |= fresh
        queue += fresh
    return seen
