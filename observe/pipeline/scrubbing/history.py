"""Redacts the tables that grow with every run, a page at a time. See `lineage.store.models.copied`."""

import json

from django.apps import apps
from django.db.models import TextField
from django.db.models.functions import Cast

from lineage.store.bulk import upsert
from lineage.store.models.copied import CopiedText
from observe.pipeline.models import RemovedWord
from observe.pipeline.scrubbing.secrets import removed_words

PAGE = 2000


def scrub_history(positions: dict[str, int]) -> bool:
    """Rewrites the next page, and notes in `positions` the last id of each table. Returns False if none was left."""
    for model in apps.get_models():
        label, rows = model._meta.label, model._default_manager.order_by("pk")
        if not (fields := [field for field in model._meta.fields if isinstance(field, CopiedText)]):
            continue
        stored = [Cast(field.name, TextField()) for field in fields]  # The field itself would give redacted text.
        if not (page := list(rows.filter(pk__gt=positions.get(label, -1)).values_list("pk", *stored)[:PAGE])):
            continue
        removed = set[int]()
        for key, *texts in page:
            for field, text in zip(fields, texts, strict=True):
                if text and (redacted := field.redacted(text)) != text:
                    removed |= removed_words(json.dumps(text), json.dumps(redacted))
                    rows.filter(pk=key, **{field.name: text}).update(**{field.name: redacted})
        upsert(RemovedWord, [{"id": key} for key in removed])
        positions[label] = page[-1][0]
        return True
    return False
