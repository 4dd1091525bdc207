"""Turns what a manifest and a catalog state into events, leaving out all that the last ones stated too.

One event for each target holds an `Inventory` of what has been stated. The next manifest is compared with it.
"""

from collections.abc import Collection, Iterator

from msgspec import Struct, to_builtins

from lineage.dbt import envelope
from lineage.dbt.code import checksum
from lineage.dbt.files import ArtifactError, Catalog, read_object
from lineage.dbt.project import BUILT, Project
from lineage.dbt.tests import Known, known_tests
from lineage.events.exposures import MANIFEST_FACET
from lineage.events.producers.dbt_reports import INVENTORY, STATEMENT
from lineage.events.values import Json, count, mapping, mappings, string, strings

ROW_COUNTS = ("num_rows", "row_count", "rows")  # These are the statistics of BigQuery, Snowflake and Redshift.


class Stated(Struct, frozen=True, array_like=True):
    """Checksums of what was last stated of one table."""

    description: str = ""
    facets: tuple[str, ...] = ()  # These are the names of the facets that described it.
    definition: str = ""
    compiled: bool = False  # Its definition came with SQL.
    columns: str = ""


class Inventory(Struct):
    tables: dict[str, Stated] = {}
    tests: dict[str, Known] = {}
    exposures: str = ""


class Statements:
    def __init__(self, project: Project, catalog: Catalog | None, earlier: Inventory) -> None:
        self.project, self.catalog, self.earlier = project, catalog, earlier
        self.now = Inventory(tests=known_tests(project, earlier.tests))
        self.entries = {**(catalog.nodes or {}), **(catalog.sources or {})} if catalog else {}
        # A catalog is often older than the manifest, so a table that has gone since is no mistake.
        if self.entries and self.entries.keys().isdisjoint(project.nodes):
            raise ArtifactError(
                f"catalog.json does not belong to manifest.json, which has no {min(self.entries)[:200]}"
            )
        groups = (read_object(text, "manifest") for text in (project.manifest.groups or {}).values())
        self.groups = {string(group.get("name")): _people(mapping(group, "owner")) for group in groups}

    def of_tables(self, ran: Collection[str]) -> Iterator[Json]:
        """`ran` holds the keys of the nodes that have a run, which says how their tables are made."""
        project, at = self.project, self.project.manifest.at
        for node in (node for node in project.of_kind(*BUILT, "source") if node.is_table):
            body, before = node.read(), self.earlier.tables.get(node.table + node.key, Stated())
            facets = self._description(body)
            if (description := checksum(facets)) != before.description:
                gone = {name: {"_deleted": True} for name in before.facets if name not in facets and name != "schema"}
                yield envelope.event(at, dataset=project.dataset(node, **facets, **gone))

            sql, inputs = string(body.get("compiled_code")), [parent.table for parent in project.tables_read(node)]
            definition = checksum([string(body.get("raw_code")).split(), node.materialized, inputs])
            compiled = definition == before.definition and before.compiled
            if (
                node.kind in BUILT
                and node.key not in ran
                and (definition != before.definition or (sql and not compiled))
            ):
                yield envelope.event(at, **envelope.build(project, node, body, sql))

            entry = read_object(self.entries[node.key], "catalog") if node.key in self.entries else {}
            fields, rows = _catalog_fields(entry), _catalog_rows(entry)
            columns = checksum(fields) if fields else before.columns
            if self.catalog and fields and (columns != before.columns or rows is not None):
                measured = {} if rows is None else {"dataQualityMetrics": {"rowCount": rows, "columnMetrics": {}}}
                yield envelope.event(
                    self.catalog.at, dataset=project.dataset(node, schema={"fields": fields}, **measured)
                )
            stated = Stated(description, tuple(facets), definition, compiled or bool(sql), columns)
            self.now.tables[node.table + node.key] = stated

    def of_project(self, tested_elsewhere: Collection[str]) -> Iterator[Json]:
        """Gives the new inventory, unless nothing has changed. Read `of_tables` to its end first.

        `tested_elsewhere` names the tests of sources that other targets still have, and that must not be retired.
        """
        project, exposures = self.project, _exposures(self.project)
        self.now.exposures = checksum(exposures)
        if self.now == self.earlier:
            return
        checks = {known.check for known in self.now.tests.values()}
        statement = {
            "namespace": project.namespace,
            "project": project.name,
            "target": project.target,
            "source_tests": sorted({known.name for known in self.now.tests.values() if known.only_sources}),
            "removed": [
                known.check
                for known in self.earlier.tests.values()
                if known.check not in checks and not (known.only_sources and known.name in tested_elsewhere)
            ],
        }
        facets: dict[str, Json] = {STATEMENT: statement, f"{MANIFEST_FACET} {project.target}": {"exposures": exposures}}
        job = envelope.job(project, project.job, "JOB", **facets)
        yield envelope.event(project.manifest.at, job=job, **{INVENTORY: to_builtins(self.now)})

    def _description(self, body: Json) -> dict[str, Json]:
        config = mapping(body, "config")
        owner = (mapping(body, "source_meta") | mapping(config, "meta") | mapping(body, "meta")).get("owner")
        owners = strings([owner]) or strings(owner) or _people(mapping(owner))
        owners = owners or self.groups.get(string(body.get("group") or config.get("group")), [])
        columns = mappings(list(mapping(body, "columns").values()))
        fields = [{key: string(column.get(key)) for key in ("name", "description")} for column in columns]
        facets: dict[str, Json] = {
            "documentation": {"description": string(body.get("description"))},
            "ownership": {"owners": [{"name": name} for name in owners]},
            "tags": envelope.tags(body),
            "schema": {"fields": fields},
        }
        return {name: facet for name, facet in facets.items() if any(facet.values())}


def exposures_event(project: Project, job: str) -> Json:
    """Gives the exposures alone. They replace those that were last sent under this job."""
    facets = {MANIFEST_FACET: {"exposures": _exposures(project)}}
    name = job or f"{project.name}.exposures"
    return envelope.event(project.manifest.at, job={"namespace": project.job_namespace, "name": name, "facets": facets})


def _exposures(project: Project) -> list[Json]:
    found = []
    for node in project.of_kind("exposure"):
        body, tables = node.read(), project.tables_read(node)
        found.append(
            {key: string(body.get(key)) for key in ("unique_id", "name", "type", "url", "description")}
            | {"owners": _people(mapping(body, "owner"))}
            | {"datasets": [{"namespace": project.namespace, "name": table.table} for table in tables]}
        )
    return found


def _people(owner: Json) -> list[str]:
    return list(filter(None, strings([owner.get("name"), owner.get("email")]) + strings(owner.get("email"))))


def _catalog_fields(entry: Json) -> list[Json]:
    columns = sorted(mappings(list(mapping(entry, "columns").values())), key=lambda one: count(one.get("index")) or 0)
    return [{"name": string(column.get("name")), "type": string(column.get("type"))} for column in columns]


def _catalog_rows(entry: Json) -> int | None:
    statistics = (mapping(entry, "stats", name) for name in ROW_COUNTS)
    return next((count(one.get("value")) for one in statistics if one and one.get("include") is not False), None)
