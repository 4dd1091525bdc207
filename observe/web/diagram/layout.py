"""Places boxes from left to right, by their sizes and the arrows between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

from fast_sugiyama import from_edges

from lineage.core.pairs import grouped
from lineage.graph.order import postorder

Point = tuple[float, float]
NodePair = tuple[str, str]
RANK_GAP, BOX_GAP, PART_GAP, MARGIN = 44, 26, 48, 24
LANE = 2  # the height of an arrow that passes between boxes


@dataclass(frozen=True)
class Box:
    width: int
    height: int
    port: int  # how far below the box's top its arrows attach


@dataclass
class Placement:
    corners: dict[str, Point] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)  # a box is widened to the widest of its rank
    bends: dict[NodePair, list[Point]] = field(default_factory=dict)
    width: float = 0
    height: float = MARGIN


def without_cycles(arrows: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Turns round each arrow that closes a cycle. fast-sugiyama aborts the process on a self-loop."""
    arrows = sorted({(source, target) for source, target in arrows if source != target})
    targets = {target for _, target in arrows}
    following = grouped(arrows)
    order = postorder([*sorted(set(following) - targets), *following], lambda node: following.get(node, ()))
    finished = {node: index for index, node in enumerate(order)}
    return sorted({(a, b) if finished[a] > finished[b] else (b, a) for a, b in arrows})


def spread(wanted: Sequence[float], gaps: Sequence[float]) -> list[float]:
    """Finds the positions nearest to `wanted` that keep their order and the gaps between them."""
    offsets = [0, *accumulate(gaps)]
    blocks: list[tuple[float, int]] = []
    for position, offset in zip(wanted, offsets, strict=True):
        total, size = position - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / size:
            earlier = blocks.pop()
            total, size = total + earlier[0], size + earlier[1]
        blocks.append((total, size))
    starts = [total / size for total, size in blocks for _ in range(size)]
    return [start + offset for start, offset in zip(starts, offsets, strict=True)]


def _levels(ranks: list[list[int]], links: list[tuple[int, int]], boxes: Mapping[int, Box]) -> dict[int, float]:
    """Finds the height of each box's port, level with its neighbours as far as room allows."""
    before, after = grouped((target, source) for source, target in links), grouped(links)
    level = {node: 0.0 for rank in ranks for node in rank}
    for neighbours, order in [(before, ranks), (after, ranks[::-1])] * 2 + [(before, ranks)]:
        for rank in order:
            wanted = [fmean([level[other] for other in neighbours[node]] or [level[node]]) for node in rank]
            sizes = [boxes[node] for node in rank]
            gaps = [
                a.height - a.port + b.port + (6 if a.height == b.height == LANE else BOX_GAP)
                for a, b in pairwise(sizes)
            ]
            level.update(zip(rank, spread(wanted, gaps), strict=True))
    return level


def place(boxes: Mapping[str, Box], arrows: Iterable[NodePair]) -> Placement:
    """Stacks the connected parts of a graph, the largest on top. The same input always gives the same places."""
    names = list(boxes)
    number = {name: index for index, name in enumerate(names)}
    links = without_cycles((number[source], number[target]) for source, target in arrows)
    placement = Placement()
    linked = {node for link in links for node in link}
    laid_out = _ranked_parts(links) if links else []
    for ranks, steps in sorted(laid_out, key=lambda part: (-sum(map(len, part[0])), part[0])):
        _place_part(placement, ranks, steps, names, boxes)
    loose = [index for index in range(len(names)) if index not in linked]
    across = max(4, int(placement.width // 290))
    for start in range(0, len(loose), across):
        _place_part(placement, [[node] for node in loose[start : start + across]], [], names, boxes)
    placement.height += MARGIN - PART_GAP
    return placement


def _ranked_parts(links: list[tuple[int, int]]) -> list[tuple[list[list[int]], list[tuple[int, int]]]]:
    """Gives each connected part's ranks and rank-to-rank steps. Negative numbers are bends of long arrows."""
    nodes = sorted({node for link in links for node in link})
    dense = {node: index for index, node in enumerate(nodes)}

    def ours(node: int | str) -> int:
        return nodes[int(node)] if int(node) < len(nodes) else -int(node)

    parts = []
    for positions, _, _, steps in from_edges([(dense[a], dense[b]) for a, b in links], dummy_vertices=True):
        in_order = sorted(positions, key=lambda position: position[1][0])
        ranks = grouped((-height, ours(node)) for node, (_, height) in in_order)
        parts.append(([ranks[key] for key in sorted(ranks)], sorted((ours(a), ours(b)) for a, b in steps or ())))
    return parts


def _place_part(
    placement: Placement,
    ranks: list[list[int]],
    steps: list[tuple[int, int]],
    names: list[str],
    boxes: Mapping[str, Box],
) -> None:
    sizes = {node: boxes[names[node]] if node >= 0 else Box(0, LANE, LANE // 2) for rank in ranks for node in rank}
    level = _levels(ranks, steps, sizes)
    shift = placement.height - min(level[node] - box.port for node, box in sizes.items())
    left, lanes = float(MARGIN), {}
    for rank in ranks:
        width = max(sizes[node].width for node in rank)
        for node in rank:
            y = round(level[node] + shift)
            if node >= 0:
                placement.corners[names[node]] = (left, y - sizes[node].port)
                placement.widths[names[node]] = width
            else:
                lanes[node] = [(left, float(y)), (left + width, float(y))]
        left += width + RANK_GAP
    onward = {source: target for source, target in steps if source < 0}
    for source, target in steps:
        bends = []
        while source >= 0 and target < 0:
            bends += lanes[target]
            target = onward[target]
        if bends:
            placement.bends[names[source], names[target]] = bends
    placement.width = max(placement.width, left - RANK_GAP + MARGIN)
    placement.height = max(level[node] + shift + box.height - box.port for node, box in sizes.items()) + PART_GAP
