"""The explorer's picture: walk the graph, drop or group what was asked, fold the rest, and draw it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from lineage.graph import walk
from lineage.ids import make_id
from lineage.models import Dataset, Edge, Job, Name
from lineage.storage import select
from observe.web import standing
from observe.web.diagram.columns import Column, open_columns
from observe.web.diagram.drawing import Card, Drawing, dataset_card, job_card
from observe.web.diagram.folding import bypass, fold
from observe.web.diagram.layout import Arrow
from observe.web.diagram.view import View
from observe.web.statuses import ORIGIN, SUSPECT, TONES, Look, look
from observe.web.wording import split_name

UNSEEN = timedelta(days=30)  # an arrow this much older than the newest in the picture fades


@dataclass
class Scene:
    cards: dict[str, Card]
    arrows: dict[Arrow, datetime]  # when each was last seen
    seeds: list[str]


def job_datasets(job: Job) -> list[int]:
    """What the job touches, itself or through its tasks."""
    edges = Edge.objects.filter(job__in=Job.objects.filter(Q(id=job.id) | Q(parent=job.id)))
    ends = list(edges.order_by("id").values_list("dataset_id", "writes"))
    return list(dict.fromkeys([end for end, writes in ends if writes] or [end for end, _ in ends]))


def draw(view: View, seeds: list[int], focus: int | None) -> Drawing:
    scene = _gather(view, seeds, focus)
    tables = {int(card.id) for card in scene.cards.values() if card.kind == "dataset"}
    groups = _groups(view, scene)
    if not view.jobs:
        _drop_jobs(scene)
    _collapse(view, scene, groups)
    _fold(view, scene)

    shown = {int(card.id): card for card in scene.cards.values() if card.kind == "dataset"}
    path = open_columns(view, shown, tables)
    drawing = Drawing(scene.cards.values(), scene.arrows)
    lighting = any(row.lit for card in shown.values() for row in card.rows)
    newest = max(scene.arrows.values(), default=timezone.now())
    troubled = _with_carriers(scene, {key for key, card in scene.cards.items() if _trouble(card)})
    for (source, target), seen in scene.arrows.items():
        hurt = troubled.issuperset((source, target))
        style = "dim" if lighting else "faded" if newest - seen > UNSEEN else "hurt" if hurt else ""
        drawing.connect([source, target], style)
    if lighting:
        _light(drawing, scene, path)
    return drawing


def _gather(view: View, seeds: list[int], focus: int | None) -> Scene:
    graph = walk(seeds, view.direction, view.depth, as_of=view.at)
    statuses, states = standing.table_statuses(graph.datasets, view.at), standing.job_states(graph.jobs, view.at)
    origins, suspects = standing.origins_and_suspects(view.at)
    cards = {}
    for dataset in select(Dataset, "id namespace name", "id", graph.datasets):
        card = cards[str(dataset.id)] = dataset_card(dataset, look("table", statuses.get(dataset.id, "unchecked")))
        card.flag = ORIGIN if dataset.id in origins else SUSPECT if dataset.id in suspects else None
    for job in select(Job, "id namespace name", "id", graph.jobs):
        cards[str(job.id)] = job_card(job, look("run", states.get(job.id, "")))
    if str(focus) in cards:
        cards[str(focus)].focus = True
    arrows = {(str(edge.source), str(edge.target)): edge.last_seen for edge in graph.edges}
    arrows = {arrow: seen for arrow, seen in sorted(arrows.items()) if arrow[0] in cards and arrow[1] in cards}
    return Scene(cards, arrows, [str(seed) for seed in seeds if str(seed) in cards])


def _trouble(card: Card) -> int:
    """A failure of its own counts for more than being suspect."""
    tones = {look.tone for look in (card.look, card.flag) if look and look != SUSPECT}
    return 3 if "bad" in tones else 2 if "warn" in tones else int(card.flag == SUSPECT)


def _with_carriers(scene: Scene, troubled: set[str]) -> set[str]:
    """Adds the healthy jobs that carried trouble from one table to another."""
    fed = {target for source, target in scene.arrows if source in troubled and scene.cards[target].kind == "job"}
    return troubled | {source for source, target in scene.arrows if source in fed and target in troubled}


def _gravity(card: Card) -> int:
    return TONES.index(card.look.tone) if card.look else 0


def _drop_jobs(scene: Scene) -> None:
    jobs = {card.id for card in scene.cards.values() if card.kind == "job"}
    for source, target in scene.arrows:
        if source in jobs and _trouble(scene.cards[source]) and scene.cards[target].flag != ORIGIN:
            scene.cards[target].flag = Look("bad", "Job failed")
    direct = {arrow: seen for arrow, seen in scene.arrows.items() if jobs.isdisjoint(arrow)}
    through = bypass(scene.arrows, jobs, _stated_inputs(jobs)).items()
    scene.arrows = direct | {(a, b): min(scene.arrows[a, job], scene.arrows[job, b]) for (a, b), job in through}
    scene.cards = {key: card for key, card in scene.cards.items() if key not in jobs}


def _stated_inputs(jobs: Iterable[str]) -> dict[Arrow, set[str]]:
    writes = select(Edge, "job_id dataset_id sources", "job_id", [int(job) for job in jobs], "sources IS NOT NULL")
    dataset_of = dict(select(Name, "id dataset_id", "id", {name for edge in writes for name in edge.sources}))
    return {(str(e.job_id), str(e.dataset_id)): {str(dataset_of.get(name)) for name in e.sources} for e in writes}


def _groups(view: View, scene: Scene) -> dict[str, str]:
    """The name of each card's group. A job goes with what it writes, and a table with the DAG that writes it."""
    jobs = {key for key, card in scene.cards.items() if card.kind == "job"}
    writes = [(source, target) for source, target in scene.arrows if source in jobs]
    if view.group == "namespace":
        groups = {key: card.namespace for key, card in scene.cards.items() if key not in jobs}
        return groups | {job: groups[table] for job, table in writes if table in groups}
    if view.group == "dag":
        parents = {str(job.id): job.parent_id for job in select(Job, "id parent_id", "id", [int(j) for j in jobs])}
        names = {job.id: job.name for job in select(Job, "id name", "id", set(parents.values()) - {None})}
        groups = {job: names[parent] for job, parent in parents.items() if parent in names}
        return groups | {table: groups[job] for job, table in writes if job in groups}
    return {}


