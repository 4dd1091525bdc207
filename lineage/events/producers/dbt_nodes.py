"""Works out which node of a dbt project a run is about, and in which target. No event names the target itself."""

import re
from typing import NamedTuple

from lineage.core.names import DatasetName
from lineage.events.attempts import Attempt
from lineage.events.event import EventDataset
from lineage.events.facts import RunFact
from lineage.events.values import mapping, string

UNIQUE_ID = re.compile(r"(model|snapshot|seed|source|test)\.(\w+\..+)")
COMMAND = re.compile(r"(\.build)?\.(run|test|snapshot|seed)$")


class Node(NamedTuple):
    kind: str = ""  # This is model, snapshot, seed, source or test. It is empty where the run does not say.
    name: str = ""  # This begins with the project, as in "shop.orders".

    @property
    def project(self) -> str:
        return self.name.partition(".")[0]

    @property
    def is_built(self) -> bool:
        return self.kind in ("model", "snapshot", "seed")


def node_of(attempt: Attempt, run: RunFact) -> Node:
    """In default mode, a run that reports the tests of a model or a source is about that model or source."""
    if found := UNIQUE_ID.fullmatch(string(attempt.job_facet("dbt_node").get("unique_id")) or run.job.name):
        return Node(found[1], found[2])
    # Older versions give only the job's name, which is the node's schema and then its unique id, less "model.".
    own = [output.mention for output in run.outputs.values()] or list(run.inputs.values())
    prefix = f"{own[0].name.name.rpartition('.')[0]}." if len(own) == 1 else ""
    if not prefix or not run.job.name.startswith(prefix):
        return Node()
    name = COMMAND.sub("", run.job.name.removeprefix(prefix)[:500])
    if name.startswith("source."):
        return Node("source", name.removeprefix("source."))
    return Node("model", name) if "." in name else Node()


def materialisation(mention: EventDataset) -> str:
    """This is empty for a source, and in versions that do not send it."""
    return string(mapping(mention.facet("dbt_model"), "config").get("materialized"))


def table_of(name: DatasetName) -> str:
    return name.name.lower().rpartition(".")[2]
