"""Reads what is particular to dlt: it completes a load in which some tables failed, and lists tables that do not exist.

In the job's own namespace it lists the bare name of each table that it extracted as an input and, if it loaded
nothing, every table that it knows as an output.
"""

import re

from lineage.core.names import DatasetName
from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset, ParsedEvent
from lineage.events.facts import RunFact
from lineage.events.values import Json, count, mapping

PRODUCER = "/dlt-openlineage"
PREAMBLE = re.compile(r"Pipeline execution failed at `step=(\w+)`[^\n]*\n\s*<class [^\n]*\n")


def prepare(event: ParsedEvent) -> None:
    if not (event.producer.endswith(PRODUCER) and event.job):
        return
    event.integration, own = "dlt", event.job.namespace
    extracted = {mention.name.name for mention in event.inputs if mention.name.namespace == own}
    event.inputs = [mention for mention in event.inputs if mention.name.namespace != own]
    event.outputs = [one for one in event.outputs if one.name.namespace != own or "." in one.name.name]
    if event.outputs and _failed_jobs(event.run_facets):
        names = _not_loaded(extracted, [mention.name for mention in event.outputs])
        event.outputs += [EventDataset(name, name.id, {}, {}, event.at, event.at, implied=True) for name in names]


def _failed_jobs(run_facets: Json) -> int:
    return count(mapping(run_facets, "dlt_execution").get("failed_jobs")) or 0


def _not_loaded(extracted: set[str], loaded: list[DatasetName]) -> list[DatasetName]:
    """Finds the tables that failed. A load of earlier data lists no inputs, but a nested table names its parent."""
    tables = {name.name.rpartition(".")[2] for name in loaded}
    expected = extracted or {table.partition("__")[0] for table in tables}
    schema, dot, _ = loaded[0].name.rpartition(".")
    return [loaded[0]._replace(name=schema + dot + table) for table in sorted(expected - tables - {""})]


def adjust(attempt: Attempt, run: RunFact) -> None:
    if not attempt.producer.endswith(PRODUCER):
        return
    if run.state == "completed" and (failed := _failed_jobs(attempt.run_facets)):
        for output in run.outputs.values():
            output.built = not output.mention.implied
        run.state, run.error = "failed", f"{failed} of its load jobs failed, and dlt did not load their rows."
    elif found := PREAMBLE.match(run.error):  # Alerts show only the first line, so the reason is moved there.
        run.error = f"In its {found[1]} step: {run.error[found.end() :]}"
