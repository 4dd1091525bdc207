"""Draws the explorer's scene, with its open cards and the path of the chosen column."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from lineage.store.models import Edge, Job
from observe.web.diagram.columns import Column, open_columns
from observe.web.diagram.drawing import Drawing
from observe.web.diagram.folding import bypass
from observe.web.diagram.scene import Scene, build, stated_inputs, trouble_of
from observe.web.diagram.view import View

UNSEEN = timedelta(days=30)  # an arrow this much older than the newest in the picture fades


def job_datasets(job: Job) -> list[int]:
    """What the job touches, itself or through its tasks."""
    edges = Edge.objects.filter(job__in=Job.objects.filter(Q(id=job.id) | Q(parent=job.id)))
    ends = list(edges.order_by("id").values_list("dataset_id", "writes"))
    return list(dict.fromkeys([end for end, writes in ends if writes] or [end for end, _ in ends]))


def draw(view: View, seeds: list[int], focus: int | None) -> Drawing:
    scene = build(view, seeds, focus)
    shown = {int(card.id): card for card in scene.cards.values() if card.kind == "dataset"}
    path = open_columns(view, shown)
    drawing = Drawing(scene.cards.values(), scene.arrows)
    lighting = any(row.lit for card in shown.values() for row in card.rows)
    newest = max(scene.arrows.values(), default=timezone.now())
    troubled = _with_carriers(scene, {key for key, card in scene.cards.items() if trouble_of(card)})
    for (source, target), seen in scene.arrows.items():
        hurt = troubled.issuperset((source, target))
        style = "dim" if lighting else "faded" if newest - seen > UNSEEN else "hurt" if hurt else ""
        drawing.connect([source, target], style)
    if lighting:
        _light(drawing, scene, path)
    return drawing


def _with_carriers(scene: Scene, troubled: set[str]) -> set[str]:
    """Adds the healthy jobs that carried trouble from one table to another."""
    fed = {target for source, target in scene.arrows if source in troubled and scene.cards[target].kind == "job"}
    return troubled | {source for source, target in scene.arrows if source in fed and target in troubled}


def _light(drawing: Drawing, scene: Scene, path: list[tuple[Column, Column]]) -> None:
    jobs = {key for key, card in scene.cards.items() if card.kind == "job"}
    through = bypass(scene.arrows, jobs, stated_inputs(jobs))
    for card in scene.cards.values():
        card.dim = card.dim or card.kind != "dataset"
    for (source_id, source_column), (target_id, target_column) in path:
        source, target = str(source_id), str(target_id)
        if source != target and source in scene.cards and target in scene.cards:
            between = [through[source, target]] if (source, target) in through else []
            for job in between:
                scene.cards[job].dim = False
            drawing.connect([source, *between, target], "lit", (source_column, target_column))
