"""Draws the paths from an incident's origin to each failure."""

from collections.abc import Sequence
from itertools import pairwise

from lineage.events.labels.marks import plain, words
from observe.common.urls import page_path
from observe.incidents.models import Failure
from observe.tracing.answer import Candidate, Hop
from observe.web.common.statuses import ORIGIN, Look, look
from observe.web.diagram.drawing import Card, CardRow, Drawing, dataset_card, job_card, short_label
from observe.web.incidents.failures import failure_look, failure_path

MOST_FAILURES = 5  # the most failures that one card lists


def has_path(origin: Candidate) -> bool:
    """A job that failed and writes no table, or a producer that fell silent, leaves nothing to draw."""
    return bool(origin.dataset or origin.path)


def draw_paths(origin: Candidate, failures: Sequence[Failure]) -> Drawing:
    traced = [candidate for failure in failures for candidate in failure.trace.candidates]
    paths = [origin.path, *(candidate.path for candidate in traced if candidate.dataset == origin.dataset)]
    if origin.dataset:
        paths.insert(0, [Hop(origin.dataset, origin.column)])
    cards: dict[str, Card] = {}
    for hop in (hop for path in paths for hop in path):
        card = cards.setdefault(hop.dataset.id, dataset_card(hop.dataset, look("hop", hop.state)))
        if hop.state != "unchecked" and card.look != look("hop", "failed"):
            card.look = look("hop", hop.state)
        if hop.column and all(row.column != hop.column.lower() for row in card.rows):
            card.rows.append(CardRow(hop.column, column=hop.column.lower(), lit=True))
    steps = {
        (a.dataset.id, b.dataset.id, (a.column or "").lower(), (b.column or "").lower())
        for path in paths
        for a, b in pairwise(path)
        if a.dataset.id != b.dataset.id
    }
    if origin.dataset:
        cards[origin.dataset.id].flag = ORIGIN
    if origin.job and origin.cause != "bad_data":
        verdict = (
            look("run", "failed") if origin.cause == "job_failure" else Look("warn", origin.cause.replace("_", " "))
        )
        cards[origin.job.id] = job_card(origin.job, verdict)
        if origin.dataset:
            steps.add((origin.job.id, origin.dataset.id, "", ""))
    _list_failures(failures, cards)
    writers = {hop.dataset.id: hop.job for path in paths for hop in path if hop.job and hop.job.id not in cards}
    for key, job in writers.items():
        cards[key].rows.append(CardRow(short_label(job), href=page_path("job", job.id), job=True))
    drawing = Drawing(cards.values(), [step[:2] for step in steps])
    for source, target, source_column, target_column in sorted(steps):
        drawing.connect([source, target], "hurt", (source_column, target_column))
    return drawing


def _list_failures(failures: Sequence[Failure], cards: dict[str, Card]) -> None:
    """Lists each failed check and missed SLA on its table's card."""
    rows: dict[str, dict[int, CardRow]] = {}
    for failure in failures:
        if failure.kind == Failure.Kind.JOB:
            continue
        if failure.dataset and str(failure.dataset.id) not in cards:
            cards[str(failure.dataset.id)] = dataset_card(failure.dataset, failure_look(failure))
        card = cards.get(str(failure.dataset_id))
        is_open_anomaly = failure.kind == Failure.Kind.ANOMALY and not failure.ended_at
        if is_open_anomaly and card and card.look != look("hop", "failed"):
            card.look = failure_look(failure)
        row = CardRow(plain(words(failure)), look=failure_look(failure), href=failure_path(failure))
        rows.setdefault(str(failure.dataset_id), {}).setdefault(failure.subject, row)
    for key in rows.keys() & cards.keys():
        listed = list(rows[key].values())
        cards[key].rows += listed[:MOST_FAILURES]
        if len(listed) > MOST_FAILURES:
            cards[key].rows.append(CardRow(f"+{len(listed) - MOST_FAILURES} more", href="#failures"))
