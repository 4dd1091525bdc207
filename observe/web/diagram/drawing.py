"""Cards for nodes and wires for edges, placed and ready for the template."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from lineage.events.labels.marks import Labelled, words
from lineage.store.rows import JobLabelRow
from observe.common.urls import page_path
from observe.tracing.answer import Ref
from observe.web.common.statuses import Look
from observe.web.common.wording import Named, split_name
from observe.web.diagram.layout import Box, NodePair, Placement, Point, place

# static/css/diagram.css has the same sizes.
HEAD, SMALL_HEAD, ROW, ROWS_PADDING = 52, 34, 24, 9


@dataclass
class CardRow:
    text: str
    note: str = ""
    look: Look | None = None
    href: str = ""
    column: str = ""  # in lower case, where the row is a column
    lit: bool = False  # on the path of the column that is being followed
    job: bool = False


@dataclass(slots=True)
class Card:
    id: str
    kind: Literal["dataset", "job", "exposure", "group", "more"]
    title: str
    subtitle: str = ""
    full_name: str = ""
    look: Look | None = None
    flag: Look | None = None
    namespace: str = ""
    environment: str = ""
    rows: list[CardRow] = field(default_factory=list)
    focus: bool = False
    dim: bool = False
    opened: bool = False
    x: int = 0
    y: int = 0
    width: int = 0

    @property
    def href(self) -> str:
        """Gives the address of the card's page. It is worked out late, because most cards are never drawn."""
        return page_path(self.kind, self.id)

    @property
    def box(self) -> Box:
        """Gives the least room that the card needs."""
        if self.kind in ("job", "more"):
            return Box(min(max(56 + round(7.3 * len(self.title)), 110), 230), SMALL_HEAD, SMALL_HEAD // 2)
        longest = max(
            len(self.title) + 2,
            min(len(self.subtitle), 22),
            *(len(row.text) - 1 + min(len(row.note), 9) for row in self.rows),
        )
        width = min(max(48 + round(7.8 * longest), 176 if self.look and self.look.tone != "idle" else 156), 260)
        return Box(width, HEAD + (ROW * len(self.rows) + ROWS_PADDING if self.rows else 0), HEAD // 2)

    def port(self, side: Literal["in", "out"], column: str = "") -> Point:
        """Gives the point where a wire meets the card, or meets the row of this column."""
        box = self.box
        index = next((index for index, row in enumerate(self.rows) if column and row.column == column), None)
        drop = box.port if index is None else HEAD + ROWS_PADDING // 2 + ROW * index + ROW // 2
        return self.x + (self.width if side == "out" else 0), self.y + drop


def dataset_card(dataset: Named, look: Look) -> Card:
    prefix, leaf = split_name(dataset.name)
    prefix = prefix.rstrip("./")
    subtitle = (prefix if len(prefix) < 18 else split_name(prefix)[1]) or dataset.namespace
    return Card(str(dataset.id), "dataset", leaf, subtitle, dataset.name, look, namespace=dataset.namespace)


def job_card(job: JobLabelRow | Ref, look: Look) -> Card:
    return Card(str(job.id), "job", short_label(job), full_name=job.name, look=look)


def short_label(job: Labelled) -> str:
    """Gives a job's label with each name cut to its last part."""
    return "".join(split_name(part)[1] if index % 2 else part for index, part in enumerate(words(job).split("`")))


@dataclass(frozen=True)
class Wire:
    source: str
    target: str
    path: str
    style: str


class Drawing:
    def __init__(self, cards: Iterable[Card], arrows: Iterable[NodePair]) -> None:
        self.by_id = {card.id: card for card in cards}
        self.placement: Placement = place({card.id: card.box for card in self.by_id.values()}, arrows)
        for card in self.by_id.values():
            card.x, card.y = map(round, self.placement.corners[card.id])
            card.width = self.placement.widths[card.id]
        self.width, self.height = round(self.placement.width), round(self.placement.height)
        self.wires: list[Wire] = []

    @property
    def cards(self) -> list[Card]:
        """Lists the cards in reading order, which is also the order of the Tab key."""
        return sorted(self.by_id.values(), key=lambda card: (card.x, card.y))

    def connect(self, stops: list[str], style: str = "", columns: tuple[str, str] = ("", "")) -> None:
        """Draws one wire from the first card to the last, passing behind the cards between them."""
        points = [self.by_id[stops[0]].port("out", columns[0])]
        for source, target in pairwise(stops):
            card = self.by_id[target]
            points += self.placement.bends.get((source, target), [])
            points += [card.port("in", columns[1])] if target == stops[-1] else [card.port("in"), card.port("out")]
        self.wires.append(Wire(stops[0], stops[-1], curve(points), style))


def curve(points: list[Point]) -> str:
    path = "M{:.0f} {:.0f}".format(*points[0])
    for (x1, y1), (x2, y2) in pairwise(points):
        # An arrow that closes a cycle runs backwards, and swings below the cards.
        pull, sag = ((x2 - x1) / 2, 0) if x2 >= x1 else (90, 70)
        path += f"C{x1 + pull:.0f} {y1 + sag:.0f} {x2 - pull:.0f} {y2 + sag:.0f} {x2:.0f} {y2:.0f}"
    return path
