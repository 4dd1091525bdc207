"""Finds the secrets in the runs and the SQL that stored traces quote.

A trace can quote a secret without the words around it that show it to be one, as in the first line of a diff. Traces
are served before the workers have read all runs, so the migration reads the few that they were made from.
"""

import json
from itertools import chain
from typing import Any

from lineage.core.ids import run_key
from lineage.secrets.redaction import redact_text
from lineage.store.models.copied import CopiedJson
from observe.pipeline.scrubbing.secrets import PAGE, in_pages, removed_words

NEAR = 10  # One version of some SQL can come from any of the queries of a task.


def quoted_words(apps: Any) -> set[int]:
    """Gives the `removed_words` of the errors and the SQL behind every stored trace."""
    runs, results = (apps.get_model(label).objects for label in ("lineage.Run", "quality.Result"))
    blamed, job_versions, check_versions = set(), set(), set()
    for _, subject, answer in in_pages(apps.get_model("incidents.Failure").objects.all(), "subject", "answer"):
        for found in (answer or {}).get("candidates", ()):
            if found.get("run_id"):
                blamed.add(run_key(found["run_id"]))
            for at in filter(None, map(found.get, ("good_at", "bad_at")) if found.get("sql_diff") else ()):
                if found["cause"] == "check_change":
                    check_versions.add((subject, at))
                elif found.get("job"):
                    job_versions.add((int(found["job"]["id"]), at))

    sources = _rows(runs, blamed, "error", "sql_id")
    sources += chain(*(_latest(runs.filter(job_id=key), at, "error", "sql_id") for key, at in job_versions))
    definitions = (_latest(results.filter(quality_check_id=key), at, "definition_id") for key, at in check_versions)
    documents = {row[-1] for row in chain(sources, *definitions)} - {None}
    texts = [(error, redact_text(error, "error")) for error in {error for error, _ in sources}]
    bodies = _rows(apps.get_model("lineage.Document").objects, documents, "body")
    texts += [(body, CopiedJson().redacted(body)) for (body,) in bodies]
    return {word for old, new in texts if old != new for word in removed_words(json.dumps(old), json.dumps(new))}


def _rows(rows: Any, ids: set[int], *fields: str) -> list[Any]:
    keys = sorted(ids)
    pages = (rows.filter(id__in=keys[start : start + PAGE]) for start in range(0, len(keys), PAGE))
    return [row for page in pages for row in page.values_list(*fields)]


def _latest(rows: Any, at: str, *fields: str) -> Any:
    return rows.filter(at__lte=at).order_by("-at").values_list(*fields)[:NEAR]
