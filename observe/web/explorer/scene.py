"""Decides what the explorer shows: it walks the graph, drops or groups nodes as asked, and trims the rest."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.pairs import grouped
from lineage.graph.queries import job_states
from lineage.graph.walk import Graph, walk
from lineage.store.bulk import select, select_links
from lineage.store.models import Job
from lineage.store.rows import DatasetNameRow, EdgeRow, JobLabelRow, datasets_of
from observe.catalog.exposures import queries as exposures
from observe.common.wording import counted
from observe.incidents.past import PastIncidents
from observe.incidents.queries import InvolvedDatasets, failed_writers, involved_datasets
from observe.monitors.counting import table_statuses
from observe.quality.labels import shown_spellings
from observe.scope.environments.assignments import stored_environments
from observe.scope.hiding.queries import hidden_among
from observe.web.common.statuses import AFFECTED, JOB_FAILED, ORIGIN, SUSPECT, TONES, look
from observe.web.common.wording import split_name
from observe.web.diagram.drawing import Card, dataset_card, job_card
from observe.web.diagram.layout import NodePair
from observe.web.explorer.columns import follow
from observe.web.explorer.options import ExplorerOptions
from observe.web.explorer.trimming import LIMIT, bridge, bypass, trim


@dataclass
class Scene:
    cards: dict[str, Card]
    arrows: dict[NodePair, datetime]  # when each arrow was last seen
    seeds: list[str]
    followed: set[str] = field(default_factory=set)  # the tables on the path of the chosen column
    hidden: set[str] = field(default_factory=set)  # the cards that people have hidden; the walk passes through them
    opened_groups: dict[str, str] = field(default_factory=dict)  # the name of each open group, by its id


def build(options: ExplorerOptions, seeds: list[int], focus: int | None) -> Scene:
    """Walks one level at a time, and does not go on from a table that trimming hides."""
    whole = Scene({}, {}, [str(seed) for seed in seeds])
    involved = PastIncidents(options.at) if options.at else involved_datasets()
    frontiers = {side: set(seeds) for side in ("upstream", "downstream") if options.direction in (side, "both")}
    walked: dict[str, set[int]] = defaultdict(set)
    for level in range(options.depth):
        if level and not options.group and sum(map(len, frontiers.values())) > LIMIT:
            shown = _shape(options, whole).cards
            frontiers = {
                side: {key for key in keys if str(key) in shown or str(key) in whole.hidden}
                for side, keys in frontiers.items()
            }
        for side, frontier in frontiers.items():
            graph = walk(frontier, side, 1, as_of=options.at, current=options.current)
            _add(whole, options, graph, involved)
            walked[side] |= frontier
            frontiers[side] = {key for key in graph.datasets if str(key) in whole.cards} - walked[side]
    _add_exposures(whole, options, {*seeds, *walked["downstream"], *frontiers.get("downstream", ())})
    if str(focus) in whole.cards:
        whole.cards[str(focus)].focus = True
    if options.group and options.column:
        path = follow(options.column, [int(key) for key, card in whole.cards.items() if card.kind == "dataset"])
        whole.followed = {str(key) for key, _ in path.above | path.below}
    scene = _shape(options, whole)
    if options.at:
        tables = {int(card.id): card for card in scene.cards.values() if card.kind == "dataset"}
        for key, status in table_statuses(tables, options.at).items():
            tables[key].look = look("table", status)
    return scene


def _add(scene: Scene, options: ExplorerOptions, graph: Graph, involved: InvolvedDatasets | PastIncidents) -> None:
    texts = {key: str(key) for key in (*graph.datasets, *graph.jobs)}
    tables, jobs = ({key for key in keys if texts[key] not in scene.cards} for keys in (graph.datasets, graph.jobs))
    environment_of = stored_environments(tables | jobs if options.jobs or options.at or options.environment else tables)
    if options.environment:
        tables, jobs = _within(options.environment, scene, graph, environment_of)
    # A past status costs a look-up for each check. If there are many tables, only the failing ones are looked up here.
    # `build` looks up the others, if they end up being shown.
    asked = tables & involved.failing if options.at and len(tables) > LIMIT else tables
    drawn = jobs if options.jobs or options.at else set()  # Other jobs only join the tables on either side.
    statuses, states = table_statuses(asked, options.at), job_states(drawn, options.at)
    scene.cards |= {texts[key]: Card(texts[key], "job", "") for key in jobs - drawn}
    scene.hidden |= set(map(str, hidden_among(tables | drawn)))
    suspects = involved.suspects(tables) if isinstance(involved, PastIncidents) else involved.suspects
    for table in select(DatasetNameRow, "id", tables):
        card = scene.cards[str(table.id)] = dataset_card(table, look("table", statuses.get(table.id, "unchecked")))
        card.flag = ORIGIN if table.id in involved.origins else SUSPECT if table.id in suspects else None
    for job in select(JobLabelRow, "id", drawn):
        scene.cards[str(job.id)] = job_card(job, look("run", states.get(job.id, "")))
    card_ids = {key: text for key, text in texts.items() if text in scene.cards}
    for key in card_ids.keys() & (tables | drawn):
        scene.cards[card_ids[key]].environment = environment_of[key]
    scene.arrows |= {(card_ids[a], card_ids[b]): seen for a, b, seen in graph.edges if a in card_ids and b in card_ids}
    for key in _failed_before(scene, graph) if options.at else failed_writers(tables):
        if (written := scene.cards.get(str(key))) and written.kind == "dataset" and written.flag != ORIGIN:
            written.flag = JOB_FAILED


def _add_exposures(scene: Scene, options: ExplorerOptions, tables: set[int]) -> None:
    """Adds the exposures that read these tables. Exposures have no history, so a past time shows none of them."""
    if options.at or (options.direction == "upstream" and not options.exposure_id):
        return
    found = exposures.reading({key for key in tables if str(key) in scene.cards})
    affected, newest = exposures.troubled(found), max(scene.arrows.values(), default=timezone.now())
    for each in found:
        node, flag = str(each.id), AFFECTED if each.id in affected else None
        scene.cards[node] = Card(node, "exposure", each.name, each.kind or "exposure", each.name, flag=flag)
        scene.arrows |= {(str(key), node): newest for key in each.dataset_ids if str(key) in scene.cards}


def _failed_before(scene: Scene, graph: Graph) -> set[int]:
    """Finds the tables written by jobs whose cards show a failure. It stands in for `failed_writers` in the past."""
    sources = ((scene.cards.get(str(edge.source)), edge.target) for edge in graph.edges)
    return {target for card, target in sources if card and card.kind == "job" and problem_rank(card)}


def _within(environment: str, scene: Scene, graph: Graph, new: dict[int, str]) -> tuple[set[int], set[int]]:
    """Picks the new tables and jobs to show for one environment. `new` gives the environment of each.

    The tables that the walk starts from stay. So does any job that writes a table which is shown, since one job can
    write to several environments.
    """
    kept = {key for key, name in new.items() if name == environment or str(key) in scene.seeds}
    writers = {edge.source for edge in graph.edges if edge.target in kept or str(edge.target) in scene.cards}
    return kept & graph.datasets.keys(), (kept | writers) & graph.jobs.keys() & new.keys()


def _shape(options: ExplorerOptions, whole: Scene) -> Scene:
    """Gives a copy of the whole graph with jobs and hidden cards dropped, groups collapsed, and the rest trimmed."""
    seeds = [seed for seed in whole.seeds if seed in whole.cards]
    scene = replace(whole, cards=dict(whole.cards), seeds=seeds, opened_groups={})
    groups = _groups(options, scene)
    if not options.jobs:
        _drop_jobs(scene)
    _drop_hidden(scene)
    if groups:
        _collapse(options, scene, groups)
    _trim(options, scene)
    return scene


def problem_rank(card: Card) -> int:
    """Ranks a card from 0, when nothing is wrong, to 3. A failure of its own counts for more than being suspect."""
    tones = {look.tone for look in (card.look, card.flag) if look and look not in (SUSPECT, AFFECTED)}
    return 3 if "bad" in tones else 2 if "warn" in tones else int(card.flag in (SUSPECT, AFFECTED))


def with_jobs_between(scene: Scene, tables: set[str]) -> set[str]:
    """Adds each job that reads one of these tables and writes another."""
    fed = {target for source, target in scene.arrows if source in tables and scene.cards[target].kind == "job"}
    return tables | {source for source, target in scene.arrows if source in fed and target in tables}


def _drop_jobs(scene: Scene) -> None:
    jobs = {card.id for card in scene.cards.values() if card.kind == "job"}
    direct = {arrow: seen for arrow, seen in scene.arrows.items() if jobs.isdisjoint(arrow)}
    through = bypass(scene.arrows, jobs, stated_inputs(jobs)).items()
    scene.arrows = direct | {(a, b): min(scene.arrows[a, job], scene.arrows[job, b]) for (a, b), job in through}
    scene.cards = {key: card for key, card in scene.cards.items() if key not in jobs}


def _drop_hidden(scene: Scene) -> None:
    """Replaces each hidden card by arrows between its neighbours. The focus and any card with a problem stay."""
    cards = [scene.cards[key] for key in scene.hidden & scene.cards.keys()]
    if hidden := {card.id for card in cards if problem_rank(card) <= 1 and not card.focus}:
        scene.arrows = bridge(scene.arrows, hidden)
        scene.cards = {key: card for key, card in scene.cards.items() if key not in hidden}
        scene.seeds = [seed for seed in scene.seeds if seed not in hidden] or list(scene.cards)[:1]


def stated_inputs(jobs: Iterable[str]) -> dict[NodePair, set[str]]:
    """Maps each write of these jobs to the inputs that feed it, where explicit lineage names them."""
    writes = select(EdgeRow, "job_id", [int(job) for job in jobs], "sources IS NOT NULL")
    dataset_of = datasets_of({name for edge in writes for name in edge.sources or ()})
    return {(str(e.job_id), str(e.dataset_id)): {str(dataset_of.get(name)) for name in e.sources or ()} for e in writes}


def _groups(options: ExplorerOptions, scene: Scene) -> dict[str, str]:
    """Names each card's group. A job goes with what it writes, and a table with the DAG that writes it."""
    if not options.group:
        return {}
    jobs = {key for key, card in scene.cards.items() if card.kind == "job"}
    writes = [(source, target) for source, target in scene.arrows if source in jobs]
    if options.group == "namespace":
        tables = [card for card in scene.cards.values() if card.kind == "dataset"]
        shown = shown_spellings(card.namespace for card in tables)
        groups = {card.id: shown[card.namespace] for card in tables}
        return groups | {job: groups[table] for job, table in writes if table in groups}
    parents = dict(select_links(Job, "parent_id", "id", [int(job) for job in jobs]))
    names = {job.id: job.name for job in select(JobLabelRow, "id", set(parents.values()))}
    groups = {str(job): names[parent] for job, parent in parents.items() if parent in names}
    return groups | {table: groups[job] for job, table in writes if job in groups}


