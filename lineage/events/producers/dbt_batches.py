"""Reads the runs of microbatch models. With structured logs, each batch starts and ends the model's run id again."""

import re
from collections.abc import Iterable

from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset
from lineage.events.facts import Batches, RunFact
from lineage.events.values import mapping, moment

_BOUND = r"(?:\w+\()?'(\d{4}-\d\d-\d\d \d\d:00:00\+00:00)'\)?"
BOUNDS = re.compile(rf">= {_BOUND}\s+and [^<]{{1,300}}< {_BOUND}")


def is_microbatch(outputs: Iterable[EventDataset]) -> bool:
    configs = (mapping(output.facet("dbt_model"), "config", "incremental") for output in outputs)
    return any(config.get("strategy") == "microbatch" for config in configs)


def read_batches(attempt: Attempt, run: RunFact) -> Batches | None:
    """Finds the periods that the run loaded, in its statements. The run goes on until its last batch has ended."""
    if run.state == "completed" and attempt.open_starts > 0:
        run.state = "running"
    tried, failed = set(), set()
    for step in run.steps:
        if (found := BOUNDS.search(step.sql)) and (start := moment(found[1])) and (end := moment(found[2])):
            tried.add((start, end))
            # dbt-ol sends no end for the statement that failed.
            if run.state == "failed" and step.state != "completed":
                failed.add((start, end))
    return Batches(min(tried)[0], max(tried)[1], tuple(sorted(failed))) if tried else None
