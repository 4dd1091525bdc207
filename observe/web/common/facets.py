"""Facets and events as they were sent, for reading."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from lineage.events.values import mapping, mappings, string
from lineage.store.models import Event, Facet

LONGEST = 100_000  # characters of one value on a page


@dataclass(frozen=True)
class Shown:
    name: str
    at: datetime
    text: str
    cut: bool
    event_id: int | None = None


def show(name: str, at: datetime, value: object, event_id: int | None = None) -> Shown:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return Shown(name, at, text[:LONGEST], len(text) > LONGEST, event_id)


def facets_of(subjects: Iterable[int]) -> list[Shown]:
    rows = Facet.objects.filter(subject__in=subjects).exclude(name__startswith="~").order_by("at", "tie")
    newest = {facet.name: facet for facet in rows}
    return [show(name, facet.at, facet.value) for name, facet in sorted(newest.items()) if facet.value is not None]


def run_facets(events: Iterable[Event], sent_id: str) -> list[Shown]:
    """From events in time order: a facet replaces the earlier one of its name."""
    newest: dict[str, tuple[Event, object]] = {}
    for event in events:
        content = event.content
        if string(mapping(content, "run").get("runId")) != sent_id:
            continue
        holders = [("", mapping(mapping(content, "run"), "facets"))]
        for side, key in (("inputs", "inputFacets"), ("outputs", "outputFacets")):
            holders += [(f" of {string(item.get('name'))}", mapping(item, key)) for item in mappings(content.get(side))]
        newest |= {name + of: (event, value) for of, facets in holders for name, value in facets.items()}
    return [show(name, event.at, value, event.id) for name, (event, value) in sorted(newest.items())]


def show_event(event: Event) -> Shown:
    content = event.content
    label = f"{string(content.get('eventType')) or 'Event'} {string(mapping(content, 'job').get('name'))}"
    return show(label, event.at, content, event.id)