def _collapse(options: ExplorerOptions, scene: Scene, groups: dict[str, str]) -> None:
    """Makes one card of each group that is not open. The focus and the path of a followed column stay outside."""
    inside = groups.keys() - with_jobs_between(scene, scene.followed)
    members = grouped((groups[key], card) for key, card in scene.cards.items() if key in inside and not card.focus)
    into: dict[str, str] = {}
    for name, cards in members.items():
        key = f"g{make_id(name)}"
        if key in options.opened:
            scene.opened_groups[key] = name
            continue
        into |= {card.id: key for card in cards}
        flags = {card.flag for card in cards}
        flag = next((flag for flag in (ORIGIN, JOB_FAILED, SUSPECT) if flag in flags), None)
        worst = max(cards, key=lambda card: TONES.index(card.look.tone) if card.look else 0)
        scene.cards[key] = Card(key, "group", name, _count_members(cards), name, worst.look, flag=flag)
    moved = (((into.get(a, a), into.get(b, b)), seen) for (a, b), seen in scene.arrows.items())
    scene.arrows = {arrow: max(times) for arrow, times in grouped(moved).items() if arrow[0] != arrow[1]}
    scene.cards = {key: card for key, card in scene.cards.items() if key not in into}
    scene.seeds = [into.get(seed, seed) for seed in scene.seeds]


def _count_members(cards: Iterable[Card]) -> str:
    kinds = [card.kind for card in cards]
    counts = {"table": kinds.count("dataset"), "job": kinds.count("job")}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _trim(options: ExplorerOptions, scene: Scene) -> None:
    # Cards with a problem, and the jobs that write them, are the last to be hidden.
    cards = scene.cards
    problems = {key: problem_rank(card) for key, card in cards.items()}
    for source, target in scene.arrows:
        if cards[source].kind == "job":
            problems[source] = max(problems[source], problems[target])
    trimmed = trim(scene.seeds, scene.arrows, lambda key: (-problems[key], cards[key].full_name, key), options.clicks)
    scene.cards = {key: cards[key] for key in sorted(trimmed.shown, key=lambda key: (cards[key].full_name, key))}
    scene.arrows = {arrow: seen for arrow, seen in scene.arrows.items() if trimmed.shown.issuperset(arrow)}
    newest = max(scene.arrows.values(), default=timezone.now())
    for side, count in trimmed.hidden.items():
        scene.cards[side] = Card(side, "more", f"+{count:,} more", full_name=split_name(cards[side[:-1]].full_name)[1])
        scene.arrows[(side[:-1], side) if side.endswith(">") else (side, side[:-1])] = newest
