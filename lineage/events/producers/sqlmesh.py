"""Reads what is particular to SQLMesh: it quotes some names, fails a run for a warning, and completes a failed one."""

import re
from dataclasses import replace

from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset, ParsedEvent
from lineage.events.facts import Definition, ResultFact, RunFact
from lineage.events.loose_names import named_in_lineage

PRODUCER = "sqlmesh-openlineage"
FAILED_AUDITS = re.compile(r"Audit failed: (\d+) audit")
NOT_EVALUATED = "Its query raised an error, or a blocking audit failed. SQLMesh's log says which."


def prepare(event: ParsedEvent) -> None:
    if event.producer == PRODUCER and event.job:
        event.integration, event.job = "sqlmesh", event.job._replace(name=_unquoted(event.job.name))
        event.inputs = list(map(_with_plain_name, event.inputs))


def _unquoted(name: str) -> str:
    return name.replace('"', "") or name


def _with_plain_name(mention: EventDataset) -> EventDataset:
    name = mention.name._replace(name=_unquoted(mention.name.name))
    return replace(mention, name=name, id=name.id)


def adjust(attempt: Attempt, run: RunFact) -> None:
    if attempt.producer != PRODUCER:
        return
    for output in run.outputs.values():
        for name in named_in_lineage(output):  # Its inputs list only models, and no table that is loaded elsewhere.
            if "." in name.name and name.id not in run.outputs:
                run.add_input(name)
    if run.state == "completed" and _lacks_duration(attempt):
        run.state, run.error = "failed", NOT_EVALUATED
    elif run.state == "failed" and FAILED_AUDITS.match(run.error):
        # Only audits that do not block are counted, so the model was built and those below it go on.
        for output in run.outputs.values():
            output.built = True
        result = ResultFact("audits", "failed", tuple(run.outputs), Definition("audit", inferred=True), tool="sqlmesh")
        run.results = [replace(result, severity="warning", message=run.error)]


def _lacks_duration(attempt: Attempt) -> bool:
    """SQLMesh measures an evaluation only if it ends without an error. A run with no facets says nothing either way."""
    is_described = attempt.run_facets or any(output.facet("schema") for output in attempt.outputs.values())
    return bool(is_described) and "durationMs" not in attempt.run_facet("sqlmesh_execution")
