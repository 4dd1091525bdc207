"""Redacts the text that was copied from events into other tables."""

import html
import json
import re
from collections.abc import Callable
from typing import Any

from lineage.core.ids import job_id
from lineage.ingest.redaction import redact, redact_body, redact_text
from lineage.ingest.secrets.names import Secrecy
from lineage.ingest.secrets.values import MASK, is_secret
from observe.pipeline.scrubbing.events import in_pages

# A rebuild empties some of these tables, but only after the database's file has been compacted.
COPIES = {
    "lineage.Rejection": "reason excerpt",
    "lineage.Dataset": "namespace name sort_name description owners tags columns",
    "lineage.Name": "namespace name",
    "lineage.Job": "namespace name sort_name label description owners tags",
    "lineage.Facet": "value",
    "lineage.Run": "step error log_url",
    "quality.Check": "name label description content expected actual message partition",
    "quality.Result": "expected actual message partition",
    "quality.BadPartition": "partition",
    "quality.TableDay": "namespace",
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
WORD = re.compile(r"[A-Za-z0-9]{8,}+")
HTML_TEXT = re.compile(r'(?<=>)[^<>]++(?=<)|(?<=href=")[^"]*+')


class Copies:
    """Redacts copied text. A trace may quote a secret alone, so words that were removed from events are removed too."""

    def __init__(self, apps: Any, removed: set[str]) -> None:
        self.apps = apps
        # A password such as "postgres" is also a word with other uses, which must stay.
        self.removed = {word for word in removed if is_secret(Secrecy.POSSIBLE, word)}
        for label in ("lineage.Name", "lineage.Job") if self.removed else ():
            for namespace, name in apps.get_model(label).objects.values_list("namespace", "name").iterator():
                self.removed -= set(WORD.findall(f"{redact_text(namespace)} {redact_text(name, 'name')}"))

    def redact_all(self) -> int:
        """Returns how many rows changed."""
        changed = 0
        for label, fields in COPIES.items():
            model = self.apps.get_model(label)  # An earlier migration's model lacks the fields that came later.
            changed += self._redact_rows(model.objects.all(), [one for one in fields.split() if hasattr(model, one)])
        self._follow_jobs()
        return changed + self._redact_rows(self.apps.get_model("lineage.Event").objects.exclude(error=""), ["error"])

    def documents_hold_secrets(self) -> bool:
        documents = in_pages(self.apps.get_model("lineage.Document").objects.all())
        return any(redact(body := json.loads(row.body), "query") != body for row in documents)

    def _redact_rows(self, rows: Any, fields: list[str]) -> int:
        changed = 0
        by_person = rows.model.__name__ == "TimelineEntry"
        for row in in_pages(rows.only(*fields, *["author"] * by_person)):
            values = {}
            for field in fields:
                before = getattr(row, field)
                # What a person wrote stays as it is, apart from a secret that they pasted from an event.
                after = before if by_person and row.author else _redact_field(field, before)
                if (after := _each_text(after, self._without_removed) if self.removed else after) != before:
                    limit = rows.model._meta.get_field(field).max_length
                    values[field] = after[:limit] if limit else after
            changed += rows.filter(pk=row.pk).update(**values) if values else 0
        return changed

    def _without_removed(self, text: str) -> str:
        return WORD.sub(lambda word: MASK if word[0] in self.removed else word[0], text)

    def _follow_jobs(self) -> None:
        """Redacting a job's name changes its id, so its SLAs and rules move. `renumber` does the same for datasets."""
        for label in ("slas.Sla", "monitors.MonitorRule"):
            rows = self.apps.get_model(label).objects.filter(on="job")
            for row in in_pages(rows):
                rows.filter(pk=row.pk).update(subject=job_id(row.subject_namespace, row.subject_name))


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
