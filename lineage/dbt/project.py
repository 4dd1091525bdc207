"""A manifest's nodes, and how they depend on each other."""

import re
from collections import Counter
from dataclasses import dataclass
from hashlib import md5

from msgspec import Raw

from lineage.dbt.files import Manifest, read_object
from lineage.events.values import Json, mapping, string, strings
from lineage.graph.order import postorder

BUILT = ("model", "seed", "snapshot")
TESTS = ("test", "unit_test")
SOURCE_CALL = re.compile(r"""source\(\s*['"]([^'"]*)['"]\s*,\s*['"]([^'"]*)['"]""")


@dataclass(slots=True, eq=False)
class Node:
    """The little that is kept of every node. `read` gives the rest."""

    key: str  # This is dbt's unique id.
    name: str
    schema: str  # This begins with the database, if there is one.
    table: str
    materialized: str
    parents: list[str]
    owner: str  # For a generic test, this is the key of the node that it is defined on, if the manifest gives it.
    text: Raw

    @property
    def kind(self) -> str:
        return self.key.partition(".")[0]

    @property
    def is_table(self) -> bool:
        return self.kind == "source" or (self.kind in BUILT and self.materialized != "ephemeral")

    @property
    def reported_as(self) -> str:
        """dbt-ol calls a source by its name in dbt, which need not be the name of its table."""
        return f"{self.schema}.{self.name}" if self.kind == "source" else self.table

    @property
    def job(self) -> str:
        """This is the name that dbt-ol gives to the job that builds a model under `dbt run`."""
        return f"{self.schema}.{self.key.removeprefix('model.')}"

    def read(self) -> Json:
        return read_object(self.text, "manifest")


class Project:
    def __init__(self, manifest: Manifest, namespace: str, job_namespace: str) -> None:
        self.manifest, self.namespace, self.job_namespace = manifest, namespace, job_namespace
        parts = (manifest.nodes, manifest.sources, manifest.unit_tests, manifest.exposures)
        parts += (manifest.metrics, manifest.semantic_models, manifest.saved_queries)  # type: ignore[assignment]
        self.nodes = {key: _node(key, text) for part in parts for key, text in (part or {}).items()}
        self.dialect = string(manifest.about.adapter_type)
        self.name = manifest.about.project_name or self._root_package()
        self.job = f"dbt-run-{self.name}"
        # A manifest does not name its target, but no two targets build their models in the same schema.
        schemas = Counter(node.schema for node in self.of_kind("model") if node.is_table)
        self.target = min(schemas, key=lambda schema: (-schemas[schema], schema), default="")

    def of_kind(self, *kinds: str) -> list[Node]:
        return [node for _, node in sorted(self.nodes.items()) if node.kind in kinds]

    def parents(self, node: Node) -> list[Node]:
        return [self.nodes[key] for key in node.parents if key in self.nodes]

    def inlined(self, node: Node) -> list[Node]:
        """Lists the node, and the ephemeral models and metrics through which it reads its tables."""
        found = postorder([node], lambda one: (parent for parent in self.parents(one) if not parent.is_table))
        return sorted(found, key=lambda one: one.key)

    def tables_read(self, node: Node) -> list[Node]:
        found = {parent.key for one in self.inlined(node) for parent in self.parents(one) if parent.is_table}
        return [self.nodes[key] for key in sorted(found)]

    def dataset(self, node: Node, **facets: Json) -> Json:
        """Names a node's table as an event does. Like dbt-ol, it gives a materialisation to all but sources."""
        if node.kind != "source":
            facets = {"dbt_model": {"config": {"materialized": node.materialized or node.kind}}} | facets
        return {"namespace": self.namespace, "name": node.table, "facets": facets}

    def _root_package(self) -> str:
        """dbt 1.5 gives only a hash of the project's name."""
        packages = Counter(key.split(".")[1] for key in self.nodes if "." in key)
        hashes = {md5(name.encode(), usedforsecurity=False).hexdigest(): name for name in packages}
        return hashes.get(self.manifest.about.project_id or "") or max(
            sorted(packages), key=packages.__getitem__, default=""
        )


def _node(key: str, text: Raw) -> Node:
    node = read_object(text, "manifest")
    name, parents = string(node.get("name")), sorted(set(strings(mapping(node, "depends_on").get("nodes"))))
    schema = ".".join(filter(None, (string(node.get("database")), string(node.get("schema")))))
    table = ".".join(filter(None, (schema, string(node.get("identifier") or node.get("alias")) or name or key)))
    owner = string(node.get("attached_node"))
    # A test on a source has no attached node.
    if not owner and (call := SOURCE_CALL.search(string(mapping(node, "test_metadata", "kwargs").get("model"))[:1000])):
        owner = next(
            (one for one in parents if one.startswith("source.") and one.endswith(f".{call[1]}.{call[2]}")), ""
        )
    return Node(
        key, name or key, schema, table, string(mapping(node, "config").get("materialized")), parents, owner, text
    )
