"""Turns an attempt's facets into facts: first by the standard, and then by its producer's habits."""

import re
from collections.abc import Sequence

from lineage.core.names import scheme_of
from lineage.events.attempts import Attempt
from lineage.events.datasets import read_output
from lineage.events.event import PROGRESS_TYPES, ParsedEvent, job_name_in, parent_of
from lineage.events.explicit import read_explicit_lineage
from lineage.events.facts import RunFact
from lineage.events.lifecycle import read_lifecycle_changes
from lineage.events.loose_names import match_loose_names
from lineage.events.producers import CHECK_TOOLS, PRODUCERS, dbt_reports, producer_named
from lineage.events.results import identify, read_results
from lineage.events.values import mapping, mappings, moment, string

COLOUR_CODE = re.compile(r"\x1b\[[\d;]{0,30}m")
TRANSACTION_CONTROL = re.compile(r"\s*(begin|commit|rollback)\s*;?\s*", re.IGNORECASE)


def interpret(attempts: list[Attempt], reports: Sequence[Attempt] = ()) -> list[RunFact]:
    """Reads the attempts that were folded together, oldest first.

    `reports` are another producer's account of the last attempt. With no attempts, they make a run by themselves.
    """
    runs = list(map(_interpret, attempts))
    if reports:
        runs[-1:] = [dbt_reports.combine(runs[-1] if runs else None, [(one, _interpret(one)) for one in reports])]
    if len(runs) > 1:
        producer_named(runs[0].integration).relate(runs)
    for run in runs:
        identify(run, CHECK_TOOLS)
    return runs


def _interpret(attempt: Attempt) -> RunFact:
    run = _standard(attempt)
    run.steps = [_standard(step) for step in attempt.steps]
    if not run.sql and run.steps:
        statements = [step.sql for step in run.steps if step.sql and not TRANSACTION_CONTROL.fullmatch(step.sql)]
        # The semicolon gets a line of its own, or a closing "-- comment" would swallow it.
        run.sql = "\n;\n".join(sql.strip().rstrip(";") for sql in dict.fromkeys(statements))
        run.dialect = run.steps[0].dialect or run.dialect
    read_explicit_lineage(attempt, run)
    _read_dependencies(attempt, run)
    if attempt.state != "running" or not attempt.alive_at:  # Otherwise each progress event gives its own results.
        run.results = read_results(attempt)
    for producer in PRODUCERS.values():
        producer.adjust(attempt, run)
    read_lifecycle_changes(run)
    match_loose_names(run)
    return run


def interpret_step(step: Attempt) -> RunFact:
    """Reads a step on its own, from its standard facets only."""
    run = _standard(step)
    read_lifecycle_changes(run)
    return run


def interpret_apart(event: ParsedEvent, attempt: Attempt) -> RunFact:
    """Reads the datasets of one progress event apart from their attempt. See `lineage.events.overflow`."""
    alone = Attempt(attempt.run_id, attempt.job, event.at, event.at, streaming=attempt.streaming)
    alone.add(event)
    alone.inputs = alone.inputs or attempt.inputs
    return interpret_step(alone)


def interpret_progress(event: ParsedEvent) -> RunFact | None:
    """Reads a progress event on its own if it has results, since a stream checks its data many times in one run."""
    if event.type not in PROGRESS_TYPES or event.task or not event.job:
        return None
    attempt = Attempt(event.run_id, event.job, event.at, event.at)
    attempt.add(event)
    attempt.alive_at = None
    return interpret([attempt])[0] if read_results(attempt) else None


def _standard(attempt: Attempt) -> RunFact:
    sql, nominal = attempt.job_facet("sql"), attempt.run_facet("nominalTime")
    parent = parent_of(attempt.run_facets)
    first = next(iter(attempt.outputs.values() or attempt.inputs.values()), None)
    return RunFact(
        run_id=attempt.run_id,
        job=attempt.job,
        state=attempt.state,
        started_at=attempt.started_at,
        at=attempt.at,
        inputs=dict(attempt.inputs),
        outputs={key: read_output(mention) for key, mention in attempt.outputs.items()},
        first_at=attempt.first_at,
        alive_at=attempt.alive_at,
        event_count=attempt.event_count,
        parent=parent if parent and (parent.run_id, parent.job) != (attempt.run_id, attempt.job) else None,
        integration=string(attempt.job_facet("jobType").get("integration")).lower() or attempt.integration,
        streaming=attempt.streaming,
        sql=string(sql.get("query")),
        dialect=string(sql.get("dialect")).lower() or (scheme_of(first.name.namespace)[:40] if first else ""),
        error=COLOUR_CODE.sub("", string(attempt.run_facet("errorMessage").get("message"))),
        place=attempt.place,
        nominal_start=moment(nominal.get("nominalStartTime")) if nominal else None,
        nominal_end=moment(nominal.get("nominalEndTime")) if nominal else None,
    )


def _read_dependencies(attempt: Attempt, run: RunFact) -> None:
    facet = attempt.run_facet("jobDependencies")
    for side in ("upstream", "downstream"):
        for entry in mappings(facet.get(side)):
            if job := job_name_in(mapping(entry, "job")):
                run.dependencies.append((run.job, job) if side == "upstream" else (job, run.job))
