"""Chooses which nodes of a large graph to show. These are pure functions over node ids."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from lineage.core.pairs import grouped
from lineage.graph.order import postorder
from observe.web.diagram.layout import NodePair

T = TypeVar("T")

LIMIT = 200  # a graph of up to this many nodes is shown whole
FAN = 12  # a larger graph shows this many neighbours on each side of a node
STEP = 50  # each click on "+N more" shows this many further neighbours


@dataclass
class Trimmed:
    shown: set[str]
    hidden: dict[str, int]  # This counts hidden neighbours, by "ID<" for upstream and "ID>" for downstream.


def trim(
    seeds: Iterable[str], arrows: Collection[NodePair], priority: Callable[[str], Any], clicks: Mapping[str, int]
) -> Trimmed:
    """Spreads out from the seeds, taking each node's neighbours in order of priority."""
    shown = dict.fromkeys(seeds)
    everything = set(shown).union(*arrows)
    if len(everything) <= LIMIT:
        return Trimmed(everything, {})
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
    # Clicks are applied last and in their own order, so that a click only ever adds to the picture.
    for side, count in clicks.items():
        if side[:-1] in shown:
            fresh = sorted((node for node in sides.get(side, ()) if node not in shown), key=priority)[: STEP * count]
            shown.update(dict.fromkeys(fresh))
            grow(deque(node + side[-1] for node in fresh), len(shown) + len(fresh))
    hidden = {side: sum(node not in shown for node in nodes) for side, nodes in sides.items() if side[:-1] in shown}
    return Trimmed(set(shown), {side: count for side, count in sorted(hidden.items()) if count})


def bypass(
    arrows: Collection[NodePair], jobs: Collection[str], only: Mapping[NodePair, Collection[str]]
) -> dict[NodePair, str]:
    """Joins datasets directly, and maps each such arrow to a job that it passes through.

    Where a producer said that only some of a job's inputs feed a write, `only` maps that write to those inputs.
    """
    inputs = grouped((job, table) for table, job in arrows if job in jobs and table not in jobs)
    outputs = grouped((job, table) for job, table in arrows if job in jobs and table not in jobs)
    return {
        (source, target): job
        for job, sources in inputs.items()
        for target in outputs[job]
        for source in sources
        if source != target and ((job, target) not in only or source in only[job, target])
    }


def bridge(arrows: Mapping[NodePair, T], removed: Collection[str]) -> dict[NodePair, T]:
    """Replaces each path through removed nodes by one arrow, which takes the value of the path's first arrow."""
    following = grouped((source, target) for source, target in arrows if source in removed)
    beyond = cache(lambda start: postorder([start], lambda node: following.get(node, ())))
    entering = ((arrow, value) for arrow, value in arrows.items() if arrow[0] not in removed and arrow[1] in removed)
    bridges = {(source, end): value for (source, start), value in entering for end in beyond(start) if end != source}
    return {
        arrow: value for arrow, value in (bridges | dict(arrows)).items() if not any(end in removed for end in arrow)
    }


def reachable(start: T, steps: Iterable[tuple[T, T]]) -> set[T]:
    following = grouped(steps)
    return set(postorder([start], lambda node: following.get(node, ())))