def _collapse(view: View, scene: Scene, groups: dict[str, str]) -> None:
    members = defaultdict(list)
    for key, card in scene.cards.items():
        if key in groups and not card.focus:
            members[groups[key]].append(card)
    into: dict[str, str] = {}
    for name, cards in members.items():
        key = f"g{make_id(name)}"
        if key in view.opened:
            continue
        into |= {card.id: key for card in cards}
        flags = {card.flag for card in cards}
        flag = next((flag for flag in (ORIGIN, SUSPECT) if flag in flags), None)
        scene.cards[key] = Card(key, "group", name, _census(cards), name, max(cards, key=_gravity).look, flag=flag)
    merged: dict[Arrow, datetime] = {}
    for (source, target), seen in sorted(scene.arrows.items(), key=lambda item: item[1]):
        merged[into.get(source, source), into.get(target, target)] = seen
    scene.arrows = {arrow: seen for arrow, seen in merged.items() if arrow[0] != arrow[1]}
    scene.cards = {key: card for key, card in scene.cards.items() if key not in into}
    scene.seeds = [into.get(seed, seed) for seed in scene.seeds]


def _census(cards: Iterable[Card]) -> str:
    kinds = [card.kind for card in cards]
    counts = {"table": kinds.count("dataset"), "job": kinds.count("job")}
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items() if count)


def _fold(view: View, scene: Scene) -> None:
    # Trouble is never what gets folded away first, nor the job that leads to it.
    cards = scene.cards
    trouble = {key: _trouble(card) for key, card in cards.items()}
    for source, target in scene.arrows:
        if cards[source].kind == "job":
            trouble[source] = max(trouble[source], trouble[target])
    folded = fold(scene.seeds, scene.arrows, lambda key: (-trouble[key], cards[key].full_name, key), view.clicks)
    scene.cards = {key: cards[key] for key in sorted(folded.shown, key=lambda key: (cards[key].full_name, key))}
    scene.arrows = {arrow: seen for arrow, seen in scene.arrows.items() if folded.shown.issuperset(arrow)}
    newest = max(scene.arrows.values(), default=timezone.now())
    for side, count in folded.hidden.items():
        scene.cards[side] = Card(side, "more", f"+{count:,} more", full_name=split_name(cards[side[:-1]].full_name)[1])
        scene.arrows[(side[:-1], side) if side.endswith(">") else (side, side[:-1])] = newest


def _light(drawing: Drawing, scene: Scene, path: list[tuple[Column, Column]]) -> None:
    jobs = {key for key, card in scene.cards.items() if card.kind == "job"}
    through = bypass(scene.arrows, jobs, _stated_inputs(jobs))
    for card in scene.cards.values():
        card.dim = card.dim or card.kind != "dataset"
    for (source_id, source_column), (target_id, target_column) in path:
        source, target = str(source_id), str(target_id)
        if source != target and source in scene.cards and target in scene.cards:
            between = [through[source, target]] if (source, target) in through else []
            for job in between:
                scene.cards[job].dim = False
            drawing.connect([source, *between, target], "lit", (source_column, target_column))
