"""Redacts the text that was copied from events into other tables."""

import html
import json
import re
from collections.abc import Callable
from typing import Any

from lineage.core.ids import job_id
from lineage.core.names import name_id
from lineage.ingest.redaction import redact, redact_body, redact_text
from lineage.ingest.secrets.names import Secrecy
from lineage.ingest.secrets.values import MASK, is_secret
from observe.pipeline.scrubbing.events import in_pages

# A rebuild empties some of these tables, but only after the database's file has been compacted.
COPIES = {
    "lineage.Rejection": "reason excerpt",
    "lineage.Dataset": "namespace name sort_name description owners tags columns",
    "lineage.Name": "namespace name",
    "lineage.Job": "namespace name sort_name description owners tags",
    "lineage.Facet": "value",
    "lineage.Run": "step error log_url",
    "quality.Check": "name description content expected actual message partition",
    "quality.Result": "expected actual message partition",
    "quality.BadPartition": "partition",
    "quality.TableDay": "namespace",
    "quality.DayTotal": "namespace",
    "monitors.Monitor": "name",
    "monitors.Anomaly": "name sentence silent_namespace",
    "incidents.Incident": "title answer stated_origin",
    "incidents.Failure": "name partition answer",
    "incidents.TimelineEntry": "text",
    "slas.Sla": "reason outlook",
    "slas.Miss": "reason",
    "alerts.Message": "subject text body",
    "alerts.Route": "namespaces",
    "monitors.MonitorRule": "namespaces",
}
# In these rows a person named a dataset or a job. Each gives the fields of its id, its namespace and its name.
REFERENCES = [
    ("lineage.Alias", "name_id", "namespace", "name"),
    ("lineage.Alias", "other_id", "other_namespace", "other_name"),
    ("products.Member", "name_id", "namespace", "name"),
    ("slas.Sla", "subject", "subject_namespace", "subject_name"),
    ("monitors.MonitorRule", "subject", "subject_namespace", "subject_name"),
]
WORD = re.compile(r"[A-Za-z0-9]{8,}+")
HTML_TEXT = re.compile(r'(?<=>)[^<>]++(?=<)|(?<=href=")[^"]*+')


class Copies:
    """A trace may quote a secret without the words that marked it, so the words that events lost are removed too."""

    def __init__(self, apps: Any, removed: set[str]) -> None:
        self.apps = apps
        # A password such as "postgres" is also a word with other uses, which must stay.
        self.removed = {word for word in removed if is_secret(Secrecy.POSSIBLE, word)}
        for label in ("lineage.Name", "lineage.Job") if self.removed else ():
            for namespace, name in apps.get_model(label).objects.values_list("namespace", "name").iterator():
                self.removed -= set(WORD.findall(f"{redact_text(namespace)} {redact_text(name, 'name')}"))

    def redact_all(self) -> int:
        """Returns how many rows changed."""
        changed = self._follow_names()
        for label, fields in COPIES.items():
            changed += self._redact_rows(self.apps.get_model(label).objects.all(), fields.split())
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

    def _follow_names(self) -> int:
        """A name that held a secret has another id without it. What people attached to that name follows it."""
        changed = 0
        for label, key, namespace, name in REFERENCES:
            rows = self.apps.get_model(label).objects
            for row in in_pages(rows.all()):
                if renamed := _redacted_name(getattr(row, namespace), getattr(row, name)):
                    new_id = (job_id if getattr(row, "on", "") == "job" else name_id)(*renamed)
                    changed += rows.filter(pk=row.pk).update(**{key: new_id, namespace: renamed[0], name: renamed[1]})
        watches = self.apps.get_model("alerts.Watch").objects
        for row in in_pages(self.apps.get_model("lineage.Name").objects.filter(id__in=watches.values("name_id"))):
            if renamed := _redacted_name(row.namespace, row.name):
                watching = watches.filter(name_id=name_id(*renamed)).values("user")
                watches.filter(name_id=row.id).exclude(user__in=watching).update(name_id=name_id(*renamed))
        return changed


def _redacted_name(namespace: str, name: str) -> tuple[str, str] | None:
    redacted = redact_text(namespace), redact_text(name, "name")
    return None if redacted == (namespace, name) else redacted


def _redact_field(field: str, value: Any) -> Any:
    if field == "excerpt":
        return redact_body(value)
    if field != "body":
        return redact(value, "name" if field == "sort_name" else field)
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
