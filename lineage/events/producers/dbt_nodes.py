"""Works out which node of a dbt project a run is about, and how a command selects that node and no other."""

import re
from typing import NamedTuple

from lineage.core.names import DatasetName
from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset
from lineage.events.facts import RunFact
from lineage.events.values import mapping, string

UNIQUE_ID = re.compile(r"(model|snapshot|seed|source|test|unit_test)\.(\w+\..+)")
# These match a project, a node's name, and the suffix that dbt-ol adds. A model's own name can look like a suffix.
MODEL_JOB = re.compile(r"([^.]+\..+?)(?:\.build\.(run))?")
OTHER_JOB = re.compile(r"([^.]+\..+?)(?:(?:\.build)?\.(run|test|snapshot|seed))?")
PLAIN_NAME = re.compile(r"[\w.-]{1,300}")  # A selector gives spaces, commas, "+" and wildcards a meaning.


class Node(NamedTuple):
    kind: str = ""  # This is model, snapshot, seed, source, test or unit_test. It is empty where the run does not say.
    name: str = ""  # This begins with the project, as in "shop.orders".

    @property
    def project(self) -> str:
        return self.name.partition(".")[0]

    @property
    def is_built(self) -> bool:
        return self.kind in ("model", "snapshot", "seed")


def node_of(attempt: Attempt, run: RunFact) -> Node:
    """Finds the run's node. In default mode, a run of tests is about the model or source that they test."""
    if found := UNIQUE_ID.fullmatch(string(attempt.job_facet("dbt_node").get("unique_id")) or run.job.name):
        return Node(found[1], found[2])
    # Older versions give only the job's name, which is the node's schema and then its unique id, less "model.".
    own = [output.mention for output in run.outputs.values()] or list(run.inputs.values())
    prefix = f"{own[0].name.name.rpartition('.')[0]}." if len(own) == 1 else ""
    if not prefix or not run.job.name.startswith(prefix):
        return Node()
    name = run.job.name.removeprefix(prefix)[:500]
    if not (found := (MODEL_JOB if _job_type(attempt) == "MODEL" else OTHER_JOB).fullmatch(name)):
        return Node()
    if name.startswith("source."):
        return Node("source", found[1].removeprefix("source."))
    return Node(found[2] if found[2] in ("snapshot", "seed") else "model", found[1])


def _job_type(attempt: Attempt) -> str:
    return string(attempt.job_facet("jobType").get("jobType"))


def selector_of(attempt: Attempt, node: Node) -> str:
    """Gives a selector for the node that the run built, or nothing if the events do not single the node out.

    A bare name also selects a folder or a package of that name, and every version of a model. But no two models or
    seeds of one package have the same file name, and each version has a file of its own.
    """
    name = node.name.partition(".")[2]
    file = re.split(r"[/\\]", string(attempt.job_facet("dbt_node").get("original_file_path")))[-1]
    if not node.is_built or _job_type(attempt) == "TEST" or not PLAIN_NAME.fullmatch(node.project + name + file):
        return ""
    if node.kind == "snapshot":  # One file can hold several. The wildcard keeps the name from matching a folder.
        own = f"fqn:{name},fqn:*.{name}"
    elif file or "." not in name:
        own = f"file:{file or name}"
    else:  # This may be a version of a model, whose file can have any name.
        return ""
    return f"{own},package:{node.project},resource_type:{node.kind}"


def materialisation(mention: EventDataset) -> str:
    """Gives a model's materialisation. It is empty for a source, and in versions that do not send it."""
    return string(mapping(mention.facet("dbt_model"), "config").get("materialized"))


def table_of(name: DatasetName) -> str:
    return name.name.lower().rpartition(".")[2]
