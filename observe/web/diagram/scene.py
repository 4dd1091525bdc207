"""What the explorer shows: walk the graph, drop or group what was asked, and fold the rest."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from lineage.core.ids import make_id
from lineage.graph.queries import job_states
from lineage.graph.walk import Graph, walk
from lineage.store.bulk import select
from lineage.store.models import Dataset, Edge, Job, Name
from observe.incidents.queries import InvolvedDatasets, involved_datasets
from observe.quality.queries import table_statuses
from observe.web.common.statuses import ORIGIN, SUSPECT, TONES, Look, look
from observe.web.common.wording import split_name
from observe.web.diagram.drawing import Card, dataset_card, job_card
from observe.web.diagram.folding import LIMIT, bypass, fold
from observe.web.diagram.layout import Arrow
from observe.web.diagram.view import View


@dataclass
class Scene:
    cards: dict[str, Card]
    arrows: dict[Arrow, datetime]  # when each was last seen
    seeds: list[str]


def build(view: View, seeds: list[int], focus: int | None) -> Scene:
    """Walks a level at a time, and never on from a table that is folded away."""
    whole, flags = Scene({}, {}, [str(seed) for seed in seeds]), involved_datasets(view.at)
    frontiers = {side: set(seeds) for side in ("upstream", "downstream") if view.direction in (side, "both")}
    walked: dict[str, set[int]] = defaultdict(set)
    for level in range(view.depth):
        if level and not view.group and sum(map(len, frontiers.values())) > LIMIT:
            shown = _shape(view, whole).cards
            frontiers = {side: {key for key in keys if str(key) in shown} for side, keys in frontiers.items()}
        for side, frontier in frontiers.items():
            graph = walk(frontier, side, 1, as_of=view.at)
            _add(whole, view, graph, flags)
            walked[side] |= frontier
            frontiers[side] = graph.datasets.keys() - walked[side]
    if str(focus) in whole.cards:
        whole.cards[str(focus)].focus = True
    scene = _shape(view, whole)
    if view.at:
        tables = {int(card.id): card for card in scene.cards.values() if card.kind == "dataset"}
        for key, status in table_statuses(tables, view.at).items():
            tables[key].look = look("table", status)
    return scene


def _add(scene: Scene, view: View, graph: Graph, flags: InvolvedDatasets) -> None:
    tables, jobs = ({key for key in keys if str(key) not in scene.cards} for keys in (graph.datasets, graph.jobs))
    # A past status costs a look-up for each check, so in a crowd the healthy ones wait until they are shown.
    asked = tables & flags.failing if view.at and len(tables) > LIMIT else tables
    statuses, states = table_statuses(asked, view.at), job_states(jobs, view.at)
    for table in select(Dataset, "id namespace name", "id", tables):
        card = scene.cards[str(table.id)] = dataset_card(table, look("table", statuses.get(table.id, "unchecked")))
        card.flag = ORIGIN if table.id in flags.origins else SUSPECT if table.id in flags.suspects else None
    for job in select(Job, "id namespace name", "id", jobs):
        scene.cards[str(job.id)] = job_card(job, look("run", states.get(job.id, "")))
    for edge in graph.edges:
        source, target = str(edge.source), str(edge.target)
        if source in scene.cards and target in scene.cards:
            scene.arrows[source, target] = edge.last_seen


def _shape(view: View, whole: Scene) -> Scene:
    scene = Scene(dict(whole.cards), whole.arrows, [seed for seed in whole.seeds if seed in whole.cards])
    groups = _groups(view, scene)
    if not view.jobs:
        _drop_jobs(scene)
    if groups:
        _collapse(view, scene, groups)
    _fold(view, scene)
    return scene


def trouble_of(card: Card) -> int:
    """A failure of its own counts for more than being suspect."""
    tones = {look.tone for look in (card.look, card.flag) if look and look != SUSPECT}
    return 3 if "bad" in tones else 2 if "warn" in tones else int(card.flag == SUSPECT)


def _urgency(card: Card) -> int:
    return TONES.index(card.look.tone) if card.look else 0


def _drop_jobs(scene: Scene) -> None:
    jobs = {card.id for card in scene.cards.values() if card.kind == "job"}
    for source, target in scene.arrows:
        if source in jobs and trouble_of(scene.cards[source]) and scene.cards[target].flag != ORIGIN:
            scene.cards[target].flag = Look("bad", "Job failed")
    direct = {arrow: seen for arrow, seen in scene.arrows.items() if jobs.isdisjoint(arrow)}
    through = bypass(scene.arrows, jobs, stated_inputs(jobs)).items()
    scene.arrows = direct | {(a, b): min(scene.arrows[a, job], scene.arrows[job, b]) for (a, b), job in through}
    scene.cards = {key: card for key, card in scene.cards.items() if key not in jobs}


def stated_inputs(jobs: Iterable[str]) -> dict[Arrow, set[str]]:
    writes = select(Edge, "job_id dataset_id sources", "job_id", [int(job) for job in jobs], "sources IS NOT NULL")
    dataset_of = dict(select(Name, "id dataset_id", "id", {name for edge in writes for name in edge.sources}))
    return {(str(e.job_id), str(e.dataset_id)): {str(dataset_of.get(name)) for name in e.sources} for e in writes}


def _groups(view: View, scene: Scene) -> dict[str, str]:
    """The name of each card's group. A job goes with what it writes, and a table with the DAG that writes it."""
    if not view.group:
        return {}
    jobs = {key for key, card in scene.cards.items() if card.kind == "job"}
    writes = [(source, target) for source, target in scene.arrows if source in jobs]
    if view.group == "namespace":
        groups = {key: card.namespace for key, card in scene.cards.items() if key not in jobs}
        return groups | {job: groups[table] for job, table in writes if table in groups}
    parents = {str(job.id): job.parent_id for job in select(Job, "id parent_id", "id", [int(job) for job in jobs])}
    names = {job.id: job.name for job in select(Job, "id name", "id", set(parents.values()) - {None})}
    groups = {job: names[parent] for job, parent in parents.items() if parent in names}
    return groups | {table: groups[job] for job, table in writes if job in groups}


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
        scene.cards[key] = Card(key, "group", name, _census(cards), name, max(cards, key=_urgency).look, flag=flag)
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
    trouble = {key: trouble_of(card) for key, card in cards.items()}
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
