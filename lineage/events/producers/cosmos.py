"""Reads what is particular to Cosmos, whose Airflow tasks carry the merged events of the dbt nodes that succeeded.

For a node that failed, the task's event has only the error text.
"""

import re

from lineage.events.attempts import ASSERTIONS, Attempt
from lineage.events.event import ParsedEvent
from lineage.events.facts import LostResults, RunFact
from lineage.events.producers import airflow_reruns, dbt_reruns
from lineage.events.producers.reruns import Advice, Rerun
from lineage.events.values import Json, mapping, mappings, string, text

OPERATOR = re.compile(r"cosmos\.|Dbt(?!Cloud)\w+Operator$")
TESTING_OPERATOR = re.compile(r"Dbt(?:Test|Build)")
FAILED_NODE = re.compile(
    r"^(?:dbt invocation completed with errors: )?([\w.]{1,500}): (?:Got (\d+) results?)?", re.MULTILINE
)
TESTS_FAILED = "non-zero exit code 1."  # With any other code, dbt could not do its work.


def prepare(event: ParsedEvent) -> None:
    if not is_cosmos(event.run_facets, event.integration):
        return
    if len(event.outputs) > 1:  # The SQL is that of the last model only.
        event.job_facets = {name: facet for name, facet in event.job_facets.items() if name != "sql"}
    for mention in event.inputs:
        if listed := mappings(mention.facet(ASSERTIONS).get("assertions")):  # Each can be listed twice.
            once = {"assertions": list({text(entry): entry for entry in listed}.values())}
            mention.run_facets = mention.run_facets | {ASSERTIONS: once}


def is_cosmos(run_facets: Json, integration: str) -> bool:
    return bool(OPERATOR.match(_operator(run_facets))) or (integration == "airflow" and "dbt_version" in run_facets)


def _operator(run_facets: Json) -> str:
    task = mapping(run_facets, "airflow", "task")
    return string(task.get("operator_class_path") or task.get("operator_class"))


def adjust(attempt: Attempt, run: RunFact) -> None:
    if not is_cosmos(attempt.run_facets, attempt.integration):
        return
    run.integration = "airflow"
    for output in run.outputs.values():
        output.built = run.state == "failed" and "dbt_version" in attempt.run_facets
    if len(run.outputs) > 1:
        _pair_inputs(run)
    operator = _operator(attempt.run_facets)
    run.loses_results = bool(TESTING_OPERATOR.search(operator))
    if run.loses_results and run.state == "failed":
        named = dict(FAILED_NODE.findall(run.error[:100_000])) if "completed with errors" in run.error else {}
        outcome = "failed" if run.error.endswith(TESTS_FAILED) or any(named.values()) else "error"
        run.lost_results = LostResults(named, outcome, builds="DbtBuild" in operator)


def _pair_inputs(run: RunFact) -> None:
    """Only column lineage says which input feeds which model. An input that it never names may feed any of them."""
    named = {
        key: {source.name_id for sources in output.columns.values() for source in sources} - {key}
        for key, output in run.outputs.items()
    }
    tested = {table for result in run.results for table in result.tables}
    unplaced = run.inputs.keys() - run.outputs.keys() - tested - {key for keys in named.values() for key in keys}
    for key, output in run.outputs.items():
        for model in named[key] & run.outputs.keys():
            run.add_input(run.outputs[model].mention.name)
        sources = named[key] & run.inputs.keys() or run.inputs.keys() - run.outputs.keys()
        output.sources = tuple(sorted(sources | unplaced))


def advise(rerun: Rerun) -> Advice:
    return dbt_reruns.advise(direct) if (direct := in_dbt(rerun)) else airflow_reruns.advise(rerun)


def in_dbt(rerun: Rerun) -> Rerun | None:
    """Gives the work to do in dbt itself, because clearing the task would keep an incremental model's rows."""
    built = [one.address for one in rerun.wanted if one.completed and one.address.selector is not None]
    return rerun._replace(address=built[-1]) if rerun.from_scratch and built else None
