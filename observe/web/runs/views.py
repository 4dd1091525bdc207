from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from lineage.core.ids import run_key
from lineage.events.measurements import MEASUREMENT
from lineage.graph.queries import run_seconds
from lineage.store import documents
from lineage.store.models import Dataset, Event, Name, Output, Run
from observe.common.ordering import rank_by
from observe.web.common import params
from observe.web.common.facets import MOST_CHARACTERS, run_facets, show_event
from observe.web.common.paging import paginate
from observe.web.common.roles import require_role
from observe.web.runs.tries import children_of, events_of, parent_of, stack_trace, tries_of

MOST_CHILDREN = 200  # on one page of the timeline
MOST_TRIES = 20
FACET_EVENTS = 50  # the number of a run's latest events that its facets are read from


@dataclass(frozen=True)
class TimelineBar:
    run: Run
    left: float  # in percent of the timeline
    width: float
    sql: str


def run(request: HttpRequest, key: str) -> HttpResponse:
    """Shows a run, found by its id in this database or by the id that its producer sent."""
    ids = [params.as_id(key) or 0, run_key(key), run_key(key.lower())]
    found = Run.objects.select_related("job").filter(id__in=ids).first()
    if not found:
        raise Http404
    tab = params.choice(request, "tab", TABS, "overview")
    parent = parent_of(found)
    context = {"run": found, "parent": parent, "tab": tab, "seconds": run_seconds(found)}
    return render(request, f"runs/{tab}.html", context | TABS[tab](request, found))


def _overview(request: HttpRequest, run: Run) -> dict[str, Any]:
    children = children_of(run).select_related("job").order_by("started_at", "id")
    page = paginate(request, children, MOST_CHILDREN, "tasks")
    start = min([run.started_at, *(child.started_at for child in page)])
    length = (max([run.at, *(child.at for child in page)]) - start).total_seconds() or 1
    texts = documents.load(str, [run.sql_id, *(child.sql_id for child in page if child.step)])
    bars = [
        TimelineBar(
            child,
            round(100 * (child.started_at - start).total_seconds() / length, 2),
            round(100 * run_seconds(child) / length, 2),
            texts.get(child.sql_id or 0, "") if child.step else "",
        )
        for child in page
    ]
    tasks = Run.objects.filter(parent=run_key(run.sent_id))
    reported = set(tasks.values_list("job__name", flat=True)) if run.task_states else set()
    rows = dict(Output.objects.filter(run=run, written=True).values_list("dataset_id", "row_count"))
    results = run.results.select_related("quality_check__dataset")
    by_outcome = rank_by("outcome", ["passed", "skipped", "unknown", "error", "failed"]).desc()
    return {
        "children": page,
        "bars": bars,
        "ticks": [length * quarter / 4 for quarter in range(5)],
        "silent": sorted((name, state) for name, state in (run.task_states or {}).items() if name not in reported),
        "tries": _nearest_tries(run),
        "stack_trace": stack_trace(run)[:MOST_CHARACTERS],
        "sql": texts.get(run.sql_id or 0, ""),
        "inputs": _datasets(run.inputs),
        "outputs": [(dataset, rows.get(dataset.id)) for dataset in _datasets(run.outputs)],
        "results": paginate(request, results.order_by(by_outcome, "quality_check__label", "id"), 25),
    }


def _nearest_tries(run: Run) -> list[tuple[int, Run]]:
    """Lists a run with the tries just before and after it, each with its number."""
    tries = tries_of(run)
    first = max(tries.filter(started_at__lt=run.started_at).count() - MOST_TRIES // 2, 0)
    return [(one.try_number or place, one) for place, one in enumerate(tries[first : first + MOST_TRIES], first + 1)]


def _datasets(name_ids: list[int]) -> QuerySet[Dataset]:
    named = Name.objects.filter(id__in=name_ids[:500]).values("dataset")
    return Dataset.objects.filter(id__in=named).only("namespace", "name").order_by("sort_name")


def _events(request: HttpRequest, run: Run) -> dict[str, Any]:
    page = paginate(request, events_of(run).order_by("at", "id"), 20)
    return {"page": page, "events": [show_event(event) for event in page]}


def _facets(request: HttpRequest, run: Run) -> dict[str, Any]:
    events = list(events_of(run).filter(superseded=False).order_by("-at", "-id")[:FACET_EVENTS])
    return {"facets": run_facets(events[::-1], run.sent_id)}


def event(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Event, id=id)
    if found.own and f'"{MEASUREMENT}"'.encode() in found.text:  # With `show_values`, it can hold a column's values.
        require_role(request, "editor")
    return HttpResponse(found.text, content_type="application/json")


TABS = {"overview": _overview, "events": _events, "facets": _facets}
