"""Redacts the text that was copied from events into the tables that do not grow with every run."""

import html
import json
import re
from collections.abc import Callable, Collection
from typing import Any

from lineage.core.ids import job_id, make_id
from lineage.secrets.redaction import redact, redact_body, redact_text
from lineage.secrets.values import DISTINCTIVE_WORD, MASK
from observe.pipeline.scrubbing.secrets import in_pages, removed_words

COPIES = {
    "lineage.Rejection": "reason excerpt",
    "lineage.Dataset": "namespace name sort_name description owners tags columns",
    "lineage.Name": "namespace name",
    "lineage.Job": "namespace name sort_name label description owners tags",
    "lineage.Facet": "value",
    "quality.Check": "name label description content expected actual message partition",
    "quality.BadPartition": "partition",
    "quality.DayTotal": "namespace",
    "monitors.Monitor": "name",
    "monitors.Anomaly": "name sentence silent_namespace",
    "incidents.Incident": "title answer stated_origin",
    "incidents.Failure": "name label partition answer",
    "incidents.TimelineEntry": "text",
    "slas.Sla": "reason outlook subject_namespace subject_name",
    "slas.Miss": "reason",
    "alerts.Message": "subject text body",
    "alerts.Route": "namespaces",
    "monitors.MonitorRule": "namespaces subject_namespace subject_name",
    "lineage.Alias": "namespace name other_namespace other_name",
    "products.Member": "namespace name",
}
NAMES = {"sort_name", "subject_name", "other_name"}
HTML_TEXT = re.compile(r'(?<=>)[^<>]++(?=<)|(?<=href=")[^"]*+')


class Copies:
    """Redacts copied text. A trace may quote a secret alone, so it also removes the words with the hashes `removed`."""

    def __init__(self, apps: Any, removed: Collection[int] = ()) -> None:
        self.apps, self.removed, self.found = apps, set(removed), set[int]()
        for label in ("lineage.Name", "lineage.Job") if removed else ():
            for namespace, name in apps.get_model(label).objects.values_list("namespace", "name").iterator():
                words = DISTINCTIVE_WORD.findall(f"{redact_text(namespace)} {redact_text(name, 'name')}")
                self.removed -= set(map(make_id, words))

    def redact_all(self) -> set[int]:
        """Returns the hashes of the words that it took out."""
        for label, fields in COPIES.items():
            model = self.apps.get_model(label)  # An earlier migration's model lacks the fields that came later.
            self._redact_rows(model.objects.all(), [one for one in fields.split() if hasattr(model, one)])
        self._redact_rows(self.apps.get_model("lineage.Event").objects.filter(state__gt=0).exclude(error=""), ["error"])
        return self.found

    def _redact_rows(self, rows: Any, fields: list[str]) -> None:
        name = rows.model.__name__
        for key, *values in in_pages(rows, *fields, *["author"] * (name == "TimelineEntry")):
            changes, by_person = {}, any(values[len(fields) :])
            for field, before in zip(fields, values, strict=False):
                # What a person wrote stays as it is, apart from a secret that they pasted from an event.
                after = self._redact("" if by_person else field, before)
                if after != before:
                    self.found |= removed_words(json.dumps(before), json.dumps(after))
                    limit = rows.model._meta.get_field(field).max_length
                    changes[field] = after[:limit] if limit else after
            if changes:
                rows.filter(pk=key).update(**changes)

    def _redact(self, field: str, value: Any) -> Any:
        value = _redact_field(field, value) if field else value
        return _each_text(value, self._without_removed) if self.removed else value

    def _without_removed(self, text: str) -> str:
        return DISTINCTIVE_WORD.sub(lambda word: MASK if make_id(word[0]) in self.removed else word[0], text)


def follow_jobs(apps: Any) -> None:
    """Redacting a job's name changes its id, so its SLAs and rules move. `renumber` does the same for datasets."""
    for label in ("slas.Sla", "monitors.MonitorRule"):
        rows = apps.get_model(label).objects.filter(on="job")
        for key, *name in in_pages(rows, "subject_namespace", "subject_name"):
            rows.filter(pk=key).update(subject=job_id(*name))


def _redact_field(field: str, value: Any) -> Any:
    if field == "excerpt":
        return redact_body(value)
    if field != "body":
        return redact(value, "name" if field in NAMES else field)
    if not value.startswith("{"):
        return HTML_TEXT.sub(_redact_html, value)
    content = json.loads(value)
    return value if (redacted := redact(content)) == content else json.dumps(redacted)


def _redact_html(found: re.Match[str]) -> str:
    text = html.unescape(found[0])
    return found[0] if (redacted := redact_text(text)) == text else html.escape(redacted)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if type(value) is dict:
        return {key: _each_text(item, change) for key, item in value.items()}
    if type(value) is list:
        return [_each_text(item, change) for item in value]
    return change(value) if type(value) is str else value
