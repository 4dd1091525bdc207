"""Formats facets and events as the JSON that was sent."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from lineage.events.values import mapping, mappings, string
from lineage.secrets.redaction import redact, redact_text
from lineage.store.models import Event, Facet

MOST_CHARACTERS = 100_000  # A page shows at most this much of one value.


@dataclass(frozen=True)
class JsonText:
    """A facet or an event, ready for `ui/facets.html`."""

    name: str
    at: datetime
    text: str
    truncated: bool
    event_id: int | None = None


def _json_text(name: str, at: datetime, value: object, event_id: int | None = None) -> JsonText:
    value = redact(value)  # A rebuild may have yet to redact what an earlier release stored.
    # The encoder yields no empty piece, so this many pieces fill the limit without encoding all of a large value.
    text = "".join(islice(json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value), MOST_CHARACTERS + 1))
    return JsonText(name, at, text[:MOST_CHARACTERS], len(text) > MOST_CHARACTERS, event_id)


def facets_of(subjects: Iterable[int]) -> list[JsonText]:
    """Lists the latest facets that were sent for a job, or for the names of a dataset."""
    rows = Facet.objects.filter(subject__in=subjects).exclude(name__startswith="~").order_by("at", "tie")
    newest = {facet.name: facet for facet in rows}
    return [
        _json_text(name, facet.at, facet.value) for name, facet in sorted(newest.items()) if facet.value is not None
    ]


def run_facets(events: Iterable[Event], sent_id: str) -> list[JsonText]:
    """Lists a run's facets, from events in time order. A facet replaces an earlier one of the same name."""
    newest: dict[str, JsonText] = {}
    for event in events:
        content = event.content
        if string(mapping(content, "run").get("runId")) != sent_id:
            continue
        holders = [("", mapping(mapping(content, "run"), "facets"))]
        for side, key in (("inputs", "inputFacets"), ("outputs", "outputFacets")):
            holders += [(f" of {string(item.get('name'))}", mapping(item, key)) for item in mappings(content.get(side))]
        for of, facets in holders:
            newest |= {
                name + of: _json_text(redact_text(name + of, "name"), event.at, value, event.id)
                for name, value in facets.items()
            }
    return [shown for _, shown in sorted(newest.items())]


def show_event(event: Event) -> JsonText:
    content = event.content
    label = f"{string(content.get('eventType')) or 'Event'} {string(mapping(content, 'job').get('name'))}"
    return _json_text(redact_text(label, "name"), event.at, content, event.id)
