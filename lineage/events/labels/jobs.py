"""Says what a job is, from its name and the type that its tool gives it."""

import re

from lineage.events.facts import RunFact
from lineage.events.labels.checks import check_label
from lineage.events.labels.marks import code

NODE = r"(?P<node>[^.]+(?:\.v\d+)?)"  # A versioned model has its version after its name.
SOURCE = r"(?P<node>[^.]+\.[^.]+)"
# Each row has a job type, a pattern for the names of that type, and its words. Structured logs name a job by its
# node's unique id. The default mode puts the node's schema before that id, and dbt's command after it.
DBT_JOBS = [
    (kind, re.compile(pattern), words)
    for kind, pattern, words in [
        ("job", r"dbt-run-(?P<node>.+)", "project"),
        ("model", rf".+?\.{NODE}\.build\.run", "model"),
        ("model", rf".+?\.{NODE}", "model"),
        ("seed", rf".+?\.{NODE}(?:(?:\.build)?\.seed)?", "seed"),
        ("snapshot", rf".+?\.{NODE}(?:(?:\.build)?\.snapshot)?", "snapshot"),
        ("test", r"(?P<node>[^.]+)\.source_freshness", "source freshness of"),
        ("test", rf".+\.source\.[^.]+\.{SOURCE}(?<!\.build)(?:\.build)?\.test", "tests of source"),
        ("test", rf".+?\.{NODE}(?:\.build)?\.test", "tests of"),
        ("test", r"test\.[^.]+\.(?P<node>[^.]+)(?:\.[0-9a-f]{10})?", "test"),
    ]
]
UNIT_TEST = re.compile(r"unit_test\.[^.]+\.(?P<model>[^.]+)\.(?P<node>[^.]+)")
KINDS = {("airflow", "dag"): "DAG", ("airflow", "task"): "task", ("prefect", "flow"): "flow"}
KINDS |= {("prefect", "task"): "task", ("dlt", "pipeline"): "pipeline"}
LONGEST = 500


def job_label(name: str, integration: str, kind: str) -> str:
    """A job of which nothing more is known is shown by its name."""
    if integration == "dbt" and len(name) <= LONGEST:
        if found := UNIT_TEST.fullmatch(name):
            return f"unit test {code(found['node'])} of {code(found['model'])}"
        for own_kind, pattern, words in DBT_JOBS:
            if own_kind == kind and (found := pattern.fullmatch(name)):
                return f"{words} {code(found['node'])}"
    return f"{KINDS.get((integration, kind), '')} {code(name)}".lstrip()


def label_of_test(run: RunFact) -> str:
    """Describes a job that has the generated name of the one dbt test that it runs. Any other job gets no label."""
    if not (run.integration == "dbt" and run.results and run.job.name.startswith("test.")):
        return ""
    result = run.results[0]
    label = check_label("dbt", result.name, result.column, result.definition, result.expected)
    tables = [run.inputs[key].name.name for one in run.results for key in one.tables if key in run.inputs]
    if label == code(label) or not tables:
        return ""
    return f'test "{label}" of {code(min(tables).rpartition(".")[2])}'
